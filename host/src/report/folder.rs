//! A run's folder. It belongs to one run, and is whole at every moment.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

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

/// How far `requests.jsonl` and `telemetry.jsonl` had come.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct LogLengths([u64; 2]);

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
        if is_in_use(&requests)
            || requests.metadata()?.len() > 0
            || !fs::read(path.join(REPORT)).map_or(true, measured_nothing)
        {
            bail!(
                "{shown} already holds a run, which is never overwritten; choose another folder with --out, or go on with `loadcell resume`"
            );
        }
        let _ = fs::remove_file(path.join(TELEMETRY));
        Ok(Self { path, requests })
    }

    /// Takes the folder of a run that has stopped.
    pub fn reopen(path: &Path) -> Result<Self> {
        let requests = File::options().append(true).open(path.join(REQUESTS));
        let requests = requests.with_context(|| format!("cannot write to {}", path.join(REQUESTS).display()))?;
        ensure!(!is_in_use(&requests), "{} belongs to a run that is still going; stop that one first", path.display());
        Ok(Self { path: path.into(), requests })
    }

    pub fn log_lengths(&self) -> LogLengths {
        LogLengths([REQUESTS, TELEMETRY].map(|name| self.path.join(name).metadata().map_or(0, |file| file.len())))
    }

    /// Copies the report and what the logs hold past those lengths to a folder of their own, then
    /// replaces the report and cuts the logs back. A crash at any point loses nothing.
    pub fn set_aside(&self, kept: LogLengths, attempt: usize, report: &Report) -> Result<()> {
        let LogLengths([requests, telemetry]) = self.log_lengths();
        ensure!(requests >= kept.0[0], "{} has been cut short; put it back", self.path.join(REQUESTS).display());
        let logs = [(REQUESTS, kept.0[0], requests), (TELEMETRY, kept.0[1], telemetry)];
        let logs = || logs.into_iter().filter(|(_, kept, length)| length > kept);
        let aside = self.path.join(format!("attempts/{attempt}"));
        let copy = |name, from| {
            let (mut source, mut copy) = (File::open(self.path.join(name))?, File::create(aside.join(name))?);
            source
                .seek(SeekFrom::Start(from))
                .and_then(|_| io::copy(&mut source, &mut copy))
                .and_then(|_| copy.sync_data())
        };
        let cannot = || format!("cannot write to {}; make room there", aside.display());
        fs::create_dir_all(&aside).and_then(|()| copy(REPORT, 0)).with_context(cannot)?;
        logs().try_for_each(|(name, kept, _)| copy(name, kept)).with_context(cannot)?;
        self.write(report)?;
        let cut = |(name, kept, _)| File::options().write(true).open(self.path.join(name))?.set_len(kept);
        logs().try_for_each(cut).with_context(cannot)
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

/// Locks the file, unless another run has.
fn is_in_use(requests: &File) -> bool {
    matches!(requests.try_lock(), Err(fs::TryLockError::WouldBlock))
}

fn new_folder(name: &str) -> io::Result<PathBuf> {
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
