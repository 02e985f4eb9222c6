//! Copies a data folder that a service may be using.
//!
//! The database is copied first, in one transaction, and then the files of its records. A run that
//! is going on is copied as a crash would have left it, so a service that starts on the copy resumes it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};

use crate::folder::{
    DATABASE_FILE, RUN_FOLDER, create_private_folder, open_private_file, put_in_place,
};
use crate::records::{Dataset, PluginEntry, Stored};
use loadcell_client::api::Benchmark;
use loadcell_results::folder::REPORT;

/// A run whose stages end faster than it can be copied is taken as it is after so many tries.
const MAX_ATTEMPTS: u32 = 5;

/// The copy of each file that has several names, by its inode.
type Copies = HashMap<u64, PathBuf>;

/// Gives the number of benchmarks. The copy gets its name only once it is whole.
pub fn back_up(data: &Path, copy: &Path) -> Result<u64> {
    let database = data.join(DATABASE_FILE);
    ensure!(
        database.is_file(),
        "{} is no service's data folder; give that as --data",
        data.display()
    );
    ensure!(
        !copy.exists(),
        "{} exists, and is never overwritten; give a new folder",
        copy.display()
    );
    let copy = std::path::absolute(copy)?;
    let parent = copy.parent().unwrap_or(&copy);
    let cannot = || format!("cannot back up to {}", copy.display());
    fs::create_dir_all(parent).with_context(cannot)?;
    ensure!(
        !parent.canonicalize()?.starts_with(data.canonicalize()?),
        "a backup inside the data folder would be lost with it; give a folder outside"
    );
    let unfinished = tempfile::tempdir_in(parent).with_context(cannot)?;
    let folder = unfinished.path().join("data");
    let benchmarks = copy_data(data, &folder).with_context(cannot)?;
    put_in_place(&folder, &copy).with_context(cannot)?;
    Ok(benchmarks)
}

fn copy_data(data: &Path, copy: &Path) -> Result<u64> {
    create_private_folder(copy)?;
    let copied_database = copy.join(DATABASE_FILE);
    let file = open_private_file(&copied_database)?;
    let original =
        Connection::open_with_flags(data.join(DATABASE_FILE), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    original.execute("VACUUM INTO ?", [copied_database.to_string_lossy()])?;
    file.sync_all()?;

    let database = Connection::open(&copied_database)?;
    database.execute_batch("PRAGMA foreign_keys = ON")?;
    let mut copies = Copies::new();
    for table in [Dataset::TABLE, PluginEntry::TABLE, Benchmark::TABLE] {
        create_private_folder(&copy.join(table))?;
        for id in ids_in(&database, table)? {
            let name = format!("{table}/{id}");
            copy_record(&data.join(&name), &copy.join(&name), &mut copies)?;
            let sql = format!("SELECT NOT EXISTS (SELECT 1 FROM {table} WHERE id = ?)");
            if original.query_row(&sql, [id], |row| row.get(0))? {
                // It has been deleted meanwhile, so some of its files may be missing.
                database.execute(&format!("DELETE FROM {table} WHERE id = ?"), [id])?;
                let _ = fs::remove_dir_all(copy.join(&name));
            }
        }
        File::open(copy.join(table))?.sync_all()?;
    }
    Ok(ids_in(&database, Benchmark::TABLE)?.len() as u64)
}

fn ids_in(database: &Connection, table: &str) -> rusqlite::Result<Vec<i64>> {
    let mut statement = database.prepare(&format!("SELECT id FROM {table}"))?;
    statement.query_map([], |row| row.get(0))?.collect()
}

/// A run's files agree with each other only within one stage, and each stage writes the report anew.
fn copy_record(from: &Path, to: &Path, copies: &mut Copies) -> io::Result<()> {
    let report = from.join(RUN_FOLDER).join(REPORT);
    let written_at = || report.metadata().and_then(|file| file.modified()).ok();
    for _ in 0..MAX_ATTEMPTS {
        let before = written_at();
        let _ = fs::remove_dir_all(to);
        copy_tree(from, to, copies)?;
        if written_at() == before {
            break;
        }
    }
    Ok(())
}

/// A file that goes away while it is waited for is left out.
fn copy_tree(from: &Path, to: &Path, copies: &mut Copies) -> io::Result<()> {
    let mut copy = || {
        if from.is_dir() {
            fs::create_dir(to)?;
            for entry in fs::read_dir(from)? {
                let name = entry?.file_name();
                copy_tree(&from.join(&name), &to.join(&name), copies)?;
            }
        } else {
            copy_file(from, to, copies)?;
        }
        File::open(to)?.sync_all()
    };
    match copy() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// A queued run's inputs are links to data sets and plugins, and stay links in the copy.
fn copy_file(from: &Path, to: &Path, copies: &mut Copies) -> io::Result<()> {
    let file = from.metadata()?;
    if file.nlink() > 1 {
        let first_copy = copies.entry(file.ino()).or_insert_with(|| to.into());
        if first_copy.exists() {
            return fs::hard_link(first_copy, to);
        }
    }
    fs::copy(from, to).map(drop)
}
