//! A run in progress: what it holds, and how its report is kept up to date on disk.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;

use super::observer::Observer;
use super::outcome::Failure;
use super::recovery::Recovery;
use super::stage::{Heading, Running};
use super::targets::Targets;
use crate::cluster::Followers;
use crate::interrupt::Interrupt;
use crate::scenario::Scenario;
use loadcell_core::metrics::{Warning, fit_to_setting};
use loadcell_core::report::{Report, spreads};
use loadcell_core::request::ClassId;
use loadcell_core::scheduler::{Allowance, Cap};
use loadcell_core::stage_view::{Remarks, StageView};
use loadcell_net::backend::Findings;
use loadcell_net::telemetry::Samplers;
use loadcell_plugin::{Check, Constraint};
use loadcell_results::folder::{Folder, LogMarks};
use loadcell_results::present::text;

const STAGES_ALWAYS_SAVED: usize = 32;
/// After those, the report rests this many times as long as it took to save.
const REST_PER_SAVE: u32 = 20;

pub struct ActiveRun {
    pub scenario: Arc<Scenario>,
    pub targets: Targets,
    pub followers: Option<Arc<Followers>>,
    /// A measured stage takes these, and gives them back when it ends.
    pub constraints: Vec<Constraint>,
    /// One for each of the scenario's. Only the running stage's checker locks them.
    pub checks: Arc<Mutex<Vec<Check>>>,
    pub folder: Folder,
    pub report: Report,
    /// This is absent where no more stages are to be committed.
    pub recovery: Option<Recovery>,
    pub observer: Arc<dyn Observer>,
    pub interrupt: Arc<Interrupt>,
    pub allowance: Allowance,
    pub state: State,
}

/// The part of a run that starts out empty.
#[derive(Default)]
pub struct State {
    /// How far the logs had come at the last stage that has been restored. It is present while a
    /// resumed run is still being replayed, and its folder is as it was found.
    pub replayed_to: Option<LogMarks>,
    /// The target of the attempt before, if this one has another.
    pub earlier_target: Option<String>,
    pub preflights: HashMap<Preflight, Result<Findings, Failure>>,
    /// The model that the target served, where none was named.
    pub found_model: Option<String>,
    /// The target's list is asked for once, so that a profile cannot send load by asking.
    pub models: Option<Result<Vec<String>, Failure>>,
    pub samplers: Option<Samplers>,
    /// How many stages the profile has planned for each repeat.
    pub planned_stages: Option<u32>,
    /// This counts the unmeasured stages too.
    pub started_stages: u32,
    /// This counts from 1.
    pub repeat: u32,
    pub current: Option<CurrentStage>,
    /// Whether the server may still be working on requests that were cut off.
    pub may_be_busy: bool,
    /// There is one for each stage of the report.
    pub remarks: Vec<StageRemarks>,
    pub next_save_at: Option<Instant>,
    /// Why the profile's last call failed. The profile may go on, or make it its own error.
    pub refusal: Option<Failure>,
    /// This ends the run, whatever the profile does.
    pub fatal: Option<Failure>,
}

/// One examination of a target. Each is made only once in a run, also if it failed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Preflight {
    pub class: ClassId,
    pub target: usize,
    /// Without a name, it is of the target's only model.
    pub model: Option<String>,
}

pub struct CurrentStage {
    pub running: Box<dyn Running>,
    pub view: Arc<StageView>,
    pub heading: Heading,
    /// Whether its own limit on time ends it before the cap on the run's duration would.
    pub ends_in_time: bool,
}

/// Plugins may remark on a stage long after it has ended.
pub struct StageRemarks {
    /// The host's own warnings come first in the report. These are not yet fitted to the server.
    pub host_warnings: Vec<Warning>,
    pub from_plugins: Arc<Mutex<Remarks>>,
}

impl State {
    /// Makes this the failure that ends the run, and gives it back.
    pub fn fail(&mut self, failure: Failure) -> Failure {
        self.fatal.insert(failure).clone()
    }

