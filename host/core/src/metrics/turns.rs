//! Figures for each turn of a stage's sessions, since later turns have longer prompts and warmer caches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::distribution::{Distribution, Statistics};
use crate::sample::{Figures, Metric, Outcome, Sample};

/// Later turns are counted with this one.
const MAX_TURNS: usize = 32;
const METRICS: [Metric; 4] = [
    Metric::Ttft,
    Metric::Tpot,
    Metric::E2e,
    Metric::PromptTokens,
];

#[derive(Default, Deserialize, Serialize)]
pub struct Turns(Vec<Tally>);

#[derive(Clone, Default, Deserialize, Serialize)]
struct Tally {
    succeeded: u64,
    distributions: [Distribution; METRICS.len()],
    cached_tokens: u64,
    cacheable_tokens: u64,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct TurnSummary {
    /// From 1.
    pub turn: usize,
    pub succeeded: u64,
    pub ttft_ms: Option<Statistics>,
    pub tpot_ms: Option<Statistics>,
    pub e2e_ms: Option<Statistics>,
    pub prompt_tokens: Option<Statistics>,
    pub cached_share: Option<f64>,
}

impl TurnSummary {
    pub fn holds_later_turns(&self) -> bool {
        self.turn == MAX_TURNS
    }
}

impl Turns {
    /// A session of one request is left out.
    pub fn add(&mut self, sample: &Sample, figures: &Figures) {
        let place = (sample.order.turn.number as usize).min(MAX_TURNS - 1);
        if place == 0 && sample.asked.next_after_ns.is_none() {
            return;
        }
        self.0.resize(self.0.len().max(place + 1), Tally::default());
        let tally = &mut self.0[place];
        let usage = sample.reply.usage;
        tally.succeeded += u64::from(sample.outcome == Outcome::Succeeded);
        for (distribution, metric) in tally.distributions.iter_mut().zip(METRICS) {
            if let Some(value) = figures.get(metric) {
                distribution.record(value);
            }
        }
        if let Some((cached, prompt)) = usage.cached_tokens.zip(usage.prompt_tokens) {
            tally.cached_tokens += cached.min(prompt);
            tally.cacheable_tokens += prompt;
        }
    }

    pub fn summary(&self) -> Vec<TurnSummary> {
        let summary = |(tally, turn): (&Tally, usize)| {
            let [ttft_ms, tpot_ms, e2e_ms, prompt_tokens] =
                tally.distributions.each_ref().map(Distribution::statistics);
            let cached_share = (tally.cacheable_tokens > 0)
                .then(|| tally.cached_tokens as f64 / tally.cacheable_tokens as f64);
            TurnSummary {
                turn,
                succeeded: tally.succeeded,
                ttft_ms,
                tpot_ms,
                e2e_ms,
                prompt_tokens,
                cached_share,
            }
        };
        self.0.iter().zip(1..).map(summary).collect()
    }
}
