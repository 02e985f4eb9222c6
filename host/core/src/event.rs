//! What the scheduler, the workers and the ledger tell each other during a stage.

use serde::{Deserialize, Serialize};

use crate::request::{ClassId, Order, Piece, TagId};
use crate::sample::{PooledChunks, Sample};

/// The stop reason of a stage in which one of the run's tasks went away.
pub const TASK_LOST: &str = "task-lost";

/// What the scheduler asks of the workers.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Command {
    /// Send at the planned time, which may still lie ahead.
    Send(Order),
    /// The stage's window of measurement is now this.
    Measure { from_ns: u64, until_ns: u64 },
    /// Give up every order that has not been written yet.
    Withdraw,
    /// Give up every order.
    Cancel,
}

/// What the workers tell of their orders. Every order ends in exactly one `Ended` or `Withdrawn`.
#[derive(Deserialize, Serialize)]
pub enum Event {
    /// It comes before `Sent`, and only in a workload whose prompts may share text.
    Built {
        order_id: u64,
        pieces: Vec<Piece>,
    },
    Sent {
        order: Order,
        at_ns: u64,
    },
    FirstOutput {
        order: Order,
        sent_ns: u64,
        at_ns: u64,
        output_limit: u32,
    },
    /// Some request in flight has had more output. It is told many times a second, not for each token.
    OutputGoesOn {
        at_ns: u64,
    },
    Ended(Box<Sample>),
    Withdrawn(Order),
    /// A worker tells all that it has pooled no later than the end of its last order.
    Chunks(Box<PooledChunks>),
}

impl Event {
    /// Absent if it is about no one request.
    pub fn order(&self) -> Option<&Order> {
        match self {
            Self::Sent { order, .. } | Self::FirstOutput { order, .. } | Self::Withdrawn(order) => {
                Some(order)
            }
            Self::Ended(sample) => Some(&sample.order),
            Self::Built { .. } | Self::OutputGoesOn { .. } | Self::Chunks(_) => None,
        }
    }
}

/// What the scheduler knows and the workers do not.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    SendingStopped {
        ending: Ending,
        at_ns: u64,
    },
    /// A warm-up of a number of requests has ended.
    WindowOpened {
        at_ns: u64,
    },
    WindowClosed {
        at_ns: u64,
    },
    /// The request limit was reached, and the last request's share of the plan lasts until this time.
    PlannedUntil {
        at_ns: u64,
    },
    /// The requests that were due but still waiting when sending stopped.
    NeverSent(Vec<Unsent>),
    /// So many arrivals were already overdue when the profile planned them.
    Starved(u64),
    /// A session that the profile planned as a whole has begun.
    SessionStarted,
    /// Each such session ends in one of these, with the stage at the latest.
    SessionEnded(PlayedSession),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlayedSession {
    pub end: SessionEnd,
    pub duration_ns: u64,
    /// The part of it in which any of its requests was with the server.
    pub waiting_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SessionEnd {
    /// It ran from its first turn to its last, and no request failed.
    Finished,
    /// It ran to its end, and a request failed on the way.
    Failed,
    /// Some of its turns were left out, so its duration is not a whole task's.
    Partial,
    /// The stage ended first.
    CutOff,
}

/// A request that was planned and never became an order, so that it has no target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unsent {
    pub planned_ns: u64,
    pub class: ClassId,
    pub tag: Option<TagId>,
}

/// Why a stage stopped sending.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub reason: String,
    pub halts_escalation: bool,
}

impl Ending {
    pub fn new(reason: &str, halts_escalation: bool) -> Self {
        Self {
            reason: reason.into(),
            halts_escalation,
        }
    }
}
