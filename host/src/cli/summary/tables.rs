//! The console's tables. Each fits 100 columns.

use serde_json::Value;

use loadcell_core::metrics::Summary;
use loadcell_core::report::{Report, StageRecord};
use loadcell_core::text::{figure, percent, printable};
use loadcell_results::present::classes::limits;
use loadcell_results::present::most_missed;

pub const LABEL_COLUMNS: usize = 21;

pub fn count(count: u64) -> String {
    if count < 1_000_000 {
        count.to_string()
    } else {
        figure(Some(count as f64))
    }
}

pub fn row(
    label: &str,
    width: usize,
    cells: impl IntoIterator<Item = impl std::fmt::Display>,
) -> String {
    let cells: String = cells
        .into_iter()
        .map(|cell| format!("{cell:>width$}"))
        .collect();
    format!("{:<LABEL_COLUMNS$}{cells}\n", short_label(label))
}

pub fn short_label(label: &str) -> String {
    shortened(label, LABEL_COLUMNS)
}

/// Labels often differ only at their ends, as a model's runs do, so a long one loses its middle.
/// There must be at least 7 columns.
pub fn shortened(label: &str, columns: usize) -> String {
    let label: Vec<char> = printable(label, 200).chars().collect();
    match label.len().saturating_sub(columns) {
        0 => label.iter().collect(),
        over => label[..6]
            .iter()
            .chain(&['…'])
            .chain(&label[7 + over..])
            .collect(),
    }
}

type Read = fn(&Summary) -> Option<f64>;

/// Empty without objectives or checks.
pub fn attainment(report: &Report) -> String {
    let rows = report.stages.iter().filter_map(|stage| {
        let attainment = stage.summary.attainment.as_ref()?;
        let interval = attainment.ci95.map_or("-".into(), |ends| {
            ends.map(|end| percent(Some(end))).join("-")
        });
        let worst = most_missed(attainment).unwrap_or("-").into();
        let goodput = figure(stage.summary.throughput.goodput_per_s);
        Some(row(
            &stage.label,
            15,
            [
                count(attainment.judged),
                percent(attainment.share),
                interval,
                goodput,
                worst,
            ],
        ))
    });
    let heads = row(
        "stage",
        15,
        [
            "judged",
            "attainment",
            "95% interval",
            "goodput req/s",
            "most missed",
        ],
    );
    match objectives(report) {
        Some(objectives) => format!(
            "Objectives: {objectives}\n{heads}{}",
            rows.collect::<String>()
        ),
        None => String::new(),
    }
}

/// What a request had to meet, if anything.
fn objectives(report: &Report) -> Option<String> {
    let mut of_classes = report.classes.iter().map(|class| &class.objectives);
    let first = of_classes.next().unwrap_or(&report.objectives);
    let mut demands = Vec::new();
    if of_classes.any(|other| other != first) {
        demands.push("each class's own".into());
    } else {
        demands.extend(Some(limits(first)).filter(|limits| !limits.is_empty()));
    }
    let mut stages = report.stages.iter();
    if stages.any(|stage| !stage.summary.checks.is_empty()) {
        demands.push("no failed check".into());
    }
    (!demands.is_empty()).then(|| demands.join(", "))
}

/// The columns that any stage has a figure for. The CPU alone is not worth a table.
pub fn telemetry(stages: &[StageRecord]) -> String {
    fn level(summary: &Summary, name: &str, is_peak: bool) -> Option<f64> {
        summary
            .telemetry
            .as_ref()?
            .levels
            .get(name)?
            .map(|level| if is_peak { level.peak } else { level.mean })
    }
    let columns: [(&str, Read); 10] = [
        ("CPU %", |summary| level(summary, "cpu_percent", false)),
        ("GPU %", |summary| level(summary, "gpu_util_percent", false)),
        ("GPU GiB", |summary| {
            level(summary, "gpu_memory_used_mib", true).map(|mib| mib / 1024.0)
        }),
        ("watts", |summary| level(summary, "gpu_power_w", false)),
        ("J/token", |summary| {
            summary.telemetry.as_ref()?.joules_per_output_token
        }),
        ("queue", |summary| level(summary, "queue_depth", false)),
        ("running", |summary| {
            level(summary, "running_requests", false)
        }),
        ("KV %", |summary| {
            level(summary, "kv_cache_share", true).map(|share| share * 100.0)
        }),
        ("cost/M", |summary| summary.cost_per_million_output_tokens),
        ("top °C", |summary| {
            level(summary, "gpu_temperature_c", true)
        }),
    ];
    let shown: Vec<_> = columns
        .into_iter()
        .filter(|(_, read)| stages.iter().any(|stage| read(&stage.summary).is_some()))
        .take(9)
        .collect();
    if shown.iter().all(|(head, _)| *head == "CPU %") {
        return String::new();
    }
    let mut table = row("stage", 8, shown.iter().map(|(head, _)| head));
    for stage in stages {
        let cells = shown.iter().map(|(_, read)| figure(read(&stage.summary)));
        table += &row(&stage.label, 8, cells);
    }
    table
}

/// A plugin's own table, whose first row is its heading.
pub fn concluded(report: &Report) -> String {
    let table = report
        .conclusion
        .as_ref()
        .and_then(|conclusion| conclusion.get("table")?.as_array());
    let cell = |cell: &Value| {
        printable(
            &cell.as_str().map_or_else(|| cell.to_string(), String::from),
            40,
        )
    };
    let cells = |row: &Value| {
        row.as_array()
            .into_iter()
            .flatten()
            .take(16)
            .map(cell)
            .collect()
    };
    let rows: Vec<Vec<String>> = table.into_iter().flatten().take(200).map(cells).collect();
    let width = |place: usize| {
        rows.iter()
            .filter_map(|row| row.get(place))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let aligned = |(place, cell): (usize, &String)| match width(place) {
        width if place == 0 => format!("{cell:<width$}"),
        width => format!("  {cell:>width$}"),
    };
    rows.iter()
        .map(|row| row.iter().enumerate().map(aligned).collect::<String>() + "\n")
        .collect()
}

/// Empty without sessions.
pub fn turns(stage: &StageRecord) -> String {
    let rows = stage.summary.turns.iter().map(|turn| {
        let medians = [
            &turn.prompt_tokens,
            &turn.ttft_ms,
            &turn.tpot_ms,
            &turn.e2e_ms,
        ];
        let medians =
            medians.map(|statistics| figure(statistics.as_ref().map(|statistics| statistics.p50)));
        let and_later = if turn.holds_later_turns() { "+" } else { "" };
        row(
            &format!("{}{and_later}", turn.turn),
            11,
            [count(turn.succeeded)]
                .into_iter()
                .chain(medians)
                .chain([percent(turn.cached_share)]),
        )
    });
    let heads = row(
        "turn",
        11,
        ["ok", "prompt", "TTFT ms", "TPOT ms", "E2E ms", "cached"],
    );
    match rows.collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!(
            "Medians for each turn ({}):\n{heads}{rows}",
            printable(&stage.label, 60)
        ),
    }
}
