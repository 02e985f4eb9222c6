//! Places a ledger's requests and tokens in time: within its window or not, and in its timeline.

use super::ledger::Ledger;
use crate::clock::to_s;
use crate::sample::{Figures, Metric, Outcome, PooledChunks, Sample, TokenSource};

impl Ledger {
    pub(super) fn share_in_window(&self, sample: &Sample) -> f64 {
        let window = &self.expected.window_ns;
        // Most replies lie wholly within it, and need no walk through their chunks.
        let is_within =
            window.contains(&sample.order.released_ns) && window.contains(&sample.ended_ns);
        if is_within || sample.pooled.is_some() {
            return 1.0;
        }
        let mut whole = 0.0;
        let mut inside = 0.0;
        for (at_ns, weight) in sample.output_weights() {
            whole += weight;
            if (window.start..=window.end).contains(&at_ns) {
                inside += weight;
            }
        }
        inside / whole
    }

    /// A time as the timeline counts it, unless it lies after the window.
    fn in_timeline(&self, at_ns: u64) -> Option<u64> {
        (at_ns <= self.expected.window_ns.end)
            .then(|| at_ns.saturating_sub(self.expected.window_ns.start))
    }

    pub(super) fn never_sent(&mut self, planned_ns: u64) {
        if let Some(time_ns) = self.in_timeline(planned_ns) {
            self.requests.never_sent += 1;
            self.timeline.at(time_ns).due += 1.0;
        }
    }

    /// Notes in the timeline when the request was due, and when it ended.
    pub(super) fn place_request(&mut self, sample: &Sample) {
        if let Some(time_ns) = self.in_timeline(sample.order.planned_ns) {
            self.timeline.at(time_ns).due += 1.0;
        }
        let window_start_ns = self.expected.window_ns.start;
        let succeeded = sample.outcome == Outcome::Succeeded;
        if let Some(time_ns) = self.in_timeline(sample.ended_ns) {
            let bucket = self.timeline.at(time_ns);
            bucket.ended += 1.0;
            if succeeded && sample.ended_ns >= window_start_ns {
                bucket.succeeded += 1.0;
                bucket.succeeded_time_s += to_s(time_ns);
            }
        }
    }

    /// Throughput goes by event time: whatever its phase, a request adds what fell inside the window.
    pub(super) fn place_output(&mut self, sample: &Sample, figures: &Figures) {
        if sample.pooled.is_some() {
            // Only a success within the window is pooled, and its tokens come with the pool's.
            self.served += 1.0;
            self.work.add_served(sample, figures, 1.0);
            return;
        }
        let window = self.expected.window_ns.clone();
        let succeeded = sample.outcome == Outcome::Succeeded;
        let chunks = sample.reply.output_ns.len();
        if matches!(sample.outcome, Outcome::Failed(_)) || (chunks == 0 && !succeeded) {
            return;
        }
        let tokens = match sample.output_tokens() {
            // The server's count comes last, so a reply that was cut off is taken to be like the others.
            Some((_, TokenSource::Chunks)) if !succeeded => {
                let tokens_per_chunk = self.distribution(Metric::TokensPerChunk).mean();
                chunks as f64 * tokens_per_chunk.unwrap_or(1.0)
            }
            count => count.map_or(0.0, |(tokens, _)| tokens as f64),
        };
        let whole: f64 = sample.output_weights().map(|(_, weight)| weight).sum();
        let mut inside = 0.0;
        for (at_ns, weight) in sample.output_weights() {
            if (window.start..=window.end).contains(&at_ns) {
                self.timeline.at(at_ns - window.start).output_tokens += weight * tokens / whole;
                inside += weight;
            }
        }
        if succeeded {
            self.served += inside / whole;
            self.work.add_served(sample, figures, inside / whole);
        }
    }

    pub(super) fn enter_chunks(&mut self, chunks: &PooledChunks) {
        self.distributions[Metric::Itl as usize].record_all(&chunks.gaps);
        for &(time_ns, tokens) in &chunks.tokens {
            self.timeline.at(time_ns).output_tokens += tokens;
        }
    }
}
