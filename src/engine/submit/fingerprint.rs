//! The hashes by which a repeated request finds its job. They are stored, so they never change: a
//! new field is added with [`Canonical::extra`].

use super::request::JobRequest;
use crate::domain::{Canonical, Digest, Spec};

/// The hash of the whole request but its name. An idempotency key must always come with the same one.
pub fn of_request(request: &JobRequest) -> Digest {
    let JobRequest {
        name: _,
        user_id,
        prompt,
        system,
        reduce,
        model,
        provider,
        params,
        max_tokens,
        allow_truncated,
        schema,
        choices,
        chunk_size,
        limit,
        encoding,
        skip_unreadable,
        concurrency,
        rpm,
        tpm,
        timeout_seconds,
        idle_timeout_seconds,
        max_attempts,
        chunk_deadline_seconds,
        queue,
        run_at,
        deadline,
        budget_usd,
        price,
        cache,
        webhook_url,
        metadata,
        steps,
        fallback,
        batch,
    } = request;
    Canonical::default()
        .field(user_id)
        .field(prompt)
        .field(system)
        .field(reduce)
        .field(model)
        .field(provider)
        .field(params)
        .field(max_tokens)
        .field(allow_truncated)
        .field(schema)
        .field(choices)
        .field(chunk_size)
        .field(limit)
        .field(encoding)
        .field(skip_unreadable)
        .field(concurrency)
        .field(rpm)
        .field(tpm)
        .field(timeout_seconds)
        .field(idle_timeout_seconds)
        .field(max_attempts)
        .field(chunk_deadline_seconds)
        .field(queue)
        .field(run_at)
        .field(deadline)
        .field(budget_usd)
        .field(&price.map(|price| (price.input, price.output)))
        .field(cache)
        .field(webhook_url)
        .field(metadata)
        .extra("steps", steps.as_ref())
        .extra("fallback", (!fallback.is_empty()).then(|| serde_json::json!(fallback)))
        .extra("batch", batch.then_some(true))
        .extra("cache_read_price", price.and_then(|price| price.cache_read))
        .extra("cache_write_price", price.and_then(|price| price.cache_write))
        .extra(
            "long_prompt_price",
            price
                .and_then(|price| price.long_prompt)
                .map(|long| (long.above_tokens, long.input, long.output)),
        )
        .digest()
}

/// The hash of only those settings that decide the calls. `run` continues an earlier job that has
/// the same one.
pub fn of_calls(
    spec: &Spec,
    url: &str,
    model: &str,
    max_tokens: Option<u32>,
    tool_versions: &[String],
) -> Digest {
    let Spec {
        provider,
        system,
        prompt,
        reduce,
        params,
        allow_truncated,
        chunk_size,
        metadata,
        output_format,
        webhook_url,
        is_system_template,
        steps,
    } = spec;
    let spec = Canonical::default()
        .field(provider)
        .field(system)
        .field(prompt)
        .field(reduce)
        .field(params)
        .field(allow_truncated)
        .field(chunk_size)
        .field(metadata)
        .field(output_format)
        .field(webhook_url)
        .extra("is_system_template", is_system_template.then_some(true));
    Canonical::default()
        .nested(&spec)
        .field(url)
        .field(model)
        .field(&max_tokens)
        .extra("steps", (!steps.is_empty()).then(|| serde_json::json!([steps, tool_versions])))
        .digest()
}
