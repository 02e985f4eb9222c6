//! Answers one request at the set pace, whichever version of HTTP carries it.

use std::cell::RefCell;
use std::time::SystemTime;

use anyhow::Result;
use memchr::memmem;
use tokio::time::{Instant, sleep_until};

use super::Settings;
use super::events::{Api, Stream, vectors};
use super::records::{Record, Records};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const USUAL_TOKENS: u32 = 16;

pub struct Request {
    pub path: String,
    pub body: Vec<u8>,
    pub first_byte_in: SystemTime,
    pub last_byte_in: SystemTime,
}

pub trait Responder {
    /// The head leaves with the first piece of the body.
    fn begin(&mut self, status: u16, media_type: &str) -> Result<()>;

    /// Gives the time at which the piece began to leave.
    async fn send(&mut self, piece: &str, is_last: bool) -> Result<SystemTime>;
}

pub struct Answerer {
    settings: Settings,
    records: RefCell<Records>,
    vectors: String,
}

impl Answerer {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            records: RefCell::default(),
            vectors: vectors(),
        }
    }

    pub async fn answer(&self, request: Request, responder: &mut impl Responder) -> Result<()> {
        let api = match request.path.as_str() {
            "/v1/chat/completions" if self.settings.is_varied => Api::VariedChat,
            "/v1/chat/completions" => Api::Chat,
            "/v1/responses" => Api::Responses,
            "/v1/messages" => Api::Messages,
            path => return self.answer_at_once(path, responder).await,
        };
        let stream = Stream {
            api,
            prompt_tokens: memchr::memchr_iter(b' ', &request.body).count() as u32 + 1,
            output_tokens: asked_tokens(&request.body).unwrap_or(USUAL_TOKENS).max(1),
        };
        self.records.borrow_mut().begin();
        let sent = self.stream(request, &stream, responder).await;
        self.records.borrow_mut().end(sent.ok());
        Ok(())
    }

    async fn answer_at_once(&self, path: &str, responder: &mut impl Responder) -> Result<()> {
        let truth;
        let (status, body) = match path {
            "/v1/embeddings" => (200, self.vectors.as_str()),
            "/v1/models" => (200, r#"{"object":"list","data":[{"id":"ruler"}]}"#),
            "/truth" => {
                truth = self.records.borrow().to_json();
                (200, truth.as_str())
            }
            _ => (404, "{}"),
        };
        responder.begin(status, JSON)?;
        responder.send(body, true).await.map(drop)
    }

    async fn stream(
        &self,
        request: Request,
        stream: &Stream,
        responder: &mut impl Responder,
    ) -> Result<Record> {
        let Settings { ttft, gap, .. } = self.settings;
        let body_bytes = request.body.len();
        drop(request.body);
        let mut due = Instant::now() + ttft;
        sleep_until(due).await;
        responder.begin(200, EVENTS)?;
        let mut piece = String::new();
        let mut first_token_out = None;
        let mut last_token_out = request.last_byte_in;
        for token in 1..=stream.output_tokens {
            stream.write_token(token, &mut piece);
            let is_last = token == stream.output_tokens;
            if gap.is_zero() && !is_last {
                continue;
            }
            sleep_until(due).await;
            last_token_out = responder.send(&piece, is_last).await?;
            first_token_out.get_or_insert(last_token_out);
            piece.clear();
            due += gap;
        }
        Ok(Record {
            first_byte_in: request.first_byte_in,
            last_byte_in: request.last_byte_in,
            first_token_out: first_token_out.unwrap_or(last_token_out),
            last_token_out,
            tokens: stream.output_tokens,
            body_bytes,
        })
    }
}

/// Parsing a long prompt would hold up the tokens of other replies, so the field is only searched for.
fn asked_tokens(body: &[u8]) -> Option<u32> {
    let field = &body[memmem::find(body, b"\"max_")?..];
    let value = field[memchr::memchr(b':', field)? + 1..].trim_ascii_start();
    let digits = value.split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
