//! `loadcell report`, `compare` and `schema`.

use std::io::{BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::colour::Colour;
use super::flags::run_folder;
use super::output::{FAILED, SUCCEEDED, note};
use loadcell_engine::scenario::settings::{self, Rule};
use loadcell_plugin::Runtime;
use loadcell_results::compare::{Gate, Policy, Verdict};
use loadcell_results::folder::SavedRun;
use loadcell_results::present::{self, Format, comparison};

pub fn commands() -> [Command; 3] {
    let folder = run_folder();
    let format = |formats: &[&'static str]| {
        Arg::new("format")
            .long("format")
            .value_parser(formats.to_vec())
            .default_value(formats[0])
    };
    let gate = Arg::new("fail-on")
        .long("fail-on")
        .value_name("FIGURE>N%")
        .action(ArgAction::Append)
        .value_parser(Gate::parse);
    let strict = Arg::new("strict")
        .long("strict")
        .action(ArgAction::SetTrue)
        .requires("fail-on");
    [
        Command::new("report")
            .about("Write a run's report.html again, or print the run in another format")
            .args([folder.clone().help("A run's folder"), format(&Format::ALL.map(Format::name))]),
        Command::new("compare").about("Compare runs with the first of them, load by load").args([
            folder.num_args(2..=8).help("The runs' folders, the baseline first"),
            format(&comparison::Format::ALL.map(comparison::Format::name)),
            gate.help(
                "Exit 1 if the figure is worse by more than this, and beyond the noise: 'ttft.p50>5%'. \
                 Also tpot, itl, e2e, throughput, goodput, attainment, failure-rate, and a search's streams. \
                 'chat/ttft.p50>5%' is about one class, and '*/ttft.p50>5%' about each",
            ),
            strict.help("Exit 1 for a gate that is undecided, too"),
        ]),
        Command::new("schema")
            .about("Print the JSON Schema of reports or of scenario files")
            .arg(Arg::new("OF").required(true).value_parser(["report", "scenario"])),
    ]
}

fn word<'a>(matches: &'a ArgMatches, name: &str) -> &'a str {
    matches.get_one::<String>(name).map_or("", String::as_str)
}

fn open_runs(matches: &ArgMatches) -> Result<Vec<SavedRun>> {
    matches
        .get_many::<PathBuf>("RUN")
        .into_iter()
        .flatten()
        .map(|path| SavedRun::open(path))
        .collect()
}

/// A reader that leaves early, as `head` does, is no failure.
fn print(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error) if error.chain().any(is_broken_pipe) => Ok(()),
        written => written,
    }
}

fn is_broken_pipe(cause: &(dyn std::error::Error + 'static)) -> bool {
    // A CSV error does not give the I/O error inside it as its source.
    let io_error = match cause.downcast_ref().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(error)) => Some(error),
        _ => cause.downcast_ref::<std::io::Error>(),
    };
    io_error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

pub fn report(matches: &ArgMatches) -> Result<u8> {
    let run = open_runs(matches)?.pop().context("give a run's folder")?;
    match Format::named(word(matches, "format")).context("give a format")? {
        Format::Html => note(&format!("Wrote {}", present::write_page(&run)?.display())),
        format => print(|out| present::export(&run, format, out))?,
    }
    Ok(SUCCEEDED)
}

pub fn compare(matches: &ArgMatches) -> Result<u8> {
    let runs = open_runs(matches)?;
    let gates = matches
        .get_many::<Gate>("fail-on")
        .into_iter()
        .flatten()
        .cloned()
        .collect();
    let policy = Policy {
        gates,
        is_strict: matches.get_flag("strict"),
        load_settings: settings::names_with(Rule::ShapesLoad),
    };
    let comparison = loadcell_results::compare::compare(&runs, &policy)?;
    let format = comparison::Format::named(word(matches, "format")).context("give a format")?;
    let mut text = comparison::render(&comparison, &runs, format)?;
    if format == comparison::Format::Table {
        text = with_first_word_painted(&text, comparison.verdict);
    }
    print(|out| Ok(out.write_all(text.as_bytes())?))?;
    Ok(if comparison.verdict == Verdict::Fail {
        FAILED
    } else {
        SUCCEEDED
    })
}

/// The table opens with the verdict.
fn with_first_word_painted(table: &str, verdict: Verdict) -> String {
    let (word, rest) = table.split_at(table.find(':').unwrap_or(0));
    Colour::of(verdict).paint(word, &std::io::stdout()) + rest
}

pub fn schema(matches: &ArgMatches) -> Result<u8> {
    let text = match word(matches, "OF") {
        "report" => format!("{:#}\n", loadcell_core::report::schema()),
        _ => format!(
            "{:#}\n",
            loadcell_engine::scenario::scenario_schema(&Runtime::new()?.all_bundled()?)
        ),
    };
    print(|out| Ok(out.write_all(text.as_bytes())?))?;
    Ok(SUCCEEDED)
}
