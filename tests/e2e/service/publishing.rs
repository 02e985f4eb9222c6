//! Runs that are carried out elsewhere.

use serde_json::json;

use super::client::{Service, User, brief, good_server};
use crate::harness::{Invocation, assert_within, loadcell, wait_until};
use crate::mock::Mock;

pub fn publishing(user: &User, words: &str) -> Invocation {
    loadcell(&format!("{words} --publish http://{}", user.address))
        .env("LOADCELL_TOKEN", &user.token)
}

pub fn run_on(server: &Mock, flags: &str) -> String {
    format!(
        "run constant --rate 20 --prompt-tokens 8 --output-tokens 2 --target {} {flags}",
        server.url
    )
}

#[test]
fn a_run_reports_its_log_and_results_and_can_be_run_again_there() {
    let server = good_server();
    let (_service, team) = Service::with_target(&server.url, "");
    let words = run_on(
        &server,
        "--max-requests 5 --publish-name nightly --publish-target t",
    );
    let local = publishing(&team, &words).exits(0);
    local.says("/#/benchmarks/1");
    let there = team.get("/benchmarks/1").json(200);
    assert_eq!(
        (&there["metrics"], &there["state"]),
        (&local.report, &json!("completed"))
    );
    assert_eq!(
        json!([
            there["profile"],
            there["dataset_input_tokens"],
            there["summary"]["succeeded"]
        ]),
        json!(["constant", 8, 5])
    );
    assert!(
        team.get("/benchmarks/1/logs")
            .text(200)
            .contains("5 ok, 0 failed")
    );
    assert!(
        team.get("/benchmarks/1/files/report.html")
            .text(200)
            .contains("Percentiles")
    );
    assert_eq!(
        team.get("/benchmarks/1/files/requests.jsonl")
            .text(200)
            .lines()
            .count(),
        5
    );
    assert!(!local.report.to_string().contains(&team.token));

    team.send(
        "POST",
        "/benchmarks/import",
        team.post("/benchmarks/export", json!({ "ids": [1] }))
            .text(200),
    )
    .json(201);
    assert_eq!(
        team.when_in("/benchmarks/2", "completed")["summary"]["succeeded"],
        5
    );
    publishing(&team, &words).exits(0);
    assert_eq!(
        team.names(""),
        json!(["nightly (3)", "nightly (2)", "nightly"])
    );
    team.post("/benchmarks/1/metrics", json!({ "schema": 1 }))
        .refuses(422, "stages", "list");
    team.send("PUT", "/benchmarks/1/files/report.html", "<script>")
        .refuses(422, "name", "requests.jsonl");
}

#[test]
fn a_list_shows_when_a_run_is_not_what_it_seems() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    service
        .admin
        .patch(
            "/targets/1",
            json!({ "machines": [{ "name": "n", "gpus": [{ "name": "H100" }] }] }),
        )
        .json(200);
    let flags = "--max-requests 5 --publish-target t";
    publishing(
        &team,
        &run_on(&server, &format!("{flags} --require e2e.p50<1us")),
    )
    .exits(1);
    publishing(
        &team,
        &run_on(&server, &format!("{flags} --dry-run --model mock")),
    )
    .exits(0)
    .says("under no target");
    publishing(&team, &run_on(&server, &format!("{flags} --model other")))
        .exits(0)
        .says("under no target");
    let runs = [1, 2, 3].map(|id| team.get(&format!("/benchmarks/{id}")).json(200));
    assert_eq!(
        json!(
            runs.each_ref()
                .map(|run| [&run["target"], &run["gpu_summary"]])
        ),
        json!([["t", "1x H100"], [null, null], [null, null]])
    );
    assert_eq!(
        [
            &runs[0]["summary"]["warnings"][0],
            &runs[1]["summary"]["warnings"][0]
        ],
        ["requirement-not-met", "simulated"]
    );
    assert_eq!(
        json!([runs[0]["request_rate"], runs[0]["total_requests"]]),
        json!([20.0, 5])
    );
}

#[test]
fn a_published_run_holds_its_target_outlasts_a_restart_and_can_be_stopped() {
    let server = good_server();
    let (mut service, team) = Service::with_target(&server.url, "");
    let invocation = publishing(
        &team,
        &run_on(&server, "--max-duration 10m --publish-target t"),
    );
    let running = std::thread::spawn(|| invocation.exits(130));
    wait_until(|| team.names("state=running") != json!([]));
    let behind = team.create(brief("behind"));
    team.when_in(&behind, "queued");
    service.kill();
    service.start_again();
    let earlier = team.when_measuring("/benchmarks/1");
    team.when("/benchmarks/1", |run| run["message"] != earlier["message"]);
    team.stop("/benchmarks/1").json(200);

    let local = running.join().unwrap();
    let there = team.get("/benchmarks/1").json(200);
    assert_eq!(
        (&there["state"], &there["metrics"]),
        (
            &json!("stopped"),
            &local.says("stopped at the service").report
        )
    );
    team.when_in(&behind, "completed");
}

