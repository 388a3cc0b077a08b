//! A provider with a Batch API, and a ledger of all that it bills.
//!
//! It echoes each prompt. Requests and replies get lost, and a new batch is listed late.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use promptmill::domain::{
    BatchTag, LineId, Money, Outcome, Timestamp, Usage, code, tokens_at_most,
};
use promptmill::provider::{
    BatchApi, BatchError, BatchFile, BatchLimits, BatchStatus, Form, Found, Intent, LineResult,
    Lines, PassthroughReply, Provider, RawResponse, Reply, Request, ResultLine,
};

use super::link::Link;
use super::{PRICE, World, failure, secs, server_error};

pub const BATCHER: &str = "batcher";

const LISTED_AFTER: Duration = Duration::from_secs(10);
const ANSWER_TOKENS: u64 = 20;

pub struct BatchLedger {
    /// How long a batch takes, and its cancel, in seconds.
    pub turnaround: Range<u64>,
    pub cancel_time: Range<u64>,
    /// The chance that a line expires, and that it fails for now.
    pub line_failures: f64,
    /// The chance that a request to the API is lost, and that its reply is.
    pub losses: f64,
    /// Until then, results cannot be downloaded, or have no lines.
    pub results_missing_until: Timestamp,
    pub results_empty_until: Timestamp,
    /// The most prompt tokens in the queue.
    pub queue_limit: u64,
    /// By prompt: how often it was billed live, and how often in a batch.
    pub billed: BTreeMap<String, (u32, u32)>,
    pub cost: Money,
    pub batches: Vec<Batch>,
    pub polls: usize,
    uploads: Vec<BatchTag>,
}

impl Default for BatchLedger {
    fn default() -> Self {
        Self {
            turnaround: 20..60,
            cancel_time: 1..20,
            line_failures: 0.0,
            losses: 0.0,
            results_missing_until: Timestamp(0),
            results_empty_until: Timestamp(0),
            queue_limit: u64::MAX,
            billed: BTreeMap::new(),
            cost: Money::ZERO,
            batches: Vec::new(),
            polls: 0,
            uploads: Vec::new(),
        }
    }
}

pub struct Batch {
    tag: BatchTag,
    pub lines: Vec<(LineId, String)>,
    created_at: Timestamp,
    ends_at: Timestamp,
    pub was_canceled: bool,
    pub was_refused: bool,
    /// For each line once the batch has ended: its status, or `None` if it did not run.
    statuses: Option<Vec<Option<u16>>>,
}

/// Each call costs all that it could, which leaves a budget no slack.
fn usage(prompt: &str) -> Usage {
    Usage::new(tokens_at_most(prompt.len() as u64), ANSWER_TOKENS)
}

impl BatchLedger {
    pub fn is_clean(&self) -> bool {
        self.uploads.is_empty()
    }

    /// Ends, and bills, the batches whose time has come.
    pub fn catch_up(&mut self, world: &World) {
        let due = |batch: &&mut Batch| batch.statuses.is_none() && batch.ends_at <= world.now();
        for batch in self.batches.iter_mut().filter(due) {
            let not_run = if batch.was_canceled { 0.5 } else { self.line_failures };
            let status = |(_, prompt): &(LineId, String)| {
                if world.chance(not_run) {
                    return None;
                }
                if world.chance(self.line_failures) {
                    return Some(500);
                }
                self.billed.entry(prompt.clone()).or_default().1 += 1;
                self.cost += PRICE.in_batch().of(usage(prompt));
                Some(200)
            };
            batch.statuses = Some(batch.lines.iter().map(status).collect());
        }
    }

    fn queued_tokens(&self) -> u64 {
        let running = self.batches.iter().filter(|batch| batch.statuses.is_none());
        running.flat_map(|batch| &batch.lines).map(|(_, prompt)| prompt.len() as u64 / 3).sum()
    }
}

pub struct Batcher(pub Arc<Link>);

impl Batcher {
    /// One request. The caller may die before or after it takes effect.
    async fn request<T>(
        &self,
        act: impl FnOnce(&mut BatchLedger, &World) -> T,
    ) -> Result<T, BatchError> {
        let (link, world) = (&self.0, &*self.0.world);
        let losses = world.batches.lock().losses;
        link.step().await;
        if world.chance(losses) {
            return Err(BatchError::Unknown(failure(code::TIMEOUT)));
        }
        let reply = {
            let mut ledger = world.batches.lock();
            ledger.catch_up(world);
            act(&mut ledger, world)
        };
        tokio::time::sleep(Duration::from_millis(world.within(20..300))).await;
        link.step().await;
        if world.chance(losses) {
            Err(BatchError::Unknown(failure(code::TIMEOUT)))
        } else {
            Ok(reply)
        }
    }
}

fn place_of(id: &str) -> usize {
    id.parse().unwrap()
}

#[async_trait]
impl Provider for Batcher {
    async fn call(&self, request: Request<'_>) -> Reply {
        let (link, prompt) = (&self.0, request.prompt);
        link.step().await;
        {
            let mut ledger = link.world.batches.lock();
            ledger.billed.entry(prompt.into()).or_default().0 += 1;
            ledger.cost += PRICE.of(usage(prompt));
        }
        tokio::time::sleep(secs(2)).await;
        link.step().await;
        Outcome::Answer { text: prompt.into(), usage: Some(usage(prompt)) }.into()
    }

