//! The state machine of one stage.

use std::collections::HashSet;
use std::ops::Range;

use super::caps::{Allowance, Cap};
use super::dispatcher::Dispatcher;
use super::instruction::{Arrival, Instruction};
use super::lane::earliest;
use super::load::{Deadlines, Due, Load};
use super::rules::Rules;
use crate::clock::{NS_PER_MS, NS_PER_S};
use crate::event::{Command, Ending, Event, Notice};
use crate::request::{Order, Phase};
use crate::sample::{Outcome, Sample};

/// An arrival goes to its worker between these times ahead, so that the worker can connect first
/// and keep the deadline on its own timer. The range lets one wake-up serve several arrivals.
const MIN_LEAD_NS: u64 = 20 * NS_PER_MS;
const MAX_LEAD_NS: u64 = 40 * NS_PER_MS;

const MAX_DEFAULT_DRAIN_NS: u64 = 30 * NS_PER_S;
const MAX_PATIENCE_NS: u64 = 120 * NS_PER_S;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Sending,
    /// The last measured request has left; unmeasured ones keep up the load for it.
    Cooling {
        until_ns: u64,
    },
    Draining,
    Cancelled,
}

/// Decides when each of a stage's requests leaves, and when the stage ends.
pub struct Scheduler {
    rules: Rules,
    window_ns: Range<u64>,
    state: State,
    load: Load,
    dispatcher: Dispatcher,
    plan_complete: bool,
    /// The orders that were not of a fixed load.
    profile_orders: u64,
    /// Of the profile's first orders, those that have not ended. Kept only where sessions are capped.
    first_wave: HashSet<u64>,
    measured: u64,
    /// Orders with a worker, by phase.
    in_flight: [u64; 3],
    /// Set when a time limit or a plugin stops the stage, instead of it running out of requests.
    cut_short: bool,
    /// When it was first cut short.
    sent_until_ns: Option<u64>,
    drain_until_ns: Option<u64>,
    /// Cutting off every request would leave nothing measured, so a first success is given longer.
    patient_until_ns: u64,
    has_success: bool,
    commands: Vec<Command>,
    notices: Vec<Notice>,
}

impl Scheduler {
    pub fn new(rules: Rules) -> Self {
        Self {
            load: Load::new(&rules),
            dispatcher: Dispatcher::new(&rules.mix),
            window_ns: rules.window_start_ns()..rules.window_end_ns(),
            rules,
            state: State::Sending,
            plan_complete: false,
            profile_orders: 0,
            first_wave: HashSet::new(),
            measured: 0,
            in_flight: [0; 3],
            cut_short: false,
            sent_until_ns: None,
            drain_until_ns: None,
            patient_until_ns: 0,
            has_success: false,
            commands: Vec::new(),
            notices: Vec::new(),
        }
    }

    pub fn instruct(&mut self, now_ns: u64, instruction: Instruction) {
        match instruction {
            Instruction::SetStreams {
                class,
                streams,
                at_ns,
            } => self.load.set_streams(class, streams, at_ns.max(now_ns)),
            Instruction::Schedule(_)
            | Instruction::ScheduleRows(_)
            | Instruction::ScheduleSessions(_)
                if !self.is_sending() => {}
            Instruction::Schedule(arrivals) => self.plan(now_ns, arrivals),
            Instruction::ScheduleRows(rows) => {
                let arrivals = self.load.arrivals_among(rows);
                self.plan(now_ns, arrivals);
            }
            Instruction::ScheduleSessions(sessions) => self.load.add_sessions(sessions),
            Instruction::PlanComplete => self.plan_complete = true,
            Instruction::Stop { ending, cancel } => self.stop(now_ns, ending, cancel),
        }
    }

    /// Takes what the workers have told.
    pub fn take_events(&mut self, events: &[Event], now_ns: u64) {
        for event in events {
            match event {
                Event::Ended(sample) => self.ended(sample),
                Event::Withdrawn(order) => self.release(order, now_ns, false),
                Event::FirstOutput { order, .. } => {
                    self.dispatcher.router.answered(order);
                    continue;
                }
                Event::Built { .. }
                | Event::Sent { .. }
                | Event::OutputGoesOn { .. }
                | Event::Chunks(_) => continue,
            }
            self.advance(now_ns);
        }
    }

