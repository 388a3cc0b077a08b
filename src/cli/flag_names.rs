//! Shows a job's options as flags.
//!
//! The engine's messages are also read over HTTP, in the dashboard and in Python, where there are no
//! flags. So they say "the option `max_tokens`", which a terminal shows as "--max-tokens".

use std::borrow::Cow;

use clap::{Args, Command};

use super::job_args::JobArgs;

const OPENING: &str = "the option `";

/// An option's name may end in one of these, which its flag leaves out.
const UNITS: [&str; 3] = ["_seconds", "_usd", "_url"];

/// Replaces each "the option `name`" that has a flag with that flag.
pub fn with_flags(message: &str) -> Cow<'_, str> {
    let Some((before, after)) = message.split_once(OPENING) else { return message.into() };
    let shown = after.split(OPENING).map(|part| {
        let replaced = part.split_once('`').and_then(|(option, rest)| Some(flag(option)? + rest));
        replaced.unwrap_or_else(|| format!("{OPENING}{part}"))
    });
    format!("{before}{}", shown.collect::<String>()).into()
}

fn flag(option: &str) -> Option<String> {
    let id = match option {
        "steps" => "flow",
        _ => UNITS.iter().find_map(|unit| option.strip_suffix(unit)).unwrap_or(option),
    };
    let command = JobArgs::augment_args(Command::new("run"));
    let argument = command.get_arguments().find(|argument| argument.get_id() == id)?;
    Some(format!("--{}", argument.get_long()?))
}
