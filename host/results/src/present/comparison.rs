//! A comparison as a table, Markdown, JSON or a page. Each opens with the verdict and its reason.

use std::cmp::Reverse;

use maud::html;

use super::html::{Deployment, NamedReport, across_stages, frontier, page, section};
use super::markdown;
use super::table::Table;
use super::words::Finding;
use crate::compare::{Comparison, Difference, Direction, Judgement, Unit};
use crate::folder::SavedRun;
use loadcell_core::text::{counted, figure, printable};

const MAX_CLASS_TABLES: usize = 12;
const MAX_GATES_OF_CLASSES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Table,
    Markdown,
    Json,
    Html,
}

impl Format {
    /// In the order in which they are offered to users.
    pub const ALL: [Self; 4] = [Self::Table, Self::Markdown, Self::Json, Self::Html];

    pub fn name(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Markdown => "markdown",
            Self::Json => "json",
            Self::Html => "html",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.name() == name)
    }
}

/// `runs` are those that were compared, in the same order.
pub fn render(
    comparison: &Comparison,
    runs: &[SavedRun],
    format: Format,
) -> anyhow::Result<String> {
    Ok(match format {
        Format::Table => as_plain_text(comparison),
        Format::Markdown => as_markdown(comparison),
        Format::Json => serde_json::to_string_pretty(comparison)? + "\n",
        Format::Html => as_page(comparison, runs),
    })
}

fn as_plain_text(comparison: &Comparison) -> String {
    let mut text = format!("{}: {}\n\n", comparison.verdict.word(), comparison.reason);
    for (title, table) in tables(comparison) {
        text += &format!("{title}\n{}\n", table.plain());
    }
    for finding in findings(comparison) {
        text += &format!("[{}] {}\n", finding.code, finding.text);
    }
    text + &tally(comparison) + "\n"
}

fn as_markdown(comparison: &Comparison) -> String {
    let reason = markdown::escape(&comparison.reason);
    let mut text = format!(
        "{}: {reason}\n\n{}\n\n",
        comparison.verdict.word(),
        tally(comparison)
    );
    text += &markdown::list(&findings(comparison));
    for (title, table) in tables(comparison) {
        text += &format!(
            "\n### {}\n\n{}",
            markdown::escape(&title),
            markdown::table(&table)
        );
    }
    text
}

fn as_page(comparison: &Comparison, runs: &[SavedRun]) -> String {
    let named: Vec<_> = comparison
        .runs
        .iter()
        .zip(runs)
        .map(|(name, run)| NamedReport {
            name,
            report: &run.report,
        })
        .collect();
    let deployments: Vec<_> = named
        .iter()
        .map(|run| Deployment::of_run(run.name, run.report))
        .collect();
    let body = html! {
        (section("Latency against throughput", across_stages(&named)))
        (section("Speed for each user against throughput", frontier(&deployments)))
        @for (title, table) in tables(comparison) {
            (section(&title, html! { (table) }))
        }
    };
    page(
        "loadcell · comparison",
        &headline(comparison),
        &findings(comparison),
        body,
    )
}

/// A page may be shown with nothing around it, so its headline names the runs too.
fn headline(comparison: &Comparison) -> String {
    format!(
        "{}: {} against {}: {} {}",
        comparison.verdict.word(),
        comparison.runs[1..].join(", "),
        comparison.runs[0],
        comparison.reason,
        tally(comparison)
    )
}

/// The warnings and then the gates.
fn findings(comparison: &Comparison) -> Vec<Finding> {
    let has_several_runs = comparison.runs.len() > 2;
    let of_run = |run: &str, note: &str| {
        if has_several_runs {
            format!("{run}: {note}")
        } else {
            note.into()
        }
    };
    let mut findings = Vec::new();
    for warning in &comparison.warnings {
        findings.push(Finding::new(
            warning.code,
            of_run(&warning.run, &warning.message),
        ));
    }
    let (shown, left_out) = gates_shown(comparison);
    for gate in shown {
        findings.push(Finding::new(
            format!("gate {}", gate.outcome),
            of_run(&gate.difference.run, &gate.explained()),
        ));
    }
    if left_out > 0 {
        let text = format!(
            "{left_out} more checks of single classes, none with a graver outcome, are in --format json"
        );
        findings.push(Finding::new("left out", text));
    }
    for run in &comparison.runs[1..] {
        let left_out = classes_of(comparison, run)
            .len()
            .saturating_sub(MAX_CLASS_TABLES);
        if left_out > 0 {
            let text = format!(
                "the figures of {left_out} more of the classes, none with more that are worse, are in --format json"
            );
            findings.push(Finding::new("left out", of_run(run, &text)));
        }
    }
    findings
}

