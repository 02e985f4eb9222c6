//! A cache that starts empty with the stage, never evicts, and is one for all targets.

use std::collections::HashMap;

use super::stack::Stack;
use crate::event::Event;
use crate::request::{Order, Piece};
use crate::sample::{Outcome, Reuse, Sample};

pub struct IdealCache {
    by_target: Vec<Stack>,
    /// Absent with one target, whose stack has it all.
    overall: Option<Stack>,
    /// By order, until the server has read the prompt.
    unread: HashMap<u64, Vec<Piece>>,
    /// By order, from when it leaves until it ends.
    reuses: HashMap<u64, Reuse>,
    has_seen_sharing: bool,
}

impl IdealCache {
    pub fn new(targets: usize) -> Self {
        Self {
            by_target: (0..targets.max(1)).map(|_| Stack::default()).collect(),
            overall: (targets > 1).then(Stack::default),
            unread: HashMap::new(),
            reuses: HashMap::new(),
            has_seen_sharing: false,
        }
    }

    /// Takes every event of the stage. A sample gets its `reuse` here.
    pub fn take(&mut self, event: &mut Event) {
        match event {
            Event::Built { order_id, pieces } => {
                self.has_seen_sharing = true;
                self.unread.insert(*order_id, std::mem::take(pieces));
            }
            _ if !self.has_seen_sharing => {}
            Event::Sent { order, .. } => self.sent(order),
            Event::FirstOutput { order, .. } | Event::Withdrawn(order) => {
                drop(self.unread.remove(&order.id))
            }
            Event::Ended(sample) => self.ended(sample),
            Event::OutputGoesOn { .. } | Event::Chunks(_) => {}
        }
    }

    fn sent(&mut self, order: &Order) {
        let Some(pieces) = self.unread.get(&order.id) else {
            return;
        };
        let of_target = &mut self.by_target[order.target.index()];
        let on_target = of_target.find(pieces, |earlier| self.unread.contains_key(&earlier));
        of_target.push(pieces, order.id);
        let mut ideal_tokens = on_target.tokens;
        if let Some(overall) = &mut self.overall {
            ideal_tokens = ideal_tokens.max(overall.find(pieces, |_| true).tokens);
            overall.push(pieces, order.id);
        }
        let reuse = Reuse {
            prompt_tokens: pieces.iter().map(|piece| piece.tokens).sum(),
            ideal_tokens,
            on_target_tokens: on_target.tokens,
            stretches: on_target.stretches,
        };
        self.reuses.insert(order.id, reuse);
    }

    pub fn ended(&mut self, sample: &mut Sample) {
        let order = sample.order;
        let of_target = &mut self.by_target[order.target.index()];
        let unread = self.unread.remove(&order.id);
        sample.reuse = self.reuses.remove(&order.id);
        if let Outcome::Failed(_) = sample.outcome {
            for stack in self.overall.iter_mut().chain([of_target]) {
                stack.forget(unread.as_deref().unwrap_or_default(), order.id);
            }
        } else if sample.reuse.is_none() {
            // A class that shares nothing still takes room in the cache.
            let unique = Piece {
                key: order.id,
                tokens: sample.asked.prompt,
            };
            of_target.push(&[unique], order.id);
            sample.reuse = Some(Reuse {
                prompt_tokens: unique.tokens,
                ..Reuse::default()
            });
        }
    }
}
