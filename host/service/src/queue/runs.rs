//! What the queue keeps only in memory.

use std::collections::HashMap;
use std::io::PipeWriter;
use std::time::{Duration, Instant};

use loadcell_client::api::Benchmark;

/// A run that failed to write waits this long, even if the disk seems to have room.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);

/// Why a run was told to end before its time.
#[derive(Clone)]
pub enum Interruption {
    /// It carries the reason, unless a user stopped it.
    Stop(Option<String>),
    Pause,
}

enum Child {
    Going {
        /// The child's standard input. Closing it stops the child.
        _input: PipeWriter,
    },
    Ending(Interruption),
}

/// What is known of one benchmark that has not ended.
struct Tracked {
    /// When its publisher last reported, or else when it was first seen.
    heard_at: Instant,
    waiting_since: Instant,
    paused_at: Option<Instant>,
    has_had_child: bool,
}

#[derive(Default)]
pub struct Runs {
    children: HashMap<i64, Child>,
    tracked: HashMap<i64, Tracked>,
}

impl Runs {
    /// Forgets the benchmarks that have ended, and starts the clock of those that are new.
    pub fn track(&mut self, active: &[Benchmark]) {
        let mut earlier = std::mem::take(&mut self.tracked);
        for Benchmark { id, .. } in active {
            let tracked = earlier.remove(id).unwrap_or(Tracked {
                heard_at: Instant::now(),
                waiting_since: Instant::now(),
                paused_at: None,
                has_had_child: false,
            });
            self.tracked.insert(*id, tracked);
        }
    }

    pub fn hear_from(&mut self, id: i64) {
        if let Some(tracked) = self.tracked.get_mut(&id) {
            tracked.heard_at = Instant::now();
        }
    }

    pub fn silence(&self, id: i64) -> Duration {
        let tracked = self.tracked.get(&id);
        tracked.map_or(Duration::ZERO, |tracked| tracked.heard_at.elapsed())
    }

    /// Time behind the service's own runs is not held against a publisher.
    pub fn restart_wait(&mut self, id: i64) {
        if let Some(tracked) = self.tracked.get_mut(&id) {
            tracked.waiting_since = Instant::now();
        }
    }

    pub fn wait(&self, id: i64) -> Duration {
        let tracked = self.tracked.get(&id);
        tracked.map_or(Duration::ZERO, |tracked| tracked.waiting_since.elapsed())
    }

    pub fn add_child(&mut self, id: i64, input: PipeWriter) {
        self.children.insert(id, Child::Going { _input: input });
        if let Some(tracked) = self.tracked.get_mut(&id) {
            tracked.has_had_child = true;
        }
    }

    pub fn has_child(&self, id: i64) -> bool {
        self.children.contains_key(&id)
    }

    /// Whether this process has run it before.
    pub fn has_had_child(&self, id: i64) -> bool {
        self.tracked
            .get(&id)
            .is_some_and(|tracked| tracked.has_had_child)
    }

    /// Tells the benchmark's child to end. A stop is never turned into a pause.
    pub fn interrupt(&mut self, id: i64, interruption: Interruption) {
        if let Some(child) = self.children.get_mut(&id)
            && !matches!(child, Child::Ending(Interruption::Stop(_)))
        {
            *child = Child::Ending(interruption);
        }
    }

    /// Gives the reason, if the child was told to end.
    pub fn remove_child(&mut self, id: i64) -> Option<Interruption> {
        match self.children.remove(&id)? {
            Child::Going { .. } => None,
            Child::Ending(interruption) => Some(interruption),
        }
    }

    pub fn note_pause(&mut self, id: i64) {
        if let Some(tracked) = self.tracked.get_mut(&id) {
            tracked.paused_at = Some(Instant::now());
        }
    }

    pub fn has_just_paused(&self, id: i64) -> bool {
        let paused_at = self.tracked.get(&id).and_then(|tracked| tracked.paused_at);
        paused_at.is_some_and(|time| time.elapsed() < SHORTEST_PAUSE)
    }
}
