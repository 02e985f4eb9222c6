//! Follows one reply from its first byte to its verdict.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::chunk::{Chunk, Output, ServerTimes, Usage};
use crate::lines::Lines;
use crate::pattern::Pattern;
use crate::sse::{Event, Events};
use crate::{Fault, FaultKind, MAX_EVENT_BYTES, error_message};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// What the reader needs to know beforehand.
#[derive(Clone, Copy, Default)]
pub struct ReplyOptions {
    /// The most output tokens asked for. A stream that goes well past it is stopped.
    pub output_cap: Option<u32>,
    /// Whether to keep the output's text, for counting it with a tokenizer.
    pub keep_text: bool,
    /// Whether the `Content-Type` says that each line is a JSON object.
    pub json_lines: bool,
}

/// What a reply held, and when. Times are those given to [`ReplyReader::feed`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Reply {
    /// The time of each chunk that held output: text, reasoning or a tool call.
    pub output_ns: Vec<u64>,
    /// The time of the first output that was not reasoning.
    pub first_answer_ns: Option<u64>,
    /// Whether any reasoning was sent.
    pub shows_reasoning: bool,
    /// Whether the reply came as one JSON document, which has no time to first token.
    pub unstreamed: bool,
    /// The server's token counts.
    pub usage: Usage,
    /// The server's own durations.
    pub server_times: ServerTimes,
    /// Why the server says it stopped.
    pub finish_reason: Option<String>,
    /// The model that the server says answered.
    pub model: Option<String>,
    /// Events that were not JSON of a known shape.
    pub unparsable_events: u64,
    /// The output, if it was to be kept.
    pub text: Option<String>,
    /// The bytes of reasoning with which `text` opens.
    pub reasoning_bytes: usize,
}

impl Reply {
    /// The kept text without its reasoning, unless there is none.
    pub fn answer(&self) -> Option<&str> {
        self.text.as_ref()?.get(self.reasoning_bytes..).filter(|answer| !answer.is_empty())
    }
}

/// Whether to go on reading.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flow {
    /// The reply is not over.
    #[default]
    More,
    /// The server has marked the end.
    Done,
    /// The output has run well past its cap.
    Overran,
}

/// The body's first byte decides, since servers answer a request for a stream with a plain JSON
/// error, and some stream whatever they are asked.
enum Framing {
    Undecided(Vec<u8>),
    Document(Vec<u8>),
    JsonLines(Lines),
    Events(Lines, Events),
}

/// Reads the body of a reply whose status was 2xx.
pub struct ReplyReader {
    framing: Framing,
    json_lines: bool,
    tally: Tally,
    last_byte_ns: u64,
}

/// What the chunks so far add up to.
struct Tally {
    reply: Reply,
    flow: Flow,
    max_chunks: usize,
    pattern: Pattern,
}

impl ReplyReader {
    /// A reader that has seen nothing.
    pub fn new(options: ReplyOptions) -> Self {
        // A chunk holds at least one token, but a few more are allowed for servers that round up.
        let max_chunks = options.output_cap.map_or(usize::MAX, |cap| cap as usize + (cap as usize / 10).max(4));
        let reply = Reply { text: options.keep_text.then(String::new), ..Reply::default() };
        let tally = Tally { reply, flow: Flow::More, max_chunks, pattern: Pattern::default() };
        Self { framing: Framing::Undecided(Vec::new()), json_lines: options.json_lines, tally, last_byte_ns: 0 }
    }

    /// Takes bytes that arrived at `at_ns`. After a fault, or any flow but `More`, feed no more.
    pub fn feed(&mut self, mut bytes: &[u8], at_ns: u64) -> Result<Flow, Fault> {
        self.last_byte_ns = at_ns;
        let tally = &mut self.tally;
        let result = match &mut self.framing {
            Framing::Events(lines, events) => {
                if lines.is_between_lines() && events.is_between_events() {
                    tally.take_repeats(&mut bytes, at_ns)?;
                }
                lines.feed(bytes, |line| events.line(line, |event| tally.event(event, at_ns)))
            }
            Framing::JsonLines(lines) => lines.feed(bytes, |line| match line.trim_ascii() {
                [] => Ok(()),
                data => tally.event(Event { data, is_error: false }, at_ns),
            }),
            Framing::Document(body) if body.len() + bytes.len() > MAX_EVENT_BYTES => Err(Fault::too_large("the reply")),
            Framing::Document(body) => {
                body.extend_from_slice(bytes);
                Ok(())
            }
            Framing::Undecided(start) => {
                let start = [start, bytes].concat();
                return self.choose_framing(start, at_ns);
            }
        };
        // Whatever follows the end in the same read is not part of the reply.
        if tally.flow == Flow::More { result.map(|()| Flow::More) } else { Ok(tally.flow) }
    }

