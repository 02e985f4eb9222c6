//! The ways to answer a request. A reply's status comes from its route.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, stream};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::io::AsyncReadExt;

use crate::refusal::Refusal;

pub const JSON: &str = "application/json";
pub const HTML: &str = "text/html; charset=utf-8";
pub const TEXT: &str = "text/plain; charset=utf-8";

pub const CHUNK_BYTES: usize = 64 << 10;

pub type Answer = Result<Response, Refusal>;

#[derive(JsonSchema, Serialize)]
#[schemars(rename = "{T}Items")]
pub struct Items<T> {
    pub items: Vec<T>,
}

/// Tells the audit log what a request has created.
#[derive(Clone)]
pub struct CreatedIds(pub Vec<i64>);

pub fn reply(value: impl Serialize) -> Answer {
    reply_as(JSON, serde_json::to_vec(&value)?)
}

pub fn reply_created(ids: Vec<i64>, value: impl Serialize) -> Answer {
    let mut response = reply(value)?;
    response.extensions_mut().insert(CreatedIds(ids));
    Ok(response)
}

pub fn reply_items(items: Vec<impl Serialize>) -> Answer {
    reply(Items { items })
}

pub fn reply_as(media_type: &'static str, body: impl Into<Body>) -> Answer {
    Ok(([(CONTENT_TYPE, media_type)], body.into()).into_response())
}

/// A reply with no body.
pub fn done() -> Answer {
    Ok(Response::default())
}

/// The next part of a file that is being sent, or `None` at its end.
pub async fn read_chunk(file: &mut tokio::fs::File) -> std::io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    let bytes = file.read_buf(&mut chunk).await?;
    Ok((bytes > 0).then_some(chunk))
}

/// The rest of a file, as it is to be sent.
pub fn chunks_of(file: std::fs::File) -> impl Stream<Item = std::io::Result<Vec<u8>>> {
    stream::try_unfold(tokio::fs::File::from_std(file), |mut file| async move {
        let chunk = read_chunk(&mut file).await?;
        Ok(chunk.map(|chunk| (chunk, file)))
    })
}
