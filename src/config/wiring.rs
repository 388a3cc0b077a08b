//! From settings to a running engine.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Backend, Settings};
use crate::backend::embedded;
use crate::domain::QUEUES;
use crate::engine::{Engine, Setup, Tuning};
use crate::ports::{Clock, Dice, PortError, PortResult, Ports};

impl Settings {
    pub async fn open(&self) -> PortResult<Arc<Engine>> {
        Ok(self.engine_on(&self.ports().await?))
    }

    pub fn engine_on(&self, ports: &Ports) -> Arc<Engine> {
        let setup = Setup {
            upstreams: self.upstreams(),
            default_provider: self.provider.clone(),
            default_model: self.model.clone(),
            queues: self.all_queues(),
            retention: self.retention,
            tuning: match self.backend {
                Backend::Embedded => Tuning::LOCAL,
                Backend::Aws => Tuning::REMOTE,
            },
        };
        Engine::new(ports, setup, Clock::System, Dice::default())
    }

    pub async fn ports(&self) -> PortResult<Ports> {
        match self.backend {
            Backend::Embedded => embedded::open(&self.data_dir()?),
            Backend::Aws => Err(PortError::Unusable(
                "this build has no AWS back end; build promptmill with its default features".into(),
            )),
        }
    }

    pub fn all_queues(&self) -> Vec<String> {
        let mut queues = QUEUES.map(String::from).to_vec();
        for queue in &self.queues {
            if !queues.contains(queue) {
                queues.push(queue.clone());
            }
        }
        queues
    }

    /// Which back end this is, for reports.
    pub fn location(&self) -> String {
        match self.backend {
            Backend::Embedded => {
                let file = self.data_dir().unwrap_or_default().join(embedded::FILE_NAME);
                format!("embedded ({})", file.display())
            }
            Backend::Aws => format!("aws (stack {})", self.stack),
        }
    }

    fn data_dir(&self) -> PortResult<PathBuf> {
        let default = || Some(dirs::data_dir()?.join("promptmill"));
        self.data_dir.clone().or_else(default).ok_or_else(|| {
            PortError::Unusable("this user has no data folder; set PROMPTMILL_DATA_DIR".into())
        })
    }
}
