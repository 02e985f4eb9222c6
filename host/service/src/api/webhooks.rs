//! Registering webhooks. Only an admin does, so no team can have the service call an address.

use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::replies::{Answer, done, reply, reply_created, reply_items};
use super::teams::check_teams_exist;
use crate::chores::deliver;
use crate::records::{Alert, Event, Webhook, WebhookAddress, checked_name};
use crate::refusal::{Refusal, require};
use loadcell_plumbing::address::parse_url;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    name: String,
    /// It is stored encrypted, and never returned.
    url: String,
    /// With it, each message is signed. It is never returned.
    secret: Option<String>,
    /// The teams whose failures it is told of. By default it is told of all.
    teams: Option<Vec<String>>,
}

pub fn list(call: Call) -> Answer {
    reply_items(call.store().all::<Webhook>()?)
}

pub fn create(call: Call) -> Answer {
    let given: NewWebhook = call.json()?;
    let url = parse_url(given.url.trim()).map_err(|reason| Refusal::of_field("url", reason))?;
    if let Some(teams) = &given.teams {
        require(
            !teams.is_empty(),
            "teams",
            "name a team, or leave this out for all",
        )?;
        check_teams_exist(&call, "teams", teams)?;
    }
    let webhook = Webhook {
        id: 0,
        name: checked_name("name", &given.name)?,
        origin: url.origin().ascii_serialization(),
        teams: given.teams,
        last_delivered_at: None,
        last_error: None,
    };
    let address = WebhookAddress {
        url: url.into(),
        secret: given.secret.filter(|secret| !secret.is_empty()),
    };
    let webhook = call.store().add_webhook(webhook, &address)?;
    reply_created(vec![webhook.id], webhook)
}

pub fn test(call: Call) -> Answer {
    let alert = Alert::new(
        Event::Test,
        &call.caller.team,
        "This is a test from loadcell.",
    );
    reply(deliver(
        call.store(),
        call.id,
        serde_json::to_string(&alert)?,
    )?)
}

pub fn delete(call: Call) -> Answer {
    call.store().delete::<Webhook>(call.id)?;
    done()
}
