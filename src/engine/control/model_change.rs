//! Which model a resume or a retry replaces.

use std::collections::BTreeSet;

use crate::domain::{Job, JobOptions, ModelStep, Spec, State};
use crate::engine::error::{Error, Result};

/// In a flow, `model` replaces that of the steps that have failed or paused the job, wherever it is
/// used. Other steps keep theirs, so a comparison of models stays one. If no step has failed, it
/// replaces the job's own.
pub fn change_model(options: &mut JobOptions, job: &Job, spec: &Spec, model: &str) -> Result<()> {
    let failed: BTreeSet<_> =
        failed_steps(job, spec).map(|step| job.options.model_of(Some(step))).collect();
    if failed.len() > 1 {
        let models: Vec<_> = failed.iter().map(|model| format!("`{model}`")).collect();
        return Err(Error::Invalid(format!(
            "steps have failed on several models ({}), and the option `model` replaces only one; change them in the flow and run it again",
            models.join(", ")
        )));
    }
    let steps = || spec.model_steps();
    let old = failed.first().copied().unwrap_or(&job.options.model);
    let is_used = |step: &&ModelStep| job.options.model_of(Some(step)) == old;
    if steps().next().is_some() && spec.reduce.is_none() && !steps().any(|step| is_used(&step)) {
        return Err(Error::Invalid(
            "each step names its own model and none has failed, so the option `model` would change nothing; change the flow and run it again".into(),
        ));
    }
    if old == model {
        return Ok(());
    }
    for own in steps().filter(is_used).filter_map(|step| step.model.clone()) {
        options.replaced_models.insert(own, model.to_owned());
    }
    if *old == options.model {
        options.model = model.to_owned();
    }
    // The old model's price would be a guess. The other models keep theirs, in `priced_models`.
    options.price = None;
    Ok(())
}

fn failed_steps<'a>(job: &'a Job, spec: &'a Spec) -> impl Iterator<Item = &'a ModelStep> {
    let paused_in = match &job.state {
        State::Paused(reason) => reason.step.as_ref(),
        _ => None,
    };
    let has_failed = |place: usize| job.counters.steps.get(place).is_some_and(|it| it.failed > 0);
    let steps = spec.steps.iter().enumerate();
    steps
        .filter(move |(place, step)| has_failed(*place) || paused_in == Some(&step.name))
        .filter_map(|(_, step)| step.model_step())
}
