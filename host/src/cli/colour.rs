//! Colour for verdicts, where a person is reading.

use std::io::IsTerminal;

use loadcell_results::compare::Verdict;

/// Each has its number in the terminal's escape code.
#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Colour {
    pub fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Green,
            Verdict::Fail => Self::Red,
            Verdict::Undecided => Self::Yellow,
        }
    }

    /// Gives the text as it should be written to that stream.
    pub fn paint(self, text: &str, stream: &impl IsTerminal) -> String {
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        if is_unwanted || !takes_escape_codes(stream) {
            return text.into();
        }
        format!("\x1b[1;{}m{text}\x1b[0m", self as u8)
    }
}

pub fn takes_escape_codes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}
