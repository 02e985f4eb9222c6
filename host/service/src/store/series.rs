//! Series and schedules, which each belong to one team.

use anyhow::Result;
use rusqlite::Connection;

use super::assessments::reassess;
use super::database::Store;
use super::listing::{Listing, ids_of_page};
use super::rows;
use super::teams::team_named;
use crate::records::{Caller, Schedule, Series, Stored, is_judged_against};
use crate::refusal::{Refusal, require};
use loadcell_client::api::{Benchmark, State};

const MAX_PER_TEAM: usize = 100;
/// So many of a series' newest runs are judged again when its gates change.
const MAX_JUDGED_AGAIN: u32 = 100;

impl Store {
    pub fn of_team<T: Stored>(&self, team: &str) -> Result<Vec<T>> {
        rows::select(&self.connection(), "WHERE team = ? ORDER BY name", [team])
    }

    /// The admin's are those of all teams.
    pub fn visible_to<T: Stored>(&self, caller: &Caller) -> Result<Vec<T>> {
        let clauses = "WHERE ? OR team = ? ORDER BY name, team";
        rows::select(&self.connection(), clauses, (caller.is_admin, &caller.team))
    }

    /// A series whose id is 0 is a new one.
    pub fn put_series(&self, mut series: Series) -> Result<Series, Refusal> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        let mut judges_as_before = false;
        if series.id == 0 {
            check_count::<Series>(&transaction, &series.team)?;
            series.id = rows::next_id::<Series>(&transaction)?;
        } else {
            let before: Series = rows::get(&transaction, series.id)?;
            judges_as_before = series.judges_as(&before);
            if before.filter != series.filter {
                // Those that leave the series lose its verdict.
                for id in ids_of_series(&transaction, &before, 0, MAX_JUDGED_AGAIN)? {
                    reassess(&transaction, id)?;
                }
            }
        }
        let baseline = series
            .baseline_id
            .map(|id| baseline_of(&transaction, &series, id));
        let baseline = baseline.transpose()?;
        rows::put(&transaction, series.id, &series)?;
        let judged_again = match baseline {
            Some(baseline) if !judges_as_before => {
                withdraw_verdicts(&transaction, &series, &baseline)?
            }
            _ => Vec::new(),
        };
        transaction.commit()?;
        for [before, after] in judged_again {
            self.announce_benchmark(Some(before), Some(after));
        }
        Ok(series)
    }

    /// The newest come first. They lack their summaries, which may be large.
    pub fn runs_of_series(
        &self,
        series: &Series,
        offset: u32,
        limit: u32,
    ) -> Result<Vec<Benchmark>, Refusal> {
        let connection = self.connection();
        let ids = ids_of_series(&connection, series, offset, limit)?;
        let mut statement = connection
            .prepare_cached("SELECT json_remove(body, '$.summary') FROM benchmarks WHERE id = ?")?;
        let mut runs = Vec::new();
        for id in ids {
            let body: String = statement.query_row([id], |row| row.get(0))?;
            runs.push(serde_json::from_str(&body)?);
        }
        Ok(runs)
    }

    /// The schedule's id is set here.
    pub fn add_schedule(&self, mut schedule: Schedule) -> Result<Schedule, Refusal> {
        let connection = self.connection();
        check_count::<Schedule>(&connection, &schedule.team)?;
        schedule.id = rows::next_id::<Schedule>(&connection)?;
        rows::put(&connection, schedule.id, &schedule)?;
        Ok(schedule)
    }

    pub fn due_schedules(&self, now: &str) -> Result<Vec<Schedule>> {
        rows::select(
            &self.connection(),
            "WHERE next_at <= ? ORDER BY next_at",
            [now],
        )
    }
}

fn check_count<T: Stored>(connection: &Connection, team: &str) -> Result<(), Refusal> {
    team_named(connection, team)?;
    if rows::select::<T>(connection, "WHERE team = ?", [team])?.len() >= MAX_PER_TEAM {
        let message = format!("a team may have {MAX_PER_TEAM} {}; delete one", T::TABLE);
        return Err(Refusal::new(429, message));
    }
    Ok(())
}

fn baseline_of(connection: &Connection, series: &Series, id: i64) -> Result<Benchmark, Refusal> {
    let baseline = rows::get::<Benchmark>(connection, id).ok();
    let Some(baseline) = baseline.filter(|baseline| baseline.team == series.team) else {
        return Err(Refusal::of_field(
            "baseline_id",
            "the series' team has no such benchmark",
        ));
    };
    require(
        baseline.state == State::Completed,
        "baseline_id",
        "give a benchmark that has completed",
    )?;
    Ok(baseline)
}

fn ids_of_series(
    connection: &Connection,
    series: &Series,
    offset: u32,
    limit: u32,
) -> Result<Vec<i64>, Refusal> {
    let caller = Caller::of_team(&series.team);
    ids_of_page(
        connection,
        &Listing::of_series(series),
        &caller,
        limit.into(),
        offset.into(),
    )
}

/// Has the newest runs since the baseline judged again, and takes the baseline's own verdict away.
/// Gives each as it was and as it is.
fn withdraw_verdicts(
    connection: &Connection,
    series: &Series,
    baseline: &Benchmark,
) -> Result<Vec<[Benchmark; 2]>, Refusal> {
    let mut changed = Vec::new();
    for id in ids_of_series(connection, series, 0, MAX_JUDGED_AGAIN)?
        .into_iter()
        .rev()
    {
        let before: Benchmark = rows::get(connection, id)?;
        if id != baseline.id && !is_judged_against(&before, baseline) {
            continue;
        }
        let mut after = before.clone();
        after
            .verdicts
            .retain(|judged| judged.series_id != series.id);
        rows::put(connection, id, &after)?;
        reassess(connection, id)?;
        changed.push([before, after]);
    }
    Ok(changed)
}
