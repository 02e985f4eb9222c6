//! Reads benchmarks' results, in child processes whose memory and time are limited.
//!
//! A published run's files are whatever its team sent, and a small one can take gigabytes to read.
//! So the service's own process never parses one. `job` is what a child does, and `analysts` starts
//! the children.

mod analysts;
mod job;

pub use analysts::Analysts;
pub use job::{ANALYSE_COMMAND, Job, NamedRun, Readings, analyse, parse_gates};
