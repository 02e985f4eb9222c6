//! One stage's figures, each with its noise.

use super::whole_stage::{AMPLE_SUCCESSES, WholeStage};
use crate::compare::figure::{Figure, GapStatistic};
use crate::compare::noise::{
    Estimate, Luck, MIN_VALUES, Scale, Statistic, share_of, share_of_lengths,
};
use crate::folder::{SavedRequest, SavedStatus};
use loadcell_core::metrics::{Metric, Product};
use loadcell_core::report::StageRecord;

const TIME_SLICES: usize = 20;
/// A request that was cut off this many times later than the slowest success ended was never answered.
const OVERDUE_FACTOR: f64 = 2.0;
/// The risk at which the report's own intervals are made.
const REPORT_RISK: f64 = 0.05;
/// Keeps a damaged count of requests that never left from filling the memory.
const MAX_UNLISTED_REQUESTS: usize = 1 << 24;

pub struct MeasuredStage {
    pub record: StageRecord,
    /// The measured ones, in the order of sending.
    pub requests: Vec<SavedRequest>,
    pub product: Product,
    pub is_open_loop: bool,
    pub seed: u64,
    /// Present where this is only one class's part of a stage.
    pub whole: Option<WholeStage>,
}

impl MeasuredStage {
    pub fn successes(&self) -> impl Iterator<Item = &SavedRequest> + Clone {
        self.requests
            .iter()
            .filter(|request| request.status == SavedStatus::Succeeded)
    }

    /// A request whose user gave up is neither a success nor a failure, so the shares of those leave it out.
    pub fn uncancelled(&self) -> impl Iterator<Item = &SavedRequest> {
        self.requests
            .iter()
            .filter(|request| request.status != SavedStatus::Cancelled)
    }

    pub fn slowest_success_ms(&self) -> f64 {
        self.successes()
            .filter_map(|request| request.e2e_ms.get())
            .fold(0.0, f64::max)
    }

    /// The whole stage, if this is a class with few successes.
    fn whole_of_small_class(&self) -> Option<WholeStage> {
        self.whole
            .filter(|_| self.reported_successes() < AMPLE_SUCCESSES)
    }

    pub fn reported_successes(&self) -> usize {
        self.record.summary.requests.succeeded as usize
    }

    pub fn estimate(&self, figure: Figure, risk: f64) -> Option<Estimate> {
        let rates = &self.record.summary.throughput;
        match figure {
            Figure::Latency(metric, statistic) => self.latency(metric, statistic, risk),
            Figure::Itl(statistic) => self.gap(statistic),
            Figure::Throughput if self.product == Product::BatchTokens => self.rate(
                rates.prompt_tokens_per_s?,
                |request| request.prompt_tokens.get(),
                risk,
            ),
            Figure::Throughput => self.rate(
                rates.output_tokens_per_s?,
                |request| request.output_tokens.get(),
                risk,
            ),
            Figure::Inputs => self.rate(rates.inputs_per_s?, |request| request.inputs.get(), risk),
            Figure::Audio => self.rate(rates.audio_s_per_s?, |request| request.audio_s.get(), risk),
            Figure::Goodput => self.goodput(risk),
            Figure::Attainment => self.attainment(risk),
            Figure::FailureRate => {
                let failed = self
                    .uncancelled()
                    .map(|request| request.status == SavedStatus::Failed);
                let lost = failed
                    .zip(self.unanswered())
                    .map(|(failed, unanswered)| failed || unanswered);
                share_of(lost, risk)
            }
            Figure::Unanswered => share_of(self.unanswered(), risk),
            Figure::Unsuccessful => self.unsuccessful(risk),
            Figure::CancelledBefore(metric) => {
                let was_cancelled_before = |request: &SavedRequest| {
                    let has_no_value = request.latency_ms(metric).is_none();
                    let would_have_one = request.is_streamed || is_end_to_end(metric);
                    request.status == SavedStatus::Cancelled && has_no_value && would_have_one
                };
                share_of(self.requests.iter().map(was_cancelled_before), risk)
            }
            Figure::Streams | Figure::Capacity => None,
        }
    }

    pub fn luck_against(&self, other: &Self, figure: Figure) -> Luck {
        if self.seed != other.seed {
            return Luck::Apart;
        }
        let Figure::Latency(metric, statistic) = figure else {
            return Luck::Shared(0.0);
        };
        let explained = self
            .share_of_lengths(metric, statistic)
            .min(other.share_of_lengths(metric, statistic));
        Luck::Shared(explained * self.overlap_with(other))
    }

