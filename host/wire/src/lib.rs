//! Reads the replies of LLM servers: bytes and their times in, one [`Reply`] out.
//!
//! There is no I/O and no clock here, so every awkward reply is a plain unit test, and the fuzz
//! target builds without the rest of the host.

mod chunk;
mod fault;
mod http;
mod lines;
mod pattern;
mod reader;
mod sse;
#[cfg(test)]
mod tests;

pub use chunk::{ServerTimes, Usage};
pub use fault::{Fault, FaultKind, error_message};
pub use http::{Head, Part, ResponseParser};
pub use reader::{Flow, Reply, ReplyOptions, ReplyReader};

/// The most that one line, one event or one unstreamed reply may hold.
pub const MAX_EVENT_BYTES: usize = 16 << 20;
