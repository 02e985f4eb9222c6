//! Writes the bodies of requests to LLM servers, and reads their replies.
//!
//! There is no I/O and no clock here: bytes and their times go in, and one [`Reply`] comes out.
//! Every awkward reply is therefore a plain unit test, and the fuzz target builds without the rest
//! of the host. This crate must know nothing of sockets, scenarios, statistics or plugins.
//!
//! # Requests
//!
//! An [`Api`] is one of the registered [`Protocol`]s, and has some of the [`Feature`]s. Once for each
//! stage it writes a [`Template`], which is a body with gaps, from the user's choices (`body`,
//! `steering`). Each request fills the gaps with its output limit and its [`Transcript`], into which
//! the protocol has written each [`Message`].
//!
//! # Replies
//!
//! 1. `http` takes a response apart into its head and the bytes of its body.
//! 2. `reader` splits the body into events, with the help of `lines` and `sse`. The reply to a batch
//!    is one event, of which `skim` keeps only the outline.
//! 3. The protocol reads each event, with one of the readers in `events/`. Most events differ from
//!    the one before only in their text, and `pattern` recognises those without parsing them.
//! 4. `tally` adds up the pieces of output and of `calls`, and `reconcile` holds the sum against the
//!    server's own counts (`usage`).
//!
//! Whatever goes wrong on the way is a [`Fault`]. [`prefetch`] lies in this crate because the reader
//! needs it for its own buffers.
//!
//! # Adding a protocol
//!
//! Write a file in `protocols/` that implements [`Protocol`], and add it to the list in
//! `protocols/mod.rs`. The name that `--api` accepts, its help, the route and the probe follow. A
//! protocol whose events have another shape overrides [`Protocol::read_event`]. For each token it
//! calls `Tally::add_delta`, and at the end `Tally::add_chunk` with `Envelope::finishing`;
//! `events/transcriptions.rs` is the shortest example.

mod api;
mod body;
mod calls;
mod chunk;
mod events;
mod fault;
mod feature;
mod http;
mod json;
mod lines;
mod message;
mod pattern;
mod piece;
mod prefetch;
mod protocol;
mod protocols;
mod reader;
mod reconcile;
mod reply;
mod retry;
mod schema;
mod skim;
mod sse;
mod steering;
mod tally;
mod template;
#[cfg(test)]
mod tests;
mod think;
mod transcript;
mod usage;

pub use api::Api;
pub use body::{BodyOptions, Dialect, Sampling, merge};
pub use fault::{Fault, FaultKind, MAX_EVENT_BYTES, error_message};
pub use feature::Feature;
pub use http::{Head, MAX_HEAD_BYTES, Part, ResponseParser, check_encoding};
pub use message::{
    Media, MediaEncoding, MediaFile, MediaKind, MediaSource, Message, MessagePart, PartContent,
    Role, ToolCall,
};
pub use prefetch::prefetch;
pub use protocol::{OptionalField, ProbedFields, Protocol, Route, RouteBase};
pub use reader::{ReplyOptions, ReplyReader};
pub use reply::{Flow, Reply, SilentTail};
pub use retry::RetryAfter;
pub use steering::{AnswerFormat, Steering, Tool, ToolChoice};
pub use template::Template;
pub use transcript::Transcript;
pub use usage::{ServerTimes, Usage};
