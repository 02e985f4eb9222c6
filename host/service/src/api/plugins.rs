//! The plugins that teams bring, and share with each other.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::replies::{Answer, done, reply, reply_created, reply_items};
use super::teams::check_teams_exist;
use crate::records::PluginEntry;
use crate::refusal::{Refusal, require};
use loadcell_plugin::check_name;
use loadcell_plugin::sharing::Reference;
use loadcell_plumbing::files::write_atomically;

const MAX_PER_TEAM: usize = 200;

/// Plugins are compiled one at a time, because a compiler may take gigabytes and every core.
static COMPILING: Mutex<()> = Mutex::new(());

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadQuery {
    /// By default the plugin's own.
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Fetching")]
pub struct FetchRequest {
    /// `oci://HOST/REPOSITORY:TAG`.
    reference: String,
    /// By default the plugin's own.
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Sharing")]
pub struct ShareRequest {
    shared_with: Vec<String>,
}

/// How a plugin reached the service, as its entry and any refusal say it.
struct Origin {
    /// The field that a refusal names.
    field: &'static str,
    /// What a refusal calls the plugin.
    shown_as: String,
    source: String,
}

pub fn list(call: Call) -> Answer {
    reply_items(call.resources.plugins_of(&call.caller)?)
}

pub fn upload(mut call: Call) -> Answer {
    let UploadQuery { name } = call.query()?;
    let file = call.take_file()?;
    let origin = Origin {
        field: "file",
        shown_as: "the file".into(),
        source: "upload".into(),
    };
    add(&call, Reference::Path(file.to_path_buf()), name, origin)
}

pub fn fetch(call: Call) -> Answer {
    const FIELD: &str = "reference";
    let FetchRequest { reference, name } = call.json()?;
    let reference = Reference::parse(reference.trim(), Path::new(""))
        .map_err(|error| Refusal::of_field(FIELD, error))?;
    let Reference::Oci(image) = &reference else {
        return Err(Refusal::of_field(FIELD, "write oci://HOST/REPOSITORY:TAG"));
    };
    let allowed = &call.resources.policy.registries;
    let is_listed = allowed
        .iter()
        .any(|host| host.eq_ignore_ascii_case(image.registry()));
    require(
        allowed.is_empty() || is_listed,
        FIELD,
        format!(
            "the admin's --registry allows only {}; upload the file instead",
            allowed.join(", ")
        ),
    )?;
    let origin = Origin {
        field: FIELD,
        shown_as: reference.to_string(),
        source: reference.to_string(),
    };
    add(&call, reference, name, origin)
}

fn add(call: &Call, reference: Reference, name: Option<String>, origin: Origin) -> Answer {
    check_room(call, origin.field)?;
    let location = reference.to_string();
    let refuse = |error| {
        let reason = format!("{error:#}").replace(&location, &origin.shown_as);
        Refusal::of_field(origin.field, without_the_users_advice(&reason))
    };
    let library = &call.resources.library;
    let fetched = library.fetch_anew(reference).map_err(refuse)?;
    let plugin = {
        let _turn = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
        library.admit(&fetched).map_err(refuse)?
    };

    let name = name.unwrap_or_else(|| plugin.description.name.clone());
    check_name(&name).map_err(|reason| Refusal::of_field("name", reason))?;
    let team = &call.caller.team;
    let entry = |id| PluginEntry {
        id: Some(id),
        name: format!("{team}/{name}"),
        team: Some(team.clone()),
        source: origin.source,
        ..PluginEntry::from(&plugin)
    };
    let place_file = |id| write_atomically(&call.folder().of::<PluginEntry>(id), &fetched.bytes);
    let entry = call.store().add(entry, place_file)?;
    reply_created(Vec::from_iter(entry.id), entry)
}

/// A registry's refusals advise a user at a terminal, and a team cannot do what they say.
fn without_the_users_advice(reason: &str) -> String {
    let advice = [
        "Store a password",
        "If the registry speaks plain HTTP",
        "Trust the registry's",
    ];
    match advice.iter().find_map(|opening| reason.find(opening)) {
        Some(start) => format!(
            "{}Upload the file instead, or ask the admin to set up this registry",
            &reason[..start]
        ),
        None => reason.into(),
    }
}

fn check_room(call: &Call, field: &str) -> Result<(), Refusal> {
    require(
        call.store().own_plugins(&call.caller.team)?.len() < MAX_PER_TEAM,
        field,
        format!("a team may have {MAX_PER_TEAM} plugins; delete one"),
    )
}

fn check_owner(call: &Call) -> Result<(), Refusal> {
    match call.store().get::<PluginEntry>(call.id)?.team {
        Some(owner) if call.caller.may_change(&owner) => Ok(()),
        _ => Err(Refusal::not_found()),
    }
}

pub fn share(call: Call) -> Answer {
    check_owner(&call)?;
    let ShareRequest { shared_with } = call.json()?;
    check_teams_exist(&call, "shared_with", &shared_with)?;
    let share = |plugin: &mut PluginEntry| plugin.shared_with = shared_with;
    reply(call.store().update(call.id, share)?)
}

pub fn delete(call: Call) -> Answer {
    check_owner(&call)?;
    call.store().delete::<PluginEntry>(call.id)?;
    let _ = std::fs::remove_file(call.folder().of::<PluginEntry>(call.id));
    done()
}
