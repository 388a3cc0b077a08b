//! The state of the whole system, read at a cost that does not grow with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{Job, Outage, Resource};
use crate::engine::{Activity, Error, JobCache, JobData, Result, Setup, Shared};
use crate::ports::{Clock, DEAD_LETTER_QUEUE, Depth};
use crate::records::{MessageQueue, Records, keys, retrying};

/// A model counts as in use if it was called lately, or if one of this many newest jobs has it.
const RECENT_JOBS: usize = 50;

const BACKLOG_JOBS_MAX: usize = 2000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Overview {
    /// The dead-letter queue comes last.
    pub queues: Vec<QueueDepth>,
    /// False if over 2,000 jobs have a backlog. Only the newest of them are then counted.
    pub is_backlog_complete: bool,
    /// Of the models in use.
    pub quotas: Vec<QuotaView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct QueueDepth {
    pub name: String,
    /// The rows that active jobs have yet to put in the queue.
    pub backlog: u64,
    /// In the queue, and free for a worker to take.
    pub ready: u64,
    /// Being worked on, or delayed.
    pub hidden: u64,
}

/// The limits are those configured or stated by the provider; null if there is none.
#[derive(Debug, Serialize, ToSchema)]
pub struct QuotaView {
    pub provider: String,
    pub model: String,
    pub rpm: Option<u64>,
    pub tpm: Option<u64>,
    pub is_down: bool,
}

/// Reports on the back end as a whole.
pub struct Monitor {
    records: Records,
    clock: Clock,
    messages: MessageQueue,
    setup: Arc<Setup>,
    data: Arc<JobData>,
    jobs: Arc<JobCache>,
}

impl Monitor {
    pub fn new(shared: &Shared, jobs: &Arc<JobCache>) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            messages: shared.messages.clone(),
            setup: shared.setup.clone(),
            data: shared.job_data.clone(),
            jobs: jobs.clone(),
        }
    }

    /// Fails if the store cannot be read.
    pub(crate) async fn check_health(&self) -> Result<()> {
        self.records.list(&keys::api_keys(), "", 1).await?;
        Ok(())
    }

    pub async fn overview(&self, activity: Activity) -> Result<Overview> {
        let (mut queues, (busy, is_backlog_complete)) =
            futures::try_join!(self.queue_depths(), self.jobs_with_backlog())?;
        for job in &busy {
            if let Some(queue) = queues.iter_mut().find(|queue| queue.name == job.options.queue) {
                queue.backlog += u64::from(job.backlog());
            }
        }
        let quotas = self.quotas_in_use(&busy, activity).await?;
        Ok(Overview { queues, is_backlog_complete, quotas })
    }

    /// With no backlogs, which take longer to read.
    pub(crate) async fn queue_depths(&self) -> Result<Vec<QueueDepth>> {
        let mut depths = Vec::new();
        for name in self.setup.queues.iter().map(String::as_str).chain([DEAD_LETTER_QUEUE]) {
            depths.push(async move {
                let Depth { ready, hidden } = retrying(|| self.messages.queue.depth(name)).await?;
                Ok(QueueDepth { name: name.to_owned(), backlog: 0, ready, hidden })
            });
        }
        try_join_all(depths).await
    }

    /// The newest jobs that have a backlog, and whether those are all.
    async fn jobs_with_backlog(&self) -> Result<(Vec<Job>, bool)> {
        let listed = self.records.list(&keys::jobs_with_backlog(), "", BACKLOG_JOBS_MAX).await?;
        let addresses = listed.iter().map(|(_, job)| keys::job(job.id)).collect();
        let jobs = self.records.readable_values(addresses).await?.into_iter().flatten().collect();
        Ok((jobs, listed.len() < BACKLOG_JOBS_MAX))
    }

    /// Each provider and model that the job may call.
    async fn models_of(&self, job: &Job) -> Result<Vec<(String, String)>> {
        let options = &job.options;
        if !options.priced_models.is_empty() {
            let several = options.priced_models.iter();
            return Ok(several.map(|it| (it.provider.clone(), it.model.clone())).collect());
        }
        let provider = match (&options.moved_to, self.data.spec(job).await) {
            (Some(provider), _) => provider.clone(),
            (None, Ok(compiled)) => compiled.spec.provider.clone(),
            (None, Err(error)) => return Error::unless_gone(error).map(|()| Vec::new()),
        };
        let own = (!options.is_batch_file()).then_some(&options.model);
        let models = options.batch_file_models.keys().chain(own);
        Ok(models.map(|model| (provider.clone(), model.clone())).collect())
    }

    async fn quotas_in_use(&self, busy: &[Job], activity: Activity) -> Result<Vec<QuotaView>> {
        let called = activity.models.into_iter().map(|it| ((it.provider, it.model), false));
        // Whether an active job needs the model.
        let mut models: BTreeMap<_, _> = called.collect();
        let recent = self.jobs.list_jobs(&keys::listings(None), "", RECENT_JOBS).await?;
        for job in recent.iter().chain(busy.iter().take(RECENT_JOBS)) {
            for model in self.models_of(job).await? {
                *models.entry(model).or_default() |= job.is_active();
            }
        }
        let mut quotas = Vec::new();
        for ((provider, model), is_needed) in models {
            let Ok(upstream) = self.setup.upstream(&provider) else { continue };
            let address = keys::quota(upstream.quota_of(&model));
            let quota = self.records.value(&address).await?.unwrap_or_default();
            let limit = |resource| quota.limit(resource, upstream.rates);
            // Once no job calls the model, nothing would notice that its outage is over.
            let is_current = |outage: &Outage| is_needed || self.clock.now() < outage.next_probe;
            quotas.push(QuotaView {
                provider,
                model,
                rpm: limit(Resource::Requests),
                tpm: limit(Resource::Tokens).or(limit(Resource::InputTokens)),
                is_down: quota.outage.as_ref().is_some_and(is_current),
            });
        }
        Ok(quotas)
    }
}
