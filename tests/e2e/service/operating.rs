//! What an operator needs: TLS, keys, backups, metrics and the audit log.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::client::{
    Service, User, brief, column, endless, good_server, published, write_certificate,
};
use crate::harness::loadcell;
use crate::prometheus::assert_promtool_takes;

#[test]
fn a_publisher_reaches_it_over_tls_with_a_certificate_that_is_renewed_in_place() {
    let service = Service::start_with_tls();
    let certificate = service.folder.path().join("cert.pem");
    let publish = |trusted: &[u8]| {
        let url = format!("https://{}", service.admin.address);
        loadcell(&format!(
            "run synchronous --max-requests 2 --target sim --dry-run --publish {url}"
        ))
        .file("trusted.pem", trusted)
        .env("SSL_CERT_FILE", "trusted.pem")
        .env("LOADCELL_TOKEN", &service.admin.token)
        .exits(0)
    };
    let first = fs::read(&certificate).unwrap();
    publish(&first).says("Published: https://");
    fs::write(&certificate, "half written").unwrap();
    publish(&first).says("Published: https://");
    write_certificate(service.folder.path());
    publish(&first).says("not published");
    publish(&fs::read(&certificate).unwrap()).says("Published: https://");

    let other = TempDir::new().unwrap();
    write_certificate(other.path());
    let serve = |key: &[u8]| {
        loadcell("serve --listen 127.0.0.1:0 --tls-cert c --tls-key k")
            .file("c", &first)
            .file("k", key)
            .exits(2)
    };
    serve(&first).says("--tls-key needs a private key");
    serve(&fs::read(other.path().join("key.pem")).unwrap()).says("is not the key of");
}

#[test]
fn a_key_needs_its_key_file_or_comes_from_a_variable() {
    let server = good_server();
    let (service, team) = Service::with_target(&server.url, "");
    let change = |fields| service.admin.patch("/targets/1", fields);
    let key_sent_by = |name: &str| {
        team.when_in(&team.create(brief(name)), "completed");
        let head = server.posts().pop().unwrap().head;
        head.lines().find_map(|line| {
            line.strip_prefix("authorization: bearer ")
                .map(String::from)
        })
    };
    change(json!({ "key": "sk-stored" })).json(200);
    let key_file = service.folder.path().join(".config/loadcell/service.key");
    let key = fs::read(&key_file).unwrap();
    fs::write(&key_file, [b'x'; 40]).unwrap();
    team.post("/benchmarks", brief("locked out"))
        .refuses(422, "target", "another --key-file");
    change(json!({ "api": "chat" })).json(200);
    fs::write(&key_file, key).unwrap();
    assert_eq!(key_sent_by("stored").unwrap(), "sk-stored");

    change(json!({ "key_variable": "UNSET" })).refuses(422, "key_variable", "no variable `UNSET`");
    change(json!({ "key_variable": "OPENAI_API_KEY" })).json(200);
    assert_eq!(key_sent_by("named").unwrap(), "the-services-own");
    assert_eq!(
        change(json!({ "key_variable": null })).json(200)["has_key"],
        false
    );
    assert_eq!(key_sent_by("none"), None);
    loadcell("serve --listen 127.0.0.1:0 --data d --key-file d/../d/key")
        .exits(2)
        .says("lies in its data folder");
}

#[test]
fn a_backup_taken_under_load_opens_whole_and_its_run_goes_on() {
    let server = good_server();
    let (mut service, team) = Service::with_target(&server.url, "");
    service
        .admin
        .send("POST", "/datasets?name=d", "prompt\nhello there\n")
        .json(201);
    let done = team.create(brief("done"));
    team.verdicts(&done);
    let running = team.create(endless("running"));
    team.when_measuring(&running);
    let words = format!("backup data --data {}", service.path("").display());
    let backup = loadcell(&words).exits(0);
    backup.says("Copied 2 benchmarks");
    let backup = backup.then(&words).exits(2);
    backup.says("never overwritten");
    loadcell("backup copy")
        .exits(2)
        .says("no service's data folder");
    let before = team.get(&done).json(200);
    service.kill();

    let restored = Service::start_in(backup.folder, "");
    let team = User {
        address: restored.admin.address.clone(),
        ..team
    };
    assert_eq!(team.get(&done).json(200), before);
    assert_eq!(
        fs::read(restored.path("datasets/1")).unwrap(),
        b"prompt\nhello there\n"
    );
    team.when(&running, |run| run["restarts"] == 1);
    team.when_measuring(&running);
}

fn metrics_of_two_teams() -> [String; 2] {
    let (service, team) = Service::with_target(&good_server().url, "");
    team.create(published("one"));
    let other = service.team("with \"quotes\"");
    service
        .admin
        .patch("/teams/3", json!({ "max_disk_mib": 1 }))
        .json(200);
    other.get("/benchmarks/1").text(404);
    [&service.admin, &other].map(|user| user.get("/metrics").text(200))
}

#[test]
fn metrics_show_a_team_only_its_own_figures() {
    let [of_admin, of_other] = metrics_of_two_teams();
    let pending = "loadcell_service_benchmarks{team=\"a\",state=\"pending\"} 1\n";
    assert!(of_admin.contains(pending) && !of_other.contains(pending));
    assert!(of_other.contains("limit_bytes{team=\"with \\\"quotes\\\"\"} 1048576\n"));
    assert!(of_other.contains("replies_total{status=\"404\"} 1\n"));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault_in_the_services_metrics() {
    assert_promtool_takes(&metrics_of_two_teams()[0]);
}

#[test]
fn the_audit_log_says_who_changed_what_and_holds_no_secret() {
    let (service, team) = Service::with_target(&good_server().url, "");
    let admin = &service.admin;
    admin
        .patch("/targets/1", json!({ "name": "u", "key": "sk-secret" }))
        .json(200);
    admin.patch("/targets/1", json!({ "name": "" })).text(422);
    let path = team.create(json!({ "name": "run", "publisher": { "host": "h" } }));
    team.set_state(&path, "running").json(200);
    team.send("POST", &format!("{path}/logs"), "a line")
        .text(204);
    team.stop(&path).json(200);
    admin.delete("/tokens/2").text(204);

    let entries = admin.items("/audit");
    let actions = [
        "DELETE /tokens/2",
        "PATCH /benchmarks/1",
        "POST /benchmarks/1",
        "PATCH /targets/1",
        "POST /targets/1",
        "POST /teams/2",
    ];
    assert_eq!(column(&entries, "action"), json!(actions));
    assert_eq!(column(&entries, "token_id"), json!([1, 2, 2, 1, 1, 1]));
    assert_eq!(
        column(&entries, "name"),
        json!(["a: first", "run", "run", "u", "t", "a"])
    );
    assert_eq!(
        entries[3]["changes"]["name"],
        json!({ "from": "\"t\"", "to": "\"u\"" })
    );
    assert_eq!(
        entries[3]["changes"]["key"],
        json!({ "from": null, "to": null })
    );
    assert!(
        !entries.to_string().contains("sk-secret") && !entries.to_string().contains(&team.token)
    );
    assert_eq!(
        column(&admin.items("/audit?team=a&before=5"), "id"),
        json!([4])
    );
}
