//! Splits a dry run's prompts into the blocks of a prefix cache. A session's prompt mostly begins
//! with its last one, so only the rest is split anew.

use std::collections::HashMap;

use loadcell_core::metrics::Sample;
use loadcell_core::request::Session;
use loadcell_plumbing::files::checksum;

use super::prefix_cache::BLOCK_TOKENS;

const BYTES_PER_TOKEN: usize = 4;
/// Sessions that end early are never asked for again, so all are forgotten beyond this.
const MAX_KEPT_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct PromptBlocks {
    by_session: HashMap<Session, Split>,
    kept_bytes: usize,
}

/// The start of a prompt, as far as more text could not change its blocks.
#[derive(Default)]
struct Split {
    text: Vec<u8>,
    blocks: Vec<u64>,
}

impl PromptBlocks {
    pub fn of(&mut self, mut prompt: Vec<u8>, sample: &Sample) -> Vec<u64> {
        let session = sample.order.turn.session;
        let earlier = self.by_session.remove(&session).unwrap_or_default();
        self.kept_bytes -= earlier.text.len();
        let (mut split_bytes, mut blocks) = if prompt.starts_with(&earlier.text) {
            (earlier.text.len(), earlier.blocks)
        } else {
            (0, Vec::new())
        };
        let mut last_block = None;
        while let Some(length) = block_length(&prompt[split_bytes..], sample.asked.is_synthetic) {
            let end = split_bytes + length;
            let block = checksum((blocks.last(), &prompt[split_bytes..end]));
            if end == prompt.len() {
                last_block = Some(block);
                break;
            }
            blocks.push(block);
            // The space after a block's last word belongs to no block.
            split_bytes = end + usize::from(sample.asked.is_synthetic);
        }
        if sample.asked.is_built_on() {
            prompt.truncate(split_bytes);
            self.keep(
                session,
                Split {
                    text: prompt,
                    blocks: blocks.clone(),
                },
            );
        }
        blocks.extend(last_block);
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