    /// Gives the message for the profile, and keeps the failure in case the profile passes it on.
    pub fn refuse(&mut self, failure: Failure) -> String {
        self.refusal.insert(failure).message.clone()
    }
}

impl ActiveRun {
    pub fn start_sampling(&mut self) -> Result<()> {
        if let Some(settings) = &self.scenario.telemetry
            && !self.report.dry_run
        {
            let is_local = self.scenario.is_local();
            let series = self.folder.telemetry_file();
            self.state.samplers = Some(Samplers::start(
                settings,
                &self.targets.all,
                is_local,
                series,
            )?);
        }
        Ok(())
    }

    /// Whether the run has failed or has been interrupted.
    pub fn must_end(&self) -> bool {
        self.state.fatal.is_some() || self.interrupt.is_raised()
    }

    pub fn is_replaying(&self) -> bool {
        self.recovery
            .iter()
            .flat_map(|recovery| &recovery.journals)
            .any(|journal| journal.is_replaying())
    }

    /// Gives false if the run is over.
    pub fn begin_repeat(&mut self) -> bool {
        if self.state.repeat > 0 {
            if self.state.current.is_some() || (self.must_end() && !self.is_replaying()) {
                return false;
            }
            self.report
                .earlier_conclusions
                .push(self.report.conclusion.take());
        }
        self.state.repeat += 1;
        true
    }

    /// Makes the view of the next stage, whose number starts again with each repeat.
    pub fn next_view(&self) -> Arc<StageView> {
        let earlier = self
            .report
            .stages
            .iter()
            .filter(|stage| stage.repeat == self.state.repeat);
        StageView::new(earlier.count() as u32)
    }

    /// Brings in what plugins and telemetry have added since the report was last written.
    pub fn refresh_report(&mut self) {
        if let Some(samplers) = &self.state.samplers {
            self.report.snapshot = samplers.snapshot();
        }
        self.refresh_stages_from(0);
        self.report.spread = spreads(&self.report.stages);
    }

    fn refresh_stages_from(&mut self, first: usize) {
        let own_cores = std::thread::available_parallelism().map_or(1, usize::from);
        let stages = self.report.stages.iter_mut().zip(&self.state.remarks);
        for (stage, remarks) in stages.skip(first) {
            let added = remarks
                .from_plugins
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            stage.figures.clone_from(&added.figures);
            stage.summary.warnings.clone_from(&remarks.host_warnings);
            fit_to_setting(&mut stage.summary, &self.report.snapshot, own_cores);
            stage.summary.warnings.extend_from_slice(&added.warnings);
        }
    }

    pub fn save(&mut self) -> Result<()> {
        let began = Instant::now();
        self.refresh_report();
        self.folder.write(&self.report)?;
        self.state.next_save_at = Some(Instant::now() + began.elapsed() * REST_PER_SAVE);
        Ok(())
    }

    /// Saving a long report after each short stage would cost the square of their number. A stage
    /// that is left out for now is safe in its checkpoint.
    pub fn save_if_due(&mut self) -> Result<()> {
        let stages = self.report.stages.len();
        let is_due = self
            .state
            .next_save_at
            .is_none_or(|at| at <= Instant::now());
        let may_be_lost = self.recovery.is_none() && !self.report.dry_run;
        if is_due || may_be_lost || stages <= STAGES_ALWAYS_SAVED {
            return self.save();
        }
        self.refresh_stages_from(stages - 1);
        Ok(())
    }

    /// Words the failure of a run that reached a cap.
    pub fn capped(&self, cap: Cap) -> Failure {
        let cap = cap.name();
        let name = &self.scenario.profile.plugin.description.name;
        let value = text(&self.scenario.record[cap]);
        Failure::of_run(format!(
            "the plugin `{name}` was stopped: its load would pass the --{cap} of {value}. Raise that if the load is meant"
        ))
    }
}
