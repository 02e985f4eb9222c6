//! The record of one request while it is under way.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::SystemTime;

use loadcell_wire::{Fault, Flow, Head, Part, Reply, ReplyOptions, ReplyReader};

use super::faults::refusal;
use super::memory::{Claim, REPLY_MEMORY};
use loadcell_core::clock::to_ns;
use loadcell_core::metrics::{Outcome, Sample};
use loadcell_core::request::{Asked, Order};
use loadcell_core::scheduler::Event;

/// An error's message is kept to a few lines, but its JSON may also echo the whole prompt.
const MAX_REFUSAL_BYTES: usize = 1 << 20;

/// What is known of a request so far. It lives outside the request's future, so that cancelling
/// the future loses nothing.
pub struct Trip {
    pub order: Order,
    asked: Asked,
    options: ReplyOptions,
    pub connecting_ns: u64,
    pub sent_ns: Option<u64>,
    pub reconnected: bool,
    has_output: bool,
    /// The chunks after which its user gives up. It lies here, where each token looks anyway.
    most_chunks: usize,
    received: Received,
    memory: Claim<'static>,
}

#[allow(
    clippy::large_enum_variant,
    reason = "a box would cost a cache miss for each token"
)]
enum Received {
    Nothing,
    Reply(ReplyReader),
    /// A status other than 2xx, and its body so far.
    Refusal(Head, Vec<u8>),
}

impl Trip {
    pub fn new(order: Order, asked: Asked, options: ReplyOptions) -> Self {
        Self {
            order,
            asked,
            options,
            connecting_ns: 0,
            sent_ns: None,
            reconnected: false,
            has_output: false,
            most_chunks: order
                .patience
                .tokens
                .map_or(usize::MAX, |tokens| tokens as usize),
            received: Received::Nothing,
            memory: REPLY_MEMORY.claim(),
        }
    }

    /// A batch has no first token. Only its last packet's time counts, however long its reply is.
    pub fn awaits_first_token(&self) -> bool {
        !self.has_output && self.asked.inputs == 0
    }

    /// Whether the status was other than 2xx.
    pub fn was_refused(&self) -> bool {
        matches!(self.received, Received::Refusal(..))
    }

    /// Notes when the request left. The scheduler is told only the first time.
    pub fn note_sent(&mut self, at_ns: u64, tell: &impl Fn(Event)) {
        if self.sent_ns.replace(at_ns).is_none() {
            tell(Event::Sent {
                order: self.order,
                at_ns,
            });
        }
    }

    pub fn signs_of_output(&self) -> usize {
        match &self.received {
            Received::Reply(reader) => reader.signs_of_output(),
            _ => 0,
        }
    }

    pub fn prefetch_buffers(&self) {
        if let Received::Reply(reader) = &self.received {
            reader.prefetch_buffers();
        }
    }

    pub fn end(&mut self, outcome: Outcome, ended_ns: u64) -> Sample {
        let received = std::mem::replace(&mut self.received, Received::Nothing);
        self.memory.release();
        let retry_after = match &received {
            Received::Refusal(head, _) => {
                head.retry_after.map(|hint| hint.delay(SystemTime::now()))
            }
            _ => None,
        };
        Sample {
            order: self.order,
            asked: self.asked,
            connecting_ns: self.connecting_ns,
            sent_ns: self.sent_ns,
            ended_ns,
            reconnected: self.reconnected,
            reply: match received {
                Received::Reply(reader) => reader.into_reply(),
                _ => Reply::default(),
            },
            outcome,
            tokenized_output: None,
            retry_after_ns: retry_after.map(|delay| to_ns(delay.as_secs_f64())),
            frozen_ns: 0,
            pooled: None,
            reuse: None,
        }
    }

    /// Takes a part of the response, and breaks off when there is no reason to read on.
    pub fn take(
        &mut self,
        part: Part,
        at_ns: u64,
        tell: &impl Fn(Event),
    ) -> ControlFlow<Result<Flow, Fault>> {
        match (part, &mut self.received) {
            (Part::Body(bytes), Received::Reply(reader)) => {
                let flow = reader.feed(bytes, at_ns);
                if !self.has_output && reader.has_output() {
                    self.has_output = true;
                    let sent_ns = self.sent_ns.unwrap_or(at_ns);
                    tell(Event::FirstOutput {
                        order: self.order,
                        sent_ns,
                        at_ns,
                        output_limit: self.asked.output,
                    });
                }
                if flow != Ok(Flow::More) {
                    return Break(flow);
                }
                if reader.output_chunks() >= self.most_chunks {
                    return Break(Ok(Flow::Cancelled));
                }
                if let Err(fault) = self.memory.resize(reader.held_bytes()) {
                    return Break(Err(fault));
                }
            }
            (Part::Body(bytes), Received::Refusal(_, body)) => {
                let held_bytes = body.len() + bytes.len();
                if held_bytes > MAX_REFUSAL_BYTES || self.memory.resize(held_bytes).is_err() {
                    return Break(Ok(Flow::Overran));
                }
                body.extend_from_slice(bytes);
            }
            (Part::Body(_), _) => return Break(Ok(Flow::Overran)),
            (Part::Head(head), received) if (200..300).contains(&head.status) => {
                let options = ReplyOptions {
                    json_lines: head.json_lines,
                    ..self.options
                };
                *received = Received::Reply(ReplyReader::new(options));
            }
            (Part::Head(head), received) => {
                *received = Received::Refusal(head, Vec::new());
                return Break(Ok(Flow::Done));
            }
        }
        Continue(())
    }

    /// `reading` is how the reading ended; `None` means at the end of the body.
    pub fn judge(&mut self, reading: Result<Option<Flow>, Fault>) -> Result<Outcome, Fault> {
        match (&mut self.received, reading) {
            (Received::Refusal(head, body), _) => {
                Err(refusal(head.status, head.location.as_deref(), body))
            }
            (_, Ok(Some(Flow::Cancelled))) => Ok(Outcome::Cancelled),
            (Received::Reply(reader), Ok(None | Some(Flow::Done))) => {
                reader.finish().map(|()| Outcome::Succeeded)
            }
            (_, reading) => reading.map(|_| Outcome::Overran),
        }
    }
}
