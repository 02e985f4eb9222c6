//! A stage's ledger, and those of its classes, targets and tags.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::check_counts::{CheckVerdict, passed_all};
use super::expectations::Expectations;
use super::ledger::{ClassJudgement, Ledger, LedgerScope};
use super::names::SESSION_TIME;
use super::objectives::Verdict;
use super::recent::MAX_KEPT;
use super::sensors::{Reading, Sensor};
use crate::event::{Event, Notice};
use crate::request::{ClassId, EventLabels, Order, TagId, TargetId};
use crate::sample::Sample;

pub const MAX_TAGS: usize = 64;
/// The parts of one kind share the room for recent events, but each has this much.
const LEAST_RECENT_EVENTS: usize = 512;
const RECENT_EVENTS_OF_TAG: usize = 4096;

#[derive(Default)]
pub struct Ledgers {
    pub whole: Ledger,
    /// Empty unless the scenario declares classes.
    pub classes: Vec<Part>,
    /// Empty unless there are several.
    pub targets: Vec<Part>,
    pub tags: Vec<Part>,
    /// The servers behind a router, whose ledgers take readings and no requests.
    pub replicas: Vec<Part>,
    /// By the order's id: the verdicts of the objectives on replies that the checks have yet to see.
    awaiting_checks: HashMap<u64, ClassJudgement>,
}

pub struct Part {
    /// That of a class or a tag, or else a URL.
    pub name: String,
    pub ledger: Ledger,
}

/// Checkpoints hold this, so a new one goes at the end.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum PartKind {
    Class,
    Target,
    Tag,
    Replica,
}

impl PartKind {
    pub const ALL: [Self; 4] = [Self::Class, Self::Target, Self::Tag, Self::Replica];
}

/// The requests that a question is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Selection {
    #[default]
    All,
    Class(ClassId),
    Target(TargetId),
    Tag(String),
}

impl Ledgers {
    pub fn new(whole: Ledger) -> Self {
        Self {
            whole,
            ..Self::default()
        }
    }

    pub fn parts(&self, kind: PartKind) -> &[Part] {
        match kind {
            PartKind::Class => &self.classes,
            PartKind::Target => &self.targets,
            PartKind::Tag => &self.tags,
            PartKind::Replica => &self.replicas,
        }
    }

    pub fn add_part(&mut self, kind: PartKind, part: Part) {
        self.whole.has_parts = true;
        match kind {
            PartKind::Class => self.classes.push(part),
            PartKind::Target => self.targets.push(part),
            PartKind::Tag => self.tags.push(part),
            PartKind::Replica => self.replicas.push(part),
        }
    }

    pub fn add_classes(&mut self, classes: Vec<Part>) {
        let scope = shared_scope(classes.len(), |order| order.numbers.in_class);
        for mut class in classes {
            class.ledger.scope = scope;
            self.add_part(PartKind::Class, class);
        }
    }

    pub fn add_targets(&mut self, urls: Vec<String>) {
        let scope = shared_scope(urls.len(), |order| order.numbers.in_target);
        for url in urls {
            self.add_like_whole(PartKind::Target, url, scope);
        }
    }

    pub fn add_replicas(&mut self, urls: Vec<String>) {
        for url in urls {
            self.add_like_whole(PartKind::Replica, url, LedgerScope::default());
        }
    }

    /// Tags are numbered in the order in which they are first added.
    pub fn add_tag(&mut self, name: &str) {
        if self.tags.iter().all(|tag| tag.name != name) {
            let scope = LedgerScope {
                place_of: |order| order.numbers.in_tag,
                most_recent_events: RECENT_EVENTS_OF_TAG,
            };
            self.add_like_whole(PartKind::Tag, name.into(), scope);
        }
    }

    fn add_like_whole(&mut self, kind: PartKind, name: String, scope: LedgerScope) {
        let mut ledger = Ledger::new(Expectations {
            keeps_reply: false,
            cost_per_hour: None,
            ..self.whole.expected.clone()
        });
        ledger.scope = scope;
        ledger.has_checks = self.whole.has_checks;
        self.add_part(kind, Part { name, ledger });
    }

