//! The benchmarks that wait to be read and judged, and what came of that.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use super::database::Store;
use super::rows;
use super::webhooks::post_alert;
use crate::records::Alert;
use crate::refusal::Refusal;
use loadcell_client::api::Benchmark;
use loadcell_results::compare::{LoadReadings, Reading};

/// Why a benchmark is to be assessed. `0002-history.sql` has these numbers too. It also gives those
/// that an earlier release stored the number 2, which makes them wait for all others.
#[derive(Clone, Copy)]
pub enum Cause {
    /// Only this is news to the webhooks.
    Ended = 0,
    /// Its files or labels have changed, or a series that holds it has.
    Changed = 1,
}

/// Stands for all the causes that a benchmark had when this was drawn.
pub struct Ticket {
    pub id: i64,
    pub has_just_ended: bool,
    number: i64,
}

/// One of a benchmark's loads.
pub struct StoredLoad {
    pub name: String,
    pub position: u32,
}

impl Store {
    pub fn reassess(&self, id: i64) -> Result<()> {
        reassess(&self.connection(), id)
    }

    pub fn is_unassessed(&self, id: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM unassessed WHERE id = ?)";
        Ok(self.connection().query_row(sql, [id], |row| row.get(0))?)
    }

    pub fn next_ticket(&self) -> Result<Option<Ticket>> {
        let connection = self.connection();
        let mut statement = connection.prepare_cached(
            "SELECT id, cause, (SELECT max(ticket) FROM unassessed WHERE id = u.id)
            FROM unassessed u ORDER BY cause, ticket LIMIT 1",
        )?;
        let ticket = statement.query_row([], |row| {
            Ok(Ticket {
                id: row.get(0)?,
                has_just_ended: row.get::<_, i64>(1)? == Cause::Ended as i64,
                number: row.get(2)?,
            })
        });
        Ok(ticket.optional()?)
    }

    pub fn put_off(&self, ticket: &Ticket) -> Result<()> {
        move_to_the_back(&self.connection(), ticket.id)
    }

    /// Stores all of an assessment or none of it. `edit` changes the benchmark, and gives what the
    /// webhooks are to hear of it. An assessment that a later ticket has outdated stores nothing.
    pub fn finish_assessment(
        &self,
        ticket: &Ticket,
        loads: &[LoadReadings],
        edit: impl FnOnce(&mut Benchmark) -> Option<Alert>,
    ) -> Result<(), Refusal> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        let sql = "SELECT max(ticket) FROM unassessed WHERE id = ?";
        let latest: Option<i64> = transaction.query_row(sql, [ticket.id], |row| row.get(0))?;
        if latest != Some(ticket.number) {
            move_to_the_back(&transaction, ticket.id)?;
            return Ok(transaction.commit()?);
        }
        let before: Benchmark = rows::get(&transaction, ticket.id)?;
        let mut after = before.clone();
        if let Some(alert) = edit(&mut after) {
            post_alert(&transaction, &alert)?;
        }
        rows::put(&transaction, ticket.id, &after)?;
        transaction.execute("DELETE FROM readings WHERE id = ?", [ticket.id])?;
        for (position, load) in (0..).zip(loads) {
            let row = (
                ticket.id,
                &load.load,
                position,
                serde_json::to_string(&load.figures)?,
            );
            transaction.execute("INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?)", row)?;
        }
        transaction.execute("DELETE FROM unassessed WHERE id = ?", [ticket.id])?;
        transaction.commit()?;
        if serde_json::to_string(&before)? != serde_json::to_string(&after)? {
            self.announce_benchmark(Some(before), Some(after));
        }
        Ok(())
    }

    pub fn loads_of(&self, id: i64) -> Result<Vec<StoredLoad>> {
        let connection = self.connection();
        let sql = "SELECT load, position FROM readings WHERE id = ? ORDER BY position";
        let mut statement = connection.prepare_cached(sql)?;
        let loads = statement.query_map([id], |row| {
            Ok(StoredLoad {
                name: row.get(0)?,
                position: row.get(1)?,
            })
        })?;
        Ok(loads.collect::<Result<_, _>>()?)
    }

    /// There are none if the benchmark lacks the load, or has not been read yet.
    pub fn readings_at(&self, id: i64, load: &str) -> Result<Vec<Reading>> {
        let connection = self.connection();
        let body: Option<String> = connection
            .prepare_cached("SELECT body FROM readings WHERE id = ? AND load = ?")?
            .query_row((id, load), |row| row.get(0))
            .optional()?;
        Ok(serde_json::from_str(body.as_deref().unwrap_or("[]"))?)
    }
}

/// So a benchmark that keeps changing does not hold up the others.
fn move_to_the_back(connection: &Connection, id: i64) -> Result<()> {
    connection.execute(
        "INSERT INTO unassessed (id, cause) SELECT id, min(cause) FROM unassessed WHERE id = ? GROUP BY id",
        [id],
    )?;
    connection.execute(
        "DELETE FROM unassessed WHERE id = ?1 AND ticket < (SELECT max(ticket) FROM unassessed WHERE id = ?1)",
        [id],
    )?;
    Ok(())
}

/// A benchmark that has not ended is assessed when it does.
pub(super) fn reassess(connection: &Connection, id: i64) -> Result<()> {
    connection.execute(
        "INSERT INTO unassessed (id, cause)
        SELECT id, ?2 FROM benchmarks WHERE id = ?1 AND state IN ('completed', 'stopped', 'error')",
        (id, Cause::Changed as i64),
    )?;
    Ok(())
}
