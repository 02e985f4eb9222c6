//! Stage time: nanoseconds from a stage's start, which every thread and machine can agree on.

use std::time::{Duration, Instant};

pub const NS_PER_MS: u64 = 1_000_000;
pub const NS_PER_S: u64 = 1_000_000_000;

/// The longest time that a user or plugin may name: a year, far from where sums overflow.
pub const MAX_TIME_S: f64 = 365.0 * 86_400.0;

pub fn to_ms(ns: u64) -> f64 {
    ns as f64 / NS_PER_MS as f64
}

pub fn to_s(ns: u64) -> f64 {
    ns as f64 / NS_PER_S as f64
}

pub fn to_ns(seconds: f64) -> u64 {
    (seconds.min(MAX_TIME_S) * NS_PER_S as f64).round() as u64
}

/// Converts between stage time and this machine's monotonic clock.
#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
}

impl Clock {
    /// A clock that reads 0 until `lead` has passed.
    pub fn starting_in(lead: Duration) -> Self {
        Self::starting_at(Instant::now() + lead)
    }

    pub fn starting_at(origin: Instant) -> Self {
        Self { origin }
    }

    pub fn now_ns(&self) -> u64 {
        self.ns_at(Instant::now())
    }

    #[inline]
    pub fn ns_at(&self, instant: Instant) -> u64 {
        instant.saturating_duration_since(self.origin).as_nanos() as u64
    }

    pub fn instant_at(&self, ns: u64) -> Instant {
        self.origin + Duration::from_nanos(ns)
    }
}
