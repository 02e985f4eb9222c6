//! Carries out a profile's stages, and keeps the report up to date on disk.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Map, Value};

use super::greeting::{advise, check_served, greet, not_listed, settle};
use super::real_time::RealTime;
use super::stage::{Ended, Parts, REFUSED, Running, cancel};
use super::virtual_time::VirtualTime;
use super::{Failure, Finished, Interrupt, Observer, Opening};
use crate::backend::{BodyOptions, Findings, Job, Target, Template, block_on};
use crate::clock::to_ns;
use crate::data::Data;
use crate::metrics::{Expectations, Ledger, Metric, Warning};
use crate::plugin::{Conductor, Constraint, DefaultLimits, Remarks, StagePlan, StageView};
use crate::report::{Folder, Load, Report, StageRecord, Status};
use crate::scenario::{Address, Scenario};
use crate::scheduler::{Allowance, Caps, Ending, Input, Instruction, Rules, Scheduler, Until};
use crate::sim::{self, VirtualWorkers};
use crate::telemetry::Samplers;
use crate::text::printable;
use crate::workload::{Lengths, Salt, Script, Workload};

const INTERRUPTED: &str = "the run was interrupted";

pub struct Session {
    scenario: Arc<Scenario>,
    target: Arc<Target>,
    constraints: Vec<Constraint>,
    folder: Folder,
    report: Report,
    observer: Arc<dyn Observer>,
    interrupt: Arc<Interrupt>,
    /// By the name that was asked for; `None` is the target's only model.
    greeted: HashMap<Option<String>, Result<Findings, Failure>>,
    /// Asked for once, so that a profile cannot send load by asking.
    models: Option<Result<Vec<String>, Failure>>,
    allowance: Allowance,
    samplers: Option<Samplers>,
    planned_stages: Option<u32>,
    started_stages: u32,
    current: Option<Current>,
    /// For each stage of the report: how many warnings the host gave it, and what plugins have added.
    remarks: Vec<(usize, Arc<Mutex<Remarks>>)>,
    /// Why the last call failed. The profile may go on, or make it its own error.
    refusal: Option<Failure>,
    /// Ends the run, whatever the profile does.
    fatal: Option<Failure>,
}

struct Current {
    running: Box<dyn Running>,
    view: Arc<StageView>,
    label: String,
    model: String,
    load: Load,
    measured: bool,
    ends_in_time: bool,
    /// What was found before the stage began.
    warning: Option<Warning>,
}

impl Session {
    pub fn new(
        scenario: Arc<Scenario>,
        target: Target,
        constraints: Vec<Constraint>,
        folder: Folder,
        report: Report,
        observer: Arc<dyn Observer>,
        interrupt: Arc<Interrupt>,
    ) -> anyhow::Result<Self> {
        let (target, (greeted, planned_stages, started_stages, current, remarks, refusal, fatal)) =
            (Arc::new(target), Default::default());
        let settings = scenario.telemetry.as_ref().filter(|_| !report.dry_run);
        let start = |settings| Samplers::start(settings, &target, scenario.address.is_local(), folder.telemetry_file());
        Ok(Self {
            samplers: settings.map(start).transpose()?,
            models: None,
            allowance: Allowance::new(scenario.caps),
            scenario,
            target,
            constraints,
            folder,
            report,
            observer,
            interrupt,
            greeted,
            planned_stages,
            started_stages,
            current,
            remarks,
            refusal,
            fatal,
        })
    }

