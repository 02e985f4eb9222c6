//! Gathers what the queue decides by.

use std::collections::{HashMap, HashSet};

use super::actions::Entry;
use super::runs::Runs;
use crate::records::{Target, Team};
use crate::refusal::Refusal;
use crate::resources::Resources;
use loadcell_client::api::Benchmark;

/// The benchmarks that have not ended, with the oldest first.
pub fn survey(resources: &Resources, runs: &mut Runs) -> Result<Vec<Entry>, Refusal> {
    let (active, targets) = resources.store.active_benchmarks_and_targets()?;
    runs.track(&active);
    if active.is_empty() {
        return Ok(Vec::new());
    }
    let targets = targets.into_iter();
    let targets: HashMap<i64, Target> = targets.map(|target| (target.id, target)).collect();
    let server_of = |benchmark: &Benchmark| Some(targets.get(&benchmark.target_id?)?.server());
    let busy_servers: HashSet<_> = (active.iter())
        .filter(|benchmark| runs.has_child(benchmark.id))
        .map(server_of)
        .collect();
    for benchmark in &active {
        if busy_servers.contains(&server_of(benchmark)) {
            runs.restart_wait(benchmark.id);
        }
    }
    let teams_over_limit = teams_over_limit(resources, runs, &active)?;
    let is_disk_full = !resources.disk.has_room_for_runs();
    let entry = |benchmark: Benchmark| {
        let id = benchmark.id;
        let target = benchmark.target_id.and_then(|id| targets.get(&id));
        Entry {
            server: target.map(Target::server),
            has_child: runs.has_child(id),
            wait: runs.wait(id),
            silence: runs.silence(id),
            has_lost_its_target: target.is_some_and(|target| !target.is_open_to(&benchmark.team)),
            is_team_over_limit: teams_over_limit.contains(&benchmark.team),
            lacks_disk: is_disk_full || runs.has_just_paused(id),
            benchmark,
        }
    };
    Ok(active.into_iter().map(entry).collect())
}

/// A running benchmark grows, so its size is taken anew where its team has a limit.
fn teams_over_limit(
    resources: &Resources,
    runs: &Runs,
    active: &[Benchmark],
) -> Result<HashSet<String>, Refusal> {
    let mut over_limit = HashSet::new();
    for team in resources.store.all::<Team>()? {
        let Some(limit_bytes) = team.max_disk_bytes() else {
            continue;
        };
        for benchmark in active
            .iter()
            .filter(|benchmark| benchmark.team == team.name)
        {
            if runs.has_child(benchmark.id) {
                resources.measure_size(benchmark.id)?;
            }
        }
        if resources.bytes_of_team(&team.name)? >= limit_bytes {
            over_limit.insert(team.name);
        }
    }
    Ok(over_limit)
}
