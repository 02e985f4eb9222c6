//! The log of who changed what.

use anyhow::Result;
use rusqlite::OptionalExtension;
use serde_json::{Map, Value};

use super::database::Store;
use super::rows;
use crate::records::{AuditEntry, now};
use crate::refusal::Refusal;

/// Each team has its own limit, so that none can push another's entries out of the log.
const MAX_ENTRIES_PER_TEAM: u32 = 100_000;

impl Store {
    /// The entry's id and time are set here.
    pub fn add_to_audit(&self, entry: AuditEntry) -> Result<(), Refusal> {
        let entry = |id| AuditEntry {
            id,
            at: now(),
            ..entry
        };
        self.add(entry, |_| Ok(()))?;
        Ok(())
    }

    /// The newest come first.
    pub fn audit_before(&self, id: i64, team: Option<&str>, limit: u32) -> Result<Vec<AuditEntry>> {
        let clauses = "WHERE id < ?1 AND (?2 IS NULL OR team = ?2) ORDER BY id DESC LIMIT ?3";
        rows::select(&self.connection(), clauses, (id, team, limit))
    }

    pub fn trim_audit(&self, team: &str) -> Result<()> {
        self.connection().execute(
            "DELETE FROM audit WHERE team = ?1
            AND id <= (SELECT id FROM audit WHERE team = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
            (team, MAX_ENTRIES_PER_TEAM),
        )?;
        Ok(())
    }

    /// The fields of any record. No table holds a secret among those.
    pub fn fields_of(&self, table: &'static str, id: i64) -> Result<Map<String, Value>> {
        let sql = format!("SELECT body FROM {table} WHERE id = ?");
        let body: Option<String> = self
            .connection()
            .query_row(&sql, [id], |row| row.get(0))
            .optional()?;
        Ok(serde_json::from_str(body.as_deref().unwrap_or("{}"))?)
    }
}
