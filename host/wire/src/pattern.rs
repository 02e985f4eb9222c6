//! A shortcut for the usual event: the same as the one before it, but for its text and its counts.
//!
//! Comparing bytes costs a fraction of parsing them. Whatever does not match is parsed in full, and
//! whatever matches reads exactly as it would in full.

use crate::piece::{Channel, Envelope, Piece};
use crate::prefetch::prefetch;
use crate::usage::Counts;

/// Servers' token events are a few hundred bytes. Longer ones are not worth keeping for each stream.
const MAX_BYTES: usize = 1024;
const MAX_GAPS: usize = 8;
/// Any number of so many digits fits a count.
const MAX_COUNT_DIGITS: usize = 9;

/// A value in which an event may differ from the pattern.
#[derive(Clone, Copy, Default)]
pub(crate) enum Gap {
    #[default]
    Output,
    CompletionTokens,
    TotalTokens,
    ReasoningTokens,
    PredictedTokens,
    UnreadNumber,
    UnreadString,
}

#[derive(Default)]
pub(crate) struct Pattern {
    /// The last event's JSON without the values in its gaps. It is empty when there is no pattern.
    fixed: Vec<u8>,
    /// Each gap, after the length of the fixed text that leads up to it.
    gaps: [(u16, Gap); MAX_GAPS],
    gap_count: usize,
    channel: Channel,
    envelope: Envelope,
}

/// An event that matched.
pub(crate) struct Repeat<'a> {
    pub piece: Option<Piece<'a>>,
    pub envelope: Envelope,
}

impl Pattern {
    pub fn forget(&mut self) {
        self.fixed.clear();
    }

    pub fn prefetch_text(&self) {
        prefetch(self.fixed.as_slice());
    }

    /// Takes an event's JSON, and its one piece of output if it has any. The piece and the other
    /// changing values must be slices of `json`.
    pub fn learn<'a>(
        &mut self,
        json: &'a str,
        changing: impl Iterator<Item = (&'a str, Gap)>,
        piece: Option<&Piece<'a>>,
        envelope: Envelope,
    ) {
        self.forget();
        if json.len() > MAX_BYTES || json.contains('\n') {
            return;
        }
        let mut values: Vec<_> = changing
            .chain(piece.map(|piece| (piece.json, Gap::Output)))
            .collect();
        values.sort_unstable_by_key(|(value, _)| value.as_ptr());
        values.truncate(MAX_GAPS);
        let has_output_gap = values.iter().any(|(_, gap)| matches!(gap, Gap::Output));
        if piece.is_some() && !has_output_gap {
            return;
        }

        self.fixed.reserve_exact(json.len());
        let mut copied_to = 0;
        for (slot, (value, gap)) in self.gaps.iter_mut().zip(&values) {
            let start = value.as_ptr().addr() - json.as_ptr().addr();
            *slot = ((start - copied_to) as u16, *gap);
            self.fixed
                .extend_from_slice(&json.as_bytes()[copied_to..start]);
            copied_to = start + value.len();
        }
        self.fixed.extend_from_slice(&json.as_bytes()[copied_to..]);
        self.gap_count = values.len();
        self.channel = piece.map(|piece| piece.channel).unwrap_or_default();
        self.envelope = envelope;
    }

    /// Takes one whole matching event off the front of `bytes`.
    pub fn take<'a>(&self, bytes: &mut &'a [u8]) -> Option<Repeat<'a>> {
        if self.fixed.is_empty() {
            return None;
        }
        let mut repeat = Repeat {
            piece: None,
            envelope: self.envelope,
        };
        let mut fixed = self.fixed.as_slice();
        let mut rest = bytes
            .strip_prefix(b"data: ")
            .or_else(|| after_name(bytes)?.strip_prefix(b"data: "))?;
        for &(lead_bytes, gap) in &self.gaps[..self.gap_count] {
            rest = rest.strip_prefix(fixed.split_off(..usize::from(lead_bytes))?)?;
            self.fill(gap, &mut rest, &mut repeat)?;
        }
        rest = rest.strip_prefix(fixed)?;
        *bytes = rest
            .strip_prefix(b"\n\n")
            .or_else(|| rest.strip_prefix(b"\r\n\r\n"))?;
        Some(repeat)
    }

    /// Takes a gap's value off the front of `bytes`.
    fn fill<'a>(&self, gap: Gap, bytes: &mut &'a [u8], repeat: &mut Repeat<'a>) -> Option<()> {
        let counts: Option<&mut Counts> = repeat.envelope.counts.as_mut();
        match gap {
            Gap::Output => {
                let json = take_string(bytes)?;
                repeat.piece = (json != r#""""#).then_some(Piece {
                    channel: self.channel,
                    json,
                });
            }
            Gap::CompletionTokens => counts?.completion = Some(take_count(bytes)?),
            Gap::TotalTokens => counts?.total = Some(take_count(bytes)?),
            Gap::ReasoningTokens => counts?.reasoning = Some(take_count(bytes)?),
            Gap::PredictedTokens => counts?.predicted = Some(take_count(bytes)?),
            Gap::UnreadNumber => skip_decimal(bytes)?,
            Gap::UnreadString => {
                take_string(bytes)?;
            }
        }
        Some(())
    }
}

