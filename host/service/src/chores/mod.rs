//! What the service does without being asked. Each chore has a thread, and keeps its state in the
//! database, so a restart loses none of it.

mod retention;
mod schedules;
mod webhooks;

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::history::assess_next;
use crate::queue::Queue;
use crate::refusal::Refusal;
use crate::resources::Resources;

pub use retention::apply_retention;
pub use schedules::spec_of_run;
pub use webhooks::deliver;

const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(5);

struct Chore {
    name: &'static str,
    pause: Duration,
    /// Gives true if there may be more to do at once.
    step: fn(&Resources, &Queue) -> Result<bool, Refusal>,
}

const CHORES: [Chore; 5] = [
    Chore {
        name: "assessing",
        pause: Duration::from_millis(250),
        step: |resources, _| assess_next(resources),
    },
    Chore {
        name: "scheduling",
        pause: Duration::from_secs(1),
        step: schedules::queue_due,
    },
    Chore {
        name: "alerting",
        pause: Duration::from_secs(1),
        step: |resources, _| webhooks::deliver_next(resources),
    },
    Chore {
        name: "retention",
        pause: Duration::from_secs(600),
        step: apply_retention,
    },
    Chore {
        name: "ballast",
        pause: Duration::from_secs(5),
        step: |resources, _| Ok(resources.disk.restore_ballast().map(|()| false)?),
    },
];

pub fn start(resources: &Arc<Resources>, queue: &Arc<Queue>) -> io::Result<()> {
    for chore in CHORES {
        let resources = resources.clone();
        let queue = queue.clone();
        thread::Builder::new()
            .name(chore.name.into())
            .spawn(move || chore.repeat(&resources, &queue))?;
    }
    Ok(())
}

impl Chore {
    /// A failure is logged once, however long it lasts.
    fn repeat(&self, resources: &Resources, queue: &Queue) {
        let mut last_failure = None;
        loop {
            let outcome = (self.step)(resources, queue).map_err(|refusal| refusal.message);
            match &outcome {
                Ok(true) => {}
                Ok(false) => thread::sleep(self.pause),
                Err(failure) => {
                    if last_failure.as_ref() != Some(failure) {
                        (resources.log)(&format!(
                            "The chore of {} is held up: {failure}",
                            self.name
                        ));
                    }
                    thread::sleep(PAUSE_AFTER_A_FAILURE);
                }
            }
            last_failure = outcome.err();
        }
    }
}
