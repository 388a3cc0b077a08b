//! The flags that describe a job, which `run` and `submit` share.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Map, Value};

use super::flow_file::template_file;
use crate::domain::{Fallback, Price};
use crate::engine::JobRequest;
use crate::input::{has_header, read_text_file};

const MODEL: &str = "Prompt and model";
const SPEED: &str = "Speed, retries and scheduling";
const COST: &str = "Cost";

#[derive(Args, Clone)]
pub struct JobArgs {
    /// Files, folders, or `-` for standard input
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// A name for the job, shown in listings [default: the input's name]
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Send a signed POST to this address whenever the job ends or pauses
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// The most characters in a document's chunk [default: 4000]
    #[arg(long, value_name = "CHARS")]
    chunk_size: Option<usize>,
    /// Run only this many rows, as a trial
    #[arg(long, value_name = "ROWS")]
    limit: Option<u32>,
    /// The encoding of text without a byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Run the job even if some files or scanned pages cannot be read; such a file gets a failed
    /// result
    #[arg(long)]
    skip_unreadable: bool,

    /// The prompt; use {{column}} for a table's cell, or {{text}} for a document's chunk
    #[arg(long, value_name = "TEMPLATE", value_parser = prompt, allow_hyphen_values = true, help_heading = MODEL)]
    prompt: Option<String>,
    /// Read --prompt from this file
    #[arg(long, value_name = "FILE", value_parser = |path: &str| template_file(path), conflicts_with = "prompt", help_heading = MODEL)]
    prompt_file: Option<String>,
    /// The system prompt, which may use the same variables
    #[arg(long, value_name = "TEMPLATE", value_parser = system, allow_hyphen_values = true, help_heading = MODEL)]
    system: Option<String>,
    /// Read --system from this file
    #[arg(long, value_name = "FILE", value_parser = |path: &str| template_file(path), conflicts_with = "system", help_heading = MODEL)]
    system_file: Option<String>,
    /// A TOML file of steps to run for each row; the other flags are their defaults
    #[arg(long, value_name = "FILE", value_parser = super::flow_file::read, help_heading = MODEL)]
    flow: Option<Map<String, Value>>,
    /// Merge each file's answers, given as {{text}}, into one
    #[arg(long, value_name = "TEMPLATE", value_parser = reduce, allow_hyphen_values = true, help_heading = MODEL)]
    reduce: Option<String>,
    /// The model's name at the provider [default: PROMPTMILL_MODEL]
    #[arg(long, help_heading = MODEL)]
    model: Option<String>,
    /// openai, anthropic, bedrock, ollama, or one from promptmill.toml [default: openai]
    #[arg(long, help_heading = MODEL)]
    provider: Option<String>,
    /// Send calls here while --provider is unavailable; may be repeated
    #[arg(long, value_name = "PROVIDER[:MODEL]", help_heading = MODEL)]
    fallback: Vec<Fallback>,
    /// The most tokens in an answer
    #[arg(long, value_name = "N", help_heading = MODEL)]
    max_tokens: Option<u32>,
    /// An extra field for each request, such as temperature=0; may be repeated
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = param, help_heading = MODEL)]
    params: Vec<(String, Value)>,
    /// Each answer must be JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE", value_parser = schema, help_heading = MODEL)]
    schema: Option<Map<String, Value>>,
    /// Each answer must be exactly one of these
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', allow_hyphen_values = true, help_heading = MODEL)]
    choices: Option<Vec<String>>,
    /// Count an answer that was cut off as a success
    #[arg(long, help_heading = MODEL)]
    allow_truncated: bool,

    /// The most calls at once [default: 64, then adapts to the provider]
    #[arg(long, value_name = "N", help_heading = SPEED)]
    concurrency: Option<u32>,
    /// Requests a minute [default: learnt from the provider]
    #[arg(long, value_name = "N", help_heading = SPEED)]
    rpm: Option<u64>,
    /// Tokens a minute [default: learnt from the provider]
    #[arg(long, value_name = "N", help_heading = SPEED)]
    tpm: Option<u64>,
    /// The time allowed for one call [default: 300]
    #[arg(long, value_name = "SECONDS", help_heading = SPEED)]
    timeout: Option<f64>,
    /// The longest silence once an answer has begun [default: 60, for long answers]
    #[arg(long, value_name = "SECONDS", help_heading = SPEED)]
    idle_timeout: Option<f64>,
    /// Failed calls allowed for one row; rate limits and outages do not count [default: 7]
    #[arg(long, value_name = "N", help_heading = SPEED)]
    max_attempts: Option<u32>,
    /// The time allowed for one row from its first call, including retries
    #[arg(long, value_name = "SECONDS", help_heading = SPEED)]
    chunk_deadline: Option<f64>,
    /// high, default, low, or one from promptmill.toml [default: default]
    #[arg(long, value_name = "NAME", help_heading = SPEED)]
    queue: Option<String>,
    /// Start no sooner than this, such as 2030-01-31T22:00:00Z
    #[arg(long, value_name = "TIME", help_heading = SPEED)]
    run_at: Option<jiff::Timestamp>,
    /// Fail the job if it is unfinished at this time
    #[arg(long, value_name = "TIME", help_heading = SPEED)]
    deadline: Option<jiff::Timestamp>,

    /// The most to spend; the job pauses before it would exceed this
    #[arg(long, value_name = "USD", help_heading = COST)]
    budget: Option<f64>,
    /// Use the provider's Batch API: half the price, and answers within a day
    #[arg(long, help_heading = COST)]
    batch: bool,
    /// USD per million tokens, as IN,OUT or IN,OUT,CACHE_READ,CACHE_WRITE
    #[arg(long, value_name = "IN,OUT", value_parser = price, help_heading = COST)]
    price: Option<Price>,
    /// Show the first prompt and estimate the cost and time, without calling the model
    #[arg(long, help_heading = COST)]
    pub dry_run: bool,
    /// Call the model again, even for rows that have a stored answer
    #[arg(long, help_heading = COST)]
    pub fresh: bool,
}

