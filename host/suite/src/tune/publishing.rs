//! A tuning as one benchmark of a service.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::journal::MAX_RECORD_BYTES;
use super::ranking::Status;
use loadcell_client::api::State;
use loadcell_client::publish::Ending;
use loadcell_plumbing::files::read_at_most;
use loadcell_results::folder::{SavedRun, TUNING};

/// The part of `tune.json` that says how it ended.
#[derive(Deserialize)]
struct Outline {
    status: Status,
    #[serde(default)]
    answer: String,
    ranking: Vec<RankedSetting>,
}

#[derive(Deserialize)]
struct RankedSetting {
    score: Option<f64>,
    folder: Option<String>,
}

/// Reads a tuning's folder. The benchmark's report is that of the best setting's last search.
pub fn ending_of(folder: &Path) -> Result<Ending> {
    let record = folder.join(TUNING);
    let outline: Outline = serde_json::from_slice(&read_at_most(&record, MAX_RECORD_BYTES)?)
        .with_context(|| format!("{} is damaged; copy it again", record.display()))?;
    let best = outline.ranking.first().filter(|best| best.score.is_some());
    let best_run = best
        .and_then(|best| best.folder.as_ref())
        .map(|trial| SavedRun::open(&folder.join(trial)))
        .transpose()?;
    let state = match (outline.status, best) {
        (Status::Interrupted, _) => State::Stopped,
        (Status::Completed, Some(_)) => State::Completed,
        (Status::Completed, None) => State::Error,
    };
    Ok(Ending {
        state,
        message: outline.answer,
        folder: best_run.map(|run| run.folder),
        tuning: Some(record),
    })
}
