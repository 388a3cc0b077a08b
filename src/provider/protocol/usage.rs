//! Token counts in each provider's terms.

use serde::Deserialize;

use crate::domain::Usage;

/// As OpenAI and its imitators count: cached tokens are among the input tokens. Chat completions
/// and the Responses API use different names, and some gateways send both.
#[derive(Deserialize)]
pub struct OpenAiUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<InputDetails>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<InputDetails>,
    total_tokens: Option<u64>,
    /// DeepSeek's name for `cached_tokens`.
    prompt_cache_hit_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct InputDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl OpenAiUsage {
    /// `None` without a count of the input, since the cost is then unknown.
    pub fn usage(self) -> Option<Usage> {
        let input_tokens = self.prompt_tokens.or(self.input_tokens)?;
        // Gemini and xAI bill thinking as output, but count it only in the total.
        let rest_of_total = self.total_tokens.unwrap_or(0).saturating_sub(input_tokens);
        let output_tokens = self.completion_tokens.or(self.output_tokens).unwrap_or(0);
        let details = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let read = details.cached_tokens.max(self.prompt_cache_hit_tokens).unwrap_or(0);
        let cache_read_tokens = read.min(input_tokens);
        let written = details.cache_write_tokens.unwrap_or(0);
        Some(Usage {
            input_tokens,
            output_tokens: output_tokens.max(rest_of_total),
            cache_read_tokens,
            cache_write_tokens: written.min(input_tokens - cache_read_tokens),
        })
    }
}

/// As Anthropic and Bedrock count: cached tokens are apart from the input tokens.
#[derive(Deserialize)]
pub struct SplitUsage {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheWriteInputTokens")]
    cache_creation_input_tokens: Option<u64>,
}

impl SplitUsage {
    /// Merges these counts into the `earlier` ones, since a stream's later events give only some.
    pub fn updating(self, earlier: Option<Usage>) -> Option<Usage> {
        if self.input_tokens.or(self.output_tokens).is_none() {
            return earlier;
        }
        let earlier = earlier.unwrap_or_default();
        let uncached = self.input_tokens.unwrap_or(earlier.uncached_input_tokens());
        let read = self.cache_read_input_tokens.unwrap_or(earlier.cache_read_tokens);
        let written = self.cache_creation_input_tokens.unwrap_or(earlier.cache_write_tokens);
        Some(Usage {
            input_tokens: uncached.saturating_add(read).saturating_add(written),
            output_tokens: self.output_tokens.unwrap_or(earlier.output_tokens),
            cache_read_tokens: read,
            cache_write_tokens: written,
        })
    }
}
