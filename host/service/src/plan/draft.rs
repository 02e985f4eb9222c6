//! Checks a request for a benchmark, and prepares its records and its folder.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::inputs::{Inputs, unknown_name};
use super::scenario_file::write_scenario;
use crate::fields::in_fields;
use crate::folder::{LOG_FILE, RUN_FOLDER};
use crate::inspection::{Inspection, as_declared, inspect};
use crate::records::{
    Caller, Details, ModelKind, Stored, Target, check_description, check_labels, checked_name,
};
use crate::refusal::{Refusal, require};
use crate::resources::Resources;
use crate::store::{Draft, Store};
use loadcell_client::api::{Benchmark, Publisher, Spec};

pub fn plan(resources: &Resources, mut spec: Spec, caller: &Caller) -> Result<Draft, Refusal> {
    spec.name = checked_name("name", &spec.name)?;
    check_description(spec.description.as_deref())?;
    check_labels("labels", &spec.labels)?;
    if resources
        .store
        .benchmark_named(&caller.team, &spec.name)?
        .is_some()
    {
        return Err(Benchmark::name_is_taken());
    }
    let target = match &spec.target {
        Some(name) => Some(target_named(&resources.store, name, caller)?),
        None => None,
    };
    let folder = new_folder(&resources.folder.scratch())?;

    let inspection = if let Some(publisher) = &spec.publisher {
        check_published_labels(&spec, publisher)?;
        // The target is not asked, since the publisher may reach it where the service cannot.
        target.as_ref().map(as_declared).unwrap_or_default()
    } else {
        let inputs = Inputs {
            resources,
            caller,
            folder: folder.path(),
        };
        prepare_own_run(&inputs, &mut spec, target.as_ref())?
    };
    Ok(draft(spec, caller, target, inspection, folder))
}

fn target_named(store: &Store, name: &str, caller: &Caller) -> Result<Target, Refusal> {
    let targets = store.targets_of(caller)?;
    let Some(target) = targets.iter().find(|target| target.name == name) else {
        let known = targets.iter().map(|target| target.name.as_str());
        return Err(unknown_name("target", "target", name, known));
    };
    Ok(target.clone())
}

fn new_folder(scratch: &Path) -> std::io::Result<TempDir> {
    let folder = tempfile::tempdir_in(scratch)?;
    fs::create_dir(folder.path().join(RUN_FOLDER))?;
    fs::write(folder.path().join(LOG_FILE), "")?;
    Ok(folder)
}

/// A published run's labels name nothing in the service, so they need only be fit to show.
fn check_published_labels(spec: &Spec, publisher: &Publisher) -> Result<(), Refusal> {
    let labels = [
        ("model_name", &spec.model_name),
        ("profile", &spec.profile),
        ("dataset_name", &spec.dataset_name),
    ];
    for (field, label) in labels {
        if let Some(label) = label {
            checked_name(field, label)?;
        }
    }
    checked_name("publisher.host", &publisher.host)?;
    Ok(())
}

fn prepare_own_run(
    inputs: &Inputs,
    spec: &mut Spec,
    target: Option<&Target>,
) -> Result<Inspection, Refusal> {
    let target = target
        .ok_or_else(|| Refusal::of_field("target", "give the name of a registered target"))?;
    check_model(spec, target)?;
    write_scenario(inputs, spec, target)?;
    let Resources { store, log, .. } = inputs.resources;
    let target = store
        .with_key(target.clone())
        .map_err(|error| Refusal::of_field("target", error))?;
    inspect(&target, log).map_err(|cause| {
        Refusal::of_field(
            "target",
            format!("it is not up: {}", in_fields(&cause.to_string())),
        )
    })
}

fn check_model(spec: &Spec, target: &Target) -> Result<(), Refusal> {
    require(
        target.kind != ModelKind::Image,
        "target",
        "its model is of the kind `image`, and making images is not measured",
    )?;
    let served = &target.model;
    require(
        spec.model_name.as_ref().is_none_or(|model| model == served),
        "model_name",
        format!("the target serves `{served}`; drop this field, or choose another target"),
    )
}

fn draft(
    spec: Spec,
    caller: &Caller,
    target: Option<Target>,
    inspection: Inspection,
    folder: TempDir,
) -> Draft {
    let benchmark = Benchmark {
        short_form: spec.short_form(),
        name: spec.name,
        team: caller.team.clone(),
        target_id: target.as_ref().map(|target| target.id),
        target: spec.target,
        model_name: spec.model_name.or(target.map(|target| target.model)),
        profile: spec.profile,
        description: spec.description,
        labels: spec.labels,
        publisher: spec.publisher,
        gpu_summary: inspection.gpu_summary,
        gpu_vendor_summary: inspection.gpu_vendor_summary,
        progress: Some(0.0),
        ..Benchmark::default()
    };
    let details = Details {
        parameters: spec.parameters,
        scenario: spec.scenario,
        snapshot: inspection.snapshot,
    };
    Draft {
        benchmark,
        details,
        folder,
    }
}
