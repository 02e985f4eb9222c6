//! Who gets what, on every route that the OpenAPI document has.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::client::{Service, User, brief, endless, good_server};
use crate::harness::loadcell;
use crate::mock::{MODEL, Mock, Reply};
use crate::plugins::component;
use crate::released::first_release;

/// Each as its method and path, for the thing with the id 1; and what the document says of it.
fn operations(user: &User) -> Vec<(String, Value)> {
    let document = user.get("/openapi.json").json(200);
    let of_path = |(path, methods): (&String, &Value)| -> Vec<_> {
        let path = path
            .replace("/api/v1", "")
            .replace("{id}", "1")
            .replace("{name}", "requests.jsonl");
        methods
            .as_object()
            .unwrap()
            .iter()
            .map(|(method, about)| (format!("{} {path}", method.to_uppercase()), about.clone()))
            .collect()
    };
    document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(of_path)
        .collect()
}

#[test]
fn every_route_is_closed_to_those_without_a_token_and_to_other_teams() {
    let server = good_server();
    let (service, owner) = Service::with_target(&server.url, "");
    let stranger = service.team("b");
    let neighbour = service.team("c");
    service
        .admin
        .patch("/targets/1", json!({ "teams": ["a", "c"] }))
        .json(200);
    service
        .admin
        .send("POST", "/datasets?name=d", "prompt\nhello there\n")
        .json(201);
    owner
        .send(
            "POST",
            "/plugins?name=private",
            component("plugins/bundle/sweep.wasm"),
        )
        .json(201);
    let path = owner.create(brief("private"));
    owner.verdicts(&path);
    let before = owner.get(&path).json(200);
    owner
        .post("/series", json!({ "name": "private" }))
        .json(201);
    let schedule = json!({ "when": "0 0 29 2 *", "benchmark": brief("private") });
    owner.post("/schedules", schedule).json(201);
    let webhook = json!({ "name": "private", "url": server.url });
    service.admin.post("/webhooks", webhook).json(201);

    // A route that is not named here must be 404, so that a new one cannot be left open by mistake.
    let open = ["GET /health", "GET /openapi.json"];
    let of_any_team = [
        "GET /me",
        "GET /metrics",
        "GET /series",
        "GET /schedules",
        "GET /benchmarks",
        "GET /targets",
        "GET /datasets",
        "GET /plugins",
    ];
    let of_new_things = [
        "POST /benchmarks",
        "POST /benchmarks/import",
        "POST /series",
        "POST /schedules",
        "POST /plugins",
        "POST /plugins/oci",
    ];
    let of_neighbours = [
        "GET /benchmarks/1",
        "GET /benchmarks/compare",
        "POST /benchmarks/export",
        "GET /targets/1",
    ];
    let routes = operations(&owner);
    assert!(routes.len() > 50);
    for (route, _) in &routes {
        let route = route.as_str();
        let (method, path) = route.split_once(' ').unwrap();
        let path = path.replace("compare", "compare?ids=1,1");
        let body = if path.ends_with("export") {
            json!({ "ids": [1] })
        } else {
            brief("new")
        };
        let ask = |user: &User| user.send(method, &path, body.to_string());
        for token in ["", "lc_wrong"] {
            let status = ask(&User {
                token: token.into(),
                ..owner.clone()
            })
            .status;
            assert_eq!(
                status,
                if open.contains(&route) { 200 } else { 401 },
                "{route}"
            );
        }
        if of_new_things.contains(&route) {
            ask(&stranger).text(422);
        } else if of_any_team.contains(&route) || open.contains(&route) {
            let text = ask(&stranger).text(200);
            assert!(
                !text.contains("private")
                    && !text.contains(&server.url)
                    && !text.contains("team=\"a\""),
                "{route}: {text}"
            );
        } else {
            let is_shared = of_neighbours.iter().any(|shared| route.starts_with(shared));
            assert_eq!(
                [ask(&stranger).status, ask(&neighbour).status],
                [404, if is_shared { 200 } else { 404 }],
                "{route}"
            );
        }
    }
    assert_eq!(owner.get("/benchmarks/1").json(200), before);
    assert_eq!(
        (
            neighbour.names("search=private"),
            stranger.names("search=private")
        ),
        (json!(["private"]), json!([]))
    );

    let nobody = User {
        token: String::new(),
        ..owner
    };
    let statuses = [
        "GET /",
        "GET /static/app.js",
        "GET /api/v1/other",
        "PUT /api/v1/benchmarks",
        "GET /static/../loadcell.db",
    ]
    .map(|line| {
        line.split_once(' ')
            .map(|(method, path)| nobody.raw(method, path, 0, b"").status)
            .unwrap()
    });
    assert_eq!(statuses, [200, 200, 401, 401, 401]);
}

#[test]
fn streams_end_with_the_right_to_them() {
    let server = good_server();
    let (service, owner) = Service::with_target(&server.url, "");
    let other = service.team("b");
    let mut watcher = other.get("/benchmarks?watch=true");
    let path = owner.create(endless("hidden"));
    owner.when_measuring(&path);
    let share = |teams: Value| {
        service
            .admin
            .patch("/targets/1", json!({ "teams": teams }))
            .json(200)
    };
    share(json!(["a", "b"]));
    assert_eq!(
        [(); 2].map(|()| watcher.event().unwrap().0),
        ["reset", "updated"]
    );

    let log = other.get(&format!("{path}/logs?follow=true"));
    share(json!(["a"]));
    assert!(log.text(200).contains("Probing"));
    while watcher.event().unwrap().0 != "reset" {}
    owner.patch(&path, json!({ "name": "renamed" })).json(200);
    service.admin.send("DELETE", "/tokens/3", "").text(204);
    assert_eq!((watcher.event(), other.get("/me").status), (None, 401));
    service.admin.send("DELETE", "/tokens/1", "").text(409);
}

