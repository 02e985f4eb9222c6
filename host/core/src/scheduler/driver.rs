//! Runs a [`Scheduler`] on the real clock.
//!
//! The loop only passes messages. It shares no lock with plugins or with the figures and files, so
//! none of them can hold up a request.

use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::gathering::Gathering;
use super::instruction::Instruction;
use super::machine::Scheduler;
use crate::clock::{Clock, NS_PER_S};
use crate::event::{Command, Event, Notice};

/// Whatever carries out commands, and answers with [`Input::Events`].
pub trait Workers {
    fn command(&mut self, command: Command);

    /// Commands may be held back, and sent on together, until this is called.
    fn flush(&mut self) {}
}

pub enum Input {
    Events(Vec<Event>),
    Instruct(Instruction),
    /// Answered with true when the condition holds, or with false once sending has stopped.
    Await(Until, Sender<bool>),
}

/// What a profile can wait for. Journals store a hash of it, so it must keep its form.
#[derive(Clone, Copy, Hash)]
pub enum Until {
    TimeNs(u64),
    RoomForArrivals,
}

impl Until {
    pub fn holds(&self, scheduler: &Scheduler, now_ns: u64) -> bool {
        match *self {
            Self::TimeNs(time_ns) => now_ns >= time_ns,
            Self::RoomForArrivals => scheduler.has_room(),
        }
    }
}

/// What happened, in order, for whoever keeps the figures.
pub enum Record {
    Events(Vec<Event>),
    Notice(Notice),
}

/// Returns when the stage has ended and every order is accounted for.
pub fn drive(
    scheduler: &mut Scheduler,
    clock: Clock,
    inbox: &Receiver<Input>,
    workers: &mut impl Workers,
    mut record: impl FnMut(Record),
) {
    let mut waiter: Option<(Until, Sender<bool>)> = None;
    let mut told_window_ns = 0..0;
    let mut gathering = Gathering::default();
    loop {
        let now_ns = clock.now_ns();
        scheduler.advance(now_ns);
        pass_commands(scheduler, workers, &mut told_window_ns, &mut gathering);
        for notice in scheduler.take_notices() {
            record(Record::Notice(notice));
        }
        if let Some((_, answer)) =
            waiter.take_if(|(until, _)| until.holds(scheduler, now_ns) || !scheduler.is_sending())
        {
            let _ = answer.send(scheduler.is_sending());
        }
        if scheduler.is_done() {
            return;
        }

        let mut wake_ns = scheduler.wake_at_ns().unwrap_or(now_ns + NS_PER_S);
        if let Some((Until::TimeNs(time_ns), _)) = waiter {
            wake_ns = wake_ns.min(time_ns);
        }
        let is_profile_deciding = waiter.is_none() && !scheduler.has_whole_plan();
        let take_nap_ns = || gathering.take_nap_ns(is_profile_deciding);
        match next_input(inbox, clock.instant_at(wake_ns), take_nap_ns) {
            Ok(Input::Events(events)) => {
                let now_ns = clock.now_ns();
                gathering.note_report(&events, now_ns);
                scheduler.take_events(&events, now_ns);
                pass_commands(scheduler, workers, &mut told_window_ns, &mut gathering);
                record(Record::Events(events));
            }
            Ok(Input::Instruct(instruction)) => scheduler.instruct(clock.now_ns(), instruction),
            Ok(Input::Await(until, answer)) => waiter = Some((until, answer)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// A thread that waits on a channel is woken by each message, and one that naps is not.
fn next_input(
    inbox: &Receiver<Input>,
    deadline: Instant,
    take_nap_ns: impl FnOnce() -> u64,
) -> Result<Input, RecvTimeoutError> {
    if let Ok(input) = inbox.try_recv() {
        return Ok(input);
    }
    let time_left = || deadline.saturating_duration_since(Instant::now());
    let nap = Duration::from_nanos(take_nap_ns());
    std::thread::sleep(nap.min(time_left()));
    inbox.recv_timeout(time_left())
}

fn pass_commands(
    scheduler: &mut Scheduler,
    workers: &mut impl Workers,
    told_window_ns: &mut Range<u64>,
    gathering: &mut Gathering,
) {
    if told_window_ns != scheduler.window_ns() {
        told_window_ns.clone_from(scheduler.window_ns());
        workers.command(Command::Measure {
            from_ns: told_window_ns.start,
            until_ns: told_window_ns.end,
        });
    }
    for command in scheduler.take_commands() {
        gathering.note_command(&command);
        workers.command(command);
    }
    workers.flush();
}
