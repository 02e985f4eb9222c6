//! A list's changes, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderValue;
use futures_util::{StreamExt, stream};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, timeout_at};

use super::call::Call;
use super::replies::{Answer, reply_as};
use crate::store::{Change, Listing};
use loadcell_client::api::Benchmark;

/// A comment keeps proxies from closing an idle stream, and shows when the watcher has gone.
const COMMENT_EVERY: Duration = Duration::from_secs(15);

pub fn watch(call: Call, listing: Listing) -> Answer {
    listing.check()?;
    let watcher = Watcher {
        changes: call.store().watch(),
        _permit: call.traffic.stream_permit(&call.caller.team)?,
        call,
        listing,
    };
    let changes = stream::unfold(watcher, |mut watcher| async move {
        let event = watcher.next_event().await?;
        Some((event, watcher))
    });
    let events = stream::iter([": watching\n\n".to_owned()]).chain(changes);
    let body = Body::from_stream(events.map(Ok::<_, Infallible>));
    let mut response = reply_as("text/event-stream", body)?;
    // Without this, nginx holds the events back.
    response
        .headers_mut()
        .insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(response)
}

struct Watcher {
    changes: Receiver<Arc<Change>>,
    call: Call,
    listing: Listing,
    _permit: OwnedSemaphorePermit,
}

impl Watcher {
    /// Gives `None` when the stream is to end.
    async fn next_event(&mut self) -> Option<String> {
        let deadline = Instant::now() + COMMENT_EVERY;
        loop {
            let change = match timeout_at(deadline, self.changes.recv()).await {
                Err(_) => return Some(":\n\n".into()),
                Ok(Err(RecvError::Closed)) => return None,
                // A change of access may be among those that were missed.
                Ok(Err(RecvError::Lagged(_))) => return self.call.renew_access().await.then(reset),
                Ok(Ok(change)) => change,
            };
            match &*change {
                Change::Benchmark {
                    before,
                    after,
                    json,
                } => {
                    if let Some(name) = self.event_name(before.as_deref(), after.as_deref()) {
                        return Some(event(name, json));
                    }
                }
                Change::Access => {
                    let earlier = self.call.caller.clone();
                    if !self.call.renew_access().await {
                        return None;
                    }
                    if self.call.caller != earlier {
                        return Some(reset());
                    }
                }
            }
        }
    }

    /// Gives `None` for a change that does not touch the watcher's list.
    fn event_name(
        &self,
        before: Option<&Benchmark>,
        after: Option<&Benchmark>,
    ) -> Option<&'static str> {
        let is_listed = |benchmark| self.listing.includes(benchmark, &self.call.caller);
        match (before.map(is_listed), after.map(is_listed)) {
            (None, Some(true)) => Some("created"),
            (Some(_), Some(true)) => Some("updated"),
            (Some(true), Some(false)) => Some("left"),
            (Some(true), None) => Some("deleted"),
            _ => None,
        }
    }
}

fn event(name: &str, json: &str) -> String {
    format!("event: {name}\ndata: {json}\n\n")
}

/// Tells the watcher to list anew.
fn reset() -> String {
    event("reset", "{}")
}
