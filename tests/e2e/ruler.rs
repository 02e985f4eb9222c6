//! Figures held against the ruler, a server that records the true timings and shares no code with us.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::classes::{MIX, scenario};
use crate::harness::{Finished, Served, assert_within, from_ci, loadcell};

pub fn ruler(flags: &str) -> Served {
    Served::start(from_ci("RULER"), flags)
}

pub fn truth(ruler: &Served) -> Value {
    truth_at(&ruler.url)
}

pub fn truth_at(url: &str) -> Value {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    stream.write_all(b"GET /truth HTTP/1.1\r\n\r\n").unwrap();
    let mut reply = BufReader::new(stream);
    reply
        .by_ref()
        .lines()
        .find(|line| line.as_ref().unwrap().is_empty());
    // The project's own server sends it as one chunk, whose size stands on a line before it.
    if reply.fill_buf().unwrap()[0] != b'{' {
        reply.skip_until(b'\n').unwrap();
    }
    serde_json::Deserializer::from_reader(reply)
        .into_iter()
        .next()
        .unwrap()
        .unwrap()
}

#[test]
#[ignore = "needs the ruler; .ci/run runs it"]
fn a_sweep_finds_the_true_rates() {
    let ruler = ruler("--slots 8 --ttft-ms 100 --itl-ms 10");
    let words = "run sweep --size 5 --max-concurrency 32 --output-tokens 11 --max-duration 5s";
    let run = loadcell(&format!("{words} --target {}", ruler.url)).exits(0);
    for rate in ["requests_per_s", "steady_requests_per_s"] {
        assert_within(
            run.stage(0)["throughput"][rate].clone(),
            5.0 * 0.93..=5.0 * 1.07,
        );
        assert_within(
            run.stage(1)["throughput"][rate].clone(),
            40.0 * 0.93..=40.0 * 1.07,
        );
    }
    assert_within(
        run.stage(4)["load"]["rate"].clone(),
        40.0 * 0.93..=40.0 * 1.07,
    );
    // A busy test machine earns that one warning honestly.
    assert!(
        run.warnings(2).iter().all(|code| *code == "client-late"),
        "{}",
        run.console
    );
}

#[test]
#[ignore = "needs the ruler; .ci/run runs it"]
fn the_server_sees_exactly_the_asked_requests_streams_and_lengths() {
    for (profile, in_flight) in [
        ("concurrent --streams 16", 16),
        ("poisson --rate 500 --max-concurrency 9", 9),
    ] {
        let ruler = ruler("--ttft-ms 300 --itl-ms 10");
        let words = "--max-requests 37 --prompt-tokens 50 --output-tokens 11 --no-probe";
        let run = loadcell(&format!("run {profile} {words} --target {}", ruler.url)).exits(0);
        let truth = truth(&ruler);
        let requests = truth["requests"].as_array().unwrap();
        assert_eq!(
            json!([
                requests.len(),
                run.stage(0)["requests"]["succeeded"],
                truth["peak_in_flight"]
            ]),
            json!([37, 37, in_flight])
        );
        assert!(
            requests
                .iter()
                .all(|request| request["body_words"] == 50 && request["sent"] == 11)
        );
        let true_ttft = requests
            .iter()
            .map(|request| request["ttft_ms"].as_f64().unwrap())
            .sum::<f64>()
            / 37.0;
        assert_within(run.mean("ttft_ms") - true_ttft, -1.0..=20.0);
    }
}

#[test]
#[ignore = "needs the ruler; .ci/run runs it"]
fn goodput_finds_the_ruler_s_slots() {
    let ruler = ruler("--slots 24 --ttft-ms 50 --itl-ms 5");
    let run = loadcell(&format!(
        "run goodput --slo ttft=55ms --output-tokens 21 --target {}",
        ruler.url
    ))
    .exits(0);
    assert!(
        (22..=26).contains(
            &run.report["conclusion"]["best_streams"]
                .as_u64()
                .unwrap_or(0)
        ),
        "{}",
        run.stdout
    );
}

/// Two rulers of different speeds, and the flags that send [`MIX`] to them.
pub fn two_rulers() -> ([Served; 2], String) {
    let rulers = ["--ttft-ms 40 --itl-ms 5", "--ttft-ms 160 --itl-ms 15"].map(ruler);
    let targets = format!("{},{}", rulers[0].url, rulers[1].url);
    let flags = format!("--rate 40 --max-duration 5s --no-probe --targets {targets}");
    (rulers, flags)
}