#[test]
fn a_key_reaches_its_target_alone_and_no_token_is_stored() {
    const KEY: &str = "sk-for-the-target";
    let server = Mock::new(|request| Reply::whole(400, json!({ "error": request.head })));
    let (service, team) = Service::with_target(&server.url, "");
    let mut answers = vec![
        service
            .admin
            .patch("/targets/1", json!({ "key": KEY }))
            .text(200),
    ];
    assert_eq!(
        service
            .admin
            .patch("/targets/1", json!({ "api": "chat" }))
            .json(200)["has_key"],
        true
    );
    let path = team.create(brief("echoed"));
    team.when_in(&path, "error");
    assert!(server.posts()[0].head.contains(&format!("bearer {KEY}")));
    let parts = [
        "",
        "/logs",
        "/files/report.json",
        "/files/report.html",
        "/files/scenario.toml",
    ]
    .map(|part| format!("{path}{part}"));
    answers.extend(
        parts
            .iter()
            .map(String::as_str)
            .chain(["/targets", "/tokens"])
            .map(|path| service.admin.get(path).text(200)),
    );
    answers.push(
        team.post("/benchmarks/export", json!({ "ids": [1] }))
            .text(200),
    );
    assert!(
        answers
            .iter()
            .all(|text| !text.contains(KEY) && !text.contains(&team.token))
    );
    let stored = service.database_text();
    assert!(
        stored.contains("echoed")
            && !stored.contains(KEY)
            && !stored.contains(&team.token)
            && !stored.contains(&service.admin.token)
    );

    for (url, words) in [
        ("http://u:secret@127.0.0.1:1", "no password"),
        ("http://127.0.0.1:1?key=k", "no password"),
        ("sim", "URL"),
    ] {
        service
            .admin
            .post(
                "/targets",
                json!({ "name": "u", "url": url, "model": MODEL }),
            )
            .refuses(422, "url", words);
    }
}

#[test]
fn a_body_past_its_stated_limit_is_refused_before_it_is_sent() {
    let (service, team) = Service::with_target(&good_server().url, "");
    team.create(json!({ "name": "published", "publisher": { "host": "h" } }));
    let limits: Vec<_> = operations(&team)
        .into_iter()
        .filter(|route| route.1["requestBody"].is_object())
        .collect();
    assert!(limits.len() > 12);
    for (route, about) in limits {
        let words: Vec<_> = about["requestBody"]["description"]
            .as_str()
            .unwrap()
            .split(' ')
            .collect();
        let limit = words[2].parse::<usize>().unwrap() << if words[3] == "KiB." { 10 } else { 20 };
        let (method, path) = route.split_once(' ').unwrap();
        assert_eq!(
            service
                .admin
                .raw(method, &format!("/api/v1{path}"), limit + 1, b"")
                .status,
            413,
            "{route}"
        );
    }
    // One that sends it all first still hears why.
    assert!(
        team.send("POST", "/benchmarks", vec![b' '; 8 << 20])
            .text(413)
            .contains("256 KiB")
    );
}

#[test]
fn a_body_of_no_stated_length_is_refused_at_the_limit_and_its_sender_hears_why() {
    let service = Service::start("");
    let mut stream = TcpStream::connect(&service.admin.address).unwrap();
    let headers =
        "host: h\r\nconnection: close\r\nexpect: 100-continue\r\ntransfer-encoding: chunked";
    write!(
        stream,
        "POST /api/v1/benchmarks HTTP/1.1\r\nauthorization: Bearer {}\r\n{headers}\r\n\r\n",
        service.admin.token
    )
    .unwrap();
    let mut go_on = [0; 25];
    let mut answer = String::new();
    stream.read_exact(&mut go_on).unwrap();
    assert!(go_on.starts_with(b"HTTP/1.1 100"));
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(1 << 16));
    stream
        .write_all((chunk.repeat(128) + "0\r\n\r\n").as_bytes())
        .unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(
        answer.starts_with("HTTP/1.1 413") && answer.contains("256 KiB"),
        "{answer}"
    );
}

#[test]
fn a_data_folder_has_one_service() {
    let service = Service::start("");
    loadcell(&format!(
        "serve --listen 127.0.0.1:0 --data {}",
        service.path("").display()
    ))
    .exits(2)
    .says("another service is using");
    loadcell("serve --listen 127.0.0.1:0 --cap-rate many")
        .exits(2)
        .says("--cap-rate");
    loadcell("serve --listen 127.0.0.1:0 --data d")
        .file("d/loadcell.db", [b'x'; 4096])
        .exits(2)
        .says("put back a copy");
}

#[test]
fn every_released_route_is_still_served() {
    let service = Service::start("");
    let document = service.team("a").get("/openapi.json").json(200);
    let routes = std::fs::read_to_string(first_release().join("routes.txt")).unwrap();
    for route in routes.lines() {
        let (method, path) = route.split_once(' ').unwrap();
        assert!(document["paths"][path][method].is_object(), "{route}");
    }
}
