//! A metric's values, in bounded memory, with confidence intervals.

use hdrhistogram::Histogram;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::clock::to_ms;
use crate::sample::CountedValues;

/// Percentiles are exact up to this many values, and within 0.1% beyond.
pub(super) const MAX_EXACT: usize = 16_384;
/// The histogram holds integers: milliseconds become nanoseconds.
const HISTOGRAM_SCALE: f64 = 1e6;
const MAX_BATCHES: usize = 32;
/// Beyond the exact values, a batch is at least eight times as long.
const RUN_LENGTH: u64 = 128;
const GROWS_TO_FIT: &str = "the histogram grows to fit";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Distribution {
    count: u64,
    mean: f64,
    /// The sum of squared deviations, by Welford's method.
    squares: f64,
    min: f64,
    max: f64,
    exact: Vec<f64>,
    #[serde(with = "as_counts")]
    histogram: Option<Histogram<u64>>,
    /// Sums of runs of neighbouring values, each `1 << batch_shift` long.
    batch_sums: Vec<f64>,
    batch_shift: u32,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Statistics {
    pub count: u64,
    #[serde(deserialize_with = "crate::json::number")]
    pub mean: f64,
    pub std: Option<f64>,
    #[serde(deserialize_with = "crate::json::number")]
    pub min: f64,
    #[serde(deserialize_with = "crate::json::number")]
    pub p50: f64,
    #[serde(deserialize_with = "crate::json::number")]
    pub p90: f64,
    #[serde(deserialize_with = "crate::json::number")]
    pub p95: f64,
    #[serde(deserialize_with = "crate::json::number")]
    pub p99: f64,
    #[serde(deserialize_with = "crate::json::number")]
    pub max: f64,
    pub ci95: Intervals,
    /// Those that the user asked for, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub percentiles: Vec<Percentile>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Percentile {
    pub percent: f64,
    #[serde(deserialize_with = "crate::json::number")]
    pub value: f64,
}

/// 95% confidence intervals, each absent where there are too few values for one.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Intervals {
    #[serde(default, deserialize_with = "crate::json::interval")]
    pub mean: Option<[f64; 2]>,
    #[serde(default, deserialize_with = "crate::json::interval")]
    pub p50: Option<[f64; 2]>,
    #[serde(default, deserialize_with = "crate::json::interval")]
    pub p90: Option<[f64; 2]>,
    #[serde(default, deserialize_with = "crate::json::interval")]
    pub p95: Option<[f64; 2]>,
    #[serde(default, deserialize_with = "crate::json::interval")]
    pub p99: Option<[f64; 2]>,
}

impl CountedValues {
    /// There must be a time, or else this gives `None`.
    pub fn of_times(mut times_ns: Vec<u64>) -> Option<Self> {
        let runs = times_ns.chunks(RUN_LENGTH as usize);
        let run_sums = runs.map(|run| to_ms(run.iter().sum())).collect();
        times_ns.sort_unstable();
        let min = to_ms(*times_ns.first()?);
        let max = to_ms(*times_ns.last()?);
        let values = times_ns.iter().map(|&time_ns| to_ms(time_ns));
        let mean = values.clone().sum::<f64>() / times_ns.len() as f64;
        let steps = empty_histogram();
        let counts = times_ns
            .chunk_by(|&one, &next| steps.equivalent(one, next))
            .map(|alike| (alike[0], alike.len() as u64));
        Some(Self {
            count: times_ns.len() as u64,
            mean,
            squares: values.map(|value| (value - mean).powi(2)).sum(),
            min,
            max,
            run_sums,
            counts: counts.collect(),
        })
    }
}

impl Distribution {
    pub fn record(&mut self, value: f64) {
        self.make_room_for_batch();
        self.add_to_batch(value);
        self.add_to_totals(value);
        self.keep(value);
    }