/// The rulers tell the classes of [`MIX`] apart by their output lengths.
pub fn assert_parts_match(run: &Finished, rulers: &[Served; 2]) {
    let by_ruler = rulers
        .each_ref()
        .map(|ruler| truth(ruler)["requests"].as_array().unwrap().clone());
    let assert_matches = |part: &Value, truly: &[Value]| {
        assert_eq!(part["requests"]["succeeded"], truly.len());
        for metric in ["ttft_ms", "e2e_ms"] {
            let times_ms = truly
                .iter()
                .map(|request| request[metric].as_f64().unwrap());
            let true_ms = times_ms.sum::<f64>() / truly.len() as f64;
            let reported_ms = part["metrics"][metric]["mean"].as_f64().unwrap();
            println!(
                "{} {} {metric}: {reported_ms:.3} reported, {true_ms:.3} true",
                part["name"], part["url"]
            );
            assert_within(reported_ms - true_ms, -1.0..=15.0);
        }
    };
    let stage = run.stage(0);
    for (target, truly) in by_ruler.iter().enumerate() {
        assert_matches(&stage["targets"][target], truly);
    }
    for (class, (tokens, count)) in [(4, 150), (12, 50), (8, 50)].into_iter().enumerate() {
        let mut truly = by_ruler.concat();
        truly.retain(|request| request["asked"] == tokens);
        assert_eq!(truly.len(), count);
        assert_matches(&stage["classes"][class], &truly);
    }
    run.says(&format!("{} is slower", rulers[1].url));
}

#[test]
#[ignore = "needs the ruler; .ci/run runs it"]
fn each_class_and_each_target_has_the_rulers_own_counts_and_latencies() {
    let (rulers, flags) = two_rulers();
    let run = scenario("profile = 'constant'", MIX, &flags).exits(0);
    assert_parts_match(&run, &rulers);
}

/// `rows` are each one's time in seconds, prompt tokens and output tokens, read here by other means.
fn assert_replays(file: &str, time_scale: f64, rows: Vec<(f64, u64, u64)>) {
    let ruler = ruler("--ttft-ms 5 --itl-ms 1");
    loadcell(&format!(
        "run replay --data {file} --time-scale {time_scale} --no-probe --target {}",
        ruler.url
    ))
    .exits(0);
    let truth = truth(&ruler);
    let arrival = |request: &Value| {
        (
            request["arrived_ms"].as_f64().unwrap(),
            request["body_words"].as_u64().unwrap(),
            request["sent"].as_u64().unwrap(),
        )
    };
    let mut arrivals: Vec<_> = truth["requests"]
        .as_array()
        .unwrap()
        .iter()
        .map(arrival)
        .collect();
    let tokens = |rows: &[(f64, u64, u64)]| {
        let mut tokens: Vec<_> = rows.iter().map(|row| (row.1, row.2)).collect();
        tokens.sort_unstable();
        tokens
    };
    assert!(
        tokens(&arrivals) == tokens(&rows),
        "{} rows arrived, of {}",
        arrivals.len(),
        rows.len()
    );

    // Rows of one time are judged by the first of them to arrive.
    arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
    let firsts = (0..rows.len()).filter(|&place| place == 0 || rows[place].0 > rows[place - 1].0);
    let offsets_ms: Vec<_> = firsts
        .map(|place| arrivals[place].0 - (rows[place].0 - rows[0].0) * time_scale * 1000.0)
        .collect();
    let median = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let start_ms = median(offsets_ms.clone());
    let error_ms = median(
        offsets_ms
            .iter()
            .map(|offset_ms| (offset_ms - start_ms).abs())
            .collect(),
    );
    println!(
        "{} rows, with a median arrival error of {error_ms:.3} ms, and {start_ms:.3} ms off at the first",
        rows.len()
    );
    assert!(error_ms < 5.0);
}

#[test]
#[ignore = "needs the ruler and the public traces; .ci/run runs it"]
fn the_azure_trace_arrives_whole_and_on_time() {
    let file = format!("{}/azure-code-2023.csv", from_ci("PUBLIC_DATA"));
    let row = |line: &str| {
        let cells: Vec<f64> = line[11..]
            .split([':', ','])
            .map(|cell| cell.trim().parse().unwrap())
            .collect();
        (
            cells[0] * 3600.0 + cells[1] * 60.0 + cells[2],
            cells[3] as u64,
            cells[4] as u64,
        )
    };
    assert_replays(
        &file,
        0.01,
        std::fs::read_to_string(&file)
            .unwrap()
            .lines()
            .skip(1)
            .map(row)
            .collect(),
    );
}

#[test]
#[ignore = "needs the ruler and the public traces; .ci/run runs it"]
fn the_mooncake_trace_arrives_whole_and_on_time() {
    let file = format!(
        "{}/mooncake-conversation-2000.jsonl",
        from_ci("PUBLIC_DATA")
    );
    let row = |line: &str| {
        let row: Value = serde_json::from_str(line).unwrap();
        let count = |name: &str| row[name].as_u64().unwrap();
        (
            count("timestamp") as f64 / 1000.0,
            count("input_length"),
            count("output_length"),
        )
    };
    assert_replays(
        &file,
        0.05,
        std::fs::read_to_string(&file)
            .unwrap()
            .lines()
            .map(row)
            .collect(),
    );
}
