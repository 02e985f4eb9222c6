//! A team's benchmarks over time.
//!
//! `assessment` reads each benchmark once it has ended, and holds it to the gates of its series.
//! `page` then makes a series' history from the stored readings alone.

mod assessment;
mod page;

pub use assessment::{assess_next, named_run};
pub use page::{History, HistoryQuery, history_of};
