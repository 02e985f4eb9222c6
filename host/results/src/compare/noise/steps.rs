//! Finds where a sequence of runs has stepped to another level.
//!
//! The noise is how far each run lies from the next, so it includes whatever drifts between runs.
//! The sequence is split where the runs before and after differ most in all figures together, and
//! each part is then searched again (binary segmentation; Vostrikova, 1981). Windows of several
//! widths are tried at each place, so that a short bump shows in a long sequence too.

use std::ops::Range;

use super::estimate::{ROUNDING, Scale, critical_value, mean};
use super::risk::STEP_RISK;

/// One run by itself may have been disturbed, so a level needs this many.
const MIN_RUNS: usize = 2;
/// A smaller step is not marked, however sure it is. It is 2%, or 2 points.
const MIN_DISTANCE: f64 = 0.02;
/// A run that lies this many deviations beyond its neighbours is left out as an outlier.
const OUTLIER_DEVIATIONS: f64 = 4.0;
/// The median gap between two normal values is this many of their deviations.
const MEDIAN_GAP_IN_DEVIATIONS: f64 = 0.954;
/// Successive gaps overlap, so each is worth this many degrees of freedom (von Neumann, 1941).
const FREEDOM_OF_A_GAP: f64 = 2.0 / 3.0;

/// One figure of one run, on that figure's scale.
#[derive(Clone, Copy)]
pub struct Level {
    pub place: f64,
    /// The standard error that the run's own requests give.
    pub error: f64,
}

/// One figure in each run, from the oldest to the newest.
pub struct Track {
    pub scale: Scale,
    pub levels: Vec<Option<Level>>,
}

pub struct Step {
    /// The first run at the new level.
    pub run: usize,
    pub moves: Vec<Move>,
}

/// How one figure changed at a step.
pub struct Move {
    pub track: usize,
    /// The figure's mean since the step before, and up to the step after.
    pub before: f64,
    pub after: f64,
}

/// All tracks have the same length. The steps come in the order of the runs.
pub fn find_steps(tracks: &[Track]) -> Vec<Step> {
    let runs = tracks.first().map_or(0, |track| track.levels.len());
    let tracks: Vec<Track> = tracks.iter().map(Track::without_outliers).collect();
    let mut bounds = vec![0, runs];
    let mut unsearched = Vec::new();
    unsearched.push(0..runs);
    while let Some(part) = unsearched.pop() {
        if let Some(run) = best_split(&tracks, &part) {
            bounds.push(run);
            unsearched.extend([part.start..run, run..part.end]);
        }
    }
    bounds.sort_unstable();
    let steps = bounds.windows(3).map(|bounds| Step {
        run: bounds[1],
        moves: moves_at(&tracks, bounds[1], &(bounds[0]..bounds[2])),
    });
    steps.filter(|step| !step.moves.is_empty()).collect()
}

/// The run at which the figures step most clearly, if any of them does so beyond chance.
fn best_split(tracks: &[Track], part: &Range<usize>) -> Option<usize> {
    let mut best: Option<(f64, usize, Vec<Contrast>)> = None;
    let mut contrasts_tried = 0;
    for run in part.start + MIN_RUNS..=part.end.saturating_sub(MIN_RUNS) {
        let noises: Vec<_> = tracks.iter().map(|track| track.noise(run, part)).collect();
        for window in windows_around(run, part) {
            let contrasts: Vec<Contrast> = tracks
                .iter()
                .zip(&noises)
                .filter_map(|(track, noise)| track.contrast(run, &window, (*noise)?))
                .filter(Contrast::is_large)
                .collect();
            contrasts_tried += tracks.len();
            let weight = contrasts.iter().map(|found| found.errors.powi(2)).sum();
            if best.as_ref().is_none_or(|(most, ..)| weight > *most) {
                best = Some((weight, run, contrasts));
            }
        }
    }
    let (_, run, contrasts) = best?;
    let risk = STEP_RISK / contrasts_tried as f64;
    let is_sure = contrasts.iter().any(|found| found.is_beyond_chance(risk));
    is_sure.then_some(run)
}

