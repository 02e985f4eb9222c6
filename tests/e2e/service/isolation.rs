//! No team can hurt another. `full_disk` and `guards` have more of this.

use std::fs;

use serde_json::{Value, json};

use super::client::{Service, User, brief, endless, good_server, published, with};
use crate::mock::{MODEL, Mock, Reply};

fn peak_memory_mib(service: &Service) -> u64 {
    let status = fs::read_to_string(service.proc("status")).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM:"))
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        >> 10
}

/// The teams `a` and `b`, which share the target `t`.
fn two_teams(server: &Mock, flags: &str) -> (Service, User, User) {
    let (service, one) = Service::with_target(&server.url, flags);
    let other = service.team("b");
    service
        .admin
        .patch("/targets/1", json!({ "teams": ["a", "b"] }))
        .json(200);
    (service, one, other)
}

fn says(benchmark: &Value, words: &str) -> bool {
    benchmark["message"]
        .as_str()
        .is_some_and(|message| message.contains(words))
}

#[test]
fn a_report_that_swells_as_it_is_read_takes_none_of_the_services_memory() {
    let (service, team) = Service::with_target(&good_server().url, "");
    let path = team.create(published("swelling"));
    let before_mib = peak_memory_mib(&service);
    let report = |field: &str, item: &str, mib: usize| {
        let items = format!("{item},").repeat((mib << 20) / (item.len() + 1) - 100);
        format!(r#"{{"schema":1,"stages":[],"{field}":[{items}{item}]}}"#)
    };
    let post = |report: String| team.send("POST", &format!("{path}/metrics"), report);
    assert!(post(report("x", "0", 32)).text(413).contains("values"));
    assert!(
        post(report("stages", "{}            ", 8))
            .text(413)
            .contains("more memory")
    );
    post(report("x", "1234567", 4)).json(200);

    // The first release took such a file, so one may be there.
    fs::write(
        service.path("benchmarks/1/run/report.json"),
        report("x", "0", 4),
    )
    .unwrap();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert!(team.get(&path).text(200).ends_with("0,0]}}")));
        }
    });
    team.get(&format!("{path}/files/report.html")).text(413);
    team.stop(&path).json(200);
    let growth_mib = peak_memory_mib(&service) - before_mib;
    assert!(growth_mib < 64, "{growth_mib} MiB");
}

#[test]
fn a_published_run_holds_a_target_only_so_long_and_the_waiting_team_is_told_who_holds_it() {
    let server = good_server();
    let (_service, holder, waiter) = two_teams(&server, "--max-hold 6s");
    let holding = holder.create(published("holding"));
    holder.set_state(&holding, "running").json(200);
    let waiting = waiter.create(brief("waiting"));
    waiter.when(&waiting, |run| {
        says(run, "the team a holds with its published run #1")
    });

    waiter.when_in(&waiting, "completed");
    assert!(says(
        &holder.when_in(&holding, "stopped"),
        "#2 had waited 6s"
    ));
    holder.set_state(&holding, "running").text(409);

    let failed = holder.create(published("failed"));
    let pretence =
        json!({ "state": "error", "message": "Its publisher\nhas not reported for five minutes." });
    holder.patch(&format!("{failed}/state"), pretence).json(200);
    holder.set_state(&failed, "running").text(409);
}

#[test]
fn a_team_that_loses_a_target_loses_its_runs_on_it() {
    let server = good_server();
    let (service, loser, other) = two_teams(&server, "");
    let running = loser.create(endless("running"));
    loser.when_measuring(&running);
    let holding = loser.create(published("holding"));
    loser.set_state(&holding, "running").json(200);
    let queued = loser.create(brief("queued"));
    let waiting = other.create(brief("waiting"));
    service
        .admin
        .patch("/targets/1", json!({ "teams": ["b"] }))
        .json(200);
    other.when_in(&waiting, "completed");
    for path in [&running, &holding, &queued] {
        assert!(
            says(&loser.when_in(path, "stopped"), "no longer shared"),
            "{path}"
        );
    }
    loser.set_state(&holding, "running").text(409);
}

