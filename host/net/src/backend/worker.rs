//! The loop of one worker thread: it takes orders, runs their exchanges, and reports what happened.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use loadcell_wire::{Fault, FaultKind};
use nix::time::{ClockId, clock_gettime};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{AbortHandle, spawn_local};

use super::exchange::Client;
use super::freezes::Freezes;
use super::job::Job;
use super::prefetching::Prefetching;
use super::status::{TICK, WorkerStatus};
use super::transport::{Encoded, Transport};
use super::trip::Trip;
use loadcell_core::clock::{Clock, NS_PER_MS};
use loadcell_core::metrics::{ChunkPool, ClientLoad, Outcome, Sample};
use loadcell_core::request::Order;
use loadcell_core::scheduler::{Command, Event, Input};
use loadcell_workload::Request;

/// Pooled chunks are sent on this often, or sooner if there are so many that counting them would
/// hold the worker up.
const DRAIN_POOL_EVERY_NS: u64 = 250 * NS_PER_MS;
const MAX_POOLED_GAPS: usize = 16_384;
const LAUNCHES_PER_YIELD: usize = 8;
const LONG_STALL: Duration = Duration::from_millis(50);
/// Without a pause, a closed loop would dial a dead server tens of thousands of times a second.
const PAUSE_AFTER_NO_CONNECTION: Duration = Duration::from_millis(50);

/// A request whose exchange is running.
struct Flight {
    trip: Rc<RefCell<Trip>>,
    task: AbortHandle,
}

pub struct Worker<T: Transport> {
    job: Arc<Job>,
    client: Client<T>,
    /// By class and then by target, each made when it is first needed.
    heads: Vec<OnceCell<Result<T::Head, Fault>>>,
    clock: Clock,
    flights: RefCell<HashMap<u64, Flight>>,
    outbox: RefCell<Vec<Event>>,
    sends_at_last_tick: Cell<usize>,
    pool: RefCell<ChunkPool>,
    pool_drained_ns: Cell<u64>,
    freezes: RefCell<Freezes>,
    scheduler: mpsc::Sender<Input>,
    status: Arc<WorkerStatus>,
}

impl<T: Transport> Worker<T> {
    /// Must be called inside the thread's runtime.
    pub fn new(
        job: Arc<Job>,
        clock: Clock,
        scheduler: mpsc::Sender<Input>,
        status: Arc<WorkerStatus>,
    ) -> io::Result<Rc<Self>> {
        let heads = job.classes.len() * job.targets.len();
        Ok(Rc::new(Self {
            client: Client::new(&job.targets, clock)?,
            heads: (0..heads).map(|_| OnceCell::new()).collect(),
            job,
            clock,
            flights: RefCell::default(),
            outbox: RefCell::default(),
            sends_at_last_tick: Cell::default(),
            pool: RefCell::default(),
            pool_drained_ns: Cell::default(),
            freezes: RefCell::default(),
            scheduler,
            status,
        }))
    }

