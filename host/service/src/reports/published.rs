//! The report of a run that was carried out elsewhere. It is all that says what was asked for, and on what.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::digest::{Digest, GpuNames};
use super::short_form::extract_short_form;
use super::summary::summarize;
use crate::gpu_vendor::vendor_named_by;
use crate::plan::{class_table, open_class_keys};
use crate::records::{Dataset, Details, Target, timestamp};
use crate::refusal::{Refusal, require};
use loadcell_client::api::MAX_NAME_CHARS;
use loadcell_core::report::{Facts, Report, SCHEMA};
use loadcell_core::text::printable;
use loadcell_engine::run::untagged;
use loadcell_engine::scenario::MAX_LABELS;
use loadcell_engine::scenario::settings::{
    self, CLASS, DATA, MODEL, PARAM, Rule, TARGET, TARGETS, check_label,
};
use loadcell_plumbing::files::BYTE_ORDER_MARK;

/// The service reads these at each request for the benchmark. Larger ones stay in the report alone.
const MAX_DETAILS_BYTES: usize = 256 << 10;
/// A real report has over 12 bytes for each value, even with no white space.
const MIN_BYTES_PER_VALUE: usize = 6;
/// So many values take little memory, however short they are.
const HARMLESS_VALUES: usize = 100_000;

pub struct PublishedReport {
    report: Report,
    /// The report as it was sent, for the parts that are passed on with any fields of a later release.
    json: Value,
}

/// The GPUs that a run's target used.
struct TargetGpus<'a> {
    summary: &'a str,
    list: &'a Value,
}

impl PublishedReport {
    /// Only a file that is plainly no report is refused. One that is damaged further in is kept, and
    /// gives the benchmark no figures.
    pub fn read(bytes: &[u8]) -> Result<Self, Refusal> {
        check_density(bytes)?;
        let json: Value = serde_json::from_slice(
            bytes.strip_prefix(&BYTE_ORDER_MARK).unwrap_or(bytes),
        )
        .map_err(|error| Refusal::new(400, format!("the body must be a JSON object: {error}")))?;
        let schema = json["schema"].as_u64();
        require(
            schema.is_some_and(|schema| schema <= SCHEMA.into()),
            "schema",
            format!("send a run's report.json, of schema {SCHEMA} or earlier"),
        )?;
        require(
            json["stages"].is_array(),
            "stages",
            "a report has a list of them",
        )?;
        let report = Report::deserialize(&json).unwrap_or_default();
        Ok(Self { report, json })
    }

    /// `target` is the one that the benchmark is filed under.
    pub fn digest(&self, target: Option<&Target>, datasets: &[Dataset]) -> Digest {
        let report = &self.report;
        let profile = report.plugins.first().map(|profile| as_name(&profile.name));
        let model_name = self.model_name();
        let mut details = self.details(model_name.as_deref(), datasets);
        let dataset = dataset_name(self.text_setting(DATA.name), report.data.as_ref(), datasets);
        let short_form = extract_short_form(&mut details, dataset, profile.as_deref());
        let is_small = json!(details).to_string().len() <= MAX_DETAILS_BYTES;
        let labels = report.labels.clone().into_iter();
        let labels = labels.filter(|(key, value)| check_label(key, value).is_ok());
        Digest {
            summary: summarize(report),
            is_misfiled: target.is_some_and(|target| !self.may_have_measured(target)),
            profile,
            model_name,
            started_at: humantime::parse_rfc3339(&report.started_at)
                .ok()
                .map(timestamp),
            gpus: self.target_gpus().map(|gpus| GpuNames {
                summary: as_name(gpus.summary),
                // Readings come from NVIDIA's tools or from AMD's exporter, whose GPUs are known by name.
                vendor: vendor_named_by(gpus.summary).unwrap_or("NVIDIA").into(),
            }),
            labels: labels.take(MAX_LABELS).collect(),
            short_form,
            details: if is_small {
                details
            } else {
                Details::default()
            },
        }
    }

    fn may_have_measured(&self, target: &Target) -> bool {
        let listed = self.json["scenario"][TARGETS.name][0].as_str();
        let address = self
            .text_setting(TARGET.name)
            .or(listed)
            .unwrap_or_default();
        let is_modelled = self.report.dry_run || address.starts_with("sim");
        let is_registered = |model| target.models().any(|own| untagged(own) == untagged(model));
        // The figures of several servers together are not those of any one.
        let has_one_target = self.report.targets.is_empty();
        !is_modelled && has_one_target && self.models().into_iter().all(is_registered)
    }

