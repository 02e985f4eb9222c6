//! How much of the service each team uses.

use anyhow::Result;
use rusqlite::Connection;

use super::database::Store;
use super::rows;
use crate::records::PluginEntry;

/// Selects the benchmarks that have not ended.
pub(super) const ACTIVE: &str = "INDEXED BY active WHERE state IN ('pending', 'queued', 'running')";

/// How many of a team's benchmarks are in one state.
pub struct StateCount {
    pub team: String,
    pub state: String,
    pub count: u32,
}

impl Store {
    pub fn set_size(&self, id: i64, file_bytes: u64) -> Result<()> {
        set_size(&self.connection(), id, file_bytes)
    }

    pub fn bytes_of_benchmarks(&self, team: &str) -> Result<u64> {
        let sql = "SELECT ifnull(sum(bytes), 0) FROM sizes WHERE team = ?";
        let bytes: i64 = self.connection().query_row(sql, [team], |row| row.get(0))?;
        Ok(bytes as u64)
    }

    pub fn own_plugins(&self, team: &str) -> Result<Vec<PluginEntry>> {
        rows::select(&self.connection(), "WHERE body ->> 'team' = ?", [team])
    }

    pub fn state_counts(&self) -> Result<Vec<StateCount>> {
        let connection = self.connection();
        let mut statement =
            connection.prepare("SELECT team, state, sum(count) FROM facets GROUP BY 1, 2")?;
        let counts = statement.query_map([], |row| {
            Ok(StateCount {
                team: row.get(0)?,
                state: row.get(1)?,
                count: row.get(2)?,
            })
        })?;
        Ok(counts.collect::<Result<_, _>>()?)
    }

    /// Some of the team's benchmarks that ended before that time, and are no series' baseline.
    pub fn expired_benchmarks(
        &self,
        team: &str,
        ended_before: &str,
        limit: u32,
    ) -> Result<Vec<i64>> {
        let connection = self.connection();
        let mut statement = connection.prepare(
            "SELECT id FROM benchmarks b WHERE team = ?1 AND body ->> 'ended_at' < ?2
            AND NOT EXISTS (SELECT 1 FROM series WHERE baseline_id = b.id) LIMIT ?3",
        )?;
        let ids = statement.query_map((team, ended_before, limit), |row| row.get(0))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }
}

/// A benchmark's rows count along with its files. This does nothing for one that has been deleted.
pub(super) fn set_size(connection: &Connection, id: i64, file_bytes: u64) -> Result<()> {
    connection.execute(
        "INSERT INTO sizes SELECT id, team, ?2 + octet_length(b.body) + ifnull(octet_length(d.body), 0)
        FROM benchmarks b LEFT JOIN details d USING (id) WHERE id = ?1
        ON CONFLICT DO UPDATE SET bytes = excluded.bytes WHERE bytes != excluded.bytes",
        (id, file_bytes as i64),
    )?;
    Ok(())
}

pub(super) fn active_count(connection: &Connection, team: &str) -> Result<u32> {
    let sql = format!("SELECT count(*) FROM benchmarks {ACTIVE} AND team = ?");
    Ok(connection.query_row(&sql, [team], |row| row.get(0))?)
}
