//! Registering data sets.

use std::path::Path;

use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::call::Call;
use super::replies::{Answer, done, reply_created, reply_items};
use crate::folder::put_in_place;
use crate::records::{Dataset, checked_name};
use crate::refusal::{Refusal, require};
use loadcell_client::api::RANDOM_DATASET;
use loadcell_core::report::Facts;
use loadcell_engine::scenario;
use loadcell_engine::scenario::settings::{
    COLUMNS, DATA, DATE_ORDER, DRY_RUN, NO_MEDIA_FILES, TIME_UNIT,
};
use loadcell_plugin::Log;

/// All but the name are the flags of `loadcell run` for reading data.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DatasetQuery {
    name: String,
    columns: Option<String>,
    time_unit: Option<String>,
    date_order: Option<String>,
}

impl DatasetQuery {
    fn into_settings(self) -> Map<String, Value> {
        let settings = [
            (COLUMNS.name, self.columns),
            (TIME_UNIT.name, self.time_unit),
            (DATE_ORDER.name, self.date_order),
        ];
        settings
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?.into())))
            .collect()
    }
}

pub fn list(call: Call) -> Answer {
    reply_items(call.store().all::<Dataset>()?)
}

pub fn create(mut call: Call) -> Answer {
    let query: DatasetQuery = call.query()?;
    let file = call.take_file()?;
    let name = checked_name("name", &query.name)?;
    require(
        !name.eq_ignore_ascii_case(RANDOM_DATASET),
        "name",
        "that one is built in; choose another",
    )?;
    let settings = query.into_settings();
    let facts = read_facts(&file, &settings, &call.resources.log)?;
    let bytes = file.metadata()?.len();
    // Syncing a large file takes long, so it is done before the database is locked.
    std::fs::File::open(&file)?.sync_all()?;

    let dataset = |id| Dataset {
        id,
        name,
        format: facts.format,
        rows: facts.rows,
        bytes,
        digest: facts.digest,
        settings,
        notes: facts.notes,
    };
    let place_file = |id| put_in_place(&file, &call.folder().of::<Dataset>(id));
    let dataset = call.store().add(dataset, place_file)?;
    reply_created(vec![dataset.id], dataset)
}

/// Reads the file as a run will, so that one that no run could use is refused now.
fn read_facts(file: &Path, settings: &Map<String, Value>, log: &Log) -> Result<Facts, Refusal> {
    let path = file.to_string_lossy();
    let mut given = scenario::read_table(settings, |_| None);
    given.extend([
        DATA.given(&*path),
        DRY_RUN.given(true),
        NO_MEDIA_FILES.given(true),
    ]);
    let scenario = scenario::from_given(&given, log.clone()).map_err(|error| {
        let mut reason = format!("{error:#}").replace(&*path, "the file");
        for field in [COLUMNS.name, TIME_UNIT.name, DATE_ORDER.name] {
            reason = reason.replace(&format!("--{field}"), &format!("`{field}`"));
        }
        Refusal::of_field("file", reason.replace("--data: ", ""))
    })?;
    let data = scenario.first_class().workload.data.as_ref();
    let data = data.context("the data was not read")?;
    Ok(data.facts.clone())
}

pub fn delete(call: Call) -> Answer {
    call.store().delete::<Dataset>(call.id)?;
    let _ = std::fs::remove_file(call.folder().of::<Dataset>(call.id));
    done()
}
