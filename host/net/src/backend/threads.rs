//! Worker threads. Each has its own runtime and sockets, and shares no lock with any other thread
//! while tokens flow.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::http1::Http1;
use super::http2::Http2;
use super::job::Job;
use super::status::{NAP, WorkerStatus};
use super::transport::Transport;
use super::version::HttpVersion;
use super::worker::Worker;
use loadcell_core::clock::Clock;
use loadcell_core::metrics::ClientLoad;
use loadcell_core::scheduler::{Command, Input, Workers};

/// The workers of one stage. Their connections end with it, so no stage inherits another's.
pub struct Threads(Vec<Thread>);

struct Thread {
    commands: UnboundedSender<Command>,
    status: Arc<WorkerStatus>,
    handle: JoinHandle<Option<ClientLoad>>,
}

/// What every thread of a stage starts from.
#[derive(Clone)]
struct Setup {
    job: Arc<Job>,
    clock: Clock,
    scheduler: mpsc::Sender<Input>,
    /// Each thread says here, once, whether it could start.
    ready: mpsc::Sender<io::Result<()>>,
}

impl Threads {
    /// Returns when all are ready.
    pub fn start(
        count: usize,
        job: Job,
        clock: Clock,
        scheduler: &mpsc::Sender<Input>,
    ) -> io::Result<Self> {
        let spawn = match job.targets[0].http_version() {
            HttpVersion::Http1 => Thread::spawn::<Http1>,
            HttpVersion::Http2 => Thread::spawn::<Http2>,
        };
        let (ready, readiness) = mpsc::channel();
        let setup = Setup {
            job: Arc::new(job),
            clock,
            scheduler: scheduler.clone(),
            ready,
        };
        let threads = (0..count)
            .map(|index| spawn(index, setup.clone()))
            .collect::<io::Result<_>>()?;
        for started in readiness.iter().take(count) {
            started?;
        }
        Ok(Self(threads))
    }

    pub fn sent_requests(&self) -> u64 {
        let of_thread = |thread: &Thread| thread.status.all_sends.load(Relaxed) as u64;
        self.0.iter().map(of_thread).sum()
    }

    /// Ends the threads, and says how hard the worst off had it.
    pub fn retire(self) -> ClientLoad {
        // A thread ends when its sender is dropped, so all of those go before any thread is waited for.
        let handles: Vec<_> = self.0.into_iter().map(|thread| thread.handle).collect();
        let mut worst = ClientLoad::default();
        for handle in handles {
            if let Ok(Some(load)) = handle.join() {
                worst.include(&load);
            }
        }
        worst
    }
}

impl Workers for Threads {
    fn command(&mut self, command: Command) {
        if !matches!(command, Command::Send(_)) {
            for thread in &self.0 {
                let _ = thread.commands.send(command);
            }
            return;
        }
        // In a closed loop the least loaded is the one that just ended a request, and has its connection.
        let least_loaded = self
            .0
            .iter()
            .min_by_key(|thread| thread.status.open_orders.load(Relaxed));
        if let Some(thread) = least_loaded {
            thread.status.open_orders.fetch_add(1, Relaxed);
            let _ = thread.commands.send(command);
        }
    }
}

impl Thread {
    fn spawn<T: Transport>(index: usize, setup: Setup) -> io::Result<Self> {
        let (commands, inbox) = unbounded_channel();
        let status = Arc::<WorkerStatus>::default();
        let own_status = status.clone();
        let run = move || match work::<T>(&setup, own_status, inbox) {
            Ok(load) => Some(load),
            Err(error) => {
                let _ = setup.ready.send(Err(error));
                None
            }
        };
        let handle = std::thread::Builder::new()
            .name(format!("worker-{index}"))
            .spawn(run)?;
        Ok(Self {
            commands,
            status,
            handle,
        })
    }
}

/// Fails only before the worker is ready.
fn work<T: Transport>(
    setup: &Setup,
    status: Arc<WorkerStatus>,
    inbox: UnboundedReceiver<Command>,
) -> io::Result<ClientLoad> {
    let shares_sockets = setup.job.targets[0].http_version() == HttpVersion::Http2;
    runtime(status.clone(), shares_sockets)?.block_on(async {
        let worker = Worker::<T>::new(
            setup.job.clone(),
            setup.clock,
            setup.scheduler.clone(),
            status,
        )?;
        let _ = setup.ready.send(Ok(()));
        Ok(worker.serve(inbox).await)
    })
}

/// A worker whose replies share sockets never naps, since the kernel would merge their packets
/// under one time.
fn runtime(status: Arc<WorkerStatus>, shares_sockets: bool) -> io::Result<LocalRuntime> {
    let nap = move || {
        if cfg!(target_os = "linux") && !shares_sockets && status.is_worth_a_nap() {
            std::thread::sleep(NAP);
        }
    };
    Builder::new_current_thread()
        .enable_all()
        .on_thread_park(nap)
        .build_local(LocalOptions::default())
}
