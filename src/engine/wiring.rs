//! Builds the engine's parts and hands each the others that it uses.

use std::sync::Arc;

use super::activity::ActivityLog;
use super::control::Jobs;
use super::delivery::Results;
use super::hooks::{Hooks, Observer};
use super::job_cache::JobCache;
use super::limiter::Limiter;
use super::liveness::Liveness;
use super::maintenance::{Cleaner, Sweeper};
use super::planner::Planner;
use super::policy::Policies;
use super::reconciler::Reconciler;
use super::scheduler::{Accounts, Scheduler};
use super::shared::Shared;
use super::submit::Submitter;

/// One process's access to the jobs. It holds no state that a crash could lose.
pub struct Engine {
    pub shared: Shared,
    pub submitter: Arc<Submitter>,
    pub jobs: Arc<Jobs>,
    pub results: Arc<Results>,
    pub sweeper: Arc<Sweeper>,
    pub policies: Arc<Policies>,
    pub accounts: Arc<Accounts>,
    pub job_cache: Arc<JobCache>,
    pub(crate) activity: ActivityLog,
    pub(super) cleaner: Arc<Cleaner>,
    pub(super) limiter: Arc<Limiter>,
    pub(super) liveness: Arc<Liveness>,
    pub(super) observer: Arc<dyn Observer>,
    pub(super) planner: Arc<Planner>,
    pub(super) reconciler: Arc<Reconciler>,
    pub(super) scheduler: Arc<Scheduler>,
}

impl Engine {
    pub fn new(shared: Shared, hooks: &Hooks) -> Self {
        let Shared { records, clock, random, .. } = &shared;
        let job_cache = Arc::new(JobCache::new(&shared));
        let liveness = Arc::new(Liveness::new(records.clone(), *clock, random));
        let policies = Arc::new(Policies::new(records.clone(), *clock));
        let limiter = Arc::new(Limiter::new(&shared, &liveness, &policies));
        let accounts = Arc::new(Accounts::new(&shared, &policies));
        let scheduler = Arc::new(Scheduler::new(&shared, hooks, &job_cache, &accounts, &liveness));
        let reconciler = Arc::new(Reconciler::new(&shared, &job_cache, &liveness));
        let submitter =
            Arc::new(Submitter::new(&shared, hooks, &job_cache, &scheduler, &policies, &liveness));
        let planner = Arc::new(Planner::new(&shared, &scheduler, &submitter, &liveness));
        let results = Arc::new(Results::new(&shared, &job_cache));
        let cleaner = Arc::new(Cleaner::new(&shared, &job_cache, &accounts));
        let sweeper = Arc::new(Sweeper::new(
            &shared,
            hooks,
            &job_cache,
            &scheduler,
            &reconciler,
            &cleaner,
            &liveness,
        ));
        let jobs = Arc::new(Jobs::new(
            &shared, &job_cache, &scheduler, &results, &sweeper, &cleaner, &policies,
        ));
        let observer = hooks.observer.clone();
        Self {
            activity: ActivityLog::new(&shared),
            shared,
            submitter,
            jobs,
            results,
            sweeper,
            policies,
            accounts,
            job_cache,
            cleaner,
            limiter,
            liveness,
            observer,
            planner,
            reconciler,
            scheduler,
        }
    }

    /// Writes out the events and quota changes that this process still holds. Call it before
    /// exiting. Without it nothing is lost, but some messages are sent twice.
    pub(crate) async fn flush(&self) {
        let background = &self.shared.background;
        background.close();
        futures::join!(
            self.scheduler.flush(),
            self.limiter.flush(),
            self.activity.flush(),
            background.wait()
        );
    }
}