    /// Takes what the profile's `run` came to, and writes the last report.
    pub fn close(mut self, mut answer: anyhow::Result<Result<(), String>>) -> Finished {
        if let Some(current) = &self.current {
            cancel(current.running.inbox(), "profile-failed");
            self.finish();
            answer = answer
                .map(|answer| answer.and(Err("it returned while a stage was running; `finish` each stage".into())));
        }
        let of_profile = match answer {
            Ok(Ok(())) => self.nothing_measured(),
            Ok(Err(message)) => {
                let passed_on = self.refusal.take().filter(|refusal| refusal.message == message);
                // A profile that gives up before it has sent anything has found fault with its input.
                let is_bad_input = self.greeted.is_empty() && self.started_stages == 0;
                let plugin = &self.scenario.profile.plugin;
                let whose = if plugin.source == "bundled" {
                    String::new()
                } else {
                    format!("the profile `{}` failed: ", plugin.description.name)
                };
                Some(passed_on.unwrap_or_else(|| Failure { message: whose + &printable(&message, 2000), is_bad_input }))
            }
            Err(error) => Some(Failure::of_run(error)),
        };
        let mut failure = self.fatal.take().or(of_profile.filter(|_| !self.interrupt.is_raised()));
        self.report.error = failure.as_ref().map(|failure| failure.message.clone());
        self.report.status = match failure {
            Some(_) => Status::Failed,
            None if self.interrupt.is_raised() => Status::Interrupted,
            None => Status::Completed,
        };
        if let Err(error) = self.save() {
            failure.get_or_insert(Failure::of_run(error));
        }
        Finished { report: self.report, folder: self.folder.path, failure }
    }

    fn save(&mut self) -> anyhow::Result<()> {
        for (stage, (own_warnings, remarks)) in self.report.stages.iter_mut().zip(&self.remarks) {
            let remarks = remarks.lock().unwrap_or_else(PoisonError::into_inner);
            stage.figures.clone_from(&remarks.figures);
            stage.summary.warnings.splice(own_warnings.., remarks.warnings.iter().cloned());
        }
        self.report.snapshot = self.samplers.as_ref().map(Samplers::snapshot).unwrap_or_default();
        self.folder.write(&self.report)
    }

    fn capped(&self, cap: &str) -> Failure {
        let (name, value) = (&self.scenario.profile.plugin.description.name, &self.scenario.record[cap]);
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        Failure::of_run(format!(
            "the plugin `{name}` was stopped: its load would pass the --{cap} of {value}. Raise that if the load is meant"
        ))
    }

    fn nothing_measured(&self) -> Option<Failure> {
        let summaries = || self.report.stages.iter().map(|stage| &stage.summary);
        let overran =
            summaries().flat_map(|summary| &summary.warnings).any(|warning| warning.code == "output-length-differs");
        if summaries()
            .any(|summary| summary.requests.succeeded > 0 || (overran && summary.metrics.get(Metric::Ttft).is_some()))
        {
            return None;
        }
        let cause = match summaries().flat_map(|summary| &summary.errors).max_by_key(|error| error.count) {
            Some(commonest) => format!("The commonest error: {}", advise(&commonest.fault, &self.target).message),
            None if let Some(refusal) = &self.refusal => {
                let message = format!("no request succeeded. The last error: {}", refusal.message);
                return Some(Failure { message, ..*refusal });
            }
            None if self.report.stages.is_empty() => "The profile ran no measured stage.".into(),
            None if summaries().all(|summary| summary.requests.sent + summary.requests.warmup == 0) => {
                "The profile sent none.".into()
            }
            None => "None had time to finish: raise --max-duration or --drain, or lower --output-tokens.".into(),
        };
        Some(Failure::of_run(format!("no request succeeded. {cause}")))
    }

    fn served(&mut self) -> Result<Vec<String>, Failure> {
        let list = || {
            let listing = block_on(self.interrupt.unless_raised(self.target.list_models())).map_err(Failure::of_run)?;
            listing.ok_or_else(|| Failure::of_run(INTERRUPTED))?.map_err(|fault| not_listed(&fault, &self.target))
        };
        self.models.get_or_insert_with(list).clone()
    }

    fn findings(&mut self, model: Option<String>, skips_probe: bool) -> Result<Findings, Failure> {
        if let Some(known) = self.greeted.get(&model) {
            return known.clone();
        }
        if let Some(model) = model.as_ref().filter(|_| skips_probe) {
            return Ok(Findings::unprobed(self.scenario.api, model));
        }
        if self.report.dry_run {
            let findings = Findings::unprobed(self.scenario.api, model.as_deref().unwrap_or(sim::MODEL));
            return self.greeted.entry(model).or_insert(Ok(findings)).clone();
        }
        let greeting = greet(&self.scenario, &self.target, model.as_deref(), &*self.observer);
        let greeting = block_on(self.interrupt.unless_raised(greeting)).map_err(Failure::of_run)?;
        let findings = greeting.unwrap_or_else(|| Err(Failure::of_run(INTERRUPTED)));
        if let Ok(findings) = &findings {
            self.report.simulated |= findings.model == sim::MODEL;
            // Counting will be needed, and loading the tokenizer under load could disturb the timing.
            if let Some(tokenizer) = self.scenario.tokenizer.as_ref().filter(|_| findings.reports_usage == Some(false))
            {
                tokenizer.prepare().map_err(Failure::of_run)?;
            }
            self.report.probes.push(findings.clone());
        }
        self.greeted.entry(model).or_insert(findings).clone()
    }

