//! What the console shows when a run ends: one table, the warnings, and a closing sentence.

use std::path::Path;

use crate::metrics::{Metric, Summary, TokenSource};
use crate::report::{Report, StageRecord, Status};
use crate::text::{counted, printable};

const COLUMNS: usize = 100;
const LABEL_COLUMNS: usize = 21;

pub fn render(report: &Report, folder: &Path) -> String {
    if report.stages.is_empty() {
        return String::new();
    }
    let measured_anything =
        |stage: &StageRecord| stage.summary.requests.succeeded > 0 || stage.summary.metrics.get(Metric::Ttft).is_some();
    let mut blocks = Vec::new();
    if report.stages.iter().any(measured_anything) {
        blocks.extend([table(&report.stages), remarks(report).map(|remark| wrap(&remark, "")).collect()]);
    }
    blocks.push(warnings(&report.stages));
    blocks.push(format!(
        "{}Report: {}\n",
        closing(report).map(|text| wrap(&text, "")).unwrap_or_default(),
        folder.join("report.json").display()
    ));
    blocks.iter().filter(|block| !block.is_empty()).map(|block| format!("\n{block}")).collect()
}

/// Three digits or more, in at most six columns. What was not measured is a dash.
pub fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        Some(value) if value < 0.9995 => format!("{value:.3}"),
        Some(value) if value < 9.995 => format!("{value:.2}"),
        Some(value) if value < 999.95 => format!("{value:.1}"),
        Some(value) if value < 999_999.5 => format!("{value:.0}"),
        Some(value) => format!("{value:.1e}"),
    }
}

fn table(stages: &[StageRecord]) -> String {
    let row = |label: &str, cells: &[String]| {
        let cells: String = cells.iter().map(|cell| format!("{cell:>7}")).collect();
        format!("{:<LABEL_COLUMNS$}{cells}\n", printable(label, LABEL_COLUMNS))
    };
    let groups = format!(
        "{:LABEL_COLUMNS$}{:>21}{:>14}{:>14}{:>14}{:>14}\n",
        "", "requests", "per second", "TTFT ms", "TPOT ms", "E2E ms"
    );
    let heads = ["ok", "failed", "cut", "req", "tokens", "p50", "p99", "p50", "p99", "p50", "p99"].map(String::from);
    let rows = stages.iter().map(|stage| {
        let Summary { requests, throughput, metrics, .. } = &stage.summary;
        let count = |count: u64| if count < 1_000_000 { count.to_string() } else { figure(Some(count as f64)) };
        let counts = [requests.succeeded, requests.failed, requests.cut_off].map(count);
        let latencies = [Metric::Ttft, Metric::Tpot, Metric::E2e].map(|metric| metrics.get(metric));
        let latencies = latencies
            .iter()
            .flat_map(|latency| [latency.map(|latency| latency.p50), latency.map(|latency| latency.p99)]);
        let figures =
            [throughput.requests_per_s, throughput.output_tokens_per_s].into_iter().chain(latencies).map(figure);
        row(&stage.label, &counts.into_iter().chain(figures).collect::<Vec<_>>())
    });
    [groups, row("stage", &heads)].into_iter().chain(rows).collect()
}

/// What a reader needs beside the table, from the stage with the most successes.
fn remarks(report: &Report) -> impl Iterator<Item = String> {
    let summary = report.stages.iter().map(|stage| &stage.summary).max_by_key(|summary| summary.requests.succeeded);
    let median = |metric| summary?.metrics.get(metric).map(|statistics| statistics.p50);
    let reasoning = match (median(Metric::Ttft), median(Metric::Ttfa)) {
        (Some(ttft), Some(ttfa)) if ttfa > ttft => {
            Some(format!("The model reasons first: its answer starts at {} ms (p50).", figure(Some(ttfa))))
        }
        (Some(_), None) => Some("The output was all reasoning, so there is no time to the first answer.".into()),
        _ => None,
    };
    let is_calibrated = report.scenario.contains_key("tokenizer")
        || report.probes.iter().all(|probe| probe.tokens_per_word == Some(1.0));
    let estimated = (!is_calibrated).then(|| "Prompt lengths are estimates; --tokenizer makes them exact.".into());
    let reconnects: u64 = report.stages.iter().map(|stage| stage.summary.requests.reconnects).sum();
    let reopened = (reconnects > 0).then(|| {
        format!("{} found a kept connection closed, and went out on a new one.", counted(reconnects, "request"))
    });
    [summary.and_then(token_counts), estimated, reasoning, reopened].into_iter().flatten()
}

