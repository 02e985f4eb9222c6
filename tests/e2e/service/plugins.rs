//! Teams' own plugins.

use serde_json::{Value, json};

use super::client::{Service, brief, good_server, with};
use crate::harness::loadcell;
use crate::plugins::component;
use crate::registry::{AUTH, Registry};

fn using(name: &str, profile: &str, parameters: Value) -> Value {
    with(
        brief(name),
        json!({ "request_rate": null, "profile": profile, "parameters": parameters }),
    )
}

#[test]
fn a_plugin_is_its_teams_until_it_is_shared() {
    let server = good_server();
    let (service, author) = Service::with_target(&server.url, "");
    let other = service.team("b");
    service
        .admin
        .patch("/targets/1", json!({ "teams": ["a", "b"] }))
        .json(200);
    author
        .send("POST", "/plugins", "not wasm")
        .refuses(422, "file", "the file");
    let upload =
        |query: &str, path| author.send("POST", &format!("/plugins?{query}"), component(path));
    let plugin = upload("name=steps", "plugins/bundle/concurrent.wasm").json(201);
    assert_eq!(
        json!([
            plugin["name"],
            plugin["kind"],
            plugin["parameters"][0]["name"]
        ]),
        json!(["a/steps", "profile", "streams"])
    );
    upload("name=steps", "plugins/bundle/sweep.wasm").refuses(409, "name", "delete that");
    upload("name=..%2Fx", "plugins/bundle/sweep.wasm").refuses(422, "name", "lower-case");
    upload("name=few", "plugins/bundle/max-requests.wasm").json(201);

    let limited = json!({ "total_requests": null, "scenario": { "constraint": "few:count=3" } });
    let own = author.when_in(
        &author.create(with(
            using("own", "steps", json!({ "streams": 2 })),
            limited,
        )),
        "completed",
    );
    assert_eq!(
        json!([
            own["summary"]["succeeded"],
            own["metrics"]["plugins"][0]["digest"]
        ]),
        json!([3, plugin["digest"]])
    );
    let borrowed = using("borrowed", "a/steps", json!({ "streams": 1 }));
    other
        .post("/benchmarks", borrowed.clone())
        .refuses(422, "profile", "there is no profile");
    author
        .patch("/plugins/1", json!({ "shared_with": ["nobody"] }))
        .refuses(422, "shared_with", "no team");
    author
        .patch("/plugins/1", json!({ "shared_with": ["b"] }))
        .json(200);
    let path = other.create(borrowed);
    other.send("DELETE", "/plugins/1", "").text(404);
    author.send("DELETE", "/plugins/1", "").text(204);
    other.when_in(&path, "completed");
}

#[test]
fn a_plugin_is_bound_by_the_caps_the_sandbox_and_the_targets_model() {
    let server = good_server();
    let (_service, team) = Service::with_target(
        &server.url,
        "--cap-concurrency 2 --cap-rate 500 --cap-requests 20",
    );
    team.send(
        "POST",
        "/plugins",
        component("tests/plugins/built/trial-profile.wasm"),
    )
    .json(201);
    let cases = [
        (
            with(
                using("long", "synchronous", json!({})),
                json!({ "total_requests": 30 }),
            ),
            "admin's --cap-requests of 20",
        ),
        (
            using("greedy", "trial-profile", json!({ "act": "hoard" })),
            "memory",
        ),
    ];
    for (spec, words) in cases {
        let run = team.when_in(&team.create(spec), "error");
        assert!(
            run["message"].as_str().unwrap().contains(words),
            "{}",
            run["message"]
        );
    }
    team.post(
        "/benchmarks",
        using("wide", "concurrent", json!({ "streams": [1, 4] })),
    )
    .refuses(422, "parameters.streams", "up to 2");
    team.post(
        "/benchmarks",
        with(brief("fast"), json!({ "request_rate": 501 })),
    )
    .refuses(422, "request_rate", "up to 500");
    let unlimited = team.when_in(
        &team.create(with(brief("unlimited"), json!({ "request_rate": 0 }))),
        "completed",
    );
    assert_eq!(unlimited["metrics"]["stages"][0]["load"]["streams"], 2);
    let models = component("plugins/bundle/models.wasm");
    team.send("POST", "/plugins?name=roaming", models).json(201);
    team.when_in(
        &team.create(using(
            "roaming",
            "roaming",
            json!({ "models": "mock,another", "runs": 1 }),
        )),
        "completed",
    );
    assert!(
        server
            .posts()
            .iter()
            .all(|request| request.body["model"] == crate::mock::MODEL)
    );
}

#[test]
#[ignore = "needs a registry; .ci/run runs it"]
fn an_oci_reference_is_fetched_once_from_an_allowed_registry() {
    let server = good_server();
    let registry = Registry::start(false);
    let other = Registry::start(false);
    let reference = format!("oci://{}/team/one:1", registry.host);
    loadcell(&format!("plugin push p.wasm {reference}"))
        .file("p.wasm", component("plugins/bundle/synchronous.wasm"))
        .exits(0);
    let (_service, team) =
        Service::with_target(&server.url, &format!("--registry {}", registry.host));
    let add = |reference: &str| {
        team.post(
            "/plugins/oci",
            json!({ "reference": reference, "name": "one" }),
        )
    };
    add(&format!("oci://{}/team/one:1", other.host)).refuses(422, "reference", "allows only");
    add("data/plugins/1").refuses(422, "reference", "oci://");
    add(&reference.replace("one:1", "one:2")).refuses(422, "reference", "the tag");
    assert_eq!(add(&reference).json(201)["source"], reference);
    drop(registry);
    team.when_in(
        &team.create(using("fetched", "one", json!({}))),
        "completed",
    );
}

#[test]
#[ignore = "needs a registry; .ci/run runs it"]
fn the_operators_docker_login_goes_only_to_a_registry_that_is_named() {
    let registry = Registry::start(true);
    let reference = format!("oci://{}/team/one:1", registry.host);
    let login = json!({ "auths": { &registry.host: { "auth": AUTH } } });
    let pushed = loadcell(&format!("plugin push p.wasm {reference}"))
        .file("p.wasm", component("plugins/bundle/synchronous.wasm"))
        .file(".docker/config.json", login.to_string())
        .exits(0);
    let mut service = Service::start_in(pushed.folder, "");
    let team = service.team("a");
    let add = || team.post("/plugins/oci", json!({ "reference": reference }));
    add().refuses(422, "reference", "ask the admin");
    service.kill();
    service.start_again_with(&format!("--registry {}", registry.host));
    add().json(201);
}