    /// The user's limits and the stage's own all hold. The profile's default holds only without any.
    fn rules(&mut self, plan: &StagePlan, view: &Arc<StageView>) -> Result<Rules, Failure> {
        let mut rules = if plan.unmeasured { Rules::default() } else { self.scenario.rules.clone() };
        (rules.concurrency_cap, rules.holds_load) = (plan.concurrency_cap, plan.holds_load);
        (rules.warmup_requests, rules.warmup_ns) = (plan.warmup_requests, rules.warmup_ns.max(plan.warmup_ns));
        rules.target_has_served = self.report.stages.iter().any(|stage| stage.summary.requests.succeeded > 0);
        let mut is_limited = false;
        if !plan.unmeasured {
            for constraint in &mut self.constraints {
                constraint
                    .begin(view, &mut rules)
                    .map_err(|error| self.fatal.insert(Failure::of_run(error)).clone())?;
            }
            is_limited = rules.requests.value().or(rules.duration_ns.value()).is_some()
                || self.scenario.constraints.iter().any(|constraint| constraint.plugin.description.is_limit);
        }
        let default = (!is_limited).then_some(self.scenario.profile.plugin.description.default_limits);
        let DefaultLimits { requests, duration_s } = plan.limits.or(default).unwrap_or_default();
        if let Some(requests) = requests {
            rules.requests.lower_to(requests, Ending::new("max-requests", false));
        }
        if let Some(duration_s) = duration_s {
            rules.duration_ns.lower_to(to_ns(duration_s), Ending::new("max-duration", false));
        }
        (rules.allowance, rules.skipped_sessions) = (self.allowance.clone(), plan.skipped_sessions);
        let last_ns = plan.opening.iter().filter_map(Instruction::last_ns).max();
        if rules.requests.value().or(rules.duration_ns.value()).is_none()
            && last_ns > Some(self.allowance.left.duration_ns)
        {
            return Err(self.fatal.insert(self.capped("cap-duration")).clone());
        }
        if rules.cooldown_ns > 0 && rules.requests.value().or(rules.duration_ns.value()).is_none() {
            return Err(Failure::of_input(
                "--cooldown counts back from a limit, and the stage has none; give --max-duration".into(),
            ));
        }
        rules.check_window(rules.duration_ns.value().unwrap_or(u64::MAX)).map_err(Failure::of_input)?;
        Ok(rules)
    }

    /// Token counts that the profile has set replace the user's data too.
    fn workload(&self, plan: &StagePlan) -> Workload {
        let mut workload = self.scenario.workload.clone();
        if let Some(tokens) = plan.prompt_tokens {
            (workload.prompt_tokens, workload.data, workload.literal) = (Lengths::Exact(tokens), None, None);
        }
        if let Some(tokens) = plan.output_tokens {
            (workload.output_tokens, workload.overrides_output) = (Lengths::Exact(tokens), true);
        }
        workload
    }

    fn job(&self, plan: &StagePlan, findings: &Findings, workload: Workload, purpose: &str) -> Job {
        let scenario = &self.scenario;
        let body = BodyOptions { sampling: scenario.body.sampling.or(plan.sampling), ..scenario.body.clone() };
        let salt = Salt::new(&scenario.salt, &format!("{purpose} {}", self.started_stages));
        Job {
            target: self.target.clone(),
            template: Template::new(scenario.api, &findings.model, &body, &findings.dialect),
            script: Script::new(workload, salt, findings.tokens_per_word.unwrap_or(1.0), scenario.api.is_chat()),
            keep_text: plan.keeps_reply || (scenario.tokenizer.is_some() && findings.reports_usage != Some(true)),
        }
    }

