//! What a benchmark takes from its published report.

use serde::{Deserialize, Serialize};

use crate::records::Details;
use loadcell_client::api::{Benchmark, Labels, ShortForm, Summary, TUNE_PROFILE};
use loadcell_engine::scenario::MAX_LABELS;

/// A field is `None` where the report says nothing, and what the publisher said at the start then stands.
#[derive(Deserialize, Serialize)]
pub struct Digest {
    pub summary: Option<Summary>,
    /// Whether the run did not measure the target that it is filed under.
    pub is_misfiled: bool,
    pub profile: Option<String>,
    pub model_name: Option<String>,
    pub started_at: Option<String>,
    pub gpus: Option<GpuNames>,
    pub labels: Labels,
    pub short_form: ShortForm,
    pub details: Details,
}

#[derive(Deserialize, Serialize)]
pub struct GpuNames {
    pub summary: String,
    pub vendor: String,
}

impl Digest {
    pub fn apply(&self, benchmark: &mut Benchmark) {
        benchmark.summary.clone_from(&self.summary);
        benchmark.short_form = self.short_form.clone();
        // No figure may stand under GPUs that did not produce it.
        if self.is_misfiled {
            benchmark.target_id = None;
            benchmark.target = None;
            benchmark.gpu_summary = None;
            benchmark.gpu_vendor_summary = None;
        }
        if let Some(gpus) = &self.gpus {
            benchmark.gpu_summary = Some(gpus.summary.clone());
            benchmark.gpu_vendor_summary = Some(gpus.vendor.clone());
        }
        if benchmark.profile.as_deref() != Some(TUNE_PROFILE) {
            benchmark.profile = self.profile.clone().or(benchmark.profile.take());
        }
        benchmark.model_name = self.model_name.clone().or(benchmark.model_name.take());
        benchmark.started_at = self.started_at.clone().or(benchmark.started_at.take());
        for (key, value) in &self.labels {
            if benchmark.labels.len() < MAX_LABELS {
                benchmark
                    .labels
                    .entry(key.clone())
                    .or_insert_with(|| value.clone());
            }
        }
    }
}
