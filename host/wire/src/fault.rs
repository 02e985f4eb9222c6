//! Why a request failed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The class of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    /// This machine ran out of something, such as descriptors or ports. Not the server's fault.
    Client,
    /// No connection could be opened.
    Connect,
    /// The TLS handshake failed.
    Tls,
    /// The status was not 2xx.
    Http,
    /// The server sent an error, or gave up, under a 2xx status.
    Server,
    /// The connection broke, or the reply stopped before its end.
    Incomplete,
    /// The reply was not what the API defines, or was too large.
    Protocol,
    /// The request took longer than allowed.
    Timeout,
}

/// A failed request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Fault {
    /// Its class.
    pub kind: FaultKind,
    /// The HTTP status, for the kind `http`.
    pub status: Option<u16>,
    /// The cause, in the server's words where it gave any.
    pub message: String,
}

impl Fault {
    /// A failure without an HTTP status.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into() }
    }

    pub(crate) fn too_large(what: &str) -> Self {
        Self::new(FaultKind::Protocol, format!("{what} is over the limit of {} MiB", crate::MAX_EVENT_BYTES >> 20))
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.status {
            Some(status) => write!(out, "HTTP {status}: {}", self.message),
            None if self.kind == FaultKind::Client => write!(out, "client error: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}

impl std::error::Error for Fault {}

/// The message in an error body of any server's shape, else the body itself.
pub fn error_message(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
    places.into_iter().find_map(Value::as_str).filter(|text| !text.is_empty()).unwrap_or(body).trim().to_owned()
}
