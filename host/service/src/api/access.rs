//! Holds a request to the access that its route declares.

use super::call::Call;
use super::route::Access;
use crate::refusal::Refusal;

/// Fills in the caller, and refuses one that lacks the access.
pub fn admit(mut call: Call, access: Access) -> Result<Call, Refusal> {
    if access == Access::Anyone {
        return Ok(call);
    }
    let Some(caller) = call.store().caller(&call.token)? else {
        return Err(Refusal::new(
            401,
            "this needs a valid token, as `Authorization: Bearer TOKEN`; an admin makes them",
        ));
    };
    call.caller = caller;
    match access {
        Access::Anyone | Access::Team => {}
        Access::Admin if call.caller.is_admin => {}
        Access::Admin => return Err(Refusal::new(404, "only an admin's token has this route")),
        Access::Reader | Access::Owner | Access::Publisher => admit_to_benchmark(&call, access)?,
    }
    Ok(call)
}

fn admit_to_benchmark(call: &Call, access: Access) -> Result<(), Refusal> {
    let benchmark = call.benchmark(call.id)?;
    if access != Access::Reader && !call.caller.may_change(&benchmark.team) {
        return Err(Refusal::not_found());
    }
    if access == Access::Publisher && benchmark.publisher.is_none() {
        return Err(Refusal::new(
            409,
            "the service measures this run itself; create one with a `publisher` to report on",
        ));
    }
    Ok(())
}
