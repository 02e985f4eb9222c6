//! What the service stores and answers with. `loadcell_client::api` has the records that clients share.
//!
//! The names and doc comments of these types and their fields appear in the OpenAPI document. Stored
//! rows must open in every later release, so a new field needs a default.

mod audit;
mod benchmark;
mod dataset;
mod plugin;
mod schedule;
mod series;
mod stored;
mod target;
mod team;
mod texts;
mod webhook;

pub use audit::{AuditEntry, FieldChange};
pub use benchmark::{Details, set_state, spec_of};
pub use dataset::Dataset;
pub use plugin::PluginEntry;
pub use schedule::{Schedule, next_time};
pub use series::{Series, is_judged_against};
pub use stored::Stored;
pub use target::{Gpu, Machine, ModelKind, Target};
pub use team::{ADMIN, Caller, Team, Token};
pub use texts::{check_description, check_labels, checked_name, now, timestamp};
pub use webhook::{Alert, Event, Webhook, WebhookAddress};
