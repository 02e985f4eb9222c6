//! Deletes the benchmarks that their team no longer keeps.

use std::time::SystemTime;

use crate::queue::Queue;
use crate::records::{AuditEntry, Team, timestamp};
use crate::refusal::Refusal;
use crate::resources::Resources;

/// So many of a team's are deleted before the next team has its turn.
const BATCH: u32 = 200;

/// Gives true if more may have expired.
pub fn apply_retention(resources: &Resources, queue: &Queue) -> Result<bool, Refusal> {
    let store = &resources.store;
    let mut has_more = false;
    for team in store.all::<Team>()? {
        store.trim_audit(&team.name)?;
        let Some(kept_since) = team.kept_since(SystemTime::now()) else {
            continue;
        };
        let expired = store.expired_benchmarks(&team.name, &timestamp(kept_since), BATCH)?;
        has_more |= expired.len() == BATCH as usize;
        for id in expired {
            let benchmark = match queue.delete(id) {
                // It has just been deleted, or made a baseline.
                Err(refusal) if !refusal.is_the_services_fault() => continue,
                deleted => deleted?,
            };
            store.add_to_audit(AuditEntry {
                team: benchmark.team,
                action: format!("DELETE /benchmarks/{id}"),
                name: Some(benchmark.name),
                ..AuditEntry::default()
            })?;
        }
    }
    Ok(has_more)
}
