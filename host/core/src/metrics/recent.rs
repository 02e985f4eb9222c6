//! The newest events of a stage, for plugins that react to them.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::clock::to_s;
use crate::request::{Order, Phase, Turn};
use crate::sample::{Figures, Metric};

pub const MAX_KEPT: usize = 32_768;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Kind {
    Sent,
    FirstOutput,
    Succeeded,
    Failed,
    CutOff,
    Cancelled,
}

/// What a [`Moment`] keeps of an order. Checkpoints and journals store these fields by position, so
/// they must stay as they are when [`Order`] gains one.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct StoredOrder {
    pub id: u64,
    pub turn: Turn,
    pub phase: Phase,
    pub planned_ns: u64,
    pub released_ns: u64,
    pub holds_slot: bool,
}

impl From<Order> for StoredOrder {
    fn from(order: Order) -> Self {
        Self {
            id: order.id,
            turn: order.turn,
            phase: order.phase,
            planned_ns: order.planned_ns,
            released_ns: order.released_ns,
            holds_slot: order.holds_slot,
        }
    }
}

/// Something that happened to a request, with the figures known by then.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Moment {
    pub kind: Kind,
    pub order: StoredOrder,
    pub at_ns: u64,
    pub figures: Figures,
    pub met: Option<bool>,
    /// The requests in flight just after it.
    pub in_flight: u32,
}

impl Moment {
    /// How to read a numeric column of `events` in the plugin interface.
    pub fn number_reader(field: &str) -> Option<impl Fn(&Self) -> f64> {
        let metric = Metric::named(field).filter(|metric| *metric != Metric::Itl);
        let read: fn(&Self, Option<Metric>) -> Option<f64> = match field {
            "request" => |moment, _| Some(moment.order.id as f64),
            "time_s" => |moment, _| Some(to_s(moment.at_ns)),
            "planned_s" => |moment, _| Some(to_s(moment.order.planned_ns)),
            "turn" => |moment, _| Some(moment.order.turn.number.into()),
            "in_flight" => |moment, _| Some(moment.in_flight.into()),
            "met" => |moment, _| moment.met.map(f64::from),
            _ if metric.is_some() => |moment, metric| moment.figures.get(metric?),
            _ => return None,
        };
        Some(move |moment: &Self| read(moment, metric).unwrap_or(f64::NAN))
    }

    /// How to read a text column.
    pub fn text_reader(field: &str) -> Option<fn(&Self) -> &'static str> {
        match field {
            "kind" => Some(|moment| match moment.kind {
                Kind::Sent => "sent",
                Kind::FirstOutput => "first-output",
                Kind::Succeeded => "succeeded",
                Kind::Failed => "failed",
                Kind::CutOff => "cut-off",
                Kind::Cancelled => "cancelled",
            }),
            "phase" => Some(|moment| match moment.order.phase {
                Phase::Warmup => "warmup",
                Phase::Measured => "measured",
                Phase::Cooldown => "cooldown",
            }),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
pub struct Recent {
    moments: VecDeque<Moment>,
    dropped: u64,
}

impl Recent {
    /// Says whether the oldest had to make room.
    pub fn push(&mut self, moment: Moment, most_kept: usize) -> bool {
        let is_full = self.moments.len() >= most_kept;
        if is_full {
            self.moments.pop_front();
            self.dropped += 1;
        }
        self.moments.push_back(moment);
        is_full
    }

    /// The events from the `first` on, and how many of those are no longer kept.
    pub fn read(&self, first: u64) -> (Vec<Moment>, u64) {
        let moments = self
            .moments
            .iter()
            .skip(first.saturating_sub(self.dropped) as usize);
        (
            moments.copied().collect(),
            self.dropped.saturating_sub(first),
        )
    }

    pub fn since(&self, from_ns: u64) -> impl Iterator<Item = &Moment> + Clone {
        self.moments
            .iter()
            .filter(move |moment| moment.at_ns >= from_ns)
    }

    /// The time from which no event has been dropped.
    pub fn complete_from_ns(&self) -> u64 {
        self.moments
            .front()
            .filter(|_| self.dropped > 0)
            .map_or(0, |oldest| oldest.at_ns)
    }
}
