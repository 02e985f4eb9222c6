//! A shortcut for the usual event: the same as the one before it, but for its text.
//!
//! Comparing bytes costs a fraction of parsing them. Whatever does not match is parsed in full.

use std::ops::Range;

use crate::chunk::Output;

/// Servers' token events are a few hundred bytes. Longer ones are not worth keeping for each stream.
const MAX_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct Pattern {
    /// The last event's JSON without its text; empty when there is no pattern.
    around: Vec<u8>,
    text_at: usize,
    output: Output,
}

impl Pattern {
    pub fn forget(&mut self) {
        self.around.clear();
    }

    /// `text` is the place in `json` of the inside of the string that is its only output.
    pub fn learn(&mut self, json: &str, text: Range<usize>, output: Output) {
        if json.len() <= MAX_BYTES && !json.contains('\n') {
            self.around.extend_from_slice(&json.as_bytes()[..text.start]);
            self.around.extend_from_slice(&json.as_bytes()[text.end..]);
            (self.text_at, self.output) = (text.start, output);
        }
    }

    /// Takes one whole matching event off the front of `bytes`, and gives its text and kind.
    pub fn take<'a>(&self, bytes: &mut &'a [u8]) -> Option<(&'a [u8], Output)> {
        let (before, after) = self.around.split_at_checked(self.text_at).filter(|_| !self.around.is_empty())?;
        let rest = bytes.strip_prefix(b"data: ")?.strip_prefix(before)?;
        let length = rest.iter().take(MAX_BYTES).position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ')?;
        let (text, rest) = rest.split_at(length);
        let rest = rest.strip_prefix(after).filter(|_| length > 0)?;
        *bytes = rest.strip_prefix(b"\n\n").or_else(|| rest.strip_prefix(b"\r\n\r\n"))?;
        Some((text, self.output))
    }
}