    fn let_server_settle(&self, plan: &StagePlan, findings: &Findings) -> Result<Option<Warning>, Failure> {
        let has_cut_off = self.report.stages.last().is_some_and(|stage| stage.summary.has_cut_any);
        if !has_cut_off || !self.scenario.probes || self.report.dry_run {
            return Ok(None);
        }
        let job = self.job(plan, findings, self.scenario.workload.with_exact(16, 1), "settling");
        let settling =
            block_on(self.interrupt.unless_raised(settle(&job, &*self.observer))).map_err(Failure::of_run)?;
        settling.ok_or_else(|| Failure::of_run(INTERRUPTED))
    }

    fn launch(&self, parts: Parts, job: Job) -> anyhow::Result<Box<dyn Running>> {
        let scenario = &self.scenario;
        Ok(match &scenario.address {
            Address::Modelled(server) => {
                let workers = VirtualWorkers::new(server(), job.script, scenario.body.streamed, scenario.timeout);
                Box::new(VirtualTime::start(parts, workers))
            }
            _ => Box::new(RealTime::start(parts, job, scenario.workers)?),
        })
    }

    fn try_start(&mut self, plan: StagePlan) -> Result<Arc<StageView>, Failure> {
        if let Some(end) = self.fatal.clone().or(self.interrupt.is_raised().then(|| Failure::of_run(INTERRUPTED))) {
            return Err(end);
        }
        let (index, measured) = (self.report.stages.len(), !plan.unmeasured);
        let view = StageView::new(index as u32);
        let rules = self.rules(&plan, &view)?;
        let findings = self.findings(plan.model.clone().or(self.scenario.model.clone()), plan.skips_probe)?;
        // Some servers answer to any name, and only the probe would have shown that.
        if plan.skips_probe
            && measured
            && self.scenario.probes
            && !self.report.dry_run
            && let Ok(served) = self.served()
        {
            check_served(&findings.model, &served)?;
        }
        if self.started_stages == 0
            && plan.model.is_some()
            && self.scenario.model.as_ref().is_some_and(|model| *model != findings.model)
        {
            self.observer.note("The profile names its own models, so --model is not used.");
        }
        let job = self.job(&plan, &findings, self.workload(&plan), "stage");
        let warning = self.let_server_settle(&plan, &findings)?;
        *view.ledger() = Ledger::new(Expectations {
            window_ns: rules.window_start_ns()..rules.window_end_ns(),
            streamed: self.scenario.body.streamed,
            tokenized_prompts: self.scenario.tokenizer.is_some(),
            template_tokens: findings.template_tokens,
            shares_blocks: self.scenario.workload.has_shared_blocks(),
            objectives: self.scenario.objectives,
            is_single: plan.limits.is_some_and(|limits| limits.requests == Some(1)),
            keeps_reply: plan.keeps_reply,
            has_target_s_gpus: self.scenario.address.is_local()
                || self.scenario.telemetry.iter().any(|settings| !settings.dcgm_urls.is_empty()),
            cost_per_hour: self.scenario.cost_per_hour,
        });
        let mut load = Load { streams: None, rate: plan.rate, max_concurrency: plan.concurrency_cap };
        let duration_ns = rules.duration_ns.value();
        let ends_in_time = duration_ns.is_some_and(|limit_ns| limit_ns <= self.allowance.left.duration_ns);
        let mut scheduler = Scheduler::new(rules);
        for instruction in plan.opening {
            note_load(&instruction, &mut load, &view);
            scheduler.instruct(0, instruction);
        }

        self.observer.stage_started(&Opening {
            label: &plan.label,
            index: view.index,
            planned_stages: self.planned_stages,
            rate: plan.rate,
            duration_ns,
        });
        let parts = Parts {
            scheduler,
            view: view.clone(),
            log: measured.then(|| self.folder.request_log(index)).transpose().map_err(Failure::of_run)?,
            constraints: if measured { std::mem::take(&mut self.constraints) } else { Vec::new() },
            tokenizer: self.scenario.tokenizer.clone(),
            observer: self.observer.clone(),
        };
        let running = self.launch(parts, job).map_err(|error| {
            self.fatal
                .insert(Failure::of_run(error.context("cannot start the stage's threads; lower --workers")))
                .clone()
        })?;
        self.samplers.iter().for_each(|samplers| samplers.stage_started(&view, measured.then_some(index)));
        self.interrupt.reach_scheduler(Some(running.inbox().clone()));
        self.started_stages += 1;
        self.current = Some(Current {
            running,
            view: view.clone(),
            label: plan.label,
            model: findings.model,
            load,
            measured,
            ends_in_time,
            warning,
        });
        Ok(view)
    }
}

