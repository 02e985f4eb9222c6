//! Compares runs with the first of them, load by load. `docs/results.md` has the method.

mod figure;
mod likeness;
mod measured;
mod noise;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

pub use figure::Gate;

use crate::present::text;
use crate::report::SavedRun;
use crate::text::printable;
use figure::{Figure, USUAL};
use measured::Repeats;

/// The chance that any row of a comparison is wrong; and, apart from that, that any gate is.
const RISK: f64 = 0.05;
/// A gate of 0% is sized as one of this.
const LEAST_TOLERANCE: f64 = 0.01;

#[derive(Serialize)]
pub struct Comparison {
    pub schema: u32,
    /// The baseline is the first.
    pub runs: Vec<String>,
    pub differences: Vec<Difference>,
    pub gates: Vec<Judgement>,
    pub warnings: Vec<Mismatch>,
}

#[derive(Default, Serialize)]
pub struct Difference {
    pub run: String,
    pub stage: String,
    pub figure: String,
    pub baseline: Option<f64>,
    pub value: Option<f64>,
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// `better`, `worse`, `no clear change` or `too few`.
    pub verdict: &'static str,
}

#[derive(Serialize)]
pub struct Judgement {
    #[serde(flatten)]
    pub difference: Difference,
    pub tolerance: f64,
    /// `passed`, `failed` or `undecided`.
    pub outcome: &'static str,
    /// For each stage, if it is undecided.
    pub requests_needed: Option<u64>,
    /// Where the outcome does not rest on the figure.
    pub reason: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Mismatch {
    pub run: String,
    pub code: String,
    pub message: String,
}

/// One load, in the baseline and in another run.
struct Pair<'a> {
    run: &'a str,
    before: &'a Repeats<'a>,
    after: &'a Repeats<'a>,
}

fn label(repeats: &Repeats) -> String {
    printable(&text(&repeats.first()["label"]), 200)
}

pub fn compare(runs: &[SavedRun], gates: &[Gate]) -> Result<Comparison> {
    let names: Vec<_> = runs.iter().map(|run| printable(&run.folder.display().to_string(), 200)).collect();
    compare_named(runs, &names, gates)
}

pub fn compare_named(runs: &[SavedRun], names: &[String], gates: &[Gate]) -> Result<Comparison> {
    let loads = runs.iter().map(measured::by_load).collect::<Result<Vec<_>>>()?;
    if let Some((name, _)) = names.iter().zip(&loads).find(|named| named.1.is_empty()) {
        bail!("{name} has no finished stage to compare; resume it, or run it again");
    }
    let (mut pairs, mut warnings, mut unjudged) = (Vec::new(), Vec::new(), Vec::new());
    for (place, run) in names.iter().enumerate().skip(1) {
        let (matched, unmatched) = pair_up(run, &loads[0], &loads[place]);
        ensure!(
            !matched.is_empty(),
            "{run} has no load in common with {}; run both with the same --streams or --rate",
            names[0]
        );
        let mut found = likeness::of_runs(&runs[0].report, &runs[place].report);
        for pair in &matched {
            let of_stage = likeness::of_stages(pair.before.first(), pair.after.first());
            found.extend(
                of_stage.into_iter().map(|(code, message)| (code, format!("{}: {message}", label(pair.after)))),
            );
        }
        if !unmatched.is_empty() {
            found.push((
                "unmatched".into(),
                format!("only one of the two runs has the load of {}", printable(&unmatched.join(", "), 500)),
            ));
        }
        warnings.extend(found.into_iter().map(|(code, message)| Mismatch { run: run.clone(), code, message }));
        for lost in loads[0].iter().filter(|stage| matched.iter().all(|pair| !std::ptr::eq(pair.before, *stage))) {
            unjudged.extend(gates.iter().map(|gate| without_stage(run, lost, gate)));
        }
        pairs.extend(matched);
    }

    let usual: Vec<_> = USUAL.into_iter().filter_map(|name| Some((name, Figure::parse(name).ok()?))).collect();
    let (row_risk, gate_risk) = (RISK / (pairs.len() * usual.len()) as f64, RISK / (pairs.len() * gates.len()) as f64);
    let rows =
        pairs.iter().flat_map(|pair| usual.iter().map(|&(name, figure)| pair.difference(name, figure, row_risk)));
    Ok(Comparison {
        schema: 1,
        differences: rows.filter(|row| row.baseline.or(row.value).is_some()).collect(),
        gates: pairs
            .iter()
            .flat_map(|pair| gates.iter().map(|gate| pair.judge(gate, gate_risk)))
            .chain(unjudged)
            .collect(),
        warnings,
        runs: names.into(),
    })
}

