//! Adds up the events of one reply as they come.

use crate::calls;
use crate::fault::{Fault, FaultKind, MAX_EVENT_BYTES};
use crate::pattern::{Gap, Pattern};
use crate::piece::{Channel, Envelope, Piece};
use crate::prefetch::prefetch;
use crate::reconcile::{Finish, Observations, RunningCount, reconcile};
use crate::reply::{Flow, Reply};
use crate::think::ThinkTags;
use crate::usage::SplitPrompt;

/// The finish reasons with which vLLM, SGLang, TensorRT-LLM and DeepSeek say that they gave up.
const FAILING_FINISH_REASONS: [&str; 7] = [
    "error",
    "abort",
    "aborted",
    "cancelled",
    "canceled",
    "timeout",
    "insufficient_system_resource",
];

/// A transcript has no limit of its own. This is about 18 hours of speech.
const MAX_TOKENS_WITHOUT_LIMIT: usize = 200_000;

/// The sum of a reply's events so far. A protocol adds each event that it reads.
pub struct Tally {
    pub reply: Reply,
    pub flow: Flow,
    pub(crate) output_limit: Option<u32>,
    pub(crate) expected_results: Option<u32>,
    pub(crate) split_prompt: SplitPrompt,
    /// Whether the reasoning that was streamed may be only a summary.
    pub(crate) has_summary: bool,
    /// The most tokens that a server which obeys the output limit would send.
    max_tokens: usize,
    pub(crate) pattern: Pattern,
    think_tags: ThinkTags,
    has_seen_choice: bool,
    observed: Observations,
}

impl Tally {
    pub fn new(output_limit: Option<u32>, expected_results: Option<u32>, keep_text: bool) -> Self {
        // A few more than the limit are allowed, for servers that round up.
        let with_margin = |limit: u32| limit as usize + (limit as usize / 10).max(4);
        Self {
            reply: Reply {
                text: keep_text.then(String::new),
                ..Reply::default()
            },
            flow: Flow::More,
            output_limit,
            expected_results,
            split_prompt: SplitPrompt::default(),
            has_summary: false,
            max_tokens: output_limit.map_or(MAX_TOKENS_WITHOUT_LIMIT, with_margin),
            pattern: Pattern::default(),
            think_tags: ThinkTags::default(),
            has_seen_choice: false,
            observed: Observations::default(),
        }
    }

    pub fn signs_of_output(&self) -> usize {
        self.reply.output_ns.len() + self.observed.empty_chunks_ns.len()
    }

    pub fn prefetch_buffers(&self) {
        self.pattern.prefetch_text();
        let text = self.reply.text.as_deref().unwrap_or_default();
        if let Some(last_byte) = text.as_bytes().last() {
            prefetch(last_byte);
        }
        if let Some(last_ns) = self.reply.output_ns.last() {
            prefetch(last_ns);
        }
    }

    pub fn into_reply(mut self) -> Reply {
        reconcile(&mut self.reply, self.observed, self.max_tokens as u64);
        self.reply
    }

    /// The bytes of the server's text that are kept.
    pub fn held_bytes(&self) -> usize {
        let texts = [
            &self.reply.text,
            &self.reply.model,
            &self.reply.finish_reason,
        ];
        let text_bytes: usize = texts.into_iter().flatten().map(String::len).sum();
        // The calls hold the end of the text a second time.
        text_bytes
            + self
                .reply
                .calls_from_byte
                .map_or(0, |from| text_bytes - from)
    }

    /// Takes the events that repeat the last one off the front of `bytes`, without parsing them.
    pub fn take_repeats(&mut self, bytes: &mut &[u8], at_ns: u64) -> Result<(), Fault> {
        while self.flow == Flow::More
            && let Some(repeat) = self.pattern.take(bytes)
        {
            self.add_chunk(repeat.piece.as_slice(), &repeat.envelope, at_ns)?;
        }
        Ok(())
    }

    /// Whether the server has said why it stopped.
    pub fn has_finished(&self) -> bool {
        self.observed.finish.is_some()
    }

    /// Fails if the reason says that the server gave up.
    pub(crate) fn set_finish_reason(&mut self, reason: impl Into<String>) -> Result<(), Fault> {
        let reason = self.reply.finish_reason.insert(reason.into());
        let gave_up = FAILING_FINISH_REASONS
            .iter()
            .any(|failing| reason.eq_ignore_ascii_case(failing));
        if gave_up {
            return Err(Fault::new(
                FaultKind::Server,
                format!("the server gave up: finish reason `{reason}`"),
            ));
        }
        Ok(())
    }

