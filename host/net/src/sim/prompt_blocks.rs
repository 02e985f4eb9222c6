//! Splits a dry run's prompts into the blocks of a prefix cache. A session's prompt mostly begins
//! with its last one, so only the rest is split anew.

use std::collections::HashMap;

use loadcell_core::metrics::Sample;
use loadcell_core::request::Session;
use loadcell_plumbing::files::checksum;

use super::prefix_cache::BLOCK_TOKENS;

const BYTES_PER_TOKEN: usize = 4;
/// Prompts are compared in pieces of this size, which is far faster than byte by byte.
const COMPARED_BYTES: usize = 128;
/// Sessions that end early are never asked for again, so all are forgotten beyond this.
const MAX_KEPT_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct PromptBlocks {
    by_session: HashMap<Session, Split>,
    kept_bytes: usize,
}

#[derive(Default)]
struct Split {
    text: Vec<u8>,
    blocks: Vec<u64>,
    /// For each block, where the next one begins.
    ends: Vec<usize>,
}

impl Split {
    /// Takes another text, and keeps the blocks that it surely has too.
    fn change_to(&mut self, text: Vec<u8>) {
        let pairs = self
            .text
            .chunks(COMPARED_BYTES)
            .zip(text.chunks(COMPARED_BYTES));
        let alike = pairs.take_while(|(old, new)| old == new);
        let shared_bytes: usize = alike.map(|(old, _)| old.len()).sum();
        let kept = self.ends.partition_point(|&end| end < shared_bytes);
        self.blocks.truncate(kept);
        self.ends.truncate(kept);
        self.text = text;
    }
}

impl PromptBlocks {
    pub fn of(&mut self, prompt: Vec<u8>, sample: &Sample) -> Vec<u64> {
        let session = sample.order.turn.session;
        let is_synthetic = sample.asked.is_synthetic;
        let mut split = self.by_session.remove(&session).unwrap_or_default();
        self.kept_bytes -= split.text.len();
        split.change_to(prompt);
        let mut start = split.ends.last().copied().unwrap_or(0);
        while let Some(rest) = split.text.get(start..)
            && let Some(length) = block_length(rest, is_synthetic)
        {
            split
                .blocks
                .push(checksum((split.blocks.last(), &rest[..length])));
            // The space after a block's last word belongs to no block.
            start += length + usize::from(is_synthetic);
            split.ends.push(start);
        }
        if !sample.asked.is_built_on() {
            return split.blocks;
        }
        let blocks = split.blocks.clone();
        self.keep(session, split);
        blocks
    }

    fn keep(&mut self, session: Session, split: Split) {
        if self.kept_bytes > MAX_KEPT_BYTES {
            *self = Self::default();
        }
        self.kept_bytes += split.text.len();
        self.by_session.insert(session, split);
    }
}

/// The bytes of the text's first block, if it has a whole one. The hits must be counted as the prompt
/// was: synthetic text by words, and other text by bytes.
fn block_length(text: &[u8], is_synthetic: bool) -> Option<usize> {
    if !is_synthetic {
        let is_whole = text.len().div_ceil(BYTES_PER_TOKEN) >= BLOCK_TOKENS;
        return is_whole.then(|| text.len().min(BLOCK_TOKENS * BYTES_PER_TOKEN));
    }
    let spaces = (0..text.len()).filter(|&place| text[place] == b' ');
    spaces.chain([text.len()]).nth(BLOCK_TOKENS - 1)
}

#[cfg(test)]
mod tests {
    use loadcell_core::metrics::Outcome;
    use loadcell_core::request::Order;

    use super::*;

    #[test]
    fn a_growing_prompt_has_the_blocks_that_it_would_have_alone() {
        for (is_synthetic, blocks) in [(true, 6), (false, 4)] {
            let mut sample = Sample::unsent(Order::plain(0), Outcome::Succeeded, 0);
            sample.asked.is_synthetic = is_synthetic;
            sample.asked.next_after_ns = Some(0);
            assert!(sample.asked.is_built_on());
            let text = "ab ".repeat(100).into_bytes();
            let mut growing = PromptBlocks::default();
            for length in 0..=text.len() {
                let alone = PromptBlocks::default().of(text[..length].into(), &sample);
                assert_eq!(growing.of(text[..length].into(), &sample), alone);
            }
            assert_eq!(growing.of(text, &sample).len(), blocks);
        }
    }
}
