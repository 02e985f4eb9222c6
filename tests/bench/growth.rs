//! How the cost of a long report, a comparison and a dry run of sessions grows with its size.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::measure::median;
use crate::processes::{LOADCELL, Usage, run_in};

struct Case {
    what: &'static str,
    sizes: [u32; 2],
    /// The command that makes its input, if it has any.
    preparation: Option<fn(u32) -> String>,
    command: fn(u32) -> String,
}

const DRY: &str = "--dry-run --quiet --target sim:slots=256";

const CASES: [Case; 3] = [
    Case {
        what: "Stages of a dry run",
        sizes: [100, 1000],
        preparation: None,
        command: |stages| {
            let streams = vec!["2"; stages as usize].join(",");
            format!("run concurrent --streams {streams} --max-requests 10 {DRY}")
        },
    },
    Case {
        what: "Requests on each side of `compare`",
        sizes: [50_000, 500_000],
        preparation: Some(|requests| {
            format!(
                "run concurrent --streams 64 --output-tokens 2..4 --max-requests {requests} --out run {DRY}"
            )
        }),
        command: |_| "compare run run".into(),
    },
    Case {
        what: "Turns in a dry run of 256 sessions",
        sizes: [20, 200],
        preparation: None,
        command: |turns| {
            let requests = 256 * turns;
            format!("run concurrent --streams 256 --turns {turns} --max-requests {requests} {DRY}")
        },
    },
];

pub(crate) fn print_table(runs: u32) -> Result<()> {
    println!("\n| What grows | Sizes | CPU, s | Ratio | Peak memory, MB |\n|---|---|---|---|---|");
    for case in CASES {
        let [few, many] = case.sizes;
        let (few_s, few_mb) = measure(&case, few, runs)?;
        let (many_s, many_mb) = measure(&case, many, runs)?;
        println!(
            "| {} | {few} and {many} | {few_s:.2} and {many_s:.2} | {:.1} | {few_mb:.0} and {many_mb:.0} |",
            case.what,
            many_s / few_s
        );
    }
    Ok(())
}

/// Gives the medians of the CPU time in seconds, and of the peak memory in MB.
fn measure(case: &Case, size: u32, runs: u32) -> Result<(f64, f64)> {
    let folder = tempfile::tempdir()?;
    if let Some(preparation) = case.preparation {
        loadcell(folder.path(), &preparation(size))?;
    }
    let usages: Vec<Usage> = (0..runs)
        .map(|_| loadcell(folder.path(), &(case.command)(size)))
        .collect::<Result<_>>()?;
    let middle =
        |of: fn(&Usage) -> f64| median(usages.iter().map(of).collect()).unwrap_or(f64::NAN);
    Ok((middle(|usage| usage.cpu_s), middle(|usage| usage.peak_mb)))
}

fn loadcell(folder: &Path, words: &str) -> Result<Usage> {
    run_in(
        folder,
        Command::new(LOADCELL).args(words.split_whitespace()),
    )
}
