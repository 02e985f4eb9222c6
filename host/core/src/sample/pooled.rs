//! What a worker tells of the chunks that it has taken out of its samples.

use serde::{Deserialize, Serialize};

use crate::request::EventLabels;

/// What the chunks of some replies add to a ledger. It comes after their samples.
#[derive(Deserialize, Serialize)]
pub struct PooledChunks {
    pub labels: EventLabels,
    pub gaps: CountedValues,
    /// Output tokens, each amount after its time from the window's start in nanoseconds.
    pub tokens: Vec<(u64, f64)>,
}

/// Many times in short, which a `Distribution` can add all at once. Its module makes and reads this.
#[derive(Deserialize, Serialize)]
pub struct CountedValues {
    pub count: u64,
    pub mean: f64,
    pub squares: f64,
    pub min: f64,
    pub max: f64,
    /// The sums of runs of neighbours, in their order. Confidence intervals are made from these.
    pub run_sums: Vec<f64>,
    /// For each step of the histogram that has any: a time in nanoseconds, and how many there are.
    pub counts: Vec<(u64, u64)>,
}
