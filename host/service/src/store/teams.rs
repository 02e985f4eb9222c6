//! Renaming and deleting a team. Other records know a team by its name, so all of them change at once.

use rusqlite::Connection;

use super::database::{Change, Store};
use super::rows;
use super::usage::active_count;
use crate::records::{ADMIN, PluginEntry, Schedule, Series, Stored, Target, Team, Token, Webhook};
use crate::refusal::Refusal;

impl Store {
    pub fn team_named(&self, name: &str) -> Result<Team, Refusal> {
        team_named(&self.connection(), name)
    }

    pub fn put_team(&self, team: &Team) -> Result<(), Refusal> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        let old_name = rows::get::<Team>(&transaction, team.id)?.name;
        rows::put(&transaction, team.id, team)?;
        if old_name != team.name {
            rename_everywhere(&transaction, &old_name, &team.name)?;
        }
        transaction.commit()?;
        self.announce(Change::Access);
        Ok(())
    }

    /// Its benchmarks become the admin's. Gives the ids of its plugins, whose files are then to be removed.
    pub fn delete_team(&self, team: &Team) -> Result<Vec<i64>, Refusal> {
        let name = &team.name;
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        if active_count(&transaction, name)? > 0 {
            return Err(Refusal::new(
                409,
                "the team has unfinished benchmarks; stop them first",
            ));
        }
        // The id keeps the name apart from those that the admin has.
        transaction.execute(
            "UPDATE benchmarks SET body = json_set(body, '$.team', ?2,
                '$.name', substr(name, 1, 130) || ' (#' || id || ' of ' || substr(?1, 1, 40) || ')')
            WHERE team = ?1",
            (name, ADMIN),
        )?;
        transaction.execute("UPDATE sizes SET team = ?2 WHERE team = ?1", (name, ADMIN))?;
        let plugin_ids = transaction
            .prepare("SELECT id FROM plugins WHERE body ->> 'team' = ?")?
            .query_map([name], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        for table in [
            Token::TABLE,
            PluginEntry::TABLE,
            Series::TABLE,
            Schedule::TABLE,
        ] {
            transaction.execute(
                &format!("DELETE FROM {table} WHERE body ->> 'team' = ?"),
                [name],
            )?;
        }
        edit_lists_of_teams(&transaction, |teams| teams.retain(|listed| listed != name))?;
        transaction.execute("DELETE FROM teams WHERE id = ?", [team.id])?;
        transaction.commit()?;
        self.announce(Change::Access);
        Ok(plugin_ids)
    }
}

/// A request that began before its team was renamed or deleted finds none.
pub(super) fn team_named(connection: &Connection, name: &str) -> Result<Team, Refusal> {
    let found = rows::select(connection, "WHERE name = ?", [name])?.pop();
    found.ok_or_else(|| Refusal::new(409, "the team has just been renamed or deleted; ask again"))
}

fn rename_everywhere(connection: &Connection, old: &str, new: &str) -> Result<(), Refusal> {
    for table in [
        "benchmarks",
        Token::TABLE,
        PluginEntry::TABLE,
        Series::TABLE,
        Schedule::TABLE,
    ] {
        let sql = format!(
            "UPDATE {table} SET body = json_set(body, '$.team', ?2) WHERE body ->> 'team' = ?1"
        );
        connection.execute(&sql, (old, new))?;
    }
    connection.execute("UPDATE sizes SET team = ?2 WHERE team = ?1", (old, new))?;

    // A team's plugin is called TEAM/NAME, and no NAME has a slash.
    for (table, path) in [
        (PluginEntry::TABLE, "$.name"),
        ("benchmarks", "$.profile"),
        (Schedule::TABLE, "$.benchmark.profile"),
    ] {
        let own_name = "substr(body ->> ?3, length(?1) + 2)";
        let sql = format!(
            "UPDATE {table} SET body = json_set(body, ?3, ?2 || '/' || {own_name})
            WHERE body ->> ?3 = ?1 || '/' || {own_name} AND instr({own_name}, '/') = 0"
        );
        connection.execute(&sql, (old, new, path))?;
    }
    edit_lists_of_teams(connection, |teams| {
        for listed in teams.iter_mut().filter(|listed| *listed == old) {
            *listed = new.into();
        }
    })
}

fn edit_lists_of_teams(
    connection: &Connection,
    edit: impl Fn(&mut Vec<String>),
) -> Result<(), Refusal> {
    rows::edit_all(connection, |target: &mut Target| edit(&mut target.teams))?;
    rows::edit_all(connection, |plugin: &mut PluginEntry| {
        edit(&mut plugin.shared_with)
    })?;
    rows::edit_all(connection, |webhook: &mut Webhook| {
        webhook.teams.iter_mut().for_each(&edit)
    })
}
