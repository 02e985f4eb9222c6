//! A case with a matrix, checked and turned into one plan for each setting.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use serde::Serialize;
use serde_json::{Map, Value};

use super::matrix::{self, Choice};
use crate::case::{Case, CaseFile};
use crate::plan::Plan;
use loadcell_core::text::{fixed_pattern, printable};
use loadcell_engine::scenario::{Given, PROFILE_KEY, Scenario, plugin_digests};
use loadcell_plumbing::files::{checksum, from_yaml};
use loadcell_plumbing::secrets::names_a_secret;

const PROFILE: &str = "capacity";
const GPU_COUNT: &str = "gpu-count";
/// Without a `timeout`, a setting has this long beyond its search, to start and to answer its questions.
const ALLOWANCE_S: f64 = 7200.0;

/// What a setting's goodput is divided by.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RankBy {
    Gpu,
    Cost,
    /// The settings are taken to use the same hardware.
    Goodput,
}

pub struct Setting {
    /// Such as `slots=4 threads=2`.
    pub name: String,
    pub values: Map<String, Value>,
    pub plan: Plan,
    pub gpus: Option<u32>,
    pub cost_per_hour: Option<f64>,
    pub seed: u64,
    /// The most that one full search may take.
    pub budget_s: f64,
    /// Of all that decides its figures.
    checksum: u64,
}

pub struct TuneCase {
    pub settings: Vec<Setting>,
    pub rank_by: RankBy,
    /// The most rounds in which the leaders are measured again.
    pub rounds: usize,
}

impl TuneCase {
    /// Checks every setting, so that none turns out invalid hours in.
    pub fn read(path: &Path, rank_by: Option<RankBy>, rounds: usize) -> Result<Self> {
        let file = CaseFile::read(path).with_context(|| path.display().to_string())?;
        let mut keys: Map<String, Value> = file.parse()?;
        let matrix = keys.shift_remove("matrix").with_context(|| {
            format!(
                "{} has no `matrix` of settings to try; add one, or run it with `loadcell suite`",
                path.display()
            )
        })?;
        let keys = Value::Object(keys);
        let choices = matrix::choices(&matrix)?;
        let mut used = BTreeSet::new();
        let mut settings = Vec::new();
        for choice in &choices {
            let name = name_of(choice);
            let setting = choice
                .fill(&keys, &mut used)
                .and_then(|filled| Setting::new(&file, choice, filled));
            settings.push(setting.with_context(|| format!("the setting {name}"))?);
        }
        if let Some((key, _)) = choices[0].labels().find(|(key, _)| !used.contains(*key)) {
            let key = printable(key, 60);
            bail!(
                "the case never uses `{key}` of its matrix; write {{matrix.{key}}} where the value belongs"
            );
        }
        Ok(Self {
            rank_by: choose_rank_by(&settings, rank_by)?,
            settings,
            rounds,
        })
    }

    /// What must stay the same for earlier trials to count.
    pub fn checksum(&self) -> String {
        let each = self.settings.iter().map(|setting| setting.checksum);
        format!(
            "{:016x}",
            each.fold(0, |so_far, next| checksum((so_far, next)))
        )
    }
}

fn name_of(choice: &Choice) -> String {
    let words: Vec<_> = choice
        .labels()
        .map(|(key, label)| format!("{key}={label}"))
        .collect();
    printable(&words.join(" "), 200)
}

fn choose_rank_by(settings: &[Setting], asked: Option<RankBy>) -> Result<RankBy> {
    let has_any = |has: fn(&Setting) -> bool| settings.iter().any(has);
    let rank_by = match asked {
        Some(rank_by) => rank_by,
        None if has_any(|setting| setting.cost_per_hour.is_some()) => RankBy::Cost,
        None if has_any(|setting| setting.gpus.is_some()) => RankBy::Gpu,
        None => RankBy::Goodput,
    };
    if let Some(setting) = settings
        .iter()
        .find(|setting| setting.divisor(rank_by).is_none())
    {
        let wanted = match rank_by {
            RankBy::Cost => "its scenario a `cost-per-hour` above 0",
            _ => "its servers `resources.gpus`, or the case a `gpu-count`",
        };
        bail!(
            "the setting {} cannot be ranked with the others; give {wanted}, or choose another --rank-by",
            setting.name
        );
    }
    Ok(rank_by)
}

