use crate::domain::Rejected;
use crate::input::InputError;
use crate::ports::PortError;

/// Each message gives the cause, then the remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault, and nothing was stored or called.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("no such job; it may have been deleted, or have expired")]
    NotFound,
    #[error("no such upload; it may have been deleted, or have expired")]
    NoSuchUpload,
    #[error("{0}")]
    TooLarge(String),
    /// The request does not fit the job as it is now.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooMany(String),
    #[error(transparent)]
    Storage(#[from] PortError),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Rejected> for Error {
    fn from(rejected: Rejected) -> Self {
        Self::Conflict(rejected.to_string())
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl Error {
    /// For work on a job that its deletion makes needless.
    pub(super) fn unless_gone(self) -> Result<()> {
        if matches!(self, Self::NotFound) { Ok(()) } else { Err(self) }
    }
}
