//! Workers that send to modelled servers, in virtual time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use loadcell_wire::{BodyOptions, Fault, FaultKind, ToolCall};

use super::demand::{TOKEN, token_at};
use super::modelled_server::{ModelledBody, ModelledServer};
use loadcell_core::metrics::{Outcome, Sample};
use loadcell_core::request::{Order, TargetId};
use loadcell_core::scheduler::{Command, Event, Workers};
use loadcell_workload::{Request, Script};

/// A refusal takes this long, or a closed loop would be refused for ever in one instant.
const ROUND_TRIP_NS: u64 = 1_000_000;

/// When something happens to a request. Those of one instant go in the order of their ids.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    at_ns: u64,
    order_id: u64,
}

pub struct VirtualClass {
    pub script: Arc<Script>,
    pub body: BodyOptions,
    /// Whether a check will read its replies.
    pub is_checked: bool,
}

pub struct VirtualWorkers {
    /// One for each target.
    servers: Vec<Box<dyn ModelledServer>>,
    classes: Vec<VirtualClass>,
    timeout: Duration,
    now_ns: u64,
    planned: BTreeMap<Due, Order>,
    refused: BTreeMap<Due, Box<Sample>>,
    /// When each impatient user gives up, and where their request is.
    cancellations: BTreeMap<Due, TargetId>,
    /// The requests whose sessions have another turn.
    continued: HashMap<u64, Request>,
    events: Vec<Event>,
}

impl VirtualWorkers {
    pub fn new(
        servers: Vec<Box<dyn ModelledServer>>,
        classes: Vec<VirtualClass>,
        timeout: Duration,
    ) -> Self {
        Self {
            servers,
            classes,
            timeout,
            now_ns: 0,
            planned: BTreeMap::new(),
            refused: BTreeMap::new(),
            cancellations: BTreeMap::new(),
            continued: HashMap::new(),
            events: Vec::new(),
        }
    }

    pub fn wake_at_ns(&self) -> Option<u64> {
        let times_ns = [
            self.planned.keys().next().map(|due| due.at_ns),
            self.refused.keys().next().map(|due| due.at_ns),
            self.cancellations.keys().next().map(|due| due.at_ns),
            (!self.events.is_empty()).then_some(self.now_ns),
        ];
        let of_servers_ns = self.servers.iter().map(|server| server.wake_at_ns());
        times_ns.into_iter().chain(of_servers_ns).flatten().min()
    }

    /// Moves to a time no later than [`Self::wake_at_ns`], and says what happened.
    pub fn advance(&mut self, now_ns: u64) -> Vec<Event> {
        self.now_ns = now_ns;
        while let Some((_, order)) = pop_due(&mut self.planned, now_ns) {
            self.send(order);
        }
        while let Some((_, mut sample)) = pop_due(&mut self.refused, now_ns) {
            sample.ended_ns = now_ns;
            self.events.push(Event::Ended(sample));
        }
        for server in &mut self.servers {
            server.advance(now_ns, &mut self.events);
        }
        while let Some((due, target)) = pop_due(&mut self.cancellations, now_ns) {
            if let Some(mut sample) = self.servers[target.index()].abandon(due.order_id) {
                sample.outcome = Outcome::Cancelled;
                sample.ended_ns = now_ns;
                self.events.push(Event::Ended(sample));
            }
        }
        let mut events = std::mem::take(&mut self.events);
        events.retain(|event| match event {
            Event::FirstOutput { order, .. } => self.classes[order.class.index()].body.streamed,
            Event::OutputGoesOn { .. } => self.classes.iter().any(|class| class.body.streamed),
            _ => true,
        });
        for event in &mut events {
            if let Event::Ended(sample) = event {
                self.conclude(sample);
            }
        }
        events
    }

