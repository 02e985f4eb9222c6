//! What a reply held, and when.

use serde::{Deserialize, Serialize};

use crate::message::ToolCall;
use crate::usage::{ServerTimes, Usage};

/// Whether to go on reading.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flow {
    /// The reply is not over.
    #[default]
    More,
    /// The server has marked the end.
    Done,
    /// The output has run well past its limit.
    Overran,
    /// The user has given up. No reader says this; its caller does.
    Cancelled,
}

/// What a reply held, and when. Times are those given to [`crate::ReplyReader::feed`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Reply {
    /// The time of each chunk that held output: text, reasoning, a tool call, or tokens with no text.
    pub output_ns: Vec<u64>,
    /// The streamed tokens that had been written by the first output chunk, where that is known.
    pub first_chunk_tokens: Option<u64>,
    /// The first output chunk's share of the text, which hints at its tokens where they are unknown.
    pub first_chunk_text_share: f64,
    /// The tokens that were written after the last output chunk.
    pub silent_tail: Option<SilentTail>,
    /// The time of the first output that was not reasoning.
    pub first_answer_ns: Option<u64>,
    /// Whether any reasoning was sent.
    pub shows_reasoning: bool,
    /// Whether the reply came as one JSON document, which has no time to first token.
    pub unstreamed: bool,
    /// The server's token counts.
    pub usage: Usage,
    /// A count of the output that cannot be true, and was therefore taken out of `usage`.
    pub implausible_output_tokens: Option<u64>,
    /// The server's own durations.
    pub server_times: ServerTimes,
    /// Why the server says it stopped, in the words of OpenAI's chat where those have one for it.
    pub finish_reason: Option<String>,
    /// The model that the server says answered.
    pub model: Option<String>,
    /// Events that were not JSON of a known shape.
    pub unparsable_events: u64,
    /// The output, if it was to be kept.
    pub text: Option<String>,
    /// The bytes of reasoning with which `text` opens.
    pub reasoning_bytes: usize,
    /// The tools that the model called, if the text was to be kept.
    pub tool_calls: Vec<ToolCall>,
    /// Where in `text` the first of those calls begins.
    pub calls_from_byte: Option<usize>,
}

/// Tokens at the end of a reply that got no chunk of their own, such as the end-of-sequence token.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct SilentTail {
    /// How many there were.
    pub tokens: u64,
    /// When the last of them was written.
    pub ended_ns: u64,
    /// How far off that time may be, because the finish chunk may have been merely late.
    pub doubt_ns: u64,
}

impl Reply {
    /// The kept text without its reasoning, unless there is none.
    pub fn answer(&self) -> Option<&str> {
        self.text
            .as_ref()?
            .get(self.reasoning_bytes..)
            .filter(|answer| !answer.is_empty())
    }

    /// The kept reasoning, unless there is none.
    pub fn reasoning(&self) -> Option<&str> {
        let text = self.text.as_ref()?;
        text.get(..self.reasoning_bytes)
            .filter(|reasoning| !reasoning.is_empty())
    }

    /// The answer up to its first call of a tool, unless that leaves nothing.
    pub fn answer_before_calls(&self) -> Option<&str> {
        let text = self.text.as_ref()?;
        let end = self.calls_from_byte.unwrap_or(text.len());
        text.get(self.reasoning_bytes..end)
            .filter(|answer| !answer.is_empty())
    }

    /// The kept output, and the parts of its calls.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let calls = self.tool_calls.iter();
        let of_calls = calls.flat_map(|call| [&call.id, &call.name, &call.arguments]);
        self.text.iter().chain(of_calls)
    }

    /// Puts each of [`Self::texts`] through `edit`, and keeps the places within the output right.
    pub fn edit_texts(&mut self, edit: impl Fn(&str) -> String) {
        if let Some(text) = &self.text {
            let reasoning = edit(self.reasoning().unwrap_or_default());
            let answer = edit(self.answer_before_calls().unwrap_or_default());
            let calls = self.calls_from_byte.and_then(|start| text.get(start..));
            let edited = [&*reasoning, &answer, &edit(calls.unwrap_or_default())].concat();
            self.reasoning_bytes = reasoning.len();
            self.calls_from_byte = calls.map(|_| reasoning.len() + answer.len());
            self.text = Some(edited);
        }
        for call in &mut self.tool_calls {
            for text in [&mut call.id, &mut call.name, &mut call.arguments] {
                *text = edit(text);
            }
        }
    }

    /// When the last token was written, whether or not it had a chunk.
    pub fn last_token_ns(&self) -> Option<u64> {
        self.silent_tail
            .map(|tail| tail.ended_ns)
            .or(self.output_ns.last().copied())
    }

    /// The reasoning tokens that were counted but not streamed.
    pub fn hidden_tokens(&self) -> u64 {
        if self.shows_reasoning {
            0
        } else {
            self.usage.reasoning_tokens.unwrap_or(0)
        }
    }
}
