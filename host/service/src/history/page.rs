//! One page of a series' history. It reads only that page's runs, so its cost does not grow with the series.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::records::Series;
use crate::refusal::{Refusal, require};
use crate::store::Store;
use loadcell_client::api::{Benchmark, Labels};
use loadcell_results::compare::{ChangedFigure, Reading, Verdict, find_changes};

const DEFAULT_PER_PAGE: u32 = 100;
const MAX_PER_PAGE: u32 = 500;
/// So many runs beyond each end of the page are read too, so that a change near that end shows.
const CONTEXT_RUNS: u32 = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    /// One of the reply's `loads`. By default it is the one that most runs have.
    load: Option<String>,
    /// From 1, which has the newest runs.
    page: Option<u32>,
    /// 100 by default, and up to 500.
    #[serde(rename = "perPage")]
    per_page: Option<u32>,
}

#[derive(JsonSchema, Serialize)]
pub struct History {
    /// The load that the figures are from. It is null until a run has been read.
    load: Option<String>,
    /// The loads of the newest run.
    loads: Vec<String>,
    /// From the oldest to the newest.
    points: Vec<Point>,
    has_older: bool,
}

/// One run of a series.
#[derive(JsonSchema, Serialize)]
struct Point {
    id: i64,
    name: String,
    started_at: String,
    labels: Labels,
    verdict: Option<Verdict>,
    /// The baseline at the time of its verdict.
    baseline_id: Option<i64>,
    /// The last run before it that has figures at this load.
    previous_id: Option<i64>,
    /// Empty if the run lacks the load, or has not been read yet.
    figures: Vec<Reading>,
    /// The figures that have been at another level since this run.
    changes: Vec<ChangedFigure>,
}

impl Point {
    fn is_copy_of(&self, other: &Self) -> bool {
        let values = |point: &Self| -> Vec<f64> {
            point.figures.iter().map(|reading| reading.value).collect()
        };
        self.started_at == other.started_at && values(self) == values(other)
    }
}

pub fn history_of(store: &Store, series: &Series, query: HistoryQuery) -> Result<History, Refusal> {
    let page = query.page.unwrap_or(1);
    let per_page = query.per_page.unwrap_or(DEFAULT_PER_PAGE);
    require(page > 0, "page", "the first is 1")?;
    require(
        (1..=MAX_PER_PAGE).contains(&per_page),
        "perPage",
        format!("give 1 to {MAX_PER_PAGE}"),
    )?;
    let offset = (page - 1).saturating_mul(per_page);
    let newer_runs = offset.min(CONTEXT_RUNS);
    let runs = store.runs_of_series(
        series,
        offset - newer_runs,
        newer_runs + per_page + CONTEXT_RUNS,
    )?;

    let (loads, usual_load) = loads_among(store, &runs)?;
    let load = query.load.or(usual_load);
    let mut points = points_of(store, series, runs, load.as_deref().unwrap_or_default())?;
    points.truncate(points.len().saturating_sub(newer_runs as usize));
    let older_runs = points.len().saturating_sub(per_page as usize);
    points.drain(..older_runs);
    Ok(History {
        load,
        loads,
        points,
        has_older: older_runs > 0,
    })
}

/// The newest run's loads, and the one of those that most runs have. Of several, it is the run's last.
fn loads_among(
    store: &Store,
    newest_first: &[Benchmark],
) -> Result<(Vec<String>, Option<String>), Refusal> {
    let mut newest = Vec::new();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for run in newest_first {
        let loads = store.loads_of(run.id)?;
        for load in &loads {
            *counts.entry(load.name.clone()).or_default() += 1;
        }
        if newest.is_empty() {
            newest = loads;
        }
    }
    let usual = newest
        .iter()
        .max_by_key(|load| (counts.get(&load.name), load.position));
    let usual = usual.map(|load| load.name.clone());
    Ok((newest.into_iter().map(|load| load.name).collect(), usual))
}

fn points_of(
    store: &Store,
    series: &Series,
    newest_first: Vec<Benchmark>,
    load: &str,
) -> Result<Vec<Point>, Refusal> {
    let mut points = Vec::new();
    let mut previous_id = None;
    for run in newest_first.into_iter().rev() {
        let figures = store.readings_at(run.id, load)?;
        let has_figures = !figures.is_empty();
        let judged = run
            .verdicts
            .iter()
            .find(|judged| judged.series_id == series.id);
        points.push(Point {
            id: run.id,
            verdict: judged.map(|judged| judged.verdict),
            baseline_id: judged.map(|judged| judged.baseline_id),
            name: run.name,
            started_at: run.started_at.unwrap_or(run.created_at),
            labels: run.labels,
            previous_id,
            figures,
            changes: Vec::new(),
        });
        if has_figures {
            previous_id = Some(run.id);
        }
    }

    let mut measured: Vec<&mut Point> = points
        .iter_mut()
        .filter(|point| !point.figures.is_empty())
        .collect();
    // A run that was published twice is no more evidence than one.
    measured.dedup_by(|later, earlier| later.is_copy_of(earlier));
    let readings: Vec<&[Reading]> = measured.iter().map(|point| &point.figures[..]).collect();
    for change in find_changes(&readings) {
        measured[change.run].changes = change.figures;
    }
    Ok(points)
}
