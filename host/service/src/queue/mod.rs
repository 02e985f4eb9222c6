//! Runs one benchmark at a time on each server, in the order of their creation.
//!
//! The database is the queue, so a restart loses nothing of it. At each look, `survey` gathers the
//! facts, `actions` decides, and `dispatch` carries that out. `runner` follows one child process, and
//! `ending` stores its outcome.

mod actions;
mod dispatch;
mod ending;
mod runner;
mod runs;
mod survey;

pub use actions::SILENT_PUBLISHER;
pub use dispatch::Queue;
