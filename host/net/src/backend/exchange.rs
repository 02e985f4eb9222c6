//! One request, from its planned time to the end of its reply. This is the measured path.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use loadcell_wire::{Fault, FaultKind, Flow, Part};
use tokio::time::{timeout, timeout_at};

use super::faults::cleaned;
use super::target::Target;
use super::timer::FineTimer;
use super::transport::{Channel, Encoded, Transport};
use super::trip::Trip;
use loadcell_core::clock::Clock;
use loadcell_core::metrics::{Outcome, Sample};
use loadcell_core::request::Order;
use loadcell_core::scheduler::Event;

/// A status other than 2xx has said enough, so its explanation is not worth a long wait.
const REFUSAL_BODY_TIMEOUT: Duration = Duration::from_secs(1);
/// A machine that has vanished refuses nothing, and the other replicas should not wait minutes for its load.
const REPLICA_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Sends one thread's requests to the targets.
pub struct Client<T> {
    targets: Vec<Arc<Target>>,
    /// One for each target.
    transports: Vec<T>,
    clock: Clock,
    timer: FineTimer,
    /// Whether any reply has had more output since this was last taken.
    pub has_new_output: Cell<bool>,
}

/// Whether a channel's connection has served a request before.
#[derive(Clone, Copy, PartialEq)]
enum Age {
    New,
    Reused,
}

impl<T: Transport> Client<T> {
    pub fn new(targets: &[Arc<Target>], clock: Clock) -> io::Result<Self> {
        Ok(Self {
            targets: targets.to_vec(),
            transports: targets.iter().cloned().map(T::new).collect(),
            clock,
            timer: FineTimer::new()?,
            has_new_output: Cell::default(),
        })
    }

    pub fn transport(&self, order: &Order) -> &T {
        &self.transports[order.target.index()]
    }

    fn target(&self, order: &Order) -> &Target {
        &self.targets[order.target.index()]
    }

    /// Carries out a request, with no retry and no redirect, and gives its channel unless that is
    /// spoiled. Cancelling it drops the channel.
    pub async fn exchange(
        &self,
        trip: &RefCell<Trip>,
        request: Encoded<T>,
        tell: impl Fn(Event),
    ) -> (Sample, Option<T::Channel>) {
        let deadline = self.deadline(&trip.borrow().order);
        // The channel lives outside the future, so that it outlasts the reading.
        let mut channel = None;
        let reading = timeout_at(
            deadline.into(),
            self.send_and_read(&mut channel, trip, request, &tell),
        )
        .await
        .unwrap_or_else(|_| self.run_out_of_time(&mut trip.borrow_mut()));
        let mut channel = channel.filter(|_| matches!(reading, Ok(None | Some(Flow::Done))));
        let ended_ns = match &mut channel {
            Some(channel) => self.clock.ns_at(channel.last_arrival()),
            None => self.clock.now_ns(),
        };
        let sample = self.conclude(&mut trip.borrow_mut(), reading, ended_ns);
        (sample, channel)
    }

    /// When the user gives up, if that comes before the timeout.
    fn end_of_patience(&self, order: &Order) -> Option<Instant> {
        let patience = Duration::from_nanos(order.patience.time_ns?);
        let end = self.clock.instant_at(order.planned_ns) + patience;
        (end < self.end_of_timeout(order)).then_some(end)
    }

    fn end_of_timeout(&self, order: &Order) -> Instant {
        self.clock.instant_at(order.released_ns) + self.target(order).timeout
    }

    fn deadline(&self, order: &Order) -> Instant {
        self.end_of_patience(order)
            .unwrap_or_else(|| self.end_of_timeout(order))
    }

    fn run_out_of_time(&self, trip: &mut Trip) -> Result<Option<Flow>, Fault> {
        if self.end_of_patience(&trip.order).is_some() {
            return Ok(Some(Flow::Cancelled));
        }
        let limit = humantime::format_duration(self.target(&trip.order).timeout);
        Err(Fault::new(
            FaultKind::Timeout,
            format!("no complete reply within the --timeout of {limit}"),
        ))
    }

