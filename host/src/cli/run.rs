//! `loadcell run`.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::output::{self, BAD_INPUT, FAILED, INTERRUPTED, SUCCEEDED, complain, note, status_of};
use super::progress::Progress;
use super::run_arguments::{read_scenario, with_target_named};
use super::{publish, signals, summary};
use crate::prometheus::Exporter;
use loadcell_client::api::{Spec, State};
use loadcell_client::publish::{Ending, Listener, Publication, Published, Tracker, not_published};
use loadcell_core::report::{Report, Status};
use loadcell_engine::cluster::{Follower, Followers, Role};
use loadcell_engine::run::{Finished, Interrupt, Observer, RunSetup, Silence};
use loadcell_engine::scenario::{self, Scenario};
use loadcell_plugin::Substitutes;
use loadcell_results::folder::SavedRun;
use loadcell_results::present::{shell_command, unmet_requirements, write_page};

pub fn run(arguments: &[OsString]) -> Result<u8> {
    let arguments = with_target_named(arguments);
    let mut scenario = read_scenario(&arguments, Substitutes::new(), &note)?;
    let words: Vec<_> = arguments
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    scenario.command = scenario::without_its_secrets(&words, &scenario.record);
    carry_out(scenario, None)
}

/// Runs the scenario, or the rest of it that a folder lacks, and shows the outcome.
pub fn carry_out(scenario: Scenario, resumed: Option<&Path>) -> Result<u8> {
    let prints_json = scenario.prints_json;
    let is_dry = scenario.is_dry();
    let awaited_service = scenario.publish_to.clone().filter(|to| to.awaits_verdict);
    let console: Arc<dyn Observer> = if scenario.is_quiet {
        Arc::new(Silence)
    } else {
        Arc::new(Progress::default())
    };
    let role = Role::from_environment()?;
    let interrupt = signals::interrupt()?;
    if let Some(role) = &role
        && role.rank > 0
    {
        // The first task does a dry run alone.
        return Ok(if is_dry {
            SUCCEEDED
        } else {
            follow(role, &scenario, &interrupt)
        });
    }

    let console = with_metrics_page(&scenario, console)?;
    let followers = match role {
        Some(role) if !is_dry => {
            console.note(&format!("Gathering {} tasks.", role.tasks));
            match Followers::gather(&role, &scenario, &interrupt) {
                Err(error) if interrupt.is_raised() => return Ok(stop_waiting(&error)),
                followers => Some(followers?),
            }
        }
        _ => None,
    };
    let publication = begin_publication(&scenario, &interrupt, &console);
    let observer: Arc<dyn Observer> = match &publication {
        Some(publication) => Arc::new(Tracker::new(publication.outbox.clone(), console.clone())),
        None => console.clone(),
    };
    let setup = RunSetup {
        observer,
        interrupt: interrupt.clone(),
        resumed,
        followers,
    };
    let finished = match loadcell_engine::run::run(scenario, setup) {
        Ok(finished) => finished,
        Err(error) => {
            if let Some(publication) = publication {
                publish_error(publication, &error);
            }
            return Err(error);
        }
    };

    let is_printed = print_result(&finished, prints_json)?;
    add_page(&finished, &*console);
    if finished.can_resume {
        let folder = finished.folder.to_string_lossy();
        let command = shell_command(["loadcell", "resume", &folder].into_iter());
        console.note(&format!("To go on: {command}"));
    }
    let published =
        publication.and_then(|publication| publish_result(publication, &finished, &*console));
    let status = exit_status(&finished, is_printed);
    let by_verdict = awaited_service
        .filter(|_| finished.report.status == Status::Completed)
        .map(|service| publish::status_by_verdict(&service, published, &interrupt));
    Ok(by_verdict.filter(|_| status == SUCCEEDED).unwrap_or(status))
}

