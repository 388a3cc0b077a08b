//! The three SDK clients, with deadlines that the SDK does not set by itself.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, SdkConfig};
use aws_sdk_sqs::config::{RuntimeComponentsBuilder, RuntimePlugin, SharedHttpClient};
use aws_smithy_runtime::client::defaults::default_http_client_plugin_v2;
use reqwest::Url;

use crate::ports::{PortError, PortResult};

/// Short enough that a heartbeat whose request is lost can repeat it within a lease.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Clients {
    pub dynamodb: aws_sdk_dynamodb::Client,
    pub sqs: aws_sdk_sqs::Client,
    pub s3: aws_sdk_s3::Client,
    pub region: String,
    pub config: SdkConfig,
}

impl Clients {
    pub async fn load(mut loader: ConfigLoader) -> PortResult<Self> {
        if let Some(http) = default_http_client() {
            loader = loader.http_client(http);
        }
        let config = loader.timeout_config(timeouts(Duration::ZERO)).load().await;
        let region = config.region().map(ToString::to_string).ok_or_else(|| {
            PortError::Unusable("no AWS region is configured; set AWS_REGION".to_owned())
        })?;
        // The loader passes over a malformed variable, which each client then picks up anyway.
        let variable = std::env::var("AWS_ENDPOINT_URL").ok();
        config.endpoint_url().or(variable.as_deref()).map(check_endpoint).transpose()?;
        // An emulator has no host name for each bucket.
        let s3 = aws_sdk_s3::config::Builder::from(&config)
            .force_path_style(config.endpoint_url().is_some())
            .build();
        Ok(Self {
            dynamodb: aws_sdk_dynamodb::Client::new(&config),
            sqs: aws_sdk_sqs::Client::new(&config),
            s3: aws_sdk_s3::Client::from_conf(s3),
            region,
            config,
        })
    }
}

/// For a request that should take `expected` longer than most: a long poll or an upload.
pub fn timeouts(expected: Duration) -> TimeoutConfig {
    let attempt = ATTEMPT_TIMEOUT + expected;
    TimeoutConfig::builder()
        .operation_attempt_timeout(attempt)
        .operation_timeout(attempt * 3)
        // Attempts are bounded already, and each distinct read timeout gets a connection pool.
        .disable_read_timeout()
        .build()
}

/// The SDK would report a malformed one as a network failure, to be retried for ever.
fn check_endpoint(endpoint: &str) -> PortResult<()> {
    match Url::parse(endpoint) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(()),
        _ => Err(PortError::Unusable(format!(
            "the AWS endpoint {endpoint:?} is not a URL; set AWS_ENDPOINT_URL to one such as \
             http://127.0.0.1:4566, or unset it"
        ))),
    }
}

/// The client that each service would otherwise build for itself, proxy settings included.
fn default_http_client() -> Option<SharedHttpClient> {
    default_http_client_plugin_v2(BehaviorVersion::latest())?
        .runtime_components(&RuntimeComponentsBuilder::new("promptmill"))
        .http_client()
}
