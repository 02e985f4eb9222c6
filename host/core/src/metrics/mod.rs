//! From samples to figures. `docs/metrics.md` defines each one.
//!
//! A [`Ledger`] takes a stage's events as they come. While the stage runs, it answers plugins by name
//! (`query`), and afterwards it gives a [`Summary`] with its warnings (`summarise`, `warnings`).
//! [`Ledgers`] keeps one for the whole stage, and one for each class, target and tag.

mod attainment;
mod breakdown;
mod cache;
mod check_counts;
mod distribution;
mod doubts;
mod evidence;
mod expectations;
mod expression;
mod gauges;
mod ledger;
mod ledgers;
mod names;
mod objectives;
mod placing;
mod pool;
mod query;
mod rates;
mod recent;
mod requirement;
mod sensors;
mod sessions;
mod silence;
mod slo;
mod stored_requests;
mod summarise;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;
mod turns;
mod unfinished;
mod wait;
mod warnings;
mod work;

pub use crate::event::TASK_LOST;
pub use crate::request::EventLabels;
pub use crate::sample::{Figures, Metric, Outcome, Sample, TokenSource};
pub use attainment::{Attainment, wilson};
pub use cache::{CacheSize, CacheSummary, CacheTally, IdealCache, MissedShares, ReusePoint};
pub use check_counts::{CheckFinding, CheckSummary, CheckVerdict, ReasonCount};
pub use distribution::{Distribution, Intervals, Percentile, Statistics};
pub use expectations::Expectations;
pub use expression::{Comparison, Expression};
pub use gauges::{EnergySource, GpuTelemetry, Level, Levels, ServerWork, Telemetry};
pub use ledger::Ledger;
pub use ledgers::{Ledgers, MAX_TAGS, Part, PartKind, Selection};
pub use objectives::Objectives;
pub use pool::ChunkPool;
pub use recent::Moment;
pub use requirement::{Checked, EACH_CLASS, Requirement};
pub use sensors::{Reading, Sensor, prefix_hit_share};
pub use sessions::SessionSummary;
pub use summary::{
    AskedWaits, ClientLoad, ErrorCount, Metrics, Product, Requests, Summary, TaskLoad, Throughput,
    Tokens, Warning,
};
pub use turns::TurnSummary;
pub use wait::Wait;
pub use warnings::{SERVER_STALLED, fit_to_setting};
