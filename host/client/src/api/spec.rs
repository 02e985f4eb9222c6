//! What a team asks for.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The data set that needs no file.
pub const RANDOM_DATASET: &str = "Random";

/// The `profile` of a published `loadcell tune`, whose report is that of its best setting.
pub const TUNE_PROFILE: &str = "tune";

pub type Labels = BTreeMap<String, String>;

/// A benchmark to create. Give a `profile`, or a `request_rate`, or both.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// Unique in the team.
    pub name: String,
    /// If given, the target must serve it.
    pub model_name: Option<String>,
    /// The target's name. `model_instance_name` is another name for this field.
    #[serde(
        rename(serialize = "model_instance_name"),
        alias = "model_instance_name"
    )]
    pub target: Option<String>,
    /// A bundled profile, or one that was uploaded.
    pub profile: Option<String>,
    /// `Random`, or a registered data set such as `ShareGPT`.
    pub dataset_name: Option<String>,
    /// Requests a second. 0 or less is unlimited.
    pub request_rate: Option<f64>,
    /// In each stage.
    pub total_requests: Option<u64>,
    pub dataset_input_tokens: Option<u64>,
    pub dataset_output_tokens: Option<u64>,
    pub dataset_seed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Notes to filter by, such as `{"commit": "1a2b3c"}`.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The profile's.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub parameters: Map<String, Value>,
    /// Further keys of a scenario file, such as `max-duration`, `slo`, `constraint`, `class` and `check`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub scenario: Map<String, Value>,
    /// Given for a run that is carried out elsewhere, and only reports here.
    // No reply holds this field, so the OpenAPI document marks it as write-only.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip_serializing)]
    pub publisher: Option<Publisher>,
}

#[derive(Clone, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Publisher {
    pub host: String,
}

// A `Spec` repeats these, since flattening them into it would lose which field a refusal is about.
/// The fields of a [`Spec`] that lists show.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
pub struct ShortForm {
    pub dataset_name: Option<String>,
    pub request_rate: Option<f64>,
    pub total_requests: Option<u64>,
    pub dataset_input_tokens: Option<u64>,
    pub dataset_output_tokens: Option<u64>,
    pub dataset_seed: Option<u64>,
}

impl Spec {
    pub fn short_form(&self) -> ShortForm {
        ShortForm {
            dataset_name: self.dataset_name.clone(),
            request_rate: self.request_rate,
            total_requests: self.total_requests,
            dataset_input_tokens: self.dataset_input_tokens,
            dataset_output_tokens: self.dataset_output_tokens,
            dataset_seed: self.dataset_seed,
        }
    }

    /// The profile that is named, or else the one that the rate implies.
    pub fn profile_name(&self) -> Option<&str> {
        let of_rate = |rate| if rate > 0.0 { "constant" } else { "throughput" };
        self.profile.as_deref().or(self.request_rate.map(of_rate))
    }

    pub fn is_random(&self) -> bool {
        self.dataset_name
            .as_ref()
            .is_some_and(|name| name.eq_ignore_ascii_case(RANDOM_DATASET))
    }
}
