//! A run, as the service knows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::{Labels, Publisher, ShortForm};
use super::state::State;
use super::verdict::SeriesVerdict;

#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
pub struct Benchmark {
    pub id: i64,
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub labels: Labels,
    pub team: String,
    pub target_id: Option<i64>,
    pub target: Option<String>,
    pub model_name: Option<String>,
    pub profile: Option<String>,
    #[serde(flatten)]
    pub short_form: ShortForm,
    pub gpu_summary: Option<String>,
    pub gpu_vendor_summary: Option<String>,
    /// Null for a run that the service carries out.
    pub publisher: Option<Publisher>,
    pub state: State,
    /// From 0 to 100. Null while the profile cannot tell how far it has come.
    pub progress: Option<f64>,
    pub message: Option<String>,
    /// How often the service has been restarted under it.
    pub restarts: u32,
    pub created_at: String,
    pub updated_at: String,
    pub started_at: Option<String>,
    pub ended_at: Option<String>,
    pub summary: Option<Summary>,
    /// One for each series that holds it and has gates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<SeriesVerdict>,
}

/// The figures of a search's answer, or else of the stage with the highest throughput.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
pub struct Summary {
    /// Empty for a search that found no load.
    pub stage: String,
    /// Only a search has it. It is such as `12 streams`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    pub requests_per_s: Option<f64>,
    pub output_tokens_per_s: Option<f64>,
    /// Only embeddings and rerank have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_per_s: Option<f64>,
    /// Only transcriptions have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audio_s_per_s: Option<f64>,
    pub ttft_p50_ms: Option<f64>,
    pub ttft_p99_ms: Option<f64>,
    pub tpot_p50_ms: Option<f64>,
    pub e2e_p50_ms: Option<f64>,
    pub succeeded: Option<u64>,
    pub failed: Option<u64>,
    /// The requests whose users gave up, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled: Option<u64>,
    /// The codes of that stage's warnings, after `simulated` and `requirement-not-met` where those hold of the run.
    pub warnings: Vec<String>,
    /// Only a run with classes has it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<PartSummary>,
    /// Only a published run on several targets has it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<PartSummary>,
    /// Only a run whose profile tags its requests has it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<PartSummary>,
    /// Only a run with checks has it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckTotals>,
}

/// The figures of one class, target or tag in that stage.
#[derive(Clone, Deserialize, JsonSchema, Serialize)]
pub struct PartSummary {
    /// A target's is its URL.
    pub name: String,
    pub requests_per_s: Option<f64>,
    pub output_tokens_per_s: Option<f64>,
    pub ttft_p50_ms: Option<f64>,
    pub ttft_p99_ms: Option<f64>,
    pub tpot_p50_ms: Option<f64>,
    pub e2e_p50_ms: Option<f64>,
    pub succeeded: u64,
    pub failed: u64,
    /// The requests whose users gave up, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled: Option<u64>,
    /// The share of its requests that met their objectives and passed their checks. Null if it has neither.
    pub attainment: Option<f64>,
}

/// What one check said of that stage's replies.
#[derive(Clone, Deserialize, JsonSchema, Serialize)]
pub struct CheckTotals {
    pub name: String,
    pub passed: u64,
    pub failed: u64,
    /// The replies that it did not see, because it had fallen behind.
    pub skipped: u64,
}
