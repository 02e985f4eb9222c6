//! One request's measurements. The scheduler and the metrics both read them, so they lie below both.

mod figures;
mod measured;
mod metric;
mod pace;
mod pooled;
mod reuse;

pub use figures::Figures;
pub use measured::{Outcome, Sample, TokenSource};
pub use metric::Metric;
pub use pooled::{CountedValues, PooledChunks};
pub use reuse::{Reuse, Stretch};
