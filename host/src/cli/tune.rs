//! `loadcell tune`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgMatches, Command, value_parser};

use super::flags::{option, switch};
use super::output::{self, FAILED, INTERRUPTED, SUCCEEDED, complain, note};
use super::summary::wrap;
use super::{publish, signals};
use loadcell_client::publish::not_published;
use loadcell_core::text::counted;
use loadcell_engine::scenario::Destination;
use loadcell_plugin::Log;
use loadcell_suite::launch::stop_leftovers;
use loadcell_suite::tune::{self, Journal, RankBy, Ranking, TuneCase, render};

pub fn command() -> Command {
    Command::new("tune")
        .about("Launch each of a case's server settings, and rank them by their capacity")
        .args([
            Arg::new("CASE").required(true).value_parser(value_parser!(PathBuf)).help("A case's file, with a [matrix] of settings"),
            option("out", "FOLDER", "Where the results go; give the same one again to go on after a kill").value_parser(value_parser!(PathBuf)),
            switch("list", "Check and list the settings, say how long they may take, and run none"),
            option("rank-by", "WHAT", "Goodput for each unit of cost, for each GPU, or in all; by default the first that the case states").value_parser(["cost", "gpu", "goodput"]),
            option("rounds", "N", "The most times that the leaders are measured again").value_parser(value_parser!(u8).range(1..=20)).default_value("3"),
            option("publish", "URL", "A `loadcell serve` to send the ranking to, with the token in LOADCELL_TOKEN"),
        ])
}

pub fn run(matches: &ArgMatches) -> Result<u8> {
    let path = matches.get_one::<PathBuf>("CASE").context("give a case")?;
    let rank_by = matches
        .get_one::<String>("rank-by")
        .map(|name| match name.as_str() {
            "cost" => RankBy::Cost,
            "gpu" => RankBy::Gpu,
            _ => RankBy::Goodput,
        });
    let rounds = matches.get_one::<u8>("rounds").copied().unwrap_or(1);
    let case = TuneCase::read(path, rank_by, rounds.into())?;
    let forecast = wrap(&render::forecast(&case), "");
    if matches.get_flag("list") {
        output::print(&format!("{}\n{forecast}", render::settings(&case).plain()))?;
        return Ok(SUCCEEDED);
    }

    let destination = matches
        .get_one::<String>("publish")
        .map(|url| Destination::new(url, None, None))
        .transpose()
        .map_err(|reason| anyhow!("--publish: {reason}"))?;
    let out = matches.get_one::<PathBuf>("out").map(PathBuf::as_path);
    let mut journal = Journal::open(out, &case)?;
    let interrupt = signals::interrupt()?;
    if let Err(error) = stop_leftovers(false, &note) {
        note(&format!("warning: {error:#}"));
    }
    match journal.trials().len() {
        0 => note(forecast.trim_end()),
        trials => note(&format!(
            "Going on after {}.",
            counted(trials as u64, "finished trial")
        )),
    }
    let ranking = match tune::run(&case, &mut journal, &interrupt, &(Arc::new(note) as Log)) {
        Ok(ranking) => ranking,
        Err(error) => {
            complain(&format!("{error:#}"));
            return Ok(FAILED);
        }
    };
    output::print(&closing(&ranking, &journal))?;
    if let Some(destination) = &destination {
        match publish::send_saved(&journal.folder, destination) {
            Ok(published) => note(&format!("Published: {}", published.address)),
            Err(error) => note(&not_published(&format!("{error:#}"), &journal.folder)),
        }
    }
    Ok(match ranking.best() {
        _ if !ranking.is_complete() => INTERRUPTED,
        Some(_) => SUCCEEDED,
        None => FAILED,
    })
}

fn closing(ranking: &Ranking, journal: &Journal) -> String {
    let mut text = format!("\n{}\n", render::table(ranking).plain());
    for finding in render::findings(ranking) {
        text += &wrap(&format!("[{}] {}", finding.code, finding.text), "    ");
        text.push('\n');
    }
    text += &wrap(&render::answer(ranking), "");
    text += &format!("Results: {}\n", journal.page().display());
    for command in ranking.best().iter().flat_map(|best| &best.commands) {
        text += &format!("\n{command}\n");
    }
    text
}
