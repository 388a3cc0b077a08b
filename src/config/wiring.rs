//! From settings to a running engine.

use std::sync::Arc;

use super::{Backend, Settings, Variables, variable};
use crate::domain::QUEUES;
use crate::engine::{Setup, Shared, Tuning};
use crate::ports::{Clock, PortResult, Ports, Random};
use crate::service::Services;

#[doc(hidden)]
impl Settings {
    pub async fn open(&self) -> PortResult<Arc<Services>> {
        Ok(self.services_on(&self.ports().await?))
    }

    pub fn services_on(&self, ports: &Ports) -> Arc<Services> {
        self.services_with(ports, &variable)
    }

    pub(crate) fn services_with(&self, ports: &Ports, variables: Variables) -> Arc<Services> {
        let setup = Setup {
            upstreams: self.upstreams(variables),
            tools: Arc::new(self.toolbox(variables)),
            default_provider: self.provider.clone(),
            default_model: self.model.clone(),
            queues: self.all_queues(),
            retention: self.retention,

            tuning: match self.backend {
                Backend::Embedded => Tuning::LOCAL,
                Backend::Aws => Tuning::REMOTE,
            },
        };
        Services::new(
            Shared::new(ports, setup, Clock::System, Random::default()),
            self.webhooks(variables),
        )
    }

    pub(crate) fn all_queues(&self) -> Vec<String> {
        let mut queues = QUEUES.map(String::from).to_vec();
        for queue in &self.queues {
            if !queues.contains(queue) {
                queues.push(queue.clone());
            }
        }
        queues
    }
}
