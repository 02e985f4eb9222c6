//! Benchmarks with classes, checks and users who give up.

use serde_json::{Value, json};

use super::client::{Service, User, brief, column, good_server, server_of, with};
use super::publishing::{publishing, run_on};
use crate::mock::{MODEL, Mock, Reply};
use crate::plugins::component;

fn mixed(name: &str, scenario: Value) -> Value {
    let fields = json!({ "total_requests": 16, "scenario": scenario });
    with(brief(name), fields)
}

fn completed(team: &User, spec: Value) -> Value {
    team.when_in(&team.create(spec), "completed")
}

/// One field of each entry in a list.
#[test]
fn each_class_has_its_model_data_and_objectives_and_its_line_in_the_summary() {
    let server = server_of(&[MODEL, "summary-lora"]);
    let (service, team) = Service::with_target(&server.url, "");
    let admin = &service.admin;
    let models = json!({ "other_models": ["summary-lora"], "key": "the-targets-key" });
    admin.patch("/targets/1", models).json(200);
    let upload = "/datasets?name=Questions&columns=prompt%3Dasked";
    admin.send("POST", upload, "asked\nWhy?\n").json(201);

    let classes = json!([
        "chat:share=3,prompt_tokens=12,slo=ttft=1us",
        { "name": "batch", "model": "summary-lora", "data": "questions", "slo": { "e2e": "1m" } },
    ]);
    let run = completed(&team, mixed("mixed", json!({ "class": classes })));
    let listed = &team.get("/benchmarks").json(200)["items"][0]["summary"]["classes"];
    assert_eq!(listed, &run["summary"]["classes"]);
    assert_eq!(column(listed, "name"), json!(["chat", "batch"]));
    assert_eq!(column(listed, "succeeded"), json!([12, 4]));
    assert_eq!(column(listed, "attainment"), json!([0.0, 1.0]));

    let posts = server.posts();
    for request in &posts[posts.len() - 16..] {
        let is_batch = request.prompt().ends_with("Why?");
        let model = if is_batch { "summary-lora" } else { MODEL };
        assert_eq!(request.body["model"], model);
        assert!(request.head.contains("bearer the-targets-key"));
    }

    let export = team.post("/benchmarks/export", json!({ "ids": [1] }));
    team.send("POST", "/benchmarks/import", export.text(200))
        .json(201);
    let again = team.when_in("/benchmarks/2", "completed");
    assert_eq!(again["metrics"]["classes"], run["metrics"]["classes"]);
}

#[test]
fn each_data_set_is_read_with_its_own_columns() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    let admin = &service.admin;
    let upload = "/datasets?name=Odd&columns=prompt%3Dasked";
    admin.send("POST", upload, "asked\nWhy?\n").json(201);
    let upload = "/datasets?name=Usual";
    admin.send("POST", upload, "prompt\nHow?\n").json(201);

    let classes = json!({ "class": ["odd", "usual:data=Usual", "own:prompt=When?"] });
    let fields = json!({ "dataset_name": "Odd", "dataset_input_tokens": null });
    completed(&team, with(mixed("three", classes), fields));
    let posts = server.posts();
    for ending in ["Why?", "How?", "When?"] {
        let mut measured = posts.iter().rev().take(16);
        assert!(
            measured.any(|request| request.prompt().ends_with(ending)),
            "{ending}"
        );
    }
}

#[test]
fn a_plain_runs_summary_has_no_field_of_mixed_traffic() {
    let server = good_server();
    let (_service, team) = Service::with_target(&server.url, "");
    let run = completed(&team, brief("plain"));
    for field in ["classes", "targets", "tags", "checks", "cancelled"] {
        assert_eq!(run["summary"].get(field), None);
    }
}

