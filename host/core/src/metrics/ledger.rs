//! Adds up one stage's events as they come, in memory that does not grow with their number.

use std::collections::{BTreeMap, VecDeque};

use loadcell_wire::{Fault, FaultKind};
use serde::{Deserialize, Serialize};

use super::attainment::Tally;
use super::cache::CacheTally;
use super::check_counts::{CheckCounts, CheckVerdict};
use super::distribution::Distribution;
use super::doubts::Doubts;
use super::evidence::Evidence;
use super::expectations::Expectations;
use super::gauges::Gauges;
use super::objectives::Verdict;
use super::recent::{Kind, MAX_KEPT, Moment, Recent};
use super::sensors::Reading;
use super::sessions::SessionTally;
use super::silence::Silence;
use super::summary::Requests;
use super::timeline::Timeline;
use super::turns::Turns;
use super::unfinished::Unfinished;
use super::work::Work;
use crate::clock::to_ms;
use crate::event::{Event, Notice, TASK_LOST};
use crate::request::{EventLabels, Order, Phase};
use crate::sample::{Figures, Metric, Outcome, Sample, TokenSource};

/// Messages that hold a request id all differ. Beyond this many they are counted by kind alone.
const MAX_DISTINCT_ERRORS: usize = 100;
const REPLY_CHARS: usize = 120;

/// When the first and the last measured request left.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct SendSpan {
    pub first_ns: u64,
    pub last_ns: u64,
}

/// The least exact source of each count, among the successes.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct Sources {
    pub prompt: TokenSource,
    pub output: Option<TokenSource>,
}

/// Which of a stage's requests a ledger takes. It matters only while the stage runs.
#[derive(Clone, Copy)]
pub(super) struct LedgerScope {
    /// An order's place among those requests.
    pub place_of: fn(&Order) -> u64,
    pub most_recent_events: usize,
}

impl Default for LedgerScope {
    fn default() -> Self {
        Self {
            place_of: |order| order.id,
            most_recent_events: MAX_KEPT,
        }
    }
}

/// What a request's class says of an event. Every ledger that takes the event goes by it.
#[derive(Clone, Copy)]
pub(super) struct ClassJudgement {
    pub is_streamed: bool,
    /// Whether the verdict counts toward the attainment. It counts toward the goodput anyway.
    pub is_judged: bool,
    /// By the objectives alone, once the request has ended.
    pub verdict: Verdict,
    /// Whether the verdict is not counted until the checks have seen the reply.
    pub awaits_checks: bool,
}

impl ClassJudgement {
    pub fn counted_verdict(self) -> Verdict {
        if self.is_judged {
            self.verdict
        } else {
            Verdict::Unmeasurable
        }
    }

    pub fn after_checks(self, has_passed: Option<bool>) -> Self {
        Self {
            verdict: self.verdict.after_checks(has_passed),
            ..self
        }
    }
}

/// All that is known of one stage, or of one class, target or tag in it.
///
/// Checkpoints store the fields by position, so a new one goes at the end, and those above it keep
/// their form. The engine's recovery code says how an older checkpoint is then read.
#[derive(Default, Deserialize, Serialize)]
pub struct Ledger {
    pub(super) expected: Expectations,
    pub(super) open_loop: bool,
    #[serde(with = "super::stored_requests")]
    pub(super) requests: Requests,
    pub(super) distributions: [Distribution; Metric::ALL.len()],
    pub(super) timeline: Timeline,
    /// Successful requests, each counted by the share of its output that fell in the window.
    pub(super) served: f64,
    /// Those of them that met the objectives.
    pub(super) served_well: f64,
    pub(super) tally: Tally,
    pub(super) turns: Turns,
    pub(super) gauges: Gauges,
    pub(super) reply: Option<String>,
    pub(super) send_span: Option<SendSpan>,
    pub(super) sources: Option<Sources>,
    pub(super) errors: BTreeMap<Fault, u64>,
    pub(super) evidence: Evidence,
    pub(super) recent: Recent,
    pub(super) in_flight: u64,
    pub(super) last_event_ns: u64,
    pub(super) stop_reason: Option<String>,
    pub(super) halts_escalation: bool,
    pub(super) closed: bool,
    /// Without the gap after the last arrival, N requests over N - 1 gaps would beat the offered rate.
    planned_until_ns: u64,
    pub(super) doubts: Doubts,
    pub(super) unfinished: Unfinished,
    pub(super) silence: Silence,
    pub(super) work: Work,
    /// One for each of the recent events.
    pub(super) labels: VecDeque<EventLabels>,
    pub(super) has_checks: bool,
    pub(super) checks: CheckCounts,
    pub(super) missed_by_check: u64,
    /// Whether the stage has other ledgers, which a checkpoint keeps apart.
    pub has_parts: bool,
    pub(super) sessions: SessionTally,
    pub(super) cache: CacheTally,
    /// The output in the window of the successes that missed no objective and failed no check.
    pub(super) good_output_tokens: f64,
    #[serde(skip)]
    pub(super) scope: LedgerScope,
}

