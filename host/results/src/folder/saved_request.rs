//! The fields of a line of `requests.jsonl` that figures are made from.

use loadcell_wire::FaultKind;
use serde::{Deserialize, Serialize};

use loadcell_core::metrics::{Metric, Wait};
use loadcell_core::request::Phase;

/// No request takes this long, so a higher figure is damage.
const MAX_LATENCY_MS: f64 = 1e11;

#[derive(Clone, Deserialize)]
pub struct SavedRequest {
    pub stage: usize,
    pub id: u64,
    phase: Phase,
    /// Absent unless the run has classes.
    pub class: Option<Box<str>>,
    pub status: SavedStatus,
    pub met_objectives: Option<bool>,
    pub planned_s: f64,
    pub sent_s: Amount,
    pub ended_s: f64,
    pub ttft_ms: Amount,
    pub ttfa_ms: Amount,
    pub tpot_ms: Amount,
    pub e2e_ms: Amount,
    pub ttft_from_plan_ms: Amount,
    pub e2e_from_plan_ms: Amount,
    pub prompt_tokens: Amount,
    pub output_tokens: Amount,
    pub inputs: Amount,
    pub audio_s: Amount,
    pub asked_prompt_tokens: u32,
    pub asked_output_tokens: u32,
    /// Whether it was cut off because its output ran past its limit.
    pub overran: bool,
    chunks: u64,
    error: Option<SavedError>,
    /// Whether its reply was asked for as a stream. Only the report says so.
    #[serde(skip)]
    pub is_streamed: bool,
}

/// An `Option<f64>` in half the room, since a comparison holds a dozen for each of a million requests.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Option<f64>")]
pub struct Amount(f64);

impl From<Option<f64>> for Amount {
    /// JSON has no NaN, so that can stand for an absent value.
    fn from(value: Option<f64>) -> Self {
        Self(value.unwrap_or(f64::NAN))
    }
}

impl Amount {
    pub fn get(self) -> Option<f64> {
        Some(self.0).filter(|value| !value.is_nan())
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedStatus {
    Succeeded,
    Failed,
    CutOff,
    Cancelled,
}

#[derive(Clone, Deserialize)]
struct SavedError {
    kind: FaultKind,
}

impl SavedRequest {
    pub fn is_measured(&self) -> bool {
        self.phase == Phase::Measured
    }

    pub fn latency_ms(&self, metric: Metric) -> Option<f64> {
        let latency_ms = match metric {
            Metric::Ttft => self.ttft_ms,
            Metric::Ttfa => self.ttfa_ms,
            Metric::Tpot => self.tpot_ms,
            Metric::E2e => self.e2e_ms,
            Metric::TtftFromPlan => self.ttft_from_plan_ms,
            Metric::E2eFromPlan => self.e2e_from_plan_ms,
            _ => return None,
        };
        latency_ms
            .get()
            .filter(|latency_ms| (0.0..MAX_LATENCY_MS).contains(latency_ms))
    }

    /// From its sending to its end, however that came.
    pub fn age_ms(&self) -> Option<f64> {
        let age_ms = 1000.0 * (self.ended_s - self.sent_s.get()?);
        (0.0..MAX_LATENCY_MS).contains(&age_ms).then_some(age_ms)
    }

    /// How long it had waited when it was cut off, was cancelled or timed out.
    pub fn wait(&self) -> Option<Wait> {
        let has_timed_out = self
            .error
            .as_ref()
            .is_some_and(|error| error.kind == FaultKind::Timeout);
        let was_left = matches!(self.status, SavedStatus::CutOff | SavedStatus::Cancelled);
        if !was_left && !has_timed_out {
            return None;
        }
        // A failed request's line has no time for its first output, even if there was one.
        let hides_first_output = self.chunks > 0 && self.ttft_ms.get().is_none();
        Some(Wait {
            send_lag_ms: 1000.0 * (self.sent_s.get()? - self.planned_s).max(0.0),
            age_ms: self.age_ms()?,
            ttft_ms: self.ttft_ms.get(),
            output_limit: (!self.overran).then_some(self.asked_output_tokens),
            times_first_output: self.is_streamed && !hides_first_output,
        })
    }
}