    fn send(&mut self, order: Order) {
        let class = &self.classes[order.class.index()];
        let built = class.script.request(&order);
        self.events.extend(
            built
                .iter()
                .filter_map(|request| request.built_event(&order)),
        );
        self.events.push(Event::Sent {
            order,
            at_ns: self.now_ns,
        });
        let mut sample = Box::new(Sample {
            sent_ns: Some(self.now_ns),
            ..Sample::unsent(order, Outcome::CutOff, self.now_ns)
        });
        if let Some(patience_ns) = order.patience.time_ns {
            let due = Due {
                at_ns: self.now_ns.max(order.planned_ns + patience_ns),
                order_id: order.id,
            };
            self.cancellations.insert(due, order.target);
        }
        let accepted = match built {
            Ok(request) => {
                sample.asked = request.asked;
                let is_shared =
                    request.asked.may_be_cached || request.asked.next_after_ns.is_some();
                let priority = class.body.extra.get("priority");
                let body = ModelledBody {
                    prompt: is_shared.then(|| text_of(&request)),
                    priority: priority.and_then(|value| value.as_i64()).unwrap_or(0),
                };
                let accepted = self.servers[order.target.index()].accept(sample, body);
                if request.asked.is_built_on() {
                    self.continued.insert(order.id, request);
                }
                accepted
            }
            Err(fault) => Err(Box::new(Sample {
                outcome: Outcome::Failed(fault),
                ..*sample
            })),
        };
        if let Err(sample) = accepted {
            let due = Due {
                at_ns: self.now_ns + ROUND_TRIP_NS,
                order_id: order.id,
            };
            self.refused.insert(due, sample);
        }
    }

    fn withdraw(&mut self) {
        let planned = std::mem::take(&mut self.planned);
        self.events
            .extend(planned.into_values().map(Event::Withdrawn));
    }

    fn cut_off(&mut self) {
        let running = self.servers.iter_mut().flat_map(|server| server.cancel());
        let refused = std::mem::take(&mut self.refused).into_values();
        for mut sample in running.map(Box::new).chain(refused) {
            sample.ended_ns = self.now_ns;
            self.events.push(Event::Ended(sample));
        }
    }

    /// Does to a sample what the real client would have.
    fn conclude(&mut self, sample: &mut Sample) {
        if Duration::from_nanos(sample.ended_ns - sample.order.released_ns) > self.timeout {
            sample.outcome = Outcome::Failed(Fault::new(
                FaultKind::Timeout,
                "no complete reply within the --timeout",
            ));
        }
        let class = &self.classes[sample.order.class.index()];
        if let Some(request) = self.continued.remove(&sample.order.id) {
            sample.reply.text = Some(TOKEN.repeat(sample.reply.output_ns.len()));
            if request.asked.invites_call() {
                sample.reply.tool_calls.push(ToolCall::default());
            }
            class.script.remember(request, sample);
        }
        if class.is_checked {
            write_answer(class, sample);
        }
        if !class.body.streamed {
            sample.reply.unstreamed = true;
            sample.reply.output_ns =
                Vec::from_iter((sample.outcome == Outcome::Succeeded).then_some(sample.ended_ns));
        }
    }
}

impl Workers for VirtualWorkers {
    fn command(&mut self, command: Command) {
        match command {
            Command::Send(order) => {
                let due = Due {
                    at_ns: order.planned_ns.max(self.now_ns),
                    order_id: order.id,
                };
                self.planned.insert(due, order);
            }
            // In virtual time the ledger has all the time that it needs, so nothing is pooled.
            Command::Measure { .. } => {}
            Command::Withdraw => self.withdraw(),
            Command::Cancel => {
                self.withdraw();
                self.cut_off();
            }
        }
    }
}

/// Gives the reply the text, or the call, that the simulator would have sent over HTTP.
fn write_answer(class: &VirtualClass, sample: &mut Sample) {
    let of_row = class.script.expectations(&sample.order).unwrap_or_default();
    let steering = class.body.steering.or(of_row.steering);
    let tool = steering
        .tools
        .first()
        .filter(|_| sample.asked.invites_call());
    let is_json = tool.is_some() || steering.format.is_some();
    let reply = &mut sample.reply;
    let tokens = reply.output_ns.len();
    let text: String = (1..=tokens)
        .map(|place| token_at(place, tokens, is_json))
        .collect();
    reply.calls_from_byte = tool.map(|_| 0);
    reply.tool_calls = Vec::from_iter(tool.map(|tool| ToolCall {
        name: tool.name().into(),
        arguments: text.clone(),
        ..ToolCall::default()
    }));
    reply.text = Some(text);
}

/// All that the request says, in the order in which a model would read it.
fn text_of(request: &Request) -> Vec<u8> {
    let transcript = &request.transcript;
    [&transcript.aside[..], &transcript.main].concat()
}

fn pop_due<T>(waiting: &mut BTreeMap<Due, T>, now_ns: u64) -> Option<(Due, T)> {
    let first = waiting.first_entry()?;
    (first.key().at_ns <= now_ns).then(|| first.remove_entry())
}
