//! What the gates of a benchmark's series say of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use loadcell_results::compare::Verdict;

/// The outcome of comparing a benchmark with the baseline of one series.
#[derive(Clone, Deserialize, JsonSchema, Serialize)]
pub struct SeriesVerdict {
    pub series_id: i64,
    pub series: String,
    pub baseline_id: i64,
    pub verdict: Verdict,
    pub reason: String,
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct Verdicts {
    /// True until the benchmark has ended and has been judged.
    pub is_pending: bool,
    /// The worst of them. Null if no series with a baseline and gates holds the benchmark.
    pub verdict: Option<Verdict>,
    pub verdicts: Vec<SeriesVerdict>,
}
