//! Many runs of one benchmark: what each measured, and where that changed.
//!
//! A run is read once, as its [`readings_of`], which are small enough to store. [`find_changes`] then
//! needs no run's folder.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence::{Answers, Evidence, MeasuredRun};
use super::figure::NamedFigure;
use super::noise::{Estimate, Level, Scale, Track, Worse, find_steps};
use crate::folder::SavedRun;

/// What stands for the load in the readings of a search.
const ANSWER: &str = "the answer";
const MAX_LOADS: usize = 64;
/// The chance that a reading's interval misses the truth.
const INTERVAL_RISK: f64 = 0.05;

/// A run's key figures at one load.
#[derive(Clone, Deserialize, JsonSchema, Serialize)]
pub struct LoadReadings {
    pub load: String,
    pub figures: Vec<Reading>,
}

/// One figure of one run.
#[derive(Clone, Deserialize, JsonSchema, Serialize)]
pub struct Reading {
    /// As a gate names it.
    pub figure: String,
    /// Requests that did not finish raise a latency, as they do in a comparison.
    pub value: f64,
    /// The ends of its 95% interval. An open end is null.
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Its standard error, as a share of the value. For a share it is a difference.
    pub error: f64,
}

/// A place from which the runs are at another level.
pub struct Change {
    /// The first run at the new level.
    pub run: usize,
    pub figures: Vec<ChangedFigure>,
}

#[derive(JsonSchema, Serialize)]
pub struct ChangedFigure {
    pub figure: String,
    /// The figure's mean since the change before, and up to the change after.
    pub before: f64,
    pub after: f64,
    /// 0.05 is 5%, or 5 points of a share.
    pub change: f64,
    pub is_worse: bool,
}

/// A search has only its answer, since two searches try different loads.
pub fn readings_of(run: &SavedRun) -> Result<Vec<LoadReadings>> {
    let measured = MeasuredRun::read(run)?;
    if let Some(answers) = Answers::of(&measured) {
        let figures = read(&answers, NamedFigure::of_answers());
        let load = ANSWER.into();
        return Ok(vec![LoadReadings { load, figures }]);
    }
    let loads = measured.loads.iter().take(MAX_LOADS);
    let readings = loads.map(|load| LoadReadings {
        load: load.label(),
        figures: read(load, NamedFigure::usual()),
    });
    Ok(readings.collect())
}

fn read(evidence: &dyn Evidence, subjects: Vec<NamedFigure>) -> Vec<Reading> {
    let reading = |subject: NamedFigure| {
        let scale = subject.figure.scale();
        let repeats = evidence.estimates(subject.figure, INTERVAL_RISK);
        Reading::new(subject.name, Estimate::of_repeats(&repeats, scale)?, scale)
    };
    subjects.into_iter().filter_map(reading).collect()
}

impl Reading {
    fn new(figure: String, estimate: Estimate, scale: Scale) -> Option<Self> {
        let finite = |value: f64| value.is_finite().then_some(value);
        let [low, high] = estimate
            .interval(INTERVAL_RISK)
            .map(|place| finite(scale.value(place)));
        // The estimate of a rate of nothing is the most that it could have been.
        let is_nothing = scale == Scale::Ratio && estimate.reported == 0.0;
        let value = if is_nothing {
            0.0
        } else {
            finite(estimate.value(scale))?
        };
        let error = estimate.error_below.min(estimate.error_above);
        Some(Self {
            figure,
            value,
            low,
            high,
            error: finite(error).unwrap_or(0.0),
        })
    }

    /// Zero has no place on a scale of ratios, so the end of its interval stands for it.
    fn level(&self, scale: Scale) -> Option<Level> {
        let mut places = [Some(self.value), self.high].into_iter().flatten();
        let place =
            places.find_map(|value| Some(scale.place(value)).filter(|at| at.is_finite()))?;
        Some(Level {
            place,
            error: self.error,
        })
    }
}

/// Takes each run's readings at one load, from the oldest run to the newest.
pub fn find_changes(runs: &[&[Reading]]) -> Vec<Change> {
    let subjects = key_figures_in(runs);
    let track = |subject: &NamedFigure| {
        let scale = subject.figure.scale();
        let level = |readings: &&[Reading]| {
            let mut readings = readings.iter();
            let reading = readings.find(|reading| reading.figure == subject.name)?;
            reading.level(scale)
        };
        let levels = runs.iter().map(level).collect();
        Track { scale, levels }
    };
    let tracks: Vec<Track> = subjects.iter().map(track).collect();
    let mut changes = Vec::new();
    for step in find_steps(&tracks) {
        let moves = step.moves.iter();
        let figures = moves.map(|moved| changed(&subjects[moved.track], moved.before, moved.after));
        changes.push(Change {
            run: step.run,
            figures: figures.collect(),
        });
    }
    changes
}

fn key_figures_in(runs: &[&[Reading]]) -> Vec<NamedFigure> {
    let mut subjects: Vec<NamedFigure> = Vec::new();
    for reading in runs.iter().copied().flatten() {
        if subjects.iter().all(|known| known.name != reading.figure) {
            subjects.extend(NamedFigure::parse(&reading.figure));
        }
    }
    subjects
}

fn changed(subject: &NamedFigure, before: f64, after: f64) -> ChangedFigure {
    let scale = subject.figure.scale();
    ChangedFigure {
        figure: subject.name.clone(),
        before,
        after,
        change: scale.change(scale.place(after) - scale.place(before)),
        is_worse: (after > before) == (subject.figure.worse() == Worse::Higher),
    }
}
