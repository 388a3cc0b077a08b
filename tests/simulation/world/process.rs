//! Workers and clients: each a real engine on a link of its own.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use promptmill::domain::{DEFAULT_TENANT, JobId, Policy, QUEUES};
use promptmill::engine::{
    JobRequest, Repeat, Result, RetryRequest, Scope, Setup, Shared, Upstream, Worker, WorkerOptions,
};
use promptmill::input::items;
use promptmill::ports::{Ports, Random};
use promptmill::provider::Provider;
use promptmill::service::{DeadLetterAction, DeadLetterFilter, Services};
use tokio_util::sync::CancellationToken;

use super::batches::{BATCHER, Batcher};
use super::flows::{AGENT, Agent, toolbox};
use super::link::Link;
use super::model::Connection;
use super::{OTHER_PRICE, PRICE, World};

/// The names of the two providers.
pub const MAIN: &str = "main";
pub const OTHER: &str = "other";
/// Has both as its members.
pub const POOL: &str = "pool";
const MODEL: &str = "model";

#[derive(Clone)]
pub struct Process {
    pub services: Arc<Services>,
    link: Arc<Link>,
}

#[derive(Clone, Debug)]
pub struct Submission {
    pub tenant: &'static str,
    pub rows: Vec<String>,
    pub request: JobRequest,
    pub repeat: Repeat,
}

/// A job of so many rows, labelled `[name.0]` and so on.
pub fn rows(name: &str, count: usize) -> Submission {
    Submission {
        tenant: DEFAULT_TENANT,
        rows: (0..count).map(|row| format!("[{name}.{row}]")).collect(),
        request: JobRequest {
            prompt: Some("{{text}}".into()),
            max_tokens: Some(20),
            ..JobRequest::default()
        },
        repeat: Repeat::Key(name.to_owned()),
    }
}

impl Submission {
    pub fn with(mut self, change: impl FnOnce(&mut JobRequest)) -> Self {
        change(&mut self.request);
        self
    }

    pub fn falling_back_to(self, provider: &str) -> Self {
        self.with(|request| request.fallback.push(provider.parse().unwrap()))
    }

    pub fn at_once(self, concurrency: u32) -> Self {
        self.with(|request| request.concurrency = Some(concurrency))
    }
}

impl World {
    pub fn client(self: &Arc<Self>) -> Process {
        let number = self.audit.lock().note_birth();
        let (world, stop) = (self.clone(), CancellationToken::new());
        let link = Arc::new(Link { world, number, stop, life: Mutex::default() });
        let setup = Setup {
            upstreams: [MAIN, OTHER, POOL, AGENT, BATCHER]
                .map(|name| (name.to_owned(), upstream(&link, name)))
                .into(),
            tools: toolbox(&link),
            default_provider: MAIN.into(),
            default_model: Some(MODEL.into()),
            queues: QUEUES.map(String::from).to_vec(),
            retention: self.config.retention,
            tuning: self.config.tuning(),
        };
        let ports = Ports { queue: link.clone(), store: link.clone(), blobs: link.clone() };
        let services = Services::new(
            Shared::new(&ports, setup, self.clock, Random::seeded(self.random.bits())),
            Default::default(),
        );
        Process { services, link }
    }

    pub fn worker_with(self: &Arc<Self>, options: WorkerOptions) -> Process {
        let process = self.client();
        let Process { services, link } = process.clone();
        tokio::spawn(async move {
            // As a supervisor would, start it again until the store lets it.
            let worker = loop {
                if let Ok(worker) = Worker::register(&services.engine, options.clone()).await {
                    break worker;
                }
            };
            worker.run(&link.stop).await;
            link.life.lock().is_dead = true;
            link.world.audit.lock().note_death(link.number);
        });
        process
    }

    pub fn worker(self: &Arc<Self>) -> Process {
        self.worker_with(WorkerOptions::default())
    }