    /// A stage whose classes differ in their models has those joined in one text, which is no model's name.
    fn models(&self) -> Vec<&str> {
        let classes = self.report.classes.iter();
        let mut models: Vec<_> = classes.filter_map(|class| class.model.as_deref()).collect();
        if models.is_empty() {
            models.extend(self.report.stages.iter().map(|stage| stage.model.as_str()));
        } else {
            models.extend(self.report.probes.iter().map(|probe| probe.model.as_str()));
        }
        models
    }

    /// A run with classes is filed under their common model, as the service's own runs are.
    fn model_name(&self) -> Option<String> {
        let stage = self.report.stages.first()?;
        let has_classes = !self.report.classes.is_empty();
        let common_model = self.text_setting(MODEL.name).filter(|_| has_classes);
        Some(as_name(common_model.unwrap_or(&stage.model)))
    }

    fn details(&self, model_name: Option<&str>, datasets: &[Dataset]) -> Details {
        let settings = &self.report.scenario;
        let parameters = settings.get(PARAM.name).and_then(Value::as_object);
        let mut scenario = without_nulls(settings);
        scenario.retain(|key, _| settings::has_rule(key, Rule::OpenToTeams));
        if let Some(Value::Array(classes)) = scenario.get_mut(CLASS.name) {
            for class in classes {
                *class = self.class_of_a_team(class, datasets).into();
            }
        }
        let gpus = self.target_gpus().map(|gpus| gpus.list.clone());
        Details {
            parameters: parameters.map(without_nulls).unwrap_or_default(),
            scenario,
            snapshot: json!({
                "instance": { "url": self.json["target"]["url"], "model": model_name },
                "machines": [],
                "gpus": gpus.unwrap_or(json!([])),
                "server": self.json["server"],
            }),
        }
    }

    /// A class as a team would ask for it: without the keys that are closed to teams, and with its data set's name.
    fn class_of_a_team(&self, given: &Value, datasets: &[Dataset]) -> Map<String, Value> {
        let open_keys = open_class_keys();
        let mut class = class_table(given);
        // The value of a key that takes JSON or a file may be the name of a file on another machine.
        class.retain(|key, _| {
            open_keys.contains(&key.as_str()) && !settings::has_rule(key, Rule::OpenToTeamsAsJson)
        });
        let text = |key| class.get(key).and_then(Value::as_str);
        let mut records = self.report.classes.iter();
        let record = records.find(|record| text("name") == Some(&record.name));
        let facts = record.and_then(|record| record.data.as_ref());
        if let Some(name) = dataset_name(text(DATA.name), facts, datasets) {
            class.insert(DATA.name.into(), name.into());
        }
        class
    }

    fn target_gpus(&self) -> Option<TargetGpus<'_>> {
        let snapshot = &self.report.snapshot;
        if let Some(summary) = &snapshot.server.gpus.gpu_summary {
            let list = &self.json["server"]["gpus"];
            return Some(TargetGpus { summary, list });
        }
        // The client's own GPUs say nothing about a server elsewhere, or a simulated one.
        let machine = snapshot.machine.as_ref()?;
        if !machine.runs_the_target || self.report.simulated {
            return None;
        }
        Some(TargetGpus {
            summary: machine.gpus.gpu_summary.as_ref()?,
            list: &self.json["machine"]["gpus"],
        })
    }

    fn text_setting(&self, name: &str) -> Option<&str> {
        self.report.scenario.get(name)?.as_str()
    }
}

/// A value takes about 100 bytes once it is read, so a file of tiny ones is refused before that.
fn check_density(json: &[u8]) -> Result<(), Refusal> {
    let values = json.iter().filter(|byte| b",[{".contains(byte)).count();
    if values <= HARMLESS_VALUES.max(json.len() / MIN_BYTES_PER_VALUE) {
        return Ok(());
    }
    let message = format!(
        "the body has {values} values, which is more than one for each {MIN_BYTES_PER_VALUE} bytes; send a run's report.json"
    );
    Err(Refusal::new(413, message))
}

/// The registered data set with the same content as a run's file, or else the name of that file.
fn dataset_name(path: Option<&str>, facts: Option<&Facts>, datasets: &[Dataset]) -> Option<String> {
    let file_name = path?.rsplit('/').next()?;
    let is_same = |dataset: &&Dataset| facts.is_some_and(|facts| facts.digest == dataset.digest);
    let registered = datasets.iter().find(is_same);
    Some(as_name(
        registered.map_or(file_name, |dataset| &dataset.name),
    ))
}

fn as_name(text: &str) -> String {
    printable(text, MAX_NAME_CHARS)
}

fn without_nulls(table: &Map<String, Value>) -> Map<String, Value> {
    let mut given = table.clone();
    given.retain(|_, value| !value.is_null());
    given
}
