//! Joins lines into server-sent events, as the WHATWG HTML standard defines them.

use std::borrow::Cow;

use crate::fault::{Fault, MAX_EVENT_BYTES};

/// The room that is kept for the next event. One large event must not hold memory for the whole reply.
const MAX_SPARE_BYTES: usize = 4096;

/// One message of a reply: a server-sent event, a line of JSON, or a whole unstreamed body.
pub struct Event<'a> {
    pub data: &'a [u8],
    pub is_error: bool,
}

impl<'a> Event<'a> {
    pub fn of_data(data: &'a [u8]) -> Self {
        Self {
            data,
            is_error: false,
        }
    }

    /// Takes a whole event of one `data` line off the front of `bytes`, without copying it.
    pub(crate) fn take_plain(bytes: &mut &'a [u8]) -> Option<Self> {
        let line = bytes.strip_prefix(b"data: ")?;
        let (data, end) = line.split_at(memchr::memchr2(b'\n', b'\r', line)?);
        let is_usual = bytes.len() <= MAX_EVENT_BYTES && !data.trim_ascii().is_empty();
        *bytes = end.strip_prefix(b"\n\n").filter(|_| is_usual)?;
        Some(Self::of_data(data.trim_ascii()))
    }

    /// Whether it is OpenAI's mark for the end of a stream, which gateways add to other APIs too.
    pub fn is_done(&self) -> bool {
        self.data == b"[DONE]"
    }

    pub fn text(&self) -> Cow<'a, str> {
        // Checking the bytes first is faster than the lossy conversion, which is rarely needed.
        str::from_utf8(self.data).map_or_else(|_| String::from_utf8_lossy(self.data), Cow::Borrowed)
    }
}

#[derive(Default)]
pub(crate) struct Events {
    data: Vec<u8>,
    is_error: bool,
}

impl Events {
    pub fn is_between_events(&self) -> bool {
        self.data.is_empty() && !self.is_error
    }

    pub fn held_bytes(&self) -> usize {
        self.data.len()
    }

    pub fn line(
        &mut self,
        line: &[u8],
        on_event: impl FnOnce(Event) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if line.is_empty() {
            let event = Event {
                data: self.data.trim_ascii(),
                is_error: std::mem::take(&mut self.is_error),
            };
            let result = if event.data.is_empty() && !event.is_error {
                Ok(())
            } else {
                on_event(event)
            };
            self.data.clear();
            self.data.shrink_to(MAX_SPARE_BYTES);
            return result;
        }
        let colon = line
            .iter()
            .position(|&byte| byte == b':')
            .unwrap_or(line.len());
        let value = line.get(colon + 1..).unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match &line[..colon] {
            // Older builds of llama.cpp send errors in a field of their own.
            field @ (b"data" | b"error") => {
                if self.data.len() + value.len() > MAX_EVENT_BYTES {
                    return Err(Fault::too_large("an event of the stream"));
                }
                self.is_error |= field == b"error";
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.is_error = value == b"error",
            // Comments, `id`, `retry` and unknown fields.
            _ => {}
        }
        Ok(())
    }
}
