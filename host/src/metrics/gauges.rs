//! Adds up a stage's telemetry over its measuring window, in memory that does not grow with its length.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::sensors::{Reading, Sensor, THROTTLE_REASONS, Value};
use crate::clock::to_s;

const MAX_RECENT: usize = 4096;
/// A counter must have been seen over this share of the window for the rest to be filled in.
const MIN_COVERAGE: f64 = 0.8;
/// A counter that stands still for longer moves in steps, and a step at the window's edge misleads.
const MAX_STILL_SHARE: f64 = 0.1;
/// The last reading of a window may fall this long before its end with nothing wrong.
const USUAL_GAP_S: f64 = 1.0;
const TOO_SHORT: &str = "no reading fell in the measuring window";

/// By GPU and sensor. The GPU is empty for the figure of them all, and for what is no GPU's.
#[derive(Default, Deserialize, Serialize)]
pub struct Gauges(BTreeMap<(String, Sensor), Series>);

#[derive(Default, Deserialize, Serialize)]
struct Series {
    last: Option<(u64, f64)>,
    covered_s: f64,
    /// Of a gauge, its integral over the window; of a counter, its growth.
    total: f64,
    peak: f64,
    bits: u64,
    /// The time over which the value did not change.
    still_s: f64,
    absent: Option<String>,
    recent: VecDeque<(u64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Level {
    pub mean: f64,
    pub peak: f64,
}

type Levels = BTreeMap<&'static str, Option<Level>>;

#[derive(Serialize)]
pub struct Telemetry {
    #[serde(flatten)]
    pub levels: Levels,
    pub gpus: Vec<GpuTelemetry>,
    pub energy_j: Option<f64>,
    pub joules_per_output_token: Option<f64>,
    /// Why a figure is absent, or rests on only part of the stage.
    pub absent: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct GpuTelemetry {
    pub id: String,
    #[serde(flatten)]
    pub levels: Levels,
    pub energy_j: Option<f64>,
    /// `counter`, or `power` where the counter is absent or seldom refreshed.
    pub energy_source: Option<&'static str>,
    pub throttle_reasons: Option<Vec<&'static str>>,
}

impl Series {
    /// A reading stands for the time since the one before it, so the first is only a baseline.
    fn add(&mut self, sensor: Sensor, at_ns: u64, value: &Value, window_ns: &Range<u64>) {
        let value = match value {
            Ok(value) => *value,
            Err(reason) => return (self.last, self.absent) = (None, Some(reason.clone())),
        };
        let Some((before_ns, before)) = self.last.replace((at_ns, value)) else { return };
        let inside_s = to_s(at_ns.min(window_ns.end).saturating_sub(before_ns.max(window_ns.start)));
        // A counter that has fallen was reset, and how far it had come is lost.
        if inside_s == 0.0 || (sensor.is_instant() && at_ns > window_ns.end) || (sensor.is_counter() && value < before)
        {
            return;
        }
        self.total += inside_s * if sensor.is_counter() { (value - before) / to_s(at_ns - before_ns) } else { value };
        self.covered_s += inside_s;
        (self.peak, self.bits) = (self.peak.max(value), self.bits | value as u64);
        self.still_s += if value == before { inside_s } else { 0.0 };
    }

    fn level(&self) -> Option<Level> {
        (self.covered_s > 0.0).then(|| Level { mean: (self.total / self.covered_s).min(self.peak), peak: self.peak })
    }

    fn shortfall(&self, window_s: f64) -> Option<String> {
        let is_partial = self.covered_s > 0.0 && self.covered_s < (MIN_COVERAGE * window_s).min(window_s - USUAL_GAP_S);
        is_partial.then(|| format!("it was read over only {:.1} s of {window_s:.1} s", self.covered_s))
    }

    /// The counter's growth, or the gauge's integral, over the whole window.
    fn over(&self, window_s: f64) -> Option<f64> {
        (self.covered_s > 0.0 && self.covered_s >= MIN_COVERAGE * window_s)
            .then(|| self.total / self.covered_s * window_s)
    }
}

impl Gauges {
    /// Takes all that one source read at one time.
    pub fn add(&mut self, at_ns: u64, readings: &[Reading], window_ns: &Range<u64>) {
        for reading in readings.iter().filter(|reading| !reading.gpu.is_empty()) {
            self.0.entry((reading.gpu.clone(), reading.sensor)).or_default().add(
                reading.sensor,
                at_ns,
                &reading.value,
                window_ns,
            );
        }
        for sensor in readings.iter().map(|reading| reading.sensor).collect::<BTreeSet<_>>() {
            let value = sensor
                .combine(readings.iter().filter(|reading| reading.sensor == sensor).map(|reading| &reading.value));
            let series = self.0.entry((String::new(), sensor)).or_default();
            series.add(sensor, at_ns, &value, window_ns);
            series.recent.extend(value.map(|value| (at_ns, value)));
            series.recent.drain(..series.recent.len().saturating_sub(MAX_RECENT));
        }
    }

    fn series(&self, gpu: &str, sensor: Sensor) -> Option<&Series> {
        self.0.get(&(gpu.into(), sensor))
    }

    fn level(&self, gpu: &str, sensor: Sensor) -> Option<Level> {
        let level = self.series(gpu, sensor).and_then(Series::level);
        // Where the server counts tokens, their ratio is exact, and a mean of ratios is not.
        let [hits, queries] = [Sensor::PrefixHits, Sensor::PrefixQueries]
            .map(|counter| self.series(gpu, counter).map(|series| series.total));
        match hits.zip(queries).filter(|(_, queries)| sensor == Sensor::PrefixHitShare && *queries > 0.0) {
            Some((hits, queries)) => {
                let mean = (hits / queries).min(1.0);
                Some(Level { mean, peak: level.map_or(mean, |level| level.peak.max(mean)) })
            }
            None => level,
        }
    }

    /// `None` when there is no such statistic; `Some(None)` when it was not measured.
    pub fn figure(&self, sensor: Sensor, statistic: &str, from_ns: Option<u64>) -> Option<Option<f64>> {
        let series = self.series("", sensor);
        let level = match from_ns {
            None => self.level("", sensor),
            Some(from_ns) => {
                let recent = series
                    .iter()
                    .flat_map(|series| &series.recent)
                    .filter(|point| point.0 >= from_ns)
                    .map(|point| point.1);
                let (count, sum) = (recent.clone().count(), recent.clone().sum::<f64>());
                recent.reduce(f64::max).map(|peak| Level { mean: sum / count as f64, peak })
            }
        };
        Some(match statistic {
            "last" => series.and_then(|series| series.last).map(|last| last.1),
            "mean" => level.map(|level| level.mean),
            "max" => level.map(|level| level.peak),
            _ => return None,
        })
    }

    fn gpu(&self, id: &str, window_s: f64) -> GpuTelemetry {
        let counter =
            self.series(id, Sensor::GpuEnergy).filter(|series| series.still_s <= MAX_STILL_SHARE * series.covered_s);
        let counted = counter.and_then(|series| series.over(window_s)).zip(Some("counter"));
        let energy =
            counted.or(self.series(id, Sensor::GpuPower).and_then(|series| series.over(window_s)).zip(Some("power")));
        let reasons = |series: &Series| {
            let set =
                THROTTLE_REASONS.into_iter().enumerate().skip(1).filter(|reason| series.bits >> reason.0 & 1 == 1);
            set.map(|reason| reason.1).collect()
        };
        GpuTelemetry {
            id: id.into(),
            levels: Sensor::of_gpus()
                .filter(|sensor| *sensor < Sensor::GpuEnergy)
                .map(|sensor| (sensor.name(), self.level(id, sensor)))
                .collect(),
            energy_j: energy.map(|energy| energy.0),
            energy_source: energy.map(|energy| energy.1),
            throttle_reasons: self.series(id, Sensor::GpuThrottle).filter(|series| series.covered_s > 0.0).map(reasons),
        }
    }

    /// `None` if nothing was sampled. `output_tokens` are those that these GPUs made, or why that is not known.
    pub fn summary(&self, window_s: f64, output_tokens: Result<f64, &str>) -> Option<Telemetry> {
        let ids: BTreeSet<_> = self.0.keys().map(|key| key.0.as_str()).filter(|id| !id.is_empty()).collect();
        let gpus: Vec<_> = ids.into_iter().map(|id| self.gpu(id, window_s)).collect();
        let levels: Levels = Sensor::gauges().map(|sensor| (sensor.name(), self.level("", sensor))).collect();
        let energy_j = gpus.iter().map(|gpu| gpu.energy_j).sum::<Option<f64>>().filter(|_| !gpus.is_empty());
        let per_token =
            energy_j.ok_or("not every GPU's energy is known").and_then(|energy_j| Ok(energy_j / output_tokens?));

        let unread =
            levels.iter().filter(|level| level.1.is_none()).map(|level| (level.0.to_string(), TOO_SHORT.to_owned()));
        let failed = self.0.iter().filter(|(key, _)| !key.0.is_empty() || key.1 < Sensor::GpuEnergy).filter_map(
            |((gpu, sensor), series)| {
                Some((
                    format!("{gpu}{}{}", if gpu.is_empty() { "" } else { "." }, sensor.name()),
                    series.absent.clone().or_else(|| series.shortfall(window_s))?,
                ))
            },
        );
        let absent = unread
            .chain(failed)
            .chain(per_token.err().map(|reason| ("joules_per_output_token".into(), reason.into())))
            .collect();
        (!self.0.is_empty()).then_some(Telemetry {
            levels,
            gpus,
            energy_j,
            joules_per_output_token: per_token.ok(),
            absent,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::NS_PER_S as S;

    /// A reading each second from time 0, in a window from 1.5 s to 4.5 s with 100 output tokens.
    fn sampled(series: &[(&str, Sensor, [f64; 6])]) -> Telemetry {
        let mut gauges = Gauges::default();
        for second in 0..6 {
            let readings: Vec<_> =
                series.iter().map(|(gpu, sensor, values)| Reading::new(gpu, *sensor, Ok(values[second]))).collect();
            gauges.add(second as u64 * S, &readings, &(3 * S / 2..9 * S / 2));
        }
        gauges.summary(3.0, Ok(100.0)).unwrap()
    }

    #[test]
    fn readings_count_by_their_time_inside_the_window() {
        let telemetry = sampled(&[
            ("a", Sensor::GpuPower, [999.0, 999.0, 100.0, 200.0, 200.0, 300.0]),
            ("b", Sensor::GpuPower, [50.0; 6]),
            ("a", Sensor::GpuEnergy, [1000.0, 1200.0, 1400.0, 1600.0, 1800.0, 2000.0]),
            ("", Sensor::QueueDepth, [9.0, 9.0, 4.0, 4.0, 4.0, 0.0]),
        ]);
        assert_eq!(telemetry.levels["gpu_power_w"], Some(Level { mean: 250.0, peak: 350.0 }));
        assert_eq!(telemetry.levels["queue_depth"], Some(Level { mean: 4.0, peak: 4.0 }));
        let energies: Vec<_> = telemetry.gpus.iter().map(|gpu| gpu.energy_j.zip(gpu.energy_source)).collect();
        assert_eq!(energies, [Some((600.0, "counter")), Some((150.0, "power"))]);
        assert_eq!(telemetry.joules_per_output_token, Some(7.5));
    }

    #[test]
    fn a_reset_or_stale_counter_gives_no_wrong_figure() {
        let power = ("a", Sensor::GpuPower, [100.0; 6]);
        for energy in [
            [0.0, 100.0, 200.0, 5.0, 105.0, 205.0],
            [0.0, 0.0, 0.0, 3000.0, 3000.0, 3000.0],
            [0.0, 0.0, 200.0, 200.0, 400.0, 600.0],
        ] {
            assert_eq!(sampled(&[power, ("a", Sensor::GpuEnergy, energy)]).energy_j, Some(300.0));
        }
        let hits = ("", Sensor::PrefixHits, [500.0, 510.0, 520.0, 0.0, 10.0, 20.0]);
        let queries = ("", Sensor::PrefixQueries, [900.0, 940.0, 980.0, 0.0, 40.0, 80.0]);
        assert_eq!(sampled(&[hits, queries]).levels["prefix_hit_share"].unwrap().mean, 0.25);
    }

    #[test]
    fn a_source_that_falls_silent_is_named() {
        let mut gauges = Gauges::default();
        for second in 0..2 {
            gauges.add(second * S, &[Reading::new("", Sensor::QueueDepth, Ok(9.0))], &(0..3 * S));
        }
        assert_eq!(gauges.summary(3.0, Ok(1.0)).unwrap().absent["queue_depth"], "it was read over only 1.0 s of 3.0 s");
    }

    #[test]
    fn an_impossible_reading_is_absent_and_so_is_any_sum_with_it() {
        let telemetry = sampled(&[("a", Sensor::GpuPower, [100.0; 6]), ("b", Sensor::GpuPower, [4.2e9; 6])]);
        assert_eq!(
            (telemetry.levels["gpu_power_w"], telemetry.energy_j, telemetry.gpus[0].energy_j),
            (None, None, Some(300.0))
        );
        assert_eq!(telemetry.absent["b.gpu_power_w"], "it read 4.2e9, which cannot be true");
    }
}
