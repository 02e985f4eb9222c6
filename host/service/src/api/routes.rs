//! Every route of the API.

use axum::http::Method;
use serde_json::{Map, Value};

use super::replies::{Items, JSON, reply};
use super::route::Access::{Admin, Anyone, Owner, Publisher, Reader, Team};
use super::route::Content::{File, Other};
use super::route::Route;
use super::whole_benchmark::{self, WholeBenchmark};
use super::{
    audit, benchmarks, compare, datasets, files, logs, openapi, plugins, schedules, series, status,
    targets, teams, transfer, webhooks,
};
use crate::history::{History, HistoryQuery};
use crate::records::{
    self, AuditEntry, Caller, Dataset, PluginEntry, Schedule, Series, Target, Token, Webhook,
};
use crate::store::{Listing, Page};
use loadcell_client::api::{Benchmark, Spec, StateChange, Verdicts};
use loadcell_plugin::MAX_COMPONENT_BYTES;

const BYTES: &str = "application/octet-stream";

/// The body of a `PATCH` that replaces those of a record's fields that it gives.
type SomeFields = Map<String, Value>;

#[rustfmt::skip]
pub fn all() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/health", Anyone, "Whether the service can take benchmarks", status::health)
            .gives::<status::Health>(),
        Route::new(Method::GET, "/openapi.json", Anyone, "This document", |_| reply(openapi::document(&all())))
            .gives::<Value>(),
        Route::new(Method::GET, "/me", Team, "Whose the token is", |call| reply(call.caller)).gives::<Caller>(),
        Route::new(Method::GET, "/metrics", Team, "The service's own figures, for Prometheus", status::metrics)
            .gives_other("text/plain"),
        Route::new(Method::GET, "/audit", Admin, "Who changed what, the newest 100 first", audit::list)
            .query::<audit::AuditQuery>().gives::<Items<AuditEntry>>(),

        Route::new(Method::GET, "/benchmarks", Team, "A page of benchmarks, or their changes", benchmarks::list)
            .query::<Listing>().gives::<Page>(),
        Route::new(Method::POST, "/benchmarks", Team, "Queue a benchmark", benchmarks::create)
            .takes::<Spec>().stores().creates::<WholeBenchmark>(),
        Route::new(Method::GET, "/benchmarks/{id}", Reader, "A benchmark, with its metrics", whole_benchmark::get)
            .gives::<WholeBenchmark>(),
        Route::new(Method::PATCH, "/benchmarks/{id}", Owner, "Rename, describe or label it", benchmarks::update)
            .takes::<benchmarks::Naming>().stores().gives::<Benchmark>(),
        Route::new(Method::DELETE, "/benchmarks/{id}", Owner, "Stop it, and delete it with its files", benchmarks::delete),
        Route::new(Method::PATCH, "/benchmarks/{id}/state", Owner, "Stop it, or report a published run's state", benchmarks::change_state)
            .takes::<StateChange>().audited_if(benchmarks::asks_to_stop).gives::<Benchmark>(),
        Route::new(Method::GET, "/benchmarks/{id}/verdict", Reader, "What the gates of its series say", benchmarks::verdict)
            .gives::<Verdicts>(),
        Route::new(Method::GET, "/benchmarks/{id}/logs", Reader, "Its log", logs::read)
            .query::<logs::LogQuery>().gives_other("text/plain"),
        Route::new(Method::POST, "/benchmarks/{id}/logs", Publisher, "Add to a published run's log", logs::append)
            .takes_mib(Other("text/plain"), 1).unaudited(),
        Route::new(Method::GET, "/benchmarks/{id}/files", Reader, "The names of its files", files::list)
            .gives::<Items<String>>(),
        Route::new(Method::GET, "/benchmarks/{id}/files/{name}", Reader, "One of its files", files::download)
            .gives_other("*/*"),
        Route::new(Method::PUT, "/benchmarks/{id}/files/{name}", Publisher, "Store a published run's requests.jsonl, telemetry.jsonl or tune.json", files::upload)
            .takes_mib(File(BYTES), 4096).unaudited(),
        Route::new(Method::POST, "/benchmarks/{id}/metrics", Publisher, "Store a published run's report.json", files::upload_report)
            .takes_mib(File(JSON), 32).unaudited().gives::<Benchmark>(),
        Route::new(Method::GET, "/benchmarks/compare", Team, "Compare benchmarks with the first of them", compare::compare)
            .query::<compare::CompareQuery>().gives_other("*/*"),
        Route::new(Method::POST, "/benchmarks/export", Team, "What would create them again, as YAML", transfer::export)
            .takes::<transfer::ExportRequest>().unaudited().gives_other("application/yaml"),
        Route::new(Method::POST, "/benchmarks/import", Team, "Queue all that an export holds, or none", transfer::import)
            .query::<transfer::ImportQuery>().takes_mib(Other("application/yaml"), 8).heavy().creates::<Items<Benchmark>>(),

        Route::new(Method::GET, "/series", Team, "The team's series", series::list).gives::<Items<Series>>(),
        Route::new(Method::POST, "/series", Team, "Save a filter as a series", series::create)
            .takes::<Series>().stores().creates::<Series>(),
        Route::new(Method::GET, "/series/{id}", Team, "One of the team's series", series::get).gives::<Series>(),
        Route::new(Method::GET, "/series/{id}/history", Team, "Its figures over time, and where they changed", series::history)
            .query::<HistoryQuery>().gives::<History>(),
        Route::new(Method::PATCH, "/series/{id}", Team, "Replace those of its fields that are given", series::update)
            .takes::<SomeFields>().gives::<Series>(),
        Route::new(Method::DELETE, "/series/{id}", Team, "Delete it, and keep its benchmarks", series::delete),

        Route::new(Method::GET, "/schedules", Team, "The team's schedules", schedules::list).gives::<Items<Schedule>>(),
        Route::new(Method::POST, "/schedules", Team, "Queue a benchmark at set times", schedules::create)
            .takes::<schedules::NewSchedule>().stores().creates::<Schedule>(),
        Route::new(Method::PATCH, "/schedules/{id}", Team, "Change or pause one of the team's schedules", schedules::update)
            .takes::<schedules::ScheduleChange>().gives::<Schedule>(),
        Route::new(Method::DELETE, "/schedules/{id}", Team, "Delete it, and keep its benchmarks", schedules::delete),

        Route::new(Method::GET, "/webhooks", Admin, "The addresses that are told of failures", webhooks::list)
            .gives::<Items<Webhook>>(),
        Route::new(Method::POST, "/webhooks", Admin, "Register a webhook", webhooks::create)
            .takes::<webhooks::NewWebhook>().creates::<Webhook>(),
        Route::new(Method::POST, "/webhooks/{id}/test", Admin, "Send it a message now", webhooks::test)
            .unaudited().gives::<Webhook>(),
        Route::new(Method::DELETE, "/webhooks/{id}", Admin, "Delete a webhook", webhooks::delete),

        Route::new(Method::GET, "/targets", Team, "The targets that the team may use", targets::list)
            .gives::<Items<Target>>(),
        Route::new(Method::POST, "/targets", Admin, "Register a target", targets::create)
            .takes::<Target>().creates::<Target>(),
        Route::new(Method::GET, "/targets/{id}", Team, "A target", targets::get).gives::<Target>(),
        Route::new(Method::PATCH, "/targets/{id}", Admin, "Replace those of a target's fields that are given", targets::update)
            .takes::<SomeFields>().gives::<Target>(),
        Route::new(Method::DELETE, "/targets/{id}", Admin, "Delete a target, and keep its benchmarks", targets::delete),

        Route::new(Method::GET, "/datasets", Team, "The registered data sets", datasets::list)
            .gives::<Items<Dataset>>(),
        Route::new(Method::POST, "/datasets", Admin, "Register a file of prompts or a trace", datasets::create)
            .query::<datasets::DatasetQuery>().takes_mib(File(BYTES), 4096).creates::<Dataset>(),
        Route::new(Method::DELETE, "/datasets/{id}", Admin, "Delete a data set", datasets::delete),

        Route::new(Method::GET, "/plugins", Team, "The plugins that the team may use", plugins::list)
            .gives::<Items<PluginEntry>>(),
        Route::new(Method::POST, "/plugins", Team, "Shelve a component", plugins::upload)
            .query::<plugins::UploadQuery>().takes_mib(File(BYTES), MAX_COMPONENT_BYTES as u64 >> 20).heavy().creates::<PluginEntry>(),
        Route::new(Method::POST, "/plugins/oci", Team, "Shelve what an OCI reference holds now", plugins::fetch)
            .takes::<plugins::FetchRequest>().stores().heavy().creates::<PluginEntry>(),
        Route::new(Method::PATCH, "/plugins/{id}", Team, "Say which teams may use one of the team's plugins", plugins::share)
            .takes::<plugins::ShareRequest>().gives::<PluginEntry>(),
        Route::new(Method::DELETE, "/plugins/{id}", Team, "Delete one of the team's plugins", plugins::delete),

        Route::new(Method::GET, "/teams", Admin, "The teams", teams::list).gives::<Items<teams::TeamWithUsage>>(),
        Route::new(Method::POST, "/teams", Admin, "Add a team, with its first token", teams::create)
            .takes::<records::Team>().creates::<teams::Issued<records::Team>>(),
        Route::new(Method::PATCH, "/teams/{id}", Admin, "Rename a team, or set its limits", teams::update)
            .takes::<SomeFields>().gives::<records::Team>(),
        Route::new(Method::DELETE, "/teams/{id}", Admin, "Delete a team, and give its benchmarks to the admin", teams::delete),
        Route::new(Method::GET, "/tokens", Admin, "Whose tokens there are", teams::list_tokens).gives::<Items<Token>>(),
        Route::new(Method::POST, "/tokens", Admin, "Make a token", teams::issue_token)
            .takes::<teams::NewToken>().creates::<teams::Issued<Token>>(),
        Route::new(Method::DELETE, "/tokens/{id}", Admin, "Revoke a token", teams::revoke_token),
    ]
}
