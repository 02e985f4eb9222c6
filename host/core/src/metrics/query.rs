//! Answers questions about a stage, running or finished.

use loadcell_wire::FaultKind;

use super::distribution::Distribution;
use super::ledger::Ledger;
use super::names::{AT_LEAST, Answer, NoSuchStatistic, REAL_TIME_FACTOR, SESSION_TIME, check_name};
use super::recent::{Kind, Moment};
use super::sensors::Sensor;
use super::unfinished::NEWS_DELAY_NS;
use crate::clock::to_s;
use crate::request::EventLabels;
use crate::request::Phase;
use crate::sample::Metric;
use crate::text::printable;

impl Ledger {
    pub fn stop_reason(&self) -> Option<String> {
        self.stop_reason.clone()
    }

    /// Whether no request has left, in any phase.
    pub fn is_empty(&self) -> bool {
        self.requests.sent + self.requests.warmup + self.requests.cooldown == 0
    }

    pub fn halts_escalation(&self) -> bool {
        self.halts_escalation
    }

    /// The stage's whole length, once it has ended.
    pub fn length_ns(&self) -> Option<u64> {
        self.closed.then_some(self.last_event_ns)
    }

    pub fn read_events(&self, first: u64) -> (Vec<Moment>, u64) {
        self.recent.read(first)
    }

    /// Those of the newest events. A checkpoint of the first release has none, and had one class.
    pub fn newest_labels(&self, count: usize) -> Vec<EventLabels> {
        let older = self.labels.len().saturating_sub(count);
        let mut labels: Vec<_> = self.labels.iter().skip(older).copied().collect();
        labels.resize(count, EventLabels::default());
        labels
    }

    /// Whether the target has turned away many requests, for its address, the key or the model's
    /// name, and has answered no other. More load would tell nothing.
    pub fn is_refused(&self) -> bool {
        let refusals = self.errors.iter().filter(|(fault, _)| {
            matches!(fault.kind, FaultKind::Connect | FaultKind::Tls)
                || matches!(fault.status, Some(401 | 403 | 404))
        });
        !self.evidence.answered && refusals.map(|(_, count)| count).sum::<u64>() >= 16
    }

    /// A figure over the measuring window so far, or over the events of the `last_ns`.
    pub fn figure(
        &self,
        name: &str,
        statistic: &str,
        now_ns: u64,
        last_ns: Option<u64>,
    ) -> Result<Option<f64>, String> {
        check_name(name)?;
        self.answer(name, statistic, now_ns, last_ns)
            .map_err(|NoSuchStatistic| {
                let span = if last_ns.is_some() {
                    " over the last seconds"
                } else {
                    ""
                };
                let statistic = printable(statistic, 60);
                format!("`{name}` has no statistic `{statistic}`{span}")
            })
    }

    /// One of the counts of `requests` so far, such as `in_flight`, for showing progress.
    pub fn request_count(&self, which: &str, now_ns: u64) -> f64 {
        let count = self.figure("requests", which, now_ns, None);
        count.ok().flatten().unwrap_or(0.0)
    }

    fn answer(&self, name: &str, statistic: &str, now_ns: u64, last_ns: Option<u64>) -> Answer {
        if let Some(sensor) = Sensor::gauge_named(name) {
            let from_ns = last_ns.map(|last_ns| now_ns.saturating_sub(last_ns));
            return self.gauges.figure(sensor, statistic, from_ns);
        }
        let from_ns = last_ns.map(|last_ns| self.recent_from_ns(now_ns, last_ns));
        match (Metric::named(name), from_ns) {
            (Some(metric), _) if let Some(plain) = statistic.strip_suffix(AT_LEAST) => {
                self.at_least(metric, plain, now_ns, from_ns)
            }
            (Some(metric), None) => statistic_of(self.distribution(metric), statistic),
            (Some(metric), Some(from_ns)) => {
                statistic_of(&self.values_since(metric, from_ns)?, statistic)
            }
            (None, None) if name == REAL_TIME_FACTOR => {
                statistic_of(&self.work.real_time_factors, statistic)
            }
            (None, None) if name == SESSION_TIME => self.session_time(statistic),
            (None, None) => self.total(name, statistic, now_ns),
            (None, Some(from_ns)) => self.total_since(name, statistic, now_ns, from_ns),
        }
    }

