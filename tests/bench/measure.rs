//! Runs one client on one job against a fresh server, and holds its claims against the truth.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Result;
use serde::Deserialize;

use crate::clients::{Claim, Client, Tool};
use crate::jobs::{Job, Load, Work};
use crate::processes::{Guard, Server, on_core, run_in, serve};

/// A child's peak memory starts from its parent's, so this process must not read a longer truth.
const MAX_TRUE_REQUESTS: u32 = 24_000;
const LATE_MS: f64 = 5.0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Figure {
    Wall,
    Stolen,
    Cpu,
    CpuPerToken,
    Memory,
    TtftMeanError,
    TtftP99Error,
    ConnectedTtftMeanError,
    ConnectedTtftP50Error,
    ConnectedTtftP99Error,
    ArrivalP50Error,
    ArrivalP99Error,
    LateArrivals,
    UploadP99,
    BodyBytes,
    PeakInFlight,
    NotSucceeded,
}

impl Figure {
    pub(crate) const ALL: [(Self, &str); 17] = [
        (Self::Wall, "whole run, s"),
        (Self::Stolen, "stolen by the machine's host, s"),
        (Self::Cpu, "CPU, s"),
        (Self::CpuPerToken, "CPU a token, µs"),
        (Self::Memory, "peak memory, MB"),
        (Self::TtftMeanError, "TTFT error, with connecting: mean, ms"),
        (Self::TtftP99Error, "TTFT error, with connecting: p99, ms"),
        (
            Self::ConnectedTtftMeanError,
            "TTFT error, once connected: mean, ms",
        ),
        (
            Self::ConnectedTtftP50Error,
            "TTFT error, once connected: p50, ms",
        ),
        (
            Self::ConnectedTtftP99Error,
            "TTFT error, once connected: p99, ms",
        ),
        (Self::ArrivalP50Error, "arrival error: p50, ms"),
        (Self::ArrivalP99Error, "arrival error: p99, ms"),
        (Self::LateArrivals, "arrivals over 5 ms off"),
        (Self::UploadP99, "upload, as the server saw it: p99, ms"),
        (Self::BodyBytes, "a request's body, bytes"),
        (Self::PeakInFlight, "most in flight"),
        (Self::NotSucceeded, "requests that did not succeed"),
    ];
}

pub(crate) type Measured = HashMap<Figure, f64>;

#[derive(Deserialize)]
struct Truth {
    peak_in_flight: f64,
    requests: Vec<TrueRequest>,
}

#[derive(Deserialize)]
struct TrueRequest {
    arrived_ms: f64,
    ttft_ms: f64,
    upload_ms: Option<f64>,
    body_bytes: Option<f64>,
}

fn start_server(job: &Job, ruler: Option<&Path>, folder: &Path) -> Result<Server> {
    let Some(ruler) = ruler.filter(|_| matches!(job.work, Work::Chat | Work::Varied)) else {
        let mut own = on_core(1, &std::env::current_exe()?);
        return serve(own.args(["serve", job.name]).current_dir(folder));
    };
    let pace = format!("--ttft-ms {} --itl-ms {}", job.ttft_ms, job.gap_ms);
    let varied = (job.work == Work::Varied).then_some("--varied");
    serve(on_core(1, ruler).args(pace.split(' ')).args(varied))
}

/// `body_bytes` is the size of the floor's request.
pub(crate) fn run(
    client: &Client,
    job: &Job,
    ruler: Option<&Path>,
    body_bytes: usize,
) -> Result<Measured> {
    let folder = tempfile::tempdir()?;
    let server = start_server(job, ruler, folder.path())?;
    // With two cores the proxy has none to itself, so the system chooses.
    let mut recorder = Command::new(&client.program);
    recorder
        .args(["record", "--target", &server.url, "--out"])
        .arg(folder.path().join("trace.jsonl"));
    let proxy = (client.tool == Tool::Recorded)
        .then(|| serve(recorder.stderr(Stdio::null())))
        .transpose()?;
    let urls = match job.work {
        Work::TwoAddresses => &format!("{},{}", server.url, server.plain_url),
        _ => &proxy.as_ref().unwrap_or(&server).url,
    };
    let arguments = client.arguments(job, urls, body_bytes);
    let usage = run_in(folder.path(), on_core(0, &client.program).args(arguments))?;

    let tokens = f64::from(job.requests) * f64::from(job.output_tokens);
    let mut measured = Measured::from([
        (Figure::Wall, usage.wall_s),
        (Figure::Stolen, usage.stolen_s),
        (Figure::Cpu, usage.cpu_s),
        (Figure::CpuPerToken, usage.cpu_s * 1e6 / tokens),
    ]);
    let Some(claim) = client.claim(folder.path())? else {
        return Ok(measured);
    };
    measured.insert(Figure::Memory, usage.peak_mb);
    measured.insert(
        Figure::NotSucceeded,
        f64::from(job.requests) - claim.succeeded,
    );
    if job.requests <= MAX_TRUE_REQUESTS && job.has_true_ttft() {
        let errors = held_against(&fetch_truth(&server.plain_url)?, &claim, job);
        measured.extend(
            errors
                .into_iter()
                .filter_map(|(figure, value)| Some((figure, value?))),
        );
    }
    Ok(measured)
}

