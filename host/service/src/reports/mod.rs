//! What a benchmark takes from its run's report.

mod digest;
mod published;
mod short_form;
mod summary;

pub use digest::Digest;
pub use published::PublishedReport;
pub use summary::summarize;
