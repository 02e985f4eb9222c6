//! Changes to benchmarks. Each is announced while the connection is still locked, which keeps them in order.

use anyhow::Result;
use rusqlite::Connection;
use tempfile::TempDir;

use super::database::{Change, Store};
use super::rows;
use super::teams::team_named;
use super::usage::{ACTIVE, active_count, set_size};
use crate::folder::{DataFolder, put_in_place};
use crate::records::{Details, Series, Target, now};
use crate::refusal::Refusal;
use loadcell_client::api::Benchmark;
use loadcell_core::text::counted;

/// A benchmark that has been checked, and has no id yet.
pub struct Draft {
    pub benchmark: Benchmark,
    pub details: Details,
    /// This becomes the benchmark's folder.
    pub folder: TempDir,
}

impl Store {
    /// Stores all of the drafts or none.
    pub fn create_benchmarks(
        &self,
        drafts: &[Draft],
        folder: &DataFolder,
    ) -> Result<Vec<Benchmark>, Refusal> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        let mut created = Vec::new();
        for draft in drafts {
            check_unfinished_limit(&transaction, &draft.benchmark.team)?;
            created.push(insert(&transaction, draft, folder)?);
        }
        transaction.commit()?;
        for benchmark in &created {
            self.announce_benchmark(None, Some(benchmark.clone()));
        }
        Ok(created)
    }

    /// Nothing is stored if `edit` refuses.
    pub fn update_benchmark(
        &self,
        id: i64,
        edit: impl FnOnce(&mut Benchmark) -> Result<(), Refusal>,
    ) -> Result<Benchmark, Refusal> {
        let connection = self.connection();
        let before: Benchmark = rows::get(&connection, id)?;
        let mut after = Benchmark {
            updated_at: now(),
            ..before.clone()
        };
        edit(&mut after)?;
        rows::put(&connection, id, &after)?;
        self.announce_benchmark(Some(before), Some(after.clone()));
        Ok(after)
    }

    /// A series' baseline is never deleted.
    pub fn delete_benchmark(&self, id: i64) -> Result<Benchmark, Refusal> {
        let connection = self.connection();
        let before: Benchmark = rows::get(&connection, id)?;
        if let Some(series) =
            rows::select::<Series>(&connection, "WHERE baseline_id = ?", [id])?.pop()
        {
            let message = format!(
                "`{}` is the baseline of the series `{}`; give that another baseline first",
                before.name, series.name
            );
            return Err(Refusal::new(409, message));
        }
        connection.execute("DELETE FROM benchmarks WHERE id = ?", [id])?;
        self.announce_benchmark(Some(before.clone()), None);
        Ok(before)
    }

    /// The benchmarks that have not ended, with the oldest first, and all targets. Both name teams, so
    /// they are read at one moment, with no renaming in between.
    pub fn active_benchmarks_and_targets(&self) -> Result<(Vec<Benchmark>, Vec<Target>)> {
        let connection = self.connection();
        let active = rows::select(&connection, &format!("{ACTIVE} ORDER BY id"), [])?;
        Ok((active, rows::select(&connection, "", [])?))
    }

    pub fn benchmark_named(&self, team: &str, name: &str) -> Result<Option<Benchmark>> {
        let clauses = "WHERE team = ? AND name = ?";
        Ok(rows::select(&self.connection(), clauses, [team, name])?.pop())
    }

    pub(super) fn announce_benchmark(&self, before: Option<Benchmark>, after: Option<Benchmark>) {
        let json = serde_json::json!(after.as_ref().or(before.as_ref())).to_string();
        self.announce(Change::Benchmark {
            before: before.map(Box::new),
            after: after.map(Box::new),
            json,
        });
    }
}

fn check_unfinished_limit(connection: &Connection, team: &str) -> Result<(), Refusal> {
    let limit = team_named(connection, team)?.max_unfinished();
    if active_count(connection, team)? >= limit {
        let limit = counted(limit.into(), "unfinished benchmark");
        let message = format!("the team may have {limit}; stop some, or wait");
        return Err(Refusal::new(429, message));
    }
    Ok(())
}

fn insert(
    connection: &Connection,
    draft: &Draft,
    folder: &DataFolder,
) -> Result<Benchmark, Refusal> {
    let id = rows::next_id::<Benchmark>(connection)?;
    let created_at = now();
    let benchmark = Benchmark {
        id,
        updated_at: created_at.clone(),
        created_at,
        ..draft.benchmark.clone()
    };
    rows::put(connection, id, &benchmark)?;
    rows::put(connection, id, &draft.details)?;
    set_size(connection, id, 0)?;
    put_in_place(draft.folder.path(), &folder.of::<Benchmark>(id))?;
    Ok(benchmark)
}
