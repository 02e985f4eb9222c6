//! Follows one reply from its first byte to its verdict.

use crate::api::Api;
use crate::fault::{Fault, FaultKind, MAX_EVENT_BYTES};
use crate::feature::Feature;
use crate::lines::Lines;
use crate::reply::{Flow, Reply};
use crate::skim::Skimmer;
use crate::sse::{Event, Events};
use crate::tally::Tally;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// What the reader needs to know beforehand.
#[derive(Clone, Copy, Default)]
pub struct ReplyOptions {
    /// The protocol that reads the events.
    pub api: Api,
    /// The most output tokens asked for. A stream that goes well past it is stopped.
    pub output_limit: Option<u32>,
    /// The vectors or scores that the reply must hold, if it is of that kind and their number is known.
    pub expected_results: Option<u32>,
    /// Whether to keep the output's text, for counting it with a tokenizer.
    pub keep_text: bool,
    /// Whether the `Content-Type` says that each line is a JSON object.
    pub json_lines: bool,
}

/// The body's first byte decides, since servers answer a request for a stream with a plain JSON
/// error, and some stream whatever they are asked.
enum Framing {
    Undecided(Vec<u8>),
    Document(Vec<u8>),
    /// The reply to a batch, which is never a stream.
    Outline(Skimmer),
    JsonLines(Lines),
    Events(Lines, Events),
}

/// Reads the body of a reply whose status was 2xx.
pub struct ReplyReader {
    api: Api,
    framing: Framing,
    json_lines: bool,
    tally: Tally,
    last_byte_ns: u64,
}

impl ReplyReader {
    /// A reader that has seen nothing.
    pub fn new(options: ReplyOptions) -> Self {
        Self {
            api: options.api,
            framing: Framing::Undecided(Vec::new()),
            json_lines: options.json_lines,
            tally: Tally::new(
                options.output_limit,
                options.expected_results,
                options.keep_text,
            ),
            last_byte_ns: 0,
        }
    }

    /// [Prefetches](crate::prefetch) what the next token will touch outside the reader itself.
    pub fn prefetch_buffers(&self) {
        self.tally.prefetch_buffers();
    }

    /// Takes bytes that arrived at `at_ns`. After a fault, or any flow but `More`, feed no more.
    pub fn feed(&mut self, bytes: &[u8], at_ns: u64) -> Result<Flow, Fault> {
        self.last_byte_ns = at_ns;
        let tally = &mut self.tally;
        let result = match &mut self.framing {
            Framing::Events(lines, events) => {
                take_events(self.api, tally, lines, events, bytes, at_ns)
            }
            Framing::JsonLines(lines) => lines.feed(bytes, |line| match line.trim_ascii() {
                [] => Ok(()),
                data => take_event(self.api, tally, Event::of_data(data), at_ns),
            }),
            Framing::Document(body) if body.len() + bytes.len() > MAX_EVENT_BYTES => {
                Err(Fault::too_large("the reply"))
            }
            Framing::Document(body) => {
                body.extend_from_slice(bytes);
                Ok(())
            }
            Framing::Outline(skimmer) => skimmer.feed(bytes),
            Framing::Undecided(start) if start.is_empty() => {
                return self.choose_framing(bytes, at_ns);
            }
            Framing::Undecided(start) => {
                let start = [start, bytes].concat();
                return self.choose_framing(&start, at_ns);
            }
        };
        // Whatever follows the end in the same read is not part of the reply.
        if tally.flow == Flow::More {
            result.map(|()| Flow::More)
        } else {
            Ok(tally.flow)
        }
    }

    /// Judges the reply, once the flow is `Done` or the body has ended cleanly.
    pub fn finish(&mut self) -> Result<(), Fault> {
        let whole = match &self.framing {
            Framing::Document(body) => Some(&body[..]),
            Framing::Outline(skimmer) => Some(skimmer.outline()),
            _ => None,
        };
        if let Some(body) = whole {
            self.tally.reply.unstreamed = true;
            let event = Event::of_data(body);
            take_event(self.api, &mut self.tally, event, self.last_byte_ns)?;
            self.tally.flow = Flow::Done;
        } else if self.tally.flow == Flow::More {
            // A last event that lacks its blank line still counts when the close was clean.
            self.feed(b"\n\n", self.last_byte_ns)?;
        }
        self.verdict()
    }