#[test]
fn loras_and_tenants_become_classes_with_the_admins_header() {
    let server = server_of(&[MODEL, "lora-1", "lora-2"]);
    let (service, team) = Service::with_target(&server.url, "");
    let settings = json!({ "tenant-header": "X-Customer", "session-header": "X-Session" });
    let fields = json!({ "other_models": ["lora-1", "lora-2"], "settings": settings });
    service.admin.patch("/targets/1", fields).json(200);

    let loras = json!({ "loras": "lora-{1..2}", "weights": "zipf" });
    let run = completed(&team, mixed("loras", loras));
    let classes = &run["metrics"]["classes"];
    assert_eq!(column(classes, "model"), json!(["lora-1", "lora-2"]));
    assert!(classes[0]["share"].as_f64() > classes[1]["share"].as_f64());

    let run = completed(&team, mixed("tenants", json!({ "tenants": 2 })));
    assert_eq!(
        column(&run["summary"]["classes"], "succeeded"),
        json!([8, 8])
    );
    let last = server.posts().pop().unwrap();
    assert!(last.head.contains("x-customer: tenant-") && !last.head.contains("x-tenant-id"));
    assert_eq!(completed(&team, brief("plain"))["summary"]["succeeded"], 5);
}

#[test]
fn users_who_give_up_are_counted_apart() {
    let server = Mock::new(|request| {
        let usage = json!({ "prompt_tokens": request.words(), "completion_tokens": request.cap() });
        Reply::stream().tokens(request.cap(), 5, 20).finish(usage)
    });
    let (_service, team) = Service::with_target(&server.url, "");
    let impatient = json!({
        "name": "impatient", "output-tokens": 100, "cancel_share": "100%", "cancel-after-tokens": 2,
    });
    let classes = json!({ "class": [impatient, { "name": "patient" }] });
    let summary = &completed(&team, mixed("leaving", classes))["summary"];
    assert_eq!(
        json!([
            summary["succeeded"],
            summary["failed"],
            summary["cancelled"]
        ]),
        json!([8, 0, 8])
    );
    assert_eq!(column(&summary["classes"], "cancelled"), json!([8, null]));
}

#[test]
fn a_check_is_bundled_or_the_teams_own() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    let upload = component("plugins/bundle/json.wasm");
    let own = team.send("POST", "/plugins?name=shape", upload).json(201);
    assert_eq!(own["kind"], "check");
    let plugins = team.get("/plugins").json(200);
    let mut checks = plugins["items"].as_array().unwrap().clone();
    checks.retain(|plugin| plugin["kind"] == "check");
    for name in ["a/shape", "json", "matches", "not-degenerate", "tool-call"] {
        assert!(checks.iter().any(|check| check["name"] == name), "{name}");
    }

    let run = completed(&team, mixed("bundled", json!({ "check": "json" })));
    assert_eq!(
        run["summary"]["checks"],
        json!([{ "name": "json", "passed": 0, "failed": 16, "skipped": 0 }])
    );
    let in_a_class = json!({ "class": ["strict:check=shape", { "name": "free" }] });
    let run = completed(&team, mixed("own", in_a_class.clone()));
    let classes = &run["summary"]["classes"];
    assert_eq!(column(classes, "attainment"), json!([0.0, null]));
    assert_eq!(run["summary"]["checks"][0]["failed"], 8);

    let other = service.team("b");
    let teams = json!({ "teams": ["a", "b"] });
    service.admin.patch("/targets/1", teams).json(200);
    other
        .post(
            "/benchmarks",
            mixed("borrowed", json!({ "check": "a/shape" })),
        )
        .refuses(422, "scenario.check", "there is no check");
    other
        .post("/benchmarks", mixed("borrowed", in_a_class))
        .refuses(422, "scenario.class[0].check", "there is no check");
}

