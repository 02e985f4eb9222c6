//! Tells a service how a run goes, from a thread of its own. Nothing here can fail the run.

mod client;
mod ending;
mod outbox;
mod progress;
mod publication;
mod uploader;
mod verdict;

pub use ending::{Ending, not_published};
pub use outbox::Outbox;
pub use progress::{Listener, RunProgress, Tracker};
pub use publication::Publication;
pub use uploader::Published;
pub use verdict::await_verdicts;
