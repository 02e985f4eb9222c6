//! The native side of loadcell. Data flows one way:
//!
//! ```text
//! cli -> scenario -> run -> plugin -> scheduler -> backend -> metrics -> report -> compare, present
//!                                                     ^          ^
//!                                          data -> workload  telemetry
//! ```
//!
//! `docs/architecture.md` shows the threads, and why they are apart.

mod authoring;
mod backend;
mod cli;
mod clock;
mod compare;
mod data;
mod files;
mod metrics;
mod plugin;
mod present;
mod report;
mod run;
mod scenario;
mod scheduler;
mod sharing;
mod sim;
mod telemetry;
mod text;
mod workload;

pub use cli::main;
