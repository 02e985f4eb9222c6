//! Teams' limits, retention, renaming and deleting.

use serde_json::json;

use super::client::{Service, brief, column, endless, good_server, published, with};
use crate::plugins::component;

#[test]
fn a_team_is_held_to_its_limits_and_the_others_are_not() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    let limits = json!({ "max_queued": 2, "max_disk_mib": 1 });
    service.admin.patch("/teams/2", limits).json(200);
    let large = team.create(published("large"));
    let running = team.create(endless("running"));
    assert!(
        team.post("/benchmarks", published("third"))
            .text(429)
            .contains("2 unfinished")
    );
    team.when_measuring(&running);

    let upload = |name: &str, kib: usize| {
        team.send(
            "PUT",
            &format!("{large}/files/{name}"),
            vec![b'\n'; kib << 10],
        )
    };
    upload("requests.jsonl", 600).text(204);
    assert!(
        upload("telemetry.jsonl", 600)
            .text(507)
            .contains("limit on disk")
    );
    assert!(service.admin.items("/teams")[1]["disk_bytes"].as_u64() >= Some(600 << 10));
    service
        .admin
        .when_in(&service.admin.create(published("of the admin")), "pending");

    service
        .admin
        .patch("/teams/2", json!({ "max_disk_mib": 0 }))
        .json(200);
    let stopped = team.when_in(&running, "stopped");
    assert!(
        stopped["message"]
            .as_str()
            .unwrap()
            .contains("limit on disk")
    );
    assert!(stopped["summary"]["succeeded"].as_u64() > Some(0));
    team.post("/benchmarks", brief("more")).text(507);
    team.delete(&large).text(204);
    service
        .admin
        .patch("/teams/2", json!({ "max_disk_mib": 1 }))
        .json(200);
    team.when_in(&team.create(brief("more")), "completed");
}

#[test]
fn retention_spares_baselines_and_what_is_recent_or_unfinished_or_another_teams() {
    let (service, team) = Service::with_target(&good_server().url, "");
    for name in ["old", "baseline", "recent"] {
        team.set_state(&team.create(published(name)), "completed")
            .json(200);
    }
    team.create(published("unfinished"));
    let admin = &service.admin;
    admin
        .set_state(&admin.create(published("old too")), "completed")
        .json(200);
    team.post("/series", json!({ "name": "s", "baseline_id": 2 }))
        .json(201);
    service.edit_database("UPDATE benchmarks SET body = json_set(body, '$.ended_at', '2020-01-01T00:00:00.000Z') WHERE id IN (1, 2, 5)");

    for ambiguous in ["6m", "6 M", "90", "0d"] {
        admin
            .patch("/teams/2", json!({ "keep_for": ambiguous }))
            .refuses(422, "keep_for", "90d");
    }
    admin
        .patch("/teams/2", json!({ "keep_for": "90d" }))
        .json(200);
    assert_eq!(
        admin.names(""),
        json!(["old too", "unfinished", "recent", "baseline"])
    );
    assert!(!service.path("benchmarks/1").exists());
    let entry = &admin.items("/audit?team=a")[0];
    assert_eq!(
        json!([entry["action"], entry["name"], entry["token_id"]]),
        json!(["DELETE /benchmarks/1", "old", null])
    );
}

#[test]
fn a_renamed_team_keeps_all_it_has_and_a_deleted_one_leaves_only_its_results() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    let admin = &service.admin;
    team.send(
        "POST",
        "/plugins?name=own",
        component("plugins/bundle/synchronous.wasm"),
    )
    .json(201);
    let spec = |name: &str| {
        with(
            brief(name),
            json!({ "profile": "a/own", "request_rate": null }),
        )
    };
    team.when_in(&team.create(spec("run")), "completed");
    team.post("/series", json!({ "name": "s", "baseline_id": 1 }))
        .json(201);
    team.post(
        "/schedules",
        json!({ "when": "0 0 29 2 *", "benchmark": spec("night") }),
    )
    .json(201);
    admin
        .post(
            "/webhooks",
            json!({ "name": "w", "url": server.url, "teams": ["a"] }),
        )
        .json(201);

    admin
        .patch("/teams/2", json!({ "name": "admin" }))
        .refuses(409, "name", "taken");
    admin
        .patch("/teams/1", json!({ "name": "root" }))
        .refuses(422, "name", "keeps its name");
    admin.patch("/teams/2", json!({ "name": "b, c" })).json(200);
    let run = &team.items("/benchmarks")[0];
    assert_eq!(
        json!([run["team"], run["profile"]]),
        json!(["b, c", "b, c/own"])
    );
    assert_eq!(
        team.items("/schedules")[0]["benchmark"]["profile"],
        "b, c/own"
    );
    assert_eq!(
        column(&team.get("/series/1/history").json(200)["points"], "id"),
        json!([1])
    );
    let again = team.create(with(
        endless("again"),
        json!({ "profile": "own", "request_rate": null }),
    ));
    let newcomer = service.team("a");
    assert_eq!(
        json!([newcomer.names(""), newcomer.items("/targets")]),
        json!([[], []])
    );

    admin.delete("/teams/1").text(409);
    assert!(admin.delete("/teams/2").text(409).contains("unfinished"));
    team.delete(&again).text(204);
    admin.delete("/teams/2").text(204);
    team.get("/me").text(401);
    assert_eq!(admin.names(""), json!(["run (#1 of b, c)"]));
    assert_eq!(
        json!([
            admin.items("/series"),
            admin.items("/schedules"),
            admin.items("/targets")[0]["teams"],
            admin.items("/webhooks")[0]["teams"]
        ]),
        json!([[], [], [], []])
    );
    assert!(!service.path("plugins/1").exists());
}
