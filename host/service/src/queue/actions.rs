//! Decides what the queue does next, without a clock or a database.

use std::collections::HashMap;
use std::time::Duration;

use loadcell_client::api::{Benchmark, State};

/// A publisher that is alive reports far more often than this.
const MAX_SILENCE: Duration = Duration::from_secs(300);

/// A benchmark that has this message may come back, if its publisher is heard from again.
pub const SILENT_PUBLISHER: &str = "Its publisher has not reported for five minutes.";
pub const WAITING_FOR_DISK: &str = "Waiting for room on the service's disk.";
const WAITING_FOR_TARGET: &str = "Waiting for the target.";
const WAITING_FOR_LIMIT: &str =
    "Waiting, since the team is at its limit on disk. Delete some of its benchmarks.";
const LOST_TARGET: &str = "Stopped, since the target is no longer shared with the team.";
const OVER_LIMIT: &str = "Stopped, since the team has reached its limit on disk.";

/// A benchmark that has not ended, with all that decides about it.
#[derive(Default)]
pub struct Entry {
    pub benchmark: Benchmark,
    /// Those with the same server share a queue. A run that is published under no target has none.
    pub server: Option<String>,
    pub has_child: bool,
    /// How long it has waited since the service last ran anything on its server.
    pub wait: Duration,
    /// The time since its publisher last reported.
    pub silence: Duration,
    pub has_lost_its_target: bool,
    pub is_team_over_limit: bool,
    pub lacks_disk: bool,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Start,
    /// It carries the message that the benchmark is to show, as the next one does.
    Wait(String),
    Stop(String),
    /// Stop it, so that it resumes later.
    Pause,
    GiveUp,
}

impl Entry {
    fn is_published(&self) -> bool {
        self.benchmark.publisher.is_some()
    }

    fn is_sending(&self) -> bool {
        self.has_child || (self.is_published() && self.benchmark.state == State::Running)
    }

    /// What is to be done about one that needs no turn, as it has a child or a publisher.
    fn action_while_going(&self) -> Option<Action> {
        if self.has_lost_its_target {
            Some(Action::Stop(LOST_TARGET.into()))
        } else if self.is_published() {
            (self.silence > MAX_SILENCE).then_some(Action::GiveUp)
        } else if self.lacks_disk {
            Some(Action::Pause)
        } else {
            self.is_team_over_limit
                .then(|| Action::Stop(OVER_LIMIT.into()))
        }
    }

    /// There is nothing to do if it already waits with that message.
    fn wait(&self, message: &str) -> Option<(i64, Action)> {
        let benchmark = &self.benchmark;
        let says_so =
            benchmark.state == State::Queued && benchmark.message.as_deref() == Some(message);
        (!says_so).then(|| (benchmark.id, Action::Wait(message.into())))
    }
}

/// The entries come oldest first. Once one has waited for `max_hold`, the published runs on its
/// server are stopped. The bound is on its wait, so a chain of short runs cannot hold it up either.
pub fn actions(entries: &[Entry], max_hold: Duration) -> Vec<(i64, Action)> {
    let mut holders: HashMap<&Option<String>, Vec<&Entry>> = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.is_sending()) {
        holders.entry(&entry.server).or_default().push(entry);
    }
    let mut actions = Vec::new();
    for entry in entries {
        let id = entry.benchmark.id;
        let holders = holders.entry(&entry.server).or_default();
        if entry.has_child || entry.is_published() {
            actions.extend(entry.action_while_going().map(|action| (id, action)));
        } else if entry.has_lost_its_target {
            actions.push((id, Action::Stop(LOST_TARGET.into())));
        } else if entry.lacks_disk {
            actions.extend(entry.wait(WAITING_FOR_DISK));
        } else if entry.is_team_over_limit {
            actions.extend(entry.wait(WAITING_FOR_LIMIT));
        } else if holders.is_empty() {
            holders.push(entry);
            actions.push((id, Action::Start));
        } else if !holders.iter().all(|holder| holder.is_published()) {
            actions.extend(entry.wait(WAITING_FOR_TARGET));
        } else if entry.wait < max_hold {
            actions.extend(entry.wait(&held_by(&holders[0].benchmark, max_hold)));
        } else {
            let max_hold = humantime::format_duration(max_hold);
            let reason = format!("Stopped, since #{id} had waited {max_hold} for the target.");
            // It starts at the next look, by when their publishers have heard.
            let stopped = std::mem::replace(holders, vec![entry]).into_iter();
            actions
                .extend(stopped.map(|holder| (holder.benchmark.id, Action::Stop(reason.clone()))));
        }
    }
    actions
}

