//! Receives a request's body, into memory or onto the disk.

use std::path::Path;
use std::time::Duration;

use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::route::Route;
use super::traffic::Upload;
use crate::refusal::Refusal;
use crate::resources::Room;

const MAX_SILENCE: Duration = Duration::from_secs(60);

pub async fn receive_bytes(body: &mut Body, route: &Route) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(body).await? {
        route.check_length((bytes.len() + chunk.len()) as u64)?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The room is checked at each chunk, since others are writing too and a body need not state its length.
pub async fn receive_file(
    body: &mut Body,
    route: &Route,
    folder: &Path,
    room: &Room,
    upload: &mut Upload,
) -> Result<TempPath, Refusal> {
    let (file, path) = NamedTempFile::new_in(folder)?.into_parts();
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = next_chunk(body).await? {
        let chunk_bytes = chunk.len() as u64;
        let team_bytes = upload.add(chunk_bytes);
        route.check_length(upload.bytes())?;
        room.check_limit(team_bytes)?;
        room.check_disk(chunk_bytes)?;
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(path)
}

async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Refusal> {
    match timeout(MAX_SILENCE, body.frame()).await {
        Ok(None) => Ok(None),
        Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
        _ => Err(Refusal::new(400, "the body broke off; send it again")),
    }
}
