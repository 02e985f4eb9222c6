//! The names of the files in a run's folder.

pub const REPORT: &str = "report.json";
pub const PAGE: &str = "report.html";
/// The record of a tuning, which lies above the folders of its runs.
pub const TUNING: &str = "tune.json";
pub const REQUESTS: &str = "requests.jsonl";
pub const TELEMETRY: &str = "telemetry.jsonl";
/// The files, beside the report, that figures are made from.
pub const LOGS: [&str; 2] = [REQUESTS, TELEMETRY];
