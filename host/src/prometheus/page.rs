//! The run's figures in Prometheus's text format.

use std::collections::BTreeMap;

use super::figures::{BOUNDS_MS, Counts, Histogram, LATENCIES, Latency, STATUSES};
use loadcell_plumbing::prometheus::Page;

const MS_PER_S: f64 = 1000.0;

/// The stage that is running.
pub struct Stage {
    pub label: String,
    pub rate: Option<f64>,
    pub is_measured: bool,
    pub in_flight: f64,
}

pub fn render(counts: &Counts, stage: Option<&Stage>, labels: &BTreeMap<String, String>) -> String {
    let mut page = Page::default();
    page.open("label_info", "gauge", "Each of the run's labels.");
    for (key, value) in labels {
        page.add("", &[("key", key), ("value", value)], 1.0);
    }
    page.open("stage_info", "gauge", "The stage that is running.");
    if let Some(stage) = stage {
        page.add("", &[("stage", &stage.label)], 1.0);
    }
    page.open(
        "offered_requests_per_second",
        "gauge",
        "The rate that the stage offers.",
    );
    if let Some(rate) = stage.and_then(|stage| stage.rate) {
        page.add("", &[], rate);
    }
    page.open(
        "requests_in_flight",
        "gauge",
        "Requests that have left and not ended.",
    );
    page.add("", &[], stage.map_or(0.0, |stage| stage.in_flight));

    page.open(
        "requests_total",
        "counter",
        "Measured requests that have ended.",
    );
    for (status, count) in STATUSES.into_iter().zip(counts.requests) {
        page.add("", &[("status", status)], count);
    }
    page.open(
        "prompt_tokens_total",
        "counter",
        "The prompt tokens of the successes.",
    );
    page.add("", &[], counts.prompt_tokens);
    page.open(
        "output_tokens_total",
        "counter",
        "The output tokens of the successes.",
    );
    page.add("", &[], counts.output_tokens);
    for (latency, histogram) in LATENCIES.iter().zip(&counts.latencies) {
        add_histogram(&mut page, latency, histogram);
    }
    page.text
}

fn add_histogram(page: &mut Page, latency: &Latency, histogram: &Histogram) {
    let name = format!("{}_seconds", latency.name);
    page.open(&name, "histogram", latency.help);
    for (bound_ms, count) in BOUNDS_MS.into_iter().zip(histogram.counts) {
        let bound_s = (bound_ms / MS_PER_S).to_string();
        page.add("_bucket", &[("le", &bound_s)], count);
    }
    page.add("_bucket", &[("le", "+Inf")], histogram.count);
    page.add("_sum", &[], histogram.sum_ms / MS_PER_S);
    page.add("_count", &[], histogram.count);
}
