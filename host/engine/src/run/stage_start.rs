//! From a profile's plan to a stage that is running.

use std::sync::Arc;

use super::active_run::{ActiveRun, CurrentStage};
use super::observer::Opening;
use super::outcome::Failure;
use super::stage::{Checker, Heading, Parts, RealTime, Running, VirtualTime};
use crate::cluster::SharedStage;
use crate::scenario::{Address, Recipe};
use loadcell_core::report::{Load, repeat_mark};
use loadcell_core::scheduler::{Rules, Scheduler};
use loadcell_core::stage_view::StageView;
use loadcell_net::backend::Job;
use loadcell_net::sim::{VirtualClass, VirtualWorkers};
use loadcell_plugin::StagePlan;

impl ActiveRun {
    pub fn start_stage(&mut self, mut plan: StagePlan) -> Result<Arc<StageView>, Failure> {
        plan.label += &repeat_mark(self.state.repeat.into());
        self.check_run_goes_on()?;
        let view = self.next_view();
        let rules = self.rules(&plan, &view)?;
        let models = self.choose_models(&plan)?;
        let recipe = self.recipe(&plan, &models, "stage");
        let warning = self.let_servers_settle(&plan, &models)?;
        *view.ledgers() = self.open_ledgers(&plan, &rules, &models);
        self.announce(&plan, &rules);

        let time_left_ns = self.allowance.left.duration_ns;
        let ends_in_time = rules
            .duration_ns
            .value()
            .is_some_and(|limit_ns| limit_ns <= time_left_ns);
        let mut heading = Heading {
            label: plan.label,
            model: models.names(),
            load: Load {
                streams: plan.session_cap,
                rate: plan.rate,
                max_concurrency: plan.max_concurrency,
            },
            measured: !plan.unmeasured,
            warning,
        };
        let mut scheduler = Scheduler::new(rules);
        for instruction in plan.opening {
            heading.note_load(&instruction);
            self.note_arrivals(&instruction, heading.load, &view);
            scheduler.instruct(0, instruction);
        }

        let parts = self.parts(scheduler, &view, heading.measured)?;
        let running = self.launch_watched(parts, recipe, &heading)?;
        self.state.started_stages += 1;
        self.state.current = Some(CurrentStage {
            running,
            view: view.clone(),
            heading,
            ends_in_time,
        });
        Ok(view)
    }

    /// The first stage that a resumed run really starts is also the end of its replay.
    fn check_run_goes_on(&mut self) -> Result<(), Failure> {
        if let Some(fatal) = &self.state.fatal {
            return Err(fatal.clone());
        }
        if let Err(error) = self.end_replay() {
            return Err(self.state.fail(Failure::of_run(error)));
        }
        if self.interrupt.is_raised() {
            return Err(Failure::interrupted());
        }
        Ok(())
    }

    fn announce(&self, plan: &StagePlan, rules: &Rules) {
        let repeats = self.scenario.repeats;
        self.observer.stage_started(&Opening {
            label: &plan.label,
            index: self.report.stages.len() as u32,
            planned_stages: self
                .state
                .planned_stages
                .map(|count| count.saturating_mul(repeats)),
            rate: plan.rate,
            requests: rules.requests.value(),
            duration_ns: rules.duration_ns.value(),
            is_measured: !plan.unmeasured,
        });
    }

    /// Only a measured stage has a log of its requests, and constraints.
    fn parts(
        &mut self,
        scheduler: Scheduler,
        view: &Arc<StageView>,
        is_measured: bool,
    ) -> Result<Parts, Failure> {
        let mut parts = Parts {
            scheduler,
            view: view.clone(),
            log: None,
            constraints: Vec::new(),
            checker: None,
            tokenizer: self.scenario.tokenizer.clone(),
            observer: self.observer.clone(),
        };
        if is_measured {
            let index = self.report.stages.len();
            let log = self.folder.request_log(index, self.scenario.keeps_replies);
            parts.log = Some(log.map_err(Failure::of_run)?);
            parts.constraints = std::mem::take(&mut self.constraints);
        }
        Ok(parts)
    }

    /// Launches the stage, with telemetry and the interrupt attached to it.
    fn launch_watched(
        &mut self,
        parts: Parts,
        recipe: Recipe,
        heading: &Heading,
    ) -> Result<Box<dyn Running>, Failure> {
        let view = parts.view.clone();
        if let Some(samplers) = &self.state.samplers {
            samplers.take_baseline();
        }
        let running = self.launch(parts, &recipe, heading.load).map_err(|error| {
            self.state
                .fail(Failure::of_run(error.context("cannot start the stage")))
        })?;
        if let Some(samplers) = &self.state.samplers {
            samplers.stage_started(&view, heading.measured.then_some(self.report.stages.len()));
        }
        self.interrupt.watch_stage(running.inbox().clone());
        Ok(running)
    }

    fn launch(
        &self,
        mut parts: Parts,
        recipe: &Recipe,
        load: Load,
    ) -> anyhow::Result<Box<dyn Running>> {
        let scenario = &self.scenario;
        let job = scenario.job(&self.targets.all, recipe)?;
        if !scenario.checks.is_empty() {
            parts.checker = Some(Checker::new(self.checks.clone(), scenario.clone(), &job));
        }
        if scenario.is_dry() {
            let workers = self.virtual_workers(job);
            return Ok(Box::new(VirtualTime::start(parts, workers)));
        }
        let urls = &self.targets.urls;
        let share = |inbox: &_| match &self.followers {
            Some(followers) => SharedStage::begin(followers, recipe, urls, inbox).map(Some),
            None => Ok(None),
        };
        Ok(Box::new(RealTime::start(
            parts,
            job,
            scenario.workers,
            load,
            share,
        )?))
    }

    fn virtual_workers(&self, job: Job) -> VirtualWorkers {
        let scenario = &self.scenario;
        let servers = scenario
            .addresses
            .iter()
            .filter_map(|address| match address {
                Address::Modelled(new_server) => Some(new_server()),
                Address::Url(_) | Address::Sim(_) => None,
            });
        let classes = scenario.classes.iter().zip(job.classes);
        let classes = classes.map(|(class, job)| VirtualClass {
            script: job.script,
            body: class.body.clone(),
            is_checked: !class.checks.is_empty(),
        });
        VirtualWorkers::new(servers.collect(), classes.collect(), scenario.timeout)
    }
}
