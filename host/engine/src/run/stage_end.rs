//! The end of a stage: whether it counts, and its place in the report.

use loadcell_net::backend::reach;
use loadcell_wire::FaultKind;
use serde_json::Map;

use super::active_run::{ActiveRun, CurrentStage, StageRemarks};
use super::outcome::Failure;
use super::preflight::advise;
use super::stage::{Heading, REFUSED, Running};
use loadcell_core::metrics::{ClientLoad, ErrorCount, TASK_LOST, Warning};
use loadcell_core::report::StageRecord;
use loadcell_core::stage_view::StageView;
use loadcell_plumbing::http::block_on;

/// The stop reason by which a profile says that the target no longer serves a load that it should.
const TARGET_LOST: &str = "target-lost";

/// Why a stage stopped, read from its ledger at one moment.
struct Stop {
    reason: Option<String>,
    /// The commonest comes first.
    errors: Vec<ErrorCount>,
    halts_escalation: bool,
}

impl Stop {
    fn of(view: &StageView) -> Self {
        let ledger = &view.ledgers().whole;
        Self {
            errors: ledger.errors_by_count(),
            reason: ledger.stop_reason(),
            halts_escalation: ledger.halts_escalation(),
        }
    }

    fn is_because(&self, reason: &str) -> bool {
        self.reason.as_deref() == Some(reason)
    }
}

/// A task or the target went away during a stage, whose figures then say nothing about the load.
struct Loss {
    code: &'static str,
    cause: String,
}

impl Loss {
    fn warning(&self) -> Warning {
        Warning {
            code: self.code.into(),
            message: format!(
                "The stage is invalid, since {}. Once that is mended, `loadcell resume` runs it again.",
                self.cause
            ),
        }
    }
}

impl ActiveRun {
    /// Waits for the running stage to end, commits it if it is whole, and saves the report.
    pub fn finish_stage(&mut self) {
        let Some(CurrentStage {
            running,
            view,
            mut heading,
            ..
        }) = self.state.current.take()
        else {
            return;
        };
        let client = self.await_end(running, &view);
        self.observer.stage_running(&view);
        let stop = Stop::of(&view);
        self.fail_if_refused(&stop);
        if let Some(loss) = self.loss(&stop) {
            heading.warning = Some(loss.warning());
            self.state.fatal = Some(Failure::of_run(loss.cause));
        }

        // An interrupt that came too late to halt the stage has left it whole.
        let was_interrupted = stop.halts_escalation && self.interrupt.is_raised();
        let is_whole = self.state.fatal.is_none() && !was_interrupted;
        let committed = if is_whole {
            self.commit_stage(&heading, &view, &client)
        } else {
            Ok(())
        };
        let is_measured = heading.measured;
        self.enter_in_report(heading, &view, client, is_whole);
        if let Err(error) = self.save_if_due().and(committed) {
            let failure = Failure::of_run(format!("{error:#}. Make room on that disk"));
            self.state.fatal.get_or_insert(failure);
        }
        self.observer
            .stage_ended(self.report.stages.last().filter(|_| is_measured));
    }

    /// Takes back the allowance and the constraints that the stage had.
    fn await_end(&mut self, running: Box<dyn Running>, view: &StageView) -> ClientLoad {
        let ended = running.finish();
        if let Some(samplers) = &self.state.samplers {
            samplers.stage_ended();
        }
        self.allowance = ended.allowance;
        self.allowance.pass(view.elapsed_ns());
        if let Some(cap) = self.allowance.reached {
            let failure = self.capped(cap);
            self.state.fatal.get_or_insert(failure);
        }
        match ended.constraints {
            Ok(constraints) => self.constraints.extend(constraints),
            Err(error) => self.state.fatal = Some(Failure::of_run(error)),
        }
        ended.client
    }

    fn fail_if_refused(&mut self, stop: &Stop) {
        if stop.is_because(REFUSED)
            && let Some(commonest) = stop.errors.first()
        {
            let cause = advise(&commonest.fault, self.targets.first()).message;
            let failure = Failure::of_run(format!("the target turned away every request: {cause}"));
            self.state.fatal.get_or_insert(failure);
        }
    }

    fn loss(&self, stop: &Stop) -> Option<Loss> {
        if let Some(followers) = &self.followers
            && let Some(cause) = followers.loss()
        {
            return Some(Loss {
                code: TASK_LOST,
                cause,
            });
        }
        if self.state.fatal.is_some() {
            return None;
        }
        let cause = self.why_target_is_gone(stop)?;
        Some(Loss {
            code: TARGET_LOST,
            cause: format!("the target went away: {}", cause.trim_end_matches('.')),
        })
    }

    fn why_target_is_gone(&self, stop: &Stop) -> Option<String> {
        let failed_to_connect = stop
            .errors
            .iter()
            .any(|error| error.fault.kind == FaultKind::Connect);
        if failed_to_connect && let Some(cause) = self.why_no_target_is_reached() {
            return Some(cause);
        }
        if !stop.is_because(TARGET_LOST) {
            return None;
        }
        Some(match stop.errors.first() {
            Some(commonest) => commonest.fault.to_string(),
            None => "it no longer answers".into(),
        })
    }

    /// A replica that has died costs only its own requests, as long as another is left.
    fn why_no_target_is_reached(&self) -> Option<String> {
        let mut first_cause = None;
        for target in &self.targets.all {
            let fault = block_on(reach(target)).ok()?.err()?;
            first_cause.get_or_insert_with(|| advise(&fault, target).message);
        }
        first_cause
    }

    /// Puts an ended stage in the report, if it is measured.
    pub fn enter_in_report(
        &mut self,
        heading: Heading,
        view: &StageView,
        client: ClientLoad,
        complete: bool,
    ) {
        if !heading.measured {
            return;
        }
        let now_ns = view.elapsed_ns();
        let ledgers = view.ledgers();
        let (mut summary, mut breakdown) = ledgers.summaries(&client);
        ledgers.add_percentiles(&mut summary, &mut breakdown, &self.scenario.percentiles);
        summary.warnings.extend(heading.warning);
        self.state.may_be_busy = summary.has_cut_any;
        self.state.remarks.push(StageRemarks {
            host_warnings: summary.warnings.clone(),
            from_plugins: view.remarks.clone(),
        });
        let requirements = self
            .scenario
            .requirements
            .iter()
            .flat_map(|bound| bound.check(&ledgers, now_ns))
            .collect();
        self.report.stages.push(StageRecord {
            label: heading.label,
            model: heading.model,
            load: heading.load,
            repeat: self.state.repeat,
            complete,
            summary,
            breakdown,
            figures: Map::new(),
            requirements,
        });
    }
}
