//! `loadcell resume`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};
use serde_json::Value;

use super::{flags, note, run};
use crate::backend::REDACTED;
use crate::present::shell_command;
use crate::report::SavedRun;
use crate::run::Manifest;
use crate::scenario::settings::SETTINGS;
use crate::scenario::{Given, differences};
use crate::text::printable;

/// The flags that may hold a secret, which is never stored, and those that do not change the load.
const GIVEN_ANEW: [&str; 10] =
    ["target", "api-key", "header", "proxy", "extra-body", "dcgm-url", "metrics-url", "workers", "quiet", "json"];

pub fn command() -> Command {
    let anew = SETTINGS.iter().filter(|setting| GIVEN_ANEW.contains(&setting.name));
    Command::new("resume")
        .about("Go on with an interrupted run, from its first unfinished stage")
        .arg(Arg::new("RUN").required(true).value_parser(value_parser!(PathBuf)).help("The run's folder"))
        .args(anew.map(|setting| flags::for_setting(setting).help_heading("In place of the run's own")))
}

pub fn resume(matches: &ArgMatches) -> Result<u8> {
    let saved = SavedRun::open(matches.get_one::<PathBuf>("RUN").context("give a run's folder")?)?;
    let anew = flags::given(matches, GIVEN_ANEW.into_iter());
    if saved.report["status"] == "completed" {
        note(&format!("{} is complete, so there is nothing to resume.", saved.folder.display()));
        return Ok(run::judge_requirements(&saved.report));
    }
    let manifest = Manifest::read(&saved.folder)?;
    let mut folder = saved.folder;
    if std::env::current_dir().is_ok_and(|current| current != manifest.working_folder) {
        folder = folder.canonicalize()?;
        // Where that folder is gone, its files may have moved to this one.
        let _ = std::env::set_current_dir(&manifest.working_folder);
    }
    let mut scenario = run::read_scenario(&arguments(&manifest.command, &anew)?)?;
    let had_key = saved.report["scenario"].get("api-key").is_some();
    ensure!(
        !had_key || scenario.access.api_key.is_some(),
        "the run had an API key, which is not stored; set LOADCELL_API_KEY"
    );
    let mut changes = differences(&manifest.fingerprint, &scenario.fingerprint());
    changes.retain(|key| anew.iter().all(|given| given.key != *key));
    ensure!(
        changes.is_empty(),
        "the run cannot be resumed, since this has changed: {}. Put back what it began with, or run it anew",
        printable(&changes.join(", "), 500)
    );
    if !scenario.is_quiet {
        note(&format!("Resuming {}", printable(&shell_command(manifest.command.iter().map(String::as_str)), 2000)));
    }
    scenario.command = manifest.command;
    run::carry_out(scenario, Some(folder))
}

/// The stored command's arguments, with the flags that are given anew.
fn arguments(command: &[String], anew: &[Given]) -> Result<Vec<OsString>> {
    let (mut arguments, mut words) = (Vec::new(), command.iter().skip(2).peekable());
    while let Some(word) = words.next() {
        let key = word.strip_prefix("--").unwrap_or_default();
        match words.next_if(|value| GIVEN_ANEW.contains(&key) && value.contains(REDACTED)) {
            Some(_) => ensure!(
                key == "api-key" || anew.iter().any(|given| given.key == key),
                "the run's {word} held a secret, which is not stored; give {word} again"
            ),
            None => arguments.push(word.into()),
        }
    }
    let flag = |given: &Given| format!("--{}={}", given.key, Value::as_str(&given.value).unwrap_or_default()).into();
    Ok(arguments.into_iter().chain(anew.iter().map(flag)).collect())
}
