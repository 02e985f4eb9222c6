//! How a published run ended.

use std::path::{Path, PathBuf};

use crate::api::State;
use loadcell_core::report::{Report, Status};
use loadcell_results::present::{answer, shell_command};

/// The last that the service hears of a run.
pub struct Ending {
    pub state: State,
    pub message: String,
    /// The run's folder, if the run got far enough to have one.
    pub folder: Option<PathBuf>,
    /// The record of the tuning that the run is the best of.
    pub tuning: Option<PathBuf>,
}

impl Ending {
    pub fn of_report(report: &Report, folder: PathBuf) -> Self {
        let (state, message) = match report.status {
            Status::Completed => (State::Completed, answer(report)),
            Status::Interrupted => (State::Stopped, answer(report)),
            Status::Failed => (State::Error, report.error.clone().unwrap_or_default()),
        };
        Self {
            state,
            message,
            folder: Some(folder),
            tuning: None,
        }
    }
}

/// The warning for a run whose results did not reach the service.
pub fn not_published(cause: &str, folder: &Path) -> String {
    let command = shell_command(["loadcell", "publish", &folder.to_string_lossy()].into_iter());
    format!(
        "warning: the results are not published ({cause}). They are whole here, and `{command} URL` sends them."
    )
}
