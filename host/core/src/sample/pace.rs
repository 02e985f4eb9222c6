//! The pace of one reply: which tokens were written between its first output and its last.

use super::measured::Sample;
use crate::clock::to_ms;

/// A silent tail of any length is placed in time in at most this many steps.
const MAX_TAIL_STEPS: u64 = 256;

/// One request's time per output token.
pub struct Pace {
    pub tpot_ms: f64,
    /// How far off that may be, for want of a count in each chunk.
    pub doubt_ms: f64,
}

impl Sample {
    /// The output without the reasoning that was counted but never sent.
    fn streamed_tokens(&self) -> u64 {
        self.output_tokens().map_or(0, |(tokens, _)| {
            tokens.saturating_sub(self.reply.hidden_tokens())
        })
    }

    fn tail_tokens(&self) -> u64 {
        self.reply.silent_tail.map_or(0, |tail| tail.tokens)
    }

    /// The streamed tokens that had been written by the last output chunk.
    fn chunked_tokens(&self) -> u64 {
        self.streamed_tokens().saturating_sub(self.tail_tokens())
    }

    pub(super) fn tokens_per_chunk(&self) -> Option<f64> {
        let is_streamed = !self.streamed_ns().is_empty();
        let tokens = self.chunked_tokens();
        (is_streamed && tokens > 0).then(|| tokens as f64 / self.chunks() as f64)
    }

    /// Absent unless tokens came at two times or more.
    pub(crate) fn pace(&self) -> Option<Pace> {
        let chunks_ns = self.streamed_ns();
        let first_ns = *chunks_ns.first()?;
        let tail = self.reply.silent_tail;
        let later_tokens = self
            .streamed_tokens()
            .saturating_sub(self.reply.first_chunk_tokens.unwrap_or(1));
        if later_tokens == 0 || (chunks_ns.len() == 1 && tail.is_none()) {
            return None;
        }
        let later_tokens = later_tokens as f64;
        let decoding_ms = to_ms(self.reply.last_token_ns()?.saturating_sub(first_ns));
        let tpot_ms = decoding_ms / later_tokens;

        let highest_tpot_ms = decoding_ms / (later_tokens - self.unseen_first_tokens()).max(1.0);
        let tail_doubt_ms = to_ms(tail.map_or(0, |tail| tail.doubt_ns));
        Some(Pace {
            tpot_ms,
            doubt_ms: highest_tpot_ms - tpot_ms + tail_doubt_ms / later_tokens,
        })
    }

    /// How many more tokens than one the first chunk may well hold, where the server does not say:
    /// as many as the mean chunk, or as its share of the text suggests.
    fn unseen_first_tokens(&self) -> f64 {
        if self.reply.first_chunk_tokens.is_some() {
            return 0.0;
        }
        let tokens = self.chunked_tokens() as f64;
        let chunks = self.chunks() as f64;
        let likely_tokens = (tokens / chunks).max(tokens * self.reply.first_chunk_text_share);
        (likely_tokens - 1.0).min(tokens - chunks).max(0.0)
    }

    /// The times at which the output was written, each with a weight. A chunk weighs 1.
    /// It is not for a sample whose chunks have been pooled.
    pub(crate) fn output_weights(&self) -> impl Iterator<Item = (u64, f64)> {
        let chunks_ns = &self.reply.output_ns;
        let end_ns = self.reply.last_token_ns().unwrap_or(self.ended_ns);
        let tail_ns = chunks_ns
            .last()
            .map_or(0, |&last_ns| end_ns.saturating_sub(last_ns));
        let mut tail_steps = 1;
        let mut tail_weight = 1.0;
        if !chunks_ns.is_empty() {
            let tokens = self.tail_tokens();
            tail_steps = tokens.min(MAX_TAIL_STEPS);
            tail_weight = tokens as f64 / self.tokens_per_chunk().unwrap_or(1.0);
        }
        let step = move |steps_left| {
            (
                end_ns - tail_ns / tail_steps * steps_left,
                tail_weight / tail_steps as f64,
            )
        };
        chunks_ns
            .iter()
            .map(|&at_ns| (at_ns, 1.0))
            .chain((0..tail_steps).map(step))
    }
}
