//! Which task sends a session's requests. They all go to one, which holds the session's history.

use std::collections::HashMap;

use loadcell_core::request::Session;
use loadcell_plumbing::files::checksum;

/// Beyond so many sessions, chance alone spreads them evenly, and that needs no memory.
const MAX_REMEMBERED: usize = 65_536;

pub struct Placement {
    tasks: usize,
    /// For the first sessions that come from rows of the data, which have no number of their own.
    ranks: HashMap<Session, usize>,
}

impl Placement {
    pub fn new(tasks: usize) -> Self {
        Self {
            tasks,
            ranks: HashMap::new(),
        }
    }

    pub fn rank_for(&mut self, session: Session) -> usize {
        let tasks = self.tasks as u64;
        if let Session::Drawn(draw) = session {
            return (draw % tasks) as usize;
        }
        let remembered = self.ranks.len();
        if remembered < MAX_REMEMBERED {
            return *self.ranks.entry(session).or_insert(remembered % self.tasks);
        }
        // Sessions may start at evenly spaced rows, which would all fall to the same task.
        let by_chance = (checksum(session.number()) % tasks) as usize;
        self.ranks.get(&session).copied().unwrap_or(by_chance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_go_to_the_tasks_in_turn_and_stay_there_however_many_follow() {
        let session = |number: u32| Session::Play {
            first_row: 60 * number,
            copy: 0,
        };
        let mut placement = Placement::new(4);
        let mut ranks_of_all = || -> Vec<_> {
            let sessions = (0..100_000).map(session);
            sessions.map(|one| placement.rank_for(one)).collect()
        };
        let ranks = ranks_of_all();
        assert_eq!(ranks[..8], [0, 1, 2, 3, 0, 1, 2, 3]);
        assert_eq!(ranks_of_all(), ranks);
        let of_first_task = ranks.iter().filter(|&&rank| rank == 0).count();
        assert!(of_first_task.abs_diff(25_000) < 500, "{of_first_task}");
    }
}
