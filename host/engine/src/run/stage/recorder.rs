//! Keeps a stage's figures, and the log of its requests.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::Result;
use loadcell_wire::prefetch;

use super::checks::{CheckedSample, Checking};
use crate::interrupt::cancel_stage;
use loadcell_core::metrics::{CheckVerdict, IdealCache, Ledgers, Outcome, Sample};
use loadcell_core::scheduler::{Event, Input, Record};
use loadcell_core::stage_view::StageView;
use loadcell_results::folder::{LoggedRequest, RequestLog};
use loadcell_workload::Tokenizer;

/// A worker that shares a core with the recorder would otherwise send late for a whole batch.
const EVENTS_PER_YIELD: usize = 32;

/// If the log cannot be written or a check fails, the stage is cancelled, and what it has measured
/// still reaches the ledgers.
pub struct Recorder {
    pub view: Arc<StageView>,
    pub log: Result<Option<RequestLog>>,
    pub checking: Option<Checking>,
    pub ideal_cache: IdealCache,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub scheduler: Sender<Input>,
}

impl Recorder {
    pub fn take(&mut self, record: Record) {
        let events = match record {
            Record::Events(events) => events,
            Record::Notice(notice) => return self.view.ledgers().notice(notice),
        };
        // Other threads wrote the samples, so they are not in this core's cache.
        for event in &events {
            if let Event::Ended(sample) = event {
                prefetch::<Sample>(sample);
            }
        }
        for (mut event, count) in events.into_iter().zip(1_usize..) {
            if count.is_multiple_of(EVENTS_PER_YIELD) {
                std::thread::yield_now();
            }
            self.ideal_cache.take(&mut event);
            if let Event::Ended(sample) = &mut event {
                sample.tokenized_output = self.count_output(sample);
            }
            let mut ledgers = self.view.ledgers();
            let met = ledgers.event(&event);
            let Event::Ended(sample) = event else {
                continue;
            };
            match &mut self.checking {
                Some(checking) if ledgers.awaits_checks(&sample.order) => {
                    drop(ledgers);
                    checking.add(*sample);
                }
                _ => add_line(&mut self.log, &ledgers, &sample, met, &[]),
            }
        }
        self.take_checked();
    }

    /// A reply's verdict is counted, and its line is written, once its checks are done.
    pub fn take_checked(&mut self) {
        let Some(checking) = &mut self.checking else {
            return;
        };
        for CheckedSample { sample, verdicts } in checking.take_done() {
            let mut ledgers = self.view.ledgers();
            let met = ledgers.record_checks(&sample, &verdicts);
            add_line(&mut self.log, &ledgers, &sample, met, &verdicts);
        }
        if checking.has_failed() && !self.view.ledgers().whole.halts_escalation() {
            cancel_stage(&self.scheduler, "check-failed");
        }
    }

    /// Counts the tokens of a reply whose server did not.
    fn count_output(&self, sample: &Sample) -> Option<u64> {
        if sample.reply.usage.output_tokens.is_some() || sample.outcome != Outcome::Succeeded {
            return None;
        }
        self.tokenizer.as_ref()?.count(sample.reply.text.as_ref()?)
    }

    /// With `durably`, waits until the lines are on the disk.
    pub fn flush(&mut self, durably: bool) {
        if let Ok(Some(log)) = &mut self.log
            && let Err(error) = log.flush(durably)
        {
            cancel_stage(&self.scheduler, "write-failed");
            self.log = Err(error);
        }
    }

    /// Enters the last verdicts. The ledgers are then complete.
    pub fn close_ledgers(&mut self) {
        if let Some(checking) = &mut self.checking {
            checking.catch_up();
        }
        self.take_checked();
        self.view.ledgers().close();
    }

    pub fn close_log(mut self) -> Result<()> {
        self.flush(true);
        self.log?;
        self.checking.map_or(Ok(()), Checking::into_result)
    }
}

fn add_line(
    log: &mut Result<Option<RequestLog>>,
    ledgers: &Ledgers,
    sample: &Sample,
    met_objectives: Option<bool>,
    checks: &[CheckVerdict],
) {
    if let Ok(Some(log)) = log {
        log.add(LoggedRequest {
            sample,
            met_objectives,
            class: ledgers.class_name(sample.order.class),
            target: ledgers.target_url(sample.order.target),
            tag: ledgers.tag_name(sample.order.tag),
            checks,
        });
    }
}