    /// A statistic in which each unfinished request counts as the least that it can come to. A young
    /// one says little, so the statistic of the finished ones alone is the floor.
    fn at_least(
        &self,
        metric: Metric,
        statistic: &str,
        now_ns: u64,
        from_ns: Option<u64>,
    ) -> Answer {
        if ["count", "std"].contains(&statistic) {
            return Err(NoSuchStatistic);
        }
        let mut values = match from_ns {
            None => self.distribution(metric).clone(),
            Some(from_ns) => self.values_since(metric, from_ns)?,
        };
        let of_finished = statistic_of(&values, statistic)?;
        values.extend(match from_ns {
            None => self.unfinished.of_given_up(metric),
            Some(from_ns) => self.unfinished.of_given_up_since(metric, from_ns),
        });
        values.extend(self.unfinished.of_in_flight(metric, now_ns, &self.expected));
        let of_all = statistic_of(&values, statistic)?;
        Ok(of_finished.into_iter().chain(of_all).reduce(f64::max))
    }

    fn session_time(&self, statistic: &str) -> Answer {
        let finished = &self.sessions.durations_s;
        let Some(plain) = statistic.strip_suffix(AT_LEAST) else {
            return statistic_of(finished, statistic);
        };
        if ["count", "std"].contains(&plain) {
            return Err(NoSuchStatistic);
        }
        let mut all = finished.clone();
        all.extend(self.sessions.ages_s.values());
        Ok(statistic_of(finished, plain)?
            .into_iter()
            .chain(statistic_of(&all, plain)?)
            .reduce(f64::max))
    }

    fn recent_from_ns(&self, now_ns: u64, last_ns: u64) -> u64 {
        now_ns
            .saturating_sub(last_ns)
            .max(self.recent.complete_from_ns())
    }

    /// The gaps between chunks are not kept by time, so they have no recent values.
    fn values_since(&self, metric: Metric, from_ns: u64) -> Result<Distribution, NoSuchStatistic> {
        let kind = match metric {
            Metric::Itl => return Err(NoSuchStatistic),
            Metric::SendLag => Kind::Sent,
            Metric::Ttft | Metric::TtftFromPlan => Kind::FirstOutput,
            _ => Kind::Succeeded,
        };
        let moments = self.recent.since(from_ns);
        let measured =
            moments.filter(|moment| moment.kind == kind && moment.order.phase == Phase::Measured);
        Ok(measured
            .filter_map(|moment| moment.figures.get(metric))
            .collect())
    }

    fn total(&self, name: &str, statistic: &str, now_ns: u64) -> Answer {
        let known_until_ns = now_ns.saturating_sub(NEWS_DELAY_NS);
        let has_requests = self.in_flight > 0;
        let count = |count: u64| Some(count as f64);
        Ok(match (name, statistic) {
            ("requests", "sent") => count(self.requests.sent),
            ("requests", "succeeded") => count(self.requests.succeeded),
            ("requests", "failed") => count(self.requests.failed),
            ("requests", "cut_off") => count(self.requests.cut_off),
            ("requests", "cancelled") => count(self.requests.cancelled),
            ("requests", "warmup") => count(self.requests.warmup),
            ("requests", "cooldown") => count(self.requests.cooldown),
            ("requests", "in_flight") => count(self.in_flight),
            ("requests", "errors") => count(self.errors.values().sum()),
            ("requests", "silence_s") => {
                Some(to_s(self.silence.current_ns(known_until_ns, has_requests)))
            }
            ("requests", "longest_silence_s") => {
                Some(to_s(self.silence.longest_ns(known_until_ns, has_requests)))
            }
            ("throughput", "requests_per_s") => self.throughput(now_ns).requests_per_s,
            ("throughput", "output_tokens_per_s") => self.throughput(now_ns).output_tokens_per_s,
            ("throughput", "steady_requests_per_s") => {
                self.throughput(now_ns).steady_requests_per_s
            }
            ("throughput", "prompt_tokens_per_s") => self.throughput(now_ns).prompt_tokens_per_s,
            ("throughput", "inputs_per_s") => self.throughput(now_ns).inputs_per_s,
            ("throughput", "audio_s_per_s") => self.throughput(now_ns).audio_s_per_s,
            ("throughput", "goodput_per_s") => self.throughput(now_ns).goodput_per_s,
            ("throughput", "good_output_tokens_per_s") => self.good_output_tokens_per_s(now_ns),
            ("throughput", "sent_per_s") => self.throughput(now_ns).sent_per_s,
            ("cost", "per_hour") => self.expected.cost_per_hour,
            ("energy", "joules") => self
                .telemetry(now_ns)
                .and_then(|telemetry| telemetry.energy_j),
            ("energy", "joules_per_output_token") => self
                .telemetry(now_ns)
                .and_then(|telemetry| telemetry.joules_per_output_token),
            ("attainment", "met") => count(self.tally.met),
            ("attainment", "judged") => count(self.tally.judged),
            ("attainment", "share") => self.tally.share(),
            ("attainment", "share_low") => self.tally.interval().map(|[low, _]| low),
            ("attainment", "share_high") => self.tally.interval().map(|[_, high]| high),
            ("attainment", "missed_by_check") => count(self.missed_by_check),
            ("attainment", _) if let Some(reason) = statistic.strip_prefix("missed_by_") => {
                count(self.tally.missed_by(reason).ok_or(NoSuchStatistic)?)
            }
            ("checks", "passed") => count(self.checks.passed).filter(|_| self.has_checks),
            ("checks", "failed") => count(self.checks.failed).filter(|_| self.has_checks),
            ("checks", "skipped") => count(self.checks.skipped).filter(|_| self.has_checks),
            ("checks", "share") => self.checks.share(),
            ("sessions", "started") => count(self.sessions.started),
            ("sessions", "finished") => count(self.sessions.durations_s.count()),
            ("sessions", "failed") => count(self.sessions.failed),
            ("sessions", "cut_off") => count(self.sessions.ages_s.count()),
            ("sessions", "server_wait_share") => self.sessions.server_wait_share(),
            ("cache", "ideal_share") => self.cache.ideal_share(),
            ("cache", "cached_share") => self.cache.summary().and_then(|cache| cache.cached_share),
            _ => return Err(NoSuchStatistic),
        })
    }

