//! Creating, finding, changing and stopping benchmarks.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::call::Call;
use super::reading::{read_query, take_repeated};
use super::replies::{Answer, done, reply, reply_created};
use super::watch::watch;
use super::whole_benchmark::WholeBenchmark;
use crate::plan::plan;
use crate::queue::SILENT_PUBLISHER;
use crate::records::{check_description, check_labels, checked_name, set_state};
use crate::refusal::{Refusal, require};
use crate::store::Listing;
use loadcell_client::api::{Benchmark, Labels, MAX_MESSAGE_CHARS, State, StateChange, Verdicts};
use loadcell_core::text::printable;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Naming {
    name: Option<String>,
    /// These replace all that it has.
    labels: Option<Labels>,
    /// Null removes it.
    #[serde(default, deserialize_with = "present_or_null")]
    description: Option<Option<String>>,
}

/// Tells a null, which becomes `Some(None)`, from a field that is left out.
fn present_or_null<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(input).map(Some)
}

pub fn list(call: Call) -> Answer {
    let (labels, query) = take_repeated(&call.query, "label");
    let listing = read_query::<Listing>(&query)?.with_labels(labels);
    if listing.watch {
        watch(call, listing)
    } else {
        reply(call.store().list(&listing, &call.caller)?)
    }
}

pub fn create(call: Call) -> Answer {
    let draft = plan(&call.resources, call.json()?, &call.caller)?;
    let mut created = call.queue.add(std::slice::from_ref(&draft))?;
    let benchmark = created.pop().ok_or_else(Refusal::not_found)?;
    reply_created(
        vec![benchmark.id],
        WholeBenchmark::without_report(benchmark, draft.details),
    )
}

pub fn update(call: Call) -> Answer {
    let naming: Naming = call.json()?;
    let may_join_other_series = naming.name.is_some() || naming.labels.is_some();
    let benchmark = call.store().update_benchmark(call.id, |benchmark| {
        if let Some(name) = naming.name {
            benchmark.name = checked_name("name", &name)?;
        }
        if let Some(description) = naming.description {
            benchmark.description = description;
        }
        if let Some(labels) = naming.labels {
            check_labels("labels", &labels)?;
            benchmark.labels = labels;
        }
        check_description(benchmark.description.as_deref())
    })?;
    if may_join_other_series {
        call.store().reassess(call.id)?;
    }
    reply(benchmark)
}

pub fn delete(call: Call) -> Answer {
    call.queue.delete(call.id)?;
    done()
}

pub fn verdict(call: Call) -> Answer {
    // The state is read first and the verdicts last, since that is the order in which they are written.
    let is_active = call.benchmark(call.id)?.state.is_active();
    let is_pending = is_active || call.store().is_unassessed(call.id)?;
    let verdicts = call.benchmark(call.id)?.verdicts;
    reply(Verdicts {
        is_pending,
        verdict: verdicts.iter().map(|judged| judged.verdict).max(),
        verdicts,
    })
}

pub fn asks_to_stop(call: &Call) -> bool {
    call.json()
        .is_ok_and(|change: StateChange| change.state == State::Stopped)
}

pub fn change_state(call: Call) -> Answer {
    let change: StateChange = call.json()?;
    let before = call.benchmark(call.id)?;
    if before.publisher.is_some() {
        change_published_run(&call, before.state, change)
    } else {
        stop_own_run(&call, before.state, &change)
    }
}

fn change_published_run(call: &Call, before: State, change: StateChange) -> Answer {
    call.queue.hear_from(call.id);
    let after = call
        .store()
        .update_benchmark(call.id, |benchmark| apply(change, benchmark))?;
    if after.state != before {
        call.queue.wake();
    }
    reply(after)
}

fn apply(change: StateChange, benchmark: &mut Benchmark) -> Result<(), Refusal> {
    let StateChange {
        state,
        progress,
        message,
    } = change;
    require(
        progress.is_none_or(|percent| (0.0..=100.0).contains(&percent)),
        "progress",
        "give 0 to 100",
    )?;
    if !may_become(benchmark, state) {
        return Err(has_ended(benchmark.state));
    }
    // A running benchmark with no progress cannot tell it. One that ends keeps the last that it told.
    if progress.is_some() || state == State::Running {
        benchmark.progress = progress;
    }
    // Only the queue may say this, since it lets the benchmark come back.
    let message = message.map(|message| printable(&message, MAX_MESSAGE_CHARS));
    let message = message.filter(|message| !message.contains(SILENT_PUBLISHER));
    let default_message = (state == State::Stopped).then_some("Stopped.");
    set_state(benchmark, state, message.as_deref().or(default_message));
    Ok(())
}

/// An error may be corrected. Only a publisher that was given up for its silence takes its target again.
fn may_become(benchmark: &Benchmark, state: State) -> bool {
    match (benchmark.state, state) {
        (State::Error, State::Stopped) => false,
        (State::Error, State::Completed | State::Error) => true,
        (State::Error, _) => benchmark.message.as_deref() == Some(SILENT_PUBLISHER),
        (earlier, _) => earlier.is_active(),
    }
}

fn stop_own_run(call: &Call, before: State, change: &StateChange) -> Answer {
    require(
        change.state == State::Stopped,
        "state",
        "the service runs this one, so it can only be set to `stopped`",
    )?;
    if !before.is_active() {
        return Err(has_ended(before));
    }
    call.queue.stop(call.id)?;
    let after = call.benchmark(call.id)?;
    if after.state != State::Stopped {
        return Err(has_ended(after.state));
    }
    reply(after)
}

fn has_ended(state: State) -> Refusal {
    let reason = format!(
        "it has ended as `{}`; only a pending, queued or running one can be stopped",
        state.name()
    );
    Refusal::of_field("state", reason).with_status(409)
}
