//! The database. A change is on the disk before its call returns, and watchers hear of changes in
//! the order in which they were made.

mod assessments;
mod audit;
mod benchmarks;
mod database;
mod listing;
mod rows;
mod series;
mod targets;
mod teams;
mod tokens;
mod usage;
mod webhooks;

pub use assessments::Ticket;
pub use benchmarks::Draft;
pub use database::{Change, Store};
pub use listing::{Listing, Page};
pub use targets::key_in_variable;