    /// Says that requests of this class arrive at planned times.
    pub fn expect_arrivals(&mut self, class: ClassId) {
        self.whole.expect_arrivals();
        if let Some(class) = self.classes.get_mut(class.index()) {
            class.ledger.expect_arrivals();
        }
    }

    pub fn notice(&mut self, notice: Notice) {
        match &notice {
            Notice::SendingStopped { .. }
            | Notice::WindowOpened { .. }
            | Notice::WindowClosed { .. } => {
                for part in self.all_parts() {
                    part.ledger.notice(notice.clone());
                }
            }
            Notice::NeverSent(requests) => {
                for unsent in requests {
                    let class = self.classes.get_mut(unsent.class.index());
                    let tag = unsent.tag.and_then(|tag| self.tags.get_mut(tag.index()));
                    for part in class.into_iter().chain(tag) {
                        part.ledger.never_sent(unsent.planned_ns);
                    }
                }
            }
            Notice::PlannedUntil { .. }
            | Notice::Starved(_)
            | Notice::SessionStarted
            | Notice::SessionEnded(_) => {}
        }
        self.whole.notice(notice);
    }

    /// Says whether the request met the objectives, if it has ended and that is known.
    pub fn event(&mut self, event: &Event) -> Option<bool> {
        if let Event::Chunks(chunks) = event {
            for ledger in self.covering(chunks.labels) {
                ledger.enter_chunks(chunks);
            }
            return None;
        }
        let Some(order) = event.order() else {
            self.whole.event(event);
            return None;
        };
        let class = self.of_class_mut(order.class);
        let mut judgement = class.judgement_of(event);
        // A reply that did not end cannot be checked, however fast it was.
        if class.has_checks && judgement.verdict == Verdict::Met && !judgement.awaits_checks {
            judgement = judgement.after_checks(class.checks.assume_pass());
        }
        for ledger in self.covering((*order).into()) {
            ledger.enter(event, judgement);
        }
        if judgement.awaits_checks {
            self.awaiting_checks.insert(order.id, judgement);
            return None;
        }
        judgement.counted_verdict().is_met()
    }

    /// Whether the request has ended, and [`Self::record_checks`] must follow.
    pub fn awaits_checks(&self, order: &Order) -> bool {
        self.awaiting_checks.contains_key(&order.id)
    }

    /// Says whether the request met the objectives and passed its checks, if that is known.
    pub fn record_checks(&mut self, sample: &Sample, checks: &[CheckVerdict]) -> Option<bool> {
        let order = &sample.order;
        let of_objectives = self.awaiting_checks.remove(&order.id)?;
        let has_passed = passed_all(checks);
        let class = self.of_class_mut(order.class);
        let assumed = has_passed.or_else(|| class.checks.assume_pass());
        for ledger in self.covering((*order).into()) {
            ledger.enter_checked(sample, of_objectives.after_checks(assumed), checks);
        }
        of_objectives
            .after_checks(has_passed)
            .counted_verdict()
            .is_met()
    }

    /// Takes one server's own readings. Those of all the servers together go to the whole.
    pub fn take_server_readings(&mut self, server: usize, at_ns: u64, readings: &[Reading]) {
        let servers = if self.replicas.is_empty() {
            &mut self.targets
        } else {
            &mut self.replicas
        };
        if let Some(server) = servers.get_mut(server) {
            server.ledger.take_readings(at_ns, readings);
        }
    }

    /// No more events will come.
    pub fn close(&mut self) {
        self.whole.close();
        let whole = std::mem::take(&mut self.whole);
        for part in self.all_parts() {
            part.ledger.close_like(&whole);
        }
        self.whole = whole;
    }

    /// Whether every target turns away every class. While one answers, the load still tells something.
    pub fn is_refused(&self) -> bool {
        // Refusals come at once, and a first answer may take long.
        let may_answer = |part: &Part| {
            let has_no_error = part.ledger.errors.is_empty();
            part.ledger.in_flight > 0 && has_no_error
        };
        self.whole.is_refused() && !self.classes.iter().chain(&self.targets).any(may_answer)
    }

