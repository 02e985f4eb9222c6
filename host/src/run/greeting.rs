//! Before a stage: is the target there and idle, which model is meant, and what does it take?
//! Every failure here ends with what to try.

use std::sync::Arc;
use std::time::Duration;

use loadcell_wire::{Fault, FaultKind};

use super::{Failure, Observer};
use crate::backend::{Findings, Job, Target, probe, send_alone};
use crate::metrics::{Outcome, Warning};
use crate::scenario::Scenario;
use crate::text::{did_you_mean, printable};
use crate::workload::Salt;

const LONG_WAIT: Duration = Duration::from_secs(10);
const MAX_SETTLING: Duration = Duration::from_secs(120);

/// Without a name, the model is the only one that the target lists.
pub async fn greet(
    scenario: &Scenario,
    target: &Arc<Target>,
    model: Option<&str>,
    observer: &dyn Observer,
) -> Result<Findings, Failure> {
    target.reach().await.map_err(|fault| advise(&fault, target))?;
    let model = match model {
        Some(model) => model.into(),
        None => only_model(target).await?,
    };
    if !scenario.probes {
        return Ok(Findings::unprobed(target.api, &model));
    }
    observer.note(&format!("Probing `{}` at {}", printable(&model, 100), target.shown_url));
    let salt = Salt::new(&scenario.salt, &format!("probe {model}"));
    let probing = probe(target, &model, &scenario.body, &scenario.workload, salt, scenario.tokenizer.is_some());
    let waiting = "No answer yet; the model may be loading. --timeout bounds this wait, and --no-probe skips it.";
    let probed = with_note(probing, waiting, observer).await;

    // Some servers, llama.cpp among them, answer to any name with the one model that they have.
    let is_in_doubt = match &probed {
        Ok(findings) => findings.answered_as.as_ref().is_some_and(|name| *name != model),
        Err(fault) => matches!(fault.status, Some(400 | 404 | 422 | 500)),
    };
    if is_in_doubt && let Ok(served) = target.list_models().await {
        check_served(&model, &served)?;
    }
    let findings = probed
        .map_err(|fault| Failure::of_run(format!("the probe request failed: {}", advise(&fault, target).message)))?;
    if let Some(load_ms) = findings.load_ms.filter(|load_ms| *load_ms > 500.0) {
        observer.note(&format!("The server took {:.1} s to load the model, which is not measured.", load_ms / 1000.0));
    }
    for field in &findings.dialect.dropped_fields {
        let instead = findings.dialect.length_field;
        let remedy =
            if field.starts_with("max_") { format!("the cap is sent as `{instead}`") } else { "it is left out".into() };
        observer.note(&format!("The server rejects `{field}`, so {remedy}."));
    }
    Ok(findings)
}

/// Some servers go on with requests whose clients have left, and the next stage would queue behind
/// them. The job's one short request queues there instead.
pub async fn settle(job: &Job, observer: &dyn Observer) -> Option<Warning> {
    let request = tokio::time::timeout(MAX_SETTLING, send_alone(job, 0));
    let answer = with_note(request, "Waiting for the server to finish the requests that were cut off.", observer).await;
    let message = "The server was still busy with requests that the stage before cut off, so latency may be too high. \
                   Lower that stage's load, or raise --drain.";
    let is_busy = |outcome: &Outcome| matches!(outcome, Outcome::Failed(fault) if fault.kind == FaultKind::Timeout);
    answer
        .map_or(true, |sample| sample.is_ok_and(|sample| is_busy(&sample.outcome)))
        .then(|| Warning { code: "server-busy".into(), message: message.into() })
}

/// Says why nothing seems to happen, if the future takes long.
async fn with_note<T>(future: impl Future<Output = T>, note: &str, observer: &dyn Observer) -> T {
    let mut future = std::pin::pin!(future);
    if let Ok(output) = tokio::time::timeout(LONG_WAIT, &mut future).await {
        return output;
    }
    observer.note(note);
    future.await
}

async fn only_model(target: &Target) -> Result<String, Failure> {
    match target.list_models().await {
        Ok(mut served) if served.len() == 1 => Ok(served.remove(0)),
        Ok(served) => Err(Failure::of_input(format!("choose a model with --model. {}", listing(&served)))),
        Err(fault) => Err(not_listed(&fault, target)),
    }
}

pub fn not_listed(fault: &Fault, target: &Target) -> Failure {
    let is_unreached = matches!(fault.kind, FaultKind::Connect | FaultKind::Tls | FaultKind::Incomplete);
    if is_unreached || matches!(fault.status, Some(401 | 403)) {
        return advise(fault, target);
    }
    Failure::of_input(format!(
        "the target does not list its models ({fault}). Name one with --model, and check --target."
    ))
}

pub fn check_served(model: &str, served: &[String]) -> Result<(), Failure> {
    // Ollama reads a name without a tag as `name:latest`.
    if served.is_empty() || served.iter().any(|name| name == model || name.strip_suffix(":latest") == Some(model)) {
        return Ok(());
    }
    let guess =
        did_you_mean(model, served.iter().map(String::as_str)).map(|guess| format!("; {}", printable(&guess, 200)));
    let (model, guess) = (printable(model, 100), guess.unwrap_or_else(|| ".".into()));
    Err(Failure::of_input(format!(
        "the target does not serve `{model}`{guess} {} Name one with --model.",
        listing(served)
    )))
}

fn listing(served: &[String]) -> String {
    if served.is_empty() {
        "It lists no models.".into()
    } else {
        format!("It serves: {}.", printable(&served.join(", "), 1000))
    }
}

/// A fault that kept every request from succeeding, with the likely way out.
pub fn advise(fault: &Fault, target: &Target) -> Failure {
    let url = &target.shown_url;
    let advice = match (fault.kind, fault.status) {
        (FaultKind::Connect, _) => "Check that the server is running, and that --target has its host and port.".into(),
        (FaultKind::Tls, _) if fault.message.contains("certificate") => {
            "Trust the server's certificate with --ca-file, or skip the check with --insecure.".into()
        }
        (FaultKind::Tls, _) => "If the server speaks plain HTTP, use http:// in --target.".into(),
        (_, Some(401 | 403)) => {
            "Set LOADCELL_API_KEY to a key that the server accepts, or send one with --header.".into()
        }
        (_, Some(407)) => "Give the proxy's user and password in its URL.".into(),
        (_, Some(300..400)) => "Redirects would distort the timing: give the final URL as --target.".into(),
        (_, Some(404 | 405)) => format!("Check --model, and that {url} is the route (--target, --api)."),
        (_, Some(400 | 413 | 422)) => {
            "Check that the tokens fit the model's context (--prompt-tokens, --output-tokens), and any --extra-body or --think."
                .into()
        }
        (FaultKind::Timeout, _) => "If the server is only slow, raise --timeout.".into(),
        (FaultKind::Client, _) => "Raise `ulimit -n`, or set --max-concurrency.".into(),
        (FaultKind::Protocol | FaultKind::Incomplete, _) => {
            format!("Check the server's log, and that {url} has the right scheme and route (--target, --api).")
        }
        (FaultKind::Server, _) => "Check the server's log.".into(),
        _ => "Check the server's log; it may still be loading its model.".into(),
    };
    Failure::of_run(format!("{}. {advice}", fault.to_string().trim_end_matches('.')))
}