impl Setting {
    fn new(file: &CaseFile, choice: &Choice, mut keys: Value) -> Result<Self> {
        let written = keys.to_string();
        let stated_gpus = take_gpu_count(&mut keys)?;
        let case = parse_case(keys)?;
        let has_timeout = case.timeout.is_some();
        let gpus = stated_gpus.or(case
            .servers
            .iter()
            .filter_map(|server| server.gpus())
            .reduce(u32::saturating_add));
        let profile = Given::flag(PROFILE_KEY, PROFILE);
        let mut plan = Plan::with_defaults(file.clone(), case, &[profile])?;
        let scenario = plan.foreseen_scenario()?;
        ensure!(
            scenario.profile.plugin.description.name == PROFILE,
            "`tune` runs the profile `{PROFILE}`; leave out the scenario's `profile`"
        );
        ensure!(
            scenario.requirements.is_empty() && scenario.repeats == 1,
            "a search overloads the server on purpose, and is repeated by --rounds; give the scenario an `slo`, and no `thresholds`, `require` or `repeat`"
        );
        ensure!(
            scenario
                .classes
                .iter()
                .any(|class| !class.objectives.is_empty() || !class.checks.is_empty()),
            "the scenario needs an objective, such as slo = {{ ttft = \"500ms\" }}"
        );
        let budget_s = scenario
            .profile
            .parameters
            .get("time-budget")
            .and_then(Value::as_f64);
        let budget_s = budget_s.context("the profile has no `time-budget`")?;
        if !has_timeout {
            plan.timeout = std::time::Duration::from_secs_f64(budget_s + ALLOWANCE_S);
        }
        let shown = |label: String| Value::from(plan.secrets.hide(&label));
        Ok(Self {
            name: plan.secrets.hide(&name_of(choice)),
            values: choice
                .labels()
                .map(|(key, label)| (key.clone(), shown(label)))
                .collect(),
            gpus: gpus.filter(|gpus| *gpus > 0),
            cost_per_hour: scenario.cost_per_hour.filter(|cost| *cost > 0.0),
            seed: scenario.seed,
            budget_s,
            checksum: checksum(
                plan.secrets.hide(&(variables_of(&written) + &written)) + &inputs_of(&scenario),
            ),
            plan,
        })
    }

    /// What its goodput a second is divided by.
    pub fn divisor(&self, rank_by: RankBy) -> Option<f64> {
        match rank_by {
            RankBy::Gpu => self.gpus.map(f64::from),
            RankBy::Cost => self.cost_per_hour.map(|cost| cost / 3600.0),
            RankBy::Goodput => Some(1.0),
        }
    }
}

fn take_gpu_count(keys: &mut Value) -> Result<Option<u32>> {
    let count = keys
        .as_object_mut()
        .and_then(|keys| keys.shift_remove(GPU_COUNT));
    count
        .map(|count| {
            serde_json::from_value(count).map_err(|_| anyhow!("`{GPU_COUNT}` is a whole number"))
        })
        .transpose()
}

/// A tuning's case states no category, so it gets the one that allows a load with or without data sets. The keys go through YAML, whose reader also
/// takes a number where a command has a word.
fn parse_case(mut keys: Value) -> Result<Case> {
    let has_data_sets = keys["accuracy"]
        .as_array()
        .is_some_and(|sets| !sets.is_empty());
    keys["category"] = if has_data_sets { "stress" } else { "perf" }.into();
    let case: Case = from_yaml(&keys.to_string()).map_err(|message| {
        // The place is one in the filled-in text, which the user has never seen.
        let cause = message.split(" at line").next().unwrap_or_default();
        anyhow!(printable(cause, 600))
    })?;
    ensure!(
        case.baseline.is_none(),
        "the settings are compared with each other; leave out the `baseline`"
    );
    Ok(case)
}

/// The values of the variables that a case names, such as its model. A key may change between two days.
fn variables_of(case: &str) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| fixed_pattern(r"\{env\.(\w+)\}"));
    let names = VARIABLE.captures_iter(case).map(|found| found.extract());
    let values: Vec<_> = names
        .filter(|(_, [name])| !names_a_secret(name))
        .map(|(_, [name])| std::env::var(name).unwrap_or_default())
        .collect();
    values.join("\n")
}

/// The scenario's settings and files. Plugins are left out, so that a tuning goes on after an upgrade.
fn inputs_of(scenario: &Scenario) -> String {
    let mut fingerprint = scenario.fingerprint();
    let digests: Vec<String> = plugin_digests(&fingerprint)
        .map(|(_, digest)| digest.into())
        .collect();
    fingerprint.retain(|_, value| !digests.iter().any(|digest| value == digest));
    Value::Object(fingerprint).to_string()
}
