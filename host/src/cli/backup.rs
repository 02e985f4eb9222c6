//! `loadcell backup`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, value_parser};

use super::output::{self, SUCCEEDED};
use super::serve::{data_folder, given_data_folder};
use loadcell_core::text::counted;

pub fn command() -> Command {
    Command::new("backup")
        .about("Copy the data folder of a `loadcell serve`, even while that runs")
        .args([
            Arg::new("COPY")
                .required(true)
                .value_parser(value_parser!(PathBuf))
                .help("A new folder, which `loadcell serve --data` can then take"),
            data_folder(),
        ])
}

pub fn back_up(matches: &ArgMatches) -> Result<u8> {
    let copy: &PathBuf = matches.get_one("COPY").context("give a new folder")?;
    let benchmarks = loadcell_service::back_up(given_data_folder(matches)?, copy)?;
    output::print(&format!(
        "Copied {} to {}. Keep the service's --key-file too, in another place.\n",
        counted(benchmarks, "benchmark"),
        copy.display()
    ))?;
    Ok(SUCCEEDED)
}
