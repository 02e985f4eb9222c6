//! What outlives the service.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::client::{Service, User, brief, endless, good_server, with};
use crate::harness::{BINARY, Served, loadcell, project, wait_until};

/// It holds the log's lock for as long as it lives.
fn wait_for_the_child(service: &Service) {
    wait_until(|| {
        std::fs::File::open(service.path("benchmarks/1/log"))
            .unwrap()
            .try_lock()
            .is_ok()
    });
}

#[test]
fn after_a_hard_kill_the_load_stops_and_then_everything_goes_on() {
    let server = good_server();
    let (mut service, team) = Service::with_target(&server.url, "");
    let stages = json!({
        "request_rate": null, "total_requests": null, "profile": "constant", "parameters": { "rate": [100, 20] },
        "scenario": { "max-requests": [5, 100] },
    });
    let [long, queued] =
        [with(brief("long"), stages), brief("queued")].map(|spec| team.create(spec));
    team.when(&long, |run| {
        run["message"]
            .as_str()
            .is_some_and(|text| text.starts_with("[2/2]"))
    });
    let first_stage = team.get(&long).json(200)["metrics"]["stages"][0].clone();
    team.patch(&queued, json!({ "description": "said last" }))
        .json(200);
    service.kill();

    wait_for_the_child(&service);
    std::thread::sleep(Duration::from_millis(200));
    assert!(server.posts().len() < 100, "{}", server.posts().len());

    service.start_again();
    let [resumed, after] = [long, queued].map(|path| team.when_in(&path, "completed"));
    let report = &resumed["metrics"];
    assert_eq!(
        json!([
            resumed["restarts"],
            report["resumes"][0]["from_stage"],
            report["stages"][1]["requests"]["succeeded"]
        ]),
        json!([1, 1, 100])
    );
    assert_eq!(
        (&report["stages"][0], &after["description"]),
        (&first_stage, &json!("said last"))
    );
}

#[test]
fn a_run_that_cannot_be_resumed_still_shows_what_it_measured() {
    let server = Served::start(BINARY, "sim");
    let (mut service, team) = Service::with_target(&server.url, "");
    service
        .admin
        .patch("/targets/1", json!({ "model": "loadcell-sim" }))
        .json(200);
    let path = team.create(endless("long"));
    team.when_measuring(&path);
    service.kill();
    wait_for_the_child(&service);
    drop(server);
    service.start_again();
    let run = team.when_in(&path, "error");
    let lines = team.get(&format!("{path}/files/requests.jsonl")).text(200);
    assert!(
        run["message"]
            .as_str()
            .unwrap()
            .contains("the target's `url`")
            && run["summary"]["succeeded"].as_u64() > Some(0),
        "{run}"
    );
    assert_eq!(
        run["metrics"]["stages"][0]["requests"]["sent"],
        lines.lines().count()
    );
}

#[test]
fn a_run_that_the_service_keeps_dying_under_ends_as_an_error() {
    let server = good_server();
    let (mut service, team) = Service::with_target(&server.url, "");
    let path = team.create(endless("long"));
    for restarts in 0..4 {
        team.when(&path, |run| {
            run["state"] == "running" && run["restarts"] == restarts
        });
        service.kill();
        service.start_again();
    }
    assert!(
        team.when_in(&path, "error")["message"]
            .as_str()
            .unwrap()
            .contains("restarted under it")
    );
}

/// A copy of a data folder as a release left it. These are never made anew.
fn released(name: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let source = project().join("tests/released").join(name);
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(source)
            .arg(folder.path().join("data"))
            .status()
            .unwrap()
            .success()
    );
    folder
}

#[test]
fn the_data_folder_of_schema_1_opens_whole() {
    let service = Service::start_in(released("service-1"), "--new-admin-token");
    let team = User {
        token: "lc_837894f193dcedf052f23edd0f175c3f92a99d9941ec2cbb".into(),
        ..service.admin.clone()
    };
    assert_eq!(
        team.names("search=run&sort_by=name"),
        json!(["a published run", "a run"])
    );
    let run = team.get("/benchmarks/1").json(200);
    assert_eq!(
        json!([
            run["state"],
            run["gpu_summary"],
            run["summary"]["succeeded"],
            run["scenario"],
            run["metrics"]["status"]
        ]),
        json!(["completed", "2x H100 80GB", 5, { "slo": "ttft=1s" }, "completed"])
    );
    assert!(
        team.get("/benchmarks/1/files/report.html")
            .text(200)
            .contains("Percentiles")
    );
    assert!(team.get("/benchmarks/1/logs").text(200).contains("5 ok"));

    assert_eq!(team.get("/targets/1").json(200)["other_models"], json!([]));
    assert!(!service.database_text().contains("a-stored-key"));

    // Its runs join a history, and nothing else about them changes.
    team.verdicts("/benchmarks/1");
    team.verdicts("/benchmarks/2");
    assert_eq!(team.get("/benchmarks/1").json(200), run);
    team.post(
        "/series",
        json!({ "name": "all", "filter": { "profile": "constant" } }),
    )
    .json(201);
    let history = team.get("/series/1/history").json(200);
    assert_eq!(
        history["points"][0]["figures"][1]["value"]
            .as_f64()
            .map(f64::round),
        run["summary"]["ttft_p50_ms"].as_f64().map(f64::round)
    );

    let server = good_server();
    service
        .admin
        .patch(
            "/targets/1",
            json!({ "url": server.url, "model": crate::mock::MODEL }),
        )
        .json(200);
    let path = team.create(
        json!({ "name": "new", "target": "t", "profile": "own", "dataset_name": "prompts", "total_requests": 2 }),
    );
    assert_eq!(team.when_in(&path, "completed")["id"], 3);
    let last = server.posts().pop().unwrap();
    assert!(last.head.contains("bearer a-stored-key") && last.prompt().ends_with("Name a colour."));
}

#[test]
fn a_database_of_a_later_release_is_left_alone() {
    let folder = released("service-1");
    let data = folder.path().join("data");
    rusqlite::Connection::open(data.join("loadcell.db"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    loadcell(&format!(
        "serve --listen 127.0.0.1:0 --data {}",
        data.display()
    ))
    .exits(2)
    .says("a newer loadcell wrote");
}
