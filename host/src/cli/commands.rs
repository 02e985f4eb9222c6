//! Finds the subcommand, and turns its outcome into an exit status.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

use super::output::{self, BAD_INPUT, SUCCEEDED, complain};
use super::{
    backup, data, manifest, plugin, publish, record, results, resume, run, run_arguments, serve,
    service_child, sim, suite, translate, tune,
};
use loadcell_plugin::{COMPILE_COMMAND, Runtime};
use loadcell_service::{ANALYSE_COMMAND, REHEARSE_COMMAND, RUN_COMMAND};

/// Runs the command that `arguments` give, the program's name first.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    ExitCode::from(dispatch(arguments).unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        BAD_INPUT
    }))
}

fn command() -> Command {
    Command::new("loadcell")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Benchmarks LLM inference servers")
        .after_help(
            "Try: loadcell run sweep --target sim --size 5 --max-duration 3s --output-tokens 32",
        )
        .subcommand_required(true)
        .arg_required_else_help(true)
        .disable_help_subcommand(true)
        .subcommand(
            Command::new("run")
                .about(run_arguments::ABOUT)
                .args(run_arguments::common_flags()),
        )
        .subcommand(resume::command())
        .subcommands(results::commands())
        .subcommand(data::command())
        .subcommand(record::command())
        .subcommand(suite::command())
        .subcommand(tune::command())
        .subcommand(translate::command())
        .subcommand(manifest::command())
        .subcommand(serve::command())
        .subcommand(publish::command())
        .subcommand(backup::command())
        .subcommand(plugin::command())
        .subcommand(sim::command())
        .subcommand(
            Command::new("completions")
                .about("Print completions for a shell")
                .arg(
                    Arg::new("SHELL")
                        .required(true)
                        .value_parser(value_parser!(Shell)),
                ),
        )
}

fn dispatch(arguments: Vec<OsString>) -> Result<u8> {
    match arguments.get(1).and_then(|word| word.to_str()) {
        // The flags of `run` depend on its profile, so it parses them itself.
        Some("run") => run::run(&arguments[2..]),
        // loadcell starts itself with the next four, which `--help` does not show.
        Some(RUN_COMMAND) => service_child::run(),
        Some(REHEARSE_COMMAND) => service_child::rehearse(),
        Some(ANALYSE_COMMAND) => Ok(loadcell_service::analyse()),
        Some(COMPILE_COMMAND) => {
            Runtime::new()?.serve_as_compiler()?;
            Ok(SUCCEEDED)
        }
        _ => match command().try_get_matches_from(arguments) {
            Ok(matches) => run_subcommand(&matches),
            Err(message) => output::exit_with(message),
        },
    }
}

fn run_subcommand(matches: &ArgMatches) -> Result<u8> {
    match matches.subcommand() {
        Some(("plugin", matches)) => plugin::run(matches),
        Some(("resume", matches)) => resume::resume(matches),
        Some(("data", matches)) => data::show(matches),
        Some(("record", matches)) => record::record(matches),
        Some(("suite", matches)) => suite::run(matches),
        Some(("tune", matches)) => tune::run(matches),
        Some(("translate", matches)) => translate::run(matches),
        Some(("manifest", matches)) => manifest::print(matches),
        Some(("serve", matches)) => serve::serve(matches),
        Some(("publish", matches)) => publish::publish(matches),
        Some(("backup", matches)) => backup::back_up(matches),
        Some(("report", matches)) => results::report(matches),
        Some(("compare", matches)) => results::compare(matches),
        Some(("schema", matches)) => results::schema(matches),
        Some(("completions", matches)) => completions(matches),
        Some(("sim", matches)) => sim::serve(matches),
        _ => Ok(BAD_INPUT),
    }
}

fn completions(matches: &ArgMatches) -> Result<u8> {
    let shell = matches.get_one("SHELL").copied().unwrap_or(Shell::Bash);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "loadcell", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(SUCCEEDED)
}
