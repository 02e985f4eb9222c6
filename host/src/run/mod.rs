//! Runs one scenario: the profile asks for stages, and each is carried out and written down.

mod conductor;
mod greeting;
mod interrupt;
mod real_time;
mod stage;
#[cfg(test)]
mod tests;
mod virtual_time;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};

pub use interrupt::Interrupt;

use crate::backend::{Target, parse_url};
use crate::plugin::{Constraint, Log, RunContext, StageView, run_profile};
use crate::report::{Folder, Report, SCHEMA, StageRecord, Status, TargetRecord};
use crate::scenario::{Address, Scenario};
use crate::sim;
use conductor::Session;

/// Follows a run as it goes. It is never called from a thread that times requests.
pub trait Observer: Send + Sync {
    fn note(&self, line: &str);
    /// A plugin's own word on how far it has come.
    fn progress(&self, status: &str);
    fn stage_started(&self, stage: &Opening);
    /// Called about ten times a second while a stage runs.
    fn stage_running(&self, stage: &StageView);
    /// An unmeasured stage has no record.
    fn stage_ended(&self, record: Option<&StageRecord>);
}

/// What is known of a stage as it starts.
pub struct Opening<'a> {
    pub label: &'a str,
    pub index: u32,
    pub planned_stages: Option<u32>,
    pub rate: Option<f64>,
    pub duration_ns: Option<u64>,
}

/// Why a run failed.
#[derive(Clone)]
pub struct Failure {
    pub message: String,
    /// Whether the user's input is at fault, rather than the server or a plugin.
    pub is_bad_input: bool,
}

impl Failure {
    fn of_run(cause: impl std::fmt::Display) -> Self {
        Self { message: format!("{cause:#}"), is_bad_input: false }
    }

    fn of_input(message: String) -> Self {
        Self { message, is_bad_input: true }
    }
}

pub struct Finished {
    pub report: Report,
    pub folder: PathBuf,
    pub failure: Option<Failure>,
}

/// An error means that the run could not begin, and nothing was sent.
pub fn run(scenario: Scenario, observer: Arc<dyn Observer>, interrupt: Arc<Interrupt>) -> Result<Finished> {
    let scenario = Arc::new(scenario);
    let simulator = match &scenario.address {
        Address::Sim(settings) => Some(sim::Server::start(*settings, ([127, 0, 0, 1], 0).into())?),
        Address::Url(_) | Address::Modelled(_) => None,
    };
    let url = match (&scenario.address, &simulator) {
        (Address::Url(url), _) => url.clone(),
        // A dry run dials nothing, and `.invalid` is never a host.
        (_, server) => {
            let url = server.as_ref().map_or("http://dry-run.invalid".into(), sim::Server::url);
            parse_url(&url).map_err(anyhow::Error::msg)?
        }
    };
    let target = Target::new(&url, scenario.api, &scenario.access, scenario.timeout, scenario.secrets.clone())?;
    let log: Log = {
        let observer = observer.clone();
        Arc::new(move |line| observer.note(line))
    };
    if let Some(data) = &scenario.workload.data {
        data.facts.lines().for_each(|line| log(&line));
    }
    let progress: Log = {
        let observer = observer.clone();
        Arc::new(move |status| observer.progress(status))
    };
    let context = RunContext {
        seed: scenario.seed,
        objectives: scenario.objectives,
        grants: scenario.grants.clone(),
        has_private_prompts: scenario.workload.data.is_some() || scenario.workload.literal.is_some(),
        log,
        progress,
    };
    let constraints = scenario.constraints.iter().map(|constraint| Constraint::new(constraint, &context));
    let constraints = constraints.collect::<Result<_>>()?;

    let report = empty_report(&scenario, &target);
    let name = format!("{}-{}", report.started_at.replace([':', '-'], ""), scenario.profile.plugin.description.name);
    let folder = Folder::claim(scenario.out.as_deref(), &name)?;
    folder.write(&report)?;

    let session = Session::new(scenario.clone(), target, constraints, folder, report, observer, interrupt)?;
    let session = Arc::new(Mutex::new(session));
    let answer = run_profile(&scenario.profile, &context, session.clone());
    let session = Arc::into_inner(session).context("the profile still holds the run")?;
    Ok(session.into_inner().unwrap_or_else(PoisonError::into_inner).close(answer))
}

fn empty_report(scenario: &Scenario, target: &Target) -> Report {
    let plugins = [&scenario.profile].into_iter().chain(&scenario.constraints);
    Report {
        schema: SCHEMA,
        status: Status::Interrupted,
        error: None,
        conclusion: None,
        simulated: !matches!(scenario.address, Address::Url(_)),
        dry_run: matches!(scenario.address, Address::Modelled(_)),
        host_version: env!("CARGO_PKG_VERSION"),
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        seed: scenario.seed,
        salt: scenario.salt.clone(),
        command: scenario.command.clone(),
        scenario: scenario.record.clone(),
        objectives: scenario.objectives,
        data: scenario.workload.data.as_ref().map(|data| data.facts.clone()),
        plugins: plugins.map(|configured| (&configured.plugin).into()).collect(),
        target: TargetRecord { url: target.shown_url.clone(), proxy: target.proxy() },
        snapshot: Default::default(),
        probes: Vec::new(),
        stages: Vec::new(),
    }
}
