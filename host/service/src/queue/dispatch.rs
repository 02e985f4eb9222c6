//! The queue's thread, which starts runs, and the calls that add, stop and delete them.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::actions::{Action, SILENT_PUBLISHER, actions};
use super::ending::{ran_out_of_disk, record_end};
use super::runner::run_in_child;
use super::runs::{Interruption, Runs};
use super::survey::survey;
use crate::records::set_state;
use crate::refusal::Refusal;
use crate::resources::Resources;
use crate::store::Draft;
use loadcell_client::api::{Benchmark, State};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// This is longer than a child allows itself for stopping.
const TIME_TO_STOP: Duration = Duration::from_secs(45);

pub struct Queue {
    resources: Arc<Resources>,
    runs: Mutex<Runs>,
    changed: Condvar,
}

impl Queue {
    pub fn start(resources: Arc<Resources>) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self {
            resources,
            runs: Mutex::default(),
            changed: Condvar::new(),
        });
        let own_queue = queue.clone();
        thread::Builder::new()
            .name("queue".into())
            .spawn(move || own_queue.keep_advancing())?;
        Ok(queue)
    }

    /// Adds all of the drafts or none.
    pub fn add(&self, drafts: &[Draft]) -> Result<Vec<Benchmark>, Refusal> {
        let Resources { store, folder, .. } = &*self.resources;
        let created = store.create_benchmarks(drafts, folder)?;
        self.wake();
        Ok(created)
    }

    /// Has the queue look again, because a target may have become free or a benchmark is new.
    pub fn wake(&self) {
        // With the lock held, the queue's thread is sure to be waiting, and cannot miss the signal.
        let _runs = self.runs();
        self.changed.notify_all();
    }

    /// Notes that a benchmark's publisher is alive.
    pub fn hear_from(&self, id: i64) {
        self.runs().hear_from(id);
    }

    /// Returns once no load is being sent for the benchmark, and what it measured is stored.
    pub fn stop(&self, id: i64) -> Result<(), Refusal> {
        let mut runs = self.runs();
        self.begin_to_stop(&mut runs, id, None)?;
        self.changed.notify_all();
        let (_runs, wait) = self
            .changed
            .wait_timeout_while(runs, TIME_TO_STOP, |runs| runs.has_child(id))
            .unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            return Err(Refusal::new(
                503,
                "the run has been told to stop, and has not yet; ask again",
            ));
        }
        Ok(())
    }

    /// Stops the benchmark, and deletes it with its files.
    pub fn delete(&self, id: i64) -> Result<Benchmark, Refusal> {
        self.stop(id)?;
        let deleted = self.resources.store.delete_benchmark(id)?;
        let _ = std::fs::remove_dir_all(self.resources.folder.of::<Benchmark>(id));
        Ok(deleted)
    }

    fn begin_to_stop(
        &self,
        runs: &mut Runs,
        id: i64,
        reason: Option<String>,
    ) -> Result<(), Refusal> {
        let stop = Interruption::Stop(reason);
        if runs.has_child(id) {
            runs.interrupt(id, stop);
        } else if self.resources.store.get::<Benchmark>(id)?.state.is_active() {
            record_end(&self.resources, id, Some(stop), None)?;
        }
        Ok(())
    }

    fn runs(&self) -> MutexGuard<'_, Runs> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A failure is logged once, however long it lasts.
    fn keep_advancing(self: Arc<Self>) {
        let mut runs = self.runs();
        let mut last_failure = None;
        loop {
            let failure = self.advance(&mut runs).err().map(|refusal| refusal.message);
            if let Some(message) = failure.as_ref().filter(|_| failure != last_failure) {
                (self.resources.log)(&format!("The queue is held up: {message}"));
            }
            last_failure = failure;
            (runs, _) = self
                .changed
                .wait_timeout(runs, LOOK_EVERY)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// One action that fails does not keep the others from being tried.
    fn advance(self: &Arc<Self>, runs: &mut Runs) -> Result<(), Refusal> {
        let entries = survey(&self.resources, runs)?;
        let mut outcome = Ok(());
        for (id, action) in actions(&entries, self.resources.policy.max_hold) {
            outcome = outcome.and(self.take(action, id, runs));
        }
        outcome
    }

    fn take(self: &Arc<Self>, action: Action, id: i64, runs: &mut Runs) -> Result<(), Refusal> {
        match action {
            Action::Start => {
                let benchmark = self.move_to(State::Running, "Starting.", id, runs)?;
                runs.add_child(id, self.spawn_runner(benchmark)?);
            }
            Action::Wait(message) => {
                self.move_to(State::Queued, &message, id, runs)?;
            }
            Action::GiveUp => {
                self.move_to(State::Error, SILENT_PUBLISHER, id, runs)?;
            }
            Action::Stop(reason) => self.begin_to_stop(runs, id, Some(reason))?,
            Action::Pause => runs.interrupt(id, Interruption::Pause),
        }
        Ok(())
    }

    fn move_to(
        &self,
        state: State,
        message: &str,
        id: i64,
        runs: &Runs,
    ) -> Result<Benchmark, Refusal> {
        self.resources.store.update_benchmark(id, |benchmark| {
            let was_running_here =
                benchmark.state == State::Running && benchmark.publisher.is_none();
            if was_running_here && !runs.has_had_child(id) {
                benchmark.restarts += 1;
            }
            set_state(benchmark, state, Some(message));
            Ok(())
        })
    }

    /// Gives the writing end of the child's standard input.
    fn spawn_runner(self: &Arc<Self>, benchmark: Benchmark) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let queue = self.clone();
        thread::Builder::new()
            .name("runner".into())
            .spawn(move || queue.run_to_the_end(&benchmark, reader))?;
        Ok(writer)
    }

    fn run_to_the_end(&self, benchmark: &Benchmark, child_input: PipeReader) {
        let id = benchmark.id;
        let failure = run_in_child(&self.resources, benchmark, child_input).err();
        let mut runs = self.runs();
        let mut interruption = runs.remove_child(id);
        if interruption.is_none() && ran_out_of_disk(&self.resources, failure.as_ref()) {
            interruption = Some(Interruption::Pause);
            runs.note_pause(id);
        }
        if let Err(refusal) = record_end(&self.resources, id, interruption, failure) {
            // It is still running in the database, so it is resumed, and then ends again.
            runs.note_pause(id);
            let cause = refusal.message;
            (self.resources.log)(&format!(
                "The end of benchmark {id} cannot be stored: {cause}"
            ));
        }
        self.changed.notify_all();
    }
}
