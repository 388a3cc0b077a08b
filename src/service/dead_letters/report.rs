//! Choosing dead letters, and reporting on those chosen.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{Failure, Job, JobId, Timestamp};

pub(super) const LETTERS_SHOWN_MAX: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeadLetterFilter {
    #[schema(value_type = Option<String>)]
    #[param(value_type = Option<String>)]
    pub job: Option<JobId>,
    pub code: Option<String>,
    pub tenant: Option<String>,
    /// Only chunks that failed at or after this time.
    pub since: Option<jiff::Timestamp>,
    /// Only chunks that failed at or before this time.
    pub until: Option<jiff::Timestamp>,
    pub limit: Option<usize>,
    /// Report what would be done, and do nothing.
    #[param(required = false)]
    pub dry_run: bool,
}

impl DeadLetterFilter {
    pub(super) fn matches(&self, letter: &DeadLetterView) -> bool {
        (self.job.is_none() || self.job == letter.job_id)
            && (self.tenant.is_none() || self.tenant == letter.tenant)
            && self.code.as_ref().is_none_or(|code| *code == letter.error.code)
            && self.since <= letter.failed_at
            && (self.until.is_none() || letter.failed_at <= self.until)
    }
}

/// A message that could not be read has only an `error`, which quotes it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetterView {
    #[schema(value_type = Option<String>)]
    pub job_id: Option<JobId>,
    pub index: Option<u32>,
    pub tenant: Option<String>,
    pub queue: Option<String>,
    pub error: Failure,
    pub failed_at: Option<jiff::Timestamp>,
}

impl DeadLetterView {
    pub(super) fn about(error: Failure) -> Self {
        Self { job_id: None, index: None, tenant: None, queue: None, error, failed_at: None }
    }

    pub(super) fn of(job: &Job, error: Failure) -> Self {
        let (tenant, queue) = (Some(job.origin.tenant.clone()), Some(job.options.queue.clone()));
        Self { job_id: Some(job.id), tenant, queue, ..Self::about(error) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetterGroup {
    pub code: String,
    pub tenant: Option<String>,
    pub age: String,
    pub count: usize,
    /// One of the group's messages.
    pub example: String,
    /// When its first letter failed. As a filter, this and `until` choose just this group's letters.
    pub since: Option<jiff::Timestamp>,
    /// When its last letter failed.
    pub until: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct DeadLetterReport {
    pub count: usize,
    /// By cause, tenant and age.
    pub groups: Vec<DeadLetterGroup>,
    /// The first hundred.
    pub letters: Vec<DeadLetterView>,
    /// False if the limit, or the time that one call may take, left letters unread.
    pub complete: bool,
}

impl DeadLetterReport {
    pub(super) fn add(&mut self, letter: DeadLetterView, now: Timestamp) {
        let Failure { code, message: example, .. } = letter.error.clone();
        let (tenant, age) = (letter.tenant.clone(), age(&letter, now).to_owned());
        let (since, until) = (letter.failed_at, letter.failed_at);
        self.add_group(DeadLetterGroup { code, tenant, age, count: 1, example, since, until });
        if self.letters.len() < LETTERS_SHOWN_MAX {
            self.letters.push(letter);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.groups.into_iter().for_each(|group| self.add_group(group));
        self.letters.extend(other.letters);
        self.letters.truncate(LETTERS_SHOWN_MAX);
    }

    fn add_group(&mut self, new: DeadLetterGroup) {
        self.count += new.count;
        let is_same = |group: &&mut DeadLetterGroup| {
            (&group.code, &group.tenant, &group.age) == (&new.code, &new.tenant, &new.age)
        };
        match self.groups.iter_mut().find(is_same) {
            Some(group) => {
                group.count += new.count;
                group.since = group.since.min(new.since);
                group.until = group.until.max(new.until);
            }
            None => self.groups.push(new),
        }
    }
}

pub(super) fn age(letter: &DeadLetterView, now: Timestamp) -> &'static str {
    match letter.failed_at.map(|at| now.since(at.into()).as_secs()) {
        Some(..3600) => "under an hour",
        Some(..86_400) => "under a day",
        Some(_) => "over a day",
        None => "unknown",
    }
}
