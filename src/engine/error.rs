use crate::domain::Rejected;
use crate::input::InputError;
use crate::ports::PortError;

/// Each message gives the cause, then the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[deny(missing_docs)]
pub enum Error {
    /// The request is at fault, and nothing was stored or called.
    #[error("{0}")]
    Invalid(String),
    /// The tenant may not use that model or queue.
    #[error("{0}")]
    Forbidden(String),
    /// There is no such job.
    #[error("no such job; it may have been deleted, or have expired")]
    NotFound,
    /// There is no such upload.
    #[error("no such upload; it may have been deleted, or have expired")]
    NoSuchUpload,
    /// The input is past a limit of size.
    #[error("{0}")]
    TooLarge(String),
    /// The request does not fit the job as it is now.
    #[error("{0}")]
    Conflict(String),
    /// The user has too many unfinished jobs.
    #[error("{0}")]
    TooMany(String),
    /// The back end has failed.
    #[error(transparent)]
    Storage(#[from] PortError),
}

/// The result of a call to the queue.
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
    pub(crate) fn unreadable_input(cause: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("reading the input failed: {cause}"))
    }

    pub(super) fn bad_page_cursor() -> Self {
        Self::Invalid("`after` is not a cursor; pass the `next` of the page before".into())
    }

    /// Adds the name of a flow's step to an error in the request.
    pub(super) fn in_step(self, step: &str) -> Self {
        match self {
            Self::Invalid(fault) => Self::Invalid(format!("step `{step:.80}`: {fault}")),
            Self::Forbidden(fault) => Self::Forbidden(format!("step `{step:.80}`: {fault}")),
            other => other,
        }
    }

    /// Treats [`Error::NotFound`] as success, for work that a deleted job no longer needs.
    pub(crate) fn unless_gone(self) -> Result<()> {
        if matches!(self, Self::NotFound) { Ok(()) } else { Err(self) }
    }
}
