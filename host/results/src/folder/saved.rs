//! Reads a run's folder back. A report of any earlier release opens.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::file_names::{REPORT, REQUESTS, TELEMETRY};
use super::saved_reading::SavedReading;
use loadcell_core::report::{Report, SCHEMA};
use loadcell_plumbing::files::{BYTE_ORDER_MARK, decode_text, read_at_most};

/// The run within the folder of a suite's case.
const LOAD_OF_CASE: &str = "load";
const MAX_REPORT_BYTES: usize = 256 << 20;
const MAX_LINE_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct SavedRun {
    pub folder: PathBuf,
    pub report: Report,
    /// The report as its file has it, for those who must pass it on unchanged.
    pub json: Value,
}

impl SavedRun {
    /// For a run whose report is still in memory.
    pub fn new(folder: PathBuf, report: Report) -> Self {
        let json = serde_json::json!(report);
        Self {
            folder,
            report,
            json,
        }
    }

    /// Takes a run's folder, its `report.json`, or the folder of a suite's case.
    pub fn open(path: &Path) -> Result<Self> {
        let file = find_report(path);
        let damaged = || format!("{} is damaged; copy the run again", file.display());
        let bytes = read_at_most(&file, MAX_REPORT_BYTES)
            .context("give the folder of a run, with its report.json")?;
        let text = decode_text(&bytes).with_context(damaged)?;
        let json: Value = serde_json::from_str(&text).with_context(damaged)?;
        check_schema(&json, &file)?;
        Ok(Self {
            folder: file.parent().unwrap_or(path).into(),
            report: Report::deserialize(&json).with_context(damaged)?,
            json,
        })
    }

    /// Reads `requests.jsonl` a line at a time, each as a type with the fields that the caller needs.
    pub fn each_request<T: DeserializeOwned>(
        &self,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        each_line(&self.folder.join(REQUESTS), take)
    }

    pub(crate) fn each_reading(&self, mut take: impl FnMut(SavedReading)) -> Result<()> {
        each_line(&self.folder.join(TELEMETRY), |reading| {
            take(reading);
            Ok(())
        })
    }
}

fn find_report(path: &Path) -> PathBuf {
    let candidates = [
        path.into(),
        path.join(REPORT),
        path.join(LOAD_OF_CASE).join(REPORT),
    ];
    candidates
        .into_iter()
        .find(|candidate| candidate.is_file())
        .unwrap_or_else(|| path.join(REPORT))
}

/// This comes before the typed reading, which would call another program's or release's file damaged.
fn check_schema(json: &Value, file: &Path) -> Result<()> {
    let schema = json["schema"]
        .as_u64()
        .filter(|_| json["stages"].is_array())
        .with_context(|| format!("{} is not a report of loadcell", file.display()))?;
    ensure!(
        schema <= u64::from(SCHEMA),
        "a newer loadcell wrote {}; upgrade this one",
        file.display()
    );
    Ok(())
}

/// A last line without its end is one that a hard kill cut short, and is passed over.
fn each_line<T: DeserializeOwned>(
    path: &Path,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut reader = BufReader::with_capacity(
        1 << 16,
        File::open(path).with_context(|| format!("cannot read {}", path.display()))?,
    );
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        reader
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)?;
        match serde_json::from_slice(line.strip_prefix(&BYTE_ORDER_MARK).unwrap_or(&line)) {
            Ok(parsed) => take(parsed)?,
            Err(_) if line.last() != Some(&b'\n') && (line.len() as u64) < MAX_LINE_BYTES => break,
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("line {number} of {} is damaged", path.display()));
            }
        }
    }
    Ok(())
}
