//! `--dry-run`.

use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};

use super::api::Api;
use super::exit::{Exit, Stop};
use super::job_args::JobArgs;
use super::terminal::{Reporter, fields};
use crate::domain::{ITEMS_MAX, Money};
use crate::engine::{Forecast, StepForecast};

pub async fn show(api: &dyn Api, args: JobArgs, reporter: &Reporter) -> Result<Exit, Stop> {
    let request = args.request();
    let (reduces, uses_batches) = (request.reduce.is_some(), request.batch);
    let forecast = api.forecast(request, &args.inputs).await?;
    reporter.report(&forecast, || describe(&forecast, reduces, uses_batches))?;
    Ok(Exit::Success)
}

fn describe(forecast: &Forecast, reduces: bool, uses_batches: bool) -> String {
    let Forecast { answer_tokens, tokens_per_second, first_prompt, .. } = forecast;
    let cost = forecast.cost_usd.and_then(Money::from_usd).map(|cost| format!("about {cost}"));
    let time =
        HumanDuration(Duration::try_from_secs_f64(forecast.seconds).unwrap_or(Duration::MAX));
    let time = match uses_batches {
        true => format!("up to a day for each wave of batches; about {time} with live calls"),
        false => {
            format!("about {time}, if each call generates {tokens_per_second} tokens a second")
        }
    };
    let output_tokens = HumanCount(forecast.output_tokens);
    let lengths = match forecast.measured_answers {
        0 if !forecast.steps.is_empty() => "assumed".to_owned(),
        0 => "assumed; a trial with --limit measures it".to_owned(),
        count => format!("as in {} stored answers", HumanCount(count.into())),
    };
    let reused = (forecast.reused > 0).then(|| {
        format!(
            "{} have a stored answer, and are not counted below",
            HumanCount(forecast.reused.into())
        )
    });
    let not_counted = [
        reduces.then_some("the reduce's calls"),
        (!forecast.steps.is_empty()).then_some("what reuse would save"),
    ];
    let not_counted: Vec<_> = not_counted.into_iter().flatten().collect();
    let unit = if forecast.is_table { "rows" } else { "chunks" };
    let figures = fields([
        (unit, Some(HumanCount(forecast.chunks.into()).to_string())),
        ("reused", reused),
        ("input tokens", Some(format!("about {}", HumanCount(forecast.input_tokens)))),
        (
            "output tokens",
            Some(format!("{output_tokens}, at {answer_tokens} an answer ({lengths})")),
        ),
        ("price", forecast.price.map(|price| price.to_string())),
        ("cost", cost.or(Some("unknown; give --price IN,OUT".into()))),
        ("time", Some(time)),
        ("not counted", Some(not_counted.join(", and ")).filter(|text| !text.is_empty())),
    ]);
    if forecast.steps.is_empty() {
        return format!("{figures}\n\nThe first prompt:\n{first_prompt}");
    }
    let steps: Vec<_> = forecast.steps.iter().map(describe_step).collect();
    let assumed =
        "A step that waits on others is counted as one call a row, and an agent as one turn.";
    format!("{figures}\n{assumed}\n\n{}", steps.join("\n\n"))
}

fn describe_step(step: &StepForecast) -> String {
    let figures = fields([
        ("model", step.model.clone()),
        ("tools", Some(step.tools.join(", ")).filter(|tools| !tools.is_empty())),
        ("when", step.when.clone()),
        (
            "each",
            step.each
                .as_ref()
                .map(|each| format!("{each}, up to {} items", HumanCount(ITEMS_MAX as u64))),
        ),
        ("answer", step.max_tokens.map(|tokens| format!("up to {tokens} tokens"))),
        ("turns", step.max_turns.map(|turns| format!("up to {turns}"))),
        ("calls", Some(format!("about {}", HumanCount(step.calls)))),
        ("cost", step.cost_usd.and_then(Money::from_usd).map(|cost| format!("about {cost}"))),
    ]);
    let first = if step.model.is_some() { "prompt" } else { "arguments" };
    format!("Step {}\n{figures}\nThe first {first}:\n{}", step.name, step.first_prompt)
}
