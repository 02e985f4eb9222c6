//! A benchmark's log.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use axum::body::Body;
use futures_util::stream;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OwnedSemaphorePermit;

use super::call::{Call, run_blocking};
use super::replies::{Answer, CHUNK_BYTES, TEXT, done, read_chunk, reply_as};
use crate::folder::LOG_FILE;
use crate::refusal::Refusal;
use loadcell_client::api::Benchmark;

const MAX_PUBLISHED_BYTES: u64 = 64 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(300);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    /// Only so many of the last lines. All, if it is below 0.
    tail: Option<i64>,
    /// Go on until the run ends.
    #[serde(default)]
    follow: bool,
}

fn path(call: &Call) -> PathBuf {
    call.folder().of::<Benchmark>(call.id).join(LOG_FILE)
}

pub fn read(call: Call) -> Answer {
    let LogQuery { tail, follow } = call.query()?;
    let mut file = File::open(path(&call)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Refusal::new(
            404,
            "the log has been removed from the service's disk; an admin may have it in a backup",
        ),
        _ => error.into(),
    })?;
    if let Some(lines @ 0..) = tail {
        let start = start_of_tail(&file, lines.unsigned_abs())?;
        file.seek(io::SeekFrom::Start(start))?;
    }
    let reader = LogReader {
        file: tokio::fs::File::from_std(file),
        following: follow
            .then(|| call.traffic.stream_permit(&call.caller.team))
            .transpose()?,
        call,
    };
    let chunks = stream::try_unfold(reader, |mut reader| async move {
        let chunk = reader.next_chunk().await?;
        io::Result::Ok(chunk.map(|chunk| (chunk, reader)))
    });
    reply_as(TEXT, Body::from_stream(chunks))
}

struct LogReader {
    file: tokio::fs::File,
    call: Call,
    /// This is held for as long as the reader waits for more at the end of the file.
    following: Option<OwnedSemaphorePermit>,
}

impl LogReader {
    async fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let chunk = read_chunk(&mut self.file).await?;
            if chunk.is_some() || self.following.is_none() {
                return Ok(chunk);
            }
            tokio::time::sleep(LOOK_EVERY).await;
            let Some(benchmark) = self.visible_benchmark().await else {
                return Ok(None);
            };
            if !benchmark.state.is_active() {
                // Its last lines were written before it ended, so reading to the end once more gets them.
                self.following = None;
            }
        }
    }

    /// Gives `None` if the benchmark is gone, or the caller may no longer see it.
    async fn visible_benchmark(&mut self) -> Option<Benchmark> {
        let resources = self.call.resources.clone();
        let id = self.call.id;
        let benchmark = run_blocking(move || resources.store.get(id)).await.ok()?;
        let is_visible = self.call.renew_access().await && self.call.caller.may_see(&benchmark);
        is_visible.then_some(benchmark)
    }
}

/// The offset at which the file's last `lines` lines begin.
fn start_of_tail(file: &File, mut lines: u64) -> io::Result<u64> {
    let length = file.metadata()?.len();
    if lines == 0 {
        return Ok(length);
    }
    // The last byte belongs to the last line, whether or not it is a line break.
    let mut offset = length.saturating_sub(1);
    while offset > 0 {
        let mut chunk = vec![0; offset.min(CHUNK_BYTES as u64) as usize];
        offset -= chunk.len() as u64;
        file.read_exact_at(&mut chunk, offset)?;
        for (index, byte) in chunk.iter().enumerate().rev() {
            if *byte == b'\n' {
                lines -= 1;
                if lines == 0 {
                    return Ok(offset + index as u64 + 1);
                }
            }
        }
    }
    Ok(0)
}

pub fn append(call: Call) -> Answer {
    std::fs::create_dir_all(call.folder().of::<Benchmark>(call.id))?;
    let mut log = File::options()
        .append(true)
        .create(true)
        .open(path(&call))?;
    if log.metadata()?.len() + call.body.len() as u64 > MAX_PUBLISHED_BYTES {
        let limit_mib = MAX_PUBLISHED_BYTES >> 20;
        let message = format!("the log is at its limit of {limit_mib} MiB");
        return Err(Refusal::new(413, message));
    }
    // The log is read in terminals, which would act on control characters.
    let is_unsafe = |character: char| character.is_control() && !"\n\t".contains(character);
    let text = String::from_utf8_lossy(&call.body).replace(is_unsafe, " ");
    log.write_all(text.as_bytes())?;
    log.sync_data()?;
    call.queue.hear_from(call.id);
    call.resources.measure_size(call.id)?;
    done()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_is_whole_lines_across_chunks() {
        let long = "x".repeat(CHUNK_BYTES + 5);
        for text in ["", "a", "a\n", "a\n\nb\nc", &format!("a\n{long}\nb\n")] {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            for count in 0..6 {
                let tail = &text[start_of_tail(&file, count as u64).unwrap() as usize..];
                assert_eq!(tail, lines[lines.len().saturating_sub(count)..].concat());
            }
        }
    }
}
