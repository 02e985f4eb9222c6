//! Gives each team its own share of the service, so that no team can use up another's.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::{Body, Bytes};
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::refusal::Refusal;

/// So many of a team's requests are carried out at once, which bounds their memory. The rest wait.
const TURNS: usize = 15;
/// A request that may take much memory waits apart from those, so that it holds none of them up.
const HEAVY_TURNS: usize = 1;
/// Each team has so many streams to itself, and takes any more from those that all teams share.
const OWN_STREAMS: usize = 50;
const COMMON_STREAMS: usize = 2000;

pub struct Traffic {
    shares: Mutex<HashMap<String, Arc<Share>>>,
    common_streams: Arc<Semaphore>,
    replies_by_status: Mutex<BTreeMap<u16, u64>>,
}

pub struct Share {
    turns: Arc<Semaphore>,
    heavy_turns: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    /// The bytes of the team's files that are arriving, and so are in no benchmark's size yet.
    uploaded_bytes: AtomicU64,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Traffic {
    pub fn new() -> Self {
        Self {
            shares: Mutex::default(),
            common_streams: Arc::new(Semaphore::new(COMMON_STREAMS)),
            replies_by_status: Mutex::default(),
        }
    }

    /// The requests that need no token have the share of the team with no name.
    pub fn share_of(&self, team: &str) -> Arc<Share> {
        let new_share = || {
            Arc::new(Share {
                turns: Arc::new(Semaphore::new(TURNS)),
                heavy_turns: Arc::new(Semaphore::new(HEAVY_TURNS)),
                streams: Arc::new(Semaphore::new(OWN_STREAMS)),
                uploaded_bytes: AtomicU64::new(0),
            })
        };
        locked(&self.shares)
            .entry(team.into())
            .or_insert_with(new_share)
            .clone()
    }

    /// A stream with no known end holds one of these for as long as it is open.
    pub fn stream_permit(&self, team: &str) -> Result<OwnedSemaphorePermit, Refusal> {
        let own = self.share_of(team).streams.clone().try_acquire_owned();
        let permit = own.or_else(|_| self.common_streams.clone().try_acquire_owned());
        permit.map_err(|_| {
            let message = format!(
                "your team's {OWN_STREAMS} streams are open, and so are the {COMMON_STREAMS} that all teams share; close one, or poll"
            );
            Refusal::new(429, message)
        })
    }

    pub fn open_streams(&self) -> usize {
        let shares = locked(&self.shares);
        let own = shares
            .values()
            .map(|share| OWN_STREAMS - share.streams.available_permits());
        own.sum::<usize>() + COMMON_STREAMS - self.common_streams.available_permits()
    }

    pub fn count_reply(&self, status: u16) {
        *locked(&self.replies_by_status).entry(status).or_default() += 1;
    }

    pub fn replies_by_status(&self) -> BTreeMap<u16, u64> {
        locked(&self.replies_by_status).clone()
    }
}

impl Share {
    pub async fn turn(&self, is_heavy: bool) -> Result<Turn, Refusal> {
        let turns = if is_heavy {
            &self.heavy_turns
        } else {
            &self.turns
        };
        let permit = turns.clone().acquire_owned().await?;
        Ok(Turn(Arc::new(permit)))
    }

    pub fn begin_upload(self: &Arc<Self>) -> Upload {
        Upload {
            share: self.clone(),
            bytes: 0,
        }
    }
}

pub struct Turn(Arc<OwnedSemaphorePermit>);

impl Turn {
    /// A reply that is whole in memory keeps the turn until it has left, however slowly it is read.
    /// One that is streamed holds only a chunk at a time, and gives the turn back at once.
    pub fn hold_until_sent(self, response: Response) -> Response {
        struct HeldBytes {
            bytes: Bytes,
            _turn: Arc<OwnedSemaphorePermit>,
        }
        impl AsRef<[u8]> for HeldBytes {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        let Some(length @ 1..) = response.body().size_hint().exact() else {
            return response;
        };
        let hold = move |bytes| {
            let _turn = self.0.clone();
            Bytes::from_owner(HeldBytes { bytes, _turn })
        };
        let mut response =
            response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&hold))));
        response
            .headers_mut()
            .insert("content-length", length.into());
        response
    }
}

/// One file that is arriving. It counts against its team until this is dropped.
pub struct Upload {
    share: Arc<Share>,
    bytes: u64,
}

impl Upload {
    /// Gives the bytes of all the team's files that are arriving.
    pub fn add(&mut self, bytes: u64) -> u64 {
        self.bytes += bytes;
        self.share
            .uploaded_bytes
            .fetch_add(bytes, Ordering::Relaxed)
            + bytes
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.share
            .uploaded_bytes
            .fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_team_that_takes_all_it_can_leaves_the_others_theirs() {
        let traffic = Traffic::new();
        let streams: Vec<_> = std::iter::from_fn(|| traffic.stream_permit("a").ok()).collect();
        assert_eq!((streams.len(), traffic.open_streams()), (2050, 2050));
        assert!(traffic.stream_permit("b").is_ok());

        let turn = |team, is_heavy| traffic.share_of(team).turn(is_heavy).now_or_never();
        let _heavy = turn("a", true).unwrap();
        let share = traffic.share_of("a");
        let mut second_heavy = std::pin::pin!(share.turn(true));
        assert!(second_heavy.as_mut().now_or_never().is_none());
        assert!(turn("a", false).is_some() && turn("b", true).is_some());
    }
}
