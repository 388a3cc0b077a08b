//! Finds the price of each model that a job calls, and refuses those that its tenant may not use.

use super::list_prices::list_price;
use super::request::NAME_BYTES_MAX;
use crate::domain::{JobOptions, Policy, Price, PricedModel, Spec, Timestamp};
use crate::engine::error::{Error, Result};
use crate::engine::setup::Setup;
use crate::engine::targets::{Target, targets};

#[derive(Clone, Copy)]
pub(super) struct Pricing<'a> {
    pub setup: &'a Setup,
    pub policy: &'a Policy,
    /// Under a budget, a model with no price is an error.
    pub is_capped: bool,
    /// When the job may begin to call.
    pub start: Timestamp,
}

impl Pricing<'_> {
    /// Keeps a price that the options already have, unless the tenant has a budget.
    pub fn set_prices(self, options: &mut JobOptions, spec: &Spec) -> Result<()> {
        let priced = |model: &String, own| {
            // A batch file has one price for each model. For a pool, it is the highest member's.
            let targets = targets(self.setup, spec, options, None)?;
            let prices =
                targets.iter().map(|target| self.price_of(Target { model, ..*target }, own));
            let price =
                prices.collect::<Result<Vec<_>>>()?.into_iter().reduce(higher_price).flatten();
            Ok(PricedModel { provider: spec.provider.clone(), model: model.clone(), price })
        };
        let models = if options.is_batch_file() {
            let models = options.batch_file_models.iter().map(|(model, own)| priced(model, *own));
            let models: Vec<_> = models.collect::<Result<_>>()?;
            options.batch_file_models =
                models.iter().map(|it| (it.model.clone(), it.price)).collect();
            models
        } else {
            let models = self.models(options, spec)?;
            let is_plain = spec.steps.is_empty() && models.len() == 1;
            options.priced_models = if is_plain { Vec::new() } else { models.clone() };
            models
        };
        options.price = models.iter().map(|it| it.price).reduce(higher_price).flatten();
        options.is_price_unconfigured = models.iter().any(|it| {
            it.price != self.configured(&it.provider, &it.model) && !self.is_pools_price(it)
        });
        Ok(())
    }

    /// Each target of each step, once. The job's own price is for its first choice of its own model,
    /// and for any other that has none.
    fn models(self, options: &JobOptions, spec: &Spec) -> Result<Vec<PricedModel>> {
        let steps =
            spec.steps.iter().filter_map(|step| Some((Some(&step.name), Some(step.model_step()?))));
        let own_prompt = spec.has_own_calls().then_some((None, None));
        let mut models: Vec<PricedModel> = Vec::new();
        for (name, step) in steps.chain(own_prompt) {
            let in_step = |error: Error| match name {
                Some(name) => error.in_step(name),
                None => error,
            };
            for target in targets(self.setup, spec, options, step).map_err(in_step)? {
                let is_it = |other: &&PricedModel| {
                    other.provider == target.provider && other.model == target.model
                };
                if models.iter().any(|other| is_it(&other)) {
                    continue;
                }
                let is_jobs_own =
                    target.rank == 0 && target.model == options.model && options.moved_to.is_none();
                let own = match options.priced_models.iter().find(is_it) {
                    Some(known) => known.price,
                    None if is_jobs_own => options.price,
                    None => self.usual_price(target).or(options.price),
                };
                let price = self.price_of(target, own).map_err(in_step)?;
                models.push(PricedModel {
                    provider: target.provider.into(),
                    model: target.model.into(),
                    price,
                });
            }
        }
        Ok(models)
    }

    fn is_pools_price(self, priced: &PricedModel) -> bool {
        let mut pools =
            self.setup.upstreams.values().filter(|it| it.pool.contains(&priced.provider));
        priced.price.is_some()
            && pools.any(|pool| pool.prices.get(&priced.model).copied() == priced.price)
    }

    fn price_of(self, target: Target, own: Option<Price>) -> Result<Option<Price>> {
        let Target { provider, model, .. } = target;
        if model.trim().is_empty() || model.len() > NAME_BYTES_MAX {
            return Err(Error::Invalid("no usable model is named; set the option `model`, or the variable PROMPTMILL_MODEL".into()));
        }
        allowed("provider", provider, self.policy.providers.as_deref())?;
        allowed("model", model, self.policy.models.as_deref())?;

        // Under a tenant's budget, ignore the request's price: a low one would evade the budget.
        let (price, remedy) = match self.policy.budget {
            Some(_) => (self.configured_for(target), ""),
            None => (
                own.or_else(|| self.usual_price(target)),
                "give its input and output prices with the option `price`, or ",
            ),
        };
        match price {
            Some(price) if !price.is_valid() => Err(Error::Invalid(
                "a price cannot be negative; give USD per million tokens".into(),
            )),
            None if self.is_capped => Err(Error::Invalid(format!(
                "a budget needs the price of `{model}`; {remedy}set it under [providers.{provider}.prices] in promptmill.toml"
            ))),
            price => Ok(price),
        }
    }

    /// The configured price, or else the maker's list price.
    fn usual_price(self, target: Target) -> Option<Price> {
        self.configured_for(target)
            .or_else(|| list_price(&target.upstream.url, target.model, self.start))
    }

    /// A pool's price is for the members that have none of their own.
    fn configured_for(self, target: Target) -> Option<Price> {
        self.configured(target.provider, target.model)
            .or(self.configured(target.named_as, target.model))
    }

    fn configured(self, provider: &str, model: &str) -> Option<Price> {
        self.setup.upstream(provider).ok()?.prices.get(model).copied()
    }
}

/// A price that is no lower than either, if both are known.
fn higher_price(one: Option<Price>, other: Option<Price>) -> Option<Price> {
    one.zip(other).map(|(one, other)| if one == other { one } else { one.max(other) })
}

/// Checks a name against one of a tenant's lists. Having no list allows any name.
pub(super) fn allowed(what: &str, name: &str, list: Option<&[String]>) -> Result<()> {
    match list.filter(|list| list.iter().all(|allowed| allowed != name)) {
        Some(list) => Err(Error::Forbidden(format!(
            "this tenant may not use the {what} `{name}`; use one of {}",
            list.join(", ")
        ))),
        None => Ok(()),
    }
}
