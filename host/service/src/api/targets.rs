//! Registering targets.

use serde_json::{Map, Value};

use super::call::Call;
use super::replies::{Answer, done, reply, reply_created, reply_items};
use super::teams::check_teams_exist;
use crate::fields::spell;
use crate::records::{Machine, ModelKind, Target, checked_name};
use crate::refusal::{Refusal, require, require_none};
use crate::store::key_in_variable;
use loadcell_client::api::Problem;
use loadcell_core::text::suggest;
use loadcell_engine::scenario;
use loadcell_engine::scenario::settings::{
    self, API, CA_FILE, DCGM_URL, Rule, SESSION_HEADER, TARGET, TENANT_HEADER, TOKENIZER,
};
use loadcell_plumbing::address::{parse_url, without_secrets};

const MAX_OTHER_MODELS: usize = 1000;
const MAX_MACHINES: usize = 64;
const MAX_KINDS_OF_GPU: usize = 16;
/// Requests need these as they are: two carry the target's key, and one chooses the server behind its address.
const GUARDED_HEADERS: [&str; 4] = ["authorization", "x-api-key", "host", "content-type"];

pub fn list(call: Call) -> Answer {
    reply_items(call.store().targets_of(&call.caller)?)
}

pub fn get(call: Call) -> Answer {
    if !call.caller.may_use(call.id) {
        return Err(Refusal::not_found());
    }
    reply(call.store().get::<Target>(call.id)?)
}

pub fn create(call: Call) -> Answer {
    let target = checked(call.json()?, &call)?;
    check_key_variable(&target)?;
    let target = call.store().put_target(None, target, false)?;
    reply_created(vec![target.id], target)
}

pub fn update(call: Call) -> Answer {
    let old: Target = call.store().get(call.id)?;
    let given: Map<String, Value> = call.json()?;
    let mut target = call.patched(&old)?;
    if target.key.is_some() && !given.contains_key("key_variable") {
        target.key_variable = None;
    }
    let gives_key = given.contains_key("key") || given.contains_key("api_key");
    let keeps_key = !gives_key && target.key_variable == old.key_variable;
    if !keeps_key {
        check_key_variable(&target)?;
    }
    target.has_key = old.has_key;
    let target = call
        .store()
        .put_target(Some(call.id), checked(target, &call)?, keeps_key)?;
    // A team that has lost the target loses its runs on it.
    call.queue.wake();
    reply(target)
}

pub fn delete(call: Call) -> Answer {
    let (active, _) = call.store().active_benchmarks_and_targets()?;
    if active.iter().any(|run| run.target_id == Some(call.id)) {
        return Err(Refusal::new(
            409,
            "the target has unfinished benchmarks; stop them first",
        ));
    }
    call.store().delete::<Target>(call.id)?;
    done()
}

/// Checks a target and tidies its fields. It need not be up.
fn checked(mut target: Target, call: &Call) -> Result<Target, Refusal> {
    target.name = checked_name("name", &target.name)?;
    target.model = checked_name("model", &target.model)?;
    target.other_models = checked_other_models(&target)?;
    target.key = checked_key(target.key.as_deref())?;
    check_teams_exist(call, "teams", &target.teams)?;
    target.url = checked_url("url", &target.url)?;
    if let Some(url) = &mut target.metrics_url {
        *url = checked_url("metrics_url", url)?;
    }
    require(
        target.machines.len() <= MAX_MACHINES,
        "machines",
        format!("there may be up to {MAX_MACHINES}"),
    )?;
    for (index, machine) in target.machines.iter_mut().enumerate() {
        tidy_machine(machine).map_err(|refusal| refusal.within(&format!("machines[{index}]")))?;
    }
    for (key, value) in &mut target.settings {
        tidy_setting(key, value)?;
    }
    if target.kind != ModelKind::Image {
        target.kind = ModelKind::of(target.api_in_use());
    }
    let given = scenario::read_table(&target.scenario_keys(), |_| None);
    let found = scenario::check(&call.resources.library, &given);
    require_none(found.iter().map(blame).collect())?;
    Ok(target)
}

