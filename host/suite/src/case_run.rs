//! One case, from its launch to its marked folder.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::case::CaseFile;
use super::checks::{Checks, Interrupts};
use super::discovery::{Found, State};
use super::options::Options;
use super::plan::{Deployment, Plan};
use super::record::{CaseRecord, Results, Verdict};
use crate::launch::{Fleet, GpuIndices, LOOK_EVERY, Site};
use loadcell_client::publish::Listener;
use loadcell_engine::run::{Interrupt, now};
use loadcell_plugin::Log;

pub struct CaseRun<'a> {
    /// The suite's folder.
    pub out: &'a Path,
    pub options: &'a Options,
    /// This ends the whole suite.
    pub interrupt: &'a Interrupt,
    /// This ends the case alone.
    pub stop: Arc<Interrupt>,
    pub say: Log,
    /// This follows the progress of the case's runs, if it is published.
    pub listener: Option<Arc<dyn Listener>>,
}

impl CaseRun<'_> {
    /// Whatever fails after the checks becomes a note, and leaves their verdict as it is.
    pub fn run(&self, found: &Found, record: &mut CaseRecord) {
        let began = Instant::now();
        let mut fleet = Fleet::default();
        let folder = self.out.join(format!("{}.running", found.id));
        record.started_at = Some(now());
        let made = fs::create_dir_all(folder.join("logs"))
            .with_context(|| format!("cannot make {}", folder.display()));
        let copied = copy_case(found, &folder);
        let outcome = match &found.state {
            State::Ready(plan) => made.and_then(|()| {
                self.measure(plan, &folder, &mut fleet, record, |checks| checks.run())
            }),
            State::Invalid(cause) | State::Skipped(cause) => Err(anyhow!("invalid: {cause}")),
        };
        self.give_verdict(outcome, found, record);

        let keeps_servers = self.options.keeps_servers && !self.interrupt.is_raised();
        let stopped = if keeps_servers { Ok(()) } else { fleet.stop() };
        let gathered = fleet.gather_logs(&folder.join("logs"));
        let marked = self
            .out
            .join(format!("{}.{}", found.id, record.status.name()));
        let renamed = fs::rename(&folder, &marked)
            .with_context(|| format!("cannot rename {}", folder.display()));
        let folder = if renamed.is_ok() { marked } else { folder };
        let kept = leave_up(&mut fleet, &folder, &mut record.results.notes);
        for step in [copied, stopped, gathered, renamed, kept] {
            if let Err(error) = step {
                record.results.notes.push(format!("{error:#}"));
            }
        }
        self.write_result(&folder, began, record);
    }

    fn give_verdict(&self, outcome: Result<()>, found: &Found, record: &mut CaseRecord) {
        let results = &mut record.results;
        let mut failures = std::mem::take(&mut results.failures);
        if let Err(error) = outcome {
            failures.insert(0, format!("{error:#}"));
        }
        for check in &results.undecided {
            if self.options.is_strict {
                failures.push(format!("{check}; --strict fails what is undecided"));
            } else {
                results.notes.push(check.clone());
            }
        }
        if failures.is_empty() {
            record.status = Verdict::Passed;
            record.reason = None;
            return;
        }
        let reason = failures.join("\n");
        record.status = Verdict::Failed;
        record.reason = Some(match &found.state {
            State::Ready(plan) => plan.secrets.hide(&reason),
            State::Invalid(_) | State::Skipped(_) => reason,
        });
    }

    fn write_result(&self, folder: &Path, began: Instant, record: &mut CaseRecord) {
        let within = folder
            .strip_prefix(self.out)
            .ok()
            .filter(|_| folder.exists());
        record.folder = within.map(|path| path.to_string_lossy().into());
        record.ended_at = Some(now());
        record.duration_s = Some(began.elapsed().as_secs_f64());
        let _ = fs::write(
            folder.join("result.json"),
            format!("{:#}\n", serde_json::json!(record)),
        );
    }

    /// Brings the case's servers up, and watches them while the work is done on them.
    pub fn measure(
        &self,
        plan: &Plan,
        folder: &Path,
        fleet: &mut Fleet,
        record: &mut CaseRecord,
        work: impl FnOnce(&Checks) -> Results + Send,
    ) -> Result<()> {
        let began = Instant::now();
        let go_on = || self.check_goes_on(plan, began);
        self.bring_up(plan, folder, fleet, &mut record.results.notes, &go_on)?;
        if !plan.case.servers.is_empty() {
            record.launch_s = Some(began.elapsed().as_secs_f64());
        }

        let checks = Checks {
            plan,
            deployment: Deployment {
                places: fleet.places(),
                gpus: gpus_to_read(plan, fleet, &mut record.results.notes),
            },
            folder,
            say: self.say.clone(),
            listener: self.listener.clone(),
            interrupts: Interrupts::default(),
        };
        std::thread::scope(|scope| {
            let checking = scope.spawn(|| work(&checks));
            let watched = watch_until(|| checking.is_finished(), fleet, &go_on);
            if watched.is_err() {
                checks.interrupts.raise();
            }
            let mut results = checking.join().unwrap_or_else(|_| Results::crashed());
            results.notes.append(&mut record.results.notes);
            record.results = results;
            watched?;
            fleet.check(true)
        })
    }

    fn check_goes_on(&self, plan: &Plan, began: Instant) -> Result<()> {
        ensure!(!self.interrupt.is_raised(), "the suite was interrupted");
        ensure!(!self.stop.is_raised(), "it was stopped at the service");
        ensure!(
            began.elapsed() < plan.timeout,
            "the `timeout` of {} ran out",
            humantime::format_duration(plan.timeout)
        );
        Ok(())
    }

    /// Launches the case's servers or attaches to them, and returns once all are ready.
    fn bring_up(
        &self,
        plan: &Plan,
        folder: &Path,
        fleet: &mut Fleet,
        notes: &mut Vec<String>,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let servers = &plan.case.servers;
        let site = Site {
            working_folder: &plan.file.folder().canonicalize()?,
            logs_folder: &folder.join("logs"),
            time_limit: (!self.options.keeps_servers).then_some(plan.timeout),
        };
        if let Some(job) = self.options.attached_job {
            fleet.attach(job, servers, go_on)?;
        } else if !servers.is_empty() {
            notes.extend(plan.case.launcher.get().note());
            for server in servers {
                (self.say)(&format!("launching `{}`", server.name));
                fleet.launch(server, plan.case.launcher, &site, go_on)?;
            }
        }
        fleet.await_workers(servers, go_on)
    }
}

