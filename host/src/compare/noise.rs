//! How far a figure would move by chance, and so whether two figures differ. All is on a logarithmic
//! scale, where a difference is a ratio.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use statrs::distribution::{ContinuousCDF, StudentsT};

const MAX_BLOCKS: usize = 20;
const MIN_VALUES: usize = 20;
/// A percentile with fewer values beyond it has a spread that resampling cannot see.
const MIN_BEYOND: f64 = 10.0;
const RESAMPLES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Mean,
    Quantile(f64),
}

impl Statistic {
    pub fn least_count(self) -> usize {
        match self {
            Self::Mean => MIN_VALUES,
            Self::Quantile(share) => MIN_VALUES.max((MIN_BEYOND / share.min(1.0 - share)).round() as usize),
        }
    }

    /// `sorted` has each value with its block, and `weights` how often each block was drawn.
    fn of(self, sorted: &[(f64, usize)], weights: &[f64]) -> f64 {
        let total: f64 = sorted.iter().map(|entry| weights[entry.1]).sum();
        let at_rank = |rank: f64| {
            let mut seen = 0.0;
            let is_reached = |entry: &&(f64, usize)| {
                seen += weights[entry.1];
                seen > rank
            };
            sorted.iter().find(is_reached).map_or(f64::NAN, |entry| entry.0)
        };
        match self {
            Self::Mean => sorted.iter().map(|entry| entry.0 * weights[entry.1]).sum::<f64>() / total,
            Self::Quantile(share) => {
                let rank = share * (total - 1.0);
                at_rank(rank.floor()) * (1.0 - rank.fract()) + at_rank(rank.ceil()) * rank.fract()
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    /// Of the value's logarithm; NaN if there are too few values to tell.
    variance: f64,
    freedom: f64,
}

fn variance(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)
}

impl Estimate {
    /// `values` are in order of time. Neighbours are alike, so they are resampled in blocks.
    pub fn of_stage(values: &[f64], statistic: Statistic) -> Self {
        let blocks = (values.len() / 4).clamp(1, MAX_BLOCKS);
        let mut sorted: Vec<_> =
            values.iter().enumerate().map(|(place, value)| (*value, place * blocks / values.len())).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (value, freedom) = (statistic.of(&sorted, &vec![1.0; blocks]), blocks as f64 - 1.0);
        if values.len() < statistic.least_count() {
            return Self { value, variance: f64::NAN, freedom };
        }
        let mut random = Pcg64::seed_from_u64(0);
        let resample = |_| {
            let mut weights = vec![0.0; blocks];
            (0..blocks).for_each(|_| weights[random.random_range(0..blocks)] += 1.0);
            statistic.of(&sorted, &weights).ln()
        };
        let logarithms: Vec<_> = (0..RESAMPLES).map(resample).collect();
        Self { value, variance: variance(&logarithms) * blocks as f64 / freedom, freedom }
    }

    /// Runs differ by more than their requests show, so their own spread counts where there are several.
    pub fn of_repeats(repeats: &[Self]) -> Self {
        if let [only] = repeats {
            return *only;
        }
        let (count, logarithms) =
            (repeats.len() as f64, repeats.iter().map(|repeat| repeat.value.ln()).collect::<Vec<_>>());
        let (between, within) =
            (variance(&logarithms), repeats.iter().map(|repeat| repeat.variance).sum::<f64>() / count);
        let variance = if within.is_nan() { within } else { between.max(within) / count };
        Self { value: (logarithms.iter().sum::<f64>() / count).exp(), variance, freedom: count - 1.0 }
    }

    /// The same relative noise, about a figure that was measured in a better way.
    pub fn about(self, value: f64) -> Self {
        Self { value, ..self }
    }

    /// With the other's relative noise, if that is the greater.
    pub fn no_surer_than(self, other: Self) -> Self {
        if other.variance > self.variance { other.about(self.value) } else { self }
    }

    /// The ends of the relative change from `baseline` to this, wrong with the chance `risk`, by Welch's method.
    pub fn change_from(self, baseline: Self, risk: f64) -> Option<[f64; 2]> {
        let (centre, variance) = ((self.value / baseline.value).ln(), self.variance + baseline.variance);
        let freedom =
            variance.powi(2) / [self, baseline].iter().map(|side| side.variance.powi(2) / side.freedom).sum::<f64>();
        let margin = if variance < 1e-24 {
            1e-9
        } else {
            StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - risk / 2.0) * variance.sqrt()
        };
        Some([centre - margin, centre + margin].map(f64::exp_m1)).filter(|ends| ends.iter().all(|end| end.is_finite()))
    }
}

#[cfg(test)]
mod tests {
    use rand_distr::StandardNormal;