    /// Adds an event whose only output is the string in `text`. The next may differ from it in
    /// that string and in the `changing` values, and is then not parsed. All are slices of `json`.
    pub(crate) fn add_delta<'a>(
        &mut self,
        json: &'a str,
        text: Piece<'a>,
        changing: impl IntoIterator<Item = (&'a str, Gap)>,
        at_ns: u64,
    ) -> Result<(), Fault> {
        if !text.json.starts_with('"') {
            self.reply.unparsable_events += 1;
            return Ok(());
        }
        self.pattern
            .learn(json, changing.into_iter(), Some(&text), Envelope::OF_TOKEN);
        let piece = (text.json != r#""""#).then_some(text);
        self.add_chunk(piece.as_slice(), &Envelope::OF_TOKEN, at_ns)
    }

    /// Ends a reply that is complete even if it has no text, such as a batch's or that of a silent recording.
    pub(crate) fn end_with_result(&mut self, at_ns: u64) {
        if self.reply.output_ns.is_empty() {
            self.reply.output_ns.push(at_ns);
        }
        self.flow = Flow::Done;
    }

    pub(crate) fn add_chunk(
        &mut self,
        pieces: &[Piece],
        envelope: &Envelope,
        at_ns: u64,
    ) -> Result<(), Fault> {
        let usage = envelope.counts.map(|counts| counts.usage());
        let tokens_so_far = usage.and_then(|usage| usage.output_tokens);
        if let Some(usage) = usage {
            self.reply.usage.update(usage);
        }
        for piece in pieces {
            self.add_piece(piece, at_ns)?;
        }

        let is_role_chunk = envelope.has_role && !self.has_seen_choice;
        self.has_seen_choice |= envelope.has_choice;
        let is_past_finish = self.has_finished();
        if !pieces.is_empty() {
            self.add_output_chunk(tokens_so_far, envelope.finishes, at_ns);
        } else if envelope.has_choice && !is_role_chunk && !envelope.finishes && !is_past_finish {
            self.add_empty_chunk(tokens_so_far, at_ns);
        }
        if envelope.finishes && !is_past_finish {
            self.observed.finish = Some(Finish {
                at_ns,
                has_output: !pieces.is_empty(),
                tokens_so_far,
            });
        }
        Ok(())
    }

    fn add_piece(&mut self, piece: &Piece, at_ns: u64) -> Result<(), Fault> {
        let text = piece.text();
        self.observed.add_text(&text);
        let reply = &mut self.reply;
        let earlier_bytes = reply.text.as_ref().map_or(0, String::len);
        if let Some(kept) = &mut reply.text {
            if earlier_bytes + text.len() > MAX_EVENT_BYTES {
                return Err(Fault::too_large("the reply's text"));
            }
            kept.push_str(&text);
            if piece.channel == Channel::ToolCall {
                reply.calls_from_byte.get_or_insert(earlier_bytes);
                calls::add_pieces(&mut reply.tool_calls, piece.json);
            }
        }

        let reasoning_bytes = match piece.channel {
            Channel::Reasoning => text.len(),
            Channel::Content => self.think_tags.reasoning_bytes(&text),
            Channel::ToolCall => 0,
        };
        let has_reasoning = piece.channel == Channel::Reasoning || reasoning_bytes > 0;
        if has_reasoning && piece.channel == Channel::Content {
            // What led up to the opening tag was taken for the answer.
            reply.first_answer_ns = None;
        }
        if has_reasoning && reply.first_answer_ns.is_none() && reply.text.is_some() {
            reply.reasoning_bytes = earlier_bytes + reasoning_bytes;
        }
        if !has_reasoning || reasoning_bytes < text.len() {
            reply.first_answer_ns.get_or_insert(at_ns);
        }
        reply.shows_reasoning |= has_reasoning;
        Ok(())
    }

    fn add_output_chunk(&mut self, tokens_so_far: Option<u64>, finishes: bool, at_ns: u64) {
        let is_first = self.reply.output_ns.is_empty();
        match (&mut self.observed.running_count, tokens_so_far) {
            (Some(running), Some(tokens)) => running.last = tokens,
            // Many servers put their one and only count on the finish chunk.
            (None, Some(tokens)) if is_first && !finishes => {
                self.observed.running_count = Some(RunningCount {
                    first: tokens,
                    last: tokens,
                });
            }
            _ => {}
        }
        if is_first {
            self.observed.end_first_chunk();
        }
        self.reply.output_ns.push(at_ns);
        // A chunk holds at least one token.
        if self.reply.output_ns.len() > self.max_tokens {
            self.flow = Flow::Overran;
        }
    }

    /// A chunk with no text holds a special token, or only keeps the connection alive. A running
    /// count tells which at once. Without one, that is decided when the reply has ended.
    fn add_empty_chunk(&mut self, tokens_so_far: Option<u64>, at_ns: u64) {
        let counted_before = self.observed.running_count.map(|running| running.last);
        let is_first = self.reply.output_ns.is_empty();
        match tokens_so_far {
            Some(tokens) if counted_before.map_or(is_first, |before| tokens > before) => {
                self.add_output_chunk(tokens_so_far, false, at_ns);
            }
            None if self.observed.empty_chunks_ns.len() < self.max_tokens => {
                self.observed.empty_chunks_ns.push(at_ns)
            }
            _ => {}
        }
    }
}
