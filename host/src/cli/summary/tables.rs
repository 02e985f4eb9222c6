//! The console's tables. Each fits 100 columns.

use crate::metrics::{Metric, Summary};
use crate::report::{Report, StageRecord};
use crate::text::printable;

const LABEL_COLUMNS: usize = 21;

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

/// Rounded down, so that only all is 100%.
pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0))
}

fn count(count: u64) -> String {
    if count < 1_000_000 { count.to_string() } else { figure(Some(count as f64)) }
}

fn row(label: &str, width: usize, cells: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let cells: String = cells.into_iter().map(|cell| format!("{cell:>width$}")).collect();
    format!("{:<LABEL_COLUMNS$}{cells}\n", printable(label, LABEL_COLUMNS))
}

pub fn stages(stages: &[StageRecord]) -> String {
    let groups = format!(
        "{:LABEL_COLUMNS$}{:>21}{:>14}{:>14}{:>14}{:>14}\n",
        "", "requests", "per second", "TTFT ms", "TPOT ms", "E2E ms"
    );
    let heads = ["ok", "failed", "cut", "req", "tokens", "p50", "p99", "p50", "p99", "p50", "p99"];
    let rows = stages.iter().map(|stage| {
        let Summary { requests, throughput, metrics, .. } = &stage.summary;
        let counts = [requests.succeeded, requests.failed, requests.cut_off].map(count);
        let latencies = [Metric::Ttft, Metric::Tpot, Metric::E2e].map(|metric| metrics.get(metric));
        let latencies = latencies
            .iter()
            .flat_map(|latency| [latency.map(|latency| latency.p50), latency.map(|latency| latency.p99)]);
        let figures =
            [throughput.requests_per_s, throughput.output_tokens_per_s].into_iter().chain(latencies).map(figure);
        row(&stage.label, 7, counts.into_iter().chain(figures))
    });
    [groups, row("stage", 7, heads)].into_iter().chain(rows).collect()
}

/// Empty without objectives.
pub fn attainment(report: &Report) -> String {
    let rows = report.stages.iter().filter_map(|stage| {
        let attainment = stage.summary.attainment.as_ref()?;
        let interval = attainment.ci95.map_or("-".into(), |ends| ends.map(|end| percent(Some(end))).join("-"));
        let worst = attainment.missed_by.iter().max_by_key(|miss| miss.1.as_u64());
        let worst = worst.map_or("-", |miss| miss.0.trim_end_matches("_ms")).into();
        let goodput = figure(stage.summary.throughput.goodput_per_s);
        Some(row(&stage.label, 15, [count(attainment.judged), percent(attainment.share), interval, goodput, worst]))
    });
    let limits: Vec<_> = report
        .objectives
        .limits()
        .map(|(name, limit_ms)| format!("{} <= {limit_ms} ms", name.trim_end_matches("_ms")))
        .collect();
    let heads = row("stage", 15, ["judged", "attainment", "95% interval", "goodput req/s", "most missed"]);
    if limits.is_empty() {
        String::new()
    } else {
        format!("Objectives: {}\n{heads}{}", limits.join(", "), rows.collect::<String>())
    }
}

/// Empty without sessions.
pub fn turns(stage: &StageRecord) -> String {
    let rows = stage.summary.turns.iter().map(|turn| {
        let medians = [&turn.prompt_tokens, &turn.ttft_ms, &turn.tpot_ms, &turn.e2e_ms];
        let medians = medians.map(|statistics| figure(statistics.as_ref().map(|statistics| statistics.p50)));
        row(
            &turn.turn.to_string(),
            11,
            [count(turn.succeeded)].into_iter().chain(medians).chain([percent(turn.cached_share)]),
        )
    });
    let heads = row("turn", 11, ["ok", "prompt", "TTFT ms", "TPOT ms", "E2E ms", "cached"]);
    match rows.collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!("Medians for each turn ({}):\n{heads}{rows}", printable(&stage.label, 60)),
    }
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
