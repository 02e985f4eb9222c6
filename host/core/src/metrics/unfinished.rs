//! The requests that have no latency of their own, because they are still in flight, were cut off or
//! cancelled, or timed out. Each has lasted at least so long, which is enough to break an upper bound.

use std::collections::{HashMap, VecDeque};

use loadcell_wire::FaultKind;
use serde::{Deserialize, Serialize};

use super::distribution::Distribution;
use super::expectations::Expectations;
use super::wait::Wait;
use crate::clock::{NS_PER_MS, to_ms};
use crate::request::{Order, Phase};
use crate::sample::{Metric, Outcome, Sample};

/// News of a request's end takes some 50 ms to come, and longer on a busy machine.
pub const NEWS_DELAY_NS: u64 = 250 * NS_PER_MS;
const MAX_RECENT: usize = 32_768;

#[derive(Default, Deserialize, Serialize)]
pub struct Unfinished {
    /// For each of [`Wait::METRICS`], its least values among the requests that were given up.
    given_up: [Distribution; Wait::METRICS.len()],
    /// The gaps between chunks that were still open when their requests were given up.
    open_gaps: Distribution,
    /// The newest of those requests, each with the time of its end.
    #[serde(skip)]
    recent: VecDeque<(u64, Wait)>,
    /// By the order's id.
    #[serde(skip)]
    in_flight: HashMap<u64, Flight>,
}

struct Flight {
    order: Order,
    sent_ns: u64,
    first_output_ns: Option<u64>,
    output_limit: Option<u32>,
    is_streamed: bool,
}

impl Flight {
    fn wait(&self, counted_from_ns: u64, until_ns: u64) -> Wait {
        Wait {
            send_lag_ms: to_ms(self.sent_ns.saturating_sub(self.order.planned_ns)),
            age_ms: to_ms(until_ns.saturating_sub(counted_from_ns)),
            ttft_ms: self
                .first_output_ns
                .map(|at_ns| to_ms(at_ns.saturating_sub(self.sent_ns))),
            output_limit: self.output_limit,
            times_first_output: self.is_streamed,
        }
    }
}

impl Unfinished {
    pub fn sent(&mut self, order: Order, sent_ns: u64, is_streamed: bool) {
        if order.phase != Phase::Cooldown {
            self.in_flight.insert(
                order.id,
                Flight {
                    order,
                    sent_ns,
                    first_output_ns: None,
                    output_limit: None,
                    is_streamed,
                },
            );
        }
    }

    pub fn began(&mut self, order: Order, first_output_ns: u64, output_limit: u32) {
        if let Some(flight) = self.in_flight.get_mut(&order.id) {
            flight.first_output_ns = Some(first_output_ns);
            flight.output_limit = Some(output_limit);
        }
    }

    pub fn ended(&mut self, sample: &Sample, is_streamed: bool) {
        self.in_flight.remove(&sample.order.id);
        if sample.order.phase != Phase::Measured || !was_given_up(sample) {
            return;
        }
        let flight = Flight {
            order: sample.order,
            sent_ns: sample.sent_ns.unwrap_or(sample.order.released_ns),
            first_output_ns: sample.reply.output_ns.first().copied(),
            output_limit: Some(sample.asked.output),
            is_streamed,
        };
        let wait = flight.wait(flight.sent_ns, sample.ended_ns);
        for (values, metric) in self.given_up.iter_mut().zip(Wait::METRICS) {
            values.extend(wait.least_ms(metric));
        }
        if let Some(&last_output_ns) = sample.reply.output_ns.last() {
            self.open_gaps
                .record(to_ms(sample.ended_ns.saturating_sub(last_output_ns)));
        }
        if self.recent.len() == MAX_RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back((sample.ended_ns, wait));
    }

    /// The least values of the requests that were given up at any time.
    pub fn of_given_up(&self, metric: Metric) -> Vec<f64> {
        match Wait::METRICS.iter().position(|bounded| *bounded == metric) {
            Some(place) => self.given_up[place].values(),
            None if metric == Metric::Itl => self.open_gaps.values(),
            None => Vec::new(),
        }
    }

    pub fn of_given_up_since(&self, metric: Metric, from_ns: u64) -> Vec<f64> {
        let recent = self
            .recent
            .iter()
            .filter(|(ended_ns, _)| *ended_ns >= from_ns);
        recent
            .filter_map(|(_, wait)| wait.least_ms(metric))
            .collect()
    }

    /// A warm-up request counts from the window's start: if it hangs, no measured one takes its place.
    pub fn of_in_flight(&self, metric: Metric, now_ns: u64, expected: &Expectations) -> Vec<f64> {
        let known_until_ns = now_ns.saturating_sub(NEWS_DELAY_NS);
        let least_ms = |flight: &Flight| {
            let counted_from_ns = flight.sent_ns.max(expected.window_ns.start);
            if counted_from_ns >= known_until_ns {
                return None;
            }
            flight
                .wait(counted_from_ns, known_until_ns)
                .least_ms(metric)
        };
        let mut values: Vec<f64> = self.in_flight.values().filter_map(least_ms).collect();
        // A map's order varies, and a dry run's sums must not.
        values.sort_unstable_by(f64::total_cmp);
        values
    }
}

fn was_given_up(sample: &Sample) -> bool {
    match &sample.outcome {
        Outcome::CutOff | Outcome::Cancelled => true,
        Outcome::Failed(fault) => fault.kind == FaultKind::Timeout,
        Outcome::Succeeded | Outcome::Overran => false,
    }
}