fn held_against(truth: &Truth, claim: &Claim, job: &Job) -> Vec<(Figure, Option<f64>)> {
    // Any requests that a tool sends to check the server come first.
    let requests = &truth.requests[truth.requests.len().saturating_sub(job.requests as usize)..];
    let all =
        |of: fn(&TrueRequest) -> Option<f64>| requests.iter().filter_map(of).collect::<Vec<_>>();
    let ttfts_ms = all(|request| Some(request.ttft_ms));
    let mean_ms = mean(&ttfts_ms);
    let p50_ms = median(ttfts_ms.clone());
    let p99_ms = quantile(ttfts_ms, 0.99);
    let error = |claimed_ms: Option<f64>, true_ms: Option<f64>| Some(claimed_ms? - true_ms?);
    let whole = claim.ttft.as_ref();
    let connected = claim.connected_ttft.as_ref();
    let mut figures = vec![
        (Figure::PeakInFlight, Some(truth.peak_in_flight)),
        (Figure::BodyBytes, mean(&all(|request| request.body_bytes))),
        (
            Figure::UploadP99,
            quantile(all(|request| request.upload_ms), 0.99),
        ),
        (
            Figure::TtftMeanError,
            error(whole.map(|ttft| ttft.mean_ms), mean_ms),
        ),
        (
            Figure::TtftP99Error,
            error(whole.map(|ttft| ttft.p99_ms), p99_ms),
        ),
        (
            Figure::ConnectedTtftMeanError,
            error(connected.map(|ttft| ttft.mean_ms), mean_ms),
        ),
        (
            Figure::ConnectedTtftP50Error,
            error(claim.connected_median_ttft_ms, p50_ms),
        ),
        (
            Figure::ConnectedTtftP99Error,
            error(connected.map(|ttft| ttft.p99_ms), p99_ms),
        ),
    ];
    if let Load::RatePerS(rate) = job.load {
        let errors_ms = arrival_errors_ms(requests, rate);
        let late = errors_ms.iter().filter(|&&error_ms| error_ms > LATE_MS);
        figures.push((Figure::LateArrivals, Some(late.count() as f64)));
        figures.push((Figure::ArrivalP50Error, median(errors_ms.clone())));
        figures.push((Figure::ArrivalP99Error, quantile(errors_ms, 0.99)));
    }
    figures
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Each arrival's distance from an even schedule. When that began is unknown, so the median offset
/// is taken as none.
fn arrival_errors_ms(requests: &[TrueRequest], rate_per_s: u32) -> Vec<f64> {
    let mut arrivals_ms: Vec<_> = requests.iter().map(|request| request.arrived_ms).collect();
    arrivals_ms.sort_by(f64::total_cmp);
    let offsets_ms: Vec<_> = (0..)
        .zip(arrivals_ms)
        .map(|(index, at_ms)| at_ms - f64::from(index) * 1000.0 / f64::from(rate_per_s))
        .collect();
    let start_ms = median(offsets_ms.clone()).unwrap_or(0.0);
    offsets_ms
        .iter()
        .map(|offset_ms| (offset_ms - start_ms).abs())
        .collect()
}

/// The time from launching loadcell to the first byte of its request.
pub(crate) fn first_byte_ms(client: &Client, job: &Job) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let folder = tempfile::tempdir()?;
    let client = Client {
        tool: client.tool,
        program: client.program.clone(),
        tokenizer: None,
    };
    let mut command = on_core(0, &client.program);
    command
        .args(client.arguments(job, &format!("http://{}", listener.local_addr()?), 0))
        .current_dir(&folder);
    let began = Instant::now();
    let _running = Guard(
        command
            .stderr(Stdio::null())
            .stdout(Stdio::null())
            .spawn()?,
    );
    // Its first connection only checks that the server is there.
    while listener.accept()?.0.read(&mut [0])? == 0 {}
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}

fn fetch_truth(url: &str) -> Result<Truth> {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://"))?;
    stream.write_all(b"GET /truth HTTP/1.1\r\n\r\n")?;
    let mut reply = BufReader::new(stream);
    reply
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .find(String::is_empty);
    // The project's own server sends it as one chunk, whose size stands on a line before it.
    if reply.fill_buf()?.first() != Some(&b'{') {
        reply.skip_until(b'\n')?;
    }
    Ok(Truth::deserialize(
        &mut serde_json::Deserializer::from_reader(reply),
    )?)
}

pub(crate) fn median(values: Vec<f64>) -> Option<f64> {
    quantile(values, 0.5)
}

fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let rank = share * values.len().checked_sub(1)? as f64;
    Some(values[rank as usize] * (1.0 - rank.fract()) + values[rank.ceil() as usize] * rank.fract())
}
