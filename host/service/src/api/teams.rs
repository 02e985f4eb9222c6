//! Teams and their tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::replies::{Answer, done, reply, reply_created, reply_items};
use crate::chores::apply_retention;
use crate::records::{ADMIN, PluginEntry, Team, Token, checked_name};
use crate::refusal::{Refusal, require};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// A team's name, or `admin`.
    team: String,
    /// What it is for.
    label: Option<String>,
}

#[derive(JsonSchema, Serialize)]
#[schemars(rename = "Issued{T}")]
pub struct Issued<T> {
    #[serde(flatten)]
    record: T,
    /// Shown only this once.
    token: String,
}

#[derive(JsonSchema, Serialize)]
pub struct TeamWithUsage {
    #[serde(flatten)]
    team: Team,
    /// What its benchmarks and plugins take.
    disk_bytes: u64,
}

pub fn check_teams_exist(call: &Call, field: &str, names: &[String]) -> Result<(), Refusal> {
    let teams = call.store().all::<Team>()?;
    for name in names {
        require(
            teams.iter().any(|team| team.name == *name),
            field,
            format!("there is no team `{name}`; check the spelling, or have an admin add it"),
        )?;
    }
    Ok(())
}

pub fn list(call: Call) -> Answer {
    let mut teams = Vec::new();
    for team in call.store().all::<Team>()? {
        let disk_bytes = call.resources.bytes_of_team(&team.name)?;
        teams.push(TeamWithUsage { team, disk_bytes });
    }
    reply_items(teams)
}

pub fn create(call: Call) -> Answer {
    let team = checked(call.json()?)?;
    let record = call.store().add(|id| Team { id, ..team }, |_| Ok(()))?;
    let (_, token) = call.store().issue_token(&record.name, "first")?;
    reply_created(vec![record.id], Issued { record, token })
}

pub fn update(call: Call) -> Answer {
    let old: Team = call.store().get(call.id)?;
    let team = Team {
        id: old.id,
        ..checked(call.patched(&old)?)?
    };
    require(
        old.name != ADMIN || team.name == ADMIN,
        "name",
        "the admin's team keeps its name",
    )?;
    call.store().put_team(&team)?;
    if team.keep_for != old.keep_for {
        // The chore takes whatever this first batch leaves.
        apply_retention(&call.resources, &call.queue)?;
    }
    call.queue.wake();
    reply(team)
}

pub fn delete(call: Call) -> Answer {
    let team: Team = call.store().get(call.id)?;
    if team.name == ADMIN {
        return Err(Refusal::new(409, "the admin's team cannot be deleted"));
    }
    for id in call.store().delete_team(&team)? {
        let _ = std::fs::remove_file(call.folder().of::<PluginEntry>(id));
    }
    done()
}

fn checked(mut team: Team) -> Result<Team, Refusal> {
    team.name = checked_name("name", &team.name)?;
    team.retention()
        .map_err(|reason| Refusal::of_field("keep_for", reason))?;
    Ok(team)
}

pub fn list_tokens(call: Call) -> Answer {
    reply_items(call.store().all::<Token>()?)
}

pub fn issue_token(call: Call) -> Answer {
    let NewToken { team, label } = call.json()?;
    check_teams_exist(&call, "team", std::slice::from_ref(&team))?;
    let label = match label {
        Some(label) => checked_name("label", &label)?,
        None => String::new(),
    };
    let (record, token) = call.store().issue_token(&team, &label)?;
    reply_created(vec![record.id], Issued { record, token })
}

pub fn revoke_token(call: Call) -> Answer {
    let tokens = call.store().all::<Token>()?;
    let leaves_an_admin = tokens
        .iter()
        .any(|token| token.team == ADMIN && token.id != call.id);
    if !leaves_an_admin {
        return Err(Refusal::new(
            409,
            "this is the last admin's token; make another first",
        ));
    }
    call.store().delete::<Token>(call.id)?;
    done()
}
