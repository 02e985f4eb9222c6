//! A simulated LLM server.
//!
//! `model` is its arithmetic, which has no clock. `server` serves that over HTTP in real time, with
//! the routes of `apis`. `offline` serves it in virtual time, where `workers` stand in for the real
//! ones. `demand` says for both what a request costs.

mod apis;
mod connection;
mod demand;
mod model;
mod modelled_server;
mod offline;
mod prefix_cache;
mod prompt_blocks;
mod refusal;
mod server;
mod settings;
mod workers;

pub use modelled_server::{ModelledBody, ModelledServer};
pub use offline::Offline;
pub use server::Server;
pub use settings::{MODEL, SimParameter, SimSettings, SimValue};
pub use workers::{VirtualClass, VirtualWorkers};
