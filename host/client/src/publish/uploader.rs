//! Keeps one benchmark at the service in step with a run.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::{Client, Failure};
use super::ending::Ending;
use super::outbox::Outbox;
use super::progress::RunProgress;
use crate::api::{MAX_MESSAGE_CHARS, Publisher, Spec, State, StateChange, numbered_name};
use loadcell_core::text::printable;
use loadcell_results::folder::{LOGS, REPORT, TUNING};

/// Progress is sent this often even if it has not changed, so that the service knows that the run is alive.
const HEARTBEAT_EVERY: Duration = Duration::from_secs(10);
const MAX_NAMES_TRIED: u32 = 1000;

/// A benchmark that the service has all of.
pub struct Published {
    pub id: i64,
    /// Its page, followed by any remarks on what the service did not take.
    pub address: String,
}

pub struct Uploader {
    client: Client,
    spec: Spec,
    outbox: Arc<Outbox>,
    benchmark_id: Option<i64>,
    last_sent: Option<(RunProgress, Instant)>,
}

impl Uploader {
    pub fn new(client: Client, spec: Spec, outbox: Arc<Outbox>) -> Self {
        Self {
            client,
            spec,
            outbox,
            benchmark_id: None,
            last_sent: None,
        }
    }

    pub fn has_benchmark(&self) -> bool {
        self.benchmark_id.is_some()
    }

    /// Sends the new lines of the log, and the progress if it is due.
    pub fn send_news(&mut self) -> Result<(), Failure> {
        self.send_log()?;
        let progress = self.outbox.latest_progress();
        let is_due = self
            .last_sent
            .as_ref()
            .is_none_or(|(sent, sent_at)| *sent != progress || sent_at.elapsed() > HEARTBEAT_EVERY);
        if is_due {
            let id = self.benchmark_id()?;
            let change = StateChange {
                state: State::Running,
                progress: progress.progress,
                message: Some(progress.message.clone()),
            };
            self.client.set_state(id, &change)?;
            self.last_sent = Some((progress, Instant::now()));
        }
        Ok(())
    }

    /// Sends all that is left. The state goes last, so that whoever waits for it finds the rest.
    pub fn finish(&mut self, ending: &Ending) -> Result<Published, Failure> {
        self.send_log()?;
        let id = self.benchmark_id()?;
        if let Some(record) = &ending.tuning {
            self.client.upload_file(id, TUNING, record)?;
        }
        let remarks = match &ending.folder {
            Some(folder) => self.send_results(id, folder)?,
            None => String::new(),
        };
        let change = StateChange {
            state: ending.state,
            progress: None,
            message: Some(printable(&ending.message, MAX_MESSAGE_CHARS)),
        };
        // A conflict means that the benchmark has already been stopped at the service.
        if let Err(failure) = self.client.set_state(id, &change)
            && !failure.is_conflict()
        {
            return Err(failure);
        }
        let url = &self.client.destination.url;
        let address = format!("{url}/#/benchmarks/{id}{remarks}");
        Ok(Published { id, address })
    }

    /// Ends a benchmark whose results were refused, which would otherwise hold its target.
    pub fn give_up(&self, failure: &Failure) {
        let Some(id) = self.benchmark_id.filter(|_| failure.is_refusal()) else {
            return;
        };
        let change = StateChange {
            state: State::Error,
            progress: None,
            message: Some(format!("Its results were not stored: {}", failure.message)),
        };
        // The service gives it up by itself if this fails too.
        let _ = self.client.set_state(id, &change);
    }

    /// Creates the benchmark if that has not succeeded yet, since the service may come up late.
    fn benchmark_id(&mut self) -> Result<i64, Failure> {
        let id = match self.benchmark_id {
            Some(id) => id,
            None => self.create_benchmark()?,
        };
        self.benchmark_id = Some(id);
        Ok(id)
    }

    /// A name that is taken gets a number.
    fn create_benchmark(&self) -> Result<i64, Failure> {
        let mut spec = Spec {
            target: self.client.destination.target.clone(),
            publisher: Some(Publisher {
                host: loadcell_net::telemetry::host_name(),
            }),
            ..self.spec.clone()
        };
        for number in 1..=MAX_NAMES_TRIED {
            spec.name = numbered_name(&self.spec.name, number);
            match self.client.create_benchmark(&spec) {
                Ok(benchmark) => return Ok(benchmark.id),
                Err(failure) if failure.is_conflict() => {}
                Err(failure) => return Err(failure),
            }
        }
        Err(Failure::local(
            "the name is taken; give another with --publish-name",
        ))
    }

    fn send_log(&mut self) -> Result<(), Failure> {
        let log = self.outbox.unsent_log();
        let bytes = log.len();
        if bytes == 0 {
            return Ok(());
        }
        let sent = self
            .benchmark_id()
            .and_then(|id| self.client.append_log(id, log));
        // A full log must not keep the results out.
        if let Err(failure) = sent
            && !failure.is_too_large()
            && !failure.is_out_of_room()
        {
            return Err(failure);
        }
        self.outbox.mark_log_sent(bytes);
        Ok(())
    }

    /// Gives remarks on what the service did not take as it was asked to.
    fn send_results(&self, id: i64, folder: &Path) -> Result<String, Failure> {
        let mut remarks = String::new();
        let benchmark = self.client.upload_report(id, &folder.join(REPORT))?;
        let has_target = benchmark.is_some_and(|benchmark| benchmark.target.is_some());
        if self.client.destination.target.is_some() && !has_target {
            remarks += " (under no target, since it did not measure that one and its models alone)";
        }
        for name in LOGS {
            let path = folder.join(name);
            if !path.exists() {
                continue;
            }
            match self.client.upload_file(id, name, &path) {
                Ok(()) => {}
                Err(failure) if failure.is_too_large() => {
                    remarks += &format!(" (without {name}, which is too large)");
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(remarks)
    }
}
