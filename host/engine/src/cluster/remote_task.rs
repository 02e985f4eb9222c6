//! One follower, as the leader sees it.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::Result;

use super::link::Link;
use super::messages::{Hello, ToFollower, ToLeader};
use super::offset::{Offset, RoundTrip, Stamp, estimate};
use crate::interrupt::{Interrupt, cancel_stage};
use loadcell_core::clock::Clock;
use loadcell_core::metrics::{Outcome, Sample, TASK_LOST};
use loadcell_core::request::Order;
use loadcell_core::scheduler::{Command, Event, Input};
use loadcell_core::text::printable;

const PINGS: usize = 16;

pub struct RemoteTask {
    pub rank: u32,
    pub host: String,
    outbox: Sender<ToFollower>,
    answers: Mutex<Receiver<ToLeader>>,
    tracker: Arc<Mutex<OrderTracker>>,
}

impl RemoteTask {
    /// Also gives the thread that writes to the task, which ends after the task is dropped.
    pub fn new(
        hello: Hello,
        link: Link,
        interrupt: Arc<Interrupt>,
    ) -> Result<(Self, JoinHandle<()>)> {
        let rank = hello.rank;
        let host = printable(&hello.host, 100);
        let name = format!("task {rank} on {host}");
        let tracker = Arc::<Mutex<OrderTracker>>::default();
        let (answer, answers) = channel();
        let (outbox, writer) = link.spawn({
            let tracker = tracker.clone();
            move |message| match message {
                Ok(ToLeader::Events(events)) => lock(&tracker).pass_on(events),
                Ok(ToLeader::Interrupted) => interrupt.raise(),
                Ok(other) => {
                    let _ = answer.send(other);
                }
                Err(cause) => {
                    let mut tracker = lock(&tracker);
                    tracker.loss = Some(format!("{name} was lost: {cause}"));
                    tracker.end_orders_if_lost();
                }
            }
        })?;
        let task = Self {
            rank,
            host,
            outbox,
            answers: Mutex::new(answers),
            tracker,
        };
        Ok((task, writer))
    }

    /// Says how the task was lost, if it was.
    pub fn loss(&self) -> Option<String> {
        lock(&self.tracker).loss.clone()
    }

    /// From now on, the task's events go to this scheduler.
    pub fn enter_stage(&self, scheduler: Sender<Input>, clock: Clock) {
        lock(&self.tracker).stage = Some(Stage {
            scheduler,
            clock,
            sent_requests: 0,
        });
    }

    /// Says how many requests the task sent in the stage.
    pub fn leave_stage(&self) -> u64 {
        let stage = lock(&self.tracker).stage.take();
        stage.map_or(0, |stage| stage.sent_requests)
    }

    /// Has the task carry out these commands. If the task is lost, their orders end at once.
    pub fn give(&self, commands: Vec<Command>) {
        let mut tracker = lock(&self.tracker);
        for command in &commands {
            if let Command::Send(order) = *command {
                let unsent = OpenOrder {
                    order,
                    sent_ns: None,
                };
                tracker.open.insert(order.id, unsent);
            }
        }
        tracker.end_orders_if_lost();
        self.tell(ToFollower::Commands(commands));
    }

    /// A broken link is not reported here, since the thread that reads from it finds that too.
    pub fn tell(&self, message: ToFollower) {
        let _ = self.outbox.send(message);
    }

    /// Gives `None` if the task is lost.
    pub fn ask(&self, question: ToFollower) -> Option<ToLeader> {
        self.outbox.send(question).ok()?;
        self.next_answer()
    }

    pub fn next_answer(&self) -> Option<ToLeader> {
        lock(&self.answers).recv().ok()
    }

    /// Measures how far the task's clocks are from the leader's. Gives `None` if the task is lost.
    pub fn clock_offset(&self, epoch: Instant) -> Option<Offset> {
        let mut round_trips = Vec::with_capacity(PINGS);
        for _ in 0..PINGS {
            let asked = Stamp::now(epoch);
            let ToLeader::Pong(answered) = self.ask(ToFollower::Ping)? else {
                return None;
            };
            round_trips.push(RoundTrip {
                asked,
                answered,
                heard: Stamp::now(epoch),
            });
        }
        Some(estimate(&round_trips))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Knows which orders a task still owes, so that the scheduler does not wait for those of a lost task.
/// The scheduler's thread and the link's reader share it.
#[derive(Default)]
struct OrderTracker {
    stage: Option<Stage>,
    /// The orders that have not ended, by their ids.
    open: HashMap<u64, OpenOrder>,
    loss: Option<String>,
}

struct Stage {
    scheduler: Sender<Input>,
    clock: Clock,
    sent_requests: u64,
}

struct OpenOrder {
    order: Order,
    sent_ns: Option<u64>,
}

impl OrderTracker {
    fn pass_on(&mut self, events: Vec<Event>) {
        for event in &events {
            match event {
                Event::Sent { order, at_ns } => {
                    let sent = OpenOrder {
                        order: *order,
                        sent_ns: Some(*at_ns),
                    };
                    self.open.insert(order.id, sent);
                }
                Event::Built { .. }
                | Event::FirstOutput { .. }
                | Event::OutputGoesOn { .. }
                | Event::Chunks(_) => {}
                Event::Ended(sample) => {
                    self.open.remove(&sample.order.id);
                }
                Event::Withdrawn(order) => {
                    self.open.remove(&order.id);
                }
            }
        }
        if let Some(stage) = &mut self.stage {
            let is_send = |event: &&Event| matches!(event, Event::Sent { .. });
            stage.sent_requests += events.iter().filter(is_send).count() as u64;
            let _ = stage.scheduler.send(Input::Events(events));
        }
    }

    /// If the task is lost, cancels the stage and ends the task's orders for it.
    fn end_orders_if_lost(&mut self) {
        let (Some(stage), Some(_)) = (&self.stage, &self.loss) else {
            return;
        };
        let events = self
            .open
            .drain()
            .map(|(_, open)| open.abandon(&stage.clock))
            .collect();
        cancel_stage(&stage.scheduler, TASK_LOST);
        let _ = stage.scheduler.send(Input::Events(events));
    }
}

impl OpenOrder {
    fn abandon(self, clock: &Clock) -> Event {
        match self.sent_ns {
            Some(_) => Event::Ended(Box::new(Sample {
                sent_ns: self.sent_ns,
                ..Sample::unsent(self.order, Outcome::CutOff, clock.now_ns())
            })),
            None => Event::Withdrawn(self.order),
        }
    }
}
