//! The `resume` folder of an unfinished run: what began it, its bundled components, each plugin's
//! journal, and a checkpoint for each finished stage. A checkpoint is written last and whole, so it is
//! what commits a stage.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::stage::Heading;
use crate::scenario::{Scenario, plugin_digests};
use loadcell_core::metrics::{ClientLoad, Ledger, Ledgers, Part, PartKind};
use loadcell_core::scheduler::Allowance;
use loadcell_plugin::{BUNDLED, Journal, MAX_COMPONENT_BYTES, Substitutes, bundle, digest_of};
use loadcell_plumbing::files::{checksum, read_at_most, write_atomically};
use loadcell_results::folder::LogMarks;

/// Raise it with any change to what a checkpoint or a journal holds. Every earlier one must still be read.
const FORMAT: u32 = 3;
/// A checkpoint grows only at its end, and an older one is read as if it went on with this many zeros.
/// Postcard reads those as 0, false, none and empty, which is what the newer fields then are.
const PADDING_BYTES: usize = 4096;
const FOLDER: &str = "resume";
const MANIFEST: &str = "run.json";
const MAX_FILE_BYTES: usize = 256 << 20;
/// Each of 256 classes may have as many exact values as a whole stage.
const MAX_PARTS_BYTES: usize = 2 << 30;

/// What began a run.
#[derive(Deserialize, Serialize)]
pub struct Manifest {
    format: u32,
    host_version: String,
    /// The command's relative paths start here.
    pub working_folder: PathBuf,
    /// The command's words, without secrets.
    pub command: Vec<String>,
    /// What the settings, the data and the plugins came to, which a resumed run must match.
    pub fingerprint: Map<String, Value>,
}

impl Manifest {
    /// Fails if the run cannot be resumed by this release.
    pub fn read(run_folder: &Path) -> Result<Self> {
        let path = run_folder.join(FOLDER).join(MANIFEST);
        ensure!(
            path.exists(),
            "{} has no `{FOLDER}` folder, so it cannot be resumed. A dry run never has one. Run it anew",
            run_folder.display()
        );
        let manifest: Self = serde_json::from_slice(&read_at_most(&path, MAX_FILE_BYTES)?)
            .with_context(|| {
                format!("{} is damaged; put it back, or run it anew", path.display())
            })?;
        ensure!(
            (1..=FORMAT).contains(&manifest.format),
            "loadcell {} began this run, and keeps its progress in another form; resume it with that release",
            loadcell_core::text::printable(&manifest.host_version, 40)
        );
        Ok(manifest)
    }

    /// The bundled components that the run began with, which an upgrade may have replaced since.
    pub fn components(&self, run_folder: &Path) -> Substitutes {
        let find = |name: &str, digest: &str| {
            // Only a bundled plugin's name may become part of a path.
            bundle::current(name)?;
            if let Some(built_in) = bundle::with_digest(name, digest) {
                return Some(built_in.to_vec());
            }
            let kept = read_at_most(
                &component_path(&run_folder.join(FOLDER), name),
                MAX_COMPONENT_BYTES,
            )
            .ok()?;
            (digest_of(&kept) == digest).then_some(kept)
        };
        let digests = plugin_digests(&self.fingerprint);
        digests
            .filter_map(|(name, digest)| Some((name.into(), find(name, digest)?)))
            .collect()
    }
}

fn component_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.wasm"))
}

/// A finished stage, and the run's state just after it.
#[derive(Deserialize, Serialize)]
pub struct Checkpoint {
    pub heading: Heading,
    pub client: ClientLoad,
    pub allowance: Allowance,
    pub logs: LogMarks,
    /// The model that the target served, where none was named.
    pub found_model: Option<String>,
    /// The profile's comes first, then each constraint's.
    pub journal_lengths: Vec<u64>,
}

/// The ledger of a class, a target or a tag. It is stored as bytes, so that it too can grow at its end.
#[derive(Deserialize, Serialize)]
struct StoredPart {
    kind: PartKind,
    name: String,
    ledger: Vec<u8>,
}

pub struct Recovery {
    folder: PathBuf,
    pub journals: Vec<Journal>,
}

impl Recovery {
    pub fn begin(run_folder: &Path, scenario: &Scenario) -> Result<Self> {
        Self::discard(run_folder);
        let folder = run_folder.join(FOLDER);
        fs::create_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let manifest = Manifest {
            format: FORMAT,
            host_version: env!("CARGO_PKG_VERSION").into(),
            working_folder: std::env::current_dir()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
                .into(),
            command: scenario.command.clone(),
            fingerprint: scenario.fingerprint(),
        };
        write_atomically(
            &folder.join(MANIFEST),
            &serde_json::to_vec_pretty(&manifest)?,
        )?;
        for plugin in scenario.plugins().filter(|plugin| plugin.source == BUNDLED) {
            let name = &plugin.description.name;
            if let Some(bytes) = bundle::current(name) {
                write_atomically(&component_path(&folder, name), bytes)?;
            }
        }
        Self::reopen(run_folder, scenario)
    }

