//! A row, and the requests that are made for it.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use crate::domain::{CallId, Digest, Job, JobOptions, Money, Quote, TokenEstimate, ToolSpec, Turn};
use crate::engine::job_cache::JobHandle;
use crate::engine::spec::{CompiledSpec, Flow, Prompt, RowScope};
use crate::engine::targets::Target;
use crate::engine::upstream::Upstream;
use crate::input::Kind;
use crate::provider::{self, Provider, Route};
use crate::records::PageRow;
use crate::tools::Tool;

/// A chunk's input, with all that stays the same while a worker runs it.
pub(super) struct Row {
    pub handle: Arc<JobHandle>,
    /// Without its open chunks.
    pub job: Arc<Job>,
    pub compiled: Arc<CompiledSpec>,
    pub index: u32,
    /// `None` for a chunk of a reduce.
    pub kind: Option<Kind>,
    pub input: PageRow,
    /// By step.
    pub tools: Vec<Vec<Arc<Tool>>>,
}

pub(super) struct Call<'a> {
    pub id: CallId,
    /// `None` if the job takes no part in reuse, and for an idempotent tool.
    pub cache_key: Option<Digest>,
    /// Whether a person has allowed it to run though an earlier outcome is unknown.
    pub may_repeat: bool,
    pub request: Request<'a>,
}

#[expect(clippy::large_enum_variant, reason = "a call is already boxed, and most are for a model")]
pub(super) enum Request<'a> {
    Model(ModelRequest<'a>),
    Tool(ToolRequest<'a>),
}

pub(super) struct ModelRequest<'a> {
    /// Those that this process can connect to. There is at least one.
    pub targets: Vec<(Target<'a>, &'a dyn Provider)>,
    /// The place of the one that the call goes to, which the next three fields follow.
    pub chosen: usize,
    pub upstream: &'a Arc<Upstream>,
    pub provider: &'a dyn Provider,
    pub model: Cow<'a, str>,
    /// The address and model of the first choice. Reuse goes by these, whoever answers.
    pub first_choice: (&'a str, &'a str),
    /// The step's, or the job's own.
    pub prompt: &'a CompiledSpec,
    pub max_tokens: Option<u32>,
    /// Only a budget has set `max_tokens`.
    pub is_bound_implied: bool,
    pub body: Body,
    /// Whether other calls are likely to send the same system prompt.
    pub shares_system: bool,
    pub tools: Vec<ToolSpec>,
    pub turns: Vec<Turn>,
    /// How many attempts it has spent, and whether the last one timed out.
    pub attempts: u32,
    pub has_timed_out: bool,
    pub tokens: TokenEstimate,
    pub quote: Quote,
    /// If it is the live call that comes before a job's batches: its kind, and its turn to be that.
    pub trial: Option<Box<(Digest, OwnedMutexGuard<()>)>>,
}

pub(super) enum Body {
    Prompt(Prompt),
    /// A line of an OpenAI batch file.
    Passthrough {
        route: Route,
        body: Bytes,
    },
}

pub(super) struct ToolRequest<'a> {
    pub tool: &'a Tool,
    pub arguments: Value,
}

impl Row {
    pub fn flow(&self) -> &Flow {
        self.compiled.flow(self.kind)
    }

    pub fn scope(&self) -> RowScope<'_> {
        RowScope { flow: self.flow(), row: &self.input.json }
    }
}

impl Call<'_> {
    pub fn worst_case(&self) -> Money {
        match &self.request {
            Request::Model(request) => request.quote.worst_case,
            Request::Tool(_) => Money::ZERO,
        }
    }

    pub fn has_side_effects(&self) -> bool {
        matches!(&self.request, Request::Tool(request) if !request.tool.is_idempotent)
    }
}

impl ModelRequest<'_> {
    pub fn provider_name(&self) -> &str {
        self.targets[self.chosen].0.provider
    }

    /// A trial has to go where the batches will.
    pub fn may_fail_over(&self) -> bool {
        self.targets.len() > 1 && self.trial.is_none()
    }

    /// `None` unless it is a line of an OpenAI batch file.
    pub fn route(&self) -> Option<Route> {
        match self.body {
            Body::Prompt(_) => None,
            Body::Passthrough { route, .. } => Some(route),
        }
    }

    /// How many targets share the rank of the chosen one.
    pub fn pool_size(&self) -> u32 {
        let rank = self.targets[self.chosen].0.rank;
        self.targets.iter().filter(|(target, _)| target.rank == rank).count() as u32
    }

    /// A line of a batch file names its own model.
    pub fn model_at(&self, place: usize) -> &str {
        match self.body {
            Body::Prompt(_) => self.targets[place].0.model,
            Body::Passthrough { .. } => &self.model,
        }
    }

    /// The worst case stays that of the most expensive target.
    pub fn switch_to(&mut self, place: usize, options: &JobOptions) {
        let (target, provider) = self.targets[place];
        (self.chosen, self.upstream, self.provider) = (place, target.upstream, provider);
        if let Body::Prompt(_) = self.body {
            self.model = target.model.into();
        }
        self.quote.price = options.price_at(target.provider, &self.model);
    }

    /// Asks the model to put right the answer that was rejected in this turn. The request may only
    /// grow at its end, since a model's thinking is signed together with all that came before it.
    pub fn add_correction(&mut self, turn: u16, rejection: &str) {
        let (Some(validator), Body::Prompt(prompt)) = (self.prompt.validator(), &mut self.body)
        else {
            return;
        };
        let turn_before = self.turns.iter_mut().take(turn.into()).next_back();
        let last_result = turn_before.and_then(|turn| turn.results.last_mut());
        let last_text = last_result.map_or(&mut prompt.text, |result| &mut result.content);
        *last_text = validator.corrected(last_text, rejection);
    }

    pub fn for_provider<'r>(&'r self, prompt: &'r Prompt) -> provider::Request<'r> {
        provider::Request {
            system: self.prompt.system_for(prompt),
            max_tokens: self.max_tokens,
            params: &self.prompt.spec.params,
            schema: self.prompt.validator().map(|validator| &validator.schema),
            cache_system: self.shares_system,
            tools: &self.tools,
            turns: &self.turns,
            ..provider::Request::new(&self.model, &prompt.text)
        }
    }
}
