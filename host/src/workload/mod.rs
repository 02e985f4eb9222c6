//! What each request asks for. A request's text is a pure function of the seed, the salt and its
//! number, so any worker can build it, and building it is little more than a copy.

mod lengths;
mod tokenizer;
mod vocabulary;

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use sha2::{Digest, Sha256};

pub use lengths::{Lengths, MAX_TOKENS};
pub use tokenizer::Tokenizer;
pub use vocabulary::Vocabulary;

/// So many words open each prompt with a draw of their own, which fills a usual cache block.
const SALTED_WORDS: usize = 16;
const CORPUS_WORDS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenCounts {
    pub prompt: u32,
    pub output: u32,
}

/// Synthetic prompts of chosen lengths.
#[derive(Clone)]
pub struct Workload {
    pub prompt_tokens: Lengths,
    pub output_tokens: Lengths,
    seed: u64,
    corpus: Arc<Corpus>,
}

/// Keeps one attempt at one stage out of the cache that any other has filled.
#[derive(Clone, Copy)]
pub struct Salt(u64);

impl Salt {
    pub fn new(run_salt: &str, purpose: &str) -> Self {
        let digest = Sha256::new().chain_update(run_salt).chain_update([0]).chain_update(purpose).finalize();
        Self(digest[..8].iter().fold(0, |salt, &byte| salt << 8 | u64::from(byte)))
    }
}

struct Corpus {
    vocabulary: Vocabulary,
    /// Random followers, each after its space, and where each starts.
    text: String,
    starts: Vec<usize>,
}

impl Workload {
    pub fn new(prompt_tokens: Lengths, output_tokens: Lengths, seed: u64, vocabulary: Vocabulary) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let (mut text, mut starts) = (String::new(), vec![0]);
        for word in vocabulary.followers.choose_iter(&mut random).into_iter().flatten().take(CORPUS_WORDS) {
            text.extend([" ", word]);
            starts.push(text.len());
        }
        Self { prompt_tokens, output_tokens, seed, corpus: Arc::new(Corpus { vocabulary, text, starts }) }
    }

    /// The lengths of a stage's request. They depend on the seed alone, so stages compare fairly.
    pub fn token_counts(&self, id: u64) -> TokenCounts {
        TokenCounts {
            prompt: self.prompt_tokens.sample(&mut random_for(self.seed ^ 1 << 62, id)),
            output: self.output_tokens.sample(&mut random_for(self.seed ^ 1 << 63, id)),
        }
    }

    /// Appends a prompt of so many words. It needs no escaping in JSON.
    pub fn write_prompt(&self, out: &mut Vec<u8>, salt: Salt, id: u64, words: usize) {
        let Corpus { vocabulary: Vocabulary { openers, followers }, text, starts } = &*self.corpus;
        let mut salted = random_for(salt.0, id);
        for place in 0..words.min(SALTED_WORDS) {
            let (gap, list) = if place == 0 { ("", openers) } else { (" ", followers) };
            out.extend_from_slice(gap.as_bytes());
            out.extend_from_slice(list[salted.random_range(0..list.len())].as_bytes());
        }
        let mut first = random_for(self.seed, id).random_range(0..CORPUS_WORDS);
        let mut left = words.saturating_sub(SALTED_WORDS);
        while left > 0 {
            let taken = left.min(CORPUS_WORDS - first);
            out.extend_from_slice(&text.as_bytes()[starts[first]..starts[first + taken]]);
            (first, left) = (0, left - taken);
        }
    }
}

fn random_for(seed: u64, id: u64) -> Pcg64Mcg {
    // The golden-ratio step keeps one seed's requests from being another seed's, shifted by one.
    Pcg64Mcg::seed_from_u64(seed.wrapping_add(id.wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn workload(seed: u64) -> Workload {
        Workload::new(Lengths::Uniform(10, 1000), Lengths::Exact(5), seed, Vocabulary::usual())
    }

    fn prompt(workload: &Workload, salt: Salt, id: u64, words: usize) -> String {
        let mut out = Vec::new();
        workload.write_prompt(&mut out, salt, id, words);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn prompts_have_exactly_the_asked_words() {
        for words in [1, 2, 16, 17, 256, 100_000] {
            let prompt = prompt(&workload(42), Salt::new("a", "0"), 3, words);
            assert_eq!((prompt.split(' ').count(), prompt.split_whitespace().count()), (words, words));
            assert!(prompt.bytes().all(|byte| byte == b' ' || byte.is_ascii_lowercase()));
        }
    }

    #[test]
    fn no_two_prompts_open_alike_across_requests_stages_and_runs() {
        let (workload, mut openings) = (workload(42), HashSet::new());
        for salt in [Salt::new("a", "0"), Salt::new("a", "1"), Salt::new("b", "0")] {
            assert!((0..20_000).all(|id| openings.insert(prompt(&workload, salt, id, 8))));
        }
    }

    #[test]
    fn the_seed_fixes_the_lengths() {
        let lengths = |workload: Workload| (0..20).map(|id| workload.token_counts(id).prompt).collect::<Vec<_>>();
        assert_eq!(lengths(workload(1)), lengths(workload(1)));
        assert_ne!(lengths(workload(1)), lengths(workload(2)));
    }
}
