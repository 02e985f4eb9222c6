//! Benchmarks that are queued at set times.

use serde_json::{Value, json};

use super::client::{Service, User, brief, column, endless, good_server, with};
use crate::harness::wait_until;
use crate::mock::{Mock, Reply};

/// No test lasts until then.
const LEAP_DAY: &str = "0 0 29 2 *";

/// Gives the schedule once it has had its turn.
fn come_due(service: &Service, team: &User, day: u32) -> Value {
    let time = format!("2020-01-{day:02}T02:00:00.000Z");
    service.edit_database(&format!(
        "UPDATE schedules SET body = json_set(body, '$.next_at', '{time}')"
    ));
    wait_until(|| team.items("/schedules")[0]["next_at"] != time);
    team.items("/schedules")[0].take()
}

#[test]
fn a_schedule_queues_one_run_each_time_and_tells_of_any_that_it_cannot() {
    let server = good_server();
    let hook = Mock::always(Reply::whole(200, "{}"));
    let (service, team) = Service::with_target(&server.url, "");
    service
        .admin
        .post("/webhooks", json!({ "name": "chat", "url": hook.url }))
        .json(201);
    team.post(
        "/schedules",
        json!({ "when": LEAP_DAY, "benchmark": brief("night") }),
    )
    .json(201);
    assert_eq!(team.names(""), json!([]));

    assert_eq!(come_due(&service, &team, 1)["last_benchmark_id"], 1);
    team.when_in("/benchmarks/1", "completed");
    // This is what a crash between queueing and noting it leaves.
    come_due(&service, &team, 1);
    assert_eq!(
        team.names("label=schedule=night"),
        json!(["night 2020-01-01T02:00Z"])
    );

    team.patch("/schedules/1", json!({ "benchmark": endless("long") }))
        .json(200);
    come_due(&service, &team, 2);
    let skipped = come_due(&service, &team, 3);
    assert!(
        skipped["last_error"]
            .as_str()
            .unwrap()
            .contains("#2, has not ended")
    );
    wait_until(|| hook.posts().len() == 1);
    assert_eq!(hook.posts()[0].body["event"], "schedule-failed");

    let pause = |paused| {
        team.patch("/schedules/1", json!({ "paused": paused }))
            .json(200)
    };
    assert!(pause(true)["next_at"].is_null());
    assert!(
        pause(false)["next_at"]
            .as_str()
            .unwrap()
            .contains("-02-29T00:00")
    );
    team.delete("/schedules/1").text(204);
    assert_eq!(column(&team.items("/benchmarks"), "id"), json!([2, 1]));
}

#[test]
fn a_mistake_in_a_schedule_shows_at_once() {
    let server = good_server();
    let (_service, team) = Service::with_target(&server.url, "");
    let add = |when: &str, fields: Value| {
        team.post(
            "/schedules",
            json!({ "when": when, "benchmark": with(brief("n"), fields) }),
        )
    };
    add("every night", json!({})).refuses(422, "when", "nightly");
    add("nightly", json!({ "target": "u" })).refuses(422, "benchmark.target", "no target");
    add("nightly", json!({ "publisher": { "host": "h" } })).refuses(
        422,
        "benchmark.publisher",
        "drop",
    );
}
