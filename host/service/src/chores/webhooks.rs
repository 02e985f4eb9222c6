//! Tells webhooks of failures. A message is sent at least once, unless its webhook is down for a day.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use ring::hmac;

use crate::records::{Webhook, WebhookAddress, now, timestamp};
use crate::refusal::Refusal;
use crate::resources::Resources;
use crate::store::Store;
use loadcell_core::text::{hex, printable};
use loadcell_plumbing::address::{is_loopback, parse_url};
use loadcell_plumbing::http::{block_on, client_builder};

const SIGNATURE_HEADER: &str = "x-loadcell-signature";
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// The pause doubles after each failure, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// Gives false if nothing is due.
pub fn deliver_next(resources: &Resources) -> Result<bool, Refusal> {
    let store = &resources.store;
    let Some(delivery) = store.next_delivery(&now())? else {
        return Ok(false);
    };
    if deliver(store, delivery.webhook_id, delivery.message.clone())?
        .last_error
        .is_none()
    {
        store.finish_delivery(delivery.id)?;
    } else {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(delivery.attempts));
        let until = timestamp(SystemTime::now() + pause.min(LONGEST_PAUSE));
        store.postpone_after(&delivery, &until, MAX_AGE)?;
    }
    Ok(true)
}

/// Tries once, and gives the webhook with the outcome.
pub fn deliver(store: &Store, webhook_id: i64, message: String) -> Result<Webhook, Refusal> {
    let address = store.address_of_webhook(webhook_id);
    let outcome = address.and_then(|address| post(&address, message));
    store.update(webhook_id, |webhook: &mut Webhook| {
        if outcome.is_ok() {
            webhook.last_delivered_at = Some(now());
        }
        webhook.last_error = outcome
            .err()
            .map(|error| printable(&format!("{error:#}"), 500));
    })
}

/// A redirect is not followed, since it would lead to an address that the admin has not registered.
fn post(address: &WebhookAddress, message: String) -> Result<()> {
    let url = parse_url(&address.url).map_err(anyhow::Error::msg)?;
    let mut client = client_builder()
        .redirect(Policy::none())
        .timeout(TIME_TO_ANSWER);
    if is_loopback(url.host_str().unwrap_or_default()) {
        client = client.no_proxy();
    }
    if url.scheme() != "https" {
        // A bare container has no certificates to load.
        client = client.tls_certs_only([]);
    }
    let mut request = client
        .build()?
        .post(url)
        .header(CONTENT_TYPE, "application/json");
    if let Some(secret) = &address.secret {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let signature = hex(hmac::sign(&key, message.as_bytes()).as_ref());
        request = request.header(SIGNATURE_HEADER, format!("sha256={signature}"));
    }
    let sent = block_on(async { request.body(message).send().await })?;
    let status = sent.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "it answers {status}");
    Ok(())
}