/// Those of the whole stages, and then the gravest of the classes. It also counts the rest.
fn gates_shown(comparison: &Comparison) -> (Vec<&Judgement>, usize) {
    let (mut shown, mut of_classes): (Vec<_>, Vec<_>) = comparison
        .gates
        .iter()
        .partition(|gate| gate.difference.class.is_none());
    of_classes.sort_by_key(|gate| Reverse(gate.outcome));
    let left_out = of_classes.len().saturating_sub(MAX_GATES_OF_CLASSES);
    shown.extend(of_classes.into_iter().take(MAX_GATES_OF_CLASSES));
    (shown, left_out)
}

fn tally(comparison: &Comparison) -> String {
    let count = |direction| {
        comparison
            .differences
            .iter()
            .filter(|row| row.direction == direction)
            .count()
    };
    let too_few = match count(Direction::TooFew) {
        0 => String::new(),
        rows => format!(", {rows} with too few requests to tell"),
    };
    format!(
        "Of {}: {} worse, {} better, {} with no clear change{too_few}.",
        counted(comparison.differences.len() as u64, "figure"),
        count(Direction::Worse),
        count(Direction::Better),
        count(Direction::Unclear),
    )
}

/// One for each run after the baseline, and for each of its classes, with its title.
fn tables(comparison: &Comparison) -> Vec<(String, Table)> {
    let mut tables = Vec::new();
    for run in &comparison.runs[1..] {
        let title = format!("{run} against {}", comparison.runs[0]);
        let rows = rows_of(comparison, run).filter(|row| row.class.is_none());
        tables.push((title.clone(), table(rows)));
        for rows in classes_of(comparison, run).iter().take(MAX_CLASS_TABLES) {
            let class = printable(rows[0].class.as_deref().unwrap_or_default(), 100);
            let table = table(rows.iter().copied());
            tables.push((format!("{title}, class {class}"), table));
        }
    }
    tables
}

fn rows_of<'a>(comparison: &'a Comparison, run: &str) -> impl Iterator<Item = &'a Difference> {
    let rows = comparison.differences.iter();
    rows.filter(move |row| row.run == run)
}

/// The rows of each class, from the class with the most figures that are worse.
fn classes_of<'a>(comparison: &'a Comparison, run: &str) -> Vec<Vec<&'a Difference>> {
    let rows: Vec<_> = rows_of(comparison, run)
        .filter(|row| row.class.is_some())
        .collect();
    let mut classes: Vec<_> = rows
        .chunk_by(|one, other| one.class == other.class)
        .map(<[_]>::to_vec)
        .collect();
    classes.sort_by_key(|rows| {
        let worse = rows.iter().filter(|row| row.direction == Direction::Worse);
        Reverse(worse.count())
    });
    classes
}

fn table<'a>(rows: impl Iterator<Item = &'a Difference>) -> Table {
    let heading = [
        "stage", "figure", "was", "is", "change", "interval", "verdict",
    ];
    Table::new(heading, rows.map(cells))
}

fn cells(row: &Difference) -> Vec<String> {
    let unit = match row.unit {
        Unit::Milliseconds => " ms",
        Unit::TokensPerSecond => " tokens/s",
        Unit::RequestsPerSecond => " requests/s",
        Unit::InputsPerSecond => " inputs/s",
        Unit::AudioPerSecond => " s/s",
        Unit::Share => " %",
        Unit::Streams => "",
        Unit::ArrivalsPerSecond => " arrivals/s",
    };
    vec![
        row.stage.clone(),
        format!("{}{unit}", row.figure),
        value_text(row.baseline, row.baseline_at_least, row.unit),
        value_text(row.value, row.value_at_least, row.unit),
        row.change_text(),
        row.interval_text(),
        <&str>::from(row.direction).into(),
    ]
}

fn value_text(value: Option<f64>, at_least: Option<f64>, unit: Unit) -> String {
    let reported = match (value, unit) {
        (Some(share), Unit::Share) => format!("{:.1}", 100.0 * share),
        (Some(streams), Unit::Streams) if (streams - streams.round()).abs() < 1e-6 => {
            format!("{streams:.0}")
        }
        _ => figure(value),
    };
    match at_least.map(|least| figure(Some(least))) {
        Some(least) if least != reported => format!("{reported} (at least {least})"),
        _ => reported,
    }
}
