//! A run's folder. It belongs to one run, and is whole at every moment.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Report, RequestLog};
use crate::files::write_atomically;

const DEFAULT_PARENT: &str = "loadcell-runs";
pub(super) const REPORT: &str = "report.json";
pub(super) const REQUESTS: &str = "requests.jsonl";
pub(super) const TELEMETRY: &str = "telemetry.jsonl";

pub struct Folder {
    pub path: PathBuf,
    /// Locked for as long as the run lasts.
    requests: File,
}

impl Folder {
    /// Takes the given folder, or makes a new one named after `name`.
    pub fn claim(given: Option<&Path>, name: &str) -> Result<Self> {
        let path = given.map_or_else(|| new_folder(name), |path| fs::create_dir_all(path).map(|()| path.into()));
        let shown = given.unwrap_or(Path::new(DEFAULT_PARENT)).display();
        let cannot = || format!("cannot write to {shown}; choose another folder with --out");
        let path = path.with_context(cannot)?;
        let requests = File::options().append(true).create(true).open(path.join(REQUESTS)).with_context(cannot)?;
        // A run that ended before its first request, for a mistyped URL say, leaves nothing to lose.
        let measured_nothing = |report: Vec<u8>| {
            serde_json::from_slice::<serde_json::Value>(&report)
                .is_ok_and(|report| report["stages"] == serde_json::json!([]))
        };
        let is_in_use = matches!(requests.try_lock(), Err(fs::TryLockError::WouldBlock));
        if is_in_use || requests.metadata()?.len() > 0 || !fs::read(path.join(REPORT)).map_or(true, measured_nothing) {
            bail!("{shown} already holds a run, which is never overwritten; choose another folder with --out");
        }
        let _ = fs::remove_file(path.join(TELEMETRY));
        Ok(Self { path, requests })
    }

    pub fn request_log(&self, stage: usize) -> Result<RequestLog> {
        Ok(RequestLog::new(self.requests.try_clone()?, self.path.join(REQUESTS), stage))
    }

    /// Telemetry is not worth failing a run for.
    pub fn telemetry_file(&self) -> Option<File> {
        File::options().append(true).create(true).open(self.path.join(TELEMETRY)).ok()
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        let mut json = serde_json::to_vec_pretty(report)?;
        json.push(b'\n');
        write_atomically(&self.path.join(REPORT), &json)
    }
}

fn new_folder(name: &str) -> std::io::Result<PathBuf> {
    fs::create_dir_all(DEFAULT_PARENT)?;
    let (mut path, mut count) = (Path::new(DEFAULT_PARENT).join(name), 1);
    loop {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => count += 1,
            result => return result.map(|()| path),
        }
        path.set_file_name(format!("{name}-{count}"));
    }
}
