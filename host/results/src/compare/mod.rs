//! Compares runs with the first of them. `docs/comparing.md` has the rules, and `docs/methods.md`
//! the statistics.
//!
//! Each run is read as [`evidence`], the parts of two runs are put in pairs by [`pairing`], and
//! [`gating`] has [`judge`] hold each pair to its gates. [`noise`] says how far a figure moves by
//! chance. [`comparing`] takes those steps in turn. [`history`] reads the same evidence to follow a
//! figure over many runs.

mod class_mismatches;
mod comparing;
mod evidence;
mod figure;
mod gate;
mod gating;
mod history;
mod judge;
mod mismatches;
mod noise;
mod paired_figure;
mod pairing;
mod record;
mod recorded_settings;
mod search_answer;
mod verdict;

pub use comparing::{compare, compare_named};
pub use figure::Unit;
pub use gate::{Gate, Policy};
pub use history::{Change, ChangedFigure, LoadReadings, Reading, find_changes, readings_of};
pub use noise::Outcome;
pub use record::{Comparison, Difference, Direction, Judgement, Verdict};
pub use search_answer::SearchAnswer;