    fn ended(&mut self, sample: &Sample) {
        self.load.plan_sequel(sample);
        self.dispatcher.router.ended(sample);
        let succeeded = sample.outcome == Outcome::Succeeded;
        self.release(&sample.order, sample.ended_ns, succeeded);
    }

    /// An order has ended or was withdrawn.
    pub(super) fn release(&mut self, order: &Order, at_ns: u64, succeeded: bool) {
        self.has_success |= succeeded && order.phase == Phase::Measured;
        self.in_flight[order.phase as usize] -= 1;
        if order.phase == Phase::Warmup {
            self.first_wave.remove(&order.id);
        }
        self.load.release(order, at_ns);
        self.dispatcher.router.release(order);
    }

    /// Does all that is due. Call it after each other call, and at [`Self::wake_at_ns`].
    pub fn advance(&mut self, now_ns: u64) {
        self.apply_time_limits(now_ns);
        self.load.update_streams(now_ns);
        if matches!(self.state, State::Cooling { .. }) && self.is_drained(now_ns) {
            self.state = State::Draining;
        }
        if self.is_sending() {
            self.load.update_plays(now_ns);
        }
        while let Some(due) = self.take_due(now_ns) {
            self.send(now_ns, due);
        }
        if self.state == State::Sending
            && self.plan_complete
            && self.load.profile_has_nothing_planned()
        {
            self.run_out(now_ns, Ending::new("plan-complete", false), State::Draining);
        }
        if let State::Cooling { until_ns } = self.state
            && (now_ns >= until_ns || self.awaited() == 0)
        {
            self.state = State::Draining;
        }
        if self.state == State::Draining && self.is_drained(now_ns) {
            self.state = State::Cancelled;
            self.commands.push(Command::Cancel);
        }
        if self.is_done() {
            self.load
                .cut_off_plays(self.sent_until_ns.unwrap_or(now_ns));
        }
    }

    /// When something next falls due, if no input comes first.
    pub fn wake_at_ns(&self) -> Option<u64> {
        let duration_ns = self.rules.duration_ns.value().filter(|_| !self.cut_short);
        match self.state {
            State::Sending => earliest([duration_ns, self.next_load_ns()]),
            State::Cooling { until_ns } => {
                let end_ns =
                    earliest([self.cancel_at_ns(), Some(until_ns)]).filter(|&ns| ns < u64::MAX);
                earliest([duration_ns, self.next_load_ns(), end_ns])
            }
            State::Draining => earliest([duration_ns, self.cancel_at_ns()]),
            State::Cancelled => None,
        }
    }

    pub fn take_commands(&mut self) -> impl Iterator<Item = Command> {
        self.commands.drain(..)
    }

    pub fn take_notices(&mut self) -> impl Iterator<Item = Notice> {
        self.notices.drain(..).chain(self.load.take_notices())
    }

    pub(super) fn window_ns(&self) -> &Range<u64> {
        &self.window_ns
    }

    pub fn is_sending(&self) -> bool {
        matches!(self.state, State::Sending | State::Cooling { .. })
    }

    pub(super) fn has_whole_plan(&self) -> bool {
        self.plan_complete
    }

    pub(crate) fn has_room(&self) -> bool {
        self.load.has_room()
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Cancelled && self.total_in_flight() == 0
    }

    pub fn into_allowance(self) -> Allowance {
        self.rules.allowance
    }

    /// When the load next changes, or the user's cap on the duration ends it.
    fn next_load_ns(&self) -> Option<u64> {
        let arrival_ns = self
            .load
            .next_planned_ns(self.deadlines())
            .map(|planned_ns| planned_ns.saturating_sub(self.lead_ns(MIN_LEAD_NS)));
        let cap_ns = Some(self.rules.allowance.left.duration_ns).filter(|&ns| ns < u64::MAX);
        earliest([self.load.next_change_ns(), arrival_ns, cap_ns])
    }

    /// Applies the stage's own duration, and then the user's cap on that of the run.
    fn apply_time_limits(&mut self, now_ns: u64) {
        if !self.cut_short
            && let Some(ending) = self.rules.duration_ns.reached_by(now_ns)
        {
            self.cut(now_ns, ending);
            if self.rules.drain_ns.is_none() {
                let patience_ns = if self.rules.target_has_served {
                    u64::MAX
                } else {
                    3 * now_ns
                };
                self.patient_until_ns = now_ns + patience_ns.min(MAX_PATIENCE_NS);
            }
        }
        if self.is_sending() && now_ns >= self.rules.allowance.left.duration_ns {
            self.reach_cap(now_ns, Cap::Duration);
        }
    }

