//! Files, URLs, secrets and HTTP calls that are never measured.
//!
//! Several layers need these small services, and each must behave alike wherever it is used.
//!
//! | module | job |
//! |---|---|
//! | [`address`] | Parses URLs as users write them, and shows them without their secrets. |
//! | [`descriptors`] | Makes room for many open sockets. |
//! | [`files`] | Reads users' files within a limit, writes ours atomically, and finds the cache folder. It also has the checksum that is stored in files. |
//! | [`http`] | Makes the HTTP calls that are no part of a measurement, such as downloads. |
//! | [`prometheus`] | Writes a page of metrics. |
//! | [`secrets`] | Removes keys from any text that is shown or stored. |
//!
//! Add a function here when two crates above need it and it knows nothing of benchmarks. Prefer a
//! library's call to code of our own. To take the checksum of a new type, implement
//! [`files::StableHash`] for it, and pin its value in a test.
//!
//! This crate must not know of workloads, stages, plugins or reports. Nothing in it may be called for
//! a measured request, because it blocks and allocates freely.

pub mod address;
mod checksum;
pub mod descriptors;
pub mod files;
pub mod http;
pub mod prometheus;
pub mod secrets;