impl JobArgs {
    pub fn request(&self) -> JobRequest {
        let args = self.clone();
        JobRequest {
            name: args.name,
            webhook_url: args.webhook,
            prompt: args.prompt.or(args.prompt_file),
            system: args.system.or(args.system_file),
            reduce: args.reduce,
            steps: args.flow,
            model: args.model,
            provider: args.provider,
            fallback: args.fallback,
            batch: args.batch,
            params: args.params.into_iter().collect(),
            max_tokens: args.max_tokens,
            allow_truncated: args.allow_truncated,
            schema: args.schema,
            choices: args.choices.map(|all| all.iter().map(|one| one.trim().to_owned()).collect()),
            skip_unreadable: args.skip_unreadable,
            idle_timeout_seconds: args.idle_timeout,
            chunk_size: args.chunk_size,
            limit: args.limit,
            encoding: args.encoding,
            concurrency: args.concurrency,
            rpm: args.rpm,
            tpm: args.tpm,
            timeout_seconds: args.timeout,
            max_attempts: args.max_attempts,
            chunk_deadline_seconds: args.chunk_deadline,
            queue: args.queue,
            run_at: args.run_at,
            deadline: args.deadline,
            budget_usd: args.budget,
            price: args.price,
            cache: !args.fresh,
            ..JobRequest::default()
        }
    }

    pub fn has_several_files(&self) -> bool {
        self.inputs.len() > 1 || self.inputs.iter().any(|input| input.is_dir())
    }

    /// Whether every result will have the columns of the first.
    pub fn has_fixed_columns(&self) -> bool {
        let is_one_table =
            matches!(&self.inputs[..], [path] if has_header(&path.to_string_lossy()));
        is_one_table && self.schema.is_none() && self.flow.is_none() && !self.has_several_files()
    }

    /// Whether the user gave no limit on output, so that any limit comes from a budget.
    pub fn lacks_max_tokens(&self) -> bool {
        self.max_tokens.is_none() && self.params.iter().all(|(name, _)| !name.starts_with("max_"))
    }
}

/// A value that is not JSON is text, so that `stop=END` needs no quotes.
fn param(text: &str) -> Result<(String, Value), String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

fn prompt(text: &str) -> Result<String, String> {
    refuse_file_name(text, |name| format!("--prompt-file {name}"))
}

fn system(text: &str) -> Result<String, String> {
    refuse_file_name(text, |name| format!("--system-file {name}"))
}

fn reduce(text: &str) -> Result<String, String> {
    refuse_file_name(text, |name| format!("--reduce \"$(cat {name})\""))
}

/// Refuses a template that is a file's name. The user means the file's content, and would otherwise
/// pay for sending only its name.
fn refuse_file_name(text: &str, remedy: fn(&str) -> String) -> Result<String, String> {
    // `@FILE` is how curl and others ask for a file's content.
    let name = text.strip_prefix('@').unwrap_or(text);
    if Path::new(name).is_file() {
        return Err(format!("this is a file's name; to send its text, use {}", remedy(name)));
    }
    Ok(text.to_owned())
}

fn schema(path: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(&read_text_file(Path::new(path))?)
        .map_err(|error| format!("the file is not a JSON object: {error}"))
}

fn price(text: &str) -> Result<Price, String> {
    let rates: Result<Vec<f64>, _> = text.split(',').map(|rate| rate.trim().parse()).collect();
    match rates.as_deref() {
        Ok([input, output, cache @ ..]) if cache.len() <= 2 => Ok(Price {
            cache_read: cache.first().copied(),
            cache_write: cache.get(1).copied(),
            ..Price::new(*input, *output)
        }),
        _ => {
            Err("give two numbers, such as 0.15,0.60, and perhaps those for cache reads and writes"
                .into())
        }
    }
}