/// Gives each of them once.
fn checked_other_models(target: &Target) -> Result<Vec<String>, Refusal> {
    require(
        target.other_models.len() <= MAX_OTHER_MODELS,
        "other_models",
        format!("there may be up to {MAX_OTHER_MODELS}"),
    )?;
    let mut models = Vec::new();
    for (index, given) in target.other_models.iter().enumerate() {
        let model = checked_name(&format!("other_models[{index}]"), given)?;
        if model != target.model && !models.contains(&model) {
            models.push(model);
        }
    }
    Ok(models)
}

/// An empty key counts as none.
fn checked_key(key: Option<&str>) -> Result<Option<String>, Refusal> {
    let key = key.map(str::trim).filter(|key| !key.is_empty());
    require(
        key.is_none_or(scenario::fits_a_header),
        "key",
        "it holds a line break or another character that no header can; copy it again",
    )?;
    Ok(key.map(String::from))
}

fn check_key_variable(target: &Target) -> Result<(), Refusal> {
    const FIELD: &str = "key_variable";
    let Some(name) = &target.key_variable else {
        return Ok(());
    };
    require(
        target.key.is_none(),
        FIELD,
        "give this or `key`, and not both",
    )?;
    let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '_';
    require(
        !name.is_empty() && name.chars().all(is_plain),
        FIELD,
        "give the name of a variable, such as STAGING_KEY",
    )?;
    let key = key_in_variable(name).map_err(|error| Refusal::of_field(FIELD, error))?;
    require(
        scenario::fits_a_header(&key),
        FIELD,
        "its value cannot go into a header",
    )
}

/// Teams are shown a target's URLs, so one with a secret in it is refused.
fn checked_url(field: &str, text: &str) -> Result<String, Refusal> {
    let text = text.trim();
    let url = parse_url(text).map_err(|reason| Refusal::of_field(field, reason))?;
    require(
        without_secrets(&url) == url.as_str(),
        field,
        "teams see it, so it takes no password or query; give the server's key as `key`",
    )?;
    // A URL is kept as it was written, unless it lacks its scheme.
    if text.contains("://") {
        Ok(text.into())
    } else {
        Ok(url.into())
    }
}

fn tidy_machine(machine: &mut Machine) -> Result<(), Refusal> {
    machine.name = checked_name("name", &machine.name)?;
    if let Some(url) = &mut machine.telemetry_url {
        *url = checked_url("telemetry_url", url)?;
    }
    require(
        machine.gpus.len() <= MAX_KINDS_OF_GPU,
        "gpus",
        "give each kind once, with its `count`",
    )?;
    for gpu in &machine.gpus {
        checked_name("gpus", &gpu.name)?;
        if let Some(vendor) = &gpu.vendor {
            checked_name("gpus", vendor)?;
        }
    }
    Ok(())
}

fn tidy_setting(key: &str, value: &mut Value) -> Result<(), Refusal> {
    require(
        settings::has_rule(key, Rule::OfServiceTarget),
        &format!("settings.{key}"),
        suggest(key, &settings::names_with(Rule::OfServiceTarget)),
    )?;
    if [TENANT_HEADER.name, SESSION_HEADER.name].contains(&key) {
        let header = value.as_str().unwrap_or_default().trim().to_lowercase();
        require(
            !GUARDED_HEADERS.contains(&header.as_str()),
            &format!("settings.{key}"),
            format!("a run would then replace the target's own `{header}`; choose another header"),
        )?;
    }
    // Each run starts in a folder of its own, where a relative path would not be found.
    if [TOKENIZER.name, CA_FILE.name].contains(&key)
        && let Some(path) = value.as_str()
        && let Ok(path) = std::fs::canonicalize(path)
    {
        *value = path.to_string_lossy().into();
    }
    Ok(())
}

/// The target's field that a problem with its scenario is about.
fn blame(problem: &scenario::Problem) -> Problem {
    let field = match problem.key() {
        None => "url".into(),
        Some(_) if problem.is_about(&TARGET) => "url".into(),
        Some(_) if problem.is_about(&API) => "api".into(),
        Some(_) if problem.is_about(&DCGM_URL) => "machines".into(),
        Some(key) => format!("settings.{key}"),
    };
    Problem::new(&field, spell(&problem.reason()))
}
