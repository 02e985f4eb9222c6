//! What the service and its clients agree on.
//!
//! The names and doc comments of these types and their fields appear in the OpenAPI document.

mod benchmark;
mod names;
mod refusal;
mod spec;
mod state;
mod verdict;

pub use benchmark::{Benchmark, CheckTotals, PartSummary, Summary};
pub use loadcell_engine::scenario::API_PREFIX;
pub use names::{MAX_NAME_CHARS, numbered_name};
pub use refusal::{Problem, RefusalBody};
pub use spec::{Labels, Publisher, RANDOM_DATASET, ShortForm, Spec, TUNE_PROFILE};
pub use state::{MAX_MESSAGE_CHARS, State, StateChange};
pub use verdict::{SeriesVerdict, Verdicts};