    fn total_since(&self, name: &str, statistic: &str, now_ns: u64, from_ns: u64) -> Answer {
        let of_kind = |kind| {
            self.recent
                .since(from_ns)
                .filter(move |moment| moment.kind == kind)
        };
        let measured = |kind| {
            Some(
                of_kind(kind)
                    .filter(|moment| moment.order.phase == Phase::Measured)
                    .count() as f64,
            )
        };
        let per_s = |amount: f64| (now_ns > from_ns).then(|| amount / to_s(now_ns - from_ns));
        Ok(match (name, statistic) {
            ("requests", "sent") => measured(Kind::Sent),
            ("requests", "succeeded") => measured(Kind::Succeeded),
            ("requests", "failed") => measured(Kind::Failed),
            ("requests", "cut_off") => measured(Kind::CutOff),
            ("requests", "cancelled") => measured(Kind::Cancelled),
            ("requests", "errors") => Some(of_kind(Kind::Failed).count() as f64),
            ("throughput", "requests_per_s") => per_s(of_kind(Kind::Succeeded).count() as f64),
            ("throughput", "output_tokens_per_s") => per_s(
                of_kind(Kind::Succeeded)
                    .filter_map(|moment| moment.figures.get(Metric::OutputTokens))
                    .sum(),
            ),
            _ => return Err(NoSuchStatistic),
        })
    }
}

fn statistic_of(distribution: &Distribution, statistic: &str) -> Answer {
    Ok(match (statistic, statistic.rsplit_once('_')) {
        ("count", _) => Some(distribution.count() as f64),
        ("mean", _) => distribution.mean(),
        ("std", _) => distribution.std(),
        ("min", _) => distribution.quantile(0.0),
        ("max", _) => distribution.max(),
        (_, Some((of, end @ ("low" | "high")))) => {
            let interval = if of == "mean" {
                distribution.mean_interval()
            } else {
                distribution.quantile_interval(share_of(of)?)
            };
            interval.map(|interval| interval[usize::from(end == "high")])
        }
        (percentile, _) => distribution.quantile(share_of(percentile)?),
    })
}

/// Reads a percentile's name, so that `p99` is 0.99.
fn share_of(percentile: &str) -> Result<f64, NoSuchStatistic> {
    let digits = percentile.strip_prefix('p').ok_or(NoSuchStatistic)?;
    match digits.parse::<f64>() {
        Ok(percent) if (0.0..=100.0).contains(&percent) => Ok(percent / 100.0),
        _ => Err(NoSuchStatistic),
    }
}