#[test]
fn a_mistake_in_a_class_is_refused_by_its_field() {
    let server = good_server();
    let (_service, team) = Service::with_target(&server.url, "");
    for (class, field, words) in [
        (
            json!({ "name": "b", "output_tokens": "many" }),
            ".output-tokens",
            "write 256",
        ),
        (json!("b:shar=1"), ".shar", "did you mean"),
        (json!("b:data=Nothing"), ".data", "there is no data set"),
        (json!("b:data=random"), ".data", "`prompt-tokens`"),
        (
            json!({ "name": "b", "warmup": "1s" }),
            ".warmup",
            "whole run",
        ),
        (json!(["b"]), "", "give a table"),
    ] {
        let classes = json!({ "class": [{ "name": "a" }, class] });
        team.post("/benchmarks", mixed("wrong", classes)).refuses(
            422,
            &format!("scenario.class[1]{field}"),
            words,
        );
    }
    for classes in [
        json!([{ "name": "a" }, { "name": "a" }]),
        json!([{ "name": "a", "share": 1, "rate": 1 }]),
        json!([{ "name": "a", "share": 0 }]),
        json!([{ "share": 1 }]),
        json!(vec!["a"; 257]),
    ] {
        let spec = mixed("wrong", json!({ "class": classes }));
        let refusal = team.post("/benchmarks", spec).json(422);
        let field = refusal["problems"][0]["field"].as_str().unwrap();
        assert!(field.starts_with("scenario.class"), "{refusal}");
    }
}

#[test]
fn a_published_run_shows_its_classes_and_targets_and_is_filed_by_their_models() {
    let servers = [(); 2].map(|()| server_of(&[MODEL, "lora-1", "lora-2"]));
    let (service, team) = Service::with_target(&servers[0].url, "");
    let models = json!({ "other_models": ["lora-1"] });
    service.admin.patch("/targets/1", models).json(200);
    let flags = format!("--max-requests 8 --publish-target t --model {MODEL}");

    let classes = "--class base:api=completions --class tuned:model=lora-1";
    publishing(&team, &run_on(&servers[0], &format!("{flags} {classes}"))).exits(0);
    let run = team.get("/benchmarks/1").json(200);
    assert_eq!(
        json!([run["target"], run["model_name"]]),
        json!(["t", MODEL])
    );
    assert_eq!(
        column(&run["summary"]["classes"], "succeeded"),
        json!([4, 4])
    );
    assert_eq!(
        run["scenario"]["class"],
        json!([{ "name": "base", "share": 1.0 }, { "name": "tuned", "share": 1.0, "model": "lora-1" }])
    );
    let export = team.post("/benchmarks/export", json!({ "ids": [1] }));
    team.send("POST", "/benchmarks/import", export.text(200))
        .json(201);
    let again = team.when_in("/benchmarks/2", "completed");
    assert_eq!(
        column(&again["summary"]["classes"], "name"),
        json!(["base", "tuned"])
    );

    let unregistered = format!("{flags} --loras lora-1,lora-2");
    publishing(&team, &run_on(&servers[0], &unregistered))
        .exits(0)
        .says("under no target");

    let urls = format!("{},{}", servers[0].url, servers[1].url);
    let fleet = format!("run constant --rate 20 --output-tokens 2 --targets {urls} {flags}");
    publishing(&team, &fleet).exits(0).says("under no target");
    let targets = &team.get("/benchmarks/4").json(200)["summary"]["targets"];
    assert_eq!(column(targets, "succeeded"), json!([4, 4]));
    assert!(
        targets[1]["name"]
            .as_str()
            .unwrap()
            .starts_with(&servers[1].url)
    );
}

#[test]
fn a_published_run_with_the_most_classes_keeps_them_all() {
    let server = good_server();
    let (_service, team) = Service::with_target(&server.url, "");
    let load = "--rate 50,100 --max-requests 512 --output-tokens 4";
    publishing(
        &team,
        &format!("run constant --dry-run --tenants 256 {load}"),
    )
    .exits(0);
    let run = team.get("/benchmarks/1").json(200);
    assert_eq!(run["state"], "completed");
    assert_eq!(
        column(&run["summary"]["classes"], "succeeded"),
        json!(vec![2; 256])
    );
}
