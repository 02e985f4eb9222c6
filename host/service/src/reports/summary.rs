//! The few figures of a run that lists show.

use loadcell_client::api::{CheckTotals, MAX_NAME_CHARS, PartSummary, Summary};
use loadcell_core::metrics::{self, CheckSummary, Metric};
use loadcell_core::report::{NamedSummary, Report, StageRecord, TargetSummary};
use loadcell_core::text::printable;
use loadcell_engine::scenario::MAX_CLASSES;
use loadcell_results::compare::SearchAnswer;
use loadcell_results::present::{label, unmet_requirements};

const MAX_STAGE_WARNINGS: usize = 20;
/// A published report may hold any number, and every list of benchmarks would carry them all.
const MAX_PARTS: usize = MAX_CLASSES;

/// Sums up a search's answer, or else the stage with the highest throughput. A run with no stages has
/// no summary.
pub fn summarize(report: &Report) -> Option<Summary> {
    let Some(SearchAnswer { text, stage }) = SearchAnswer::of(report) else {
        let rate = |stage: &StageRecord| stage.summary.throughput.main_rate().unwrap_or(0.0);
        let stages = report.stages.iter();
        let fastest = stages.max_by(|one, other| rate(one).total_cmp(&rate(other)))?;
        return Some(of_stage(report, fastest));
    };
    // A search that found no load has no figures, since those of a failing stage would pass for its result.
    let without_figures = || Summary {
        warnings: warning_codes(report, &StageRecord::default()),
        ..Summary::default()
    };
    Some(Summary {
        answer: Some(text),
        ..stage.map_or_else(without_figures, |stage| of_stage(report, stage))
    })
}

fn of_stage(report: &Report, stage: &StageRecord) -> Summary {
    let measured = &stage.summary;
    let ttft = measured.metrics.get(Metric::Ttft);
    let tpot = measured.metrics.get(Metric::Tpot);
    let e2e = measured.metrics.get(Metric::E2e);
    let breakdown = &stage.breakdown;
    let of_named = |named: &NamedSummary| part(&named.name, &named.summary);
    let of_target = |target: &TargetSummary| part(&target.url, &target.summary);
    Summary {
        stage: label(stage),
        answer: None,
        requests_per_s: measured.throughput.requests_per_s,
        output_tokens_per_s: measured.throughput.output_tokens_per_s,
        inputs_per_s: measured.throughput.inputs_per_s,
        audio_s_per_s: measured.throughput.audio_s_per_s,
        ttft_p50_ms: ttft.map(|ttft| ttft.p50),
        ttft_p99_ms: ttft.map(|ttft| ttft.p99),
        tpot_p50_ms: tpot.map(|tpot| tpot.p50),
        e2e_p50_ms: e2e.map(|e2e| e2e.p50),
        succeeded: Some(measured.requests.succeeded),
        failed: Some(measured.requests.failed),
        cancelled: cancelled(measured),
        warnings: warning_codes(report, stage),
        classes: first_parts(&breakdown.classes, of_named),
        targets: first_parts(&breakdown.targets, of_target),
        tags: first_parts(&breakdown.tags, of_named),
        checks: first_parts(&measured.checks, check_totals),
    }
}

fn first_parts<Part, Short>(parts: &[Part], shorten: impl Fn(&Part) -> Short) -> Vec<Short> {
    parts.iter().take(MAX_PARTS).map(shorten).collect()
}

fn part(name: &str, measured: &metrics::Summary) -> PartSummary {
    let ttft = measured.metrics.get(Metric::Ttft);
    let tpot = measured.metrics.get(Metric::Tpot);
    let e2e = measured.metrics.get(Metric::E2e);
    let attainment = measured.attainment.as_ref();
    PartSummary {
        name: printable(name, MAX_NAME_CHARS),
        requests_per_s: measured.throughput.requests_per_s,
        output_tokens_per_s: measured.throughput.output_tokens_per_s,
        ttft_p50_ms: ttft.map(|ttft| ttft.p50),
        ttft_p99_ms: ttft.map(|ttft| ttft.p99),
        tpot_p50_ms: tpot.map(|tpot| tpot.p50),
        e2e_p50_ms: e2e.map(|e2e| e2e.p50),
        succeeded: measured.requests.succeeded,
        failed: measured.requests.failed,
        cancelled: cancelled(measured),
        attainment: attainment.and_then(|attainment| attainment.share),
    }
}

fn cancelled(measured: &metrics::Summary) -> Option<u64> {
    Some(measured.requests.cancelled).filter(|&count| count > 0)
}

/// The reasons stay in the report, since they may quote replies.
fn check_totals(check: &CheckSummary) -> CheckTotals {
    CheckTotals {
        name: printable(&check.name, MAX_NAME_CHARS),
        passed: check.passed,
        failed: check.failed,
        skipped: check.skipped,
    }
}

fn warning_codes(report: &Report, stage: &StageRecord) -> Vec<String> {
    let mut codes = Vec::new();
    if report.simulated {
        codes.push("simulated".into());
    }
    if !unmet_requirements(report).is_empty() {
        codes.push("requirement-not-met".into());
    }
    for warning in stage.summary.warnings.iter().take(MAX_STAGE_WARNINGS) {
        codes.push(printable(&warning.code, MAX_NAME_CHARS));
    }
    codes
}
