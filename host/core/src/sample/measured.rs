//! One request's instants and counts, as a worker measured them.

use loadcell_wire::{Fault, Reply};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reuse::Reuse;
use crate::clock::{NS_PER_MS, NS_PER_S};
use crate::request::{Asked, Order};

/// A spent daily quota asks for hours, which would look like a hang.
const MAX_REST_NS: u64 = 60 * NS_PER_S;
const TIGHT_GAP_NS: u64 = NS_PER_MS / 5;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Outcome {
    Succeeded,
    Failed(Fault),
    /// The stage ended first.
    CutOff,
    /// Cut off because the output ran well past the output limit.
    Overran,
    /// Its user gave up, as was planned.
    Cancelled,
}

/// One request's measurements, in stage time.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sample {
    pub order: Order,
    pub asked: Asked,
    /// How long the request was held up, past its release, by opening or reopening a connection.
    pub connecting_ns: u64,
    /// When the request was written. Absent if no connection could be opened.
    pub sent_ns: Option<u64>,
    pub ended_ns: u64,
    /// Whether a kept connection turned out closed, and a new one was opened.
    pub reconnected: bool,
    pub reply: Reply,
    pub outcome: Outcome,
    /// The output's length by the tokenizer, where the server gave no count.
    pub tokenized_output: Option<u64>,
    /// The wait that the server asked for when it refused the request.
    pub retry_after_ns: Option<u64>,
    /// How long loadcell itself was frozen, at times that may have added to this request's figures.
    pub frozen_ns: u64,
    /// Present if the worker has pooled the reply's chunks. Only the first and last time are then left.
    pub pooled: Option<ChunkCounts>,
    /// Worked out where all of a stage's requests come together, if its prompts may share text.
    #[serde(skip)]
    pub reuse: Option<Reuse>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct ChunkCounts {
    chunks: usize,
    tight_gaps: usize,
}

/// Where a token count came from, best first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum TokenSource {
    Server,
    Tokenizer,
    Chunks,
    Estimate,
}

impl Sample {
    /// A request that has ended without leaving.
    pub fn unsent(order: Order, outcome: Outcome, ended_ns: u64) -> Self {
        Self {
            order,
            asked: Asked::default(),
            connecting_ns: 0,
            sent_ns: None,
            ended_ns,
            reconnected: false,
            reply: Reply::default(),
            outcome,
            tokenized_output: None,
            retry_after_ns: None,
            frozen_ns: 0,
            pooled: None,
            reuse: None,
        }
    }

    /// Whether another request may follow from its end, which must then be told at once.
    pub fn may_release_another(&self) -> bool {
        self.order.holds_slot || self.asked.next_after_ns.is_some()
    }

    /// How long its sender waits before the next request, because the server asked it to.
    pub fn rest_ns(&self) -> Option<u64> {
        self.retry_after_ns
            .map(|asked_ns| asked_ns.min(MAX_REST_NS))
    }

    /// The times of the output chunks that say something about the server's pace.
    pub fn streamed_ns(&self) -> &[u64] {
        if self.reply.unstreamed || matches!(self.outcome, Outcome::Failed(_)) {
            &[]
        } else {
            &self.reply.output_ns
        }
    }

    /// How many chunks held output.
    pub fn chunks(&self) -> usize {
        self.pooled
            .map_or(self.reply.output_ns.len(), |pooled| pooled.chunks)
    }

    /// The times between streamed chunks, unless those have been pooled.
    pub(crate) fn gaps_ns(&self) -> impl ExactSizeIterator<Item = u64> {
        let chunks_ns = match self.pooled {
            Some(_) => &[],
            None => self.streamed_ns(),
        };
        let pairs = chunks_ns.windows(2);
        pairs.map(|pair| pair[1].saturating_sub(pair[0]))
    }

    /// How many chunks came sooner after the one before than any model writes.
    pub(crate) fn tight_gaps(&self) -> usize {
        match self.pooled {
            Some(pooled) => pooled.tight_gaps,
            None => self.gaps_ns().filter(|&ns| ns < TIGHT_GAP_NS).count(),
        }
    }

    pub(crate) fn drop_chunk_times(&mut self) {
        if let [first_ns, .., last_ns] = self.reply.output_ns[..] {
            self.pooled = Some(ChunkCounts {
                chunks: self.chunks(),
                tight_gaps: self.tight_gaps(),
            });
            self.reply.output_ns = vec![first_ns, last_ns];
        }
    }

    /// Absent for an unstreamed reply that nobody counted: its one chunk says nothing.
    pub fn output_tokens(&self) -> Option<(u64, TokenSource)> {
        if let Some(tokens) = self.reply.usage.output_tokens {
            return Some((tokens, TokenSource::Server));
        }
        if let Some(tokens) = self.tokenized_output {
            return Some((tokens, TokenSource::Tokenizer));
        }
        let chunks = self.chunks() as u64;
        (!self.reply.unstreamed).then_some((chunks, TokenSource::Chunks))
    }

    /// What an ideal cache would have hit, in the server's tokens.
    pub fn ideal_cached_tokens(&self) -> Option<u64> {
        let reuse = self.reuse.as_ref()?;
        let prompt_tokens = self
            .reply
            .usage
            .prompt_tokens
            .unwrap_or(reuse.prompt_tokens.into());
        let share = f64::from(reuse.ideal_tokens) / f64::from(reuse.prompt_tokens.max(1));
        Some((share * prompt_tokens as f64).round() as u64)
    }

    /// The output's length, if it is clearly not the one that was forced.
    pub fn unasked_length(&self) -> Option<u64> {
        let asked = u64::from(self.asked.output);
        let (tokens, _) = self.output_tokens().filter(|_| !self.asked.ends_freely)?;
        (tokens.abs_diff(asked) > (asked / 20).max(1)).then_some(tokens)
    }

    /// The part of the send lag that neither a concurrency limit nor connecting explains.
    pub fn lateness_ns(&self) -> u64 {
        self.sent_ns.map_or(0, |sent_ns| {
            sent_ns.saturating_sub(self.order.released_ns + self.connecting_ns)
        })
    }
}
