//! Keeps a run's closing sentence in agreement with the warnings of the stages that it rests on.

use serde::Deserialize;

use super::label::label;
use loadcell_core::report::{REPEATED, Report, StageRecord};

/// With one of these, a stage shows the limit of something other than the server.
const NOT_THE_SERVERS_LIMIT: [&str; 8] = [
    "client-saturated",
    "client-frozen",
    "client-late",
    "task-lost",
    "target-lost",
    "server-stalled",
    "server-busy",
    "rate-limited",
];
/// With one of these, a stage's figures are not those of the load that was meant.
const NOT_THE_MEANT_LOAD: [&str; 4] = [
    "too-short",
    "too-few-samples",
    "cache-hits",
    "prompt-truncated",
];
/// A few failures leave the figures of the others as they are.
const TOLERATED_FAILURES: f64 = 0.05;

/// The stages that a conclusion names, by their places within its repeat.
#[derive(Default, Deserialize)]
struct Grounds {
    answer_stages: Option<Vec<usize>>,
    #[serde(default)]
    limiting_stages: Vec<usize>,
}

/// Says so if the conclusion rests on a stage that should not be trusted.
pub fn doubt(report: &Report) -> Option<String> {
    let grounds = Grounds::deserialize(report.conclusion.as_ref()?).unwrap_or_default();
    let repeat = report.earlier_conclusions.len() as u32 + 1;
    let stages = report.stages.iter().filter(|stage| stage.repeat == repeat);
    stages.enumerate().find_map(|(place, stage)| {
        let was_replaced = codes(stage).any(|code| code == REPEATED);
        let is_answer = match &grounds.answer_stages {
            Some(places) => places.contains(&place),
            None => !was_replaced,
        };
        if is_answer {
            return doubt_about(stage);
        }
        let is_limit = grounds.limiting_stages.contains(&place);
        let code = codes(stage).find(|code| is_limit && NOT_THE_SERVERS_LIMIT.contains(code))?;
        Some(format!(
            "The server may take more: the stage that set the limit, {}, has the warning `{code}`.",
            label(stage)
        ))
    })
}

/// Says so if a figure that was taken from this stage should not be trusted.
pub fn doubt_about(stage: &StageRecord) -> Option<String> {
    let requests = &stage.summary.requests;
    let has_many_failures = requests.failed as f64 > TOLERATED_FAILURES * requests.sent as f64;
    let code = codes(stage).find(|code| {
        NOT_THE_SERVERS_LIMIT.contains(code)
            || NOT_THE_MEANT_LOAD.contains(code)
            || (*code == "errors" && has_many_failures)
    })?;
    Some(format!(
        "Do not rely on that: it rests on the stage {}, which has the warning `{code}`.",
        label(stage)
    ))
}

fn codes(stage: &StageRecord) -> impl Iterator<Item = &str> {
    stage
        .summary
        .warnings
        .iter()
        .map(|warning| warning.code.as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::stages;

    fn doubt_with(conclusion: Value) -> Option<String> {
        let stage = |label, code| json!({ "label": label, "repeat": 1, "warnings": [{ "code": code, "message": "" }] });
        doubt(&Report {
            conclusion: conclusion.as_object().cloned(),
            stages: stages(json!([
                stage("a", "overloaded"),
                stage("b", "too-short"),
                stage("c", "client-saturated")
            ])),
            ..Report::default()
        })
    }

    #[test]
    fn only_the_stages_that_an_answer_rests_on_put_it_in_doubt() {
        assert_eq!(
            doubt_with(json!({ "answer_stages": [0], "limiting_stages": [1] })),
            None
        );
        assert!(
            doubt_with(json!({ "answer_stages": [1] }))
                .unwrap()
                .contains("stage b, which has the warning `too-short`")
        );
        assert!(
            doubt_with(json!({ "answer_stages": [0], "limiting_stages": [2] }))
                .unwrap()
                .starts_with("The server may take more")
        );
        assert!(doubt_with(json!({})).is_some());
    }
}
