//! How busy a worker is, and whether it should nap when it is idle.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// A worker ticks this often. It then sends on, together, the events that nothing waits for.
pub const TICK: Duration = Duration::from_millis(20);
pub const NAP: Duration = Duration::from_micros(250);
const NAP_FROM_STREAMS: usize = 256;

/// What is known of a worker outside its loop.
#[derive(Default)]
pub struct WorkerStatus {
    /// The orders that it has been given and has not yet settled.
    pub open_orders: AtomicUsize,
    /// Whether it has ever had an order ahead of its planned time.
    pub keeps_deadlines: AtomicBool,
    pub all_sends: AtomicUsize,
    /// How many requests it sent between its last two ticks.
    pub recent_sends: AtomicUsize,
}

impl WorkerStatus {
    /// A busy worker would be woken for nearly every token. A short nap lets tokens gather, and
    /// leaves their times alone, since the kernel stamps them.
    pub fn is_worth_a_nap(&self) -> bool {
        if self.keeps_deadlines.load(Relaxed) {
            // A nap delays arrivals, so it is taken only where they follow each other faster than naps do.
            NAP * self.recent_sends.load(Relaxed) as u32 >= TICK
        } else {
            self.open_orders.load(Relaxed) >= NAP_FROM_STREAMS
        }
    }
}
