//! The service on a real disk of 48 MiB, which only its own process has mounted.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::client::{Service, User, brief, good_server, published, with};
use crate::harness::{BINARY, wait_until};
use crate::mock::{MODEL, Mock};

fn on_a_small_disk(servers: &[Mock]) -> (Service, User) {
    let script = r#"mkdir data && mount -t tmpfs -o size=48m tmpfs data && exec "$0" "$@""#;
    let mut command = Command::new("/usr/bin/unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "/bin/sh",
        "-c",
        script,
        BINARY,
    ]);
    let service = Service::start_through(command, TempDir::new().unwrap(), "");
    let team = service.team("a");
    for (server, name) in servers.iter().zip(["t", "u", "v"]) {
        let target = json!({ "name": name, "url": server.url, "model": MODEL, "teams": ["a"] });
        service.admin.post("/targets", target).json(201);
    }
    wait_until(|| service.proc("cwd/data/ballast").exists());
    (service, team)
}

/// As another program might. Gives the file that fills it.
fn fill_the_disk(service: &Service) -> PathBuf {
    let path = service.proc("cwd/data/filler");
    let failure = io::copy(&mut io::repeat(1), &mut File::create(&path).unwrap()).unwrap_err();
    assert_eq!(failure.kind(), io::ErrorKind::StorageFull);
    path
}

#[test]
#[ignore = "needs to mount a file system; .ci/run runs it"]
fn no_upload_takes_the_reserve_and_the_admin_can_put_a_full_disk_right() {
    let (service, team) = on_a_small_disk(&[good_server()]);
    let path = team.create(published("large"));
    let upload = |name: &str, mib: usize| {
        team.send(
            "PUT",
            &format!("{path}/files/{name}"),
            vec![b'\n'; mib << 20],
        )
    };
    assert!(
        upload("requests.jsonl", 44)
            .text(507)
            .contains("disk is full")
    );
    upload("requests.jsonl", 24).text(204);
    upload("telemetry.jsonl", 16).text(507);
    assert_eq!(team.get("/health").json(200)["status"], "ok");

    fill_the_disk(&service);
    assert_eq!(team.get("/health").json(503)["status"], "disk-full");
    team.post("/benchmarks", brief("more")).text(507);
    service.admin.delete("/tokens/2").text(204);
    service.admin.delete(&path).text(204);
    assert_eq!(service.admin.get("/health").json(200)["status"], "ok");
}

#[test]
#[ignore = "needs to mount a file system; .ci/run runs it"]
fn running_and_queued_benchmarks_wait_for_a_disk_that_is_full_for_a_while() {
    let servers = [good_server(), good_server(), good_server()];
    let (service, team) = on_a_small_disk(&servers);
    // This holds them back until all nine are queued.
    let holders = ["t", "u", "v"].map(|target| {
        let path = team.create(with(published(target), json!({ "target": target })));
        team.set_state(&path, "running").json(200);
        path
    });
    let mut paths = Vec::new();
    for (number, target) in ["t", "u", "v"].repeat(3).into_iter().enumerate() {
        let requests = if number < 3 { 200 } else { 5 };
        let fields = json!({ "target": target, "request_rate": 40, "total_requests": requests });
        paths.push((
            team.create(with(brief(&number.to_string()), fields)),
            requests,
        ));
    }
    for holder in &holders[..2] {
        team.delete(holder).text(204);
    }
    team.when_measuring(&paths[0].0);
    // The third has only just begun when the disk fills.
    team.delete(&holders[2]).text(204);

    let filler = fill_the_disk(&service);
    std::thread::sleep(Duration::from_secs(8));
    assert_eq!(team.names("state=error"), json!([]));
    fs::remove_file(filler).unwrap();
    for (path, requests) in paths {
        let run = team.when_in(&path, "completed");
        let lines = team.get(&format!("{path}/files/requests.jsonl")).text(200);
        assert_eq!(
            json!([
                run["summary"]["succeeded"],
                lines.lines().count(),
                run["restarts"]
            ]),
            json!([requests, requests, 0])
        );
    }
}
