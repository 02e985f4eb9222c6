//! A run's folder on the disk: writing it, and reading it back. `docs/report.md` lists its files.

mod attempts;
mod file_names;
mod request_line;
mod request_log;
mod saved;
mod saved_reading;
mod saved_request;
mod writing;

pub use crate::json::items;
pub use attempts::LogMarks;
pub use file_names::{LOGS, PAGE, REPORT, REQUESTS, TELEMETRY, TUNING};
pub use request_line::LoggedRequest;
pub use request_log::RequestLog;
pub use saved::SavedRun;
pub(crate) use saved_reading::SavedReading;
pub(crate) use saved_request::{SavedRequest, SavedStatus};
pub use writing::{Folder, new_folder};