    fn batches(&self) -> Option<&dyn BatchApi> {
        Some(self)
    }
}

#[async_trait]
impl BatchApi for Batcher {
    async fn probe(&self) -> Result<(), BatchError> {
        self.request(|_, _| ()).await
    }

    fn form_of(&self, _: &Request<'_>) -> Form {
        Form::default()
    }

    fn endpoint(&self, _: Form) -> &'static str {
        "/echo"
    }

    fn limits(&self) -> BatchLimits {
        BatchLimits { requests: 500, bytes: 1 << 20 }
    }

    fn line(&self, id: LineId, request: &Request<'_>, _: Form) -> Vec<u8> {
        format!("{id} {}", request.prompt).into_bytes()
    }

    async fn upload(&self, tag: BatchTag, _: &mut BatchFile) -> Result<(), BatchError> {
        self.request(|ledger, _| ledger.uploads.push(tag)).await
    }

    async fn create(
        &self,
        tag: BatchTag,
        _: &str,
        mut file: BatchFile,
    ) -> Result<String, BatchError> {
        let mut text = String::new();
        file.open()?.read_to_string(&mut text)?;
        let lines = text.lines().map(|line| line.split_once(' ').unwrap());
        let lines =
            Vec::from_iter(lines.map(|(id, prompt)| (id.parse().unwrap(), prompt.to_owned())));
        assert!(lines.len() <= 500);
        self.request(|ledger, world| {
            let (created_at, place) = (world.now(), ledger.batches.len());
            let ends_at = created_at + secs(world.within(ledger.turnaround.clone()));
            let (was_canceled, was_refused) = (false, false);
            ledger.batches.push(Batch {
                tag,
                lines,
                created_at,
                ends_at,
                was_canceled,
                was_refused,
                statuses: None,
            });
            if ledger.queued_tokens() > ledger.queue_limit {
                let batch = &mut ledger.batches[place];
                (batch.was_refused, batch.statuses) = (true, Some(Vec::new()));
            }
            place.to_string()
        })
        .await
    }

    async fn find(&self, intent: &Intent<'_>) -> Result<Found, BatchError> {
        self.request(|ledger, world| {
            let is_it =
                |it: &Batch| it.tag == intent.tag && it.created_at + LISTED_AFTER <= world.now();
            ledger
                .batches
                .iter()
                .position(is_it)
                .map_or(Found::Nothing, |it| Found::Batch(it.to_string()))
        })
        .await
    }

    async fn status(&self, id: &str) -> Result<BatchStatus, BatchError> {
        self.request(|ledger, _| {
            ledger.polls += 1;
            let batch = &ledger.batches[place_of(id)];
            match &batch.statuses {
                _ if batch.was_refused => BatchStatus::Refused(BatchError::QueueFull {
                    limit: Some(ledger.queue_limit),
                    failure: failure(code::RATE_LIMITED),
                }),
                Some(all) => BatchStatus::Ended {
                    billed: all.iter().filter(|it| **it == Some(200)).count() as u32,
                    was_canceled: batch.was_canceled,
                },
                None if batch.was_canceled => BatchStatus::Canceling,
                None => BatchStatus::Running,
            }
        })
        .await
    }

    async fn cancel(&self, id: &str) -> Result<(), BatchError> {
        self.request(|ledger, world| {
            let ends_at = world.now() + secs(world.within(ledger.cancel_time.clone()));
            let batch = &mut ledger.batches[place_of(id)];
            (batch.was_canceled, batch.ends_at) = (true, batch.ends_at.min(ends_at));
        })
        .await
    }

    async fn results<'a>(&'a self, id: &str) -> Result<Lines<'a>, BatchError> {
        let lines = self.request(|ledger, world| {
            let batch = &ledger.batches[place_of(id)];
            if world.now() < ledger.results_empty_until {
                return Vec::new();
            }
            if !ledger.uploads.contains(&batch.tag) || world.now() < ledger.results_missing_until {
                return vec![Err(BatchError::NotFound(failure(code::UNREACHABLE)))];
            }
            let line = |((id, prompt), status): (&(LineId, String), &Option<u16>)| {
                let reply = status.map(|status| RawResponse {
                    status,
                    request_id: None,
                    body: prompt.clone(),
                });
                Ok(ResultLine {
                    id: *id,
                    result: reply.map_or(LineResult::NotRun, LineResult::Reply),
                })
            };
            let mut lines = Vec::from_iter(
                batch.lines.iter().zip(batch.statuses.as_ref().unwrap()).map(line).rev(),
            );
            if world.chance(ledger.losses) {
                lines.truncate(lines.len() / 2);
                lines.push(Err(BatchError::Unknown(failure(code::CONNECTION))));
            }
            lines
        });
        Ok(futures::stream::iter(lines.await?).boxed())
    }

    fn outcome(&self, _: &Request<'_>, _: &str, reply: &RawResponse) -> Outcome {
        match reply.status {
            200 => Outcome::Answer { text: reply.body.clone(), usage: Some(usage(&reply.body)) },
            _ => server_error(false),
        }
    }

    fn passthrough_outcome(&self, _: RawResponse) -> PassthroughReply {
        unreachable!("it takes no passthrough lines")
    }

    async fn remove(&self, tag: BatchTag, _: Option<&str>) -> Result<(), BatchError> {
        self.request(|ledger, _| ledger.uploads.retain(|other| *other != tag)).await
    }
}
