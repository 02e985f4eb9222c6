//! The threads of a stage in real time, and the channels between them:
//!
//! ```text
//! profile --------+                  +--> workers
//!                 +--> scheduler <---+
//! constraints ----+        |
//!      ^                   v
//!      +---- ledgers <-- recorder --> requests.jsonl
//!                          ^
//!                          +--> checks
//! ```

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::checks::Checking;
use super::constraints::{CHECK_EVERY_NS, check_constraints};
use super::recorder::Recorder;
use super::running::{Ended, Parts, Running};
use crate::cluster::SharedStage;
use crate::run::observer::Observer;
use loadcell_core::clock::Clock;
use loadcell_core::metrics::{ClientLoad, IdealCache};
use loadcell_core::report::Load;
use loadcell_core::scheduler::{
    Allowance, Command, Input, Instruction, Record, Until, Workers, drive,
};
use loadcell_core::stage_view::StageView;
use loadcell_net::backend::{Job, Threads};
use loadcell_plugin::Constraint;

/// The threads get this long to start and the first connection to open, before the clock does.
const LEAD: Duration = Duration::from_millis(3);
/// The first arrivals are handed out together, and each must be planned and find a connection.
const LEAD_OF_ARRIVALS: Duration = Duration::from_millis(100);
/// The recorder takes what has gathered, which spares the scheduler waking it for each request.
const RECORD_EVERY: Duration = Duration::from_millis(20);
/// Checks may end while no request does.
const LONGEST_LULL: Duration = Duration::from_millis(100);

pub struct RealTime {
    inbox: Sender<Input>,
    scheduler: JoinHandle<(ClientLoad, Allowance)>,
    recorder: JoinHandle<Result<()>>,
    constraints: JoinHandle<Result<Vec<Constraint>>>,
}

/// This task's workers, and those of the run's other tasks.
struct AllWorkers {
    threads: Threads,
    shared: Option<SharedStage>,
}

impl Workers for AllWorkers {
    fn command(&mut self, command: Command) {
        match &mut self.shared {
            Some(shared) => shared.command(command, &mut self.threads),
            None => self.threads.command(command),
        }
    }

    fn flush(&mut self) {
        if let Some(shared) = &mut self.shared {
            shared.flush();
        }
    }
}

impl AllWorkers {
    fn retire(self) -> ClientLoad {
        let own_requests = self.threads.sent_requests();
        let own = self.threads.retire();
        match self.shared {
            Some(shared) => shared.retire(own, own_requests),
            None => own,
        }
    }
}

impl RealTime {
    /// `share` readies the run's other tasks, if it has any, to report to the scheduler's inbox.
    pub fn start(
        parts: Parts,
        job: Job,
        workers: usize,
        load: Load,
        share: impl FnOnce(&Sender<Input>) -> Result<Option<SharedStage>>,
    ) -> Result<Self> {
        let Parts {
            mut scheduler,
            view,
            constraints,
            checker,
            log,
            tokenizer,
            observer,
        } = parts;
        let (inbox, inputs) = channel();
        let (records, recorded) = channel();
        // Nothing is sent on this channel. It disconnects once the ledger is closed.
        let (recording, has_closed) = channel();

        let recorder = Recorder {
            view: view.clone(),
            log: Ok(log),
            ideal_cache: IdealCache::new(view.ledgers().targets.len()),
            checking: checker.map(Checking::on_own_thread).transpose()?,
            tokenizer,
            scheduler: inbox.clone(),
        };
        let recorder = named("recorder").spawn(move || {
            let _held_until_closed = recording;
            record_until_end(recorder, &recorded)
        })?;
        let constraints = named("constraints").spawn({
            let view = view.clone();
            let inbox = inbox.clone();
            move || run_constraints_until_end(constraints, &view, &inbox, &*observer, &has_closed)
        })?;

        let shared = share(&inbox)?;
        let clock = match &shared {
            Some(shared) => shared.clock,
            None if load.streams.is_some() => Clock::starting_in(LEAD),
            None => Clock::starting_in(LEAD_OF_ARRIVALS),
        };
        let threads = Threads::start(workers, job, clock, &inbox)
            .context("its threads do not start; lower --workers")?;
        let mut workers = AllWorkers { threads, shared };
        view.clock.get_or_init(|| clock);
        let scheduler = named("scheduler").spawn(move || {
            let pass_on = move |record| {
                let _ = records.send(record);
            };
            drive(&mut scheduler, clock, &inputs, &mut workers, pass_on);
            (workers.retire(), scheduler.into_allowance())
        })?;
        Ok(Self {
            inbox,
            scheduler,
            recorder,
            constraints,
        })
    }
}

fn named(name: &str) -> Builder {
    Builder::new().name(name.into())
}

fn record_until_end(mut recorder: Recorder, records: &Receiver<Record>) -> Result<()> {
    loop {
        match records.recv_timeout(LONGEST_LULL) {
            Ok(first) => {
                std::thread::sleep(RECORD_EVERY);
                recorder.take(first);
                for record in records.try_iter() {
                    recorder.take(record);
                }
            }
            Err(RecvTimeoutError::Timeout) => recorder.take_checked(),
            Err(RecvTimeoutError::Disconnected) => break,
        }
        recorder.flush(false);
    }
    recorder.close_ledgers();
    recorder.close_log()
}

/// Constraints and observers may be slow, so they have a thread that nothing waits on. The
/// constraints are called once more when the ledger is closed.
fn run_constraints_until_end(
    mut constraints: Vec<Constraint>,
    view: &StageView,
    scheduler: &Sender<Input>,
    observer: &dyn Observer,
    has_closed: &Receiver<()>,
) -> Result<Vec<Constraint>> {
    let interval = Duration::from_nanos(CHECK_EVERY_NS);
    while has_closed.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
        check_constraints(&mut constraints, view, scheduler)?;
        observer.stage_running(view);
    }
    check_constraints(&mut constraints, view, scheduler)?;
    Ok(constraints)
}

fn join<T>(thread: JoinHandle<T>) -> Result<T> {
    thread
        .join()
        .map_err(|_| anyhow!("a thread of loadcell crashed; please report this"))
}

impl Running for RealTime {
    fn inbox(&self) -> &Sender<Input> {
        &self.inbox
    }

    fn wait(&mut self, until: Until) -> bool {
        let (answer, answered) = channel();
        let _ = self.inbox.send(Input::Await(until, answer));
        answered.recv().unwrap_or(false)
    }

    fn finish(self: Box<Self>) -> Ended {
        let _ = self.inbox.send(Input::Instruct(Instruction::PlanComplete));
        let scheduled = join(self.scheduler);
        let recorded = join(self.recorder).flatten();
        let checked = join(self.constraints).flatten();
        let (client, allowance) = scheduled.as_ref().cloned().unwrap_or_default();
        Ended {
            client,
            allowance,
            constraints: scheduled.and(recorded).and(checked),
        }
    }
}
