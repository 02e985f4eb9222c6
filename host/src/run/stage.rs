//! The threads of one stage, and the channels between them:
//!
//! ```text
//! profile ----+                  +--> workers
//!             +--> scheduler <---+
//! warden -----+        |
//!    ^                 v
//!    +--- ledger <-- recorder --> requests.jsonl
//! ```

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::Observer;
use crate::backend::{Job, Threads};
use crate::metrics::{ClientLoad, Outcome};
use crate::plugin::{Constraint, StageView};
use crate::report::RequestLog;
use crate::scheduler::{Ending, Event, Input, Instruction, Record, Scheduler, Until, drive};
use crate::workload::Tokenizer;

/// Time for the threads to start and the first connection to open, before the clock does.
const LEAD: Duration = Duration::from_millis(3);
const CHECK_EVERY: Duration = Duration::from_millis(100);
/// The recorder takes what has gathered, which spares the scheduler waking it for each request.
const RECORD_EVERY: Duration = Duration::from_millis(10);

/// The stop reason of a stage whose every request the target turned away.
pub const REFUSED: &str = "target-refused";

/// All that a stage needs to run.
pub struct Parts {
    pub scheduler: Scheduler,
    pub job: Job,
    pub workers: usize,
    pub view: Arc<StageView>,
    pub constraints: Vec<Constraint>,
    pub log: Option<RequestLog>,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub observer: Arc<dyn Observer>,
}

pub struct Running {
    pub inbox: Sender<Input>,
    scheduler: JoinHandle<ClientLoad>,
    recorder: JoinHandle<Result<()>>,
    warden: JoinHandle<Result<Vec<Constraint>>>,
}

pub fn cancel(scheduler: &Sender<Input>, reason: &str) {
    let _ = scheduler.send(Input::Instruct(Instruction::Stop { ending: Ending::new(reason, true), cancel: true }));
}

impl Running {
    pub fn start(parts: Parts) -> Result<Self> {
        let Parts { scheduler, job, workers, view, constraints, log, tokenizer, observer } = parts;
        let ((inbox, inputs), (records, recorded), (recording, has_closed)) = (channel(), channel(), channel::<()>());
        let named = |name: &str| Builder::new().name(name.into());
        let recorder = {
            let (view, inbox) = (view.clone(), inbox.clone());
            named("recorder").spawn(move || {
                let _held_until_closed = recording;
                record(&recorded, &view, log, tokenizer.as_deref(), &inbox)
            })?
        };
        let warden = {
            let (view, inbox) = (view.clone(), inbox.clone());
            named("warden").spawn(move || {
                watch(constraints, &view, &*observer, &inbox, &has_closed)
                    .inspect_err(|_| cancel(&inbox, "constraint-failed"))
            })?
        };
        let (mut threads, clock) = Threads::start(workers, job, LEAD, &inbox)?;
        view.clock.get_or_init(|| clock);
        let scheduler = named("scheduler").spawn(move || {
            drive(scheduler, clock, &inputs, &mut threads, move |record| drop(records.send(record)));
            threads.retire()
        })?;
        Ok(Self { inbox, scheduler, recorder, warden })
    }

    pub fn wait(&self, until: Until) -> bool {
        let (answer, answered) = channel();
        let _ = self.inbox.send(Input::Await(until, answer));
        answered.recv().unwrap_or(false)
    }

    /// Waits for the stage's end. The constraints come back unless something failed.
    pub fn finish(self) -> (ClientLoad, Result<Vec<Constraint>>) {
        let _ = self.inbox.send(Input::Instruct(Instruction::PlanComplete));
        let crashed = |_| anyhow!("a thread of loadcell crashed; please report this");
        let (client, recorded, constraints) = (self.scheduler.join(), self.recorder.join(), self.warden.join());
        let load = client.as_ref().copied().unwrap_or_default();
        (
            load,
            client
                .map_err(crashed)
                .and(recorded.map_err(crashed).flatten())
                .and(constraints.map_err(crashed).flatten()),
        )
    }
}

/// Keeps the figures and the log. If the log cannot be written, the stage is cancelled, and what
/// it has measured still reaches the ledger.
fn record(
    recorded: &Receiver<Record>,
    view: &StageView,
    log: Option<RequestLog>,
    tokenizer: Option<&Tokenizer>,
    scheduler: &Sender<Input>,
) -> Result<()> {
    let mut log = Ok(log);
    let flush = |log: Result<Option<RequestLog>>, durably| {
        let Some(mut log) = log? else { return Ok(None) };
        log.flush(durably).map(|()| Some(log)).inspect_err(|_| cancel(scheduler, "write-failed"))
    };
    while let Ok(first) = recorded.recv() {
        std::thread::sleep(RECORD_EVERY);
        for record in [first].into_iter().chain(recorded.try_iter()) {
            let events = match record {
                Record::Events(events) => events,
                Record::Notice(notice) => {
                    view.ledger().notice(notice);
                    continue;
                }
            };
            for mut event in events {
                if let Event::Ended(sample) = &mut event {
                    let uncounted = sample.reply.usage.output_tokens.is_none() && sample.outcome == Outcome::Succeeded;
                    let text = sample.reply.text.take().filter(|_| uncounted);
                    sample.tokenized_output = tokenizer.zip(text).and_then(|(tokenizer, text)| tokenizer.count(&text));
                    log.iter_mut().flatten().for_each(|log| log.add(sample));
                }
                view.ledger().event(&event);
            }
        }
        log = flush(log, false);
    }
    view.ledger().close();
    flush(log, true).map(drop)
}

/// Calls the constraints, on a thread of their own, until the ledger has closed.
fn watch(
    mut constraints: Vec<Constraint>,
    view: &StageView,
    observer: &dyn Observer,
    scheduler: &Sender<Input>,
    has_closed: &Receiver<()>,
) -> Result<Vec<Constraint>> {
    loop {
        let is_over = has_closed.recv_timeout(CHECK_EVERY) != Err(RecvTimeoutError::Timeout);
        for constraint in &mut constraints {
            if let Some(stop) = constraint.check()? {
                view.ledger().halt_if(stop.ending.halts_escalation);
                let _ = scheduler.send(Input::Instruct(Instruction::Stop { ending: stop.ending, cancel: stop.cancel }));
            }
        }
        if is_over {
            return Ok(constraints);
        }
        if view.ledger().is_refused() {
            cancel(scheduler, REFUSED);
        }
        observer.stage_running(view);
    }
}
