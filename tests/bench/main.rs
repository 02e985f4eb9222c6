//! The side-by-side benchmark: what loadcell costs and how true its timing is, beside a client that
//! only reads its sockets and beside any peers. `docs/performance.md` has the method and figures.
//!
//! Linux only. Each client runs on core 0 and the server on core 1. This program starts itself again
//! to be the floor and the server.

mod clients;
mod floor;
mod growth;
mod jobs;
mod measure;
mod processes;
mod tables;
mod threads;
#[path = "../truth/mod.rs"]
mod truth;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use clients::{Client, Tool};
use jobs::{JOBS, Job, ONE, PROMPT_TOKENS};
use measure::{Figure, Measured, median};
use processes::{CERTIFICATE_FILE, LOADCELL};
use tables::Results;

/// These have tables of their own.
const THREADS: &str = "threads";
const GROWTH: &str = "growth";
/// The floor's request has this size where the server does not tell the size of loadcell's.
const USUAL_BODY_BYTES: f64 = 5.0 * PROMPT_TOKENS as f64;

fn command() -> Command {
    let path = |name: &'static str, help: &'static str| {
        Arg::new(name)
            .long(name)
            .value_parser(value_parser!(PathBuf))
            .help(help)
    };
    let job_names = JOBS.iter().map(|job| job.name).chain([THREADS, GROWTH]);
    Command::new("side-by-side")
        .arg(path("ruler", "Another server, for the jobs of plain chat"))
        .arg(path(
            "tokenizer",
            "A folder with a tokenizer.json, which the peers need",
        ))
        .args(Tool::PEERS.map(|peer| path(peer.name(), "This peer's executable")))
        .arg(
            Arg::new("runs")
                .long("runs")
                .help("How often each client runs each job")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("5"),
        )
        .arg(
            Arg::new("jobs")
                .long("jobs")
                .help("The jobs to run; by default all")
                .value_delimiter(',')
                .value_parser(job_names.collect::<Vec<_>>()),
        )
        // cargo passes this.
        .arg(
            Arg::new("bench")
                .long("bench")
                .action(ArgAction::SetTrue)
                .hide(true),
        )
}

fn main() -> Result<()> {
    // This raises the limit on open files.
    loadcell_net::backend::socket_budget();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let job = |name| Job::named(name).context("no such job");
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["floor", name, address, bytes] => floor::run(job(name)?, address.parse()?, bytes.parse()?),
        ["serve", name] => serve(job(name)?.server()),
        ["serve-with-gap", gap_ms] => serve(truth::Settings {
            gap: Duration::from_millis(gap_ms.parse()?),
            ..truth::Settings::default()
        }),
        _ => benchmark(&command().get_matches()),
    }
}

fn serve(settings: truth::Settings) -> Result<()> {
    truth::serve(settings, |address| {
        if let Some(certificate) = address.certificate {
            std::fs::write(CERTIFICATE_FILE, certificate)?;
        }
        println!("{} {}", address.url, address.plain_url);
        Ok(())
    })
}

fn benchmark(flags: &ArgMatches) -> Result<()> {
    let clients = clients(flags)?;
    let ruler = path(flags, "ruler");
    let runs = *flags.get_one::<u32>("runs").context("no runs")?;
    let is_chosen = |job: &str| {
        let chosen = flags.get_many::<String>("jobs");
        chosen.is_none_or(|mut names| names.any(|name| name == job))
    };

    // The first launch also fills the plugin cache.
    let launches = (0..=runs)
        .map(|_| measure::first_byte_ms(&clients[0], &ONE))
        .collect::<Result<Vec<_>>>()?;
    println!(
        "From launch to the first byte, with no tokenizer: {:.1} ms",
        median(launches[1..].to_vec()).unwrap_or(f64::NAN)
    );
    let mut all = Vec::new();
    for job in JOBS.iter().filter(|job| is_chosen(job.name)) {
        let results = run_job(job, &clients, runs, ruler.as_deref())?;
        results.print_details();
        all.push(results);
    }
    if !all.is_empty() {
        tables::print_summary(&all);
    }
    if is_chosen(THREADS) {
        threads::print_table(runs)?;
    }
    if is_chosen(GROWTH) {
        growth::print_table(runs)?;
    }
    Ok(())
}

/// cargo runs a benchmark in its package's folder, and users name paths from the project's.
fn path(flags: &ArgMatches, name: &str) -> Option<PathBuf> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    Some(project.join(flags.get_one::<PathBuf>(name)?))
}

/// The first is loadcell.
fn clients(flags: &ArgMatches) -> Result<Vec<Client>> {
    let own = [
        (Tool::Loadcell, LOADCELL.into()),
        (Tool::Mixed, LOADCELL.into()),
        (Tool::Recorded, LOADCELL.into()),
        (Tool::Floor, std::env::current_exe()?),
    ];
    let peers = Tool::PEERS
        .into_iter()
        .filter_map(|peer| Some((peer, path(flags, peer.name())?)));
    let client = |(tool, program)| Client {
        tool,
        program,
        tokenizer: path(flags, "tokenizer"),
    };
    Ok(own.into_iter().chain(peers).map(client).collect())
}

fn run_job(
    job: &'static Job,
    clients: &[Client],
    runs: u32,
    ruler: Option<&Path>,
) -> Result<Results> {
    let clients: Vec<_> = clients
        .iter()
        .filter(|client| job.is_for(client.tool))
        .collect();
    let mut by_tool: Vec<(Tool, Vec<Measured>)> = clients
        .iter()
        .map(|client| (client.tool, Vec::new()))
        .collect();
    // Taking turns spreads the machine's moods over all the clients.
    for _ in 0..runs {
        for (place, client) in clients.iter().enumerate() {
            let own_run = by_tool[0].1.last();
            let body_bytes = own_run.and_then(|run| run.get(&Figure::BodyBytes));
            let body_bytes = *body_bytes.unwrap_or(&USUAL_BODY_BYTES) as usize;
            let measured = measure::run(client, job, ruler, body_bytes)
                .with_context(|| format!("{} on {}", client.tool.name(), job.name))?;
            by_tool[place].1.push(measured);
        }
    }
    Ok(Results { job, by_tool })
}