fn note_load(instruction: &Instruction, load: &mut Load, view: &StageView) {
    match *instruction {
        Instruction::SetStreams { streams, .. } => load.streams = load.streams.max(Some(streams)),
        Instruction::Schedule(_) | Instruction::ScheduleRows(_) => view.ledger().expect_arrivals(),
        Instruction::PlanComplete | Instruction::Stop { .. } => {}
    }
}

impl Conductor for Session {
    fn models(&mut self) -> Result<Vec<String>, String> {
        match self.scenario.model.clone().or(self.report.dry_run.then(|| sim::MODEL.into())) {
            Some(model) => Ok(vec![model]),
            None => self.served().map_err(|failure| self.refusal.insert(failure).message.clone()),
        }
    }

    fn is_over(&self) -> bool {
        self.fatal.is_some() || self.interrupt.is_raised()
    }

    fn caps(&self) -> Caps {
        self.allowance.left
    }

    fn ends_in_time(&self) -> bool {
        self.current.as_ref().is_none_or(|current| current.ends_in_time)
    }

    fn data(&self) -> Option<Arc<Data>> {
        self.scenario.workload.data.clone()
    }

    fn plan_stages(&mut self, count: u32) {
        self.planned_stages = Some(count);
    }

    fn conclude(&mut self, conclusion: Map<String, Value>) {
        self.report.conclusion = Some(conclusion);
    }

    fn start(&mut self, plan: StagePlan) -> Result<Arc<StageView>, String> {
        self.try_start(plan).map_err(|failure| self.refusal.insert(failure).message.clone())
    }

    fn instruct(&mut self, instruction: Instruction) {
        if let Some(current) = &mut self.current {
            note_load(&instruction, &mut current.load, &current.view);
            let _ = current.running.inbox().send(Input::Instruct(instruction));
        }
    }

    fn wait(&mut self, until: Until) -> bool {
        self.current.as_mut().is_some_and(|current| current.running.wait(until))
    }

    fn finish(&mut self) {
        let Some(Current { running, view, label, model, load, measured, warning, .. }) = self.current.take() else {
            return;
        };
        let Ended { client, allowance, constraints } = running.finish();
        self.samplers.iter().for_each(Samplers::stage_ended);
        self.allowance = allowance;
        self.allowance.pass(view.elapsed_ns());
        self.fatal = self.fatal.take().or(self.allowance.reached.map(|cap| self.capped(cap)));
        match constraints {
            Ok(constraints) => self.constraints.extend(constraints),
            Err(error) => self.fatal = Some(Failure::of_run(error)),
        }
        let mut summary = view.ledger().summary(client);
        summary.warnings.extend(warning);
        if let Some(commonest) = summary.errors.first().filter(|_| summary.stop_reason == REFUSED) {
            let cause = advise(&commonest.fault, &self.target).message;
            self.fatal.get_or_insert(Failure::of_run(format!("the target turned away every request: {cause}")));
        }
        if measured {
            self.remarks.push((summary.warnings.len(), view.remarks.clone()));
            let now_ns = view.elapsed_ns();
            let requirements = self
                .scenario
                .requirements
                .iter()
                .map(|requirement| requirement.check(&view.ledger(), now_ns))
                .collect();
            self.report.stages.push(StageRecord { label, model, load, summary, figures: Map::new(), requirements });
            if let Err(error) = self.save() {
                self.fatal.get_or_insert(Failure::of_run(error));
            }
        }
        self.observer.stage_ended(self.report.stages.last().filter(|_| measured));
    }
}
