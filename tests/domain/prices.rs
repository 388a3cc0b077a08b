//! What calls cost, and what they could cost.

use promptmill::domain::{LongPromptPrice, Price, Quote, Timestamp, Usage, tokens_at_most};
use promptmill::engine::list_price;

use crate::fixtures::{for_each_seed, usd};

const OPENAI: &str = "https://api.openai.com/v1";
const ANTHROPIC: &str = "https://api.anthropic.com";

const TIERED: Price = Price {
    cache_read: Some(0.3),
    cache_write: Some(3.75),
    long_prompt: Some(LongPromptPrice { above_tokens: 200_000, input: 6.0, output: 22.5 }),
    ..Price::new(3.0, 15.0)
};

/// A day in December 2026. The table dates its prices, so later changes leave these tests alone.
fn listed(url: &str, model: &str) -> Option<Price> {
    list_price(url, model, Timestamp(1_797_000_000_000))
}

#[test]
fn cache_reads_and_writes_have_their_own_prices() {
    let usage = Usage {
        cache_read_tokens: 60_000,
        cache_write_tokens: 30_000,
        ..Usage::new(100_000, 1000)
    };
    assert_eq!(TIERED.of(usage), usd(0.03 + 0.018 + 0.1125 + 0.015));
    assert_eq!(Price::new(3.0, 15.0).of(usage), usd(0.03 + 0.18 + 0.1125 + 0.015));
}

#[test]
fn a_long_prompt_raises_the_price_of_the_whole_call() {
    assert_eq!(TIERED.of(Usage::new(200_000, 1000)), usd(0.615));
    assert_eq!(TIERED.of(Usage::new(200_001, 1000)), usd(1.200_006 + 0.0225));
}

#[test]
fn no_call_costs_more_than_its_worst_case() {
    for_each_seed(2000, |random| {
        let rate = |random: &mut fastrand::Rng| f64::from(random.u8(..40)) / 4.0;
        let long = LongPromptPrice {
            above_tokens: random.u64(..4000),
            input: rate(random),
            output: rate(random),
        };
        let price = Price {
            cache_read: random.bool().then(|| rate(random)),
            cache_write: random.bool().then(|| rate(random)),
            long_prompt: random.bool().then_some(long),
            ..Price::new(rate(random), rate(random))
        };
        let (bytes, max_tokens) = (random.u64(..5000), random.u32(1..500));
        let input = random.u64(..=tokens_at_most(bytes));
        let cached = if input < 512 { 0 } else { random.u64(..=input) };
        let read = random.u64(..=cached);
        let usage = Usage {
            cache_read_tokens: read,
            cache_write_tokens: cached - read,
            ..Usage::new(input, random.u64(..=u64::from(max_tokens)))
        };
        assert!(price.of(usage) <= Quote::new(Some(price), bytes, Some(max_tokens)).worst_case);
    });
}

#[test]
fn a_makers_model_has_its_list_price() {
    for model in ["claude-sonnet-4-5", "claude-sonnet-4-5-20250929"] {
        assert_eq!(listed(ANTHROPIC, model), Some(TIERED), "{model}");
    }
    for model in ["gpt-4o-mini", "gpt-4o-mini-2024-07-18"] {
        let price = listed(OPENAI, model).unwrap();
        assert_eq!((price.input, price.output, price.cache_read), (0.15, 0.6, Some(0.075)));
    }
    assert_eq!(listed(OPENAI, "text-embedding-3-small").unwrap().input, 0.02);
}

#[test]
fn a_price_that_changes_by_the_hour_is_taken_at_its_highest() {
    assert_eq!(listed("https://api.deepseek.com", "deepseek-v4-pro").unwrap().input, 1.32);
}

#[test]
fn nothing_is_guessed_from_a_similar_name_or_host() {
    for (url, model) in [
        (ANTHROPIC, "claude-sonnet-4-5-ultra"),
        (OPENAI, "claude-sonnet-4-5"),
        (OPENAI, "gpt-4o-mini-search-preview"),
        (OPENAI, "my-model"),
        ("https://api.openai.com.example/v1", "gpt-4o-mini"),
        ("http://127.0.0.1:8000/v1", "gpt-4o-mini"),
    ] {
        assert_eq!(listed(url, model), None, "{model} at {url}");
    }
}

#[test]
fn the_higher_of_two_prices_covers_a_long_prompt_at_either() {
    let long_prompt = Some(LongPromptPrice { above_tokens: 100, input: 8.0, output: 9.0 });
    let (tiered, flat) = (Price { long_prompt, ..Price::new(1.0, 1.0) }, Price::new(2.0, 2.0));
    for usage in [Usage::new(50, 50), Usage::new(500, 50)] {
        assert_eq!(tiered.max(flat).of(usage), tiered.of(usage).max(flat.of(usage)));
    }
}