/// Each is four times as wide as the one before, and the last is the whole part.
fn windows_around(run: usize, part: &Range<usize>) -> Vec<Range<usize>> {
    let mut windows = Vec::new();
    let mut reach = MIN_RUNS;
    while windows.last() != Some(part) {
        windows.push(run.saturating_sub(reach).max(part.start)..(run + reach).min(part.end));
        reach *= 4;
    }
    windows
}

fn moves_at(tracks: &[Track], run: usize, part: &Range<usize>) -> Vec<Move> {
    let risk = STEP_RISK / tracks.len() as f64;
    let move_of = |(index, track): (usize, &Track)| {
        let found = track.contrast(run, part, track.noise(run, part)?)?;
        (found.is_large() && found.is_beyond_chance(risk)).then(|| Move {
            track: index,
            before: track.scale.value(found.before),
            after: track.scale.value(found.after),
        })
    };
    tracks.iter().enumerate().filter_map(move_of).collect()
}

/// How one run of a track differs from another by chance.
#[derive(Clone, Copy)]
struct Noise {
    variance: f64,
    freedom: f64,
}

/// The mean places of one track on the two sides of a run.
struct Contrast {
    before: f64,
    after: f64,
    /// Their distance in standard errors.
    errors: f64,
    freedom: f64,
}

impl Contrast {
    fn is_large(&self) -> bool {
        (self.after - self.before).abs() >= MIN_DISTANCE
    }

    fn is_beyond_chance(&self, risk: f64) -> bool {
        self.errors > critical_value(self.freedom, risk)
    }
}

impl Track {
    fn places(&self, runs: Range<usize>) -> Vec<f64> {
        let levels = self.levels[runs].iter().flatten();
        levels.map(|level| level.place).collect()
    }

    /// Leaves out the gap at `run`, which may be the step. The runs' own error counts as one more
    /// gap, so that a few runs which happen to agree do not make the noise seem to be nothing.
    fn noise(&self, run: usize, part: &Range<usize>) -> Option<Noise> {
        let mut gaps = gaps_between(&self.places(part.start..run));
        gaps.extend(gaps_between(&self.places(run..part.end)));
        if gaps.is_empty() {
            return None;
        }
        let squares: f64 = gaps.iter().map(|gap| gap.powi(2) / 2.0).sum();
        let own_error = self.usual_error(part.clone());
        Some(Noise {
            variance: (squares + own_error.powi(2)) / gaps.len() as f64,
            freedom: FREEDOM_OF_A_GAP * gaps.len() as f64,
        })
    }

    fn usual_error(&self, runs: Range<usize>) -> f64 {
        let levels = self.levels[runs].iter().flatten();
        median(levels.map(|level| level.error).collect())
    }

    fn contrast(&self, run: usize, window: &Range<usize>, noise: Noise) -> Option<Contrast> {
        let earlier = self.places(window.start..run);
        let later = self.places(run..window.end);
        if earlier.len().min(later.len()) < MIN_RUNS {
            return None;
        }
        let spread = 1.0 / earlier.len() as f64 + 1.0 / later.len() as f64;
        let error = (noise.variance * spread).sqrt() + ROUNDING;
        let before = mean(earlier.into_iter());
        let after = mean(later.into_iter());
        Some(Contrast {
            before,
            after,
            errors: (after - before).abs() / error,
            freedom: noise.freedom,
        })
    }

    /// An outlier lies far above all of its neighbours, or far below them.
    fn without_outliers(&self) -> Self {
        let all = 0..self.levels.len();
        let places = self.places(all.clone());
        let deviation = median(gaps_between(&places)) / MEDIAN_GAP_IN_DEVIATIONS;
        let limit = OUTLIER_DEVIATIONS * deviation.max(self.usual_error(all));
        let mut levels = self.levels.clone();
        let measured = levels.iter_mut().filter(|level| level.is_some());
        for (index, level) in measured.enumerate() {
            let neighbours = [index.wrapping_sub(1), index + 1];
            let rises: Vec<f64> = neighbours
                .into_iter()
                .filter_map(|neighbour| Some(places[index] - places.get(neighbour)?))
                .collect();
            let is_peak = rises.iter().all(|rise| *rise > limit);
            let is_dip = rises.iter().all(|rise| *rise < -limit);
            if is_peak || is_dip {
                *level = None;
            }
        }
        Self {
            scale: self.scale,
            levels,
        }
    }
}

