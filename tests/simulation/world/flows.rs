//! A model and two tools for flows, with a ledger of every call that they get.
//!
//! A prompt that starts with `act` makes the model call both tools once. Any other gets its echo.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use promptmill::domain::{
    Failure, Money, Outcome, Part, ToolCall, ToolOutcome, Usage, code, tokens_at_most,
};
use promptmill::provider::{Provider, Reply, Request};
use promptmill::tools::{self, Tool, ToolBackend, ToolDefinition, ToolLimits, Toolbox};

use super::link::Link;
use super::{PRICE, failure};

pub const AGENT: &str = "agent";

#[derive(Default)]
pub struct FlowLedger {
    /// The chance that a call to the model or to a tool fails.
    pub failures: f64,
    /// By prompt and turn: how many answers reached a caller that was still waiting.
    pub answers_heard: BTreeMap<(String, usize), u32>,
    /// By the row that it was for: each refund's idempotency key.
    pub refunds: BTreeMap<String, Vec<String>>,
    pub billed: Money,
    in_flight: usize,
    pub peak: usize,
}

pub struct Agent(pub Arc<Link>);

impl Agent {
    /// Takes a while, during which the caller may die. Returns whether the call has failed.
    async fn work(link: &Link) -> bool {
        let world = &link.world;
        let failures = {
            let mut ledger = world.flows.lock();
            ledger.in_flight += 1;
            ledger.peak = ledger.peak.max(ledger.in_flight);
            ledger.failures
        };
        tokio::time::sleep(Duration::from_millis(world.within(50..400))).await;
        world.flows.lock().in_flight -= 1;
        link.step().await;
        world.chance(failures)
    }
}

#[async_trait]
impl Provider for Agent {
    async fn call(&self, request: Request<'_>) -> Reply {
        let (link, prompt) = (&self.0, request.prompt);
        link.step().await;
        if request.max_tokens == Some(1) {
            return Outcome::Answer { text: "Hi".into(), usage: None }.into();
        }
        let usage = Usage::new(
            tokens_at_most(prompt.len() as u64),
            request.max_tokens.unwrap_or(20).into(),
        );
        link.world.flows.lock().billed += PRICE.of(usage);
        if Self::work(link).await {
            let failure = Failure::new(code::SERVER_ERROR, "as long as can be ".repeat(100));
            return Outcome::Transient {
                failure,
                retry_after: None,
                maybe_billed: true,
                usage: None,
            }
            .into();
        }
        *link
            .world
            .flows
            .lock()
            .answers_heard
            .entry((prompt.into(), request.turns.len()))
            .or_default() += 1;
        let text = match (prompt.strip_prefix("act "), request.turns) {
            (Some(row), []) => {
                let call = |name: &str| {
                    Part::ToolCall(ToolCall {
                        id: name.into(),
                        name: name.into(),
                        arguments: format!(r#"{{"row":"{row}"}}"#),
                    })
                };
                return Outcome::ToolCalls {
                    parts: vec![call("lookup"), call("refund")],
                    usage: Some(usage),
                }
                .into();
            }
            (Some(_), [turn, ..]) => {
                turn.results.iter().map(|result| result.content.as_str()).collect()
            }
            (None, _) => prompt.to_owned(),
        };
        Outcome::Answer { text, usage: Some(usage) }.into()
    }
}

struct SimulatedTool {
    link: Arc<Link>,
    name: &'static str,
}

#[async_trait]
impl ToolBackend for SimulatedTool {
    async fn call(&self, call: tools::ToolCall<'_>) -> ToolOutcome {
        self.link.step().await;
        let row = call.arguments["row"].as_str().unwrap();
        if self.name == "refund" {
            self.link
                .world
                .flows
                .lock()
                .refunds
                .entry(row.into())
                .or_default()
                .push(call.idempotency_key.into());
        }
        if Agent::work(&self.link).await {
            return ToolOutcome::Unknown(failure(code::SERVER_ERROR));
        }
        ToolOutcome::Result(format!("<{} {row}>", self.name))
    }
}

pub fn toolbox(link: &Arc<Link>) -> Arc<Toolbox> {
    let toolbox = Toolbox::default();
    for (name, is_idempotent) in [("lookup", true), ("refund", false)] {
        let definition = ToolDefinition { is_idempotent, ..ToolDefinition::named(name) };
        let backend = Box::new(SimulatedTool { link: link.clone(), name });
        toolbox
            .insert(name, Arc::new(Tool::new(definition, ToolLimits::default(), backend).unwrap()));
    }
    Arc::new(toolbox)
}