    /// Whether the stage has no request left to wait for, or no time left to wait.
    fn is_drained(&self, now_ns: u64) -> bool {
        self.awaited() == 0 || self.cancel_at_ns().is_some_and(|at_ns| now_ns >= at_ns)
    }

    fn stop(&mut self, now_ns: u64, ending: Ending, cancel: bool) {
        self.close_window(now_ns);
        self.cut(now_ns, ending);
        if cancel {
            self.drain_until_ns = Some(now_ns);
            self.patient_until_ns = 0;
        } else {
            self.commands.push(Command::Withdraw);
        }
    }

    fn close_window(&mut self, at_ns: u64) {
        self.window_ns.end = self.window_ns.end.min(at_ns);
        self.notices.push(Notice::WindowClosed { at_ns });
    }

    fn reach_cap(&mut self, at_ns: u64, cap: Cap) {
        self.rules.allowance.reached = Some(cap);
        self.rules.holds_load = false;
        self.close_window(at_ns);
        self.cut(at_ns, Ending::new(cap.name(), true));
    }

    fn plan(&mut self, now_ns: u64, arrivals: Vec<Arrival>) {
        let overdue = arrivals.partition_point(|arrival| arrival.at_ns + MIN_LEAD_NS < now_ns);
        if overdue > 0 && self.load.next_arrival_ns().is_none() {
            self.notices.push(Notice::Starved(overdue as u64));
        }
        self.load.add_arrivals(arrivals);
    }

    fn cancel_at_ns(&self) -> Option<u64> {
        self.drain_until_ns.map(|until_ns| {
            if self.has_success {
                until_ns
            } else {
                until_ns.max(self.patient_until_ns)
            }
        })
    }

    fn total_in_flight(&self) -> u64 {
        self.in_flight.iter().sum()
    }

    /// The requests that the stage's end waits for.
    fn awaited(&self) -> u64 {
        let warmup = if self.cut_short {
            0
        } else {
            self.in_flight[Phase::Warmup as usize]
        };
        self.in_flight[Phase::Measured as usize] + warmup
    }

    /// Orders that have yet to leave must not count against the user's cap on concurrency. So once the
    /// workers hold that many, an arrival waits for its own time, by which all before it have left.
    fn lead_ns(&self, usual_ns: u64) -> u64 {
        if self.total_in_flight() < self.rules.allowance.left.concurrency {
            usual_ns
        } else {
            0
        }
    }

    /// No request is planned past the stage's duration. Fixed classes go on past it while the load is held.
    fn deadlines(&self) -> Deadlines {
        let limit_ns = self.rules.duration_ns.value().unwrap_or(u64::MAX);
        let is_held = self.rules.holds_load && self.state != State::Sending;
        Deadlines {
            of_profile_ns: limit_ns,
            of_held_load_ns: if is_held { u64::MAX } else { limit_ns },
        }
    }

    /// An idle stream of a closed loop goes before any planned arrival.
    fn take_due(&mut self, now_ns: u64) -> Option<Due> {
        if !self.is_sending() {
            return None;
        }
        // The horizon moves in steps, so that arrivals go out in batches however often this is called.
        let step_began_ns = now_ns - now_ns % (MAX_LEAD_NS - MIN_LEAD_NS);
        let until_ns = now_ns.max(step_began_ns + self.lead_ns(MAX_LEAD_NS));
        let deadlines = self.deadlines();
        self.load
            .take_for_idle_stream(now_ns)
            .or_else(|| self.load.take_planned(until_ns, deadlines))
    }

