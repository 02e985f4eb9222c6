//! Remembers the blocks that prompts began with, as paged-attention servers do.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

pub const BLOCK_TOKENS: usize = 16;

/// One hash for each whole block. Each covers all before it, so only a shared prefix matches.
pub fn blocks<T: Hash>(tokens: impl Iterator<Item = T>) -> Vec<u64> {
    let mut hasher = DefaultHasher::new();
    let hash_block = |(place, token): (usize, T)| {
        token.hash(&mut hasher);
        (place + 1)
            .is_multiple_of(BLOCK_TOKENS)
            .then(|| hasher.finish())
    };
    tokens.enumerate().filter_map(hash_block).collect()
}

/// Evicts the block that was used longest ago, and a prompt's tail before its head.
///
/// Each block belongs to the last prompt that had it. So a prompt's blocks are one run, which is
/// looked up once and not block by block.
#[derive(Default)]
pub struct PrefixCache {
    capacity_blocks: usize,
    held_blocks: usize,
    by_last_use: BTreeMap<u64, VecDeque<u64>>,
    /// Each run's last use, by its first block.
    last_use: HashMap<u64, u64>,
    uses: u64,
}

impl PrefixCache {
    pub fn new(capacity_tokens: usize) -> Self {
        Self {
            capacity_blocks: capacity_tokens / BLOCK_TOKENS,
            ..Self::default()
        }
    }

    /// Stores a prompt, and says how many of its tokens were there already.
    pub fn admit(&mut self, blocks: &[u64]) -> usize {
        let mut hits = 0;
        while let Some(taken) = self.take_start_of(&blocks[hits..]) {
            hits += taken;
        }
        self.uses += 1;
        self.put(self.uses, blocks.to_vec().into());
        while self.held_blocks > self.capacity_blocks
            && let Some((&oldest, _)) = self.by_last_use.first_key_value()
            && let Some(mut run) = self.remove(oldest)
        {
            run.truncate(self.capacity_blocks.saturating_sub(self.held_blocks));
            self.put(oldest, run);
        }
        hits * BLOCK_TOKENS
    }

    /// Takes the first of these blocks from the run that begins with them, and gives their number.
    fn take_start_of(&mut self, blocks: &[u64]) -> Option<usize> {
        let last_use = *self.last_use.get(blocks.first()?)?;
        let mut run = self.remove(last_use)?;
        let pairs = run.iter().zip(blocks);
        let shared = pairs.take_while(|(held, block)| held == block).count();
        run.drain(..shared);
        self.put(last_use, run);
        Some(shared)
    }

    fn remove(&mut self, last_use: u64) -> Option<VecDeque<u64>> {
        let run = self.by_last_use.remove(&last_use)?;
        self.last_use.remove(run.front()?);
        self.held_blocks -= run.len();
        Some(run)
    }

    fn put(&mut self, last_use: u64, mut run: VecDeque<u64>) {
        let Some(&first) = run.front() else {
            return;
        };
        run.shrink_to(2 * run.len());
        self.held_blocks += run.len();
        self.last_use.insert(first, last_use);
        self.by_last_use.insert(last_use, run);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn it_hits_what_a_plain_list_of_the_newest_blocks_would() {
        let mut random = Pcg64Mcg::seed_from_u64(1);
        for capacity_blocks in [0, 3, 20, 200] {
            let mut cache = PrefixCache::new(capacity_blocks * BLOCK_TOKENS);
            let mut newest_first: Vec<u64> = Vec::new();
            for _ in 0..1000 {
                let words: Vec<bool> = (0..random.random_range(0..9))
                    .map(|_| random.random())
                    .collect();
                let prompt = blocks(words.iter().flat_map(|word| [word; BLOCK_TOKENS]));
                let hits = prompt
                    .iter()
                    .take_while(|block| newest_first.contains(block));
                assert_eq!(cache.admit(&prompt), hits.count() * BLOCK_TOKENS);
                newest_first.retain(|block| !prompt.contains(block));
                newest_first.splice(..0, prompt);
                newest_first.truncate(capacity_blocks);
            }
        }
    }
}
