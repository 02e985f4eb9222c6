//! The conclusions of searches and sweeps, as far as a comparison reads them.

use serde::Deserialize;

use crate::compare::figure::Figure;

/// A conclusion is known by its shape, so a user's own search or sweep compares as the bundled ones do.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Conclusion {
    Capacity(Capacity),
    Goodput {
        best_streams: Option<u32>,
        #[serde(rename = "probes")]
        steps: Vec<SearchStep>,
    },
    Peak {
        peak: Peak,
    },
    Sweep {
        synchronous_rate: f64,
    },
}

#[derive(Clone, Deserialize)]
pub struct Capacity {
    /// Only this search has it, so it tells the shape even of a conclusion with no answer.
    pub rate_unit: String,
    pub best_rate: Option<f64>,
    pub likely_rate: Option<f64>,
    pub likely_rate_error: Option<f64>,
    pub lowest_failing_rate: Option<f64>,
    pub stop_reason: Option<String>,
}

/// One load that a goodput search tried.
#[derive(Clone, Deserialize)]
pub struct SearchStep {
    pub streams: u32,
    pub passed: bool,
    /// Whether its verdict is beyond the noise.
    pub resolved: bool,
    pub aborted: bool,
}

#[derive(Clone, Deserialize)]
pub struct Peak {
    pub streams: u32,
    #[serde(flatten)]
    pub rate: PeakRate,
}

/// A peak has one of these fields, by the kind of its requests.
#[derive(Clone, Deserialize)]
pub enum PeakRate {
    #[serde(rename = "output_tokens_per_s", alias = "prompt_tokens_per_s")]
    Tokens(f64),
    #[serde(rename = "audio_s_per_s")]
    Audio(f64),
}

impl PeakRate {
    pub fn per_s(&self) -> f64 {
        let (Self::Tokens(per_s) | Self::Audio(per_s)) = self;
        *per_s
    }
}

impl Peak {
    pub fn figure(&self) -> Figure {
        match self.rate {
            PeakRate::Tokens(_) => Figure::Throughput,
            PeakRate::Audio(_) => Figure::Audio,
        }
    }
}
