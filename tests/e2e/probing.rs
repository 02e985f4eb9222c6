//! Finding the route, the model and the body that a server takes.

use serde_json::{Value, json};

use crate::harness::{Invocation, loadcell};
use crate::mock::{Mock, Reply, Request};

fn against(target: &str, flags: &str) -> Invocation {
    loadcell(&format!("run synchronous --max-requests 2 --output-tokens 4 --target {target} {flags}"))
}

/// Answers 400 to the first of these fields that a request has, naming it or not.
fn strict(rejected: &'static [&str], names_it: bool) -> Mock {
    Mock::new(move |request| match rejected.iter().find(|field| request.body.get(field).is_some()) {
        Some(field) => Reply::whole(
            400,
            json!({ "error": { "message": format!("unknown field {}", if names_it { field } else { "" }) } }),
        ),
        None => Reply::good(request),
    })
}

#[test]
fn rejected_fields_are_dropped_within_three_requests() {
    let all = &["ignore_eos", "stream_options", "max_tokens"];
    for (rejected, names_it) in
        [(&all[..1], true), (&all[..2], true), (&all[..], true), (&all[2..], true), (&all[..2], false)]
    {
        let mock = strict(rejected, names_it);
        let run = against(&mock.url, "").exits(0);
        assert_eq!(run.report["probes"][0]["dropped_fields"], json!(rejected));
        assert_eq!(run.stage(0)["requests"]["succeeded"], 2);
        assert!(mock.posts().len() <= 3 + 2);
        run.says(&format!("rejects `{}`, so", rejected[0]));
    }
}

#[test]
fn the_length_field_that_the_server_obeys_is_used() {
    for obeyed in ["max_tokens", "max_completion_tokens"] {
        let mock = Mock::new(move |request| {
            let tokens = request.body[obeyed].as_u64().unwrap_or(192) as usize;
            Reply::stream()
                .tokens(tokens, 0, 1)
                .finish(json!({ "prompt_tokens": request.words(), "completion_tokens": tokens }))
        });
        let run = against(&mock.url, "").exits(0);
        assert_eq!((run.report["probes"][0]["length_field"].as_str(), run.mean("output_tokens")), (Some(obeyed), 4.0));
    }
}

#[test]
fn no_probe_sends_only_the_measured_requests() {
    let mock = Mock::new(Reply::good);
    against(&mock.url, "--no-probe").exits(0);
    assert_eq!(mock.posts().len(), 2);
}

#[test]
fn a_server_with_no_other_route_is_enough() {
    let mock = Mock::bare(None, |request| match request.path.as_str() {
        "/team/m/v1/chat/completions?tenant=7" => Reply::good(request),
        _ => Reply::whole(404, ""),
    });
    against(&format!("{}/team/m?tenant=7", mock.url), "--model my-alias").exits(0);
    against(&mock.url, "").exits(2).says("Name one with --model");
}

#[test]
fn a_wrong_model_is_named_with_the_served_ones() {
    against("sim", "--model loadcell-simm")
        .exits(2)
        .says("does not serve `loadcell-simm`")
        .says("It serves: loadcell-sim.");
    let answers_to_anything =
        Mock::always(Reply::stream().event(0, json!({ "model": "mock" })).tokens(4, 0, 1).finish(Value::Null));
    assert!(against(&answers_to_anything.url, "--model big").exits(2).says("It serves: mock.").stdout.is_empty());
}

#[test]
fn several_models_need_a_choice() {
    let mock = Mock::bare(None, |_| Reply::whole(200, json!({ "data": [{ "id": "a" }, { "id": "b" }] })));
    against(&mock.url, "").exits(2).says("--model").says("It serves: a, b.");
}

#[test]
fn an_unreachable_target_says_so_with_or_without_a_probe() {
    // Bound but not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for flags in ["", "--no-probe --model m"] {
        let run = against(&format!("http://{}", socket.local_addr().unwrap()), flags).exits(1);
        run.says("cannot connect to 127.0.0.1").says("Check that the server is running");
        assert_eq!((run.stdout.as_str(), run.report["status"].as_str()), ("", Some("failed")));
    }
}

#[test]
fn a_bad_key_ends_the_run_at_once_with_or_without_a_probe() {
    let mock = Mock::bare(None, |_| Reply::whole(401, json!({ "error": { "message": "bad key" } })));
    for flags in ["", "--model m", "--model m --no-probe"] {
        let run =
            loadcell(&format!("run concurrent --streams 1,2 --max-duration 1h --target {} {flags}", mock.url)).exits(1);
        run.says("HTTP 401: bad key").says("LOADCELL_API_KEY");
        assert!(!run.stdout.contains("TTFT") && run.stage(1).is_null());
    }
}

#[test]
fn headers_extra_fields_and_sampling_reach_the_server() {
    let mock = Mock::new(Reply::good);
    let flags = r#"--temperature 0.5 --top-p 0.9 --sampling-seed 7 --extra-body {"min_p":0.1,"ignore_eos":null}"#;
    against(&mock.url, flags)
        .arg("--header", "X-Team: red")
        .env("OPENAI_API_KEY", "second")
        .env("LOADCELL_API_KEY", "first")
        .exits(0);
    let Request { head, body, .. } = mock.posts().pop().unwrap();
    assert!(head.contains("x-team: red\r\n") && head.contains("authorization: bearer first\r\n"), "{head}");
    let fields = ["temperature", "top_p", "seed", "min_p", "ignore_eos"].map(|field| body[field].clone());
    assert_eq!(json!(fields), json!([0.5, 0.9, 7, 0.1, null]));
}