fn follow(role: &Role, scenario: &Scenario, interrupt: &Interrupt) -> u8 {
    match Follower::join(role, scenario, interrupt) {
        Err(error) if interrupt.is_raised() => stop_waiting(&error),
        joined => status_of(joined.and_then(|follower| follower.follow(scenario, interrupt))),
    }
}

/// For a task that was interrupted before all had met.
fn stop_waiting(error: &anyhow::Error) -> u8 {
    complain(&format!("{error:#}"));
    INTERRUPTED
}

fn with_metrics_page(scenario: &Scenario, console: Arc<dyn Observer>) -> Result<Arc<dyn Observer>> {
    Ok(match scenario.metrics_address {
        Some(address) => Arc::new(Exporter::serve(address, &scenario.labels, console)?),
        None => console,
    })
}

fn begin_publication(
    scenario: &Scenario,
    interrupt: &Arc<Interrupt>,
    console: &Arc<dyn Observer>,
) -> Option<Publication> {
    let destination = scenario.publish_to.as_ref()?;
    let profile = &scenario.profile.plugin.description.name;
    let usual_name = || format!("{profile} {}", loadcell_engine::run::now());
    let spec = Spec {
        name: destination.name.clone().unwrap_or_else(usual_name),
        profile: Some(profile.clone()),
        model_name: scenario.model.clone(),
        labels: scenario.labels.clone(),
        ..Spec::default()
    };
    let console = console.clone();
    Some(Publication::begin(
        destination,
        spec,
        interrupt.clone(),
        Arc::new(move |line| console.note(line)),
    ))
}

fn publish_error(publication: Publication, error: &anyhow::Error) {
    // The run's own error is the one to show, whether or not the service hears of it.
    let _ = publication.end(Ending {
        state: State::Error,
        message: format!("{error:#}"),
        folder: None,
        tuning: None,
    });
}

fn publish_result(
    publication: Publication,
    finished: &Finished,
    console: &dyn Observer,
) -> Option<Published> {
    publication
        .outbox
        .line(summary::figures(&finished.report).trim_end());
    let ended = publication.end(Ending::of_report(&finished.report, finished.folder.clone()));
    match &ended {
        Ok(published) => console.note(&format!("Published: {}", published.address)),
        Err(cause) => note(&not_published(cause, &finished.folder)),
    }
    ended.ok()
}

/// Tells whether standard output took it.
fn print_result(finished: &Finished, as_json: bool) -> Result<bool> {
    let text = if as_json {
        serde_json::to_string_pretty(&finished.report)? + "\n"
    } else {
        summary::render(&finished.report, &finished.folder)
    };
    let printed = output::print(&text);
    if let Err(error) = &printed {
        complain(&format!(
            "{error:#}. The run is saved in {}",
            finished.folder.display()
        ));
    }
    Ok(printed.is_ok())
}

/// The page can be made again from the folder, so it is not worth failing a run for.
fn add_page(finished: &Finished, console: &dyn Observer) {
    match SavedRun::open(&finished.folder).and_then(|run| write_page(&run)) {
        Ok(_) if finished.report.stages.is_empty() => {}
        Ok(page) => console.note(&format!("Charts: {}", page.display())),
        Err(error) => note(&format!(
            "There is no report.html ({error:#}); `loadcell report` makes it."
        )),
    }
}

/// Also names what went wrong.
fn exit_status(finished: &Finished, is_printed: bool) -> u8 {
    let by_requirements = judge_requirements(&finished.report);
    match &finished.failure {
        Some(failure) => {
            complain(&failure.message);
            if failure.is_bad_input && finished.report.stages.is_empty() {
                BAD_INPUT
            } else {
                FAILED
            }
        }
        None if finished.report.status == Status::Interrupted => INTERRUPTED,
        None if !is_printed => FAILED,
        None => by_requirements,
    }
}

/// Names those that do not hold, and gives the exit status for that.
pub fn judge_requirements(report: &Report) -> u8 {
    let unmet = unmet_requirements(report);
    for line in &unmet {
        complain(line);
    }
    if unmet.is_empty() { SUCCEEDED } else { FAILED }
}
