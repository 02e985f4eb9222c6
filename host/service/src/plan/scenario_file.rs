//! Writes the scenario file that a child will run, and checks it.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::caps::fit_to_caps;
use super::classes::{ClassTable, class_field, class_key_field, place_of_class};
use super::datasets::{add_class_dataset, add_dataset, add_reading_settings};
use super::inputs::Inputs;
use super::models::check_profiles_models;
use super::team_settings::{TeamSettings, field_of};
use crate::child::rehearse;
use crate::fields::{in_fields, spell};
use crate::folder::SCENARIO_FILE;
use crate::records::{PluginEntry, Target};
use crate::refusal::{Refusal, require, require_none};
use loadcell_client::api::{Problem, Spec};
use loadcell_engine::scenario::settings::{
    self, CHECK, CLASS, CONSTRAINT, DATA, LABEL, PARAM, Rule,
};
use loadcell_engine::scenario::{self, PROFILE_KEY};
use loadcell_plugin::{Kind, Parameter};
use loadcell_plumbing::files::write_atomically;

/// A larger data set would keep the team waiting while it is read.
const MAX_REHEARSED_BYTES: u64 = 32 << 20;

type Keys = Map<String, Value>;

/// Also puts the full names of the profile and the data set in `spec`. A key that is added later replaces
/// an earlier one, so the team's win over the target's, and the admin's caps win over all.
pub fn write_scenario(inputs: &Inputs, spec: &mut Spec, target: &Target) -> Result<(), Refusal> {
    let mut keys = target.scenario_keys();
    let dataset = add_dataset(&mut keys, inputs, spec)?;
    let mut classes = add_team_settings(&mut keys, inputs, spec, target)?;
    if let Some(dataset) = &dataset {
        add_reading_settings(&mut keys, &mut classes, dataset);
    }
    keys.extend(inputs.resources.policy.caps.clone());
    resolve_plugins(&mut keys, inputs, "scenario")?;
    let mut data_bytes = dataset.map_or(0, |dataset| dataset.bytes);
    for (index, class) in classes.iter_mut().enumerate() {
        data_bytes += add_class_dataset(class, inputs, &class_key_field(index, DATA.name))?;
        resolve_plugins(class, inputs, &class_field(index))?;
    }
    if !classes.is_empty() {
        keys.insert(CLASS.name.into(), classes.clone().into());
    }

    let path = inputs.folder.join(SCENARIO_FILE);
    write_toml(&path, &keys)?;
    // The file is read back, so that what is checked is what the child will read.
    let given = scenario::read_file(&path).map_err(|error| Refusal::of_field("scenario", error))?;
    let found = scenario::check(&inputs.resources.library, &given);
    let problems = found
        .iter()
        .map(|problem| blame(problem, spec, &classes, target));
    require_none(problems.collect())?;

    if data_bytes <= MAX_REHEARSED_BYTES
        && let Some(objection) = rehearse(inputs.folder)?
    {
        return Err(Refusal::of_field("profile", in_fields(&objection)));
    }
    Ok(())
}

/// Gives the classes, whose data sets and checks have yet to be looked up.
fn add_team_settings(
    keys: &mut Keys,
    inputs: &Inputs,
    spec: &mut Spec,
    target: &Target,
) -> Result<Vec<ClassTable>, Refusal> {
    let mut settings = TeamSettings::of(spec, target)?;
    let profile_name = spec.profile_name().unwrap_or_default();
    let (profile, reference) = inputs.plugin(profile_name, Kind::Profile, "profile")?;
    check_takes_no_admins_key(&profile, target)?;
    check_profiles_models(&profile, &settings.parameters, target)?;
    fit_to_caps(&mut settings, &inputs.resources.policy, &profile, spec)?;
    // A profile's parameter of that name would take them, so then only the service has them.
    if !spec.labels.is_empty() && !profile.has_parameter(LABEL.name) {
        keys.insert(LABEL.name.into(), Value::from_iter(spec.labels.clone()));
    }
    spec.profile = Some(profile.name);
    keys.shift_insert(0, PROFILE_KEY.into(), reference.into());
    keys.extend(settings.keys);
    keys.insert(PARAM.name.into(), settings.parameters.into());
    Ok(settings.classes)
}

/// A profile's parameter wins over a setting of the same name, which would undo what the admin has set.
fn check_takes_no_admins_key(profile: &PluginEntry, target: &Target) -> Result<(), Refusal> {
    let admins_keys = target.scenario_keys();
    for declared in &profile.parameters {
        let name = Parameter::deserialize(declared)?.name;
        let takes_key = admins_keys.contains_key(&name)
            && settings::has_rule(&name, Rule::YieldsToProfile)
            && !settings::has_rule(&name, Rule::OpenToTeams);
        require(
            !takes_key,
            "profile",
            format!(
                "its parameter `{name}` would replace a setting of this target; rename the parameter"
            ),
        )?;
    }
    Ok(())
}

/// Looks up the constraints and the checks among the keys that the field `holder` gave.
fn resolve_plugins(keys: &mut Keys, inputs: &Inputs, holder: &str) -> Result<(), Refusal> {
    for (key, kind) in [
        (CONSTRAINT.name, Kind::Constraint),
        (CHECK.name, Kind::Check),
    ] {
        if let Some(given) = keys.get_mut(key) {
            *given = inputs.plugin_tables(given.take(), kind, &format!("{holder}.{key}"))?;
        }
    }
    Ok(())
}

fn write_toml(path: &Path, keys: &Keys) -> Result<(), Refusal> {
    let Ok(text) = toml::to_string(keys) else {
        let reason = "it holds a null, or a number over 2^63; leave that out";
        return Err(Refusal::of_field("scenario", reason));
    };
    Ok(write_atomically(path, text.as_bytes())?)
}

/// The field of the team's request that a problem with its scenario is about.
fn blame(
    problem: &scenario::Problem,
    spec: &Spec,
    classes: &[ClassTable],
    target: &Target,
) -> Problem {
    let key = problem.key().unwrap_or_default();
    let reason = spell(&problem.reason());
    let class = problem
        .class()
        .and_then(|name| place_of_class(name, classes));
    if let Some(index) = class {
        let field = problem
            .key()
            .map_or(class_field(index), |key| class_key_field(index, &key));
        Problem::new(&field, reason)
    } else if spec.parameters.contains_key(&key) {
        Problem::new(&field_of(spec, &key), reason)
    } else if key == PROFILE_KEY {
        Problem::new("profile", reason)
    } else if target.scenario_keys().contains_key(&key) {
        Problem::new("target", format!("{key}: {reason}"))
    } else {
        Problem::new(&field_of(spec, &key), reason)
    }
}