    /// Makes the sample, with no secret left in the server's words.
    fn conclude(
        &self,
        trip: &mut Trip,
        reading: Result<Option<Flow>, Fault>,
        ended_ns: u64,
    ) -> Sample {
        let secrets = &self.target(&trip.order).secrets;
        let outcome = trip
            .judge(reading)
            .unwrap_or_else(|fault| Outcome::Failed(cleaned(fault, secrets)));
        let mut sample = trip.end(outcome, ended_ns);
        if let Some(reason) = &mut sample.reply.finish_reason {
            *reason = secrets.clean(reason);
        }
        sample
    }

    /// Futures that are over before the first token, or that are rare, are boxed here. That keeps
    /// the future which each token wakes small.
    async fn send_and_read(
        &self,
        used: &mut Option<T::Channel>,
        trip: &RefCell<Trip>,
        mut request: Encoded<T>,
        tell: &impl Fn(Event),
    ) -> Result<Option<Flow>, Fault> {
        let (channel, age) = Box::pin(self.get_ready(trip)).await?;
        let mut channel = used.insert(channel);
        let mut resends_left = T::MAX_RESENDS + u32::from(age == Age::Reused);
        loop {
            let sent_ns = self.clock.ns_at(channel.write(&request).await);
            trip.borrow_mut().note_sent(sent_ns, tell);
            trip.borrow_mut().connecting_ns += channel.queued_for().as_nanos() as u64;
            // A long prompt or an image holds memory only while it may have to be sent again.
            if resends_left == 0 {
                request = Default::default();
            }
            let take = |part: Part, arrived| {
                let mut trip = trip.borrow_mut();
                let earlier_signs = trip.signs_of_output();
                let flow = trip.take(part, self.clock.ns_at(arrived), tell);
                if trip.signs_of_output() > earlier_signs {
                    self.has_new_output.set(true);
                }
                flow
            };
            let free_and_take = |part: Part, arrived| {
                if matches!(part, Part::Head(_)) {
                    request = Default::default();
                }
                take(part, arrived)
            };
            let reading = channel
                .read(|| trip.borrow().awaits_first_token(), free_and_take)
                .await;
            if trip.borrow().was_refused() {
                let _ = Box::pin(timeout(REFUSAL_BODY_TIMEOUT, channel.read(|| false, take))).await;
            }
            if resends_left == 0 || !channel.died_unread() {
                return reading?.transpose();
            }
            // The server never took the request up, so it goes out on another connection.
            trip.borrow_mut().connecting_ns += self.clock.now_ns().saturating_sub(sent_ns);
            trip.borrow_mut().reconnected = true;
            *used = None;
            resends_left -= 1;
            channel = used.insert(Box::pin(self.connect(trip)).await?);
        }
    }

    /// Waits for the request's planned time, and finds it a channel in the meantime.
    async fn get_ready(&self, trip: &RefCell<Trip>) -> Result<(T::Channel, Age), Fault> {
        let planned = self.clock.instant_at(trip.borrow().order.planned_ns);
        let (timed, found) =
            tokio::join!(biased; self.timer.until(planned), self.find_channel(trip));
        timed.map_err(|error| Fault::new(FaultKind::Client, error.to_string()))?;
        found
    }

    async fn find_channel(&self, trip: &RefCell<Trip>) -> Result<(T::Channel, Age), Fault> {
        let transport = self.transport(&trip.borrow().order);
        if let Some(channel) = transport.reuse(|| trip.borrow_mut().reconnected = true) {
            return Ok((channel, Age::Reused));
        }
        Ok((Box::pin(self.connect(trip)).await?, Age::New))
    }

    async fn connect(&self, trip: &RefCell<Trip>) -> Result<T::Channel, Fault> {
        let began_ns = self.clock.now_ns().max(trip.borrow().order.released_ns);
        let transport = self.transport(&trip.borrow().order);
        let channel = if self.targets.len() > 1 {
            let connecting = timeout(REPLICA_CONNECT_TIMEOUT, transport.connect());
            connecting.await.unwrap_or_else(|_| Err(no_connection()))?
        } else {
            transport.connect().await?
        };
        trip.borrow_mut().connecting_ns += self.clock.now_ns().saturating_sub(began_ns);
        Ok(channel)
    }
}

fn no_connection() -> Fault {
    let limit_s = REPLICA_CONNECT_TIMEOUT.as_secs();
    Fault::new(
        FaultKind::Connect,
        format!("no connection within {limit_s} s"),
    )
}
