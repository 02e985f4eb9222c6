//! The web page, in real Chromium and over TLS. The steps are in `tests/browser`.

use std::path::Path;
use std::process::Command;

use super::client::Service;
use crate::harness::{BINARY, Served, from_ci, project};

fn in_chromium(script: &str) {
    let service = Service::start_with_tls();
    let certificate = service.folder.path().join("cert.pem");
    let server = Served::start(BINARY, "sim");
    let modules = Path::new(from_ci("GUEST_TOOLS").rsplit(':').next().unwrap()).join("..");
    let output = Command::new("node")
        .arg(project().join("tests/browser").join(script))
        .arg(format!("https://{}", service.admin.address))
        .args([&service.admin.token, &server.url, &from_ci("CHROMIUM")])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots"))
        .arg(BINARY)
        .current_dir(&service.folder)
        .env("NODE_PATH", modules)
        .env("NODE_EXTRA_CA_CERTS", &certificate)
        .env("SSL_CERT_FILE", &certificate)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
fn the_page_does_everything_from_signing_in_to_comparing() {
    in_chromium("flows.cjs");
}

#[test]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
fn a_series_shows_one_change_where_the_server_slowed_and_none_where_it_did_not() {
    in_chromium("history.cjs");
}

#[test]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
fn the_page_loses_no_work_and_shows_nothing_stale_without_saying_so() {
    in_chromium("mishaps.cjs");
}