impl Ledger {
    pub fn new(expected: Expectations) -> Self {
        Self {
            expected,
            ..Self::default()
        }
    }

    /// Says that the stage has timed arrivals, which the server may fail to keep up with.
    pub fn expect_arrivals(&mut self) {
        self.open_loop = true;
    }

    /// Says that checks will judge the replies.
    pub fn expect_checks(&mut self) {
        self.has_checks = true;
    }

    pub(super) fn is_judged(&self) -> bool {
        self.has_checks || !self.expected.objectives.is_empty()
    }

    pub fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::SendingStopped { ending, at_ns } => {
                self.last_event_ns = self.last_event_ns.max(at_ns);
                self.halt_if(ending.halts_escalation);
                self.doubts.has_lost_task |= ending.reason == TASK_LOST;
                self.stop_reason.get_or_insert(ending.reason);
            }
            Notice::WindowOpened { at_ns } => self.expected.window_ns.start = at_ns,
            Notice::WindowClosed { at_ns } => self.close_window(at_ns),
            Notice::NeverSent(requests) => {
                for unsent in requests {
                    self.never_sent(unsent.planned_ns);
                }
            }
            Notice::PlannedUntil { at_ns } => self.planned_until_ns = at_ns,
            Notice::Starved(count) => self.evidence.starved += count,
            Notice::SessionStarted => self.sessions.started += 1,
            Notice::SessionEnded(session) => self.sessions.add(session),
        }
    }

    /// The first reason to stop stands, but any rule can halt the escalation, even after the end.
    pub fn halt_if(&mut self, halts_escalation: bool) {
        self.halts_escalation |= halts_escalation;
    }

    /// Takes an event of a stage that has no other ledger.
    pub fn event(&mut self, event: &Event) {
        self.enter(event, self.judgement_of(event));
    }

    pub(super) fn judgement_of(&self, event: &Event) -> ClassJudgement {
        let sample = match event {
            Event::Ended(sample) if self.is_judged() => Some(sample),
            _ => None,
        };
        let objectives = self.expected.objectives;
        let is_patient = |sample: &Sample| {
            objectives.can_be_judged_within(sample.order.patience, sample.asked.output)
        };
        ClassJudgement {
            is_streamed: self.expected.streamed,
            is_judged: self.is_judged() && sample.is_none_or(|sample| is_patient(sample)),
            verdict: sample.map_or(Verdict::Unmeasurable, |sample| self.judge(sample)),
            awaits_checks: self.has_checks
                && sample.is_some_and(|sample| sample.outcome == Outcome::Succeeded),
        }
    }

    pub(super) fn enter(&mut self, event: &Event, judgement: ClassJudgement) {
        match *event {
            Event::Built { .. } => {}
            Event::Sent { order, at_ns } => self.sent(order, at_ns, judgement),
            Event::FirstOutput {
                order,
                sent_ns,
                at_ns,
                output_limit,
            } => {
                self.hear_output(at_ns);
                self.unfinished.began(order, at_ns, output_limit);
                let figures = Figures::so_far(&order, sent_ns, Some(at_ns));
                self.remember(Kind::FirstOutput, order, at_ns, figures, None);
            }
            Event::OutputGoesOn { at_ns } => self.hear_output(at_ns),
            Event::Ended(ref sample) => self.ended(sample, judgement),
            Event::Chunks(ref chunks) => self.enter_chunks(chunks),
            Event::Withdrawn(order) => {
                self.count_verdict(order, Verdict::Unmeasurable);
                if order.phase == Phase::Measured {
                    self.never_sent(order.planned_ns);
                }
            }
        }
    }

    /// Counts the verdict of a success that has waited for its checks.
    pub(super) fn enter_checked(
        &mut self,
        sample: &Sample,
        judgement: ClassJudgement,
        checks: &[CheckVerdict],
    ) {
        if sample.order.phase == Phase::Measured {
            self.checks.add(checks);
        }
        self.conclude(sample, judgement);
    }

    /// For tests of constraints, which draw their own series.
    pub fn assume_in_flight(&mut self, requests: u64) {
        self.in_flight = requests;
    }

    /// Readings may still come once the ledger is closed, and then tell of the window's end.
    pub fn take_readings(&mut self, at_ns: u64, readings: &[Reading]) {
        self.gauges.add(at_ns, readings, &self.expected.window_ns);
    }

    /// No more events will come.
    pub fn close(&mut self) {
        self.close_window(self.last_event_ns.max(self.planned_until_ns));
        self.closed = true;
    }

    /// Closes the ledger of a part, whose rates are over the same time as the whole stage's.
    pub(super) fn close_like(&mut self, whole: &Self) {
        self.expected.window_ns = whole.expected.window_ns.clone();
        self.last_event_ns = whole.last_event_ns;
        self.closed = true;
    }

    fn sent(&mut self, order: Order, at_ns: u64, judgement: ClassJudgement) {
        self.silence.pass(at_ns, self.in_flight > 0);
        self.unfinished.sent(order, at_ns, judgement.is_streamed);
        self.in_flight += 1;
        self.requests.sent += u64::from(order.phase == Phase::Measured);
        let figures = Figures::so_far(&order, at_ns, None);
        self.remember(Kind::Sent, order, at_ns, figures, None);
        if order.phase != Phase::Measured || !judgement.is_judged {
            self.count_verdict(order, Verdict::Unmeasurable);
        }
    }

    fn hear_output(&mut self, at_ns: u64) {
        self.silence.pass(at_ns, self.in_flight > 0);
        self.silence.end();
    }

    fn close_window(&mut self, at_ns: u64) {
        self.expected.window_ns.end = self.expected.window_ns.end.min(at_ns);
    }

    fn remember(
        &mut self,
        kind: Kind,
        order: Order,
        at_ns: u64,
        figures: Figures,
        met: Option<bool>,
    ) {
        self.last_event_ns = self.last_event_ns.max(at_ns);
        let moment = Moment {
            kind,
            order: order.into(),
            at_ns,
            figures,
            met,
            in_flight: self.in_flight as u32,
        };
        if self.recent.push(moment, self.scope.most_recent_events) {
            self.labels.pop_front();
        }
        self.labels.push_back(order.into());
    }

    fn count_verdict(&mut self, order: Order, verdict: Verdict) {
        if !self.is_judged() {
            return;
        }
        let verdict = match order.phase {
            Phase::Measured => verdict,
            Phase::Warmup | Phase::Cooldown => Verdict::Unmeasurable,
        };
        let place = (self.scope.place_of)(&order);
        self.missed_by_check += self.tally.add(place, verdict);
    }

    fn judge(&self, sample: &Sample) -> Verdict {
        let objectives = self.expected.objectives;
        let verdict = objectives.judge(sample, &sample.figures(), self.open_loop);
        // One request that hangs must not take all that were sent after it out of the count.
        let age_ms = to_ms(sample.ended_ns.saturating_sub(sample.order.released_ns));
        let is_silent = sample.reply.output_ns.is_empty() && objectives.allow_silence();
        let is_overdue = self
            .distribution(Metric::E2e)
            .max()
            .is_some_and(|slowest_ms| age_ms > 2.0 * slowest_ms);
        match verdict {
            Verdict::Undecided if is_silent && is_overdue => Verdict::FAILED,
            // With checks and no objectives, a reply that has not ended has had nothing to miss.
            Verdict::Undecided if objectives.is_empty() => Verdict::Unmeasurable,
            _ => verdict,
        }
    }

    /// Counts a request's last verdict, and its part in the goodput.
    fn conclude(&mut self, sample: &Sample, judgement: ClassJudgement) {
        self.count_verdict(sample.order, judgement.counted_verdict());
        if sample.outcome != Outcome::Succeeded || judgement.verdict.is_met() == Some(false) {
            return;
        }
        let share = self.share_in_window(sample);
        if judgement.verdict == Verdict::Met {
            self.served_well += share;
        }
        if let Some((tokens, _)) = sample.output_tokens() {
            self.good_output_tokens += share * tokens as f64;
        }
    }

    fn ended(&mut self, sample: &Sample, judgement: ClassJudgement) {
        let figures = sample.figures();
        let met = judgement.counted_verdict().is_met();
        if !judgement.awaits_checks {
            self.conclude(sample, judgement);
        }
        let kind = match &sample.outcome {
            Outcome::Succeeded => Kind::Succeeded,
            Outcome::CutOff | Outcome::Overran => Kind::CutOff,
            Outcome::Cancelled => Kind::Cancelled,
            Outcome::Failed(fault) => {
                self.count_error(fault);
                Kind::Failed
            }
        };
        match kind {
            Kind::Succeeded => self.hear_output(sample.ended_ns),
            _ => self.silence.pass(sample.ended_ns, self.in_flight > 0),
        }
        self.count(sample, kind);
        self.remember(kind, sample.order, sample.ended_ns, figures, met);
        self.place_request(sample);
        self.place_output(sample, &figures);
        self.work.add_ended(sample, &figures);
        self.evidence.weigh(sample, &self.expected);
        self.doubts.weigh(sample);
        self.unfinished.ended(sample, judgement.is_streamed);
        if sample.order.phase == Phase::Measured {
            self.measure(sample, &figures);
            self.turns.add(sample, &figures);
            self.cache.add(sample);
            if self.expected.keeps_reply && self.reply.is_none() {
                let text = sample.reply.answer().or(sample.reply.text.as_deref());
                self.reply = text.map(|text| text.chars().take(REPLY_CHARS).collect());
            }
        }
    }

    fn count(&mut self, sample: &Sample, kind: Kind) {
        let requests = &mut self.requests;
        self.in_flight -= u64::from(sample.sent_ns.is_some());
        requests.reconnects += u64::from(sample.reconnected);
        match sample.order.phase {
            // It loaded the server for the whole window, so the counts should show it.
            Phase::Warmup
                if sample.outcome == Outcome::CutOff && !self.expected.window_ns.is_empty() =>
            {
                requests.sent += 1
            }
            Phase::Warmup => {
                requests.warmup += 1;
                return;
            }
            Phase::Cooldown => {
                requests.cooldown += 1;
                return;
            }
            Phase::Measured => requests.sent += u64::from(sample.sent_ns.is_none()),
        }
        match kind {
            Kind::Succeeded => requests.succeeded += 1,
            Kind::Failed => requests.failed += 1,
            Kind::Cancelled => requests.cancelled += 1,
            _ => requests.cut_off += 1,
        }
    }

    fn count_error(&mut self, fault: &Fault) {
        let mut fault = fault.clone();
        if self.errors.len() >= MAX_DISTINCT_ERRORS && !self.errors.contains_key(&fault) {
            fault.message = "other messages; see requests.jsonl".into();
        }
        self.evidence.client_errors += u64::from(fault.kind == FaultKind::Client);
        *self.errors.entry(fault).or_default() += 1;
    }

    fn measure(&mut self, sample: &Sample, figures: &Figures) {
        for (metric, _) in Metric::ALL {
            if let Some(value) = figures.get(metric) {
                self.distributions[metric as usize].record(value);
            }
        }
        for gap_ns in sample.gaps_ns() {
            self.distributions[Metric::Itl as usize].record(to_ms(gap_ns));
        }
        let sent_ns = sample.sent_ns.unwrap_or(sample.order.released_ns);
        let span = self.send_span.get_or_insert(SendSpan {
            first_ns: sent_ns,
            last_ns: sent_ns,
        });
        span.first_ns = span.first_ns.min(sent_ns);
        span.last_ns = span.last_ns.max(sent_ns);
        if sample.outcome == Outcome::Succeeded {
            self.note_sources(sample);
        }
    }

    fn note_sources(&mut self, sample: &Sample) {
        let prompt = match sample.reply.usage.prompt_tokens {
            Some(_) => TokenSource::Server,
            None if self.expected.tokenized_prompts && !sample.asked.is_estimate => {
                TokenSource::Tokenizer
            }
            None => TokenSource::Estimate,
        };
        let output = sample.output_tokens().map(|(_, source)| source);
        let worst = self.sources.get_or_insert(Sources { prompt, output });
        worst.prompt = worst.prompt.max(prompt);
        worst.output = worst.output.max(output);
    }

    pub fn distribution(&self, metric: Metric) -> &Distribution {
        &self.distributions[metric as usize]
    }
}
