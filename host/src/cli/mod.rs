//! The command line.

mod flags;
mod progress;
mod run;
mod signals;
mod sim;
mod summary;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::Command;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs the command that `arguments` give, the program's name first.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let top = Command::new("loadcell")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Benchmarks LLM inference servers")
        .after_help("Try: loadcell run sweep --target sim --size 5 --max-duration 3s --output-tokens 32")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .disable_help_subcommand(true)
        .subcommand(Command::new("run").about(run::ABOUT))
        .subcommand(sim::command());
    // The flags of `run` depend on its profile, so it parses them itself.
    let result = match arguments.get(1).and_then(|word| word.to_str()) {
        Some("run") => run::run(&arguments[2..]),
        _ => top.get_matches_from(arguments).subcommand_matches("sim").map_or(Ok(BAD_INPUT), sim::serve),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        BAD_INPUT
    }))
}

/// Unlike `eprintln!`, this survives a closed pipe.
fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "error: {message}");
}
