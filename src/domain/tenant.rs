//! What a tenant may do.

use serde::{Deserialize, Serialize};

use super::{JobId, Money, Rates, Timestamp};

pub const DEFAULT_TENANT: &str = "default";

/// A tenant's limits. `None` means no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub rates: Rates,
    pub jobs_per_user: Option<u32>,
    /// For all that the tenant has ever spent, unless it is monthly.
    pub budget: Option<Money>,
    pub models: Option<Vec<String>>,
    pub queues: Option<Vec<String>>,
    /// Tools and MCP servers. On a server with keys, `None` grants none.
    #[serde(default)]
    pub tools: Option<Vec<String>>,
    /// The budget is for each calendar month, in UTC.
    #[serde(default)]
    pub is_budget_monthly: bool,
    #[serde(default)]
    pub providers: Option<Vec<String>>,
}

impl Policy {
    /// The grant of an MCP server covers each of its tools.
    pub fn check_tool(&self, name: &str) -> Result<(), String> {
        let server = name.split_once('.').map_or(name, |(server, _)| server);
        match &self.tools {
            Some(granted) if !granted.iter().any(|it| it == name || it == server) => Err(format!(
                "this tenant may not use the tool `{name:.80}`; an operator can grant it with `promptmill tenants set`"
            )),
            _ => Ok(()),
        }
    }
}

/// One user's unfinished jobs, oldest first. Only the first few may run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UserQueue {
    pub tenant: String,
    pub jobs: Vec<JobId>,
    /// Set when a job leaves the queue, and cleared once the jobs behind it have been admitted.
    pub moved_at: Option<Timestamp>,
}

impl UserQueue {
    pub(crate) const JOBS_MAX: usize = 5_000;

    /// A job that is not in the queue counts as joining its end.
    pub(crate) fn ahead_of(&self, job: JobId) -> usize {
        self.jobs.iter().position(|other| *other == job).unwrap_or(self.jobs.len())
    }
}