#[test]
fn two_targets_with_one_url_share_a_queue() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    let alias = json!({ "name": "alias", "url": format!("{}/v1/", server.url), "model": MODEL, "teams": ["a"] });
    service.admin.post("/targets", alias).json(201);
    let first = team.create(endless("first"));
    let second = team.create(with(brief("second"), json!({ "target": "alias" })));
    team.when_in(&second, "queued");
    team.stop(&first).json(200);
    team.when_in(&second, "completed");
}

#[test]
fn one_teams_watchers_leave_the_others_their_streams() {
    loadcell_net::backend::socket_budget();
    let service = Service::start("");
    let greedy = service.team("a");
    let watch = |user: &User| user.get("/benchmarks?watch=true");
    let watchers =
        std::iter::repeat_with(|| watch(&greedy)).take_while(|reply| reply.status == 200);
    let watchers: Vec<_> = watchers.take(3000).collect();
    assert_eq!(watchers.len(), 2050);
    assert_eq!(
        [
            watch(&service.admin).status,
            watch(&service.team("b")).status
        ],
        [200, 200]
    );
}

#[test]
fn a_key_that_the_server_echoes_is_in_no_kept_reply() {
    const KEY: &str = "sk-for-the-target";
    let server = Mock::new(|_| {
        let (start, end) = KEY.split_at(5);
        let call =
            json!([{ "index": 0, "id": "c", "function": { "name": "f", "arguments": KEY } }]);
        Reply::stream()
            .delta(0, json!({ "reasoning_content": KEY }))
            .delta(0, json!({ "content": format!("it is {start}") }))
            .delta(0, json!({ "content": end }))
            .delta(0, json!({ "tool_calls": call }))
            .finish(json!({ "prompt_tokens": 8, "completion_tokens": 4 }))
    });
    let (service, owner, neighbour) = two_teams(&server, "");
    service
        .admin
        .patch("/targets/1", json!({ "key": KEY }))
        .json(200);
    let fields = json!({ "dataset_output_tokens": 4, "scenario": { "keep-replies": true, "check": "json" } });
    let path = owner.create(with(brief("echoed"), fields));
    let run = owner.when_in(&path, "completed").to_string();
    let lines = neighbour
        .get(&format!("{path}/files/requests.jsonl"))
        .text(200);
    assert!(lines.contains("it is REDACTED"), "{lines}");
    assert!(!lines.contains(KEY) && !run.contains(KEY), "{lines}");
}

#[test]
fn no_answer_shows_the_data_folders_path_or_fails_on_files_that_are_gone() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    let path = team.create(brief("gone"));
    team.verdicts(&path);
    let mistaken = |scenario: Value| {
        let spec = with(brief("mistaken"), json!({ "scenario": scenario }));
        team.post("/benchmarks", spec).text(422)
    };
    let mut answers = vec![
        mistaken(json!({ "warmup": { "a": [1] }, "slo": "x" })),
        mistaken(json!({ "class": [{ "name": "a" }, { "name": "a" }], "max-duration": "x" })),
        team.send("POST", "/plugins", "no plugin").text(422),
        team.get(&format!("{path}/logs")).text(200),
        team.get(&path).text(200),
    ];
    fs::write(service.path("benchmarks/1/run/report.json"), "{").unwrap();
    answers.push(team.get(&format!("{path}/files/stages.csv")).text(422));
    assert!(team.get(&path).json(200)["metrics"].is_null());
    fs::remove_dir_all(service.path("benchmarks/1")).unwrap();
    answers.push(team.get(&format!("{path}/logs?follow=true")).text(404));
    answers.push(team.get("/benchmarks/compare?ids=1,1").text(422));
    assert_eq!(team.items(&format!("{path}/files")), json!([]));
    team.delete(&path).text(204);
    let folder = service.folder.path().to_str().unwrap();
    for answer in answers {
        assert!(!answer.contains(folder), "{answer}");
    }
}
