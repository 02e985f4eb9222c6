//! Records how a benchmark ended.

use std::fs;

use super::actions::WAITING_FOR_DISK;
use super::runs::Interruption;
use crate::disk::tells_of_a_full_disk;
use crate::fields::in_fields;
use crate::folder::{DataFolder, INPUTS_FOLDER};
use crate::records::set_state;
use crate::refusal::Refusal;
use crate::reports::summarize;
use crate::resources::Resources;
use loadcell_client::api::{Benchmark, State};
use loadcell_core::report::{Report, Status};
use loadcell_results::folder::SavedRun;
use loadcell_results::present::answer;

const STOPPED: &str = "Stopped.";

/// The disk may have room again by now, and a run may fail on a full disk without naming it.
pub fn ran_out_of_disk(resources: &Resources, failure: Option<&anyhow::Error>) -> bool {
    failure.is_some_and(|failure| {
        tells_of_a_full_disk(&format!("{failure:#}")) || !resources.disk.has_room_for_runs()
    })
}

/// Gives a benchmark its next state, and the figures that its folder has.
pub fn record_end(
    resources: &Resources,
    id: i64,
    interruption: Option<Interruption>,
    failure: Option<anyhow::Error>,
) -> Result<(), Refusal> {
    let Resources { store, folder, .. } = resources;
    // A published report is read only by an analyst, which has done so as it came.
    let is_own = store.get::<Benchmark>(id)?.publisher.is_none();
    let run = is_own.then(|| SavedRun::open(&folder.of_run(id)).ok());
    let report = run.flatten().map(|run| run.report).unwrap_or_default();
    let (state, message) = match interruption {
        _ if report.status == Status::Completed => (State::Completed, in_fields(&answer(&report))),
        Some(Interruption::Pause) => (State::Queued, WAITING_FOR_DISK.into()),
        Some(Interruption::Stop(reason)) => (State::Stopped, after_a_stop(&report, reason)),
        None => (State::Error, cause_of_error(folder, &report, failure)),
    };
    store.update_benchmark(id, |benchmark| {
        if is_own {
            benchmark.summary = summarize(&report);
        }
        // Its publisher may have ended it meanwhile.
        if benchmark.state.is_active() {
            set_state(benchmark, state, Some(&message));
        }
        Ok(())
    })?;
    if !state.is_active() {
        let _ = fs::remove_dir_all(folder.of::<Benchmark>(id).join(INPUTS_FOLDER));
    }
    Ok(())
}

fn after_a_stop(report: &Report, reason: Option<String>) -> String {
    if report.stages.is_empty() {
        return reason.unwrap_or(STOPPED.into());
    }
    let sentences = reason.into_iter().chain([in_fields(&answer(report))]);
    sentences.collect::<Vec<_>>().join(" ")
}

fn cause_of_error(folder: &DataFolder, report: &Report, failure: Option<anyhow::Error>) -> String {
    let cause = match (failure, &report.error) {
        (Some(failure), _) => format!("{failure:#}"),
        (None, Some(error)) => error.clone(),
        (None, None) => "its process was interrupted from outside".into(),
    };
    in_fields(&folder.hide_path(&cause))
}
