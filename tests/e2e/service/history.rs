//! Labels, series, verdicts and webhooks.

use serde_json::{Value, json};

use super::client::{Service, User, brief, column, good_server, published, with};
use super::publishing::publishing;
use crate::harness::{Invocation, wait_until};
use crate::mock::{Mock, Reply};

fn nightly(team: &User, step_ms: f64, flags: &str) -> Invocation {
    let load = "concurrent --streams 2,4 --max-requests 100 --output-tokens 8 --dry-run";
    let words =
        format!("run {load} --target sim:decode-step={step_ms}ms --label job=nightly {flags}");
    publishing(team, &words)
}

fn add_series(team: &User, fields: Value) -> Value {
    let series = json!({ "name": "nightly", "filter": { "labels": { "job": "nightly" } } });
    team.post("/series", with(series, fields)).json(201)
}

#[test]
fn labels_reach_the_report_and_the_export_and_filter_the_list() {
    let server = good_server();
    let (_service, team) = Service::with_target(&server.url, "");
    let labels = json!({ "commit": "1a2b", "gpu": "H100, SXM" });
    let path = team.create(with(brief("labelled"), json!({ "labels": labels })));
    team.create(with(
        published("other"),
        json!({ "labels": { "commit": "1a2b" } }),
    ));
    assert_eq!(
        team.when_in(&path, "completed")["metrics"]["labels"],
        labels
    );
    assert!(
        team.post("/benchmarks/export", json!({ "ids": [1] }))
            .text(200)
            .contains("commit: 1a2b")
    );
    assert_eq!(
        team.names("label=commit=1A2B"),
        json!(["other", "labelled"])
    );
    assert_eq!(
        team.names("label=commit=1a2b&label=gpu%3Dh100,+sxm&model_name=MOCK"),
        json!(["labelled"])
    );

    team.patch(&path, json!({ "labels": { "commit": "9f" } }))
        .json(200);
    assert_eq!(team.names("label=commit=1a2b"), json!(["other"]));
    team.patch(&path, json!({ "labels": { "a b": "" } }))
        .refuses(422, "labels.a b", "letters");
    team.get("/benchmarks?label=commit")
        .refuses(422, "label", "KEY=VALUE");
}

#[test]
fn a_publisher_can_wait_for_the_verdict_and_exits_by_it() {
    let service = Service::start("");
    let team = service.team("a");
    nightly(&team, 5.0, "--publish-wait")
        .exits(1)
        .says("no series with a baseline and gates");
    add_series(&team, json!({ "baseline_id": 1, "gates": ["e2e.p50>5%"] }));
    nightly(&team, 5.0, "--publish-wait")
        .exits(0)
        .says("PASS: in the series nightly, against #1");
    let slower = nightly(&team, 7.0, "--publish-wait").exits(1);
    slower
        .says("FAIL: in the series nightly")
        .says("2 of 2 checks failed");
    slower
        .then(&format!("publish out {} --wait", service.url()))
        .env("LOADCELL_TOKEN", &team.token)
        .exits(1)
        .says("FAIL");
    nightly(&team, 5.0, "--publish-wait --streams 3")
        .exits(1)
        .says("it cannot be compared");
    nightly(&service.team("b"), 5.0, "--publish-wait")
        .exits(1)
        .says("no series");

    let verdicts = || {
        for id in 1..=5 {
            team.verdicts(&format!("/benchmarks/{id}"));
        }
        column(
            &team.get("/series/1/history").json(200)["points"],
            "verdict",
        )
    };
    assert_eq!(verdicts(), json!([null, "PASS", "FAIL", "FAIL", "FAIL"]));
    // A new baseline judges the later runs again, and leaves the earlier verdicts as they were.
    team.patch("/series/1", json!({ "baseline_id": 3 }))
        .json(200);
    assert_eq!(verdicts(), json!([null, "PASS", null, "PASS", "FAIL"]));
    assert!(
        team.delete("/benchmarks/3")
            .text(409)
            .contains("baseline of the series `nightly`")
    );
}

#[test]
fn a_verdict_rests_on_like_work_on_a_later_run_and_on_the_filter_of_today() {
    let service = Service::start("");
    let team = service.team("a");
    nightly(&team, 7.0, "").exits(0);
    nightly(&team, 5.0, "").exits(0);
    add_series(
        &team,
        json!({ "baseline_id": 2, "gates": ["e2e.p50>5%"], "strict": true }),
    );
    nightly(
        &team,
        5.0,
        "--publish-wait --prompt-tokens 8 --require e2e.p50<1ms",
    )
    .exits(1)
    .says("FAIL: in the series nightly")
    .says("other work than the baseline");
    let verdict = |id: u32| team.verdicts(&format!("/benchmarks/{id}"))["verdict"].clone();
    team.patch("/benchmarks/1", json!({ "name": "renamed" }))
        .json(200);
    assert_eq!(json!([verdict(1), verdict(3)]), json!([null, "FAIL"]));
    team.patch(
        "/series/1",
        json!({ "filter": { "labels": { "job": "weekly" } } }),
    )
    .json(200);
    assert_eq!(verdict(3), Value::Null);
}

