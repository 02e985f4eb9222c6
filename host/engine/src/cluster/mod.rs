//! One run on several machines. Task 0 leads: it runs the plugins and the scheduler, and writes the
//! report. The others are more of its workers, and send back every sample whole.

mod encryption;
mod follower;
mod leader;
mod link;
mod meeting;
mod messages;
mod offset;
mod placement;
mod remote_task;
mod shared_stage;

pub use crate::role::{
    LEADER_VARIABLE, MAX_TASKS, PATIENCE_VARIABLE, Role, SECRET_VARIABLE, TASKS_VARIABLE,
};
pub use follower::Follower;
pub use leader::Followers;
pub(crate) use shared_stage::SharedStage;
