//! A benchmark's files: listing and sending them, and taking those of a published run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use axum::body::Body;

use super::call::Call;
use super::replies::{Answer, HTML, JSON, TEXT, chunks_of, done, reply, reply_as, reply_items};
use crate::analysis::Job;
use crate::folder::{SCENARIO_FILE, put_in_place};
use crate::records::{Details, Target};
use crate::refusal::Refusal;
use crate::reports::Digest;
use loadcell_client::api::Benchmark;
use loadcell_results::folder::{PAGE, REPORT, REQUESTS, TELEMETRY, TUNING};

const STAGES_CSV: &str = "stages.csv";
const CSV: &str = "text/csv; charset=utf-8";
const JSON_LINES: &str = "application/jsonl";
const UPLOADS: [&str; 3] = [REQUESTS, TELEMETRY, TUNING];

struct Download {
    name: &'static str,
    media_type: &'static str,
    /// The file itself, or the report if it is made from that.
    source: PathBuf,
}

fn downloads(call: &Call) -> impl Iterator<Item = Download> {
    let run = call.folder().of_run(call.id);
    let benchmark = call.folder().of::<Benchmark>(call.id);
    let download = |name, media_type, source| Download {
        name,
        media_type,
        source,
    };
    let all = [
        download(PAGE, HTML, run.join(REPORT)),
        download(REPORT, JSON, run.join(REPORT)),
        download(STAGES_CSV, CSV, run.join(REPORT)),
        download(REQUESTS, JSON_LINES, run.join(REQUESTS)),
        download(TELEMETRY, JSON_LINES, run.join(TELEMETRY)),
        download(TUNING, JSON, run.join(TUNING)),
        download(SCENARIO_FILE, TEXT, benchmark.join(SCENARIO_FILE)),
    ];
    all.into_iter().filter(|file| file.source.exists())
}

pub fn list(call: Call) -> Answer {
    reply_items(downloads(&call).map(|file| file.name).collect())
}

pub fn download(call: Call) -> Answer {
    let file = downloads(&call)
        .find(|file| file.name == call.name)
        .ok_or_else(Refusal::not_found)?;
    let run = call.folder().of_run(call.id);
    let body = match file.name {
        STAGES_CSV => call.analyse(&Job::StagesCsv { run })?.into(),
        PAGE => streamed(&fresh_page(&call, &run)?)?,
        _ => streamed(&file.source)?,
    };
    reply_as(file.media_type, body)
}

/// Makes the page anew, unless it is newer than all that it is made from.
fn fresh_page(call: &Call, run: &Path) -> Result<PathBuf, Refusal> {
    let modified_at = |name| run.join(name).metadata().ok()?.modified().ok();
    let is_stale = [REPORT, REQUESTS, TELEMETRY]
        .into_iter()
        .any(|source| modified_at(source) >= modified_at(PAGE));
    if is_stale {
        call.analyse(&Job::Page { run: run.into() })?;
        call.resources.measure_size(call.id)?;
    }
    Ok(run.join(PAGE))
}

fn streamed(path: &Path) -> std::io::Result<Body> {
    Ok(Body::from_stream(chunks_of(File::open(path)?)))
}

pub fn upload(mut call: Call) -> Answer {
    let Some(name) = UPLOADS.into_iter().find(|name| *name == call.name) else {
        let reason = format!(
            "give {}; the report goes to `metrics`",
            UPLOADS.join(" or ")
        );
        return Err(Refusal::of_field("name", reason));
    };
    let file = call.take_file()?;
    store_file(&call, &file, name)?;
    call.store().reassess(call.id)?;
    done()
}

pub fn upload_report(mut call: Call) -> Answer {
    let file = call.take_file()?;
    let store = call.store();
    let target_id = call.benchmark(call.id)?.target_id;
    let target = target_id.and_then(|id| store.get::<Target>(id).ok());
    let digest: Digest = serde_json::from_slice(&call.analyse(&Job::Digest {
        report: file.to_path_buf(),
        target: target.map(Box::new),
        datasets: store.all()?,
    })?)?;
    store_file(&call, &file, REPORT)?;

    let benchmark = store.update_benchmark(call.id, |benchmark| {
        digest.apply(benchmark);
        Ok(())
    })?;
    store.update(call.id, |details: &mut Details| {
        details.parameters = digest.details.parameters;
        details.scenario = digest.details.scenario;
        // A registered target's own snapshot says more than the report's.
        if benchmark.target_id.is_none() {
            details.snapshot = digest.details.snapshot;
        }
    })?;
    store.reassess(call.id)?;
    reply(benchmark)
}

/// The run's folder is made again if someone has removed it.
fn store_file(call: &Call, file: &Path, name: &str) -> Result<(), Refusal> {
    // The benchmark may have been deleted while the file arrived.
    let benchmark = call.benchmark(call.id)?;
    // Others of the team's files may have been stored in that time.
    let room = call.resources.room_of(&benchmark.team)?;
    room.check_limit(file.metadata()?.len())?;
    let run = call.folder().of_run(call.id);
    fs::create_dir_all(&run)?;
    put_in_place(file, &run.join(name))?;
    if [REPORT, REQUESTS].contains(&name) && !benchmark.verdicts.is_empty() {
        // They were given on what has just been replaced.
        call.store().update_benchmark(call.id, |benchmark| {
            benchmark.verdicts.clear();
            Ok(())
        })?;
    }
    call.queue.hear_from(call.id);
    Ok(call.resources.measure_size(call.id)?)
}