    fn share_of_lengths(&self, metric: Metric, statistic: Statistic) -> f64 {
        let mut latencies_ms = Vec::new();
        let mut prompt_lengths = Vec::new();
        let mut output_lengths = Vec::new();
        for request in &self.requests {
            let Some(latency_ms) = request.latency_ms(metric) else {
                continue;
            };
            latencies_ms.push(latency_ms);
            prompt_lengths.push(request.asked_prompt_tokens.into());
            output_lengths.push(request.asked_output_tokens.into());
        }
        share_of_lengths(statistic, &latencies_ms, &prompt_lengths, &output_lengths)
    }

    /// The share of the larger stage's requests that succeeded in both, with the same lengths.
    fn overlap_with(&self, other: &Self) -> f64 {
        let lengths =
            |request: &SavedRequest| (request.asked_prompt_tokens, request.asked_output_tokens);
        // Both are in the order of their ids, so one walk through each finds all twins.
        let mut others = other.successes().peekable();
        let has_twin = |request: &&SavedRequest| {
            while others.next_if(|twin| twin.id < request.id).is_some() {}
            others
                .peek()
                .is_some_and(|twin| twin.id == request.id && lengths(twin) == lengths(request))
        };
        let larger = self.requests.len().max(other.requests.len()).max(1);
        self.successes().filter(has_twin).count() as f64 / larger as f64
    }

    /// The report's figure, unless the requests that did not finish show that the truth is higher.
    fn latency(&self, metric: Metric, statistic: Statistic, risk: f64) -> Option<Estimate> {
        let known_ms: Vec<f64> = self
            .requests
            .iter()
            .filter_map(|request| request.latency_ms(metric))
            .collect();
        let reported = statistic.estimate(&known_ms, risk);

        let known_or_least_ms = |request: &SavedRequest| {
            let least_ms = || request.wait()?.least_ms(metric);
            request.latency_ms(metric).or_else(least_ms)
        };
        let all_ms: Vec<f64> = self.requests.iter().filter_map(known_or_least_ms).collect();
        if all_ms.len() == known_ms.len() {
            return reported;
        }
        let mut least = statistic.estimate(&all_ms, risk)?;

        // Many short waits before a cancel must not drown the long ones before a cut-off.
        let uncancelled_ms: Vec<f64> = self.uncancelled().filter_map(known_or_least_ms).collect();
        let has_cancelled = uncancelled_ms.len() < all_ms.len();
        let has_cut_off = self.uncancelled().any(|request| {
            request.latency_ms(metric).is_none() && known_or_least_ms(request).is_some()
        });
        if has_cancelled
            && has_cut_off
            && let Some(of_uncancelled) = statistic.estimate(&uncancelled_ms, risk)
            && of_uncancelled.centre > least.centre
        {
            least = of_uncancelled;
        }
        match reported {
            Some(reported) if reported.centre >= least.centre => Some(reported),
            Some(reported) => Some(Estimate {
                reported: reported.reported,
                ..least
            }),
            None => Some(Estimate {
                reported: f64::NAN,
                is_scant: true,
                ..least
            }),
        }
    }

    fn gap(&self, statistic: GapStatistic) -> Option<Estimate> {
        let gaps = self.record.summary.metrics.get(Metric::Itl)?;
        let (value_ms, interval_ms) = match statistic {
            GapStatistic::Mean => (gaps.mean, gaps.ci95.mean),
            GapStatistic::P50 => (gaps.p50, gaps.ci95.p50),
            GapStatistic::P90 => (gaps.p90, gaps.ci95.p90),
            GapStatistic::P95 => (gaps.p95, gaps.ci95.p95),
            GapStatistic::P99 => (gaps.p99, gaps.ci95.p99),
        };
        let guess_ms = [value_ms / 2.0, value_ms * 2.0];
        let estimate = Estimate::between(
            value_ms,
            interval_ms.unwrap_or(guess_ms),
            Scale::Ratio,
            REPORT_RISK,
        );
        let is_scant = interval_ms.is_none() || self.reported_successes() < MIN_VALUES;
        Some(Estimate {
            is_scant,
            ..estimate
        })
    }

    /// The report judges requests in the order of sending, up to the first that has no verdict.
    fn attainment(&self, risk: f64) -> Option<Estimate> {
        let judged = self.record.summary.attainment.as_ref()?.judged as usize;
        let verdicts = self
            .requests
            .iter()
            .filter_map(|request| request.met_objectives);
        share_of(verdicts.take(judged), risk)
    }

