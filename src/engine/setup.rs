//! The engine's settings: its providers, its queues, and its timing for each back end.

use std::sync::Arc;
use std::time::Duration;

use super::error::{Error, Result};
use super::upstream::{Upstream, Upstreams};
use crate::ports::Random;
use crate::records::backoff;
use crate::tools::Toolbox;

/// Intervals and timeouts that suit a back end.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// How soon other processes' changes to a job are noticed.
    pub poll: Duration,
    pub sweep_interval: Duration,
    /// How long a process has to send the messages that it issued, and to confirm that.
    pub send_timeout: Duration,
    /// The least time between two writes to a record that a fleet contends for.
    pub write_interval: Duration,
    /// How long settled chunks may wait for others, to share an advance.
    pub report_linger: Duration,
    /// How long finished messages are collected, so that they are deleted in full batches.
    pub delete_linger: Duration,
    /// How long a receive must wait before an empty result means that the queue is empty.
    pub empty_receive_wait: Duration,
    /// How often a worker stores its counts of recent calls.
    pub activity_interval: Duration,
    /// Whether queues need no setup, so that a `run` can have one to itself.
    pub has_private_queues: bool,
}

impl Tuning {
    /// For a store on this machine, whose calls cost next to nothing.
    pub const LOCAL: Self = Self {
        poll: Duration::from_millis(50),
        sweep_interval: Duration::from_millis(200),
        send_timeout: Duration::from_millis(600),
        write_interval: Duration::ZERO,
        report_linger: Duration::ZERO,
        delete_linger: Duration::ZERO,
        empty_receive_wait: Duration::ZERO,
        activity_interval: Duration::from_secs(1),
        has_private_queues: true,
    };

    /// For services that bill and throttle each request.
    pub const REMOTE: Self = Self {
        poll: Duration::from_millis(400),
        sweep_interval: Duration::from_secs(3),
        send_timeout: Duration::from_secs(10),
        write_interval: Duration::from_millis(50),
        report_linger: Duration::from_secs(2),
        delete_linger: Duration::from_millis(400),
        empty_receive_wait: Duration::from_secs(1),
        activity_interval: Duration::from_secs(5),
        has_private_queues: false,
    };

    /// Waits before a conditional write is tried again. On a local store a conflict costs next to
    /// nothing, so the first retries are immediate.
    pub(crate) async fn back_off(&self, conflicts: u32, random: &Random) {
        let most = match self.write_interval {
            Duration::ZERO if conflicts < 20 => return,
            Duration::ZERO => backoff(0),
            _ => backoff(conflicts + 1),
        };
        tokio::time::sleep(most.mul_f64(random.fraction())).await;
    }
}

/// The operator's configuration.
#[derive(Clone)]
pub struct Setup {
    pub upstreams: Upstreams,
    pub tools: Arc<Toolbox>,
    pub default_provider: String,
    pub default_model: Option<String>,
    pub queues: Vec<String>,
    pub retention: Duration,

    pub tuning: Tuning,
}

impl Setup {
    pub(crate) fn check_queue(&self, queue: &str) -> Result<()> {
        if self.queues.iter().any(|known| known == queue) {
            return Ok(());
        }
        let known = self.queues.join(", ");
        Err(Error::Invalid(format!(
            "unknown queue `{queue}`; use one of {known}, or add it to promptmill.toml"
        )))
    }

    pub fn upstream(&self, provider: &str) -> Result<&Arc<Upstream>> {
        self.upstreams.get(provider).ok_or_else(|| {
            let known = self.upstreams.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            Error::Invalid(format!(
                "unknown provider `{provider}`; use one of {known}, or add it to promptmill.toml"
            ))
        })
    }
}
