//! The HTTP side. `routes` lists every route, `gate` lets each request through to its handler, and
//! `call` is what a handler works with. The gate uses `access`, `traffic`, `bodies` and `audit`, in
//! that order. The handlers have a module for each kind of thing.
//!
//! The names and doc comments of the types that derive `JsonSchema` appear in the OpenAPI document.

mod access;
mod audit;
mod benchmarks;
mod bodies;
mod call;
mod compare;
mod datasets;
mod files;
mod gate;
mod logs;
mod openapi;
mod page;
mod plugins;
mod reading;
mod replies;
mod route;
mod routes;
mod schedules;
mod series;
mod server;
mod status;
mod targets;
mod teams;
mod tls;
mod traffic;
mod transfer;
mod watch;
mod webhooks;
mod whole_benchmark;

pub use server::serve;
pub use tls::Tls;
