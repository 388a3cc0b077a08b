//! What surrounds the engine: keys, tenants, uploads, webhooks, dead letters, metrics and OpenAI's
//! Files and Batches API. The engine reaches these only through its [`Hooks`].

mod auth;
mod dead_letters;
mod metrics;
mod openai_batches;
mod overview;
mod scheduled_sweep;
mod stopping;
mod tenants;
mod uploads;
mod webhooks;

use std::sync::Arc;

pub(crate) use self::auth::{Auth, Caller, KeyView, TokenRequest, TokenView};
pub use self::dead_letters::{DeadLetterAction, DeadLetterFilter};
pub(crate) use self::dead_letters::{DeadLetterGroup, DeadLetterReport};
use self::dead_letters::{DeadLetterQueue, DeadLetters};
use self::metrics::Metrics;
use self::openai_batches::OpenAiBatches;
pub(crate) use self::openai_batches::{
    BatchFileId, BatchId, BatchResult, BatchView, FileFilter, FileView, INPUT_PURPOSE, NewBatch,
};
use self::overview::Monitor;
pub(crate) use self::overview::Overview;
use self::tenants::Tenants;
pub(crate) use self::tenants::check_tenant_name;
use self::uploads::Uploads;
pub(crate) use self::uploads::{UploadView, check_upload_size};
use self::webhooks::WebhookOutbox;
use crate::engine::{CheckedRequest, Engine, Hooks, JobRequest, Repeat, Result, Setup, Shared};
use crate::webhook::Webhooks;

/// The engine with its services: all that an entry point needs.
pub struct Services {
    pub engine: Arc<Engine>,
    pub dead_letters: DeadLetters,
    pub tenants: Tenants,
    pub uploads: Arc<Uploads>,
    pub(crate) auth: Arc<Auth>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) monitor: Monitor,
    pub(crate) openai_batches: OpenAiBatches,
    pub(crate) webhooks: Arc<WebhookOutbox>,
}

impl Services {
    pub fn new(shared: Shared, webhooks: Webhooks) -> Arc<Self> {
        let auth = Arc::new(Auth::new(&shared));
        let dlq = Arc::new(DeadLetterQueue::new(&shared));
        let metrics = Arc::new(Metrics::default());
        let uploads = Arc::new(Uploads::new(&shared));
        let webhooks = Arc::new(WebhookOutbox::new(&shared, webhooks));
        let hooks = Hooks {
            observer: metrics.clone(),
            notifier: webhooks.clone(),
            uploads: uploads.clone(),
            due_handlers: vec![auth.clone(), uploads.clone(), webhooks.clone(), dlq.clone()],
        };
        let engine = Arc::new(Engine::new(shared, &hooks));
        Arc::new(Self {
            tenants: Tenants::new(&engine.accounts, &engine.policies),
            monitor: Monitor::new(&engine.shared, &engine.job_cache),
            openai_batches: OpenAiBatches::new(&engine, &uploads),
            dead_letters: DeadLetters::new(&engine, dlq),
            engine,
            auth,
            metrics,
            uploads,
            webhooks,
        })
    }

    /// Checks a request that has come over HTTP.
    pub(crate) async fn check_request(
        &self,
        caller: &Caller,
        request: JobRequest,
        repeat: Repeat,
    ) -> Result<CheckedRequest> {
        let submitter = &self.engine.submitter;
        match caller.key {
            Some(_) => submitter.check_for_key(&caller.tenant, request, repeat).await,
            None => submitter.check(&caller.tenant, request, repeat).await,
        }
    }

    pub fn setup(&self) -> &Setup {
        &self.engine.shared.setup
    }
}
