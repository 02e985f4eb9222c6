//! Schedules, which queue a benchmark at set times.

use std::time::SystemTime;

use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::replies::{Answer, done, reply, reply_created, reply_items};
use crate::chores::spec_of_run;
use crate::plan::plan;
use crate::records::{Schedule, checked_name, next_time};
use crate::refusal::{Refusal, require};
use loadcell_client::api::Spec;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSchedule {
    /// `hourly`, `nightly`, `weekly`, or a cron line of five fields, in UTC.
    when: String,
    benchmark: Spec,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleChange {
    when: Option<String>,
    /// It replaces the whole benchmark.
    benchmark: Option<Spec>,
    paused: Option<bool>,
}

pub fn list(call: Call) -> Answer {
    reply_items(call.store().visible_to::<Schedule>(&call.caller)?)
}

pub fn create(call: Call) -> Answer {
    let NewSchedule { when, benchmark } = call.json()?;
    let mut schedule = Schedule {
        id: 0,
        name: String::new(),
        team: call.caller.team.clone(),
        next_at: Some(first_time(&when)?),
        when,
        benchmark,
        last_benchmark_id: None,
        last_error: None,
    };
    check_benchmark(&call, &mut schedule)?;
    let schedule = call.store().add_schedule(schedule)?;
    reply_created(vec![schedule.id], schedule)
}

pub fn update(call: Call) -> Answer {
    let mut changed = own_schedule(&call)?;
    let change: ScheduleChange = call.json()?;
    let when = change.when.as_ref().unwrap_or(&changed.when);
    let next_at = first_time(when)?;
    let replaces_benchmark = change.benchmark.is_some();
    if let Some(benchmark) = change.benchmark {
        changed.benchmark = benchmark;
        changed.next_at = Some(next_at.clone());
        check_benchmark(&call, &mut changed)?;
    }
    // Checking takes time, in which the schedule may have changed. So only what was asked for is replaced.
    reply(call.store().update(call.id, |schedule: &mut Schedule| {
        if replaces_benchmark {
            schedule.name = changed.name;
            schedule.benchmark = changed.benchmark;
        }
        if let Some(when) = change.when {
            schedule.when = when;
        }
        let is_paused = change.paused.unwrap_or(schedule.next_at.is_none());
        schedule.next_at = (!is_paused).then_some(next_at);
    })?)
}

pub fn delete(call: Call) -> Answer {
    call.store().delete::<Schedule>(own_schedule(&call)?.id)?;
    done()
}

fn own_schedule(call: &Call) -> Result<Schedule, Refusal> {
    call.own(|schedule: &Schedule| &schedule.team)
}

fn first_time(when: &str) -> Result<String, Refusal> {
    next_time(when, SystemTime::now()).map_err(|reason| Refusal::of_field("when", reason))
}

/// Plans its first run and drops that, so that a mistake shows now and not in the night.
fn check_benchmark(call: &Call, schedule: &mut Schedule) -> Result<(), Refusal> {
    schedule.name = checked_name("benchmark.name", &schedule.benchmark.name)?;
    require(
        schedule.benchmark.publisher.is_none(),
        "benchmark.publisher",
        "the service runs a scheduled benchmark itself; drop this field",
    )?;
    let team = call.store().caller_of_team(&schedule.team)?;
    plan(&call.resources, spec_of_run(schedule), &team)
        .map_err(|refusal| refusal.within("benchmark"))?;
    Ok(())
}
