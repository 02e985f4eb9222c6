//! From samples to figures. `docs/metrics.md` defines each one. Nothing here does I/O.

mod distribution;
mod ledger;
mod query;
mod recent;
mod sample;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;
mod verdict;

pub use ledger::{Expectations, Ledger};
pub use recent::Moment;
pub use sample::{Figures, Metric, Outcome, Sample, TokenSource};
pub use summary::{ClientLoad, Summary};
pub use verdict::Warning;
