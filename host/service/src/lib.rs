//! `loadcell serve`: one place for a team's benchmarks. `docs/service.md` is its manual.
//!
//! The service takes requests for benchmarks over HTTP, checks them, and runs them one at a time on each
//! server. It also keeps the results of runs that were carried out elsewhere and published to it. Each
//! benchmark that ends is read and judged, and so becomes a point in its team's history.
//!
//! ```text
//! api (HTTP, tokens) -> plan (a checked scenario) -> store (SQLite) -> queue -> child (a process)
//! a benchmark ends -> history (readings, verdicts) -> store -> chores (webhooks)
//! ```
//!
//! The service has no shutdown step, and every start recovers as if after a crash. All that it
//! acknowledges is on the disk first, and its children stop when their pipe to it closes.
//!
//! # Modules
//!
//! Each module uses only those below it.
//!
//! | module | job |
//! |---|---|
//! | `service` | Opens the data folder, and starts the queue, the chores and the API. |
//! | `backup` | Copies a data folder, from another process. |
//! | `api` | Has the routes, their access rules and their handlers. |
//! | `chores` | Runs schedules, calls webhooks and deletes what has expired, each on a thread. |
//! | `history` | Judges each benchmark against its series' baselines, and makes a series' page. |
//! | `queue` | Decides which benchmark runs next, runs it, and records how it ended. |
//! | `plan` | Turns a team's request into a folder with a checked scenario file. |
//! | `inspection` | Finds out whether a target is up, and which GPUs it has. |
//! | `resources` | Holds the store, the folder and the plugins, for all of the above. |
//! | `analysis` | Reads teams' results in child processes, within limits. |
//! | `reports` | Reads what lists show of a benchmark from its report. |
//! | `child` | Starts this program again, to run or rehearse a scenario file. |
//! | `store` | Keeps the records in SQLite, and announces their changes. |
//! | `vault` | Encrypts the secrets among those. |
//! | `folder` | Says where each file is kept. |
//! | `records` | Has the types that are stored, except those that `loadcell_client::api` shares with clients. |
//! | `fields`, `refusal` | Say why a request is refused, in terms of the API's fields. |
//! | `disk` | Keeps a reserve on the disk. |
//!
//! # Adding to it
//!
//! A new route is one entry in `api/routes.rs` and a handler. Its access check, its limit on the body, its
//! line in the audit log and its part of the OpenAPI document all follow from that entry.
//! A new field of a record needs a default,
//! because stored rows must open in every later release. A new table or index is a new migration in `store`.
//!
//! # What it must not know
//!
//! It does not know how load is sent or measured: it writes a scenario file, and a child process runs it.
//! It never reads a name that a team gives as a path or a URL.

mod analysis;
mod api;
mod backup;
mod child;
mod chores;
mod disk;
mod fields;
mod folder;
mod gpu_vendor;
mod history;
mod inspection;
mod plan;
mod queue;
mod records;
mod refusal;
mod reports;
mod resources;
mod service;
mod store;
mod vault;

pub use analysis::{ANALYSE_COMMAND, analyse};
pub use api::Tls;
pub use backup::back_up;
pub use child::{REHEARSE_COMMAND, RUN_COMMAND};
pub use folder::{RUN_FOLDER, SCENARIO_FILE};
pub use resources::Policy;
pub use service::Service;
