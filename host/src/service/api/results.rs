//! What a benchmark measured: its files, and comparisons.

use std::path::PathBuf;

use axum::body::Body;
use futures_util::stream;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use super::call::{Answer, Call, Items, done, reply, reply_as};
use super::logs::CHUNK_BYTES;
use crate::compare::{Gate, compare_named};
use crate::files::write_atomically;
use crate::present::{self, comparison};
use crate::report::{SCHEMA, SavedRun};
use crate::service::folder::{RUN_FILES, RUN_FOLDER, SCENARIO_FILE, put_in_place};
use crate::service::records::{Benchmark, Details, Target};
use crate::service::refusal::{Refusal, require};
use crate::text::suggest;

const REPORT: &str = "report.json";
const PAGE: &str = "report.html";
const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

/// Each with its media type, and the file in the benchmark's folder without which there is none.
const FILES: [(&str, &str, &str); 6] = [
    (PAGE, HTML, "run/report.json"),
    (REPORT, "application/json", "run/report.json"),
    ("stages.csv", "text/csv; charset=utf-8", "run/report.json"),
    (RUN_FILES[0], "application/jsonl", "run/requests.jsonl"),
    (RUN_FILES[1], "application/jsonl", "run/telemetry.jsonl"),
    (SCENARIO_FILE, TEXT, SCENARIO_FILE),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Comparing {
    /// 2 to 8, with commas, the baseline first.
    ids: String,
    /// `json` (the default), `html`, `markdown` or `table`.
    format: Option<String>,
    /// Gates, with commas: `ttft.p50>5%`.
    fail_on: Option<String>,
}

fn run_folder(call: &Call, id: i64) -> PathBuf {
    call.service.folder.of::<Benchmark>(id).join(RUN_FOLDER)
}

fn present_files(call: &Call) -> impl Iterator<Item = (&'static str, &'static str, PathBuf)> {
    let folder = call.service.folder.of::<Benchmark>(call.id);
    FILES
        .into_iter()
        .map(move |(name, media_type, source)| (name, media_type, folder.join(source)))
        .filter(|file| file.2.exists())
}

pub fn names(call: Call) -> Answer {
    reply(Items { items: present_files(&call).map(|file| file.0).collect() })
}

pub fn download(call: Call) -> Answer {
    let (name, media_type, mut path) =
        present_files(&call).find(|file| file.0 == call.name).ok_or_else(Refusal::not_found)?;
    if name == "stages.csv" {
        let mut csv = Vec::new();
        return present::export(&SavedRun::open(&path)?, "csv", &mut csv).map(|()| reply_as(media_type, csv))?;
    }
    if name == PAGE {
        let changed = |name| path.with_file_name(name).metadata().and_then(|file| file.modified()).ok();
        let is_stale = [REPORT, RUN_FILES[0], RUN_FILES[1]].into_iter().any(|source| changed(source) >= changed(PAGE));
        path = if is_stale { present::write_page(&SavedRun::open(&path)?)? } else { path.with_file_name(PAGE) };
    }
    let chunks = stream::try_unfold(tokio::fs::File::from_std(std::fs::File::open(path)?), |mut file| async move {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        file.read_buf(&mut chunk).await.map(|count| (count > 0).then_some((chunk, file)))
    });
    reply_as(media_type, Body::from_stream(chunks))
}

pub fn upload(mut call: Call) -> Answer {
    let name = RUN_FILES.into_iter().find(|name| *name == call.name);
    let name = name.ok_or_else(|| {
        Refusal::of_field("name", format!("give {}; the report goes to `metrics`", RUN_FILES.join(" or ")))
    })?;
    put_in_place(&call.take_file()?, &run_folder(&call, call.id).join(name))?;
    call.service.queue.hear_from(call.id);
    done()
}

pub fn take_report(call: Call) -> Answer {
    let report: Value = call.json()?;
    let is_known = report["schema"].as_u64().is_some_and(|schema| schema <= SCHEMA.into());
    require(is_known, "schema", format!("send a run's report.json, of schema {SCHEMA} or earlier"))?;
    require(report["stages"].is_array(), "stages", "a report has a list of them")?;
    write_atomically(&run_folder(&call, call.id).join(REPORT), &call.body)?;
    let (mut found, datasets) = (Details::default(), call.service.store.all()?);
    let target = call.benchmark(call.id)?.target_id.and_then(|id| call.service.store.get::<Target>(id).ok());
    let benchmark = call.service.store.update(call.id, |benchmark| {
        benchmark.take_figures(&report);
        target.iter().for_each(|target| benchmark.check_target(&report, &target.model));
        found = benchmark.take_setting(&report, &datasets);
        Ok(())
    })?;
    call.service.store.change(call.id, |details: &mut Details| {
        // A target's own snapshot is the better one.
        let snapshot = if benchmark.target_id.is_some() { details.snapshot.take() } else { found.snapshot.take() };
        *details = Details { snapshot, ..found };
    })?;
    reply(benchmark)
}

pub fn compare(call: Call) -> Answer {
    let Comparing { ids, format, fail_on } = call.query()?;
    let ids: Vec<i64> = ids.split(',').map(|id| id.trim().parse()).collect::<Result<_, _>>().unwrap_or_default();
    require((2..=8).contains(&ids.len()), "ids", "give 2 to 8 ids, with commas")?;
    let benchmarks = ids.iter().map(|&id| call.benchmark(id)).collect::<Result<Vec<_>, _>>()?;
    let format = format.as_deref().unwrap_or("json");
    require(comparison::FORMATS.contains(&format), "format", suggest(format, &comparison::FORMATS))?;
    let gates = fail_on.iter().flat_map(|gates| gates.split(',')).map(Gate::parse).collect::<Result<Vec<_>, _>>();
    let gates = gates.map_err(|reason| Refusal::of_field("fail_on", reason))?;

    let names: Vec<_> = benchmarks.iter().map(|benchmark| format!("#{} {}", benchmark.id, benchmark.name)).collect();
    let open = |(&id, name)| {
        let run = SavedRun::open(&run_folder(&call, id)).ok().filter(|run| run.folder.join(RUN_FILES[0]).exists());
        run.ok_or_else(|| {
            Refusal::of_field("ids", format!("{name} has no results to compare; wait for it, or leave it out"))
        })
    };
    let runs = ids.iter().zip(&names).map(open).collect::<Result<Vec<_>, _>>()?;
    let unfit = |error| Refusal::of_field("ids", call.service.folder.hide(&format!("{error:#}")));
    let text = comparison::render(&compare_named(&runs, &names, &gates).map_err(unfit)?, &runs, format)?;
    reply_as(
        match format {
            "json" => "application/json",
            "html" => HTML,
            _ => TEXT,
        },
        text,
    )
}