    /// No value is exact after this, so it is for a distribution that is past its exact ones anyway.
    /// The totals are joined by the formula of Chan, Golub and LeVeque (1979).
    pub fn record_all(&mut self, values: &CountedValues) {
        let earlier = self.count as f64;
        let added = values.count as f64;
        let deviation = values.mean - self.mean;
        self.mean += deviation * added / (earlier + added);
        self.squares += values.squares + deviation.powi(2) * earlier * added / (earlier + added);
        self.widen_range(values.min, values.max);

        let total = self.count + values.count;
        for sum in &values.run_sums {
            self.add_run(*sum, RUN_LENGTH.min(total - self.count));
        }
        let histogram = self.histogram_of_all();
        for &(time_ns, count) in &values.counts {
            histogram.record_n(time_ns, count).expect(GROWS_TO_FIT);
        }
    }

    /// A run that reaches into the next batch is shared out evenly.
    fn add_run(&mut self, sum: f64, length: u64) {
        let end = self.count + length;
        while self.count < end {
            self.make_room_for_batch();
            let batch_end = ((self.count >> self.batch_shift) + 1) << self.batch_shift;
            let in_batch = batch_end.min(end) - self.count;
            self.add_to_batch(sum * in_batch as f64 / length as f64);
            self.count += in_batch;
        }
    }

    fn make_room_for_batch(&mut self) {
        if self.count == (MAX_BATCHES as u64) << self.batch_shift {
            let pairs = self.batch_sums.chunks(2);
            self.batch_sums = pairs.map(|pair| pair.iter().sum()).collect();
            self.batch_shift += 1;
        }
    }

    fn add_to_batch(&mut self, value: f64) {
        let batch = (self.count >> self.batch_shift) as usize;
        match self.batch_sums.get_mut(batch) {
            Some(sum) => *sum += value,
            None => self.batch_sums.push(value),
        }
    }

    fn widen_range(&mut self, min: f64, max: f64) {
        if self.count == 0 {
            self.min = min;
            self.max = max;
        } else {
            self.min = self.min.min(min);
            self.max = self.max.max(max);
        }
    }

    fn add_to_totals(&mut self, value: f64) {
        self.widen_range(value, value);
        self.count += 1;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as f64;
        self.squares += deviation * (value - self.mean);
    }

    /// Keeps the value exactly while there is room. After that, all values move to the histogram.
    fn keep(&mut self, value: f64) {
        if self.histogram.is_none() && self.exact.len() < MAX_EXACT {
            self.exact.push(value);
            return;
        }
        count_in(self.histogram_of_all(), value);
    }

    fn histogram_of_all(&mut self) -> &mut Histogram<u64> {
        self.histogram.get_or_insert_with(|| {
            let mut histogram = empty_histogram();
            for value in std::mem::take(&mut self.exact) {
                count_in(&mut histogram, value);
            }
            histogram
        })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then_some(self.mean)
    }

    pub fn max(&self) -> Option<f64> {
        (self.count > 0).then_some(self.max)
    }

    pub fn std(&self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }

    /// The value below which `share` of the values lie, by linear interpolation as in NumPy.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        (self.count > 0).then(|| self.ranked().quantile(share))
    }

    /// Sorts once for them all. There must be a value.
    pub fn quantiles(&self, shares: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut shares = shares.peekable();
        let ranked = shares.peek().is_some().then(|| self.ranked());
        shares
            .filter_map(|share| Some(ranked.as_ref()?.quantile(share)))
            .collect()
    }

    /// In no given order. Beyond the exact ones, each is within 0.1%.
    pub fn values(&self) -> Vec<f64> {
        let Some(histogram) = &self.histogram else {
            return self.exact.clone();
        };
        let mut values = Vec::new();
        for step in histogram.iter_recorded() {
            let value =
                histogram.median_equivalent(step.value_iterated_to()) as f64 / HISTOGRAM_SCALE;
            values.extend(std::iter::repeat_n(
                value.clamp(self.min, self.max),
                step.count_at_value() as usize,
            ));
        }
        values
    }

    pub fn statistics(&self) -> Option<Statistics> {
        let mean = self.mean()?;
        let ranked = self.ranked();
        let margin = self.margin();
        let interval = |share| ranked.interval(share, margin?);
        Some(Statistics {
            count: self.count,
            mean,
            std: self.std(),
            min: self.min,
            p50: ranked.quantile(0.5),
            p90: ranked.quantile(0.9),
            p95: ranked.quantile(0.95),
            p99: ranked.quantile(0.99),
            max: self.max,
            ci95: Intervals {
                mean: self.mean_interval(),
                p50: interval(0.5),
                p90: interval(0.9),
                p95: interval(0.95),
                p99: interval(0.99),
            },
            percentiles: Vec::new(),
        })
    }

    /// There must be a value.
    pub fn percentiles(&self, percents: &[f64]) -> Vec<Percentile> {
        let values = self.quantiles(percents.iter().map(|percent| percent / 100.0));
        let percentile = |(&percent, value)| Percentile { percent, value };
        percents.iter().zip(values).map(percentile).collect()
    }

    /// How many values are at or below the bound.
    pub fn count_up_to(&self, bound: f64) -> u64 {
        match &self.histogram {
            Some(histogram) => histogram.count_between(0, (bound * HISTOGRAM_SCALE) as u64),
            None => self.exact.iter().filter(|&&value| value <= bound).count() as u64,
        }
    }

    pub fn mean_interval(&self) -> Option<[f64; 2]> {
        let reach = self.margin()? * self.std()?;
        Some([(self.mean - reach).max(0.0), self.mean + reach])
    }

    pub fn quantile_interval(&self, share: f64) -> Option<[f64; 2]> {
        self.ranked().interval(share, self.margin()?)
    }

    /// Half a 95% interval's width, in standard deviations.
    ///
    /// Neighbouring requests share a queue, so they are worth fewer independent ones. The method of
    /// batch means (Schmeiser, 1982) finds how many from the spread between runs of neighbours.
    fn margin(&self) -> Option<f64> {
        let variance = self.std()?.powi(2);
        let size = (1u64 << self.batch_shift) as f64;
        let batches = &self.batch_sums[..(self.count >> self.batch_shift) as usize];
        let freedom = batches.len() as f64 - 1.0;
        let between = batches
            .iter()
            .map(|sum| (sum / size - self.mean).powi(2))
            .sum::<f64>()
            / freedom;
        let inflation = if variance > 0.0 {
            (between * size / variance).max(1.0)
        } else {
            1.0
        };
        Some(
            StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.975)
                * (inflation / self.count as f64).sqrt(),
        )
    }

    fn ranked(&self) -> Ranked<'_> {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        Ranked { of: self, sorted }
    }
}

fn count_in(histogram: &mut Histogram<u64>, value: f64) {
    let scaled = (value * HISTOGRAM_SCALE).round() as u64;
    histogram.record(scaled).expect(GROWS_TO_FIT);
}

struct Ranked<'a> {
    of: &'a Distribution,
    sorted: Vec<f64>,
}

impl Ranked<'_> {
    fn quantile(&self, share: f64) -> f64 {
        let rank = share * (self.of.count - 1) as f64;
        let below = self.at(rank.floor());
        below + (self.at(rank.ceil()) - below) * rank.fract()
    }

    /// The count below a quantile is binomial, which bounds the quantile's rank.
    fn interval(&self, share: f64, margin: f64) -> Option<[f64; 2]> {
        let reach = margin * (share * (1.0 - share)).sqrt();
        let count = self.of.count as f64;
        let low = (share - reach) * count - 0.5;
        let high = (share + reach) * count - 0.5;
        (low >= 0.0 && high <= count - 1.0).then(|| [self.at(low.floor()), self.at(high.ceil())])
    }

    fn at(&self, rank: f64) -> f64 {
        let Some(histogram) = &self.of.histogram else {
            return self.sorted[rank as usize];
        };
        let value = histogram.value_at_quantile((rank + 0.5) / self.of.count as f64);
        (histogram.median_equivalent(value) as f64 / HISTOGRAM_SCALE)
            .clamp(self.of.min, self.of.max)
    }
}

