//! The native side of loadcell. Data flows one way:
//!
//! ```text
//! cli -> scenario -> run -> plugin -> scheduler -> backend -> metrics -> report -> compare, present
//!                                                     ^          ^
//!                                          data -> workload  telemetry
//! ```
//!
//! `suite` and `service` run scenarios as `cli` does. `docs/architecture.md` shows the threads, and why they are apart.

mod accuracy;
mod authoring;
mod backend;
mod cli;
mod clock;
mod cluster;
mod compare;
mod data;
mod files;
mod launch;
mod metrics;
mod plugin;
mod present;
mod publish;
mod report;
mod run;
mod scenario;
mod scheduler;
mod service;
mod sharing;
mod sim;
mod suite;
mod telemetry;
mod text;
mod workload;

pub use cli::main;