fn token_counts(summary: &Summary) -> Option<String> {
    let side = |name, asked: Option<f64>, metric, source| {
        let source = match source? {
            TokenSource::Server => "by the server",
            TokenSource::Tokenizer => "by the tokenizer",
            TokenSource::Chunks => "as chunks",
            TokenSource::Estimate => return None,
        };
        Some(format!("{name} {:.0} asked, {:.0} counted {source}", asked?, summary.metrics.get(metric)?.mean))
    };
    let tokens = &summary.tokens;
    let prompt = side("prompt", tokens.asked_prompt_mean, Metric::PromptTokens, tokens.prompt_source);
    let output = side("output", tokens.asked_output_mean, Metric::OutputTokens, tokens.output_source);
    let sides: Vec<_> = prompt.into_iter().chain(output).collect();
    (!sides.is_empty()).then(|| format!("Tokens: {}.", sides.join("; ")))
}

/// A code that many stages have is spelled out for the first and the last, usually the worst.
fn warnings(stages: &[StageRecord]) -> String {
    let all: Vec<_> =
        stages.iter().flat_map(|stage| stage.summary.warnings.iter().map(|warning| (&stage.label, warning))).collect();
    let mut text = String::new();
    for &(label, warning) in &all {
        let alike: Vec<_> = all.iter().filter(|other| other.1.code == warning.code).collect();
        let place = alike.iter().position(|other| std::ptr::eq(other.1, warning));
        let also = match (place, &alike[..]) {
            (Some(0), [_, between @ .., _]) if !between.is_empty() => {
                format!(" Also in: {}.", between.iter().map(|other| other.0.as_str()).collect::<Vec<_>>().join(", "))
            }
            _ if place == Some(0) || place == Some(alike.len() - 1) => String::new(),
            _ => continue,
        };
        text += &wrap(
            &format!("warning [{}] {label}: {}.{also}", warning.code, warning.message.trim_end_matches('.')),
            "    ",
        );
    }
    text
}

fn closing(report: &Report) -> Option<String> {
    let rated = report.stages.iter().filter_map(|stage| Some((stage.summary.throughput.output_tokens_per_s?, stage)));
    let highest = rated.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(tokens_per_s, stage)| {
        let opening = if report.stages.len() > 1 { "The highest throughput was" } else { "The server gave" };
        format!("{opening} {} output tokens/s ({}).", figure(Some(tokens_per_s)), stage.label)
    });
    let concluded = report.conclusion.as_ref().and_then(|conclusion| conclusion.get("summary")?.as_str());
    let sentences = [
        (report.status == Status::Interrupted)
            .then(|| format!("Interrupted, with {} kept.", counted(report.stages.len() as u64, "stage"))),
        report.simulated.then(|| "These figures are simulated.".into()),
        concluded.map(|summary| printable(summary, 1000)).or(highest),
    ];
    sentences.into_iter().flatten().reduce(|text, sentence| format!("{text} {sentence}"))
}

fn wrap(text: &str, indent: &str) -> String {
    let (mut wrapped, mut column) = (String::new(), 0);
    for word in text.split_whitespace() {
        let width = word.chars().count();
        if column > indent.len() && column + 1 + width > COLUMNS {
            wrapped.extend(["\n", indent]);
            column = indent.len();
        } else if column > 0 {
            wrapped.push(' ');
            column += 1;
        }
        wrapped += word;
        column += width;
    }
    wrapped + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_fit_six_columns_at_any_size() {
        let shown = [0.0421, 9.996, 999.96, 999_999.4, 12_345_678.0].map(|value| figure(Some(value)));
        assert_eq!(shown, ["0.042", "10.0", "1000", "999999", "1.2e7"]);
    }
}
