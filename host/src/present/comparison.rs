//! A comparison as a table, Markdown, JSON or a page.

use super::html::{curves, grid, page, section};
use super::table::{Table, markdown_text};
use super::words::figure;
use crate::compare::{Comparison, Difference, Judgement};
use crate::report::SavedRun;
use crate::text::counted;

pub const FORMATS: [&str; 4] = ["table", "markdown", "json", "html"];

pub fn render(comparison: &Comparison, runs: &[SavedRun], format: &str) -> anyhow::Result<String> {
    let of_run = |run: &str, text: &str| if comparison.runs.len() > 2 { format!("{run}: {text}") } else { text.into() };
    let warnings =
        comparison.warnings.iter().map(|warning| (warning.code.clone(), of_run(&warning.run, &warning.message)));
    let gates = comparison
        .gates
        .iter()
        .map(|gate| (format!("gate {}", gate.outcome), of_run(&gate.difference.run, &explained(gate))));
    let notes: Vec<_> = warnings.chain(gates).collect();
    let tables = comparison.runs[1..]
        .iter()
        .map(|run| (format!("{run} against {}", comparison.runs[0]), table(comparison, run)));
    let answer = answer(comparison);
    Ok(match format {
        "json" => serde_json::to_string_pretty(comparison)? + "\n",
        "markdown" => {
            let notes: String =
                notes.iter().map(|(code, text)| format!("- **{code}**: {}\n", markdown_text(text))).collect();
            let tables: String = tables
                .map(|(title, table)| format!("\n### {}\n\n{}", markdown_text(&title), table.markdown()))
                .collect();
            format!("{answer}\n\n{notes}{tables}")
        }
        "html" => {
            let named: Vec<_> =
                comparison.runs.iter().zip(runs).map(|(name, run)| (name.as_str(), &run.report)).collect();
            let curves = section("Latency against throughput", &grid(curves::across_stages(&named)));
            let tables: String = tables.map(|(title, table)| section(&title, &table.html())).collect();
            page("loadcell · comparison", &answer, &notes, &(curves + &tables))
        }
        _ => {
            let tables: String = tables.map(|(title, table)| format!("{title}\n{}\n", table.plain())).collect();
            let notes: String = notes.iter().map(|(code, text)| format!("[{code}] {text}\n")).collect();
            format!("{tables}{notes}{answer}\n")
        }
    })
}

fn answer(comparison: &Comparison) -> String {
    let count = |verdict| comparison.differences.iter().filter(|row| row.verdict == verdict).count();
    let [worse, better, unclear, few] = ["worse", "better", "no clear change", "too few"].map(count);
    let few = if few > 0 { format!(", {few} with too few requests to tell") } else { String::new() };
    format!(
        "Of {}: {worse} worse, {better} better, {unclear} with no clear change{few}.",
        counted(comparison.differences.len() as u64, "figure")
    )
}

fn signed(change: Option<f64>) -> String {
    change.map_or("-".into(), |change| format!("{:+.1}%", change * 100.0).replace("-0.0", "+0.0"))
}

fn interval(row: &Difference) -> String {
    row.interval.map_or("-".into(), |ends| ends.map(|end| signed(Some(end))).join(" to "))
}

fn table(comparison: &Comparison, run: &str) -> Table {
    let cells = |row: &Difference| {
        let name = format!("{} {}", row.figure, if row.figure == "throughput" { "tokens/s" } else { "ms" });
        vec![
            row.stage.clone(),
            name,
            figure(row.baseline),
            figure(row.value),
            signed(row.change),
            interval(row),
            row.verdict.into(),
        ]
    };
    let rows = comparison.differences.iter().filter(|row| row.run == run).map(cells);
    Table::new(["stage", "figure", "was", "is", "change", "interval", "verdict"], rows)
}

pub fn explained(gate: &Judgement) -> String {
    let row = &gate.difference;
    let found = match (row.interval, row.change) {
        _ if let Some(reason) = gate.reason => reason.into(),
        (Some(_), change) => format!("{} ({})", signed(change), interval(row)),
        (None, Some(_)) => format!("{}, from too few requests", signed(row.change)),
        (None, None) => "no value in one of the runs".into(),
    };
    let advice =
        gate.requests_needed.map(|count| format!("; it needs about {count} requests a stage")).unwrap_or_default();
    format!("{}, {}>{}%: {found}{advice}", row.stage, row.figure, (gate.tolerance * 1e6).round() / 1e4)
}