fn without_stage(run: &str, lost: &Repeats, gate: &Gate) -> Judgement {
    let (run, stage, figure) = (run.into(), label(lost), gate.name.clone());
    Judgement {
        difference: Difference { run, stage, figure, verdict: "too few", ..Difference::default() },
        tolerance: gate.tolerance,
        outcome: "undecided",
        requests_needed: None,
        reason: Some("the run has no stage with this load"),
    }
}

/// Where several stages have one load, labels tell them apart. Also gives the labels that are left over.
fn pair_up<'a>(run: &'a str, baseline: &'a [Repeats], other: &'a [Repeats]) -> (Vec<Pair<'a>>, Vec<String>) {
    let (mut pairs, mut unmatched, mut left) = (Vec::new(), Vec::new(), other.iter().collect::<Vec<_>>());
    for before in baseline {
        let is_alone = baseline.iter().filter(|stage| stage.has_load_of(before)).count() == 1;
        let same_label = left.iter().position(|after| after.has_load_of(before) && label(after) == label(before));
        match same_label.or_else(|| left.iter().position(|after| is_alone && after.has_load_of(before))) {
            Some(place) => pairs.push(Pair { run, before, after: left.remove(place) }),
            None => unmatched.push(label(before)),
        }
    }
    unmatched.extend(left.into_iter().map(label));
    (pairs, unmatched)
}

impl Pair<'_> {
    fn difference(&self, name: &str, figure: Figure, risk: f64) -> Difference {
        let (before, after) = (self.before.estimate(figure), self.after.estimate(figure));
        let (interval, known) = (after.change_from(before, risk), |value: f64| value.is_finite().then_some(value));
        let verdict = match interval.map(|ends| ends.map(|end| figure.harm(end))) {
            None => "too few",
            Some(harms) if harms.iter().all(|harm| *harm > 0.0) => "worse",
            Some(harms) if harms.iter().all(|harm| *harm < 0.0) => "better",
            Some(_) => "no clear change",
        };
        Difference {
            run: self.run.into(),
            stage: label(self.before),
            figure: name.into(),
            baseline: known(before.value),
            value: known(after.value),
            change: known(after.value / before.value - 1.0),
            interval,
            verdict,
        }
    }

    fn judge(&self, gate: &Gate, risk: f64) -> Judgement {
        let difference = self.difference(&gate.name, gate.figure, risk);
        let is_over = |change: f64| gate.figure.harm(change) > gate.tolerance;
        // How many times wider the noise is than the change that the gate must see.
        let blur = difference
            .interval
            .map(|[low, high]| (high.ln_1p() - low.ln_1p()) / 2.0 / gate.tolerance.max(LEAST_TOLERANCE).ln_1p());
        let has_collapsed = self.after.has_lost_most() && !self.before.has_lost_most();
        let outcome = match difference.interval.zip(blur) {
            _ if has_collapsed => "failed",
            _ if difference.verdict == "worse" && difference.change.is_some_and(is_over) => "failed",
            Some((ends, blur)) if blur <= 1.0 || !ends.into_iter().any(is_over) => "passed",
            _ => "undecided",
        };
        let count = self.before.count().min(self.after.count()) as f64;
        let needed = blur.map_or(gate.figure.least_count() as f64, |blur| count * blur.powi(2)).ceil();
        let requests_needed = (outcome == "undecided" && needed > count).then_some(needed as u64);
        Judgement {
            difference,
            tolerance: gate.tolerance,
            outcome,
            requests_needed,
            reason: has_collapsed.then_some("most of its requests did not succeed"),
        }
    }
}