    /// Goodput is the rate of requests times their attainment, and has the noise of both.
    fn goodput(&self, risk: f64) -> Option<Estimate> {
        let goodput_per_s = self.record.summary.throughput.goodput_per_s?;
        let attainment = self.attainment(risk)?;
        let share = attainment.reported;
        let [least_share, most_share] = attainment.interval(risk);
        if goodput_per_s <= 0.0 || share <= 0.0 {
            let sent_per_s =
                self.record.summary.requests.sent as f64 / self.record.summary.duration_s;
            let most_per_s = goodput_per_s.max(sent_per_s * most_share);
            return Some(Estimate::between(
                goodput_per_s,
                [0.0, most_per_s],
                Scale::Ratio,
                risk,
            ));
        }
        let rate = self
            .rate_noise(|_| 1.0, risk)?
            .about(goodput_per_s, Scale::Ratio);
        Some(rate.widened((share / least_share).ln(), (most_share / share).ln(), risk))
    }

    /// The report's rate, with the noise of the amounts that make it up.
    fn rate(
        &self,
        per_s: f64,
        amount: fn(&SavedRequest) -> Option<f64>,
        risk: f64,
    ) -> Option<Estimate> {
        let noise = self.rate_noise(|request| amount(request).unwrap_or(0.0), risk)?;
        Some(noise.about(per_s, Scale::Ratio))
    }

    /// The relative noise of a rate to which each success adds its `amount`.
    fn rate_noise(&self, amount: impl Fn(&SavedRequest) -> f64, risk: f64) -> Option<Estimate> {
        let mut by_slice = Statistic::Mean.estimate(&self.sums_by_slice(amount), risk)?;
        if self.whole_of_small_class().is_some() {
            // A few requests may fill their slices evenly, though their number was drawn by lot.
            let error_of_count = (self.reported_successes() as f64).sqrt().recip();
            by_slice.error_below = by_slice.error_below.max(error_of_count);
            by_slice.error_above = by_slice.error_above.max(error_of_count);
        }
        if self.is_open_loop {
            return Some(by_slice);
        }
        // Streams that end in step fill every slice alike, and then only their lengths show the noise.
        let lengths_s: Vec<f64> = self
            .successes()
            .map(|request| request.ended_s - request.planned_s)
            .collect();
        let by_length = Statistic::Mean
            .estimate(&lengths_s, risk)
            .unwrap_or(by_slice);
        Some(if by_length.error_above > by_slice.error_above {
            by_length
        } else {
            by_slice
        })
    }

    /// A request counts wholly at its end, which overstates the noise where requests end in waves.
    fn sums_by_slice(&self, amount: impl Fn(&SavedRequest) -> f64) -> Vec<f64> {
        let ends_s = self.successes().map(|request| request.ended_s);
        let first_s = ends_s.clone().fold(f64::MAX, f64::min);
        let last_s = ends_s.clone().fold(0.0, f64::max);
        let slices = TIME_SLICES.min(ends_s.count());
        let mut sums = vec![0.0; slices];
        for request in self.successes() {
            let slice = (request.ended_s - first_s) / (last_s - first_s) * slices as f64;
            sums[(slice as usize).min(slices - 1)] += amount(request);
        }
        sums
    }

    /// For each request that was not cancelled, whether it was cut off long after any other had finished.
    fn unanswered(&self) -> impl Iterator<Item = bool> {
        let slowest_ms = match self.whole_of_small_class() {
            Some(whole) => whole.slowest_success_ms,
            None => self.slowest_success_ms(),
        };
        self.uncancelled().map(move |request| {
            let is_cut_off = request.status == SavedStatus::CutOff && !request.overran;
            let is_overdue = request
                .age_ms()
                .is_some_and(|age_ms| age_ms > OVERDUE_FACTOR * slowest_ms);
            is_cut_off && is_overdue
        })
    }

    fn unsuccessful(&self, risk: f64) -> Option<Estimate> {
        let listed = self
            .uncancelled()
            .map(|request| request.status != SavedStatus::Succeeded);
        let counts = &self.record.summary.requests;
        let due = counts.sent.saturating_add(counts.never_sent) as usize;
        let unlisted = due
            .saturating_sub(self.requests.len())
            .min(MAX_UNLISTED_REQUESTS);
        share_of(listed.chain(std::iter::repeat_n(true, unlisted)), risk)
    }
}

/// A reply that comes whole has only these latencies.
fn is_end_to_end(metric: Metric) -> bool {
    matches!(metric, Metric::E2e | Metric::E2eFromPlan)
}
