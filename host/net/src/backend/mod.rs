//! Talking to the target.
//!
//! The measured path, from the socket up:
//!
//! - `socket` stamps bytes with their times, and `stream` adds TLS. `endpoint` opens both, with
//!   the help of `lookup`, `proxy`, `tls` and `descriptors`.
//! - `transport` says what a version of HTTP must offer, and `http1` and `http2` offer it.
//! - `exchange` carries out one request, and records it in a `trip`. `prefetching` spares it cache misses.
//! - `worker` runs many exchanges on one thread, and `threads` spreads orders over the workers
//!   by their `status`.
//!
//! `docs/architecture.md` says why no HTTP client library is on that path. The `probe` uses it too,
//! so that what it finds holds for the load. All other requests go through `fetch`, which is reqwest.

mod access;
mod alone;
mod bodies;
mod descriptors;
mod endpoint;
mod exchange;
mod faults;
mod fetch;
mod freezes;
mod http1;
mod http2;
mod job;
mod lookup;
mod memory;
mod page;
mod prefetching;
mod probe;
mod proxy;
mod reach;
mod routes;
mod socket;
mod status;
mod stream;
mod target;
mod threads;
mod timer;
mod tls;
mod transport;
mod trip;
mod turns;
mod version;
mod worker;

pub use access::Access;
pub use alone::send_alone;
pub use bodies::Bodies;
pub use descriptors::socket_budget;
pub use endpoint::NO_HTTP2;
pub use fetch::status_and_body;
pub use job::{ClassJob, Job, RequestTemplate};
pub(crate) use page::Page;
pub use probe::{Findings, LEAST_OUTPUT_LIMIT, Probe};
pub use reach::reach;
pub use target::{Call, Target};
pub use threads::Threads;
pub use tls::Trust;
pub use version::HttpVersion;
