//! What every form says in the same words.

use serde_json::Value;

use super::checks;
use super::doubt::{doubt, doubt_about};
pub use super::label::{MAX_LABEL_CHARS, label};
use crate::product::{main_product, rate_of};
use loadcell_core::metrics::{Checked, Expression};
use loadcell_core::report::{Report, StageRecord, Status};
use loadcell_core::text::{counted, figure, printable};

const MAX_FINDINGS: usize = 50;
/// So many classes are named for the requirements of one stage.
const MAX_UNMET_OF_CLASSES: usize = 10;

/// A report lists its profile first among the plugins.
pub fn profile_name(report: &Report) -> &str {
    report.plugins.first().map_or("", |profile| &profile.name)
}

/// The run's result in a sentence, after whatever a reader must know to weigh it. The sentence is
/// the profile's own, or else names the highest throughput. Any doubt about it follows.
pub fn answer(report: &Report) -> String {
    let mut sentences = caveats(report);
    sentences.extend(concluded(report).or_else(|| highest_throughput(&report.stages)));
    sentences.join(" ")
}

fn caveats(report: &Report) -> Vec<String> {
    let stages = &report.stages;
    let mut sentences = Vec::new();
    if report.status == Status::Interrupted {
        let kept = counted(stages.len() as u64, "stage");
        sentences.push(format!("Interrupted, with {kept} kept."));
        if stages.last().is_some_and(|stage| !stage.complete) {
            sentences.push("The last is unfinished.".into());
        }
    }
    sentences.extend(change_of_target(report));
    if report.status == Status::Failed {
        sentences.push("The run failed.".into());
    }
    let mut requirements = stages.iter().flat_map(|stage| &stage.requirements);
    if requirements.any(|requirement| !requirement.passed) {
        sentences.push("A requirement was not met.".into());
    }
    sentences.extend(most_failed_check(stages));
    if report.simulated {
        sentences.push("These figures are simulated.".into());
    }
    sentences
}

fn most_failed_check(stages: &[StageRecord]) -> Option<String> {
    let failing = checks::totals(stages)
        .into_iter()
        .filter(|check| check.failed > 0);
    let check = failing.max_by_key(|check| check.failed)?;
    Some(format!(
        "The check {} failed {} of {} replies.",
        printable(&check.name, 100),
        check.failed,
        checks::seen(&check)
    ))
}

fn change_of_target(report: &Report) -> Option<String> {
    let resume = report
        .resumes
        .iter()
        .rfind(|resume| resume.earlier_target.is_some() && resume.from_stage != 0)?;
    Some(format!(
        "The first {} had another target, {}.",
        counted(resume.from_stage as u64, "stage"),
        printable(resume.earlier_target.as_ref()?, 200)
    ))
}

fn concluded(report: &Report) -> Option<String> {
    let summary = report.conclusion.as_ref()?.get("summary");
    let mut summary = printable(summary.and_then(Value::as_str)?, 2000);
    summary.extend(doubt(report).map(|doubt| format!(" {doubt}")));
    Some(match report.earlier_conclusions.len() {
        0 => summary,
        earlier => format!("In the last of {} repeats: {summary}", earlier + 1),
    })
}

fn highest_throughput(stages: &[StageRecord]) -> Option<String> {
    let product = main_product(stages);
    let (rate, stage) = stages
        .iter()
        .filter_map(|stage| Some((rate_of(product, &stage.summary.throughput)?, stage)))
        .max_by(|(one, _), (other, _)| one.total_cmp(other))?;
    let throughput = &stage.summary.throughput;
    let inputs = throughput
        .inputs_per_s
        .map(|inputs_per_s| format!("{} inputs/s and ", figure(Some(inputs_per_s))))
        .unwrap_or_default();
    let opening = if stages.len() > 1 {
        "The highest throughput was"
    } else {
        "The server gave"
    };
    let doubt = doubt_about(stage)
        .map(|doubt| format!(" {doubt}"))
        .unwrap_or_default();
    Some(format!(
        "{opening} {inputs}{} {} ({}).{doubt}",
        figure(Some(rate)),
        product.unit(),
        label(stage)
    ))
}

/// Says why, unless the requirement holds.
pub fn unmet_requirement(requirement: &Checked) -> Option<String> {
    if requirement.passed {
        return None;
    }
    let expression = &requirement.expression;
    let bound = expression.rsplit('/').next().unwrap_or_default();
    let is_time = Expression::parse(bound).is_ok_and(|parsed| parsed.name.ends_with("_ms"));
    let unit = if is_time { " ms" } else { "" };
    let value = match requirement.value {
        Some(least) if requirement.is_lower_bound => format!(
            "at least {}{unit}, with the requests that never finished",
            figure(Some(least))
        ),
        Some(value) => figure(Some(value)) + unit,
        None => "not measured".into(),
    };
    let whose = match &requirement.class {
        Some(class) => format!(" for the class {class}"),
        None => String::new(),
    };
    Some(format!("{expression} does not hold{whose}: it is {value}"))
}

