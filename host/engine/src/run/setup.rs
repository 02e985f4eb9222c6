//! Sets a run up, and hands it to its profile.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use serde_json::Value;

use super::active_run::{ActiveRun, State};
use super::closing::ProfileAnswer;
use super::new_report::empty_report;
use super::observer::Observer;
use super::outcome::Finished;
use super::recovery::Recovery;
use super::targets::Targets;
use crate::cluster::Followers;
use crate::interrupt::Interrupt;
use crate::role::stream_budget;
use crate::scenario::settings::{CLASS, DATA, TARGET, TARGETS};
use crate::scenario::{Class, Scenario};
use loadcell_core::report::Report;
use loadcell_core::scheduler::Allowance;
use loadcell_plugin::{Check, ClassFacts, Constraint, Journal, RunContext, run_profile};
use loadcell_results::folder::{Folder, SavedRun};
use loadcell_results::present::text;

/// Data under these paths can be read only once.
const PIPES: [&str; 3] = ["/dev/fd/", "/dev/stdin", "/proc/"];

/// What a run is carried out with.
pub struct RunSetup<'a> {
    /// Follows the run's progress.
    pub observer: Arc<dyn Observer>,
    /// Ends the run early when it is raised.
    pub interrupt: Arc<Interrupt>,
    /// The folder of an earlier attempt, to go on from.
    pub resumed: Option<&'a Path>,
    /// The other tasks, if the run has any.
    pub followers: Option<Followers>,
}

impl RunSetup<'_> {
    /// Sets up a new run on one machine.
    pub fn new(observer: Arc<dyn Observer>, interrupt: Arc<Interrupt>) -> Self {
        Self {
            observer,
            interrupt,
            resumed: None,
            followers: None,
        }
    }
}

/// Carries out a scenario. An error means that the run could not begin, and nothing was sent.
pub fn run(mut scenario: Scenario, setup: RunSetup) -> Result<Finished> {
    if setup.resumed.is_some() {
        // Even a given salt is replaced: the server's cache holds the unfinished stage's prompts.
        scenario.salt = format!("{:016x}", rand::random::<u64>());
    }
    let scenario = Arc::new(scenario);
    let (run, contexts) = begin(&scenario, setup)?;

    let run = Arc::new(Mutex::new(run));
    let answer = run_repeats(&run, &contexts);
    let run = Arc::into_inner(run).context("the profile still holds the run")?;
    run.into_inner()
        .unwrap_or_else(PoisonError::into_inner)
        .close(answer)
}

/// Takes the run's folder, and starts its simulators, its plugins and its telemetry.
fn begin(scenario: &Arc<Scenario>, setup: RunSetup) -> Result<(ActiveRun, PluginContexts)> {
    let targets = Targets::start(scenario)?;
    note_data(scenario, &*setup.observer);
    let mut report = empty_report(scenario, &targets);
    let mut state = State::default();
    let (folder, recovery) = match setup.resumed {
        Some(path) => reopen_folder(path, scenario, &mut report, &mut state)?,
        None => open_folder(scenario, &report)?,
    };
    let contexts = PluginContexts {
        scenario: scenario.clone(),
        observer: setup.observer.clone(),
        target_urls: targets.names(),
        journals: recovery
            .as_ref()
            .map(|recovery| recovery.journals.clone())
            .unwrap_or_default(),
    };
    let mut constraints = Vec::new();
    for (place, constraint) in scenario.constraints.iter().enumerate() {
        constraints.push(Constraint::new(constraint, &contexts.of_constraint(place))?);
    }
    let mut checks = Vec::new();
    for check in &scenario.checks {
        checks.push(Check::new(&check.configured, &contexts.of_check())?);
    }
    let mut run = ActiveRun {
        constraints,
        checks: Arc::new(checks.into()),
        allowance: Allowance::new(scenario.caps),
        state,
        scenario: scenario.clone(),
        targets,
        followers: setup.followers.map(Arc::new),
        folder,
        report,
        recovery,
        observer: setup.observer,
        interrupt: setup.interrupt,
    };
    if setup.resumed.is_none() {
        run.start_sampling()?;
    }
    Ok((run, contexts))
}

/// Says what was read from each data file, once however many classes have it.
fn note_data(scenario: &Scenario, observer: &dyn Observer) {
    for (index, class) in scenario.classes.iter().enumerate() {
        let is_first = class.prompts_of.index() == index;
        let Some(data) = class.workload.data.as_ref().filter(|_| is_first) else {
            continue;
        };
        for line in data.facts.lines() {
            observer.note(&line);
        }
    }
}

