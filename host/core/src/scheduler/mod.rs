//! When each request leaves, of which class it is, and where it goes.
//!
//! [`Scheduler`] is a state machine with no I/O and no clock. It gives [`Command`]s to [`Workers`]
//! and takes their [`Event`]s; [`drive`] is the loop that does so in real time. `gathering` says when
//! that loop may nap.
//!
//! Its `load` comes from `lane`s: the profile's own, and one for each class that has streams or a rate
//! to itself. When a request is due, `class_picker` picks its class by the shares, `sessions` its turn,
//! `router` its target, and `impatience` whether its user will give up. `plays` frees the turns
//! of sessions that were planned whole.

mod caps;
mod class_picker;
mod dispatcher;
mod driver;
mod gathering;
mod impatience;
mod instruction;
mod lane;
mod load;
mod machine;
mod mix;
mod pacer;
mod plays;
mod rests;
mod router;
mod rules;
mod sessions;
#[cfg(test)]
mod tests;
mod time_queue;

pub use crate::event::{Command, Ending, Event, Notice};
pub use caps::{Allowance, Cap, Caps};
pub use driver::{Input, Record, Until, Workers, drive};
pub use impatience::Impatience;
pub use instruction::{
    Arrival, Instruction, MAX_BATCH, Overrides, RowArrival, SessionPlan, TurnPlan,
};
pub use machine::Scheduler;
pub use mix::{ClassLoad, ClassRules, Mix, Route, Spacing};
pub use rules::{Limit, Rules};
