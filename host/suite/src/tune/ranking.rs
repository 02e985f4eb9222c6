//! The settings from the best to the worst, as `tune.json` has them. `docs/tuning.md` defines each field.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::race::{Lead, Race, Score, Standing};
use super::setting::{RankBy, Setting, TuneCase};
use super::trial::{Capacity, Trial};
use crate::launch::shown_commands;
use loadcell_results::present::html::OperatingPoint;

/// A search that found no failing rate has only a lower bound, which is given this standard error.
const ERROR_OF_BOUND: f64 = 0.25;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Completed,
    /// Also while it goes on, so that it is true after a hard kill.
    Interrupted,
}

#[derive(Serialize)]
pub struct Ranking {
    pub status: Status,
    pub simulated: bool,
    pub rank_by: RankBy,
    /// Whether the first setting beats the second.
    pub lead: Lead,
    #[serde(rename = "ranking")]
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    /// Its number in the matrix, from 1.
    pub setting: usize,
    pub name: String,
    pub values: Map<String, Value>,
    pub gpus: Option<u32>,
    pub cost_per_hour: Option<f64>,
    /// Its goodput at capacity, over its GPUs or its cost.
    pub score: Option<f64>,
    /// The standard error, as a share of the score.
    pub score_error: Option<f64>,
    /// Whether no search found a rate that fails, so that the truth may be far above the score.
    pub is_lower_bound: bool,
    /// Absent if it has failed, or has not been measured.
    pub standing: Option<Standing>,
    /// The lowest rate that a full search confirmed.
    pub confirmed_rate: Option<f64>,
    pub rate_unit: Option<String>,
    pub binding_objective: Option<String>,
    pub searches: usize,
    /// Why it has no score.
    pub reason: Option<String>,
    pub doubt: Option<String>,
    /// A shell command for each of its servers.
    pub commands: Vec<String>,
    /// That of its last trial.
    pub folder: Option<String>,
    #[serde(skip)]
    pub points: Vec<OperatingPoint>,
}

impl Ranking {
    pub(super) fn new(case: &TuneCase, race: &Race, trials: &[Trial], status: Status) -> Self {
        let row = |place: usize, standing| {
            let own: Vec<_> = trials.iter().filter(|trial| trial.is_of(place)).collect();
            Row {
                standing,
                ..Row::new(place, &case.settings[place], &own, race.score(place))
            }
        };
        let standings = race.standings().into_iter();
        let ranked = standings.map(|(place, standing)| row(place, Some(standing)));
        let unranked = (0..case.settings.len())
            .filter(|&place| race.score(place).is_none())
            .map(|place| {
                row(
                    place,
                    race.is_undecided(place).then_some(Standing::Undecided),
                )
            });
        Self {
            status,
            simulated: trials.iter().any(|trial| trial.simulated),
            rank_by: case.rank_by,
            lead: race.lead(),
            rows: ranked.chain(unranked).collect(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.status == Status::Completed
    }

    pub fn best(&self) -> Option<&Row> {
        self.rows.first().filter(|row| row.score.is_some())
    }
}

impl Row {
    fn new(place: usize, setting: &Setting, trials: &[&Trial], score: Option<Score>) -> Self {
        let capacities = || trials.iter().filter_map(|trial| trial.capacity.as_ref());
        let in_full = trials.iter().filter(|trial| trial.round > 0);
        let confirmed = in_full
            .clone()
            .filter_map(|trial| trial.capacity.as_ref()?.best_rate);
        // The first look hardly counts once there is a full search.
        let doubt = match trials {
            [first_look] => first_look.doubt.clone(),
            _ => in_full.rev().find_map(|trial| trial.doubt.clone()),
        };
        let reason = match trials.last() {
            Some(last) => last.failure.clone(),
            None => Some("the tuning has not come to it".into()),
        };
        let hidden = |command: String| setting.plan.secrets.hide(&command);
        Self {
            setting: place + 1,
            name: setting.name.clone(),
            values: setting.values.clone(),
            gpus: setting.gpus,
            cost_per_hour: setting.cost_per_hour,
            score: score.map(|score| score.value),
            score_error: score.map(|score| score.error),
            is_lower_bound: score.is_some_and(|score| score.is_lower_bound),
            standing: None,
            confirmed_rate: confirmed.reduce(f64::min).filter(|_| score.is_some()),
            rate_unit: capacities()
                .next()
                .map(|capacity| capacity.rate_unit.clone()),
            binding_objective: capacities()
                .rev()
                .find_map(|capacity| capacity.binding_objective.clone()),
            searches: capacities().count(),
            reason,
            doubt,
            commands: shown_commands(&setting.plan.case.servers)
                .into_iter()
                .map(hidden)
                .collect(),
            folder: trials.last().map(|trial| trial.folder.clone()),
            points: trials
                .iter()
                .flat_map(|trial| trial.points.clone())
                .collect(),
        }
    }
}

impl Capacity {
    pub fn rate(&self) -> Option<f64> {
        self.likely_rate.or(self.highest_met_rate)
    }
}

/// At its capacity, just the target share of a server's arrivals is good.
pub fn score_of(trial: &Trial, setting: &Setting, rank_by: RankBy) -> Option<Score> {
    let capacity = trial.capacity.as_ref()?;
    Some(Score {
        value: capacity.rate()? * capacity.target_attainment / setting.divisor(rank_by)?,
        error: capacity.likely_rate_error.unwrap_or(ERROR_OF_BOUND),
        is_lower_bound: capacity.likely_rate.is_none(),
    })
}

/// The capacity that was last found for the setting at this place.
pub fn expected_rate(trials: &[Trial], place: usize) -> Option<f64> {
    let own = trials.iter().filter(|trial| trial.is_of(place));
    own.rev().find_map(|trial| trial.capacity.as_ref()?.rate())
}
