//! One stage whose requests the leader shares out among all tasks.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::leader::Followers;
use super::messages::{ToFollower, ToLeader};
use super::offset::Offset;
use super::placement::Placement;
use crate::scenario::Recipe;
use loadcell_core::clock::Clock;
use loadcell_core::metrics::{ClientLoad, TaskLoad};
use loadcell_core::scheduler::{Command, Input, Workers};
use loadcell_net::telemetry::host_name;

/// Every task's threads get this long to start, before the clock does.
const LEAD: Duration = Duration::from_millis(100);

pub struct SharedStage {
    /// The clock that all tasks keep.
    pub clock: Clock,
    followers: Arc<Followers>,
    /// Each follower's clock offset as the stage began.
    offsets: Vec<Offset>,
    placement: Placement,
    /// For each follower, the commands that go to it at the next flush.
    held: Vec<Vec<Command>>,
}

impl SharedStage {
    /// Readies every task for a stage, in which it reports to this scheduler.
    pub fn begin(
        followers: &Arc<Followers>,
        recipe: &Recipe,
        urls: &[url::Url],
        scheduler: &Sender<Input>,
    ) -> Result<Self> {
        let lost = || anyhow!(followers.loss().unwrap_or_else(|| "a task was lost".into()));
        let mut offsets = Vec::new();
        for task in &followers.tasks {
            offsets.push(task.clock_offset(followers.epoch).ok_or_else(lost)?);
        }
        let slowest_ns = offsets
            .iter()
            .map(|offset| offset.error_ns)
            .max()
            .unwrap_or(0);
        let origin = followers.epoch.elapsed() + LEAD + Duration::from_nanos(4 * slowest_ns as u64);
        let clock = Clock::starting_at(followers.epoch + origin);
        for (task, offset) in followers.tasks.iter().zip(&offsets) {
            task.enter_stage(scheduler.clone(), clock);
            task.tell(ToFollower::Begin {
                recipe: recipe.clone(),
                urls: urls.iter().map(url::Url::to_string).collect(),
                origin_ns: (origin.as_nanos() as u64).saturating_add_signed(offset.steady_ns),
            });
        }
        for task in &followers.tasks {
            let Some(ToLeader::Ready(ready)) = task.next_answer() else {
                return Err(lost());
            };
            ready
                .map_err(anyhow::Error::msg)
                .with_context(|| format!("task {} on {}", task.rank, task.host))?;
        }
        Ok(Self {
            clock,
            followers: followers.clone(),
            placement: Placement::new(offsets.len() + 1),
            held: vec![Vec::new(); offsets.len()],
            offsets,
        })
    }

    /// `own` are the leader's workers, which take their share like any other task's.
    pub fn command(&mut self, command: Command, own: &mut impl Workers) {
        let Command::Send(order) = command else {
            for held in &mut self.held {
                held.push(command);
            }
            own.command(command);
            return;
        };
        match self.placement.rank_for(order.turn.session) {
            0 => own.command(command),
            rank => self.held[rank - 1].push(command),
        }
    }

    pub fn flush(&mut self) {
        for (task, held) in self.followers.tasks.iter().zip(&mut self.held) {
            if !held.is_empty() {
                task.give(std::mem::take(held));
            }
        }
    }

    /// Ends the stage on every task, and adds their load to the leader's own.
    pub fn retire(self, mut load: ClientLoad, own_requests: u64) -> ClientLoad {
        let to_ms = |ns: i64| ns as f64 / 1e6;
        load.tasks.push(TaskLoad {
            rank: 0,
            host: host_name(),
            requests: own_requests,
            ..TaskLoad::default()
        });
        for (task, before) in self.followers.tasks.iter().zip(self.offsets) {
            if let Some(ToLeader::Ended(its_load)) = task.ask(ToFollower::End) {
                load.include(&its_load);
            }
            let requests = task.leave_stage();
            let after = task.clock_offset(self.followers.epoch);
            load.tasks.push(TaskLoad {
                rank: task.rank,
                host: task.host.clone(),
                requests,
                clock_offset_ms: Some(to_ms(before.wall_ns)),
                clock_error_ms: Some(to_ms(before.error_ns)),
                clock_drift_ms: after.map(|after| to_ms(after.steady_ns - before.steady_ns)),
            });
        }
        load
    }
}