    /// Absent for a tag that no arrival has yet.
    pub fn selected(&self, selection: &Selection) -> Option<&Ledger> {
        match selection {
            Selection::All => Some(&self.whole),
            Selection::Class(class) => Some(self.of_class(*class)),
            Selection::Target(target) => {
                let part = self.targets.get(target.index());
                Some(part.map_or(&self.whole, |part| &part.ledger))
            }
            Selection::Tag(name) => {
                let part = self.tags.iter().find(|tag| tag.name == *name);
                part.map(|part| &part.ledger)
            }
        }
    }

    /// As [`Ledger::figure`], for some of the requests.
    pub fn figure(
        &self,
        selection: &Selection,
        name: &str,
        statistic: &str,
        now_ns: u64,
        last_ns: Option<u64>,
    ) -> Result<Option<f64>, String> {
        let ledger = match selection {
            Selection::All if name == "attainment" => Some(
                self.worst_class(statistic)
                    .map_or(&self.whole, |part| &part.ledger),
            ),
            Selection::Target(_) if Sensor::server_gauges().any(|gauge| gauge.name() == name) => {
                self.selected(selection)
            }
            _ if is_only_of_whole(name, statistic) => Some(&self.whole),
            _ => self.selected(selection),
        };
        match ledger {
            Some(ledger) => ledger.figure(name, statistic, now_ns, last_ns),
            None => Ledger::default().figure(name, statistic, now_ns, last_ns),
        }
    }

    pub fn class_name(&self, class: ClassId) -> Option<&str> {
        Some(&self.classes.get(class.index())?.name)
    }

    pub fn target_url(&self, target: TargetId) -> Option<&str> {
        Some(&self.targets.get(target.index())?.name)
    }

    pub fn tag_name(&self, tag: Option<TagId>) -> Option<&str> {
        Some(&self.tags.get(tag?.index())?.name)
    }

    /// The class with the lowest attainment, or with the lowest end of its interval if that is asked
    /// for. Of equal ones, it is that with the least evidence.
    fn worst_class(&self, statistic: &str) -> Option<&Part> {
        let judged = self.classes.iter().filter_map(|class| {
            let tally = &class.ledger.tally;
            let share = match statistic {
                "share_low" => tally.interval()?[0],
                "share_high" => tally.interval()?[1],
                _ => tally.share()?,
            };
            Some((share, tally.judged, class))
        });
        let worst = judged.min_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)));
        worst.map(|(.., class)| class)
    }

    fn of_class(&self, class: ClassId) -> &Ledger {
        let part = self.classes.get(class.index());
        part.map_or(&self.whole, |part| &part.ledger)
    }

    fn of_class_mut(&mut self, class: ClassId) -> &mut Ledger {
        let part = self.classes.get_mut(class.index());
        part.map_or(&mut self.whole, |part| &mut part.ledger)
    }

    /// Every ledger in which a request with these labels counts.
    fn covering(&mut self, labels: EventLabels) -> impl Iterator<Item = &mut Ledger> {
        let parts = [
            self.classes.get_mut(labels.class.index()),
            self.targets.get_mut(labels.target.index()),
            labels.tag.and_then(|tag| self.tags.get_mut(tag.index())),
        ];
        let ledgers = parts.into_iter().flatten().map(|part| &mut part.ledger);
        ledgers.chain([&mut self.whole])
    }

    fn all_parts(&mut self) -> impl Iterator<Item = &mut Part> {
        let kinds = [
            &mut self.classes,
            &mut self.targets,
            &mut self.tags,
            &mut self.replicas,
        ];
        kinds.into_iter().flatten()
    }
}

fn shared_scope(parts: usize, place_of: fn(&Order) -> u64) -> LedgerScope {
    LedgerScope {
        place_of,
        most_recent_events: (MAX_KEPT / parts.max(1)).max(LEAST_RECENT_EVENTS),
    }
}

/// Hardware cannot be told apart by request, and workers tell of output without saying whose it is.
/// Sessions are counted for the stage alone.
fn is_only_of_whole(name: &str, statistic: &str) -> bool {
    Sensor::gauge_named(name).is_some()
        || ["energy", "cost", "sessions", SESSION_TIME].contains(&name)
        || statistic.ends_with("silence_s")
}
