//! The requests that a publisher makes of a service.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use reqwest::header::CONTENT_LENGTH;
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode};
use serde::Serialize;

use crate::api::{API_PREFIX, Benchmark, RefusalBody, Spec, StateChange, Verdicts};
use loadcell_core::text::printable;
use loadcell_engine::scenario::Destination;
use loadcell_plumbing::http::{block_on, client_builder};
use loadcell_plumbing::secrets::REDACTED;

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// An upload that is slower than this is given up.
const MIN_BYTES_PER_S: u64 = 100_000;
const MAX_REPLY_BYTES: u64 = 1 << 20;

pub struct Client {
    http: reqwest::Client,
    pub destination: Destination,
}

impl Client {
    pub fn new(destination: Destination) -> anyhow::Result<Self> {
        // Nothing looks after an idle connection between requests, so none is kept.
        let mut builder = client_builder()
            .redirect(Policy::none())
            .pool_max_idle_per_host(0);
        if destination.is_loopback {
            builder = builder.no_proxy();
        }
        if !destination.url.starts_with("https") {
            // The system's certificates take time to load, and a bare container has none.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            http: builder.build()?,
            destination,
        })
    }

    pub fn create_benchmark(&self, spec: &Spec) -> Result<Benchmark, Failure> {
        let reply = self.send(Method::POST, "/benchmarks", Payload::json(spec)?)?;
        serde_json::from_slice(&reply).map_err(|_| Failure::local("that is no loadcell service"))
    }

    pub fn set_state(&self, id: i64, change: &StateChange) -> Result<(), Failure> {
        let route = format!("/benchmarks/{id}/state");
        self.send(Method::PATCH, &route, Payload::json(change)?)?;
        Ok(())
    }

    pub fn append_log(&self, id: i64, text: String) -> Result<(), Failure> {
        let route = format!("/benchmarks/{id}/logs");
        self.send(Method::POST, &route, Payload::text(text))?;
        Ok(())
    }

    /// Gives the benchmark as the report has left it, if the reply can be read.
    pub fn upload_report(&self, id: i64, path: &Path) -> Result<Option<Benchmark>, Failure> {
        let route = format!("/benchmarks/{id}/metrics");
        let reply = self.send(Method::POST, &route, Payload::file(path)?)?;
        Ok(serde_json::from_slice(&reply).ok())
    }

    pub fn upload_file(&self, id: i64, name: &str, path: &Path) -> Result<(), Failure> {
        let route = format!("/benchmarks/{id}/files/{name}");
        self.send(Method::PUT, &route, Payload::file(path)?)?;
        Ok(())
    }

    pub fn verdicts(&self, id: i64) -> Result<Verdicts, Failure> {
        let route = format!("/benchmarks/{id}/verdict");
        let reply = self.send(Method::GET, &route, Payload::text(String::new()))?;
        serde_json::from_slice(&reply).map_err(Failure::local)
    }

    /// Gives the body of a successful reply.
    fn send(&self, method: Method, route: &str, payload: Payload) -> Result<Vec<u8>, Failure> {
        let url = format!("{}{API_PREFIX}{route}", self.destination.url);
        let time_to_upload = Duration::from_secs(payload.bytes / MIN_BYTES_PER_S);
        let request = self
            .http
            .request(method, url)
            .bearer_auth(&self.destination.token)
            .header(CONTENT_LENGTH, payload.bytes)
            .body(payload.body)
            .timeout(TIME_TO_ANSWER + time_to_upload);
        let exchange = async {
            let response = request.send().await?;
            let status = response.status();
            let reply = short_body(response).await;
            if status.is_success() {
                Ok(reply)
            } else {
                Err(self.refused(status, &reply))
            }
        };
        block_on(exchange).map_err(Failure::local)?
    }

    fn refused(&self, status: StatusCode, reply: &[u8]) -> Failure {
        let reason = match serde_json::from_slice::<RefusalBody>(reply) {
            Ok(refusal) => refusal.message,
            Err(_) => "check --publish".into(),
        };
        let message = format!("the service answers {status}: {reason}");
        Failure {
            status: Some(status),
            is_transient: status.is_server_error(),
            ..Failure::local(message.replace(&self.destination.token, REDACTED))
        }
    }
}

/// A body that is long, of unknown length or broken off counts as empty.
async fn short_body(response: Response) -> Vec<u8> {
    match response.content_length() {
        Some(..=MAX_REPLY_BYTES) => response.bytes().await.unwrap_or_default().into(),
        _ => Vec::new(),
    }
}

struct Payload {
    bytes: u64,
    body: reqwest::Body,
}

impl Payload {
    fn text(text: String) -> Self {
        Self {
            bytes: text.len() as u64,
            body: text.into(),
        }
    }

    fn json(value: &impl Serialize) -> Result<Self, Failure> {
        let text = serde_json::to_string(value).map_err(Failure::local)?;
        Ok(Self::text(text))
    }

    fn file(path: &Path) -> Result<Self, Failure> {
        let bytes = path.metadata().map_err(Failure::local)?.len();
        let file = File::open(path).map_err(Failure::local)?;
        Ok(Self {
            bytes,
            body: tokio::fs::File::from_std(file).into(),
        })
    }
}

pub struct Failure {
    status: Option<StatusCode>,
    /// Whether the request is worth another try at once.
    pub is_transient: bool,
    pub message: String,
}

impl Failure {
    /// A failure that is not a refusal by the service.
    pub fn local(message: impl ToString) -> Self {
        Self {
            status: None,
            is_transient: false,
            message: printable(&message.to_string(), 500),
        }
    }

    pub fn is_refusal(&self) -> bool {
        self.status.is_some()
    }

    pub fn is_conflict(&self) -> bool {
        self.status == Some(StatusCode::CONFLICT)
    }

    /// Whether the service's disk, or the team's part of it, is full.
    pub fn is_out_of_room(&self) -> bool {
        self.status == Some(StatusCode::INSUFFICIENT_STORAGE)
    }

    pub fn is_too_large(&self) -> bool {
        self.status == Some(StatusCode::PAYLOAD_TOO_LARGE)
    }
}

/// What to do about a failure whose cause has these words.
#[rustfmt::skip]
const ADVICE: [(&str, &str); 4] = [
    ("CaUsedAsEndEntity", "; its certificate is an authority's, so make one with `-addext basicConstraints=CA:FALSE`"),
    ("UnknownIssuer", "; name its authority's certificate in SSL_CERT_FILE"),
    ("invalid HTTP version", "; try https://"),
    ("InvalidContentType", "; try http://"),
];

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let is_transient = !error.is_timeout();
        let error = anyhow::Error::new(error);
        let cause = error.root_cause().to_string();
        let advice = ADVICE.iter().find(|(sign, _)| cause.contains(sign));
        let advice = advice.map_or("", |(_, advice)| advice);
        let message = format!("the service does not answer: {cause}{advice}");
        Self {
            is_transient,
            ..Self::local(message)
        }
    }
}
