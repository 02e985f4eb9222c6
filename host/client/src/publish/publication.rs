//! The thread that publishes one run, and when it sends what.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use super::client::{Client, Failure};
use super::ending::Ending;
use super::outbox::Outbox;
use super::uploader::{Published, Uploader};
use crate::api::Spec;
use loadcell_engine::run::Interrupt;
use loadcell_engine::scenario::Destination;
use loadcell_plugin::Log;

const REPORT_EVERY: Duration = Duration::from_secs(1);
const ATTEMPTS_IF_UNREACHABLE: u32 = 3;
/// A service that answers may be restarting behind a proxy, or have a full disk for a while.
const ATTEMPTS_IF_REFUSED: u32 = 30;

/// A run that is being published.
pub struct Publication {
    pub outbox: Arc<Outbox>,
    ending: Sender<Ending>,
    thread: std::io::Result<JoinHandle<Result<Published, String>>>,
}

impl Publication {
    /// Creates the benchmark that `spec` describes, under the destination's target, and keeps it up to
    /// date. If someone stops it at the service, `interrupt` is raised.
    pub fn begin(
        destination: &Destination,
        spec: Spec,
        interrupt: Arc<Interrupt>,
        warn: Log,
    ) -> Self {
        let outbox = Arc::<Outbox>::default();
        let (ending, ended) = channel();
        let publish = {
            let destination = destination.clone();
            let outbox = outbox.clone();
            move || {
                let client = Client::new(destination).map_err(|error| format!("{error:#}"))?;
                let mut uploader = Uploader::new(client, spec, outbox);
                let ending = report_until_the_end(&mut uploader, &ended, &interrupt, &warn)
                    .ok_or("the run never ended")?;
                finish_with_retries(&mut uploader, &ending)
                    .inspect_err(|failure| uploader.give_up(failure))
                    .map_err(|failure| failure.message)
            }
        };
        let thread = std::thread::Builder::new()
            .name("publisher".into())
            .spawn(publish);
        Self {
            outbox,
            ending,
            thread,
        }
    }

    /// Waits for the upload. An error is the reason why the benchmark is not complete there.
    pub fn end(self, ending: Ending) -> Result<Published, String> {
        let _ = self.ending.send(ending);
        self.thread
            .map_err(|error| error.to_string())?
            .join()
            .unwrap_or_else(|_| Err("the publisher crashed".into()))
    }
}

/// Gives `None` if the publication is dropped without an ending.
fn report_until_the_end(
    uploader: &mut Uploader,
    ended: &Receiver<Ending>,
    interrupt: &Interrupt,
    warn: &Log,
) -> Option<Ending> {
    let mut has_warned = false;
    loop {
        match uploader.send_news() {
            Ok(()) => {}
            Err(failure) if failure.is_conflict() && uploader.has_benchmark() => {
                if !interrupt.is_raised() {
                    warn("The run has been stopped at the service.");
                }
                interrupt.raise();
            }
            Err(_) if has_warned => {}
            Err(failure) => {
                warn(&format!(
                    "warning: cannot publish ({}). The run goes on.",
                    failure.message
                ));
                has_warned = true;
            }
        }
        match ended.recv_timeout(REPORT_EVERY) {
            Ok(ending) => return Some(ending),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return None,
        }
    }
}

fn finish_with_retries(uploader: &mut Uploader, ending: &Ending) -> Result<Published, Failure> {
    let may_pass = |failure: &Failure, attempt| {
        failure.is_transient && (failure.is_refusal() || attempt < ATTEMPTS_IF_UNREACHABLE)
    };
    for attempt in 1..ATTEMPTS_IF_REFUSED {
        match uploader.finish(ending) {
            Err(failure) if may_pass(&failure, attempt) => std::thread::sleep(REPORT_EVERY),
            outcome => return outcome,
        }
    }
    uploader.finish(ending)
}