/// One bound on each class may fail hundreds of times, so the later classes are only counted.
fn unmet_in(stage: &StageRecord) -> Vec<String> {
    let (of_stage, of_classes): (Vec<_>, Vec<_>) = stage
        .requirements
        .iter()
        .filter(|requirement| !requirement.passed)
        .partition(|requirement| requirement.class.is_none());
    let left_out = of_classes.len().saturating_sub(MAX_UNMET_OF_CLASSES);
    let mut lines: Vec<_> = of_stage
        .into_iter()
        .chain(of_classes.into_iter().take(MAX_UNMET_OF_CLASSES))
        .filter_map(unmet_requirement)
        .collect();
    if left_out > 0 {
        lines.push(format!(
            "report.json has {left_out} more that a class does not meet"
        ));
    }
    lines
}

/// A line for each, with its stage.
pub fn unmet_requirements(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for stage in &report.stages {
        for unmet in unmet_in(stage) {
            lines.push(format!("{}: {}", label(stage), printable(&unmet, 500)));
        }
    }
    lines
}

/// Something that a reader is told before the figures.
pub struct Finding {
    pub code: String,
    pub text: String,
}

impl Finding {
    pub fn new(code: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            text: text.into(),
        }
    }
}

/// Each code once, spelled out for the last stage that has it, which is usually the worst.
pub fn findings(stages: &[StageRecord]) -> Vec<Finding> {
    let mut groups: Vec<FindingInStages> = Vec::new();
    for stage in stages {
        for finding in findings_of_stage(stage) {
            match groups
                .iter_mut()
                .find(|group| group.last.code == finding.code)
            {
                Some(group) => group.add(label(stage), finding),
                None => groups.push(FindingInStages::new(label(stage), finding)),
            }
        }
    }
    groups.truncate(MAX_FINDINGS);
    groups.into_iter().map(FindingInStages::summed_up).collect()
}

fn findings_of_stage(stage: &StageRecord) -> Vec<Finding> {
    let mut findings = Vec::new();
    let unmet = unmet_in(stage);
    if !unmet.is_empty() {
        findings.push(Finding::new("requirement", unmet.join("; ")));
    }
    for warning in &stage.summary.warnings {
        findings.push(Finding::new(&warning.code, &warning.message));
    }
    findings
}

/// The stages that have a finding with one code.
struct FindingInStages {
    earlier_labels: Vec<String>,
    last_label: String,
    last: Finding,
}

impl FindingInStages {
    fn new(label: String, finding: Finding) -> Self {
        Self {
            earlier_labels: Vec::new(),
            last_label: label,
            last: finding,
        }
    }

    fn add(&mut self, label: String, finding: Finding) {
        let earlier = std::mem::replace(&mut self.last_label, label);
        self.earlier_labels.push(earlier);
        self.last = finding;
    }

    fn summed_up(self) -> Finding {
        let message = printable(&self.last.text, 1000);
        let mut text = format!("{}: {}.", self.last_label, message.trim_end_matches('.'));
        if !self.earlier_labels.is_empty() {
            let labels = printable(&self.earlier_labels.join(", "), 300);
            text += &format!(" Also in: {labels}.");
        }
        Finding::new(self.last.code, text)
    }
}

/// Tells the reader when GPU figures may not be the stage's own.
pub fn stale_gpus(stages: &[StageRecord]) -> Option<String> {
    let stale = stages
        .iter()
        .filter_map(|stage| stage.summary.telemetry.as_ref())
        .filter(|telemetry| telemetry.gpu_readings_stale)
        .count();
    if stale == 0 {
        return None;
    }
    Some(format!(
        "The GPU exporter refreshed too seldom in {}: there is no energy figure, and the other GPU readings may be \
         from before the stage. Run longer stages, or give dcgm-exporter --collect-interval 500.",
        counted(stale as u64, "stage")
    ))
}

/// The words as a shell takes them back.
pub fn shell_command<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let is_plain = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_=./:,%@+".contains(c))
    };
    let quoted = |word: &str| {
        if is_plain(word) {
            word.into()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.map(quoted).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::stages;

    #[test]
    fn the_classes_that_miss_a_requirement_are_named_up_to_a_point_and_then_counted() {
        let names = (1..=12).map(|number| format!("org/{number}"));
        let unmet = |name| json!({ "expression": "*/ttft.p99<1s", "class": name, "value": 2000, "passed": false });
        let stages = stages(json!([{
            "requirements": names.map(unmet).collect::<Value>(),
        }]));
        let unmet = unmet_in(&stages[0]);
        assert_eq!(
            [&unmet[0], &unmet[10]],
            [
                "*/ttft.p99<1s does not hold for the class org/1: it is 2000 ms",
                "report.json has 2 more that a class does not meet"
            ]
        );
    }

    #[test]
    fn figures_fit_six_columns_at_any_size() {
        let shown =
            [0.0421, 9.996, 999.96, 999_999.4, 12_345_678.0].map(|value| figure(Some(value)));
        assert_eq!(shown, ["0.042", "10.0", "1000", "999999", "1.2e7"]);
    }

    #[test]
    fn the_words_of_a_command_stay_words() {
        assert_eq!(
            shell_command(["a=1", "b<2", "it's $(x)", ""].into_iter()),
            r"a=1 'b<2' 'it'\''s $(x)' ''"
        );
    }
}
