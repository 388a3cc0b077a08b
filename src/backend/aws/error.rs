//! Turns the SDK's errors into sentences, and decides which are worth repeating.

use std::error::Error;
use std::{fmt, iter};

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sqs::config::http::HttpResponse;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};

use crate::domain::{QUEUES, root_cause};
use crate::ports::{DEAD_LETTER_QUEUE, PortError};

/// Errors that are worth a retry, though they come with a 4xx status or inside a 200.
const TRANSIENT: &[&str] = &[
    "InternalError",
    "KmsThrottled",
    "LimitExceededException",
    "OperationAborted",
    "OverLimit",
    "ProvisionedThroughputExceeded",
    "ProvisionedThroughputExceededException",
    "QueueDeletedRecently",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
    "ThrottlingError",
    "ThrottlingException",
    "TransactionConflict",
    "TransactionConflictException",
    "TransactionInProgressException",
];

const MISSING: &[&str] =
    &["NoSuchBucket", "NonExistentQueue", "QueueDoesNotExist", "ResourceNotFoundException"];

const DENIED: &[&str] = &["AccessDenied", "AccessDeniedException", "KmsAccessDenied"];

const BAD_CREDENTIALS: &[&str] = &[
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];

/// SQS prefixes some codes with its own name.
pub fn is_one_of(code: &str, codes: &[&str]) -> bool {
    codes.contains(&code.trim_start_matches("AWS.SimpleQueueService."))
}

pub fn is_transient(code: &str) -> bool {
    is_one_of(code, TRANSIENT)
}

/// What a request was about.
#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Table(&'a str),
    Bucket(&'a str),
    /// By their path.
    Parameters(&'a str),
    /// By its name in SQS, and its name in the port.
    Queue(&'a str, &'a str),
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(name) => write!(f, "the DynamoDB table {name}"),
            Self::Bucket(name) => write!(f, "the S3 bucket {name}"),
            Self::Parameters(path) => write!(f, "the SSM path {path}"),
            Self::Queue(name, _) => write!(f, "the SQS queue {name}"),
        }
    }
}

impl Resource<'_> {
    /// A request failed, after the SDK's own retries.
    pub fn failed<E>(self, error: SdkError<E, HttpResponse>) -> PortError
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let mut causes = iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let root_cause = root_cause(&error);
        match &error {
            SdkError::ServiceError(answer) => {
                let status = answer.raw().status();
                let code = error.code().map_or_else(|| format!("status {status}"), str::to_owned);
                if status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
                    return self.unavailable(code);
                }
                self.refused(&code, error.message())
            }
            SdkError::ConstructionFailure(_) => self.unaddressable(root_cause),
            _ if causes.any(lacks_credentials) => PortError::Unusable(format!(
                "there are no usable AWS credentials for {self}; set AWS_PROFILE, or \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or sign in again ({root_cause})"
            )),
            _ => self.unavailable(root_cause),
        }
    }

    /// The service refused a request, or one entry of a batch.
    pub fn refused(self, code: &str, message: Option<&str>) -> PortError {
        let reason = message.map_or_else(|| code.to_owned(), |text| format!("{code}: {text}"));
        if is_transient(code) {
            return self.unavailable(reason);
        }
        PortError::Unusable(if is_one_of(code, MISSING) {
            format!("{self} does not exist; {}", self.how_to_create())
        } else if is_one_of(code, DENIED) {
            format!(
                "access to {self} is denied ({reason}); allow it in the IAM policy of these \
                 credentials, or run `promptmill init` if their account has no such stack"
            )
        } else if is_one_of(code, BAD_CREDENTIALS) {
            // Without the message, which can quote the request's session token.
            format!("AWS rejected the credentials ({code}); renew them, and check the clock")
        } else {
            format!(
                "AWS refused a request to {self} ({reason}); `promptmill doctor` checks the stack"
            )
        })
    }

    pub fn unavailable(self, cause: impl fmt::Display) -> PortError {
        PortError::Unavailable(format!("{self} is unavailable ({cause}); try again shortly"))
    }

    /// The SDK would not build a request.
    pub fn unaddressable(self, cause: impl fmt::Display) -> PortError {
        PortError::Unusable(format!(
            "cannot make a request to {self} ({cause}); check AWS_REGION and AWS_ENDPOINT_URL"
        ))
    }

    fn how_to_create(self) -> &'static str {
        match self {
            Self::Queue(_, name) if name != DEAD_LETTER_QUEUE && !QUEUES.contains(&name) => {
                "run `promptmill init` with it in the settings, or use high, default or low"
            }
            _ => "run `promptmill init`, or check PROMPTMILL_STACK and AWS_REGION",
        }
    }
}

/// A provider that is there but failed, such as a busy metadata service, may work next time.
fn lacks_credentials(cause: &(dyn Error + 'static)) -> bool {
    cause.downcast_ref::<CredentialsError>().is_some_and(|error| {
        !matches!(error, CredentialsError::ProviderTimedOut(_) | CredentialsError::ProviderError(_))
    })
}