#[test]
fn a_service_that_is_down_or_refuses_costs_nothing_and_gets_the_run_later() {
    let server = good_server();
    let (mut service, team) = Service::with_target(&server.url, "");
    let words = run_on(&server, "--max-requests 5");
    publishing(
        &User {
            token: String::new(),
            ..team.clone()
        },
        &words,
    )
    .exits(2)
    .says("set LOADCELL_TOKEN");
    publishing(
        &User {
            token: "lc_wrong".into(),
            ..team.clone()
        },
        &words,
    )
    .exits(0)
    .says("401")
    .says("not published");
    service.kill();
    let local = publishing(&team, &words).exits(0);
    assert_eq!(
        local
            .says("`loadcell publish out URL` sends them")
            .column("/requests/succeeded"),
        json!([5])
    );

    let later = format!("publish out {} --name late", service.url());
    let local = local
        .then(&later)
        .env("LOADCELL_TOKEN", &team.token)
        .exits(1);
    service.start_again();
    let local = local
        .then(&later)
        .env("LOADCELL_TOKEN", &team.token)
        .exits(0);
    assert_eq!(
        (
            team.names("state=completed"),
            &team.get("/benchmarks/1").json(200)["metrics"]
        ),
        (json!(["late"]), &local.report)
    );
}

#[test]
fn each_case_of_a_suite_is_a_benchmark() {
    let server = good_server();
    let (_service, team) = Service::with_target(&server.url, "");
    let case = |bound: &str| {
        format!(
            "category = 'perf'\nthresholds = ['e2e.p50<{bound}']\n{}",
            crate::suites::SMALL_LOAD
        )
    };
    let suite = publishing(
        &team,
        &format!("suite s --out results --target {}", server.url),
    );
    suite
        .file("s/good.toml", case("1m"))
        .file("s/slow.toml", case("1us"))
        .file("s/typo.toml", "x")
        .exits(1);
    let [good, slow, typo] = ["good", "slow", "typo"]
        .map(|id| team.get(&format!("/benchmarks?search={id}")).json(200)["items"][0].clone());
    assert_eq!(
        json!([good["state"], slow["state"], typo["state"]]),
        json!(["completed", "error", "error"])
    );
    assert!(
        slow["message"].as_str().unwrap().contains("does not hold")
            && slow["summary"]["succeeded"].as_u64() > Some(0)
    );
    assert!(
        team.get(&format!("/benchmarks/{}/logs", good["id"]))
            .text(200)
            .contains("0 failed")
    );
}

#[test]
fn a_searchs_summary_is_of_its_answer() {
    let service = Service::start("");
    let search = |slo: &str| {
        let words = format!(
            "run goodput --slo {slo} --max-streams 32 --output-tokens 8 --target sim:slots=8 --dry-run"
        );
        publishing(&service.admin, &words).exits(0)
    };
    let best = search("ttft=150ms").report["conclusion"]["best_streams"].clone();
    search("ttft=1us");
    let [none, found] =
        [0, 1].map(|place| service.admin.items("/benchmarks")[place]["summary"].clone());
    assert_within(best.clone(), 2.0..=31.0);
    assert_eq!(found["answer"], format!("{best} streams"));
    assert_eq!(found["stage"], found["answer"]);
    assert_eq!(
        json!([none["answer"], none["ttft_p50_ms"]]),
        json!(["no load passed", null])
    );
}

#[test]
fn a_tuning_is_one_benchmark_with_its_ranking_and_its_best_search() {
    let service = Service::start("");
    let tuned = publishing(&service.admin, "tune case.toml --out out --rounds 1")
        .file("case.toml", crate::tuning::DRY_CASE)
        .exits(0);
    tuned.says("/#/benchmarks/1");
    let record = crate::tuning::record(tuned.folder.path());
    let there = service.admin.get("/benchmarks/1").json(200);
    assert_eq!(
        json!([there["profile"], there["state"], there["message"]]),
        json!(["tune", "completed", record["answer"]])
    );
    assert_eq!(
        there["metrics"]["conclusion"]["best_rate"],
        record["ranking"][0]["confirmed_rate"]
    );
    assert_eq!(
        service.admin.get("/benchmarks/1/files/tune.json").json(200),
        record
    );
}
