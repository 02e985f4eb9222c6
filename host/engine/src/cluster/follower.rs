//! A task other than the first: it sends the requests that the leader orders.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use super::link::{Link, MAX_SILENCE};
use super::meeting::{Directions, find_leader, patiently};
use super::messages::{Hello, ToFollower, ToLeader};
use super::offset::Stamp;
use crate::interrupt::Interrupt;
use crate::role::{Role, Venue};
use crate::scenario::{Recipe, Scenario};
use loadcell_core::clock::Clock;
use loadcell_core::scheduler::{Input, Workers};
use loadcell_net::backend::Threads;
use loadcell_net::telemetry::host_name;
use loadcell_plumbing::address::parse_url;

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// This task's link to the leader of its run.
pub struct Follower {
    epoch: Instant,
    leader: Sender<ToLeader>,
    orders: Receiver<Result<ToFollower, String>>,
}

/// This task's part in a running stage.
struct Stage {
    threads: Threads,
    /// Passes the workers' events on to the leader.
    relay: JoinHandle<()>,
}

impl Follower {
    /// Waits for the leader to listen, and introduces this task to it.
    pub fn join(role: &Role, scenario: &Scenario, interrupt: &Interrupt) -> Result<Self> {
        let epoch = Instant::now();
        let fingerprint = serde_json::to_string(&scenario.fingerprint())?;
        let (stream, secret) = patiently(role, interrupt, || connect(&role.venue))
            .with_context(|| format!("task {} cannot reach task 0", role.rank))?;
        let mut link = Link::to_leader(stream, &secret)
            .with_context(|| format!("task {} cannot join task 0", role.rank))?;
        link.send(&Hello {
            rank: role.rank,
            host: host_name(),
            fingerprint,
        })?;
        let (inbox, orders) = channel();
        let (leader, _writer) = link.spawn(move |order| {
            let _ = inbox.send(order);
        })?;
        Ok(Self {
            epoch,
            leader,
            orders,
        })
    }

    /// Returns when the leader says that the run is over. After an error, requests may still be in
    /// flight until the process ends. An interrupt asks the leader to end the run in good order.
    pub fn follow(&self, scenario: &Scenario, interrupt: &Interrupt) -> Result<()> {
        let mut stage = None;
        let mut has_asked_to_end = false;
        loop {
            if !has_asked_to_end && interrupt.is_raised() {
                self.answer(ToLeader::Interrupted);
                has_asked_to_end = true;
            }
            let order = match self.orders.recv_timeout(LOOK_EVERY) {
                Ok(order) => order,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => bail!("task 0 was lost, so this task stops"),
            };
            let order =
                order.map_err(|cause| anyhow!("task 0 was lost ({cause}), so this task stops"))?;
            match order {
                ToFollower::Ping => self.answer(ToLeader::Pong(Stamp::now(self.epoch))),
                ToFollower::Begin {
                    recipe,
                    urls,
                    origin_ns,
                } => match self.begin(scenario, &recipe, &urls, origin_ns) {
                    Ok(begun) => {
                        stage = Some(begun);
                        self.answer(ToLeader::Ready(Ok(())));
                    }
                    Err(error) => self.answer(ToLeader::Ready(Err(format!("{error:#}")))),
                },
                ToFollower::Commands(commands) => {
                    if let Some(stage) = &mut stage {
                        for command in commands {
                            stage.threads.command(command);
                        }
                    }
                }
                ToFollower::End => {
                    if let Some(stage) = stage.take() {
                        let load = stage.threads.retire();
                        let _ = stage.relay.join();
                        self.answer(ToLeader::Ended(load));
                    }
                }
                ToFollower::Farewell => return Ok(()),
            }
        }
    }

    /// A broken link is not reported here, since it also shows among the orders.
    fn answer(&self, message: ToLeader) {
        let _ = self.leader.send(message);
    }

    fn begin(
        &self,
        scenario: &Scenario,
        recipe: &Recipe,
        urls: &[String],
        origin_ns: u64,
    ) -> Result<Stage> {
        let urls: Result<Vec<_>, _> = urls.iter().map(|url| parse_url(url)).collect();
        let targets = scenario.targets_at(&urls.map_err(anyhow::Error::msg)?)?;
        let job = scenario.job(&targets, recipe)?;
        let (events, inputs) = channel();
        let clock = Clock::starting_at(self.epoch + Duration::from_nanos(origin_ns));
        let threads = Threads::start(scenario.workers, job, clock, &events)?;
        let leader = self.leader.clone();
        let relay = std::thread::Builder::new()
            .name("relay".into())
            .spawn(move || {
                while let Ok(Input::Events(events)) = inputs.recv() {
                    let _ = leader.send(ToLeader::Events(events));
                }
            })?;
        Ok(Stage { threads, relay })
    }
}

/// Gives the connection, and the secret that goes with it.
fn connect(venue: &Venue) -> io::Result<(TcpStream, String)> {
    let Directions { address, secret } = find_leader(venue)?;
    let stream = address
        .to_socket_addrs()?
        .map(|place| TcpStream::connect_timeout(&place, MAX_SILENCE))
        .reduce(Result::or)
        .unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()))
        .map_err(|error| io::Error::other(format!("{address}: {error}")))?;
    Ok((stream, secret))
}
