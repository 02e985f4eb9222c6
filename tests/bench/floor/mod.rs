//! The least that any client must do: write one fixed request, and read the socket until the end.

mod http1;
mod http2;

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::json;

use crate::jobs::{Job, Work};

const WORD: &str = "word ";

pub(crate) fn run(job: &Job, address: SocketAddr, body_bytes: usize) -> Result<()> {
    let message = json!({ "role": "user", "content": WORD.repeat(body_bytes / WORD.len()) });
    let body = json!({ "max_tokens": job.output_tokens, "messages": [message] }).to_string();
    match job.work {
        Work::Http2 => http2::run(job, address, &body),
        _ => http1::run(job, address, &body),
    }
}