    pub fn workers(self: &Arc<Self>, count: usize, slots: usize) -> Vec<Process> {
        let options = WorkerOptions { slots: Some(slots), ..WorkerOptions::default() };
        (0..count).map(|_| self.worker_with(options.clone())).collect()
    }

    pub fn take_store_down(&self, duration: Duration) {
        let until = self.now() + duration;
        self.faults.lock().store_down_until = until;
        self.audit.lock().note_store_outage(until);
    }

    /// Submits from a client of its own, in a run where nothing keeps it from succeeding.
    pub async fn submit(self: &Arc<Self>, submission: Submission) -> JobId {
        self.client().submit(&submission).await.unwrap()
    }

    pub async fn set_policy(self: &Arc<Self>, tenant: &str, policy: Policy) {
        self.audit.lock().policies.insert(tenant.to_owned(), policy.clone());
        self.client()
            .services
            .tenants
            .change_policy(tenant, |old| *old = policy.clone())
            .await
            .unwrap();
    }

    /// The code of what the job says that it waits for.
    pub async fn waiting_on(self: &Arc<Self>, id: JobId) -> String {
        let job = self.client().services.engine.jobs.get(Scope::Everyone, id).await.unwrap();
        job.waiting_on.map(|reason| reason.code).unwrap_or_default()
    }

    pub async fn retry(self: &Arc<Self>, id: JobId) {
        let services = self.client().services;
        services.engine.jobs.retry(Scope::Everyone, id, &RetryRequest::default()).await.unwrap();
    }

    /// Returns how many letters there were.
    pub async fn dead_letters(self: &Arc<Self>, action: DeadLetterAction) -> usize {
        self.client()
            .services
            .dead_letters
            .apply(&DeadLetterFilter::default(), action)
            .await
            .unwrap()
            .count
    }
}

fn upstream(link: &Arc<Link>, name: &str) -> Arc<Upstream> {
    let connection: Arc<dyn Provider> = match name {
        BATCHER => Arc::new(Batcher(link.clone())),
        AGENT => Arc::new(Agent(link.clone())),
        _ => Arc::new(Connection { link: link.clone(), is_main: name == MAIN }),
    };
    let mut upstream = Upstream::new(name, move || Ok(connection.clone()));
    upstream.prices.insert(MODEL.into(), if name == OTHER { OTHER_PRICE } else { PRICE });
    if name == POOL {
        upstream.pool = vec![MAIN.into(), OTHER.into()];
    }
    if name == MAIN {
        upstream.rates = link.world.config.rates;
        upstream.max_concurrency = link.world.config.max_concurrency;
    }
    Arc::new(upstream)
}

impl Process {
    pub async fn submit(&self, submission: &Submission) -> Result<JobId> {
        let Submission { tenant, rows, request, repeat } = submission.clone();
        let order = self.services.engine.submitter.check(tenant, request, repeat).await?;
        let rows = rows.iter().map(|text| serde_json::json!({ "text": text })).collect();
        let input = order.prepare([items("rows", rows)])?;
        Ok(self.services.engine.submitter.submit(&order, input).await?.job.job_id)
    }

    pub fn crash(&self) {
        self.link.crash();
    }

    /// `None` if the process crashes first.
    pub async fn until_crash<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.link.stop.run_until_cancelled(work).await
    }

    pub fn crash_at_step(&self, step: u64) {
        self.link.life.lock().steps_left = Some(step);
    }

    pub fn freeze(&self, duration: Duration) {
        let world = &self.link.world;
        let mut life = self.link.life.lock();
        life.frozen_until = life.frozen_until.max(world.now() + duration);
        world.traffic.lock().freezes += 1;
        world.audit.lock().note_freeze(self.link.number, life.frozen_until);
    }

    /// As SIGTERM does.
    pub fn stop(&self) {
        self.link.stop.cancel();
    }

    pub fn is_dead(&self) -> bool {
        self.link.life.lock().is_dead
    }
}
