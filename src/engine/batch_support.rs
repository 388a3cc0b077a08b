//! Whether a provider has a Batch API.

use std::collections::BTreeMap;
use std::time::Duration;

use super::error::{self, Error};
use super::setup::Setup;
use super::targets::targets;
use crate::domain::{Failure, JobOptions, Spec, code};
use crate::provider::{BatchApi, BatchError, Provider};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// By the kind of provider alone.
pub fn batch_api<'a>(name: &str, provider: &'a dyn Provider) -> Result<&'a dyn BatchApi, Failure> {
    provider.batches().ok_or_else(|| no_batch_api(name))
}

/// Asks the server too. One that cannot be asked now passes, since the live call that comes before
/// the first batch will show what is wrong with it.
pub async fn check_batch_api(name: &str, provider: &dyn Provider) -> Result<(), Failure> {
    match tokio::time::timeout(PROBE_TIMEOUT, batch_api(name, provider)?.probe()).await {
        Ok(Err(BatchError::NotFound(_))) => Err(no_batch_api(name)),
        _ => Ok(()),
    }
}

/// Checks the first choice of each of a job's steps, if the job is to use batches. A process that
/// has no key for one leaves that to the workers.
pub async fn check_batch_apis(
    setup: &Setup,
    spec: &Spec,
    options: &JobOptions,
) -> error::Result<()> {
    if !options.uses_batch_api {
        return Ok(());
    }
    let own_prompt = spec.has_own_calls().then_some(None);
    let mut upstreams = BTreeMap::new();
    for step in spec.model_steps().map(Some).chain(own_prompt) {
        let first = targets(setup, spec, options, step)?[0];
        upstreams.insert(first.provider, first.upstream);
    }
    for (name, upstream) in upstreams {
        if let Ok(provider) = upstream.provider() {
            check_batch_api(name, &**provider).await.map_err(|it| Error::Invalid(it.message))?;
        }
    }
    Ok(())
}

fn no_batch_api(name: &str) -> Failure {
    let message = format!(
        "the provider `{name}` has no Batch API; use OpenAI or Anthropic, or leave out the option `batch`"
    );
    Failure::new(code::NO_BATCH_API, message)
}
