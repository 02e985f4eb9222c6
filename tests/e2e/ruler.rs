//! Figures held against the ruler, a server that records the true timings and shares no code with us.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{Served, assert_within, from_ci, loadcell};

fn ruler(flags: &str) -> Served {
    Served::start(from_ci("RULER"), flags)
}

fn truth(ruler: &Served) -> Value {
    let mut stream = TcpStream::connect(ruler.url.trim_start_matches("http://")).unwrap();
    stream.write_all(b"GET /truth HTTP/1.1\r\n\r\n").unwrap();
    let mut reply = BufReader::new(stream);
    reply.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
    serde_json::Deserializer::from_reader(reply).into_iter().next().unwrap().unwrap()
}

#[test]
#[ignore = "needs the ruler; .ci/run runs it"]
fn a_sweep_finds_the_true_rates() {
    let ruler = ruler("--slots 8 --ttft-ms 100 --itl-ms 10");
    let words = "run sweep --size 5 --max-concurrency 32 --output-tokens 11 --max-duration 5s";
    let run = loadcell(&format!("{words} --target {}", ruler.url)).exits(0);
    for rate in ["requests_per_s", "steady_requests_per_s"] {
        assert_within(run.stage(0)["throughput"][rate].clone(), 5.0 * 0.93..=5.0 * 1.07);
        assert_within(run.stage(1)["throughput"][rate].clone(), 40.0 * 0.93..=40.0 * 1.07);
    }
    assert_within(run.stage(4)["load"]["rate"].clone(), 40.0 * 0.93..=40.0 * 1.07);
    // A busy test machine earns that one warning honestly.
    assert!(run.warnings(2).iter().all(|code| *code == "client-late"), "{}", run.console);
}

#[test]
#[ignore = "needs the ruler; .ci/run runs it"]
fn the_server_sees_exactly_the_asked_requests_streams_and_lengths() {
    for (profile, in_flight) in [("concurrent --streams 16", 16), ("poisson --rate 500 --max-concurrency 9", 9)] {
        let ruler = ruler("--ttft-ms 300 --itl-ms 10");
        let words = "--max-requests 37 --prompt-tokens 50 --output-tokens 11 --no-probe";
        let run = loadcell(&format!("run {profile} {words} --target {}", ruler.url)).exits(0);
        let truth = truth(&ruler);
        let requests = truth["requests"].as_array().unwrap();
        assert_eq!(
            json!([requests.len(), run.stage(0)["requests"]["succeeded"], truth["peak_in_flight"]]),
            json!([37, 37, in_flight])
        );
        assert!(requests.iter().all(|request| request["body_words"] == 50 && request["sent"] == 11));
        let true_ttft = requests.iter().map(|request| request["ttft_ms"].as_f64().unwrap()).sum::<f64>() / 37.0;
        assert_within(run.mean("ttft_ms") - true_ttft, -1.0..=20.0);
    }
}
