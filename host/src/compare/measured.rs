//! A run's requests, grouped by load.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::figure::Figure;
use super::noise::{Estimate, Statistic};
use crate::present::number;
use crate::report::{SavedRequest, SavedRun, unmarked};

/// Rates this close are one load. A sweep's rates come from its own measurements, so they are never equal.
const RATE_TOLERANCE: f64 = 0.02;
const TIME_SLICES: usize = 20;

struct Success {
    planned_s: f64,
    ended_s: f64,
    output_tokens: f64,
    latencies: [Option<f64>; SavedRequest::LATENCIES.len()],
}

/// The stages of one run that have the same label and load, and so repeat each other.
pub struct Repeats<'a> {
    stages: Vec<(&'a Value, Vec<Success>)>,
}

pub fn by_load(run: &SavedRun) -> Result<Vec<Repeats<'_>>> {
    let mut stages: Vec<_> = run.stages().iter().map(|stage| (stage, Vec::new())).collect();
    run.each_request(|request: SavedRequest| {
        if let Some(stage) =
            stages.get_mut(request.stage).filter(|_| request.is_measured() && request.status == "succeeded")
        {
            let (planned_s, ended_s, output_tokens) =
                (request.planned_s, request.ended_s, request.output_tokens.unwrap_or(0.0));
            stage.1.push(Success { planned_s, ended_s, output_tokens, latencies: request.latencies() });
        }
        Ok(())
    })?;
    let mut groups: Vec<Repeats> = Vec::new();
    stages.retain(|stage| stage.0["complete"] != false);
    for mut stage in stages {
        let (found, reported) = (stage.1.len(), &stage.0["requests"]["succeeded"]);
        let folder = run.folder.display();
        ensure!(
            *reported == found,
            "{folder} is damaged: a stage has {found} successes in requests.jsonl, and {reported} in report.json; copy the run again"
        );
        stage.1.sort_by(|a, b| a.planned_s.total_cmp(&b.planned_s));
        match groups.iter_mut().find(|group| identity(group.first()) == identity(stage.0)) {
            Some(group) => group.stages.push(stage),
            None => groups.push(Repeats { stages: vec![stage] }),
        }
    }
    Ok(groups)
}

fn identity(stage: &Value) -> (&str, &Value, &Value) {
    let label = unmarked(stage["label"].as_str().unwrap_or_default(), stage["repeat"].as_u64().unwrap_or(1));
    (label, &stage["load"], &stage["model"])
}

impl Repeats<'_> {
    pub fn first(&self) -> &Value {
        self.stages[0].0
    }

    pub fn has_load_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|side| &side.first()["load"]);
        let has_same_rate = match (own["rate"].as_f64(), others["rate"].as_f64()) {
            (Some(own), Some(others)) => (own / others - 1.0).abs() <= RATE_TOLERANCE,
            (own, others) => own == others,
        };
        has_same_rate && ["streams", "max_concurrency"].iter().all(|key| own[key] == others[key])
    }

    /// The successes of its smallest stage.
    pub fn count(&self) -> usize {
        self.stages.iter().map(|stage| stage.1.len()).min().unwrap_or(0)
    }

    pub fn has_lost_most(&self) -> bool {
        self.stages.iter().any(|stage| number(stage.0, "/requests/sent") > Some(2.0 * stage.1.len() as f64))
    }

    pub fn estimate(&self, figure: Figure) -> Estimate {
        let of_stage = |(stage, successes): &(&Value, Vec<Success>)| match figure {
            Figure::Latency(place, statistic) => Estimate::of_stage(
                &successes.iter().filter_map(|success| success.latencies[place]).collect::<Vec<_>>(),
                statistic,
            ),
            Figure::Throughput => {
                let measured = number(stage, "/throughput/output_tokens_per_s").unwrap_or(f64::NAN);
                // Requests that end in step fill every slice alike, and then only their lengths show the noise.
                let lengths_s: Vec<_> = successes.iter().map(|success| success.ended_s - success.planned_s).collect();
                let [slices, lengths] =
                    [tokens_by_slice(successes), lengths_s].map(|values| Estimate::of_stage(&values, Statistic::Mean));
                slices.no_surer_than(lengths).about(measured)
            }
        };
        Estimate::of_repeats(&self.stages.iter().map(of_stage).collect::<Vec<_>>())
    }
}

/// A request's tokens all count at its end, which overstates the noise where requests end in waves.
fn tokens_by_slice(successes: &[Success]) -> Vec<f64> {
    let ends_s = || successes.iter().map(|success| success.ended_s);
    let (first_s, last_s) = (ends_s().fold(f64::MAX, f64::min), ends_s().fold(0.0, f64::max));
    let mut slices = vec![0.0; TIME_SLICES.min(successes.len())];
    let count = slices.len();
    for success in successes {
        let place = (success.ended_s - first_s) / (last_s - first_s) * count as f64;
        slices[(place as usize).min(count - 1)] += success.output_tokens;
    }
    slices
}
