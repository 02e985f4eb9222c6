//! What the tasks of a run say to each other.

use serde::{Deserialize, Serialize};

use super::offset::Stamp;
use crate::scenario::Recipe;
use loadcell_core::metrics::ClientLoad;
use loadcell_core::scheduler::{Command, Event};

/// A follower's first message.
#[derive(Deserialize, Serialize)]
pub struct Hello {
    pub rank: u32,
    pub host: String,
    /// The fingerprint of its scenario, as JSON.
    pub fingerprint: String,
}

#[derive(Deserialize, Serialize)]
pub enum ToFollower {
    Ping,
    /// `origin_ns` is the stage's time 0 on the follower's own clock.
    Begin {
        recipe: Recipe,
        urls: Vec<String>,
        origin_ns: u64,
    },
    Commands(Vec<Command>),
    End,
    Farewell,
}

#[derive(Deserialize, Serialize)]
pub enum ToLeader {
    Pong(Stamp),
    Ready(Result<(), String>),
    Events(Vec<Event>),
    Ended(ClientLoad),
    Interrupted,
}
