//! Where the service keeps its files. No name that a user gives is part of a path.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::records::{Dataset, PluginEntry, Stored};
use loadcell_client::api::Benchmark;

// These four are in a benchmark's folder.
pub const SCENARIO_FILE: &str = "scenario.toml";
pub const LOG_FILE: &str = "log";
pub const RUN_FOLDER: &str = "run";
/// It holds links to the data set and the plugins, so that deleting those does not break a waiting run.
pub const INPUTS_FOLDER: &str = "inputs";

pub const DATABASE_FILE: &str = "loadcell.db";
const LOCK_FILE: &str = "loadcell.db.lock";
const SCRATCH_FOLDER: &str = "half-written";

pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    /// Creates what is missing of the folder, and locks it against other services.
    pub fn claim(path: &Path) -> Result<Self> {
        let cannot_write = || {
            format!(
                "cannot write to {}; choose another folder with --data",
                path.display()
            )
        };
        create_private_folder(path).with_context(cannot_write)?;
        let lock = open_private_file(&path.join(LOCK_FILE)).with_context(cannot_write)?;
        ensure!(
            lock.try_lock().is_ok(),
            "another service is using {}; stop it, or give another --data",
            path.display()
        );
        let folder = Self {
            path: path.canonicalize()?,
            _lock: lock,
        };
        let _ = fs::remove_dir_all(folder.scratch());
        for name in [
            Benchmark::TABLE,
            Dataset::TABLE,
            PluginEntry::TABLE,
            SCRATCH_FOLDER,
        ] {
            create_private_folder(&path.join(name)).with_context(cannot_write)?;
        }
        // The database is created here, with a mode that SQLite would not give it.
        open_private_file(&path.join(DATABASE_FILE)).with_context(cannot_write)?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn database(&self) -> PathBuf {
        self.path.join(DATABASE_FILE)
    }

    /// The place for files that are still being written. It is emptied at each start.
    pub fn scratch(&self) -> PathBuf {
        self.path.join(SCRATCH_FOLDER)
    }

    /// A benchmark's folder, or the file of a data set or plugin.
    pub fn of<T: Stored>(&self, id: i64) -> PathBuf {
        self.path.join(T::TABLE).join(id.to_string())
    }

    pub fn of_run(&self, id: i64) -> PathBuf {
        self.of::<Benchmark>(id).join(RUN_FOLDER)
    }

    /// Takes the folder's path out of an error's text, since teams need not know it.
    pub fn hide_path(&self, text: &str) -> String {
        let path = self.path.display().to_string();
        text.replace(&format!("{path}/"), "")
            .replace(&path, "the data folder")
    }
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn open_private_file(path: &Path) -> io::Result<File> {
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
}

/// Moves a finished file or folder to its place, over what a crash may have left there.
pub fn put_in_place(from: &Path, to: &Path) -> Result<()> {
    let _ = fs::remove_dir_all(to);
    File::open(from)?.sync_all()?;
    fs::rename(from, to)?;
    File::open(to.parent().unwrap_or(to))?.sync_all()?;
    Ok(())
}
