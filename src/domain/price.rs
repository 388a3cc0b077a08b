//! What tokens cost, and the most that a call could cost.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Money, Usage};

/// What Anthropic, Bedrock and OpenAI bill for a cache write, as a multiple of plain input.
const USUAL_CACHE_WRITE_FACTOR: f64 = 1.25;

/// No provider caches a shorter prompt.
const CACHEABLE_TOKENS_MIN: u64 = 512;

/// About right for English prose and code.
pub const BYTES_PER_TOKEN: u64 = 4;

/// What the chat format adds to a prompt: roles, separators and a server's default system text.
const FRAMING_TOKENS_MAX: u64 = 64;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[deny(missing_docs)]
pub struct Price {
    /// For the prompt.
    #[schema(minimum = 0)]
    pub input: f64,
    /// For the answer, reasoning included.
    #[schema(minimum = 0)]
    pub output: f64,
    /// For input that is read from the provider's prompt cache. By default, the same as `input`.
    #[schema(minimum = 0)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    /// For input that is written to that cache. By default, 1.25 times `input`.
    #[schema(minimum = 0)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// The prices of a call with a long prompt, if they differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_prompt: Option<LongPromptPrice>,
}

/// The prices of all the tokens of a call with a long prompt. Cache prices rise in step with `input`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[deny(missing_docs)]
pub struct LongPromptPrice {
    /// A prompt is long if it has more tokens than this.
    pub above_tokens: u64,
    /// For the prompt.
    #[schema(minimum = 0)]
    pub input: f64,
    /// For the answer.
    #[schema(minimum = 0)]
    pub output: f64,
}

#[deny(missing_docs)]
impl Price {
    /// With the default cache prices, and the same prices for a prompt of any length.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: None, cache_write: None, long_prompt: None }
    }
}

#[doc(hidden)]
impl Price {
    pub(crate) fn is_valid(self) -> bool {
        let long = self.long_prompt.into_iter().flat_map(|long| [long.input, long.output]);
        let mut rates =
            [self.input, self.output, self.read(), self.write()].into_iter().chain(long);
        rates.all(|rate| Money::from_usd(rate).is_some())
    }

    /// The cost of one call.
    pub fn of(self, usage: Usage) -> Money {
        self.for_prompt_of(usage.input_tokens).of_total(usage)
    }

    /// The cost of several calls of about the same size, whose usage adds up to `total`.
    pub fn of_calls(self, calls: u64, total: Usage) -> Money {
        self.for_prompt_of(total.input_tokens / calls.max(1)).of_total(total)
    }

    /// The cost of many calls' usage added up, none of which is taken to have had a long prompt.
    pub fn of_total(self, usage: Usage) -> Money {
        let millionths = self.input * usage.uncached_input_tokens() as f64
            + self.read() * usage.cache_read_tokens as f64
            + self.write() * usage.cache_write_tokens as f64
            + self.output * usage.output_tokens as f64;
        Money::from_usd(millionths / 1e6).unwrap_or(Money::MAX)
    }

    /// The most that a call with up to this many tokens could cost.
    fn worst_case(self, input_tokens: u64, output_tokens: u64) -> Money {
        let dearest = self.max(self.for_prompt_of(input_tokens));
        let input = match input_tokens {
            ..CACHEABLE_TOKENS_MIN => dearest.input,
            _ => dearest.input.max(dearest.read()).max(dearest.write()),
        };
        Self::new(input, dearest.output).of_total(Usage::new(input_tokens, output_tokens))
    }

    /// What a provider's Batch API charges: half of each price.
    pub fn in_batch(self) -> Self {
        let half = |rate: f64| rate / 2.0;
        Self {
            cache_read: self.cache_read.map(half),
            cache_write: self.cache_write.map(half),
            long_prompt: self.long_prompt.map(|long| LongPromptPrice {
                input: half(long.input),
                output: half(long.output),
                ..long
            }),
            ..Self::new(half(self.input), half(self.output))
        }
    }

    /// The higher of each price. A prompt counts as long if it does for either.
    pub fn max(self, other: Self) -> Self {
        let thresholds = [self, other].into_iter().filter_map(|price| price.long_prompt);
        let long_prompt = thresholds.map(|long| long.above_tokens).min().map(|above_tokens| {
            let [one, other] = [self, other].map(|price| price.for_prompt_of(u64::MAX));
            LongPromptPrice {
                above_tokens,
                input: one.input.max(other.input),
                output: one.output.max(other.output),
            }
        });
        Self {
            long_prompt,
            cache_read: Some(self.read().max(other.read())),
            cache_write: Some(self.write().max(other.write())),
            ..Self::new(self.input.max(other.input), self.output.max(other.output))
        }
    }

    fn for_prompt_of(self, tokens: u64) -> Self {
        let Some(long) = self.long_prompt.filter(|long| tokens > long.above_tokens) else {
            return self;
        };
        let rise = if self.input > 0.0 { long.input / self.input } else { 1.0 };
        Self {
            cache_read: self.cache_read.map(|rate| rate * rise),
            cache_write: self.cache_write.map(|rate| rate * rise),
            ..Self::new(long.input, long.output)
        }
    }

    fn read(self) -> f64 {
        self.cache_read.unwrap_or(self.input)
    }

    fn write(self) -> f64 {
        self.cache_write.unwrap_or(self.input * USUAL_CACHE_WRITE_FACTOR)
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${} in and ${} out per million tokens", self.input, self.output)?;
        if let Some(rate) = self.cache_read {
            write!(f, ", ${rate} read from the cache")?;
        }
        if let Some(rate) = self.cache_write.filter(|rate| *rate != self.input) {
            write!(f, ", ${rate} written to the cache")?;
        }
        if let Some(LongPromptPrice { above_tokens, input, output }) = self.long_prompt {
            write!(f, "; ${input} in and ${output} out above {above_tokens} input tokens")?;
        }
        Ok(())
    }
}

/// What is known of a call's cost before it is made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quote {
    pub price: Option<Price>,
    /// The most that the provider could bill for the call. Zero if there is no price.
    pub worst_case: Money,
}

impl Quote {
    /// `request_bytes` covers everything that the model reads. A job with a budget always has a
    /// `max_tokens`; without one, the worst case covers only the input.
    pub fn new(price: Option<Price>, request_bytes: u64, max_tokens: Option<u32>) -> Self {
        let (input, output) = (tokens_at_most(request_bytes), max_tokens.unwrap_or(0).into());
        let worst_case = price.map(|price| price.worst_case(input, output)).unwrap_or_default();
        Self { price, worst_case }
    }

    pub fn in_batch(self) -> Self {
        let rounded_up = self.worst_case - self.worst_case / 2;
        Self { price: self.price.map(Price::in_batch), worst_case: rounded_up }
    }

    pub fn cost_of(self, usage: Usage) -> Money {
        self.price.map(|price| price.of(usage)).unwrap_or_default()
    }
}

/// An upper bound: no tokeniser turns one byte into more than one token.
pub fn tokens_at_most(bytes: u64) -> u64 {
    bytes + FRAMING_TOKENS_MAX
}

pub fn tokens_likely(bytes: u64) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN)
}
