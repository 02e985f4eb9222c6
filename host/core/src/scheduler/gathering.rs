//! Decides when the scheduler may rest, so that one wake-up serves the reports of many workers.
//!
//! Waking a thread costs as much as scheduling ten requests, and each worker reports 50 times a second.

use crate::clock::NS_PER_MS;
use crate::event::{Command, Event};

/// This is well within the lead with which arrivals go to the workers.
const REST_NS: u64 = 5 * NS_PER_MS;

#[derive(Default)]
pub struct Gathering {
    /// Whether any request of the stage has waited for another's end. A rest would delay the next.
    has_waiting_requests: bool,
    last_report_ns: Option<u64>,
    are_reports_dense: bool,
}

impl Gathering {
    pub fn note_command(&mut self, command: &Command) {
        self.has_waiting_requests |= matches!(command, Command::Send(order) if order.holds_slot);
    }

    pub fn note_report(&mut self, events: &[Event], now_ns: u64) {
        let is_awaited =
            |event: &Event| matches!(event, Event::Ended(sample) if sample.is_awaited());
        self.has_waiting_requests |= events.iter().any(is_awaited);
        let earlier_ns = self.last_report_ns.replace(now_ns);
        self.are_reports_dense = earlier_ns.is_some_and(|ns| now_ns < ns + REST_NS);
    }

    /// How long to rest when the inbox is empty. There is one rest at most after each report.
    pub fn take_rest_ns(&mut self) -> u64 {
        let are_reports_dense = std::mem::take(&mut self.are_reports_dense);
        if are_reports_dense && !self.has_waiting_requests {
            REST_NS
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

    fn rest_after_reports(mut gathering: Gathering, times_ms: [u64; 2]) -> [u64; 2] {
        for time_ms in times_ms {
            gathering.note_report(&[], time_ms * NS_PER_MS);
        }
        [gathering.take_rest_ns(), gathering.take_rest_ns()]
    }

    #[test]
    fn only_dense_reports_are_left_to_gather() {
        let rests = |times_ms| rest_after_reports(Gathering::default(), times_ms);
        assert_eq!(rests([20, 21]), [REST_NS, 0]);
        assert_eq!(rests([20, 40]), [0, 0]);
    }

    #[test]
    fn a_closed_loop_or_a_session_ends_the_rests() {
        let mut of_streams = Gathering::default();
        of_streams.note_command(&Command::Send(Order {
            holds_slot: true,
            ..Order::plain(0)
        }));
        assert_eq!(rest_after_reports(of_streams, [20, 21]), [0, 0]);

        let mut turn = Sample::unsent(Order::plain(0), Outcome::Succeeded, 0);
        turn.asked.next_after_ns = Some(0);
        let mut of_sessions = Gathering::default();
        of_sessions.note_report(&[Event::Ended(Box::new(turn))], 0);
        assert_eq!(rest_after_reports(of_sessions, [20, 21]), [0, 0]);
    }
}
