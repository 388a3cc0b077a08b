//! From a chunk's row to the request for it.

use std::sync::Arc;

use bytes::Bytes;

use super::Worker;
use super::admission::Detour;
use crate::domain::{Digest, Failure, Job, Reuse, code, tokens_likely};
use crate::engine::batch::BatchRequest;
use crate::engine::caches::Brief;
use crate::engine::{Result, Upstream};
use crate::input::Kind;
use crate::provider::{Provider, Request, Route};
use crate::records::PageRow;

/// A chunk's request, ready to send.
pub(super) struct Call {
    pub index: u32,
    pub upstream: Arc<Upstream>,
    pub provider: Arc<dyn Provider>,
    pub brief: Arc<Brief>,
    pub question: Question,
    /// What to reserve of a token limit until the usage is known.
    pub tokens: u64,
    /// Of everything sent, and where to. `None` if the job takes no part in reuse.
    pub identity: Option<Digest>,
}

pub(super) enum Question {
    Prompt(String),
    Relay(Box<Relay>),
}

/// A request of an OpenAI batch.
pub(super) struct Relay {
    pub route: Route,
    pub body: Bytes,
    model: String,
}

impl Call {
    pub fn model<'a>(&'a self, job: &'a Job) -> &'a str {
        match &self.question {
            Question::Prompt(_) => &job.terms.model,
            Question::Relay(relay) => &relay.model,
        }
    }

    pub fn request<'a>(&'a self, job: &'a Job, prompt: &'a str) -> Request<'a> {
        let spec = &self.brief.spec;
        Request {
            system: spec.system.as_deref(),
            max_tokens: job.terms.max_tokens,
            params: &spec.params,
            schema: self.brief.form().map(|form| &form.schema),
            ..Request::new(&job.terms.model, prompt)
        }
    }

    fn identify(&self, job: &Job, repeat: u32) -> Digest {
        let place = (&job.origin.tenant, &self.upstream.url, repeat);
        match &self.question {
            // The shape also decides what is stored of the answer.
            Question::Prompt(prompt) => {
                let max_tokens = job.terms.max_tokens.filter(|_| !job.terms.is_bound_implied);
                Digest::of(&(
                    place,
                    Request { max_tokens, ..self.request(job, prompt) },
                    &self.brief.spec.shape,
                ))
            }
            Question::Relay(relay) => Digest::of(&(place, relay.route, &relay.body)),
        }
    }
}

impl Worker {
    pub(super) async fn compose(&self, job: &Job, index: u32) -> Result<Result<Call, Detour>> {
        let engine = &self.engine;
        let (brief, plan) = (engine.brief(job).await?, engine.plan(job).await?);
        let connect = || {
            let upstream = engine.setup.upstream(&brief.spec.provider)?;
            Result::<_>::Ok((upstream.clone(), upstream.provider()?.clone()))
        };
        let (upstream, provider) = match connect() {
            Ok(connected) => connected,
            Err(error) => {
                let reason = Failure::new(code::UNKNOWN_PROVIDER, error.to_string());
                return Ok(Err(Detour::Block(reason)));
            }
        };
        let row = engine.row(job, &plan, index).await?;
        let kind = plan.source_of(index).map(|source| source.kind);
        let (question, tokens) = match question(job, &brief, kind, &row) {
            Ok(question) => question,
            Err(failure) => return Ok(Err(Detour::Fail(failure))),
        };
        let call = Call { index, upstream, provider, brief, question, tokens, identity: None };
        let identity = (job.terms.reuse != Reuse::Off).then(|| call.identify(job, row.repeat));
        Ok(Ok(Call { identity, ..call }))
    }
}

/// What to ask, and how many tokens that may take.
fn question(
    job: &Job,
    brief: &Brief,
    kind: Option<Kind>,
    row: &PageRow,
) -> Result<(Question, u64), Failure> {
    if let Some(failure) = &row.failure {
        return Err(Failure::clone(failure));
    }
    let bad_input = |error| Failure::new(code::BAD_INPUT, error);
    let tokens = |bytes, answer: Option<u32>| tokens_likely(bytes) + u64::from(answer.unwrap_or(0));
    if kind == Some(Kind::Batch) {
        let BatchRequest { route, body, model, output_tokens_max, .. } =
            BatchRequest::parse(&row.json).map_err(bad_input)?;
        let relay = Relay { route, body: Bytes::copy_from_slice(body.as_bytes()), model };
        return Ok((
            Question::Relay(Box::new(relay)),
            tokens(body.len() as u64, output_tokens_max),
        ));
    }
    let prompt = brief.render(kind, &row.json).map_err(bad_input)?;
    let tokens = tokens(brief.request_bytes(&prompt), job.terms.max_tokens);
    Ok((Question::Prompt(prompt), tokens))
}
