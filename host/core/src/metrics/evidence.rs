//! What single requests showed, counted for the warnings.

use serde::{Deserialize, Serialize};

use super::expectations::Expectations;
use crate::clock::NS_PER_MS;
use crate::request::{Asked, Phase};
use crate::sample::{Outcome, Sample};

const LATE_NS: u64 = 20 * NS_PER_MS;

/// A chat template opens every prompt alike, so a cache hit of up to this length is to be expected.
const MAX_TEMPLATE_TOKENS: u64 = 128;

/// What single requests showed. Counts are of measured requests, unless they say otherwise.
#[derive(Default, Deserialize, Serialize)]
pub struct Evidence {
    /// Whether any request, in any phase, got output.
    pub answered: bool,
    pub has_cut_any: bool,
    pub asked_prompt_tokens: u64,
    pub asked_output_tokens: u64,
    pub shared_tokens: u64,
    pub cached_tokens: u64,
    /// The prompt tokens of the requests whose cached tokens are known.
    pub cacheable_tokens: u64,
    pub client_errors: u64,
    pub starved: u64,
    pub cached_unasked: u64,
    /// In any phase.
    pub repeats: u64,
    pub late: u64,
    pub lateness_ns: u64,
    pub in_flight_ns: u64,
    pub last_planned: Departure,
    pub truncated: u64,
    pub other_length: u64,
    pub overran: u64,
    pub buffered: u64,
    /// From first to last output, summed.
    pub decoding_ns: u64,
    /// The replies that had output at the same time as the one before.
    pub overlaps: u64,
    last_output_ns: u64,
    pub oldest_cut_off_ns: u64,
    pub unparsable_events: u64,
}

/// When a request was to leave, and when it did. The one that was planned later is the greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Departure {
    pub planned_ns: u64,
    pub sent_ns: u64,
}

impl Evidence {
    pub fn weigh(&mut self, sample: &Sample, expected: &Expectations) {
        self.answered |= sample.outcome == Outcome::Succeeded || !sample.reply.output_ns.is_empty();
        self.unparsable_events += sample.reply.unparsable_events;
        self.has_cut_any |= matches!(sample.outcome, Outcome::CutOff | Outcome::Overran);
        self.repeats += u64::from(sample.asked.is_repeat);
        if sample.order.phase == Phase::Measured
            && let Some(sent_ns) = sample.sent_ns
        {
            self.weigh_timing(sample, sent_ns);
            if sample.outcome == Outcome::Succeeded {
                self.weigh_decoding(sample);
                self.weigh_prompt(sample, expected);
                self.weigh_output(sample, sent_ns, expected);
            }
        }
    }

    fn weigh_timing(&mut self, sample: &Sample, sent_ns: u64) {
        let age_ns = sample.ended_ns.saturating_sub(sent_ns);
        self.late += u64::from(sample.lateness_ns() > LATE_NS);
        self.lateness_ns += sample.lateness_ns();
        self.in_flight_ns += age_ns;
        self.last_planned = self.last_planned.max(Departure {
            planned_ns: sample.order.planned_ns,
            sent_ns,
        });
        self.overran += u64::from(sample.outcome == Outcome::Overran);
        if sample.outcome == Outcome::CutOff {
            self.oldest_cut_off_ns = self.oldest_cut_off_ns.max(age_ns);
        }
    }

    fn weigh_decoding(&mut self, sample: &Sample) {
        if let [first_ns, .., last_ns] = *sample.streamed_ns() {
            let last_ns = sample.reply.last_token_ns().unwrap_or(last_ns);
            self.overlaps += u64::from(first_ns + NS_PER_MS < self.last_output_ns);
            self.decoding_ns += last_ns.saturating_sub(first_ns);
            self.last_output_ns = self.last_output_ns.max(last_ns);
        }
    }

    fn weigh_prompt(&mut self, sample: &Sample, expected: &Expectations) {
        self.asked_prompt_tokens += u64::from(sample.asked.prompt);
        self.shared_tokens += u64::from(sample.asked.shared);
        let Some(prompt) = sample.reply.usage.prompt_tokens else {
            return;
        };
        self.truncated +=
            u64::from(prompt as f64 + 2.0 < least_prompt_tokens(&sample.asked, expected));
        if let Some(cached) = sample.reply.usage.cached_tokens {
            let cached = cached.min(prompt);
            self.cacheable_tokens += prompt;
            self.cached_tokens += cached;
            self.cached_unasked +=
                cached.saturating_sub(most_cached_tokens(&sample.asked, prompt, expected));
        }
    }

    fn weigh_output(&mut self, sample: &Sample, sent_ns: u64, expected: &Expectations) {
        self.asked_output_tokens += u64::from(sample.asked.output);
        self.other_length += u64::from(sample.unasked_length().is_some());
        let is_long = sample.output_tokens().is_none_or(|(tokens, _)| tokens >= 4);
        self.buffered += u64::from(expected.streamed && is_long && came_at_once(sample, sent_ns));
    }
}

/// The fewest tokens that a server can count for a prompt that it has not cut.
fn least_prompt_tokens(asked: &Asked, expected: &Expectations) -> f64 {
    let sent = u64::from(asked.prompt);
    match expected.template_tokens {
        _ if asked.is_estimate => sent as f64 * 0.5,
        Some(template) => (sent + template) as f64 * 0.98,
        None => sent as f64 * 0.9,
    }
}

/// The most cached tokens that the chat template and the intended sharing can explain.
fn most_cached_tokens(asked: &Asked, counted_tokens: u64, expected: &Expectations) -> u64 {
    let shared = u64::from(asked.shared);
    if asked.is_estimate {
        // Without exact counts, a template cannot be told from the text around it.
        return expected.template_tokens.unwrap_or(MAX_TEMPLATE_TOKENS) + 2 * shared + 1;
    }
    let template = counted_tokens.saturating_sub(asked.prompt.into());
    template.min(MAX_TEMPLATE_TOKENS) + shared + 1
}

/// Whether a reply came after a wait, and then faster than any model writes.
fn came_at_once(sample: &Sample, sent_ns: u64) -> bool {
    let [first, .., last] = sample.streamed_ns() else {
        return (sample.reply.output_ns.len() == 1 && sample.reply.silent_tail.is_none())
            || sample.reply.unstreamed;
    };
    let is_mostly_tight = sample.tight_gaps() * 10 >= (sample.chunks() - 1) * 9;
    last.saturating_sub(sent_ns) > LATE_NS
        && (last.saturating_sub(*first) < NS_PER_MS || is_mostly_tight)
}
