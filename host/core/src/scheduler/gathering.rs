//! Decides when the scheduler may nap, so that one wake-up serves the reports of many workers.
//!
//! Waking a thread costs as much as scheduling ten requests, and each worker reports 50 times a second.

use crate::clock::NS_PER_MS;
use crate::event::{Command, Event};

/// Arrivals go to the workers at least 20 ms ahead, so a nap of this length delays none.
const NAP_NS: u64 = 5 * NS_PER_MS;

#[derive(Default)]
pub struct Gathering {
    /// Whether the stage has had a request whose end releases another, which a nap would delay. A
    /// session shows this only at the end of its first turn, so one nap in a stage may delay a turn.
    has_dependent_requests: bool,
    last_report_ns: Option<u64>,
    are_reports_dense: bool,
}

impl Gathering {
    pub fn note_command(&mut self, command: &Command) {
        self.has_dependent_requests |= matches!(command, Command::Send(order) if order.holds_slot);
    }

    pub fn note_report(&mut self, events: &[Event], now_ns: u64) {
        let releases_another =
            |event: &Event| matches!(event, Event::Ended(sample) if sample.may_release_another());
        self.has_dependent_requests |= events.iter().any(releases_another);
        let earlier_ns = self.last_report_ns.replace(now_ns);
        self.are_reports_dense = earlier_ns.is_some_and(|ns| now_ns < ns + NAP_NS);
    }

    /// How long to nap when the inbox is empty. There is one nap at most after each report. A profile
    /// that is deciding may ask for a request at once, so there is none then.
    pub fn take_nap_ns(&mut self, is_profile_deciding: bool) -> u64 {
        let are_reports_dense = std::mem::take(&mut self.are_reports_dense);
        if are_reports_dense && !self.has_dependent_requests && !is_profile_deciding {
            NAP_NS
        } else {
            0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Order;
    use crate::sample::{Outcome, Sample};

    fn naps_after_reports(mut gathering: Gathering, times_ms: [u64; 2]) -> [u64; 2] {
        for time_ms in times_ms {
            gathering.note_report(&[], time_ms * NS_PER_MS);
        }
        [gathering.take_nap_ns(false), gathering.take_nap_ns(false)]
    }

    #[test]
    fn only_dense_reports_are_left_to_gather() {
        let naps = |times_ms| naps_after_reports(Gathering::default(), times_ms);
        assert_eq!(naps([20, 21]), [NAP_NS, 0]);
        assert_eq!(naps([20, 40]), [0, 0]);
    }

    #[test]
    fn a_profile_that_is_deciding_is_heard_at_once() {
        let mut gathering = Gathering::default();
        gathering.note_report(&[], 0);
        gathering.note_report(&[], 1);
        assert_eq!(gathering.take_nap_ns(true), 0);
    }

    #[test]
    fn a_closed_loop_or_a_session_ends_the_naps() {
        let mut of_streams = Gathering::default();
        of_streams.note_command(&Command::Send(Order {
            holds_slot: true,
            ..Order::plain(0)
        }));
        assert_eq!(naps_after_reports(of_streams, [20, 21]), [0, 0]);

        let mut turn = Sample::unsent(Order::plain(0), Outcome::Succeeded, 0);
        turn.asked.next_after_ns = Some(0);
        let mut of_sessions = Gathering::default();
        of_sessions.note_report(&[Event::Ended(Box::new(turn))], 0);
        assert_eq!(naps_after_reports(of_sessions, [20, 21]), [0, 0]);
    }
}
