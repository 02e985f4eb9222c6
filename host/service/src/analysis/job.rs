//! What a child process can be asked about results, and how it answers.
//!
//! It reads one [`Job`] from its input, and writes the answer to its output. If it cannot, it writes
//! a refusal to its errors, and exits with 1.

use std::io::{Write, stderr, stdin, stdout};
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, setrlimit};
use serde::{Deserialize, Serialize};

use crate::disk::bytes_in;
use crate::fields::in_fields;
use crate::records::{Dataset, Target};
use crate::refusal::Refusal;
use crate::reports::{PublishedReport, summarize};
use loadcell_client::api::Summary;
use loadcell_engine::scenario::settings::{self, Rule};
use loadcell_results::compare::{Gate, LoadReadings, Policy, compare_named, readings_of};
use loadcell_results::folder::{LOGS, REPORT, SavedRun};
use loadcell_results::present::{self, comparison};

/// The hidden subcommand that calls [`analyse`].
pub const ANALYSE_COMMAND: &str = "analyse-for-service";

const BASE_MEMORY_BYTES: u64 = 128 << 20;
/// A real report with no white space takes about 13 times its size to read.
const MEMORY_PER_REPORT_BYTE: u64 = 16;
const MEMORY_PER_LOG_BYTE: u64 = 2;
const MAX_MEMORY_BYTES: u64 = 4 << 30;
const MAX_CPU_TIME_S: u64 = 600;

#[derive(Deserialize, Serialize)]
pub enum Job {
    /// Gives the JSON of a `reports::Digest`.
    Digest {
        report: PathBuf,
        target: Option<Box<Target>>,
        datasets: Vec<Dataset>,
    },
    /// Gives the JSON of [`Readings`].
    Readings {
        run: PathBuf,
    },
    /// Writes `report.html` into the run's folder, and gives nothing.
    Page {
        run: PathBuf,
    },
    StagesCsv {
        run: PathBuf,
    },
    /// Gives the comparison in the format of that name.
    Compare {
        runs: Vec<NamedRun>,
        gates: Vec<String>,
        is_strict: bool,
        format: String,
    },
}

#[derive(Deserialize, Serialize)]
pub struct NamedRun {
    pub name: String,
    pub folder: PathBuf,
}

#[derive(Deserialize, Serialize)]
pub struct Readings {
    pub summary: Option<Summary>,
    pub loads: Vec<LoadReadings>,
}

/// The whole life of the child. Gives its exit status.
pub fn analyse() -> u8 {
    let answer = || {
        let job: Job = serde_json::from_reader(stdin().lock())?;
        limit_this_process(job.memory_bytes());
        Ok::<_, Refusal>(stdout().write_all(&job.carry_out()?)?)
    };
    match answer() {
        Ok(()) => 0,
        Err(refusal) => {
            let _ = serde_json::to_writer(stderr(), &refusal);
            1
        }
    }
}

fn limit_this_process(memory_bytes: u64) {
    for (resource, limit) in [
        (Resource::RLIMIT_DATA, memory_bytes),
        (Resource::RLIMIT_CPU, MAX_CPU_TIME_S),
        (Resource::RLIMIT_CORE, 0),
    ] {
        // The hard limit is higher, so that running out of time is not taken for a kill from outside.
        // This fails where the limit is lower already.
        let _ = setrlimit(resource, limit, limit * 2);
    }
}

impl Job {
    fn memory_bytes(&self) -> u64 {
        let for_run = |run: &PathBuf| {
            let log_bytes: u64 = LOGS.iter().map(|name| bytes_in(&run.join(name))).sum();
            MEMORY_PER_REPORT_BYTE * bytes_in(&run.join(REPORT)) + MEMORY_PER_LOG_BYTE * log_bytes
        };
        let for_files = match self {
            Self::Digest { report, .. } => MEMORY_PER_REPORT_BYTE * bytes_in(report),
            Self::Readings { run } | Self::Page { run } | Self::StagesCsv { run } => for_run(run),
            Self::Compare { runs, .. } => runs.iter().map(|run| for_run(&run.folder)).sum(),
        };
        (BASE_MEMORY_BYTES + for_files).min(MAX_MEMORY_BYTES)
    }

    fn carry_out(self) -> Result<Vec<u8>, Refusal> {
        let mut answer = Vec::new();
        match self {
            Self::Digest {
                report,
                target,
                datasets,
            } => {
                let report = PublishedReport::read(&std::fs::read(report)?)?;
                serde_json::to_writer(&mut answer, &report.digest(target.as_deref(), &datasets))?;
            }
            Self::Readings { run } => {
                let run = open(&run)?;
                let readings = Readings {
                    summary: summarize(&run.report),
                    // A run may have been published without its requests.
                    loads: readings_of(&run).unwrap_or_default(),
                };
                serde_json::to_writer(&mut answer, &readings)?;
            }
            Self::Page { run } => {
                present::write_page(&open(&run)?)?;
            }
            Self::StagesCsv { run } => {
                present::export(&open(&run)?, present::Format::Csv, &mut answer)?;
            }
            Self::Compare {
                runs,
                gates,
                is_strict,
                format,
            } => {
                let policy = Policy {
                    gates: parse_gates("fail_on", &gates)?,
                    is_strict,
                    load_settings: settings::names_with(Rule::ShapesLoad),
                };
                answer = compare(&runs, &policy, &format)?.into();
            }
        }
        Ok(answer)
    }
}

pub fn parse_gates(field: &str, gates: &[String]) -> Result<Vec<Gate>, Refusal> {
    let parsed: Result<_, String> = gates.iter().map(|gate| Gate::parse(gate)).collect();
    parsed
        .map_err(|reason| Refusal::of_field(field, reason.replace(", in quotes for the shell", "")))
}

fn open(run: &Path) -> Result<SavedRun, Refusal> {
    SavedRun::open(run).map_err(|error| Refusal::new(422, format!("{error:#}")))
}

fn compare(runs: &[NamedRun], policy: &Policy, format: &str) -> Result<String, Refusal> {
    let names: Vec<_> = runs.iter().map(|run| run.name.clone()).collect();
    let saved = runs.iter().map(|run| open(&run.folder));
    let saved = saved.collect::<Result<Vec<_>, _>>()?;
    let mut compared = compare_named(&saved, &names, policy)
        .map_err(|error| Refusal::of_field("ids", in_fields(&format!("{error:#}"))))?;
    compared.reason = compared.reason.replace("--strict", "`strict`");
    let format = comparison::Format::named(format).unwrap_or(comparison::Format::Json);
    Ok(comparison::render(&compared, &saved, format)?)
}
