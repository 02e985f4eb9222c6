//! What happened when in the measuring window, in a bounded number of equal buckets.

use serde::{Deserialize, Serialize};

use crate::clock::{NS_PER_S, to_s};

const MAX_BUCKETS: usize = 2048;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Bucket {
    pub output_tokens: f64,
    pub due: f64,
    pub ended: f64,
    pub succeeded: f64,
    /// The sum of the times at which they succeeded, which keeps their mean time exact.
    pub succeeded_time_s: f64,
}

impl Bucket {
    fn mean_success_time_s(&self) -> f64 {
        self.succeeded_time_s / self.succeeded
    }
}

/// One bucket's successes, on the curve of their running count.
struct Point {
    time_s: f64,
    rank: f64,
    weight: f64,
}

/// Times are from the window's start.
#[derive(Deserialize, Serialize)]
pub struct Timeline {
    buckets: Vec<Bucket>,
    /// A bucket is `1 << width_shift` nanoseconds wide: about 1 ms at first, doubling as needed.
    width_shift: u32,
}

/// The requests that were due and had not ended, averaged over each third of the arrivals' span.
pub struct Backlog {
    pub thirds: [f64; 3],
    pub third_s: f64,
    /// In each third.
    pub arrivals: [f64; 3],
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            buckets: Vec::new(),
            width_shift: 20,
        }
    }
}

impl Timeline {
    pub fn at(&mut self, time_ns: u64) -> &mut Bucket {
        while time_ns >> self.width_shift >= MAX_BUCKETS as u64 {
            self.buckets = self.buckets.chunks(2).map(merge).collect();
            self.width_shift += 1;
        }
        let index = (time_ns >> self.width_shift) as usize;
        if index >= self.buckets.len() {
            self.buckets.resize(index + 1, Bucket::default());
        }
        &mut self.buckets[index]
    }

    /// The tokens of each bucket that has any, after the time at which it begins. A timeline that
    /// reaches as far has no narrower buckets, so they can be added to it with no loss.
    pub fn output_tokens(&self) -> Vec<(u64, f64)> {
        (0..)
            .zip(&self.buckets)
            .filter(|(_, bucket)| bucket.output_tokens > 0.0)
            .map(|(index, bucket)| (index << self.width_shift, bucket.output_tokens))
            .collect()
    }

    pub fn total(&self) -> Bucket {
        merge(&self.buckets)
    }

    /// The best of the window's slices of about a second. They tile it, so this is never below the mean.
    pub fn peak_tokens_per_s(&self, window_ns: u64) -> f64 {
        let per_slice = (NS_PER_S >> self.width_shift).max(1);
        let slice_ns = per_slice << self.width_shift;
        let slices = (window_ns / slice_ns).max(1);
        let rate = |slice: u64| {
            let is_last = slice + 1 == slices;
            let buckets = self.buckets.iter().skip((slice * per_slice) as usize);
            let buckets = buckets.take(if is_last {
                usize::MAX
            } else {
                per_slice as usize
            });
            let length_ns = if is_last {
                window_ns - slice * slice_ns
            } else {
                slice_ns
            };
            buckets.map(|bucket| bucket.output_tokens).sum::<f64>() / to_s(length_ns)
        };
        (0..slices).map(rate).fold(0.0, f64::max)
    }

    /// The least-squares slope of the running count of successes from `from_ns` until `tail_s`
    /// before the last, if they span at least `min_span_s`. A slope does not depend on how long the
    /// first one took, and is exact for a server that finishes its requests in equal waves.
    pub fn success_rate(&self, from_ns: u64, tail_s: f64, min_span_s: f64) -> Option<f64> {
        let last = self.buckets.iter().rfind(|bucket| bucket.succeeded > 0.0)?;
        let until_s = last.mean_success_time_s() - tail_s;
        let mut count = 0.0;
        let mut points = Vec::new();
        for bucket in self
            .buckets
            .iter()
            .skip((from_ns >> self.width_shift) as usize)
        {
            let time_s = bucket.mean_success_time_s();
            if bucket.succeeded > 0.0 && time_s <= until_s {
                count += bucket.succeeded;
                points.push(Point {
                    time_s,
                    rank: count - bucket.succeeded / 2.0,
                    weight: bucket.succeeded,
                });
            }
        }
        let [first, .., last] = points.as_slice() else {
            return None;
        };
        if last.time_s - first.time_s < min_span_s {
            return None;
        }
        Some(slope_per_s(&points))
    }

    pub fn backlog(&self) -> Option<Backlog> {
        let per_third = (self.buckets.iter().rposition(|bucket| bucket.due > 0.0)? + 1) / 3;
        let mut thirds = [0.0; 3];
        let mut arrivals = [0.0; 3];
        let mut backlog = 0.0;
        for (index, bucket) in self.buckets[..3 * per_third].iter().enumerate() {
            backlog += bucket.due - bucket.ended;
            arrivals[index / per_third] += bucket.due;
            thirds[index / per_third] += backlog / per_third as f64;
        }
        Some(Backlog {
            thirds,
            third_s: to_s((per_third as u64) << self.width_shift),
            arrivals,
        })
    }
}

/// Fits a line by weighted least squares.
fn slope_per_s(points: &[Point]) -> f64 {
    let sum = |term: &dyn Fn(&Point) -> f64| -> f64 {
        points.iter().map(|point| term(point) * point.weight).sum()
    };
    let mean_s = sum(&|point| point.time_s) / sum(&|_| 1.0);
    let covariance = sum(&|point| (point.time_s - mean_s) * point.rank);
    let variance = sum(&|point| (point.time_s - mean_s).powi(2));
    covariance / variance
}

fn merge(buckets: &[Bucket]) -> Bucket {
    buckets
        .iter()
        .fold(Bucket::default(), |sum, bucket| Bucket {
            output_tokens: sum.output_tokens + bucket.output_tokens,
            due: sum.due + bucket.due,
            ended: sum.ended + bucket.ended,
            succeeded: sum.succeeded + bucket.succeeded,
            succeeded_time_s: sum.succeeded_time_s + bucket.succeeded_time_s,
        })
}
