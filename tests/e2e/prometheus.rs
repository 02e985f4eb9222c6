//! The page that `--serve-metrics` serves while a run goes on.

use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::harness::{Finished, free_address, from_ci, loadcell};
use crate::mock::{Mock, Reply};

fn value(page: &str, series: &str) -> Option<f64> {
    let line = page
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    line?.parse().ok()
}

/// The page during a third stage whose four requests hang, after two stages with one failure in all.
fn page_in_third_stage() -> (String, Finished) {
    let mock = Mock::new(|request| match request.index {
        3 => Reply::whole(500, "broken"),
        0..30 => Reply::good(request),
        _ => Reply::stream(),
    });
    let address = free_address();
    let words = format!(
        "run concurrent --streams 1,2,4 --max-requests 10,20,4 --output-tokens 3 --no-probe \
         --serve-metrics {address} --target {}",
        mock.url
    );
    let mut page = String::new();
    let run = loadcell(&words)
        .arg("--label", r#"note=a "b" \c"#)
        .signalled(Signal::SIGTERM, |_| {
            let url = format!("http://{address}/metrics");
            let scraped = Command::new("curl")
                .args(["--silent", "--noproxy", "*", &url])
                .output();
            page = String::from_utf8(scraped.unwrap().stdout).unwrap();
            page.contains(r#"stage="4 streams""#)
                && value(&page, "loadcell_requests_in_flight") == Some(4.0)
        });
    (page, run)
}

#[test]
fn counts_run_on_through_the_stages_and_agree_with_the_report() {
    let (page, run) = page_in_third_stage();
    let expected = [
        (r#"loadcell_requests_total{status="succeeded"}"#, 29.0),
        (r#"loadcell_requests_total{status="failed"}"#, 1.0),
        ("loadcell_output_tokens_total", 87.0),
        ("loadcell_itl_seconds_count", 58.0),
        (r#"loadcell_e2e_seconds_bucket{le="600"}"#, 29.0),
        (
            r#"loadcell_label_info{key="note",value="a \"b\" \\c"}"#,
            1.0,
        ),
    ];
    for (series, count) in expected {
        assert_eq!(value(&page, series), Some(count), "{series} in {page}");
    }

    let requests = run.requests();
    let successes = requests
        .iter()
        .filter(|request| request["status"] == "succeeded");
    let e2e_ms: f64 = successes
        .map(|request| request["e2e_ms"].as_f64().unwrap())
        .sum();
    let served_ms = 1000.0 * value(&page, "loadcell_e2e_seconds_sum").unwrap();
    assert!((served_ms - e2e_ms).abs() < 0.1, "{served_ms} {e2e_ms}");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault_in_the_page() {
    let (page, _) = page_in_third_stage();
    assert!(page.contains("loadcell_ttft_seconds_bucket"), "{page}");
    assert_promtool_takes(&page);
}

pub fn assert_promtool_takes(page: &str) {
    let mut promtool = Command::new(from_ci("PROMTOOL"))
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(page.as_bytes())
        .unwrap();
    assert!(promtool.wait().unwrap().success(), "{page}");
}

#[test]
fn an_address_that_is_taken_is_refused_before_any_load() {
    let mock = Mock::new(Reply::good);
    let taken = mock.url.trim_start_matches("http://");
    loadcell(&format!(
        "run --serve-metrics {taken} --target {}",
        mock.url
    ))
    .exits(2)
    .says("choose another with --serve-metrics");
    assert!(mock.posts().is_empty());
}