#[test]
fn a_slow_run_that_is_published_twice_is_no_change() {
    let service = Service::start("");
    let team = service.team("a");
    add_series(&team, json!({}));
    for step_ms in [5.0, 5.01, 5.02, 5.03] {
        nightly(&team, step_ms, "").exits(0);
    }
    nightly(&team, 7.0, "")
        .exits(0)
        .then(&format!("publish out {}", service.url()))
        .env("LOADCELL_TOKEN", &team.token)
        .exits(0);
    team.verdicts("/benchmarks/6");
    let points = &team.get("/series/1/history").json(200)["points"];
    assert_eq!(column(points, "changes"), json!([[], [], [], [], [], []]));
}

#[test]
fn a_history_is_in_pages_and_marks_a_change_on_any_of_them() {
    let service = Service::start("");
    let team = service.team("a");
    add_series(&team, json!({}));
    for step_ms in [5.0, 5.01, 5.0, 5.02, 7.0, 7.01, 7.0] {
        nightly(&team, step_ms, "").exits(0);
    }
    team.verdicts("/benchmarks/7");
    let page = |query: &str| team.get(&format!("/series/1/history?{query}")).json(200);
    let newest = page("perPage=3");
    assert_eq!(
        json!([newest["load"], newest["loads"], newest["has_older"]]),
        json!(["4 streams", ["2 streams", "4 streams"], true])
    );
    assert_eq!(column(&newest["points"], "previous_id"), json!([4, 5, 6]));
    let changes = &newest["points"][0]["changes"];
    assert!(
        column(changes, "figure")
            .as_array()
            .unwrap()
            .contains(&json!("e2e.p50")),
        "{newest}"
    );
    assert_eq!(changes[0]["is_worse"], true);
    let older = page("perPage=3&page=2&load=2+streams");
    assert_eq!(column(&older["points"], "id"), json!([2, 3, 4]));
    assert_eq!(column(&older["points"], "changes"), json!([[], [], []]));
    assert_eq!(page("page=4000000000")["points"], json!([]));
}

#[test]
fn a_series_is_refused_by_its_field() {
    let (service, team) = Service::with_target(&good_server().url, "");
    let other = service.team("b");
    team.create(published("unfinished"));
    for (user, fields, field, words) in [
        (
            &team,
            json!({ "gates": ["speed>5%"] }),
            "gates",
            "cannot be compared",
        ),
        (
            &team,
            json!({ "baseline_id": 1 }),
            "baseline_id",
            "has completed",
        ),
        (
            &other,
            json!({ "baseline_id": 1 }),
            "baseline_id",
            "no such benchmark",
        ),
        (&other, json!({ "team": "a" }), "team", "only an admin"),
        (
            &team,
            json!({ "filter": { "state": "error" } }),
            "filter.state",
            "unknown field",
        ),
    ] {
        user.post("/series", with(json!({ "name": "s" }), fields))
            .refuses(422, field, words);
    }
    add_series(&service.admin, json!({ "team": "a" }));
    team.post("/series", json!({ "name": "nightly" }))
        .refuses(409, "name", "choose another");
}

#[test]
fn a_webhook_hears_once_of_each_failure_of_its_teams_even_if_it_was_down() {
    let hook = Mock::new(|request| Reply::whole(if request.index == 0 { 500 } else { 200 }, "{}"));
    let mut service = Service::start("");
    let team = service.team("a");
    let url = format!("{}/secret-path", hook.url);
    let webhook = json!({ "name": "chat", "url": url, "secret": "signing-secret", "teams": ["a"] });
    service.admin.post("/webhooks", webhook).json(201);
    let fail = |user: &User, name: &str| {
        let path = user.create(json!({ "name": name, "publisher": { "host": "h" } }));
        user.set_state(&path, "error").json(200);
    };
    nightly(&team, 5.0, "").exits(0);
    add_series(&team, json!({ "baseline_id": 1, "gates": ["e2e.p50>5%"] }));
    fail(&service.team("b"), "of another team");
    fail(&team, "<!channel>");
    wait_until(|| service.admin.items("/webhooks")[0]["last_error"].is_string());
    service.kill();
    service.start_again_with("--public-url https://bench.example.com/");
    wait_until(|| hook.posts().len() == 2);

    nightly(&team, 5.0, "--publish-wait").exits(0);
    nightly(&team, 7.0, "--publish-wait").exits(1);
    team.patch("/series/1", json!({ "strict": true })).json(200);
    team.verdicts("/benchmarks/5");
    wait_until(|| {
        service
            .admin
            .get("/metrics")
            .text(200)
            .contains("waiting_alerts 0")
    });
    let posts = hook.posts();
    let messages: Value = posts.iter().map(|post| post.body.clone()).collect();
    assert_eq!(
        column(&messages, "event"),
        json!(["run-failed", "run-failed", "gate-failed"])
    );
    assert!(
        messages[1]["text"]
            .as_str()
            .unwrap()
            .contains("&lt;!channel&gt;")
    );
    assert_eq!(
        messages[2]["benchmark"]["url"],
        "https://bench.example.com/#/benchmarks/5"
    );

    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"signing-secret");
    let signature = ring::hmac::sign(&key, messages[2].to_string().as_bytes());
    let header = format!(
        "x-loadcell-signature: sha256={}",
        loadcell_core::text::hex(signature.as_ref())
    );
    assert!(posts[2].head.contains(&header), "{}", posts[2].head);
    let known = service.database_text() + &service.admin.get("/webhooks").text(200);
    assert!(!known.contains("secret-path") && !known.contains("signing-secret"));
}
