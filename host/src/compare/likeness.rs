//! What makes two runs a poor match.

use serde_json::Value;

use crate::present::{figure, number, text};
use crate::text::printable;

/// The settings that shape the requests.
const WORKLOAD: &str = "profile param/burstiness api prompt-tokens output-tokens prompt preset turns think-time prefix-hit-rate prefixes data verbatim \
                        no-stream temperature top-p extra-body num-ctx think warmup";
const SETTING: [(&str, &str); 6] = [
    ("model", "/stages/0/model"),
    ("machine", "/machine/cpu"),
    ("machine", "/machine/cores"),
    ("machine", "/machine/gpu_summary"),
    ("machine", "/server/gpu_summary"),
    ("target", "/simulated"),
];

/// Each is a code and a message.
pub fn of_runs(baseline: &Value, candidate: &Value) -> Vec<(String, String)> {
    let workload = WORKLOAD.split_whitespace().map(|key| ("workload", format!("/scenario/{key}")));
    let differs = |(what, pointer): (&str, String)| {
        let [before, after] =
            [baseline, candidate].map(|report| report.pointer(&pointer).map(text).filter(|text| !text.is_empty()));
        let [was, is] =
            [&before, &after].map(|value| value.as_ref().map_or("none".into(), |value| printable(value, 80)));
        let name = pointer.rsplit('/').next().unwrap_or_default();
        (before != after).then(|| (format!("{what}-differs"), format!("`{name}` was {was}, and is {is}")))
    };
    let unfinished = [baseline, candidate].iter().any(|report| report["status"] != "completed");
    let unfinished = unfinished.then(|| ("unfinished".into(), "one of the two runs did not complete".into()));
    workload
        .chain(SETTING.map(|(what, pointer)| (what, pointer.into())))
        .filter_map(differs)
        .chain(unfinished)
        .collect()
}

pub fn of_stages(baseline: &Value, candidate: &Value) -> Vec<(String, String)> {
    let both = |pointer| number(baseline, pointer).zip(number(candidate, pointer));
    let said = |code: &str, what: &str, (was, is): (f64, f64)| {
        (code.into(), format!("{what} was {}, and is {}", figure(Some(was)), figure(Some(is))))
    };
    let tokens = |pointer, what| {
        both(pointer).filter(|(was, is)| (is / was - 1.0).abs() > 0.05).map(|pair| said("tokens-differ", what, pair))
    };
    let lost = |stage| Some(1.0 - number(stage, "/requests/succeeded")? / number(stage, "/requests/sent")?);
    let lost = lost(baseline).zip(lost(candidate)).filter(|(was, is)| (is - was).abs() > 0.01);
    let cached = both("/tokens/cached_share").filter(|(was, is)| (is - was).abs() > 0.05);
    [
        tokens("/metrics/prompt_tokens/mean", "the mean of prompt tokens"),
        tokens("/metrics/output_tokens/mean", "the mean of output tokens"),
        cached.map(|pair| said("cache-differs", "the cached share of prompts", pair)),
        lost.map(|pair| {
            said("failures-differ", "latencies are of successes only, and the share of other requests", pair)
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}
