//! How far a figure would move by chance, and so whether two figures differ. Nothing here knows of
//! reports or files. `docs/methods.md` states the method and its error rates.

mod change;
mod estimate;
mod luck;
mod outcome;
#[cfg(test)]
mod power;
mod risk;
mod series;
mod small_sample;
mod steps;

pub use change::Change;
pub use estimate::{Estimate, Scale};
pub use luck::{Luck, share_of_lengths};
pub use outcome::{Harm, Outcome, Worse};
pub use risk::{GATE_RISK, TABLE_RISK, WATCH_RISK};
pub use series::{MIN_VALUES, Statistic, share_of};
pub use small_sample::can_show_a_change;
pub use steps::{Level, Track, find_steps};
