//! Series, and their history.

use super::call::Call;
use super::replies::{Answer, done, reply, reply_created, reply_items};
use super::teams::check_teams_exist;
use crate::analysis::parse_gates;
use crate::history::{history_of, named_run};
use crate::records::{Series, check_labels, checked_name};
use crate::refusal::{Refusal, require};
use crate::store::Listing;

const MAX_GATES: usize = 50;

pub fn list(call: Call) -> Answer {
    reply_items(call.store().visible_to::<Series>(&call.caller)?)
}

pub fn get(call: Call) -> Answer {
    reply(own_series(&call)?)
}

pub fn history(call: Call) -> Answer {
    let series = own_series(&call)?;
    reply(history_of(call.store(), &series, call.query()?)?)
}

pub fn create(call: Call) -> Answer {
    let mut series: Series = call.json()?;
    if series.team.is_empty() {
        series.team.clone_from(&call.caller.team);
    }
    require(
        call.caller.may_change(&series.team),
        "team",
        "only an admin makes a series for another team",
    )?;
    check_teams_exist(&call, "team", std::slice::from_ref(&series.team))?;
    let series = call
        .store()
        .put_series(checked(&call, Series { id: 0, ..series })?)?;
    reply_created(vec![series.id], series)
}

pub fn update(call: Call) -> Answer {
    let old = own_series(&call)?;
    let series: Series = call.patched(&old)?;
    require(
        series.team == old.team,
        "team",
        "a series stays with its team; make another",
    )?;
    reply(call.store().put_series(checked(
        &call,
        Series {
            id: old.id,
            ..series
        },
    )?)?)
}

pub fn delete(call: Call) -> Answer {
    call.store().delete::<Series>(own_series(&call)?.id)?;
    done()
}

fn own_series(call: &Call) -> Result<Series, Refusal> {
    call.own(|series: &Series| &series.team)
}

fn checked(call: &Call, mut series: Series) -> Result<Series, Refusal> {
    series.name = checked_name("name", &series.name)?;
    check_labels("filter.labels", &series.filter.labels)?;
    Listing::of_series(&series)
        .check()
        .map_err(|refusal| refusal.within("filter"))?;
    require(
        series.gates.len() <= MAX_GATES,
        "gates",
        format!("there may be up to {MAX_GATES}"),
    )?;
    for gate in &mut series.gates {
        *gate = checked_name("gates", gate)?;
    }
    parse_gates("gates", &series.gates)?;
    let baseline = series
        .judging_baseline()
        .and_then(|id| call.benchmark(id).ok());
    require(
        baseline.is_none_or(|baseline| named_run(&call.resources, &baseline).is_ok()),
        "baseline_id",
        "give a benchmark that has completed, and has its report and its requests",
    )?;
    Ok(series)
}
