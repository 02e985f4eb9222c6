//! What a comparison found, as `--format json` prints it. `docs/comparing.md` defines each field.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::figure::Unit;
use super::noise::Outcome;

#[derive(Serialize)]
pub struct Comparison {
    pub verdict: Verdict,
    /// Why, in a sentence.
    pub reason: String,
    pub schema: u32,
    /// The baseline is the first.
    pub runs: Vec<String>,
    pub differences: Vec<Difference>,
    pub gates: Vec<Judgement>,
    pub warnings: Vec<Mismatch>,
}

/// From the best to the worst.
#[derive(
    Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Pass,
    Undecided,
    Fail,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "PASS",
            Self::Undecided => "UNDECIDED",
            Self::Fail => "FAIL",
        }
    }
}

/// One figure at one load, in the baseline and in another run.
#[derive(Serialize)]
pub struct Difference {
    pub run: String,
    pub stage: String,
    /// Absent for the whole stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    pub figure: String,
    pub unit: Unit,
    pub baseline: Option<f64>,
    pub value: Option<f64>,
    /// Where requests that did not finish show that a latency is higher than the report's.
    pub baseline_at_least: Option<f64>,
    pub value_at_least: Option<f64>,
    /// A share of the baseline's value. For a figure that is itself a share, it is a difference.
    pub change: Option<f64>,
    /// Its upper end may be infinite.
    #[serde(serialize_with = "if_finite")]
    pub interval: Option<[f64; 2]>,
    #[serde(rename = "verdict")]
    pub direction: Direction,
}

fn if_finite<S: Serializer>(interval: &Option<[f64; 2]>, serializer: S) -> Result<S::Ok, S::Error> {
    interval
        .filter(|ends| ends.iter().all(|end| end.is_finite()))
        .serialize(serializer)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "&str")]
pub enum Direction {
    Better,
    Worse,
    Unclear,
    TooFew,
}

impl From<Direction> for &str {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Better => "better",
            Direction::Worse => "worse",
            Direction::Unclear => "no clear change",
            Direction::TooFew => "too few",
        }
    }
}

/// What one gate says of one load.
#[derive(Serialize)]
pub struct Judgement {
    #[serde(flatten)]
    pub difference: Difference,
    pub tolerance: f64,
    pub outcome: Outcome,
    /// For each stage, if more of them would decide it.
    pub requests_needed: Option<u64>,
    /// Where more than the figure's own interval speaks for the outcome.
    pub reason: Option<String>,
}

/// A way in which a run is not like the baseline.
#[derive(Serialize)]
pub struct Mismatch {
    pub run: String,
    pub code: &'static str,
    pub message: String,
}