fn gaps_between(places: &[f64]) -> Vec<f64> {
    let pairs = places.windows(2);
    pairs.map(|pair| (pair[1] - pair[0]).abs()).collect()
}

/// It is 0 for no values.
fn median(mut values: Vec<f64>) -> f64 {
    if values.is_empty() {
        return 0.0;
    }
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_pcg::Pcg64;

    use super::*;

    /// Each of the six figures has the run's drift, and an error of its own. The last two are tail
    /// percentiles, whose errors are larger and skewed.
    fn steps_in(slowness: &[f64], drift: f64, random: &mut Pcg64) -> Vec<usize> {
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        let places: Vec<f64> = slowness
            .iter()
            .map(|slowness| slowness.ln() + drift * normal())
            .collect();
        let tracks = [0.01, 0.01, 0.01, 0.02, 0.08, 0.08].map(|error: f64| {
            let skew = 5.0 * error;
            let level = |place: &f64| {
                let place = place + error * (skew * normal()).exp_m1() / skew;
                Some(Level { place, error })
            };
            Track {
                scale: Scale::Ratio,
                levels: places.iter().map(level).collect(),
            }
        });
        find_steps(&tracks).iter().map(|step| step.run).collect()
    }

    fn slowed(runs: usize, slow_runs: Range<usize>, slowness: f64) -> Vec<f64> {
        let of_run = |run| match slow_runs.contains(&run) {
            true => slowness,
            false => 1.0,
        };
        (0..runs).map(of_run).collect()
    }

    fn share_right(slowness: &[f64], drift: f64, expected: &[usize], trials: usize) -> f64 {
        let mut random = Pcg64::seed_from_u64(1);
        let right = (0..trials).filter(|_| steps_in(slowness, drift, &mut random) == expected);
        right.count() as f64 / trials as f64
    }

    #[test]
    fn steps_are_marked_where_they_are_and_nowhere_else() {
        let trials = std::env::var("POWER_TRIALS").map_or(40, |count| count.parse().unwrap());
        let cases: [(&str, Vec<f64>, &[usize]); 6] = [
            ("20 runs, no change", slowed(20, 0..0, 1.0), &[]),
            ("100 runs, no change", slowed(100, 0..0, 1.0), &[]),
            ("one run 50% slower", slowed(20, 7..8, 1.5), &[]),
            ("15% slower from the 12th", slowed(20, 11..20, 1.15), &[11]),
            ("30% slower in the last 2", slowed(20, 18..20, 1.3), &[18]),
            (
                "30% slower in 4 of 100",
                slowed(100, 50..54, 1.3),
                &[50, 54],
            ),
        ];
        for (name, slowness, expected) in cases {
            let [steady, drifting] =
                [0.01, 0.03].map(|drift| share_right(&slowness, drift, expected, trials));
            println!("{name}: {steady:.3} at a drift of 1%, {drifting:.3} at 3%");
            assert!(steady >= 0.9 && drifting >= 0.7, "{name}");
        }
    }

    #[test]
    fn runs_without_noise_or_without_the_figure_are_no_obstacle() {
        let level = |place| Some(Level { place, error: 0.0 });
        let track = |levels: &[Option<Level>]| Track {
            scale: Scale::Points,
            levels: levels.into(),
        };
        let low = level(0.0);
        let high = level(0.25);
        let steps = find_steps(&[
            track(&[None; 7]),
            track(&[low, None, low, low, high, high, high]),
        ]);
        let [Step { run: 4, moves }] = &steps[..] else {
            panic!("{} steps", steps.len())
        };
        assert_eq!((moves[0].track, moves[0].after), (1, 0.25));
        assert!(find_steps(&[track(&[low]), track(&[high])]).is_empty());
        assert!(find_steps(&[]).is_empty());
    }
}
