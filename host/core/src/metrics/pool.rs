//! Adds up the chunks of long replies where they are measured, so that a reply costs the ledger
//! the same whatever its length.

use std::collections::HashMap;
use std::ops::Range;

use super::distribution::MAX_EXACT;
use super::timeline::Timeline;
use crate::request::{EventLabels, Phase};
use crate::sample::{CountedValues, Outcome, PooledChunks, Sample};

/// A shorter reply costs the ledger little.
const MIN_CHUNKS: usize = 16;

/// One worker's pool.
#[derive(Default)]
pub struct ChunkPool {
    window_ns: Range<u64>,
    /// Requests with the same labels count in the same ledgers.
    by_labels: HashMap<EventLabels, Sums>,
    held_gaps: usize,
}

#[derive(Default)]
struct Sums {
    /// The gaps that were left in their samples.
    unpooled_gaps: usize,
    gaps_ns: Vec<u64>,
    timeline: Timeline,
}

impl ChunkPool {
    pub fn set_window(&mut self, window_ns: Range<u64>) {
        self.window_ns = window_ns;
    }

    /// Takes the chunks' times out of the sample, if the ledger does not need them one by one.
    pub fn take_from(&mut self, sample: &mut Sample) {
        if !self.can_take(sample) {
            return;
        }
        let sums = self.by_labels.entry(sample.order.into()).or_default();
        // Up to here a ledger keeps each gap exactly. Beyond it, it only counts them, as the pool does.
        if sums.unpooled_gaps <= MAX_EXACT {
            sums.unpooled_gaps += sample.gaps_ns().len();
            return;
        }
        self.held_gaps += sample.gaps_ns().len();
        sums.gaps_ns.extend(sample.gaps_ns());
        let tokens = sample.output_tokens().map_or(0, |(tokens, _)| tokens) as f64;
        let whole: f64 = sample.output_weights().map(|(_, weight)| weight).sum();
        for (at_ns, weight) in sample.output_weights() {
            let time_ns = at_ns.saturating_sub(self.window_ns.start);
            sums.timeline.at(time_ns).output_tokens += weight * tokens / whole;
        }
        sample.drop_chunk_times();
    }

    fn can_take(&self, sample: &Sample) -> bool {
        let chunks_ns = sample.streamed_ns();
        let reply = &sample.reply;
        let may_be_tokenized = reply.usage.output_tokens.is_none() && reply.text.is_some();
        chunks_ns.len() >= MIN_CHUNKS
            && sample.order.phase == Phase::Measured
            && sample.outcome == Outcome::Succeeded
            && self.window_ns.contains(&sample.order.released_ns)
            && self.window_ns.contains(&sample.ended_ns)
            && !may_be_tokenized
    }

    /// How many gaps wait to be drained.
    pub fn held_gaps(&self) -> usize {
        self.held_gaps
    }

    pub fn drain(&mut self) -> impl Iterator<Item = PooledChunks> {
        self.held_gaps = 0;
        self.by_labels.iter_mut().filter_map(|(&labels, sums)| {
            Some(PooledChunks {
                labels,
                gaps: CountedValues::of_times(std::mem::take(&mut sums.gaps_ns))?,
                tokens: std::mem::take(&mut sums.timeline).output_tokens(),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;
    use serde_json::{Value, json};

    use super::*;
    use crate::clock::{NS_PER_MS, NS_PER_S};
    use crate::event::Event;
    use crate::metrics::{ClientLoad, Expectations, Ledger, Ledgers};
    use crate::request::{Order, TargetId};

    const WINDOW_NS: Range<u64> = 2 * NS_PER_S..40 * NS_PER_S;

    /// Some lie across each edge of the window, and some come all at once.
    fn reply(id: u64, random: &mut Pcg64Mcg) -> Sample {
        let sent_ns = id * 20 * NS_PER_MS;
        let order = Order {
            planned_ns: sent_ns,
            released_ns: sent_ns,
            target: TargetId::at(id as usize % 2),
            ..Order::plain(id)
        };
        let longest_gap_ns = [1000, 30 * NS_PER_MS][random.random_range(0..2)];
        let mut sample = Sample::unsent(order, Outcome::Succeeded, sent_ns + 50 * NS_PER_MS);
        sample.sent_ns = Some(sent_ns);
        for _ in 0..random.random_range(1..400) {
            sample.ended_ns += random.random_range(0..longest_gap_ns);
            sample.reply.output_ns.push(sample.ended_ns);
        }
        sample.reply.usage.output_tokens = random.random_bool(0.5).then_some(500);
        sample
    }

    /// Gives the summaries, and how many replies were pooled.
    fn summaries(seed: u64, workers: usize) -> (Value, usize) {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut ledgers = Ledgers::new(Ledger::new(Expectations {
            window_ns: WINDOW_NS,
            streamed: true,
            ..Expectations::default()
        }));
        ledgers.add_targets(vec!["a".into(), "b".into()]);
        let mut pools: Vec<ChunkPool> = (0..workers).map(|_| ChunkPool::default()).collect();
        let mut pooled = 0;
        for id in 0..2000 {
            let mut sample = reply(id, &mut random);
            if let Some(pool) = pools.get_mut(id as usize % workers.max(1)) {
                pool.set_window(WINDOW_NS);
                pool.take_from(&mut sample);
            }
            pooled += usize::from(sample.pooled.is_some());
            ledgers.event(&Event::Sent {
                order: sample.order,
                at_ns: sample.order.planned_ns,
            });
            ledgers.event(&Event::Ended(Box::new(sample)));
            if id % 20 == 19 {
                for chunks in pools.iter_mut().flat_map(ChunkPool::drain) {
                    ledgers.event(&Event::Chunks(Box::new(chunks)));
                }
            }
        }
        ledgers.close();
        (json!(ledgers.summaries(&ClientLoad::default())), pooled)
    }

    fn assert_alike(one: &Value, other: &Value, path: &str) {
        match (one, other) {
            // An interval depends on the order in which the gaps are added.
            _ if path.ends_with("itl_ms/ci95") => {
                let end = |intervals: &Value, end: usize| intervals["mean"][end].as_f64().unwrap();
                let ratio = (end(one, 1) - end(one, 0)) / (end(other, 1) - end(other, 0));
                assert!((0.75..1.33).contains(&ratio), "{ratio}");
            }
            (Value::Object(fields), _) => {
                for (name, value) in fields {
                    assert_alike(value, &other[name], &format!("{path}/{name}"));
                }
            }
            (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
                for (item, other) in items.iter().zip(others) {
                    assert_alike(item, other, path);
                }
            }
            (Value::Number(one), Value::Number(other)) => {
                let [one, other] = [one, other].map(|number| number.as_f64().unwrap());
                assert!(
                    (one - other).abs() <= 1e-9 * one.abs(),
                    "{path}: {one}, {other}"
                );
            }
            _ => assert_eq!(one, other, "{path}"),
        }
    }

    #[test]
    fn pooling_changes_no_figure() {
        for (seed, workers) in [(1, 1), (2, 3)] {
            let (with_pools, pooled) = summaries(seed, workers);
            assert!(pooled > 1000, "{pooled}");
            assert_alike(&summaries(seed, 0).0, &with_pools, "");
        }
    }
}
