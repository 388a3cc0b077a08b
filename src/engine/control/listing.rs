//! Lists of jobs, newest first.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Jobs;
use crate::domain::{Job, JobId};
use crate::engine::error::{Error, Result};
use crate::engine::job_cache::Scope;
use crate::engine::view::{JobState, JobView};
use crate::records::keys;

const PAGE: usize = 50;
const PAGE_MAX: usize = 1000;

/// A page ends about here even if a filter has left it short, so that no request reads every job.
const LISTINGS_READ_MAX: usize = 5000;

/// No tenant has a longer name, and a store may refuse a very long key.
const TENANT_BYTES_MAX: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    pub state: Option<JobState>,
    pub user_id: Option<String>,
    /// For admins. Any other key sees only its own tenant's jobs.
    pub tenant: Option<String>,
    /// A part of the job's name or id, in any case.
    pub search: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// 50 by default, and at most 1,000.
    pub limit: Option<usize>,
}

impl JobFilter {
    fn matches(&self, job: &Job) -> bool {
        let is_found = |search: &String| {
            let (search, name) = (search.to_lowercase(), job.origin.name.as_deref().unwrap_or(""));
            name.to_lowercase().contains(&search) || job.id.to_string().contains(&search)
        };
        self.state.is_none_or(|state| state == JobState::of(job))
            && (self.user_id.is_none() || self.user_id == job.origin.user_id)
            && self.tenant.as_ref().is_none_or(|tenant| *tenant == job.origin.tenant)
            && self.search.as_ref().is_none_or(is_found)
    }
}

/// Newest first. A filtered page may be short and still have a `next`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobList {
    pub jobs: Vec<JobView>,
    pub next: Option<String>,
}

impl Jobs {
    pub async fn list(&self, scope: Scope<'_>, filter: &JobFilter) -> Result<JobList> {
        let limit = filter.limit.unwrap_or(PAGE).clamp(1, PAGE_MAX);
        let mut after = filter.after.clone().unwrap_or_default();
        if !(after.is_empty() || keys::is_listing_place(&after)) {
            return Err(Error::bad_page_cursor());
        }
        let matches = |job: &Job| scope.can_see(job) && filter.matches(job);
        // A whole id needs no search, however old its job is.
        if let Some(id) = filter.search.as_ref().and_then(|search| search.parse::<JobId>().ok()) {
            let job = self.records.value(&keys::job(id)).await?.filter(matches);
            let jobs = job.iter().map(|job| self.results.view(job)).collect();
            return Ok(JobList { jobs, next: None });
        }
        let tenant = scope.tenant().or(filter.tenant.as_deref());
        if tenant.is_some_and(|tenant| tenant.len() > TENANT_BYTES_MAX) {
            return Ok(JobList { jobs: Vec::new(), next: None });
        }
        let (partition, mut jobs, mut read) = (keys::listings(tenant), Vec::new(), 0);
        while read < LISTINGS_READ_MAX {
            // Batches grow, so that a filter with few matches takes few round trips.
            let batch = (limit.max(PAGE) + 1).max(read.min(PAGE_MAX));
            read += batch;
            let mut listed = self.records.list(&partition, &after, batch).await?;
            let end = listed.get(batch - 1).map(|(place, _)| place.clone());
            listed.retain(|(_, listing)| {
                filter.user_id.is_none() || filter.user_id == listing.user_id
            });
            let found = self.cache.jobs_of(&listed).await?;
            for ((place, _), job) in listed.into_iter().zip(found) {
                let Some(job) = job.filter(matches) else { continue };
                if jobs.len() == limit {
                    return Ok(JobList { jobs, next: Some(after) });
                }
                jobs.push(self.results.view(&job));
                after = place;
            }
            let Some(end) = end else { return Ok(JobList { jobs, next: None }) };
            after = end;
        }
        Ok(JobList { jobs, next: Some(after) })
    }
}