    fn verdict(&self) -> Result<(), Fault> {
        let reply = &self.tally.reply;
        if reply.finish_reason.is_some() || (self.has_output() && self.tally.flow == Flow::Done) {
            return Ok(());
        }
        Err(if self.has_output() {
            Fault::new(
                FaultKind::Incomplete,
                "the stream ended with neither a finish reason nor [DONE]",
            )
        } else if reply.unparsable_events > 0 {
            Fault::new(
                FaultKind::Protocol,
                "the reply is not JSON of a known shape",
            )
        } else {
            Fault::new(
                FaultKind::Protocol,
                "the reply holds neither output nor a finish reason",
            )
        })
    }

    /// Whether any output has come.
    pub fn has_output(&self) -> bool {
        !self.tally.reply.output_ns.is_empty()
    }

    /// The chunks so far that held output.
    pub fn output_chunks(&self) -> usize {
        self.tally.reply.output_ns.len()
    }

    /// The chunks so far that held output, or may have stood for a token with no text.
    pub fn signs_of_output(&self) -> usize {
        self.tally.signs_of_output()
    }

    /// The bytes of the reply that are held in memory: unfinished lines and events, and kept text.
    pub fn held_bytes(&self) -> usize {
        let unread_bytes = match &self.framing {
            Framing::Undecided(bytes) | Framing::Document(bytes) => bytes.len(),
            Framing::Outline(skimmer) => skimmer.outline().len(),
            Framing::JsonLines(lines) => lines.held_bytes(),
            Framing::Events(lines, events) => lines.held_bytes() + events.held_bytes(),
        };
        unread_bytes + self.tally.held_bytes()
    }

    /// Hands over what has been read, reconciled with the server's counts.
    pub fn into_reply(self) -> Reply {
        self.tally.into_reply()
    }

    fn choose_framing(&mut self, start: &[u8], at_ns: u64) -> Result<Flow, Fault> {
        let body = start
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(start)
            .trim_ascii_start();
        if body.is_empty() || BYTE_ORDER_MARK.starts_with(start) {
            // Gateways send white space to keep a slow reply alive; one byte stands for all of it.
            self.framing = Framing::Undecided(if body.is_empty() && !start.is_empty() {
                vec![b'\n']
            } else {
                start.into()
            });
            return Ok(Flow::More);
        }
        self.framing = match body[0] {
            _ if self.api.has(Feature::Batches) => Framing::Outline(Skimmer::default()),
            b'{' if self.json_lines => Framing::JsonLines(Lines::default()),
            b'{' => Framing::Document(Vec::new()),
            _ => Framing::Events(Lines::default(), Events::default()),
        };
        self.feed(body, at_ns)
    }
}

/// Tries the shortcuts at the start of each event, and goes line by line through the others.
fn take_events(
    api: Api,
    tally: &mut Tally,
    lines: &mut Lines,
    events: &mut Events,
    mut bytes: &[u8],
    at_ns: u64,
) -> Result<(), Fault> {
    while !bytes.is_empty() {
        if lines.is_between_lines() && events.is_between_events() {
            tally.take_repeats(&mut bytes, at_ns)?;
            if let Some(event) = Event::take_plain(&mut bytes) {
                take_event(api, tally, event, at_ns)?;
                continue;
            }
        }
        let line_bytes = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        let line;
        (line, bytes) = bytes.split_at(line_bytes);
        lines.feed(line, |line| {
            events.line(line, |event| take_event(api, tally, event, at_ns))
        })?;
    }
    Ok(())
}

/// Hands the protocol an event that the tally's pattern did not match.
fn take_event(api: Api, tally: &mut Tally, event: Event, at_ns: u64) -> Result<(), Fault> {
    if tally.flow != Flow::More {
        return Ok(());
    }
    tally.pattern.forget();
    api.read_event(event, at_ns, tally)
}
