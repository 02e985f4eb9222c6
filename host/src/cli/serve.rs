//! `loadcell serve`.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::flags::{option, switch};
use super::output::{SUCCEEDED, note};
use super::{flags, signals};
use loadcell_engine::scenario::settings::{self, DRY_RUN, Rule};
use loadcell_engine::scenario::{self, values};
use loadcell_plumbing::address::{parse_url, without_secrets};
use loadcell_service::{Policy, Service, Tls};

const LONGEST_HOLD_S: f64 = 365.0 * 24.0 * 3600.0;

#[rustfmt::skip]
pub fn command() -> Command {
    let file = |name, help| option(name, "FILE", help).value_parser(value_parser!(PathBuf));
    Command::new("serve")
        .about("Serve a team's benchmarks: a queue, their history, a REST API and a web page")
        .args([
            data_folder(),
            option("listen", "ADDRESS", "Where to listen; port 0 is any free one").default_value("127.0.0.1:8470"),
            switch("new-admin-token", "Print another token for an admin"),
        ])
        .next_help_heading("On a network")
        .args([
            file("tls-cert", "Speak HTTPS, with this certificate and its chain in PEM").requires("tls-key"),
            file("tls-key", "That certificate's private key").requires("tls-cert"),
            file("key-file", "The key under which secrets are stored [default: ~/.config/loadcell/service.key]"),
            option("public-url", "URL", "Where users reach the service, for the links that webhooks get").value_parser(public_url),
            option("registry", "HOST", "A registry that teams may name, with your Docker login; by default any, with none").action(ArgAction::Append),
        ])
        .next_help_heading("Between teams")
        .args([
            option("max-hold", "TIME", "How long a benchmark waits for published runs, which are then stopped").value_parser(max_hold).default_value("2h"),
            option("reserve-mib", "N", "The free disk space that teams may not use [default: 5% of the disk, up to 1024]").value_parser(value_parser!(u32).range(4..)),
        ])
        .args(settings::with(Rule::Cap).map(|setting| flags::for_setting(setting).help_heading("Caps on each run's profile")))
}

pub fn data_folder() -> Arg {
    option("data", "FOLDER", "Where the service keeps everything")
        .value_parser(value_parser!(PathBuf))
        .default_value("loadcell-data")
}

/// The value of [`data_folder`].
pub fn given_data_folder(matches: &ArgMatches) -> Result<&PathBuf> {
    matches.get_one("data").context("--data has a default")
}

fn public_url(text: &str) -> Result<String, String> {
    Ok(without_secrets(&parse_url(text)?)
        .trim_end_matches('/')
        .into())
}

fn max_hold(text: &str) -> Result<Duration, String> {
    values::seconds(text, 0.0..=LONGEST_HOLD_S).map(Duration::from_secs_f64)
}

/// What the admin allows. The caps are checked now, so that no team's run is the first to fail on them.
fn policy(matches: &ArgMatches) -> Result<Policy> {
    let caps = flags::given(
        matches,
        settings::with(Rule::Cap).map(|setting| setting.name),
    );
    let mut dry_run = caps.clone();
    dry_run.push(DRY_RUN.given(true));
    scenario::from_given(&dry_run, Arc::new(note))?;
    let registries = matches.get_many("registry").into_iter().flatten();
    Ok(Policy {
        caps: caps
            .into_iter()
            .map(|given| (given.key, given.value))
            .collect(),
        registries: registries.cloned().collect(),
        max_hold: *matches
            .get_one("max-hold")
            .context("--max-hold has a default")?,
        reserve_bytes: matches
            .get_one("reserve-mib")
            .map(|&mib: &u32| u64::from(mib) << 20),
        key_file: matches.get_one("key-file").cloned(),
        public_url: matches.get_one("public-url").cloned(),
    })
}

fn tls(matches: &ArgMatches) -> Result<Option<Tls>> {
    let file = |name| matches.get_one::<PathBuf>(name).cloned();
    let files = file("tls-cert").zip(file("tls-key"));
    files
        .map(|(certificate, key)| Tls::read(certificate, key))
        .transpose()
}

pub fn serve(matches: &ArgMatches) -> Result<u8> {
    let policy = policy(matches)?;
    let tls = tls(matches)?;
    let address = matches
        .get_one::<String>("listen")
        .context("--listen has a default")?;
    let listener = TcpListener::bind(address).with_context(|| {
        format!("cannot listen on {address}; give another --listen, as HOST:PORT")
    })?;
    let service = Service::open(given_data_folder(matches)?, policy, Arc::new(note))?;
    signals::forward_to(|| std::process::exit(0))?;

    let address = listener.local_addr()?;
    if tls.is_none() && !address.ip().is_loopback() {
        note(
            "warning: tokens travel in plain HTTP; give --tls-cert and --tls-key, unless a proxy with TLS is in front.",
        );
    }
    if matches.get_flag("new-admin-token") || !service.has_admin()? {
        writeln!(
            std::io::stdout(),
            "Admin token, shown only this once: {}",
            service.new_admin_token()?
        )?;
    }
    let scheme = if tls.is_some() { "https" } else { "http" };
    writeln!(std::io::stdout(), "Listening on {scheme}://{address}")?;
    service.serve(listener, tls)?;
    Ok(SUCCEEDED)
}
