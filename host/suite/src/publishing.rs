//! One case as one benchmark of a service.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::case_run::CaseRun;
use super::discovery::Found;
use super::record::{CaseRecord, Verdict};
use loadcell_client::api::{Spec, State};
use loadcell_client::publish::{Ending, Listener, Publication, not_published};
use loadcell_core::text::percent;
use loadcell_core::text::printable;
use loadcell_engine::scenario::Destination;
use loadcell_plugin::Log;

/// Runs the case, while the service follows it.
pub fn run(
    case_run: CaseRun,
    to: &Destination,
    started_at: &str,
    found: &Found,
    record: &mut CaseRecord,
) {
    let description = record
        .description
        .as_ref()
        .map(|text| printable(text, 2000));
    let labels = Spec {
        name: format!("{} {started_at}", found.id),
        description,
        ..Spec::default()
    };
    let publication = Publication::begin(to, labels, case_run.stop.clone(), case_run.say.clone());
    let outbox = publication.outbox.clone();
    let show = case_run.say.clone();
    let say: Log = Arc::new(move |line| {
        outbox.line(line);
        show(line);
    });
    let case_run = CaseRun {
        say,
        listener: Some(publication.outbox.clone()),
        ..case_run
    };
    case_run.run(found, record);

    for line in record.results.notes.iter().chain(&record.reason) {
        publication.outbox.line(line);
    }
    let folder = published_folder(record, case_run.out);
    let state = match record.status {
        Verdict::Passed => State::Completed,
        _ if case_run.interrupt.is_raised() => State::Stopped,
        _ => State::Error,
    };
    let ended = publication.end(Ending {
        state,
        message: summary(record),
        folder: folder.clone(),
        tuning: None,
    });
    record.results.notes.push(match (ended, folder) {
        (Ok(published), _) => format!("Published: {}", published.address),
        (Err(cause), Some(folder)) => not_published(&cause, &folder),
        (Err(cause), None) => format!("warning: it is not published ({cause})."),
    });
}

/// A benchmark has one run. That is the case's load, or else its first data set.
fn published_folder(record: &CaseRecord, out: &Path) -> Option<PathBuf> {
    let run = match record.results.runs.first() {
        Some(load) => &load.folder,
        None => &record.results.accuracy.first()?.folder,
    };
    Some(out.join(record.folder.as_ref()?).join(run))
}

fn summary(record: &CaseRecord) -> String {
    let verdict = match &record.reason {
        Some(reason) => format!("Failed: {reason}."),
        None if record.has_passed_undecided() => "Passed, with undecided checks.".into(),
        None => "Passed.".into(),
    };
    let mut sentences = vec![verdict];
    if let Some(load) = record.results.runs.first() {
        sentences.push(load.answer.clone());
    }
    for set in &record.results.accuracy {
        sentences.push(format!(
            "{}: {} right.",
            set.name,
            percent(Some(set.score.score))
        ));
    }
    sentences.join(" ")
}
