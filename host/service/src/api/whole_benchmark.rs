//! One benchmark with its report. The report goes from its file to the socket, and is never in memory.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use axum::body::Body;
use axum::http::header::CONTENT_LENGTH;
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::call::Call;
use super::replies::{Answer, JSON, chunks_of, reply, reply_as};
use crate::records::Details;
use loadcell_client::api::Benchmark;
use loadcell_plumbing::files::BYTE_ORDER_MARK;
use loadcell_results::folder::REPORT;

/// How the JSON of a [`WholeBenchmark`] with no report ends.
const END_WITHOUT_REPORT: &str = "null}";

#[derive(JsonSchema, Serialize)]
pub struct WholeBenchmark {
    #[serde(flatten)]
    benchmark: Benchmark,
    #[serde(flatten)]
    details: Details,
    /// Its `report.json`, as far as it has come.
    // This stays the last field, since `get` writes the report in its place.
    metrics: Option<Value>,
}

impl WholeBenchmark {
    pub fn without_report(benchmark: Benchmark, details: Details) -> Self {
        Self {
            benchmark,
            details,
            metrics: None,
        }
    }
}

pub fn get(call: Call) -> Answer {
    let whole =
        WholeBenchmark::without_report(call.benchmark(call.id)?, call.store().get(call.id)?);
    let Ok((report, report_bytes)) = open_json(&call.folder().of_run(call.id).join(REPORT)) else {
        return reply(whole);
    };
    let mut opening = serde_json::to_vec(&whole)?;
    opening.truncate(opening.len() - END_WITHOUT_REPORT.len());
    let length = opening.len() as u64 + report_bytes + 1;
    let chunks = stream::iter([Ok(opening)])
        .chain(chunks_of(report))
        .chain(stream::iter([Ok(b"}".into())]));
    let mut response = reply_as(JSON, Body::from_stream(chunks))?;
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    Ok(response)
}

/// Gives the file at the start of its JSON, and the length of that. It fails unless the JSON is whole.
fn open_json(path: &Path) -> io::Result<(File, u64)> {
    let mut file = File::open(path)?;
    let mut opening = [0; BYTE_ORDER_MARK.len()];
    file.read_exact_at(&mut opening, 0)?;
    let start = if opening == BYTE_ORDER_MARK {
        opening.len() as u64
    } else {
        0
    };
    file.seek(SeekFrom::Start(start))?;
    serde_json::from_reader::<_, IgnoredAny>(BufReader::new(&file))?;
    let end = file.stream_position()?;
    file.seek(SeekFrom::Start(start))?;
    Ok((file, end - start))
}
