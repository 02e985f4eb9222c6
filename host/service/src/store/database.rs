//! Opening the database, its stream of changes, and the calls that suit any table.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use tokio::sync::broadcast;

use super::rows;
use crate::records::Stored;
use crate::refusal::Refusal;
use crate::vault::Vault;
use loadcell_client::api::Benchmark;

/// A database's `user_version` is how many of these it has had. One that is released never changes.
const MIGRATIONS: [&str; 2] = [
    include_str!("0001-first.sql"),
    include_str!("0002-history.sql"),
];

const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -65536";

/// A watcher that falls further behind than this is told to list anew.
const CHANGES_KEPT: usize = 1024;

pub enum Change {
    /// It lacks `before` if the benchmark is new, and `after` if it is deleted.
    Benchmark {
        before: Option<Box<Benchmark>>,
        after: Option<Box<Benchmark>>,
        /// The later of the two, serialised once for all watchers.
        json: String,
    },
    /// A token, a team or a target has changed, and with it what someone may see.
    Access,
}

pub struct Store {
    connection: Mutex<Connection>,
    changes: broadcast::Sender<Arc<Change>>,
    pub(super) vault: Vault,
}

impl Store {
    pub fn open(path: &Path, vault: Vault) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        connection
            .execute_batch(PRAGMAS)
            .with_context(|| cannot_open(path))?;
        connection.set_prepared_statement_cache_capacity(128);
        migrate(&mut connection, path)?;
        Ok(Self {
            connection: Mutex::new(connection),
            changes: broadcast::Sender::new(CHANGES_KEPT),
            vault,
        })
    }

    pub(super) fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn watch(&self) -> broadcast::Receiver<Arc<Change>> {
        self.changes.subscribe()
    }

    pub(super) fn announce(&self, change: Change) {
        // Sending fails only if nobody is watching.
        let _ = self.changes.send(Arc::new(change));
    }

    pub fn all<T: Stored>(&self) -> Result<Vec<T>> {
        rows::select(&self.connection(), "ORDER BY id", [])
    }

    pub fn get<T: Stored>(&self, id: i64) -> Result<T, Refusal> {
        rows::get(&self.connection(), id)
    }

    /// Both closures are given the new id. `place_file` moves any file that goes with the record to its
    /// place, once the database is sure to take the record.
    pub fn add<T: Stored>(
        &self,
        make: impl FnOnce(i64) -> T,
        place_file: impl FnOnce(i64) -> Result<()>,
    ) -> Result<T, Refusal> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        let id = rows::next_id::<T>(&transaction)?;
        let record = make(id);
        rows::put(&transaction, id, &record)?;
        place_file(id)?;
        transaction.commit()?;
        Ok(record)
    }

    /// Watchers do not hear of this, so benchmarks have [`Store::update_benchmark`] instead.
    pub fn update<T: Stored>(&self, id: i64, edit: impl FnOnce(&mut T)) -> Result<T, Refusal> {
        let connection = self.connection();
        let mut record = rows::get(&connection, id)?;
        edit(&mut record);
        rows::put(&connection, id, &record)?;
        Ok(record)
    }

    /// Benchmarks have [`Store::delete_benchmark`] instead.
    pub fn delete<T: Stored>(&self, id: i64) -> Result<(), Refusal> {
        let sql = format!("DELETE FROM {} WHERE id = ?", T::TABLE);
        let deleted = self.connection().execute(&sql, [id])?;
        self.announce(Change::Access);
        if deleted == 0 {
            return Err(Refusal::not_found());
        }
        Ok(())
    }
}

fn migrate(connection: &mut Connection, path: &Path) -> Result<()> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version as usize <= MIGRATIONS.len(),
        "a newer loadcell wrote {}; upgrade this one",
        path.display()
    );
    for (migration, number) in MIGRATIONS.into_iter().zip(1..).skip(version as usize) {
        let transaction = connection.transaction()?;
        transaction
            .execute_batch(migration)
            .with_context(|| cannot_open(path))?;
        transaction.pragma_update(None, "user_version", number)?;
        transaction.commit()?;
    }
    Ok(())
}

fn cannot_open(path: &Path) -> String {
    format!(
        "cannot open {}; put back a copy of it, or give another --data",
        path.display()
    )
}