/// What follows an event's line with its name. Only the name `error` changes how an event reads.
fn after_name(bytes: &[u8]) -> Option<&[u8]> {
    let line = bytes.strip_prefix(b"event: ")?;
    let length = memchr::memchr2(b'\n', b'\r', line).filter(|&length| length < MAX_BYTES)?;
    let (name, end) = line.split_at(length);
    let rest = end.strip_prefix(b"\n").or(end.strip_prefix(b"\r\n"))?;
    (name != b"error").then_some(rest)
}

/// A valid JSON string, with its quotes.
fn take_string<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let mut rest = bytes.strip_prefix(b"\"")?;
    while bytes.len() - rest.len() < MAX_BYTES {
        rest = match rest {
            [b'"', after @ ..] => {
                let length = bytes.len() - after.len();
                return str::from_utf8(bytes.split_off(..length)?).ok();
            }
            [
                b'\\',
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                after @ ..,
            ] => after,
            [b'\\', b'u', after @ ..] => {
                let (digits, after) = after.split_at_checked(4)?;
                digits.iter().all(u8::is_ascii_hexdigit).then_some(after)?
            }
            [] | [b'\\' | ..b' ', ..] => return None,
            [_, after @ ..] => after,
        };
    }
    None
}

fn take_digits<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = bytes
        .iter()
        .take(MAX_BYTES)
        .position(|byte| !byte.is_ascii_digit())?;
    bytes
        .split_off(..length)
        .filter(|digits| !digits.is_empty())
}

/// JSON allows no leading zero.
fn take_integer<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    take_digits(bytes).filter(|digits| !matches!(digits, [b'0', _, ..]))
}

fn take_count(bytes: &mut &[u8]) -> Option<u32> {
    let digits = take_integer(bytes).filter(|digits| digits.len() <= MAX_COUNT_DIGITS)?;
    Some(
        digits
            .iter()
            .fold(0, |count, digit| count * 10 + u32::from(digit - b'0')),
    )
}

fn skip_decimal(bytes: &mut &[u8]) -> Option<()> {
    take_integer(bytes)?;
    if let Some(fraction) = bytes.strip_prefix(b".") {
        *bytes = fraction;
        take_digits(bytes)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunk::Chunk;

    /// The text and the output count of `next`, if it matches the pattern of `first`.
    fn repeat_of(first: &str, next: &str) -> Option<(String, Option<u64>)> {
        let chunk = Chunk::parse(first).unwrap();
        let mut pattern = Pattern::default();
        let output = chunk.output();
        pattern.learn(
            first,
            chunk.changing_fields(),
            output.pieces.first(),
            chunk.envelope(),
        );
        let event = format!("data: {next}\n\n");
        let repeat = pattern.take(&mut event.as_bytes())?;
        let text = repeat
            .piece
            .map(|piece| piece.text().into_owned())
            .unwrap_or_default();
        Some((
            text,
            repeat
                .envelope
                .counts
                .and_then(|counts| counts.usage().output_tokens),
        ))
    }

    fn with_usage(text: &str, tokens: &str, total: &str) -> String {
        let usage =
            format!(r#"{{"prompt_tokens":5,"total_tokens":{total},"completion_tokens":{tokens}}}"#);
        format!(
            r#"{{"choices":[{{"delta":{{"content":"{text}"}}}}],"usage":{usage},"obfuscation":"x{tokens}"}}"#
        )
    }

    #[test]
    fn running_counts_escapes_padding_and_empty_text_take_the_shortcut() {
        let first = with_usage("a", "9", "14");
        assert_eq!(
            repeat_of(&first, &with_usage(r"\n\u00e9", "10", "15")),
            Some(("\né".into(), Some(10)))
        );
        assert_eq!(
            repeat_of(&first, &with_usage("", "120", "125")),
            Some((String::new(), Some(120)))
        );
    }

    #[test]
    fn the_running_timings_of_llama_cpp_take_the_shortcut() {
        let with_timings = |tokens: u32, ms: f64| {
            let timings = format!(
                r#"{{"predicted_n":{tokens},"predicted_ms":{ms},"predicted_per_second":{ms}}}"#
            );
            format!(r#"{{"choices":[{{"text":"a"}}],"timings":{timings}}}"#)
        };
        assert_eq!(
            repeat_of(&with_timings(1, 0.001), &with_timings(4, 70.733)),
            Some(("a".into(), Some(4)))
        );
    }

    #[test]
    fn a_value_that_is_not_plain_valid_json_is_left_to_the_parser() {
        let first = with_usage("a", "9", "14");
        for count in ["010", "1.5", "-1", "1e3", "", "null", "99999999999"] {
            assert_eq!(
                repeat_of(&first, &with_usage("a", count, "15")),
                None,
                "{count}"
            );
        }
        for text in [r"\x", r"\u12", "\t", r#"a","refusal":"b"#] {
            assert_eq!(
                repeat_of(&first, &with_usage(text, "10", "15")),
                None,
                "{text}"
            );
        }
    }
}
