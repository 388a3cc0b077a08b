//! Every way in which a call goes wrong, and what should happen next.

use std::time::Duration;

use super::report::Report;
pub(super) use crate::domain::root_cause;
use crate::domain::{Failure, Outcome, code};

pub enum Fault {
    /// Nothing was sent.
    Unreachable { cause: String },
    /// The provider said what is wrong.
    Reported(Report),
    /// We saw for ourselves what is wrong.
    Judged { action: Action, code: &'static str, message: String },
}

impl Fault {
    /// The request was sent, but no whole and readable reply came.
    pub fn broken(code: &'static str, message: impl Into<String>) -> Self {
        Self::Judged { action: Action::Retry { maybe_billed: true }, code, message: message.into() }
    }

    /// Sending the same again would end the same way.
    pub fn hopeless(code: &'static str, message: impl Into<String>) -> Self {
        Self::Judged { action: Action::Fail, code, message: message.into() }
    }

    pub fn unreadable(error: &serde_json::Error, body: &[u8]) -> Self {
        let message = match body.trim_ascii() {
            [] => "the reply was empty".to_owned(),
            [b'<', ..] => "the reply was a web page; check the base URL".to_owned(),
            _ => format!("the reply was not the expected JSON: {error}"),
        };
        Self::broken(code::BAD_RESPONSE, message)
    }

    /// `place` is the base URL; `failure` builds a [`Failure`] from a code and a raw message.
    pub fn classify(
        self,
        place: &str,
        retry_after: Option<Duration>,
        failure: impl Fn(&str, String) -> Failure,
    ) -> Outcome {
        let (action, code, message) = match self {
            Self::Unreachable { cause } => {
                let message =
                    format!("cannot reach {place}: {cause}; check the URL and the server");
                (Action::Retry { maybe_billed: false }, code::CONNECTION, message)
            }
            Self::Judged { action, code, message } => (action, code, message),
            Self::Reported(report) => {
                let (action, code) = report.verdict(retry_after.is_some());
                (action, code, report.describe(code, place))
            }
        };
        let failure = failure(code, message);
        match action {
            Action::Slow => Outcome::Throttled { failure, retry_after },
            Action::Retry { maybe_billed } => {
                Outcome::Transient { failure, retry_after, maybe_billed }
            }
            Action::Pause => Outcome::Blocked(failure),
            Action::Fail => Outcome::Permanent { failure, text: None, usage: None },
        }
    }
}

/// What should happen next.
pub enum Action {
    Slow,
    Retry { maybe_billed: bool },
    Pause,
    Fail,
}