/// Fails as soon as a server does, or the case must end before its checks have.
fn watch_until(
    has_finished: impl Fn() -> bool,
    fleet: &mut Fleet,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<()> {
    while !has_finished() {
        std::thread::sleep(LOOK_EVERY);
        fleet.check(false)?;
        if !has_finished() {
            go_on().map_err(|cause| during_checks(cause, fleet))?;
        }
    }
    Ok(())
}

fn during_checks(cause: Error, fleet: &Fleet) -> Error {
    let log = fleet.last_log().unwrap_or_default();
    anyhow!("{cause} during its checks{log}")
}

/// Keeps the servers that have not been stopped, and says how to find them again.
fn leave_up(fleet: &mut Fleet, folder: &Path, notes: &mut Vec<String>) -> Result<()> {
    if let Some(job) = fleet.keep(&folder.join("logs"))? {
        notes.push(format!(
            "Its servers are left up: --attach {job} uses them, and --clean stops them."
        ));
    }
    Ok(())
}

/// Gives its servers' GPUs, unless its scenario has chosen. With none, all are read.
fn gpus_to_read(plan: &Plan, fleet: &Fleet, notes: &mut Vec<String>) -> GpuIndices {
    if plan.names_its_gpus() {
        return GpuIndices::new();
    }
    fleet.gpus().unwrap_or_else(|cause| {
        notes.push(format!(
            "Telemetry counts all GPUs, not only its servers': {cause:#}. The scenario's `gpus` chooses some."
        ));
        GpuIndices::new()
    })
}

/// Copies the case file without the keys that it holds, as far as they are known.
fn copy_case(found: &Found, folder: &Path) -> Result<()> {
    let copy = folder
        .join("case")
        .with_extension(found.path.extension().unwrap_or_default());
    let written = match &found.state {
        State::Ready(plan) => fs::write(copy, plan.secrets.hide(&plan.file.text)),
        _ => CaseFile::read(&found.path).map_or(Ok(()), |file| {
            fs::write(copy, without_secret_lines(&file.text))
        }),
    };
    written.context("cannot keep the case file")
}

/// What an invalid file means is not known, so whole lines go.
fn without_secret_lines(text: &str) -> String {
    let is_secret = |line: &str| {
        line.split(['=', ':', '"', '\'', ' '])
            .any(loadcell_plumbing::secrets::names_a_secret)
            || line.contains('@')
    };
    text.lines()
        .map(|line| {
            if is_secret(line) {
                format!("# {}\n", loadcell_plumbing::secrets::REDACTED)
            } else {
                format!("{line}\n")
            }
        })
        .collect()
}
