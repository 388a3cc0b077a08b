//! Finds, opens and creates the back end that the settings name.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Backend, Settings, variable};
#[cfg(feature = "aws")]
use crate::backend::aws::Stack;
use crate::backend::embedded;
use crate::ports::{PortError, PortResult, Ports, Presigner};

/// An open back end.
pub struct Storage {
    pub ports: Ports,
    /// Present if clients can upload straight to storage.
    pub presigner: Option<Arc<dyn Presigner>>,
}

#[doc(hidden)]
impl Settings {
    pub async fn ports(&self) -> PortResult<Ports> {
        Ok(self.storage().await?.ports)
    }

    pub async fn storage(&self) -> PortResult<Storage> {
        match self.backend {
            Backend::Embedded => {
                Ok(Storage { ports: embedded::open(&self.data_dir()?)?, presigner: None })
            }
            #[cfg(feature = "aws")]
            Backend::Aws => {
                let stack = Stack::from_env(&self.stack).await?;
                Ok(Storage { ports: stack.ports(), presigner: Some(Arc::new(stack)) })
            }
            #[cfg(not(feature = "aws"))]
            Backend::Aws => Err(PortError::Unusable(
                "this build has no AWS back end; build promptmill with its default features".into(),
            )),
        }
    }

    /// Whether `scripts/deploy` has made the stack. Also false if this role may not read its SSM
    /// parameters.
    pub(crate) async fn is_deployed(&self) -> bool {
        match self.backend {
            #[cfg(feature = "aws")]
            Backend::Aws => {
                let Ok(stack) = Stack::from_env(&self.stack).await else { return false };
                matches!(stack.parameter("PROMPTMILL_LAMBDA_WORKERS").await, Ok(Some(_)))
            }
            _ => false,
        }
    }

    /// Creates whatever the back end lacks.
    pub(crate) async fn provision(&self) -> PortResult<()> {
        match self.backend {
            #[cfg(feature = "aws")]
            Backend::Aws => {
                let stack = Stack::from_env(&self.stack).await?;
                stack.create().await?;
                stack
                    .create_queues(&self.queues.iter().map(String::as_str).collect::<Vec<_>>())
                    .await
            }
            _ => self.storage().await.map(drop),
        }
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
        let default = || {
            let named = variable("XDG_DATA_HOME").map(PathBuf::from);
            let usual = || Some(std::env::home_dir()?.join(".local/share"));
            Some(named.filter(|folder| folder.is_absolute()).or_else(usual)?.join("promptmill"))
        };
        self.data_dir.clone().or_else(default).ok_or_else(|| {
            PortError::Unusable("this user has no data folder; set PROMPTMILL_DATA_DIR".into())
        })
    }
}
