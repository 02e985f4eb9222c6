//! The model in virtual time: it fills in samples directly, with no HTTP and no clock.

use loadcell_wire::Usage;

use super::demand::Demand;
use super::model::{Model, Sequence};
use super::modelled_server::{ModelledBody, ModelledServer};
use super::prefix_cache::blocks;
use super::prompt_blocks::PromptBlocks;
use super::settings::SimSettings;

use loadcell_core::metrics::{Outcome, Sample};
use loadcell_core::scheduler::Event;

pub struct Offline {
    model: Model<Option<Box<Sample>>>,
    /// The end of the step that is under way, or the start of the first.
    wake_at_ns: Option<u64>,
    is_stepping: bool,
    /// Until a prompt may share text, nothing is worth caching.
    has_seen_sharing: bool,
    prompt_blocks: PromptBlocks,
}

impl Offline {
    pub fn new(settings: SimSettings) -> Self {
        Self {
            model: Model::new(settings),
            wake_at_ns: None,
            is_stepping: false,
            has_seen_sharing: false,
            prompt_blocks: PromptBlocks::default(),
        }
    }
}

impl ModelledServer for Offline {
    fn accept(&mut self, mut sample: Box<Sample>, body: ModelledBody) -> Result<(), Box<Sample>> {
        let demand = Demand::of(&sample.asked);
        if let Err(refusal) = self.model.check_fits(demand) {
            sample.outcome = Outcome::Failed(refusal.into());
            return Err(sample);
        }
        self.wake_at_ns = self.wake_at_ns.or(sample.sent_ns);
        self.has_seen_sharing |= body.prompt.is_some();
        let blocks = match body.prompt {
            Some(prompt) => self.prompt_blocks.of(prompt, &sample),
            // Text that nothing shares still takes room.
            None if self.has_seen_sharing => {
                blocks(std::iter::repeat_n(sample.order.id, demand.prompt_tokens))
            }
            None => Vec::new(),
        };
        self.model.submit(Sequence {
            priority: body.priority,
            ..Sequence::new(Some(sample), blocks, demand)
        });
        Ok(())
    }

    fn abandon(&mut self, order_id: u64) -> Option<Box<Sample>> {
        let mut replies = self.model.replies();
        replies.find_map(|reply| reply.take_if(|sample| sample.order.id == order_id))
    }

    fn wake_at_ns(&self) -> Option<u64> {
        self.wake_at_ns
    }

    fn advance(&mut self, now_ns: u64, events: &mut Vec<Event>) {
        if self.wake_at_ns != Some(now_ns) {
            return;
        }
        if self.is_stepping {
            let mut has_output = false;
            self.model.end_step(|sequence| {
                has_output = true;
                deliver(sequence, now_ns, events);
            });
            if has_output {
                events.push(Event::OutputGoesOn { at_ns: now_ns });
            }
        }
        self.wake_at_ns = self
            .model
            .begin_step(Option::is_some)
            .map(|step_ns| now_ns + step_ns.max(1));
        self.is_stepping = self.wake_at_ns.is_some();
    }

    fn cancel(&mut self) -> Vec<Sample> {
        self.wake_at_ns = None;
        self.is_stepping = false;
        self.model.drain().flatten().map(|sample| *sample).collect()
    }
}

fn deliver(sequence: &mut Sequence<Option<Box<Sample>>>, now_ns: u64, events: &mut Vec<Event>) {
    let Some(sample) = &mut sequence.reply else {
        return;
    };
    sample.reply.output_ns.push(now_ns);
    if sequence.generated == 1 {
        sample.reply.first_answer_ns = Some(now_ns);
        events.push(Event::FirstOutput {
            order: sample.order,
            sent_ns: sample.sent_ns.unwrap_or(now_ns),
            at_ns: now_ns,
            output_limit: sample.asked.output,
        });
    }
    if sequence.generated == sequence.output_tokens {
        let has_output = sample.asked.inputs == 0;
        sample.reply.usage = Usage {
            prompt_tokens: Some(sequence.prompt_tokens as u64),
            output_tokens: has_output.then_some(sequence.output_tokens as u64),
            cached_tokens: has_output.then_some(sequence.cached_tokens as u64),
            reasoning_tokens: None,
        };
        let stops_early = Demand::of(&sample.asked).stops_early;
        let reason = if stops_early { "stop" } else { "length" };
        sample.reply.finish_reason = has_output.then(|| reason.into());
        sample.outcome = Outcome::Succeeded;
    } else if sample.order.patience.tokens == Some(sequence.generated as u32) {
        sample.outcome = Outcome::Cancelled;
    } else {
        return;
    }
    sample.ended_ns = now_ns;
    events.extend(sequence.reply.take().map(Event::Ended));
}
