//! `loadcell run`.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::{Arg, Command};

use super::progress::Progress;
use super::{BAD_INPUT, FAILED, INTERRUPTED, complain, flags, signals, summary};
use crate::plugin::{Kind, Parameter, Plugin, Runtime};
use crate::report::Status;
use crate::run::Interrupt;
use crate::scenario::settings::{self, SETTINGS, Shape};
use crate::scenario::{self, Given, Problems, Scenario};

pub const ABOUT: &str = "Run a profile or a scenario file against a server";

/// Not a valid name for a parameter, so no profile's flag can clash with it.
const SUBJECT: &str = "PROFILE";

pub fn run(arguments: &[OsString]) -> Result<u8> {
    let scenario = read_scenario(arguments)?;
    let interrupt = Arc::new(Interrupt::default());
    signals::forward_to(interrupt.clone())?;
    let finished = crate::run::run(scenario, Arc::new(Progress::default()), interrupt)?;

    let _ = std::io::stdout().write_all(summary::render(&finished.report, &finished.folder).as_bytes());
    Ok(match finished.failure {
        Some(failure) => {
            complain(&failure.message);
            if failure.is_bad_input && finished.report.stages.is_empty() { BAD_INPUT } else { FAILED }
        }
        None if finished.report.status == Status::Interrupted => INTERRUPTED,
        None => 0,
    })
}

fn read_scenario(arguments: &[OsString]) -> Result<Scenario> {
    // Without its quotes, the header's value would be shown back as an unknown argument.
    let is_unquoted = |pair: &[OsString]| pair[0] == "--header" && pair[1].to_string_lossy().ends_with(':');
    anyhow::ensure!(!arguments.windows(2).any(is_unquoted), "--header: write 'Name: value', with the quotes");
    let mut given = match subject(arguments) {
        Some(file) if file.to_lowercase().ends_with(".toml") => scenario::read_file(Path::new(file))?,
        profile => profile.map(|profile| Given::flag("profile", profile)).into_iter().collect(),
    };
    let (runtime, mut problems) = (Runtime::new()?, Problems::default());
    let profile = scenario::load_profile(&runtime, &given, &mut problems);

    // The host wins where names meet; `--param` still reaches the profile.
    let declared = profile.iter().flat_map(|profile| &profile.description.parameters);
    let own: Vec<_> = declared
        .filter(|own| settings::find(&own.name).is_none() && !["help", "profile"].contains(&&*own.name))
        .collect();
    let mut command = command(profile.as_ref(), &own);
    if arguments.iter().any(|word| word == "--help" || word == "-h") {
        command = command.after_help(catalogue(&runtime)?);
    }
    match command.try_get_matches_from(arguments) {
        Ok(matches) => {
            let names =
                SETTINGS.iter().map(|setting| setting.name).chain(own.iter().map(|parameter| parameter.name.as_str()));
            given.extend(flags::given(&matches, names));
        }
        // Without the profile, its flags cannot be told from mistakes.
        Err(_) if profile.is_none() => return Err(problems.into_error()),
        Err(error) => error.exit(),
    }
    scenario::resolve(&runtime, profile, &given, problems)
}

/// The first word that is neither a flag nor a flag's value.
fn subject(arguments: &[OsString]) -> Option<&str> {
    let mut words = arguments.iter().map(|word| word.to_str().unwrap_or_default()).peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else { return Some(word) };
        let is_switch = ["help", "h", ""].contains(&flag)
            || settings::find(flag).is_some_and(|setting| setting.shape == Shape::Switch);
        words.next_if(|value| !is_switch && !flag.contains('=') && !value.starts_with("--"));
    }
    None
}

fn command(profile: Option<&Plugin>, own: &[&Parameter]) -> Command {
    let description = profile.map(|profile| &profile.description);
    let heading = description.map_or(String::new(), |description| format!("Parameters of {}", description.name));
    Command::new("loadcell run")
        .no_binary_name(true)
        .max_term_width(120)
        .about(description.map_or(ABOUT.into(), |profile| format!("{ABOUT}\n\n{}: {}", profile.name, profile.summary)))
        .arg(Arg::new(SUBJECT).help("A bundled profile, a .wasm file or a scenario's .toml file [default: sweep]"))
        .args(own.iter().map(|parameter| flags::for_parameter(parameter).help_heading(heading.clone())))
        .args(SETTINGS.iter().map(flags::for_setting))
}

fn catalogue(runtime: &Runtime) -> Result<String> {
    let mut text = "Bundled profiles (`loadcell run NAME --help` shows each one's parameters):\n".to_owned();
    for profile in runtime.bundled(Kind::Profile)?.into_iter().map(|plugin| plugin.description) {
        text += &format!("  {:<16} {}\n", [vec![profile.name], profile.aliases].concat().join(", "), profile.summary);
    }
    text += "\nBundled constraints:\n";
    for constraint in runtime.bundled(Kind::Constraint)?.into_iter().map(|plugin| plugin.description) {
        let keys: Vec<_> = constraint.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        text += &format!("  {:<16} {} (keys: {})\n", constraint.name, constraint.summary, keys.join(", "));
    }
    Ok(text)
}
