//! The command line.

mod backup;
mod colour;
mod commands;
mod data;
mod flags;
mod inspect;
mod live;
mod manifest;
mod output;
mod plugin;
mod progress;
mod publish;
mod record;
mod results;
mod resume;
mod run;
mod run_arguments;
mod screen;
mod serve;
mod service_child;
mod signals;
mod sim;
mod suite;
mod summary;
mod translate;
mod tune;

pub use commands::main;