    /// Works until the inbox is closed.
    pub async fn serve(self: Rc<Self>, mut inbox: UnboundedReceiver<Command>) -> ClientLoad {
        let mut load = ClientLoad {
            workers: 1,
            ..ClientLoad::default()
        };
        let began = Instant::now();
        let mut launched = 0usize;
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                due = ticks.tick() => self.tick(due.elapsed(), &mut load),
                command = inbox.recv() => match command {
                    Some(Command::Send(order)) => {
                        self.launch(order);
                        // A burst of thousands must not keep the first replies waiting behind it.
                        launched += 1;
                        if launched.is_multiple_of(LAUNCHES_PER_YIELD) {
                            tokio::task::yield_now().await;
                        }
                    }
                    Some(Command::Measure { from_ns, until_ns }) => {
                        self.pool.borrow_mut().set_window(from_ns..until_ns);
                    }
                    Some(Command::Withdraw) => self.give_up(|trip| trip.sent_ns.is_none()),
                    Some(Command::Cancel) => self.give_up(|_| true),
                    None => break,
                },
            }
        }
        let on_cpu = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)
            .map(Duration::from)
            .unwrap_or_default();
        ClientLoad {
            busiest_worker_share: on_cpu.div_duration_f64(began.elapsed()).min(1.0),
            ..load
        }
    }

    /// `stall` is how late the tick came.
    fn tick(&self, stall: Duration, load: &mut ClientLoad) {
        load.longest_stall_ms = load.longest_stall_ms.max(stall.as_secs_f64() * 1000.0);
        if stall > LONG_STALL {
            load.stalled_s += stall.as_secs_f64();
        }
        self.freezes.borrow_mut().note_awake(self.clock.now_ns());
        let all_sends = self.status.all_sends.load(Relaxed);
        let recent_sends = all_sends - self.sends_at_last_tick.replace(all_sends);
        self.status.recent_sends.store(recent_sends, Relaxed);
        self.tell_of_output();
        if self.clock.now_ns() >= self.pool_drained_ns.get() + DRAIN_POOL_EVERY_NS {
            self.drain_pool();
        }
        self.flush();
    }

    fn launch(self: &Rc<Self>, order: Order) {
        self.status
            .keeps_deadlines
            .fetch_or(order.planned_ns > self.clock.now_ns(), Relaxed);
        let (request, encoded) = match self.build(&order) {
            Ok(built) => built,
            Err(fault) => {
                let sample = Sample::unsent(order, Outcome::Failed(fault), self.clock.now_ns());
                self.settle(Event::Ended(Box::new(sample)));
                return;
            }
        };
        let asked = request.asked;
        self.outbox.borrow_mut().extend(request.built_event(&order));
        let continued = asked.is_built_on().then(|| Box::new(request));
        let trip = Rc::new(RefCell::new(self.job.trip(order, asked)));
        let exchange = self.clone().run_exchange(trip.clone(), encoded, continued);
        let task = spawn_local(Prefetching::new(trip.clone(), exchange)).abort_handle();
        self.flights
            .borrow_mut()
            .insert(order.id, Flight { trip, task });
    }

    fn build(&self, order: &Order) -> Result<(Request, Encoded<T>), Fault> {
        let place = order.class.index() * self.job.targets.len() + order.target.index();
        let make_head = || self.client.transport(order).head(self.job.call(order));
        let head = self.heads[place].get_or_init(make_head);
        let head = head.as_ref().map_err(Fault::clone)?;
        let request = self.job.script(order).request(order)?;
        let encoded = self.job.encode::<T>(order, &request, head);
        Ok((request, encoded))
    }

    /// `continued` is the request, if its session's next turn is built on it.
    async fn run_exchange(
        self: Rc<Self>,
        trip: Rc<RefCell<Trip>>,
        encoded: Encoded<T>,
        continued: Option<Box<Request>>,
    ) {
        let tell = |event| {
            if let Event::Sent { .. } = event {
                self.status.all_sends.fetch_add(1, Relaxed);
            }
            self.outbox.borrow_mut().push(event);
        };
        let (sample, channel) = self.client.exchange(&trip, encoded, tell).await;
        let mut sample = Box::new(sample);
        let transport = self.client.transport(&sample.order);
        let is_awaited = sample.may_release_another();
        if let Some(request) = continued {
            let script = self.job.script(&sample.order);
            script.remember(*request, &mut sample);
        }
        self.flights.borrow_mut().remove(&sample.order.id);
        if sample.order.holds_slot && got_no_connection(&sample) {
            tokio::time::sleep(PAUSE_AFTER_NO_CONNECTION).await;
        }
        self.settle(Event::Ended(sample));
        if is_awaited || self.flights.borrow().is_empty() {
            self.flush();
        }
        if let Some(channel) = channel {
            transport.release(channel).await;
        }
    }

    fn give_up(&self, chosen: impl Fn(&Trip) -> bool) {
        let now_ns = self.clock.now_ns();
        let given_up: Vec<_> = self
            .flights
            .borrow_mut()
            .extract_if(|_, flight| chosen(&flight.trip.borrow()))
            .collect();
        for (_, flight) in given_up {
            flight.task.abort();
            let mut trip = flight.trip.borrow_mut();
            self.settle(match trip.sent_ns {
                Some(_) => Event::Ended(Box::new(trip.end(Outcome::CutOff, now_ns))),
                None => Event::Withdrawn(trip.order),
            });
        }
        self.flush();
    }

    fn settle(&self, mut last_event: Event) {
        if let Event::Ended(sample) = &mut last_event {
            // After a freeze, replies may be read before the timer ticks.
            let mut freezes = self.freezes.borrow_mut();
            freezes.note_awake(self.clock.now_ns());
            sample.frozen_ns = freezes.disturbance_ns(sample);
            self.hide_echoed_keys(sample);
            self.pool.borrow_mut().take_from(sample);
        }
        self.status.open_orders.fetch_sub(1, Relaxed);
        self.outbox.borrow_mut().push(last_event);
        if self.flights.borrow().is_empty() || self.pool.borrow().held_gaps() > MAX_POOLED_GAPS {
            self.drain_pool();
        }
    }

    fn drain_pool(&self) {
        self.pool_drained_ns.set(self.clock.now_ns());
        let mut pool = self.pool.borrow_mut();
        let events = pool.drain().map(|chunks| Event::Chunks(Box::new(chunks)));
        self.outbox.borrow_mut().extend(events);
    }

    /// A kept reply goes to the log and to checks, which others than the key's owner may read.
    fn hide_echoed_keys(&self, sample: &mut Sample) {
        let keys = &self.job.call(&sample.order).keys;
        if sample.reply.texts().any(|text| keys.are_in(text)) {
            sample.reply.edit_texts(|text| keys.hide(text));
        }
    }

    fn tell_of_output(&self) {
        if self.client.has_new_output.take() {
            let at_ns = self.clock.now_ns();
            self.outbox.borrow_mut().push(Event::OutputGoesOn { at_ns });
        }
    }

    fn flush(&self) {
        let mut outbox = self.outbox.borrow_mut();
        if !outbox.is_empty() {
            // The outbox keeps its room, so it does not grow anew after each flush.
            let events = outbox.split_off(0);
            let _ = self.scheduler.send(Input::Events(events));
        }
    }
}

fn got_no_connection(sample: &Sample) -> bool {
    match &sample.outcome {
        Outcome::Failed(fault) => matches!(fault.kind, FaultKind::Connect | FaultKind::Client),
        _ => false,
    }
}
