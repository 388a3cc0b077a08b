//! Numbers the identical prompts of one input, in memory that does not grow with the input.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

const FILTER_WORDS: usize = 1 << 19;
const WORDS_PER_BLOCK: usize = 512;

/// A Bloom filter says whether a prompt may have come before, and only those prompts are counted. A
/// false positive starts a prompt at 1 instead of 0, which still keeps identical prompts apart.
pub struct Repeats {
    /// Each block is allocated on its first use, so that a small input does not pay for all 4 MB.
    filter: Vec<Option<Box<[u64; WORDS_PER_BLOCK]>>>,
    counts: HashMap<u64, u32>,
}

impl Default for Repeats {
    fn default() -> Self {
        Self { filter: vec![None; FILTER_WORDS / WORDS_PER_BLOCK], counts: HashMap::new() }
    }
}

impl Repeats {
    pub fn number(&mut self, prompt: &impl Hash) -> u32 {
        let mut hasher = DefaultHasher::new();
        prompt.hash(&mut hasher);
        let hash = hasher.finish();

        // All of a prompt's bits are in one word, so that a lookup costs one cache miss.
        let place = (hash >> 36) as usize % FILTER_WORDS;
        let block = self.filter[place / WORDS_PER_BLOCK].get_or_insert_with(|| Box::new([0; _]));
        let word = &mut block[place % WORDS_PER_BLOCK];
        let bits = (0..6).fold(0, |bits, n| bits | 1 << ((hash >> (6 * n)) % 64));
        if std::mem::replace(word, *word | bits) & bits != bits {
            return 0;
        }
        *self.counts.entry(hash).and_modify(|count| *count += 1).or_insert(1)
    }
}
