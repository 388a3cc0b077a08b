//! Everywhere that a job's calls may go.

use std::sync::Arc;

use super::error::{Error, Result};
use super::setup::Setup;
use super::upstream::Upstream;
use crate::domain::{JobOptions, ModelStep, Spec};

const FALLBACKS_MAX: usize = 8;

/// One model at one provider, which is not a pool.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// 0 for the first choice, 1 for the first fallback, and so on.
    pub rank: usize,
    pub provider: &'a str,
    /// The pool that it was named by, or else `provider`.
    pub named_as: &'a str,
    pub upstream: &'a Arc<Upstream>,
    pub model: &'a str,
}

/// Those of a flow's step or, without one, of the job's own prompt. There is at least one.
pub fn targets<'a>(
    setup: &'a Setup,
    spec: &'a Spec,
    options: &'a JobOptions,
    step: Option<&'a ModelStep>,
) -> Result<Vec<Target<'a>>> {
    let first = options.provider_of(spec, step);
    let model = options.model_of(step);
    let fallbacks = step.and_then(|step| step.fallback.as_ref()).unwrap_or(&options.fallback);
    if fallbacks.len() > FALLBACKS_MAX {
        return Err(Error::Invalid(format!(
            "there are {} fallbacks; give at most {FALLBACKS_MAX}",
            fallbacks.len()
        )));
    }
    let fallbacks = fallbacks.iter().map(|it| (&it.provider, it.model.as_ref().unwrap_or(model)));
    let mut targets = Vec::with_capacity(1);
    for (rank, (named_as, model)) in [(first, model)].into_iter().chain(fallbacks).enumerate() {
        let pool = &setup.upstream(named_as)?.pool;
        for provider in if pool.is_empty() { std::slice::from_ref(named_as) } else { pool } {
            targets.push(Target {
                rank,
                provider,
                named_as,
                upstream: setup.upstream(provider)?,
                model,
            });
        }
    }
    Ok(targets)
}
