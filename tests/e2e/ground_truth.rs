//! Figures held against the project's own ground-truth server, and that server against the ruler.

use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Finished, assert_within, loadcell, under_ulimit};
use crate::ruler::{ruler, truth_at};
use crate::truth::{Address, Settings, serve};

const LOAD: &str = "run concurrent --streams 4 --max-requests 20 --output-tokens 4 --no-probe";

/// It serves until the tests end.
pub fn start(settings: Settings) -> Address {
    let (announce, address) = channel();
    std::thread::spawn(move || serve(settings, |address| Ok(announce.send(address)?)));
    address.recv().unwrap()
}

fn paced() -> Settings {
    Settings {
        ttft: Duration::from_millis(100),
        gap: Duration::from_millis(50),
        ..Settings::default()
    }
}

fn true_median(truth: &Value, field: &str) -> f64 {
    let requests = truth["requests"].as_array().unwrap().iter();
    let mut values: Vec<f64> = requests
        .map(|request| request[field].as_f64().unwrap())
        .collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn error_ms(run: &Finished, truth: &Value, metric: &str) -> f64 {
    run.stage(0)["metrics"][metric]["p50"].as_f64().unwrap() - true_median(truth, metric)
}

#[track_caller]
pub fn assert_no_token_is_lost(run: &Finished, requests: u64, tokens: u64) {
    let stage = run.stage(0);
    assert_eq!(stage["requests"]["succeeded"], requests);
    assert_eq!(stage["metrics"]["itl_ms"]["count"], requests * (tokens - 1));
    let per_s = |name: &str| stage["throughput"][name].as_f64().unwrap();
    let tokens_each = per_s("output_tokens_per_s") / per_s("requests_per_s");
    assert_within(tokens_each / tokens as f64, 0.999_999..=1.000_001);
    assert!(run.requests().iter().all(|line| line["chunks"] == tokens));
}

#[test]
fn every_api_and_transport_gives_the_true_counts_and_times() {
    #[rustfmt::skip]
    let cases = [
        ("--api chat", Settings { is_varied: true, ..paced() }),
        ("--api responses", paced()),
        ("--api messages", paced()),
        ("--insecure", Settings { has_tls: true, ..paced() }),
        ("--insecure --http2", Settings { has_tls: true, is_http2: true, ..paced() }),
    ];
    for (flags, settings) in cases {
        let server = start(settings);
        assert_eq!(server.certificate.is_some(), settings.has_tls);
        let run = loadcell(&format!("{LOAD} {flags} --target {}", server.url)).exits(0);
        let truth = truth_at(&server.plain_url);
        assert_no_token_is_lost(&run, 20, 4);
        assert_eq!(truth["peak_in_flight"], 4, "{flags}");
        for metric in ["ttft_ms", "e2e_ms"] {
            assert_within(error_ms(&run, &truth, metric), -20.0..=40.0);
        }
    }
}

#[test]
#[ignore = "needs the ruler; .ci/run runs it"]
fn the_own_server_and_the_ruler_tell_the_same_truth() {
    let ruler = ruler("--ttft-ms 100 --itl-ms 50");
    let own = start(paced());
    let [by_ruler, by_own] = [&ruler.url, &own.url].map(|url| {
        let run = loadcell(&format!("{LOAD} --target {url}")).exits(0);
        let truth = truth_at(url);
        assert_eq!(truth["requests"].as_array().unwrap().len(), 20);
        assert_eq!(true_median(&truth, "sent"), 4.0);
        ["ttft_ms", "e2e_ms"].map(|metric| error_ms(&run, &truth, metric))
    });
    // The client is the same, so it differs from both servers alike unless one of them is wrong.
    for (by_ruler_ms, by_own_ms) in by_ruler.into_iter().zip(by_own) {
        assert_within(by_own_ms - by_ruler_ms, -2.0..=2.0);
    }
}

#[test]
fn in_http2_there_may_be_more_streams_than_sockets() {
    let server = start(Settings {
        is_http2: true,
        ..paced()
    });
    let words = format!(
        "run concurrent --streams 400 --max-requests 400 --output-tokens 2 --workers 2 --target {}",
        server.url
    );
    under_ulimit("-n 200", &words).exits(2).says("ulimit -n");
    let run = under_ulimit("-n 200", &format!("{words} --http2")).exits(0);
    assert_no_token_is_lost(&run, 400, 2);

    let of_class = "run concurrent --streams 1 --class fixed:streams=400 --class rest:share=1 \
        --max-requests 1 --output-tokens 2 --workers 2";
    let of_class = format!("{of_class} --target {}", server.url);
    let refused = under_ulimit("-n 200", &of_class).exits(2);
    refused.says("ulimit -n");
    under_ulimit("-n 200", &format!("{of_class} --http2")).exits(0);
}