    pub fn reopen(run_folder: &Path, scenario: &Scenario) -> Result<Self> {
        let mut recovery = Self {
            folder: run_folder.join(FOLDER),
            journals: Vec::new(),
        };
        let lengths = recovery.committed_journal_lengths()?;
        for plugin in 0..=scenario.constraints.len() {
            let path = recovery.folder.join(format!("journal-{plugin}"));
            let length = lengths.get(plugin).copied().unwrap_or(0);
            let journal = Journal::open(&path, length).with_context(|| {
                format!(
                    "{} is damaged or missing; put it back, or run it anew",
                    path.display()
                )
            })?;
            recovery.journals.push(journal);
        }
        Ok(recovery)
    }

    /// Gives how long the journals were at the last stage that was committed, if any was.
    fn committed_journal_lengths(&self) -> Result<Vec<u64>> {
        let committed = (0..).take_while(|&stage| self.path_of(stage).exists());
        let Some(last) = committed.last() else {
            return Ok(Vec::new());
        };
        let (checkpoint, _) = self.read(last)?;
        Ok(checkpoint.journal_lengths)
    }

    pub fn discard(run_folder: &Path) {
        let folder = run_folder.join(FOLDER);
        // A folder of that name without a manifest is the user's own.
        let _ = if folder.join(MANIFEST).exists() {
            fs::remove_dir_all(folder)
        } else {
            fs::remove_dir(folder)
        };
    }

    fn path_of(&self, stage: u32) -> PathBuf {
        self.folder.join(format!("stage-{stage}"))
    }

    /// Gives the journals' lengths once they are on the disk, or `None` if any has been given up.
    pub fn commit_journals(&self) -> Result<Option<Vec<u64>>> {
        let lengths: std::io::Result<_> = self.journals.iter().map(Journal::commit).collect();
        lengths.with_context(|| format!("cannot write to {}", self.folder.display()))
    }

    /// `stage` counts the unmeasured stages too.
    pub fn write(&self, stage: u32, checkpoint: &Checkpoint, ledgers: &Ledgers) -> Result<()> {
        // Left from before a damaged checkpoint was deleted, it would pass for this one's successor.
        let _ = fs::remove_file(self.path_of(stage + 1));
        if ledgers.whole.has_parts {
            write_checked(&self.path_of_parts(stage), &stored_parts(ledgers)?)?;
        }
        write_checked(&self.path_of(stage), &(checkpoint, &ledgers.whole))
    }

    pub fn read(&self, stage: u32) -> Result<(Checkpoint, Ledgers)> {
        let path = self.path_of(stage);
        let damaged = || {
            format!(
                "{} is damaged; delete it to resume from that stage",
                path.display()
            )
        };
        let (checkpoint, whole): (Checkpoint, Ledger) =
            decode_checked(&read_at_most(&path, MAX_FILE_BYTES)?).with_context(damaged)?;
        let mut ledgers = Ledgers::new(whole);
        if ledgers.whole.has_parts {
            self.read_parts(stage, &mut ledgers).with_context(damaged)?;
        }
        Ok((checkpoint, ledgers))
    }

    fn path_of_parts(&self, stage: u32) -> PathBuf {
        self.path_of(stage).with_extension("parts")
    }

    fn read_parts(&self, stage: u32, ledgers: &mut Ledgers) -> Option<()> {
        let bytes = read_at_most(&self.path_of_parts(stage), MAX_PARTS_BYTES).ok()?;
        for StoredPart { kind, name, ledger } in decode_checked::<Vec<_>>(&bytes)? {
            let ledger = decode_padded(&ledger)?;
            ledgers.add_part(kind, Part { name, ledger });
        }
        Some(())
    }
}

fn stored_parts(ledgers: &Ledgers) -> Result<Vec<StoredPart>> {
    let mut stored = Vec::new();
    for kind in PartKind::ALL {
        for part in ledgers.parts(kind) {
            stored.push(StoredPart {
                kind,
                name: part.name.clone(),
                ledger: postcard::to_allocvec(&part.ledger)?,
            });
        }
    }
    Ok(stored)
}

fn write_checked(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut bytes = postcard::to_allocvec(value)?;
    bytes.extend(checksum(&bytes[..]).to_le_bytes());
    write_atomically(path, &bytes)
}

fn decode_checked<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (body, _) = bytes
        .split_last_chunk()
        .filter(|(body, check)| checksum(body) == u64::from_le_bytes(**check))?;
    decode_padded(body)
}

fn decode_padded<T: DeserializeOwned>(body: &[u8]) -> Option<T> {
    postcard::from_bytes(&[body, &[0; PADDING_BYTES]].concat()).ok()
}
