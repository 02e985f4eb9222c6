//! Exports benchmarks as YAML, and imports them again.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::replies::{Answer, Items, reply_as, reply_created};
use crate::plan::plan;
use crate::records::spec_of;
use crate::refusal::{Refusal, require};
use crate::store::Draft;
use loadcell_client::api::{Spec, numbered_name};
use loadcell_plumbing::files::{decode_text, from_yaml};

const MAX_BENCHMARKS: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Chosen")]
pub struct ExportRequest {
    /// 1 to 20.
    ids: Vec<i64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportQuery {
    /// Run them all on this target, whatever its model.
    target: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Export {
    benchmarks: Vec<Spec>,
}

pub fn export(call: Call) -> Answer {
    let ExportRequest { ids } = call.json()?;
    check_count("ids", ids.len())?;
    let mut seen = HashSet::new();
    let mut benchmarks = Vec::new();
    for id in ids {
        if seen.insert(id) {
            benchmarks.push(spec_of(call.benchmark(id)?, call.store().get(id)?));
        }
    }
    let yaml = serde_saphyr::to_string(&Export { benchmarks })?;
    reply_as("application/yaml", yaml)
}

pub fn import(call: Call) -> Answer {
    let ImportQuery { target } = call.query()?;
    let export = read_export(&call.body).map_err(|reason| {
        Refusal::of_field("benchmarks", format!("the body is not an export: {reason}"))
    })?;
    check_count("benchmarks", export.benchmarks.len())?;
    let mut drafts = Vec::new();
    for (index, mut spec) in export.benchmarks.into_iter().enumerate() {
        if target.is_some() {
            spec.target.clone_from(&target);
            spec.model_name = None;
        }
        spec.name = free_name(&call, &spec.name, &drafts)?;
        spec.publisher = None;
        let draft = plan(&call.resources, spec, &call.caller)
            .map_err(|refusal| refusal.within(&format!("benchmarks[{index}]")))?;
        drafts.push(draft);
    }
    let items = call.queue.add(&drafts)?;
    let ids = items.iter().map(|benchmark| benchmark.id).collect();
    reply_created(ids, Items { items })
}

fn check_count(field: &str, count: usize) -> Result<(), Refusal> {
    require(
        (1..=MAX_BENCHMARKS).contains(&count),
        field,
        format!("give 1 to {MAX_BENCHMARKS}"),
    )
}

fn read_export(body: &[u8]) -> Result<Export, String> {
    let text = decode_text(body).map_err(|error| error.to_string())?;
    from_yaml(&text)
}

/// A name that is taken gets a number, since importing is for running a benchmark again.
fn free_name(call: &Call, given: &str, drafts: &[Draft]) -> Result<String, Refusal> {
    let mut name = given.to_owned();
    let mut number = 1;
    while drafts.iter().any(|draft| draft.benchmark.name == name)
        || call
            .store()
            .benchmark_named(&call.caller.team, &name)?
            .is_some()
    {
        number += 1;
        name = numbered_name(given, number);
    }
    Ok(name)
}