    /// Judges the reply, once the flow is `Done` or the body has ended cleanly.
    pub fn finish(&mut self) -> Result<(), Fault> {
        if let Framing::Document(body) = &self.framing {
            self.tally.reply.unstreamed = true;
            self.tally.event(Event { data: body, is_error: false }, self.last_byte_ns)?;
            self.tally.flow = Flow::Done;
        } else if self.tally.flow == Flow::More {
            // A last event that lacks its blank line still counts when the close was clean.
            self.feed(b"\n\n", self.last_byte_ns)?;
        }
        let Tally { reply, flow, .. } = &self.tally;
        let fault = |kind, message: &str| Err(Fault::new(kind, message));
        match (reply.finish_reason.is_some(), reply.output_ns.is_empty(), flow) {
            (true, ..) | (_, false, Flow::Done) => Ok(()),
            (_, false, _) => fault(FaultKind::Incomplete, "the stream ended with neither a finish reason nor [DONE]"),
            _ if reply.unparsable_events > 0 => fault(FaultKind::Protocol, "the reply is not JSON of a known shape"),
            _ => fault(FaultKind::Protocol, "the reply holds neither output nor a finish reason"),
        }
    }

    /// What has been read so far.
    pub fn reply(&self) -> &Reply {
        &self.tally.reply
    }

    /// Hands over what has been read.
    pub fn into_reply(self) -> Reply {
        self.tally.reply
    }

    fn choose_framing(&mut self, start: Vec<u8>, at_ns: u64) -> Result<Flow, Fault> {
        let body = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start();
        if body.is_empty() || BYTE_ORDER_MARK.starts_with(&start) {
            // Gateways send white space to keep a slow reply alive; one byte stands for all of it.
            self.framing = Framing::Undecided(if body.is_empty() && !start.is_empty() { vec![b'\n'] } else { start });
            return Ok(Flow::More);
        }
        self.framing = match body[0] {
            b'{' if self.json_lines => Framing::JsonLines(Lines::default()),
            b'{' => Framing::Document(Vec::new()),
            _ => Framing::Events(Lines::default(), Events::default()),
        };
        self.feed(body, at_ns)
    }
}

impl Tally {
    /// An event that differs from the last only in its text changes nothing but the output.
    fn take_repeats(&mut self, bytes: &mut &[u8], at_ns: u64) -> Result<(), Fault> {
        while self.flow == Flow::More
            && let Some((text, output)) = self.pattern.take(bytes)
        {
            if let Some(kept) = &mut self.reply.text {
                kept.push_str(&String::from_utf8_lossy(text));
            }
            self.add_output(output, at_ns)?;
        }
        Ok(())
    }

    fn event(&mut self, event: Event, at_ns: u64) -> Result<(), Fault> {
        if self.flow != Flow::More {
            return Ok(());
        }
        self.pattern.forget();
        if event.data == b"[DONE]" {
            self.flow = Flow::Done;
            return Ok(());
        }
        let json = str::from_utf8(event.data).map_or_else(|_| String::from_utf8_lossy(event.data), Cow::Borrowed);
        let chunk = Chunk::parse(&json);
        if event.is_error || chunk.as_ref().is_some_and(Chunk::is_error) {
            return Err(Fault::new(FaultKind::Server, format!("the server sent an error: {}", error_message(&json))));
        }
        match chunk {
            Some(chunk) => self.chunk(&chunk, &json, at_ns),
            None => {
                self.reply.unparsable_events += 1;
                Ok(())
            }
        }
    }

    fn chunk(&mut self, chunk: &Chunk, json: &str, at_ns: u64) -> Result<(), Fault> {
        let (output, only_text) = chunk.output(self.reply.text.as_mut());
        if let Some(text) = only_text {
            let start = text.as_ptr().addr() - json.as_ptr().addr();
            self.pattern.learn(json, start..start + text.len(), output);
        }
        if self.reply.output_ns.is_empty() {
            self.reply.model = chunk.model().or(self.reply.model.take());
        }
        chunk.update(&mut self.reply.usage);
        self.reply.server_times = chunk.server_times().unwrap_or(self.reply.server_times);
        if let Some(reason) = chunk.finish_reason() {
            let reason = self.reply.finish_reason.insert(reason);
            if reason == "abort" || reason == "error" {
                return Err(Fault::new(FaultKind::Server, format!("the server gave up: finish reason `{reason}`")));
            }
        }
        self.add_output(output, at_ns)?;
        if chunk.is_last() {
            self.flow = Flow::Done;
        }
        Ok(())
    }

    fn add_output(&mut self, output: Output, at_ns: u64) -> Result<(), Fault> {
        let reply = &mut self.reply;
        if reply.text.as_ref().is_some_and(|text| text.len() > MAX_EVENT_BYTES) {
            return Err(Fault::too_large("the reply's text"));
        }
        if output.answer || output.reasoning {
            reply.output_ns.push(at_ns);
        }
        if output.answer {
            reply.first_answer_ns.get_or_insert(at_ns);
        } else if reply.first_answer_ns.is_none() {
            reply.reasoning_bytes = reply.text.as_ref().map_or(0, String::len);
        }
        reply.shows_reasoning |= output.reasoning;
        if reply.output_ns.len() > self.max_chunks {
            self.flow = Flow::Overran;
        }
        Ok(())
    }
}
