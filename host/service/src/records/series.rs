//! A saved filter over one team's completed benchmarks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::stored::Stored;
use loadcell_client::api::{Benchmark, Labels};

#[derive(Clone, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Series {
    /// Set by the service.
    #[serde(default)]
    pub id: i64,
    /// Unique in the team.
    pub name: String,
    /// Whose benchmarks it holds. Only an admin may name another team than its own.
    #[serde(default)]
    pub team: String,
    #[serde(default)]
    pub filter: Filter,
    /// The completed benchmark that each later one is compared with.
    pub baseline_id: Option<i64>,
    /// Such as `ttft.p50>5%`.
    #[serde(default)]
    pub gates: Vec<String>,
    /// Whether a gate that is undecided makes the verdict `FAIL`.
    #[serde(default)]
    pub strict: bool,
}

impl Stored for Series {
    const TABLE: &str = "series";
    const NAME_IS_TAKEN: &str = "the team has a series of this name; choose another";
}

/// Each field matches as the list's parameter of the same name does.
#[derive(Clone, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub search: Option<String>,
    pub target_id: Option<i64>,
    pub model_name: Option<String>,
    pub dataset_name: Option<String>,
    pub profile: Option<String>,
    pub gpu_summary: Option<String>,
    /// A benchmark must have all of these.
    pub labels: Labels,
}

impl Series {
    /// The baseline, if there are gates to hold runs to.
    pub fn judging_baseline(&self) -> Option<i64> {
        self.baseline_id.filter(|_| !self.gates.is_empty())
    }

    pub fn judges_as(&self, other: &Self) -> bool {
        self.baseline_id == other.baseline_id
            && self.gates == other.gates
            && self.strict == other.strict
            && self.filter == other.filter
    }
}

/// Only a run that started after the baseline is held to it.
pub fn is_judged_against(run: &Benchmark, baseline: &Benchmark) -> bool {
    (&run.started_at, run.id) > (&baseline.started_at, baseline.id)
}
