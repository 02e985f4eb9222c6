//! `loadcell tune`: finds which of a case's server settings gives the most goodput for its GPUs or its cost.
//!
//! 1. `matrix` turns the case into one case for each setting, and `setting` checks each of those.
//! 2. `race` says which settings to measure in each round, and `tuning` goes through the rounds.
//! 3. `trial` launches one setting and runs the `capacity` profile on it. `journal` keeps its result,
//!    so that no trial is run twice.
//! 4. `ranking` sums the trials up, and [`render`] shows that. `publishing` hands it to a service.

mod journal;
mod matrix;
mod publishing;
mod race;
mod ranking;
pub mod render;
mod setting;
mod trial;
mod tuning;

pub use journal::Journal;
pub use publishing::ending_of;
pub use ranking::Ranking;
pub use setting::{RankBy, TuneCase};
pub use tuning::run;