/// Runs the profile once for each repeat, until it fails or the run is over.
fn run_repeats(run: &Arc<Mutex<ActiveRun>>, contexts: &PluginContexts) -> ProfileAnswer {
    let scenario = &contexts.scenario;
    for _ in 0..scenario.repeats {
        let goes_on = run
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .begin_repeat();
        if !goes_on {
            break;
        }
        if let Err(message) = run_profile(&scenario.profile, &contexts.of_profile(), run.clone())? {
            return Ok(Err(message));
        }
    }
    Ok(Ok(()))
}

/// Makes what each of the run's plugins is told about it.
struct PluginContexts {
    scenario: Arc<Scenario>,
    observer: Arc<dyn Observer>,
    target_urls: Vec<String>,
    /// The profile's comes first, then each constraint's. A run that cannot be resumed has none.
    journals: Vec<Journal>,
}

impl PluginContexts {
    fn of_profile(&self) -> RunContext {
        self.with_journal(self.journals.first())
    }

    fn of_constraint(&self, place: usize) -> RunContext {
        self.with_journal(self.journals.get(place + 1))
    }

    /// A finished stage's checkpoint holds what its checks found, so they need no replay.
    fn of_check(&self) -> RunContext {
        self.with_journal(None)
    }

    fn with_journal(&self, journal: Option<&Journal>) -> RunContext {
        let scenario = &self.scenario;
        let takes_notes = self.observer.clone();
        let takes_progress = self.observer.clone();
        RunContext {
            seed: scenario.seed,
            classes: scenario.classes.iter().map(class_facts).collect(),
            target_urls: self.target_urls.clone(),
            grants: scenario.grants.clone(),
            has_private_prompts: scenario.classes.iter().any(has_private_prompts),
            stream_budget: stream_budget(scenario.first_class().access.http2),
            log: Arc::new(move |line| takes_notes.note(line)),
            progress: Arc::new(move |status| takes_progress.progress(status)),
            journal: journal.cloned().unwrap_or_default(),
        }
    }
}

fn class_facts(class: &Class) -> ClassFacts {
    ClassFacts {
        name: class.name.clone(),
        load: class.load,
        objectives: class.objectives,
        has_checks: !class.checks.is_empty(),
    }
}

fn has_private_prompts(class: &Class) -> bool {
    class.workload.data.is_some() || class.workload.literal.is_some()
}

fn open_folder(scenario: &Scenario, report: &Report) -> Result<(Folder, Option<Recovery>)> {
    let time = report.started_at.replace([':', '-'], "");
    let name = format!("{time}-{}", scenario.profile.plugin.description.name);
    let folder = Folder::claim(scenario.out.as_deref(), &name)?;
    let is_resumable = !report.dry_run && !scenario.command.is_empty() && !has_piped_data(scenario);
    let recovery = if is_resumable {
        Some(Recovery::begin(&folder.path, scenario)?)
    } else {
        None
    };
    folder.write(report)?;
    Ok((folder, recovery))
}

fn has_piped_data(scenario: &Scenario) -> bool {
    let tables = scenario.record.get(CLASS.name).and_then(Value::as_array);
    let of_classes = tables
        .into_iter()
        .flatten()
        .map(|table| table.get(DATA.name));
    let mut paths = of_classes.chain([scenario.record.get(DATA.name)]).flatten();
    paths.any(|path| PIPES.iter().any(|pipe| text(path).starts_with(pipe)))
}

/// Carries over what the new report keeps of the earlier attempt's.
fn reopen_folder(
    path: &Path,
    scenario: &Scenario,
    report: &mut Report,
    state: &mut State,
) -> Result<(Folder, Option<Recovery>)> {
    let folder = Folder::reopen(path)?;
    let earlier = SavedRun::open(path)?.report;
    let targets_of = |report: &Report| {
        let mut named = [TARGET.name, TARGETS.name].into_iter();
        named.find_map(|key| report.scenario.get(key).map(text))
    };
    if targets_of(report) != targets_of(&earlier) {
        state.earlier_target = targets_of(&earlier);
    }
    state.replayed_to = Some(Default::default());
    report.started_at = earlier.started_at;
    report.salt = earlier.salt;
    report.simulated |= earlier.simulated;
    report.resumes = earlier.resumes;
    Ok((folder, Some(Recovery::reopen(path, scenario)?)))
}