impl FromIterator<f64> for Distribution {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut distribution = Self::default();
        distribution.extend(values);
        distribution
    }
}

impl Extend<f64> for Distribution {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, values: I) {
        for value in values {
            self.record(value);
        }
    }
}

fn empty_histogram() -> Histogram<u64> {
    Histogram::new(3).expect("3 digits are allowed")
}

/// Stores a histogram as its values and their counts.
mod as_counts {
    use serde::de::Error;

    use super::*;

    pub fn serialize<S: serde::Serializer>(
        histogram: &Option<Histogram<u64>>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        let steps = histogram.iter().flat_map(Histogram::iter_recorded);
        steps
            .map(|step| (step.value_iterated_to(), step.count_at_value()))
            .collect::<Vec<_>>()
            .serialize(out)
    }

    pub fn deserialize<'a, D: serde::Deserializer<'a>>(
        input: D,
    ) -> Result<Option<Histogram<u64>>, D::Error> {
        let mut histogram = None;
        for (value, count) in Vec::<(u64, u64)>::deserialize(input)? {
            histogram
                .get_or_insert_with(empty_histogram)
                .record_n(value, count)
                .map_err(D::Error::custom)?;
        }
        Ok(histogram)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn percentiles_interpolate_linearly() {
        let statistics = Distribution::from_iter([40.0, 10.0, 30.0, 20.0])
            .statistics()
            .unwrap();
        assert_eq!(
            (
                statistics.p50,
                statistics.p90,
                statistics.mean,
                statistics.max
            ),
            (25.0, 37.0, 25.0, 40.0)
        );
        // 25 ± 3.182 * 12.91 / 2
        assert!((statistics.ci95.mean.unwrap()[1] - 45.543).abs() < 0.01);
        assert_eq!(statistics.ci95.p99, None);
    }

    #[test]
    fn one_value_has_no_spread_and_none_has_no_figures() {
        let one = Distribution::from_iter([7.0]).statistics().unwrap();
        assert_eq!((one.p99, one.std, one.ci95.mean), (7.0, None, None));
        assert!(Distribution::default().statistics().is_none());
    }

    #[test]
    fn many_values_stay_within_a_thousandth_in_bounded_memory() {
        let many: Distribution = (0..=200_000)
            .map(|index| f64::from(index) / 100.0)
            .collect();
        assert_eq!(many.exact.capacity(), 0);
        for share in [0.001, 0.5, 0.9, 0.99] {
            assert!(
                (many.quantile(share).unwrap() / (share * 2000.0) - 1.0).abs() < 0.001,
                "{share}"
            );
        }
    }

    #[test]
    fn intervals_cover_the_truth_even_when_neighbours_are_correlated() {
        for correlation in [0.0f64, 0.8] {
            let mut covered = [0; 3];
            for seed in 0..400 {
                let mut random = Pcg64::seed_from_u64(seed);
                let mut noise = 0.0;
                let values = (0..1000).map(|_| {
                    let fresh: f64 = random.sample(StandardNormal);
                    noise = correlation * noise + (1.0 - correlation * correlation).sqrt() * fresh;
                    100.0 + noise
                });
                let ci = Distribution::from_iter(values).statistics().unwrap().ci95;
                for (index, (interval, truth)) in
                    [(ci.mean, 100.0), (ci.p50, 100.0), (ci.p90, 101.2816)]
                        .iter()
                        .enumerate()
                {
                    covered[index] += i32::from(
                        interval.is_some_and(|[low, high]| low <= *truth && *truth <= high),
                    );
                }
            }
            assert!(
                covered.iter().all(|hits| (368..400).contains(hits)),
                "{covered:?} of 400 at {correlation}"
            );
        }
    }
}
