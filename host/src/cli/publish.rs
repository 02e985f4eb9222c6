//! `loadcell publish`, and the exit status of a run that waits for its verdict.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgMatches, Command};

use super::colour::Colour;
use super::flags::{given_run_folder, option, run_folder, switch};
use super::output::{self, FAILED, SUCCEEDED, complain, note};
use super::signals;
use loadcell_client::api::{Spec, TUNE_PROFILE};
use loadcell_client::publish::{Ending, Publication, Published, await_verdicts};
use loadcell_core::text::printable;
use loadcell_engine::run::{Interrupt, now};
use loadcell_engine::scenario::Destination;
use loadcell_results::compare::Verdict;
use loadcell_results::folder::{SavedRun, TUNING};
use loadcell_results::present::profile_name;
use loadcell_suite::tune;

pub fn command() -> Command {
    Command::new("publish")
        .about("Send a saved run or tuning to a `loadcell serve`, with the token in LOADCELL_TOKEN")
        .args([
            run_folder(),
            Arg::new("URL").required(true).help("The service"),
            option(
                "name",
                "NAME",
                "The run's name there; by default its profile and time",
            ),
            option(
                "target",
                "NAME",
                "The registered target that it is filed under",
            ),
            switch(
                "wait",
                "Wait for the verdict of the run's series, and exit with 1 if it is FAIL",
            ),
        ])
}

pub fn publish(matches: &ArgMatches) -> Result<u8> {
    let saved = Saved::open(given_run_folder(matches)?)?;
    let value = |name| matches.get_one::<String>(name).cloned();
    let url = value("URL").unwrap_or_default();
    let destination =
        Destination::new(&url, value("name"), value("target")).map_err(|reason| anyhow!(reason))?;
    let sent = saved.send(&destination).and_then(|published| {
        let address = &published.address;
        output::print(&format!("{address}\n"))
            .with_context(|| format!("the run is published at {address}"))?;
        Ok(published)
    });
    Ok(match sent {
        Ok(published) if matches.get_flag("wait") => {
            status_by_verdict(&destination, Some(published), &*signals::interrupt()?)
        }
        sent => output::status_of(sent.map(drop)),
    })
}

pub fn send_saved(folder: &Path, destination: &Destination) -> Result<Published> {
    Saved::open(folder)?.send(destination)
}

/// A run or a tuning that has ended.
struct Saved {
    spec: Spec,
    ending: Ending,
}

impl Saved {
    fn open(folder: &Path) -> Result<Self> {
        if folder.join(TUNING).is_file() {
            let spec = Spec {
                name: format!("{TUNE_PROFILE} {}", now()),
                profile: Some(TUNE_PROFILE.into()),
                ..Spec::default()
            };
            let ending = tune::ending_of(folder)?;
            return Ok(Self { spec, ending });
        }
        let SavedRun { report, folder, .. } = SavedRun::open(folder)?;
        let spec = Spec {
            name: format!("{} {}", profile_name(&report), report.started_at),
            ..Spec::default()
        };
        let ending = Ending::of_report(&report, folder);
        Ok(Self { spec, ending })
    }

    fn send(mut self, destination: &Destination) -> Result<Published> {
        if let Some(name) = &destination.name {
            self.spec.name.clone_from(name);
        }
        Publication::begin(destination, self.spec, Arc::default(), Arc::new(|_| {}))
            .end(self.ending)
            .map_err(|cause| anyhow!(cause))
    }
}

/// Shows each series' verdict. A run that gets none fails, as one that could not be published does.
pub fn status_by_verdict(
    destination: &Destination,
    published: Option<Published>,
    interrupt: &Interrupt,
) -> u8 {
    let verdicts = published
        .context("there is no verdict, since the run is not published")
        .and_then(|published| await_verdicts(destination, published.id, interrupt));
    let verdicts = match verdicts {
        Ok(verdicts) => verdicts,
        Err(error) => {
            complain(&format!("{error:#}"));
            return FAILED;
        }
    };
    for judged in &verdicts {
        let word = Colour::of(judged.verdict).paint(judged.verdict.word(), &std::io::stderr());
        note(&format!(
            "{word}: in the series {}, against #{}: {}",
            printable(&judged.series, 200),
            judged.baseline_id,
            printable(&judged.reason, 1000)
        ));
    }
    if verdicts
        .iter()
        .any(|judged| judged.verdict == Verdict::Fail)
    {
        FAILED
    } else {
        SUCCEEDED
    }
}
