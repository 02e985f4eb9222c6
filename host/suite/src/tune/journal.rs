//! The folder of a tuning, and the trials that it has finished.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::ranking::Ranking;
use super::render;
use super::setting::TuneCase;
use super::trial::Trial;
use loadcell_engine::run::now;
use loadcell_plumbing::files::{read_at_most, write_atomically};
use loadcell_results::folder::{TUNING, new_folder};

const SCHEMA: u32 = 1;
const PAGE: &str = "index.html";
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

/// The part of `tune.json` that is read back. The rest follows from it.
#[derive(Deserialize, Serialize)]
struct Stored {
    schema: u32,
    case_checksum: String,
    trials: Vec<Trial>,
}

#[derive(Serialize)]
struct Record<'a> {
    answer: String,
    #[serde(flatten)]
    ranking: &'a Ranking,
    #[serde(flatten)]
    stored: &'a Stored,
}

pub struct Journal {
    pub folder: PathBuf,
    stored: Stored,
    /// Keeps a second tuning out of the folder.
    _lock: File,
}

impl Journal {
    /// Takes a new folder, or one that a tuning of the same case has left.
    pub fn open(given: Option<&Path>, case: &TuneCase) -> Result<Self> {
        let name = format!("{}-tune", now().replace([':', '-'], ""));
        let folder = given.map_or_else(
            || new_folder(&name),
            |path| fs::create_dir_all(path).map(|()| path.into()),
        );
        let folder =
            folder.context("cannot make the folder for the results; choose another with --out")?;
        let lock = File::open(&folder)?;
        lock.try_lock().with_context(|| {
            format!(
                "another tuning is writing to {}; wait for it, or choose another --out",
                folder.display()
            )
        })?;
        let stored = if folder.join(TUNING).exists() {
            read(&folder.join(TUNING), case)?
        } else {
            ensure!(
                !folder.join(PAGE).exists(),
                "{} holds other results, which are never overwritten; choose another --out",
                folder.display()
            );
            Stored {
                schema: SCHEMA,
                case_checksum: case.checksum(),
                trials: Vec::new(),
            }
        };
        Ok(Self {
            folder,
            stored,
            _lock: lock,
        })
    }

    pub fn page(&self) -> PathBuf {
        self.folder.join(PAGE)
    }

    pub fn trials(&self) -> &[Trial] {
        &self.stored.trials
    }

    pub(super) fn find(&self, place: usize, round: usize) -> Option<&Trial> {
        self.trials()
            .iter()
            .find(|trial| trial.is_of(place) && trial.round == round)
    }

    pub(super) fn add(&mut self, trial: Trial) {
        self.stored.trials.push(trial);
    }

    pub(super) fn save(&self, ranking: &Ranking) -> Result<()> {
        let record = Record {
            answer: render::answer(ranking),
            ranking,
            stored: &self.stored,
        };
        let json = serde_json::to_string_pretty(&record)? + "\n";
        write_atomically(&self.folder.join(TUNING), json.as_bytes())?;
        write_atomically(&self.page(), render::page(ranking).as_bytes())
    }
}

fn read(path: &Path, case: &TuneCase) -> Result<Stored> {
    let stored: Stored = serde_json::from_slice(&read_at_most(path, MAX_RECORD_BYTES)?)
        .with_context(|| {
            format!(
                "{} is damaged; put it back, or choose another --out",
                path.display()
            )
        })?;
    ensure!(
        stored.schema <= SCHEMA,
        "a newer loadcell wrote {}; upgrade this one",
        path.display()
    );
    ensure!(
        stored.case_checksum == case.checksum(),
        "{} is of another case, or the case, its variables or its files have changed since; put them back to go on, or choose another --out",
        path.display()
    );
    Ok(stored)
}
