//! Queues the benchmark of each schedule that is due.

use std::time::SystemTime;

use crate::plan::plan;
use crate::queue::Queue;
use crate::records::{Alert, AuditEntry, Event, Schedule, next_time, now};
use crate::refusal::Refusal;
use crate::resources::Resources;
use loadcell_client::api::{Benchmark, MAX_NAME_CHARS, Spec};
use loadcell_core::text::printable;

/// Each run has its schedule's name under this label, for a series to filter by.
const SCHEDULE_LABEL: &str = "schedule";
/// A time is such as `2027-01-02T02:00` up to here.
const CHARS_TO_THE_MINUTE: usize = 16;

/// A schedule that came due several times while the service was down runs once.
pub fn queue_due(resources: &Resources, queue: &Queue) -> Result<bool, Refusal> {
    // They stay due until there is room.
    if !resources.disk.has_room_for(0) {
        return Ok(false);
    }
    let store = &resources.store;
    for schedule in store.due_schedules(&now())? {
        let outcome = queue_once(resources, queue, &schedule)
            .map_err(|refusal| resources.folder.hide_path(&refusal.message));
        if let Err(cause) = &outcome {
            let Schedule { name, team, .. } = &schedule;
            let text =
                format!("The schedule {name} of the team {team} could not queue its run: {cause}");
            store.post_alert(&Alert::new(Event::ScheduleFailed, team, &text))?;
        }
        store.update(schedule.id, |schedule: &mut Schedule| {
            // It may have been paused meanwhile.
            if schedule.next_at.is_some() {
                schedule.next_at = next_time(&schedule.when, SystemTime::now()).ok();
            }
            schedule.last_benchmark_id = outcome.clone().ok().or(schedule.last_benchmark_id);
            schedule.last_error = outcome.err();
        })?;
    }
    Ok(false)
}

/// The benchmark that a schedule queues at its next time.
pub fn spec_of_run(schedule: &Schedule) -> Spec {
    let due_at = schedule.next_at.as_deref().unwrap_or_default();
    let time = due_at.get(..CHARS_TO_THE_MINUTE).unwrap_or_default();
    let name = printable(&schedule.name, MAX_NAME_CHARS - CHARS_TO_THE_MINUTE - 2);
    let mut spec = schedule.benchmark.clone();
    spec.name = format!("{name} {time}Z");
    spec.labels
        .insert(SCHEDULE_LABEL.into(), schedule.name.clone());
    spec
}

fn queue_once(resources: &Resources, queue: &Queue, schedule: &Schedule) -> Result<i64, Refusal> {
    let store = &resources.store;
    let spec = spec_of_run(schedule);
    // The name has the time in it, so a crash just after queueing does not queue it twice.
    if let Some(queued) = store.benchmark_named(&schedule.team, &spec.name)? {
        return Ok(queued.id);
    }
    let last = schedule
        .last_benchmark_id
        .and_then(|id| store.get::<Benchmark>(id).ok());
    if let Some(last) = last.filter(|last| last.state.is_active()) {
        let message = format!(
            "its last run, #{}, has not ended, so this one is skipped",
            last.id
        );
        return Err(Refusal::new(409, message));
    }
    resources.room_of(&schedule.team)?.check(0)?;
    let draft = plan(resources, spec, &store.caller_of_team(&schedule.team)?)?;
    let benchmark = queue.add(&[draft])?.pop().ok_or_else(Refusal::not_found)?;
    store.add_to_audit(AuditEntry {
        team: benchmark.team,
        action: format!("POST /benchmarks/{}", benchmark.id),
        name: Some(benchmark.name),
        ..AuditEntry::default()
    })?;
    Ok(benchmark.id)
}