    use super::*;

    const TRIALS: u64 = 400;

    /// How many seeded comparisons of 500 lognormal values find a rise, and how many a fall.
    fn found(factor: f64, correlation: f64, statistic: Statistic, risk: f64) -> [u64; 2] {
        let mut random = Pcg64::seed_from_u64(1);
        let mut stage = |factor: f64| {
            let mut level: f64 = random.sample(StandardNormal);
            let next = |_| {
                level =
                    correlation * level + (1.0 - correlation.powi(2)).sqrt() * random.sample::<f64, _>(StandardNormal);
                factor * (0.3 * level).exp()
            };
            Estimate::of_stage(&(0..500).map(next).collect::<Vec<_>>(), statistic)
        };
        let intervals: Vec<_> = (0..TRIALS).map(|_| stage(factor).change_from(stage(1.0), risk).unwrap()).collect();
        [
            intervals.iter().filter(|ends| ends[0] > 0.0).count() as u64,
            intervals.iter().filter(|ends| ends[1] < 0.0).count() as u64,
        ]
    }

    #[test]
    fn identical_servers_seldom_raise_an_alarm_even_with_correlated_requests() {
        for (correlation, statistic) in
            [(0.0, Statistic::Mean), (0.8, Statistic::Mean), (0.8, Statistic::Quantile(0.5))]
        {
            let [alarms, _] = found(1.0, correlation, statistic, 0.05);
            println!("correlation {correlation}, {statistic:?}: {alarms} false alarms in {TRIALS}");
            assert!(alarms * 20 <= TRIALS);
        }
    }

    #[test]
    fn a_shift_of_a_tenth_is_found_at_the_risk_that_one_row_of_a_table_gets() {
        let [rises, falls] = found(1.1, 0.0, Statistic::Mean, 0.05 / crate::compare::figure::USUAL.len() as f64);
        println!("{rises} found in {TRIALS}");
        assert!(rises * 100 >= TRIALS * 95 && falls == 0);
    }

    #[test]
    fn runs_that_differ_among_themselves_widen_the_interval() {
        let steady = |level: f64| Estimate::of_stage(&[level; 100], Statistic::Mean);
        assert!(steady(110.0).change_from(steady(100.0), 0.05).unwrap()[0] > 0.099);
        let [before, after] =
            [[90.0, 100.0, 110.0], [100.0, 110.0, 120.0]].map(|levels| Estimate::of_repeats(&levels.map(steady)));
        assert!(after.change_from(before, 0.05).unwrap()[0] < 0.0);
    }

    #[test]
    fn a_figure_that_shows_no_noise_can_borrow_another_s() {
        let noisy = Estimate::of_stage(&(1..=100).map(f64::from).collect::<Vec<_>>(), Statistic::Mean);
        let [before, after] =
            [1035.0, 1034.9].map(|rate| Estimate::of_stage(&[rate; 20], Statistic::Mean).no_surer_than(noisy));
        assert!(after.change_from(before, 0.05).unwrap()[1] > 0.0);
    }

    #[test]
    fn too_few_values_give_a_figure_and_no_interval() {
        let few = Estimate::of_stage(&[1.0, 2.0, 3.0, 5.0], Statistic::Quantile(0.5));
        assert_eq!((few.value, few.change_from(few, 0.05)), (2.5, None));
        assert_eq!(Statistic::Quantile(0.99).least_count(), 1000);
    }
}
