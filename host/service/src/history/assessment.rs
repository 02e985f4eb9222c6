//! Reads a benchmark that has ended, and judges it against the baselines of its series.

use serde::Deserialize;

use crate::analysis::{Job, NamedRun, Readings};
use crate::records::{Alert, Caller, Event, Series, is_judged_against};
use crate::refusal::Refusal;
use crate::resources::Resources;
use crate::store::{Listing, Ticket};
use loadcell_client::api::{Benchmark, MAX_MESSAGE_CHARS, SeriesVerdict, State};
use loadcell_core::text::printable;
use loadcell_results::compare::Verdict;
use loadcell_results::folder::{REPORT, REQUESTS};
use loadcell_results::present::comparison::Format;

/// The part of a comparison's JSON that a benchmark keeps.
#[derive(Deserialize)]
struct Judged {
    verdict: Verdict,
    reason: String,
    warnings: Vec<Mismatch>,
}

#[derive(Deserialize)]
struct Mismatch {
    code: String,
    message: String,
}

/// With one of these, a pass says nothing about the server.
const OTHER_WORK: [&str; 3] = ["workload-differs", "data-differs", "classes-differ"];

impl Judged {
    /// A verdict is shown without its comparison, so it names what that would warn of.
    fn explained(self, is_strict: bool) -> (Verdict, String) {
        let mut warnings = self.warnings.iter();
        let other_work = warnings.find(|warning| OTHER_WORK.contains(&warning.code.as_str()));
        match (other_work, self.warnings.first()) {
            (Some(Mismatch { message, .. }), _) if is_strict => {
                let reason = format!(
                    "it did other work than the baseline, and `strict` fails that. {message}"
                );
                (Verdict::Fail, reason)
            }
            (Some(warning), _) | (_, Some(warning)) => {
                (self.verdict, format!("{} {}", self.reason, warning.message))
            }
            (None, None) => (self.verdict, self.reason),
        }
    }
}

/// Gives false if no benchmark is waiting. After an error, the same one is tried again after the others.
pub fn assess_next(resources: &Resources) -> Result<bool, Refusal> {
    let Some(ticket) = resources.store.next_ticket()? else {
        return Ok(false);
    };
    if let Err(refusal) = assess(resources, &ticket) {
        resources.store.put_off(&ticket)?;
        return Err(refusal);
    }
    Ok(true)
}

fn assess(resources: &Resources, ticket: &Ticket) -> Result<(), Refusal> {
    let benchmark: Benchmark = resources.store.get(ticket.id)?;
    resources.measure_size(ticket.id)?;
    let (readings, verdicts) = if benchmark.state == State::Completed {
        (
            read(resources, ticket.id)?,
            judge_all(resources, &benchmark)?,
        )
    } else {
        (None, Vec::new())
    };
    let (summary, loads) = readings.map(|read| (read.summary, read.loads)).unzip();
    let public_url = resources.policy.public_url.as_deref();
    let store = &resources.store;
    store.finish_assessment(ticket, &loads.unwrap_or_default(), |benchmark| {
        // An earlier release took a search's summary from another stage than its answer.
        if let Some(summary) = summary.flatten().filter(|summary| summary.answer.is_some()) {
            benchmark.summary = Some(summary);
        }
        benchmark.verdicts = verdicts;
        let alert = alert_of(benchmark).filter(|_| ticket.has_just_ended)?;
        Some(alert.about(benchmark, public_url))
    })
}

/// Gives `None` for results that cannot be read.
fn read(resources: &Resources, id: i64) -> Result<Option<Readings>, Refusal> {
    let run = resources.folder.of_run(id);
    match resources.analysts.ask_for_itself(&Job::Readings { run }) {
        Err(refusal) if !refusal.is_the_services_fault() => Ok(None),
        answer => answer.map(Some),
    }
}

/// A verdict that has been given stands, since a release may have gone by it.
fn judge_all(resources: &Resources, benchmark: &Benchmark) -> Result<Vec<SeriesVerdict>, Refusal> {
    let mut verdicts = benchmark.verdicts.clone();
    for series in resources.store.of_team::<Series>(&benchmark.team)? {
        if !Listing::of_series(&series).includes(benchmark, &Caller::of_team(&series.team)) {
            verdicts.retain(|judged| judged.series_id != series.id);
        } else if let Some(baseline_id) = series.judging_baseline()
            && verdicts.iter().all(|judged| judged.series_id != series.id)
        {
            let baseline = resources.store.get(baseline_id)?;
            if is_judged_against(benchmark, &baseline) {
                verdicts.push(judge(resources, benchmark, series, &baseline)?);
            }
        }
    }
    Ok(verdicts)
}

/// A run that cannot be compared fails, as it would with `loadcell compare`.
fn judge(
    resources: &Resources,
    benchmark: &Benchmark,
    series: Series,
    baseline: &Benchmark,
) -> Result<SeriesVerdict, Refusal> {
    let compare = || {
        resources.analysts.ask_for_itself(&Job::Compare {
            runs: vec![
                named_run(resources, baseline)?,
                named_run(resources, benchmark)?,
            ],
            gates: series.gates.clone(),
            is_strict: series.strict,
            format: Format::Json.name().into(),
        })
    };
    let (verdict, reason) = match compare() {
        Err(refusal) if !refusal.is_the_services_fault() => {
            let cause = resources.folder.hide_path(refusal.reason());
            (Verdict::Fail, format!("it cannot be compared: {cause}."))
        }
        answer => Judged::explained(answer?, series.strict),
    };
    Ok(SeriesVerdict {
        series_id: series.id,
        series: series.name,
        baseline_id: baseline.id,
        verdict,
        reason: printable(&reason, MAX_MESSAGE_CHARS),
    })
}

/// A benchmark as one side of a comparison.
pub fn named_run(resources: &Resources, benchmark: &Benchmark) -> Result<NamedRun, Refusal> {
    let name = format!("#{} {}", benchmark.id, benchmark.name);
    let folder = resources.folder.of_run(benchmark.id);
    if [REPORT, REQUESTS]
        .iter()
        .any(|file| !folder.join(file).exists())
    {
        let reason = format!("{name} has no results to compare; wait for it, or leave it out");
        return Err(Refusal::of_field("ids", reason));
    }
    Ok(NamedRun { name, folder })
}

fn alert_of(benchmark: &Benchmark) -> Option<Alert> {
    let Benchmark { id, name, team, .. } = benchmark;
    if benchmark.state == State::Error {
        let cause = benchmark.message.as_deref().unwrap_or_default();
        let text = format!("#{id} {name} of the team {team} ended in an error: {cause}");
        return Some(Alert::new(Event::RunFailed, team, &text));
    }
    let mut verdicts = benchmark.verdicts.iter();
    let SeriesVerdict { series, reason, .. } =
        verdicts.find(|judged| judged.verdict == Verdict::Fail)?;
    let text = format!("FAIL: #{id} {name} of the team {team}, in the series {series}: {reason}");
    Some(Alert::new(Event::GateFailed, team, &text))
}
