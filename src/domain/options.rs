//! The settings of a job that may change while it runs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Fallback, ModelStep, Money, Price, Rates, Spec, Timestamp};

/// The part of a job's settings that a resume, a retry or a later `run` may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobOptions {
    pub model: String,
    pub max_tokens: Option<u32>,
    /// `max_tokens` was set only because there is a budget. It is then left out of cache keys,
    /// since a complete answer would be the same without it.
    pub is_bound_implied: bool,
    pub queue: String,
    pub concurrency: u32,
    #[serde(with = "crate::domain::as_pair")]
    pub timeout: Duration,
    pub max_attempts: u32,
    #[serde(with = "crate::domain::as_pair")]
    pub chunk_deadline: Option<Duration>,
    pub run_at: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    #[serde(with = "crate::domain::as_pair")]
    pub retention: Duration,
    pub price: Option<Price>,
    pub budget: Option<Money>,
    pub rates: Rates,
    pub reuse: Reuse,
    /// The longest silence within an answer, if the job has set one.
    #[serde(with = "crate::domain::as_pair")]
    pub idle_timeout: Option<Duration>,
    /// The models that an OpenAI batch file names; empty for any other input. For such a file,
    /// `model` is only a label, and `price` and `max_tokens` are the highest of any request.
    pub batch_file_models: BTreeMap<String, Option<Price>>,
    /// The name of each step of a flow, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub step_names: Vec<String>,
    /// Each provider and model that the job may call, if there can be several. `price` is then the
    /// highest of theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub priced_models: Vec<PricedModel>,
    /// A parameter of the job's requests that rules out a budget and a list of models.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unbounded_param: Option<String>,
    /// The price is the job's own or a list price. A tenant's budget accepts only a configured one.
    #[serde(default)]
    pub is_price_unconfigured: bool,
    /// No concurrency was given, so `concurrency` is only where the job starts.
    #[serde(default)]
    pub is_concurrency_automatic: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback: Vec<Fallback>,
    /// The provider that a resume or a retry has moved the job to, in place of its spec's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// Maps a model that a step names to the model that a resume or a retry has replaced it with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced_models: BTreeMap<String, String>,
    /// The `max_tokens` of a retry. It raises a step's own bound too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_max_tokens: Option<u32>,
    /// Calls go through the provider's Batch API.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses_batch_api: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PricedModel {
    pub provider: String,
    pub model: String,
    pub price: Option<Price>,
}

impl JobOptions {
    pub(crate) fn price_at(&self, provider: &str, model: &str) -> Option<Price> {
        let listed =
            self.priced_models.iter().find(|it| it.provider == provider && it.model == model);
        listed.map_or_else(|| self.price_of(model), |listed| listed.price)
    }

    /// The first-choice provider of a step or, without one, of the job's own prompt.
    pub(crate) fn provider_of<'a>(
        &'a self,
        spec: &'a Spec,
        step: Option<&'a ModelStep>,
    ) -> &'a String {
        let named = step.map_or(&spec.provider, |step| &step.provider);
        self.moved_to.as_ref().filter(|_| *named == spec.provider).unwrap_or(named)
    }

    /// The first-choice model of a step or, without one, of the job's own prompt.
    pub(crate) fn model_of<'a>(&'a self, step: Option<&'a ModelStep>) -> &'a String {
        let own = step.and_then(|step| step.model.as_ref());
        own.map_or(&self.model, |own| self.replaced_models.get(own).unwrap_or(own))
    }

    /// The `max_tokens` that the user asked for, and not one that a budget has implied.
    pub(crate) fn requested_max_tokens(&self) -> Option<u32> {
        self.max_tokens.filter(|_| !self.is_bound_implied)
    }

    /// A step's own bound, as a retry may have raised it. `None` if the step takes the job's.
    pub(crate) fn own_max_tokens(&self, step: &ModelStep) -> Option<u32> {
        step.max_tokens.map(|own| own.max(self.retry_max_tokens.unwrap_or(0)))
    }

    /// Moves the job to another provider. Configured prices were the old provider's, so they are
    /// dropped. Any other price is kept, in case the new provider has none.
    pub(crate) fn move_to(&mut self, provider: Option<&str>) {
        let Some(provider) = provider else { return };
        self.moved_to = Some(provider.to_owned());
        if !self.is_price_unconfigured {
            self.price = None;
            self.batch_file_models.values_mut().for_each(|price| *price = None);
        }
    }

    pub(crate) fn is_flow(&self) -> bool {
        !self.step_names.is_empty()
    }

    /// Whether the input is an OpenAI batch file. This says nothing about [`Self::uses_batch_api`].
    pub(crate) fn is_batch_file(&self) -> bool {
        !self.batch_file_models.is_empty()
    }

    /// Whether a tenant's budget could be kept, if one were set now.
    pub(crate) fn suits_tenant_budget(&self) -> bool {
        let calls_no_model = self.is_flow() && self.priced_models.is_empty();
        calls_no_model
            || (self.price.is_some()
                && !self.is_price_unconfigured
                && self.max_tokens.is_some()
                && self.unbounded_param.is_none())
    }

    /// The price of each of the job's models, if they all have the same.
    pub(crate) fn only_price(&self) -> Option<Price> {
        let of_steps = self.priced_models.iter().map(|model| &model.price);
        let mut prices = self.batch_file_models.values().chain(of_steps);
        self.price.filter(|_| prices.all(|price| *price == self.price))
    }

    /// What nearly all of the job's calls cost, if its models all have the same price.
    pub(crate) fn average_price(&self) -> Option<Price> {
        self.only_price().map(|price| if self.uses_batch_api { price.in_batch() } else { price })
    }

    /// Whether both would send the same requests to the same place.
    pub(crate) fn asks_the_same_as(&self, other: &Self) -> bool {
        (&self.model, &self.replaced_models, &self.moved_to)
            == (&other.model, &other.replaced_models, &other.moved_to)
            && (self.requested_max_tokens(), self.retry_max_tokens)
                == (other.requested_max_tokens(), other.retry_max_tokens)
    }

    pub(crate) fn price_of(&self, model: &str) -> Option<Price> {
        self.price
            .map(|dearest| self.batch_file_models.get(model).copied().flatten().unwrap_or(dearest))
    }
}

/// Whether the job reuses answers from its tenant's other jobs, and lets them reuse its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reuse {
    Off,
    /// Reuse nothing, but let later jobs reuse this job's answers.
    #[serde(alias = "Offer")]
    WriteOnly,
    #[serde(alias = "OfferAndTake")]
    ReadAndWrite,
}

/// The built-in queues. Any other queue ranks as `default`.
pub const QUEUES: [&str; 3] = ["high", DEFAULT_QUEUE, "low"];
pub(crate) const DEFAULT_QUEUE: &str = "default";

/// A queue's share of scarce slots and quota: `high` gets the most, and `low` never starves.
pub(crate) fn queue_weight(queue: &str) -> u32 {
    match queue {
        "high" => 16,
        "low" => 1,
        _ => 4,
    }
}
