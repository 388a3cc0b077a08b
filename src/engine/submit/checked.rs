//! A request, checked and with the defaults filled in.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::options::{options_of, validate};
use super::request::{JobRequest, Repeat, check_sizes, lift_max_tokens};
use super::steps::{check_tools, steps_of};
use super::{Submitter, fingerprint};
use crate::domain::{Digest, JobOptions, Policy, Price, Spec, Timestamp, is_template};
use crate::engine::batch_support::check_batch_apis;
use crate::engine::error::{Error, Result};
use crate::engine::setup::Setup;
use crate::engine::spec::CompiledSpec;
use crate::input::ReadOptions;
use crate::provider::Route;

/// A request that has passed every check that needs no input.
#[derive(Clone)]
pub struct CheckedRequest {
    pub tenant: String,
    pub user_id: Option<String>,
    pub name: Option<String>,
    pub options: JobOptions,
    pub read: ReadOptions,
    pub limit: Option<u32>,
    pub repeat: Repeat,
    /// If set, the input must be an OpenAI batch file for this endpoint.
    pub endpoint: Option<Route>,
    /// Whether the submit may return before the job's first messages are sent. It is for a process that
    /// lives on, or that flushes its engine.
    pub sends_in_background: bool,

    /// The name of a setting that an OpenAI batch file cannot have, if the request has one.
    pub(super) shaping_setting: Option<String>,
    /// An error that applies unless the input is an OpenAI batch file, such as that no model is named.
    pub(super) unless_batch_file: Result<()>,
    pub(super) setup: Arc<Setup>,
    pub(super) policy: Arc<Policy>,
    pub(super) checked_at: Timestamp,
    /// The price that the request gave, if any.
    pub(super) price: Option<Price>,
    pub(super) compiled: Arc<CompiledSpec>,
    /// The hash of the whole request.
    pub(super) request: Digest,
    /// The hash of only those settings that decide the calls.
    pub(super) calls: Digest,
    /// The same, but for any provider.
    pub(super) calls_anywhere: Digest,
}

impl CheckedRequest {
    pub fn spec(&self) -> &Spec {
        &self.compiled.spec
    }

    /// Fails if this process could not call one of the job's providers, as for lack of a key.
    pub fn connect_providers(&self) -> Result<()> {
        let spec = self.spec();
        let own = spec.has_own_calls().then_some(&spec.provider);
        let of_steps = spec.model_steps().map(|step| &step.provider);
        of_steps.chain(own).try_for_each(|name| self.setup.upstream(name)?.provider().map(drop))
    }

    pub(super) fn uses_tools(&self) -> bool {
        self.spec().steps.iter().any(|step| !step.tools().is_empty())
    }

    pub(super) fn batch_file_options<'a>(
        &self,
        models: impl IntoIterator<Item = &'a String>,
        max_tokens: Option<u32>,
        unbounded_param: &Option<String>,
    ) -> Result<JobOptions> {
        let batch_file_models: BTreeMap<_, _> =
            models.into_iter().map(|model| (model.clone(), self.price)).collect();
        let model = batch_file_models.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let unbounded_param = unbounded_param.clone();
        let options = JobOptions {
            model,
            max_tokens,
            batch_file_models,
            unbounded_param,
            ..self.options.clone()
        };
        validate(&self.setup, options, self.spec(), &self.policy, self.checked_at)
    }

    /// The options of a job whose upload has not been read yet. A job from the Batches API has no
    /// model until then.
    pub(super) fn options_before_reading(&self) -> Result<JobOptions> {
        if self.endpoint.is_some() {
            return Ok(JobOptions { model: String::new(), ..self.options.clone() });
        }
        self.unless_batch_file.clone().map(|()| self.options.clone())
    }
}

impl Submitter {
    /// For a caller who may use every tool that the tenant's policy does not rule out.
    pub async fn check(
        &self,
        tenant: &str,
        request: JobRequest,
        repeat: Repeat,
    ) -> Result<CheckedRequest> {
        self.check_under(self.policies.get(tenant).await?, tenant, request, repeat).await
    }

    /// For the holder of an API key, who may use only the tools that were granted to the tenant.
    pub async fn check_for_key(
        &self,
        tenant: &str,
        request: JobRequest,
        repeat: Repeat,
    ) -> Result<CheckedRequest> {
        let mut policy = self.policies.get(tenant).await?;
        if request.steps.is_some() {
            Arc::make_mut(&mut policy).tools.get_or_insert_default();
        }
        self.check_under(policy, tenant, request, repeat).await
    }

    async fn check_under(
        &self,
        policy: Arc<Policy>,
        tenant: &str,
        mut request: JobRequest,
        repeat: Repeat,
    ) -> Result<CheckedRequest> {
        let digest = fingerprint::of_request(&request);
        lift_max_tokens(&mut request)?;
        check_sizes(&request)?;
        if let Some(url) = &request.webhook_url {
            self.notifier.check_url(url)?;
        }
        let provider =
            request.provider.clone().unwrap_or_else(|| self.setup.default_provider.clone());
        let upstream = self.setup.upstream(&provider)?;
        let checked_at = self.clock.now();
        let options = options_of(&self.setup, &request, &repeat, checked_at)?;
        let steps = steps_of(&request, &provider)?;
        let shaping_setting = request.shaping_setting().map(String::from);
        let output_format = request.output_format()?;

        let defaults = ReadOptions::default();
        let read = ReadOptions {
            chunk_size: request.chunk_size.unwrap_or(defaults.chunk_size),
            encoding: request.encoding,
            skip_unreadable: request.skip_unreadable,
            ..defaults
        };
        let spec = Spec {
            provider,
            is_system_template: request.system.as_deref().is_some_and(is_template),
            system: request.system,
            prompt: request.prompt,
            reduce: request.reduce,
            params: request.params,
            allow_truncated: request.allow_truncated,
            chunk_size: read.chunk_size,
            metadata: request.metadata,
            webhook_url: request.webhook_url,
            output_format,
            steps,
        };
        let (options, unless_batch_file) =
            match validate(&self.setup, options.clone(), &spec, &policy, checked_at) {
                Ok(options) => (options, Ok(())),
                Err(error) if shaping_setting.is_some() => return Err(error),
                Err(error) => (options, Err(error)),
            };
        check_batch_apis(&self.setup, &spec, &options).await?;
        let tool_versions =
            check_tools(&spec.steps, &self.setup.tools, &policy, repeat.is_run()).await?;
        let calls = fingerprint::of_calls(
            &spec,
            &upstream.url,
            &options.model,
            request.max_tokens,
            &tool_versions,
        );
        let calls_anywhere = fingerprint::of_calls(
            &spec.without_provider(),
            "",
            &options.model,
            request.max_tokens,
            &tool_versions,
        );
        let compiled = CompiledSpec::new(spec);
        compiled.check().map_err(Error::Invalid)?;
        Ok(CheckedRequest {
            tenant: tenant.to_owned(),
            user_id: request.user_id,
            name: request.name.filter(|name| !name.trim().is_empty()),
            options,
            read,
            limit: request.limit,
            repeat,
            endpoint: None,
            sends_in_background: false,

            shaping_setting,
            unless_batch_file,
            setup: self.setup.clone(),
            policy,
            checked_at,
            price: request.price,
            compiled: Arc::new(compiled),
            request: digest,
            calls_anywhere,
            calls,
        })
    }
}