fn held_by(holder: &Benchmark, max_hold: Duration) -> String {
    format!(
        "Waiting for the target, which the team {} holds with its published run #{}. That run is stopped once this one has waited {}.",
        holder.team,
        holder.id,
        humantime::format_duration(max_hold)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use State::{Pending, Queued, Running};
    use loadcell_client::api::Publisher;

    const HOUR: Duration = Duration::from_secs(3600);

    fn entry(id: i64, server: &str, state: State) -> Entry {
        let benchmark = Benchmark {
            id,
            state,
            team: "a".into(),
            message: Some(WAITING_FOR_TARGET.into()),
            ..Benchmark::default()
        };
        Entry {
            benchmark,
            server: Some(server.into()),
            ..Entry::default()
        }
    }

    fn published(id: i64) -> Entry {
        let mut entry = entry(id, "one", Running);
        entry.benchmark.publisher = Some(Publisher { host: "h".into() });
        entry
    }

    fn wait(message: &str) -> Action {
        Action::Wait(message.into())
    }

    #[test]
    fn each_server_takes_its_oldest_and_the_rest_wait() {
        let mut entries = [
            entry(1, "one", Running),
            entry(2, "one", Queued),
            entry(3, "one", Pending),
            entry(4, "two", Queued),
            entry(5, "two", Pending),
        ];
        let after_a_restart = actions(&entries, HOUR);
        entries[0].has_child = true;
        let expected = [
            (1, Action::Start),
            (3, wait(WAITING_FOR_TARGET)),
            (4, Action::Start),
            (5, wait(WAITING_FOR_TARGET)),
        ];
        assert_eq!(after_a_restart, expected);
        assert_eq!(actions(&entries, HOUR), expected[1..]);
    }

    #[test]
    fn a_published_run_holds_its_server_until_it_falls_silent() {
        let mut entries = [entry(1, "one", Queued), published(2)];
        entries[1].silence = MAX_SILENCE;
        let holder = held_by(&entries[1].benchmark, HOUR);
        assert!(holder.contains("the team a holds with its published run #2"));
        assert_eq!(actions(&entries, HOUR), [(1, wait(&holder))]);
        entries[1].silence *= 2;
        assert_eq!(actions(&entries, HOUR)[1], (2, Action::GiveUp));
    }

    #[test]
    fn a_benchmark_that_has_waited_too_long_stops_each_published_run_once() {
        let mut entries = [
            entry(1, "one", Queued),
            entry(2, "one", Queued),
            published(3),
            published(4),
        ];
        entries[0].wait = HOUR;
        entries[1].wait = HOUR;
        let stop = || Action::Stop("Stopped, since #1 had waited 1h for the target.".into());
        assert_eq!(actions(&entries, HOUR), [(3, stop()), (4, stop())]);
    }

    #[test]
    fn without_room_runs_pause_and_wait_and_a_team_over_its_limit_holds_nobody_up() {
        let mut entries = [
            entry(1, "one", Running),
            entry(2, "two", Queued),
            entry(3, "two", Queued),
        ];
        entries[0].has_child = true;
        entries[0].is_team_over_limit = true;
        entries[1].is_team_over_limit = true;
        let expected = [
            (1, Action::Stop(OVER_LIMIT.into())),
            (2, wait(WAITING_FOR_LIMIT)),
            (3, Action::Start),
        ];
        assert_eq!(actions(&entries, HOUR), expected);
        for entry in &mut entries {
            entry.lacks_disk = true;
        }
        let expected = [
            (1, Action::Pause),
            (2, wait(WAITING_FOR_DISK)),
            (3, wait(WAITING_FOR_DISK)),
        ];
        assert_eq!(actions(&entries, HOUR), expected);
    }
}
