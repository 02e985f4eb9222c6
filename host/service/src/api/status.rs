//! How the service itself is doing, for a probe and for Prometheus.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use super::call::Call;
use super::replies::{Answer, reply, reply_as};
use crate::records::Team;
use loadcell_plumbing::prometheus::{MEDIA_TYPE, Page};

#[derive(JsonSchema, Serialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Health {
    Ok,
    /// It comes with status 503. Only the reserve is left, so teams can store nothing.
    DiskFull,
}

pub fn health(call: Call) -> Answer {
    if call.resources.disk.has_room_for(0) {
        return reply(Health::Ok);
    }
    let mut response = reply(Health::DiskFull)?;
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    Ok(response)
}

/// Any team's token will do, so that a scraper needs no admin's. Only an admin's shows other teams.
pub fn metrics(call: Call) -> Answer {
    let store = call.store();
    let disk = &call.resources.disk;
    let mut page = Page::default();
    for (name, help, value) in [
        (
            "disk_free_bytes",
            "What is free on the data folder's disk.",
            disk.free_bytes(),
        ),
        (
            "disk_reserve_bytes",
            "The part of that which teams may not use.",
            disk.reserve_bytes,
        ),
        (
            "open_streams",
            "Open watches and followed logs.",
            call.traffic.open_streams() as u64,
        ),
        (
            "waiting_alerts",
            "Messages that webhooks have yet to take.",
            store.waiting_deliveries()?.into(),
        ),
    ] {
        page.open(&format!("service_{name}"), "gauge", help);
        page.add("", &[], value as f64);
    }
    page.open(
        "service_replies_total",
        "counter",
        "The API's replies, by their status.",
    );
    for (status, count) in call.traffic.replies_by_status() {
        page.add("", &[("status", &status.to_string())], count as f64);
    }

    page.open(
        "service_benchmarks",
        "gauge",
        "Stored benchmarks, by their team and state.",
    );
    for counted in store.state_counts()? {
        if call.caller.may_change(&counted.team) {
            page.add(
                "",
                &[("team", &counted.team), ("state", &counted.state)],
                counted.count.into(),
            );
        }
    }
    let mut teams = store.all::<Team>()?;
    teams.retain(|team| call.caller.may_change(&team.name));
    page.open(
        "service_team_disk_bytes",
        "gauge",
        "What a team's benchmarks and plugins take.",
    );
    for team in &teams {
        page.add(
            "",
            &[("team", &team.name)],
            call.resources.bytes_of_team(&team.name)? as f64,
        );
    }
    page.open(
        "service_team_disk_limit_bytes",
        "gauge",
        "The most that they may take.",
    );
    for team in &teams {
        if let Some(limit_bytes) = team.max_disk_bytes() {
            page.add("", &[("team", &team.name)], limit_bytes as f64);
        }
    }
    reply_as(MEDIA_TYPE, page.text)
}
