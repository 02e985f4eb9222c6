//! Reads and writes rows, each of which holds one record as JSON.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params, Row, ffi};

use crate::records::Stored;
use crate::refusal::Refusal;

fn parse<T: Stored>(row: &Row) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?)
}

/// `clauses` is the SQL that follows the table's name.
pub fn select<T: Stored>(
    connection: &Connection,
    clauses: &str,
    values: impl Params,
) -> Result<Vec<T>> {
    connection
        .prepare_cached(&format!("SELECT body FROM {} {clauses}", T::TABLE))?
        .query_and_then(values, parse)?
        .collect()
}

pub fn get<T: Stored>(connection: &Connection, id: i64) -> Result<T, Refusal> {
    select(connection, "WHERE id = ?", [id])?
        .pop()
        .ok_or_else(Refusal::not_found)
}

/// A record holds its own id, so the id is needed before the row is inserted.
pub fn next_id<T: Stored>(connection: &Connection) -> Result<i64> {
    let last = connection.query_row(
        "SELECT seq FROM sqlite_sequence WHERE name = ?",
        [T::TABLE],
        |row| row.get(0),
    );
    Ok(last.optional()?.unwrap_or(0) + 1)
}

/// Inserts the record, or replaces the one with that id.
pub fn put<T: Stored>(connection: &Connection, id: i64, record: &T) -> Result<(), Refusal> {
    let body = serde_json::to_string(record)?;
    update_or_insert(connection, T::TABLE, id, &body).map_err(|error| {
        match error.sqlite_error().map(|error| error.extended_code.get()) {
            Some(ffi::SQLITE_CONSTRAINT_UNIQUE) => T::name_is_taken(),
            _ => error.into(),
        }
    })
}

pub fn edit_all<T: Stored>(connection: &Connection, edit: impl Fn(&mut T)) -> Result<(), Refusal> {
    let ids: Vec<i64> = connection
        .prepare(&format!("SELECT id FROM {}", T::TABLE))?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    for id in ids {
        let mut record = get(connection, id)?;
        edit(&mut record);
        put(connection, id, &record)?;
    }
    Ok(())
}

fn update_or_insert(
    connection: &Connection,
    table: &str,
    id: i64,
    body: &str,
) -> rusqlite::Result<()> {
    let execute = |sql: String| connection.prepare_cached(&sql)?.execute((id, body));
    let updated = execute(format!("UPDATE {table} SET body = ?2 WHERE id = ?1"))?;
    if updated == 0 {
        execute(format!("INSERT INTO {table} (id, body) VALUES (?1, ?2)"))?;
    }
    Ok(())
}