    fn send(&mut self, now_ns: u64, due: Due) {
        let leaves_ns = due.planned_ns.max(now_ns);
        let in_flight = self.total_in_flight();
        if let Err(cap) = self.rules.allowance.spend(leaves_ns, in_flight) {
            self.reach_cap(leaves_ns, cap);
            return;
        }
        let phase = self.phase_at(leaves_ns, due.is_fixed);
        // From half the cap on, ends are told at once, so that the count is true when the cap is reached.
        let is_near_cap = in_flight + 1 >= self.rules.allowance.left.concurrency / 2;
        let is_counted = is_near_cap || self.dispatcher.router.counts_in_flight();
        let order = Order {
            phase,
            planned_ns: due.planned_ns,
            released_ns: due.released_ns,
            holds_slot: due.holds_slot || is_counted,
            lane: due.lane,
            ends_plan: due.ends_plan,
            ..self.dispatcher.next_order(due.turn, due.overrides, now_ns)
        };
        self.commands.push(Command::Send(order));
        self.load.occupy(&order);
        let is_among_first = !due.is_fixed && self.profile_orders < self.rules.warmup_requests;
        if is_among_first && self.rules.session_cap.is_some() {
            self.first_wave.insert(order.id);
        }
        self.profile_orders += u64::from(!due.is_fixed);
        self.in_flight[phase as usize] += 1;
        if phase == Phase::Measured {
            self.count_measured(leaves_ns);
        }
    }

    /// The phase of the next request, if it leaves at this time.
    fn phase_at(&self, leaves_ns: u64, is_fixed: bool) -> Phase {
        // In a warm-up of so many requests, fixed classes stay until the profile's first measured request.
        let is_among_first = if is_fixed {
            self.rules.warmup_requests > 0 && self.measured == 0
        } else {
            // Sessions open with long, cold prompts, behind which their next turns would queue.
            self.profile_orders < self.rules.warmup_requests || !self.first_wave.is_empty()
        };
        if self.state != State::Sending {
            Phase::Cooldown
        } else if leaves_ns < self.rules.warmup_ns || is_among_first {
            Phase::Warmup
        } else if leaves_ns < self.rules.window_end_ns() {
            Phase::Measured
        } else {
            Phase::Cooldown
        }
    }

    /// The first measured request may open the window, and the last one ends the sending.
    fn count_measured(&mut self, leaves_ns: u64) {
        self.measured += 1;
        if self.measured == 1 && self.rules.warmup_requests > 0 {
            self.window_ns.start = leaves_ns;
            self.notices.push(Notice::WindowOpened { at_ns: leaves_ns });
        }
        let Some(ending) = self.rules.requests.reached_by(self.measured) else {
            return;
        };
        if let Some(at_ns) = self.load.next_arrival_ns() {
            self.notices.push(Notice::PlannedUntil { at_ns });
        }
        let until_ns = if self.rules.holds_load {
            u64::MAX
        } else {
            leaves_ns + self.rules.cooldown_ns
        };
        let next = if until_ns > leaves_ns {
            State::Cooling { until_ns }
        } else {
            State::Draining
        };
        self.run_out(leaves_ns, ending, next);
    }

    /// The stage has sent all it was to measure. Each request may take until its own timeout.
    fn run_out(&mut self, at_ns: u64, ending: Ending, next: State) {
        self.notices.push(Notice::SendingStopped { ending, at_ns });
        self.drain_until_ns = self
            .rules
            .drain_ns
            .map(|drain_ns| at_ns + self.rules.cooldown_ns + drain_ns);
        self.state = next;
    }

    /// Stops the sending before the stage has run out of requests.
    fn cut(&mut self, now_ns: u64, ending: Ending) {
        if self.state == State::Sending {
            self.abandon_plan(now_ns);
        }
        self.notices.push(Notice::SendingStopped {
            ending,
            at_ns: now_ns,
        });
        let duration_ns = self.rules.duration_ns.value().unwrap_or(u64::MAX);
        let drain_ns = self
            .rules
            .drain_ns
            .unwrap_or(duration_ns.min(MAX_DEFAULT_DRAIN_NS));
        self.drain_until_ns = earliest([self.drain_until_ns, Some(now_ns + drain_ns)]);
        self.cut_short = true;
        self.sent_until_ns.get_or_insert(now_ns);
        if self.is_sending() {
            self.state = if self.rules.holds_load {
                State::Cooling { until_ns: u64::MAX }
            } else {
                State::Draining
            };
        }
    }

    /// Drops what is planned, and tells which of it was already due in the window.
    fn abandon_plan(&mut self, now_ns: u64) {
        let end_ns = now_ns.min(self.rules.window_end_ns());
        let overdue = self.load.abandon_plan(end_ns, self.rules.holds_load);
        self.notices.push(Notice::NeverSent(overdue));
    }
}
