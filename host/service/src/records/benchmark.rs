//! How a benchmark is stored and changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::stored::Stored;
use super::texts::now;
use loadcell_client::api::{Benchmark, MAX_MESSAGE_CHARS, Spec, State};
use loadcell_core::text::printable;

impl Stored for Benchmark {
    const TABLE: &str = "benchmarks";
    const NAME_IS_TAKEN: &str = "your team has a benchmark of this name; choose another";
}

/// What is too bulky for a list.
#[derive(Default, Deserialize, JsonSchema, Serialize)]
pub struct Details {
    pub parameters: Map<String, Value>,
    pub scenario: Map<String, Value>,
    /// The `instance`, its `machines` and `gpus`, and the `server`'s own word on itself, when it was created.
    pub snapshot: Value,
}

impl Stored for Details {
    const TABLE: &str = "details";
}

/// Also keeps the benchmark's times and progress in step with the state.
pub fn set_state(benchmark: &mut Benchmark, state: State, message: Option<&str>) {
    if state == State::Running {
        benchmark.started_at.get_or_insert_with(now);
    }
    if state == State::Completed {
        benchmark.progress = Some(100.0);
    }
    benchmark.ended_at = (!state.is_active()).then(now);
    benchmark.state = state;
    benchmark.message = message.map(|message| printable(message, MAX_MESSAGE_CHARS));
}

/// The request that would create the benchmark again.
pub fn spec_of(benchmark: Benchmark, details: Details) -> Spec {
    let form = benchmark.short_form;
    Spec {
        name: benchmark.name,
        model_name: benchmark.model_name,
        target: benchmark.target,
        profile: benchmark.profile,
        dataset_name: form.dataset_name,
        request_rate: form.request_rate,
        total_requests: form.total_requests,
        dataset_input_tokens: form.dataset_input_tokens,
        dataset_output_tokens: form.dataset_output_tokens,
        dataset_seed: form.dataset_seed,
        description: benchmark.description,
        labels: benchmark.labels,
        parameters: details.parameters,
        scenario: details.scenario,
        publisher: None,
    }
}
