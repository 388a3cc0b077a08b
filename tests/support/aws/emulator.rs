//! Finds the emulators, and makes sure that they are nothing else.

use std::net::SocketAddr;

use aws_config::{ConfigLoader, Region};
use aws_sdk_sqs::config::Credentials;
use promptmill::backend::aws::Stack;

const REMEDY: &str = "run the tests under scripts/with-stack, as scripts/test does";

/// An address on this machine that speaks AWS's protocols.
#[derive(Clone, Debug)]
pub struct Endpoint(String);

impl Endpoint {
    pub fn ministack() -> Self {
        Self::from_env("AWS_ENDPOINT_URL")
    }

    /// Serves SQS and S3 only.
    pub fn localstack() -> Self {
        Self::from_env("LOCALSTACK_ENDPOINT_URL")
    }

    pub fn parse(url: &str) -> Result<Self, String> {
        let address = url.strip_prefix("http://").and_then(|rest| rest.parse::<SocketAddr>().ok());
        match address {
            Some(address) if address.ip().is_loopback() => Ok(Self(url.to_owned())),
            _ => Err(format!("{url} is not a loopback address such as http://127.0.0.1:4566")),
        }
    }

    pub fn url(&self) -> &str {
        &self.0
    }

    pub fn config(&self) -> ConfigLoader {
        aws_config::from_env()
            .endpoint_url(self.url())
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("test", "test", None, None, "tests"))
    }

    pub async fn stack(&self, name: &str) -> Stack {
        Stack::new(name, None, self.config()).await.unwrap()
    }

    fn from_env(variable: &str) -> Self {
        let url = std::env::var(variable)
            .unwrap_or_else(|_| panic!("this test needs an AWS emulator in {variable}; {REMEDY}"));
        // Code under test that configures itself from the environment must find no real account.
        for (name, safe) in [("AWS_ACCESS_KEY_ID", "test"), ("AWS_EC2_METADATA_DISABLED", "true")] {
            assert!(
                std::env::var(name).is_ok_and(|it| it == safe),
                "{name} must be {safe}; {REMEDY}"
            );
        }
        Self::parse(&url).unwrap_or_else(|cause| panic!("{variable}: {cause}; {REMEDY}"))
    }
}

pub fn unique_stack_name() -> String {
    format!("test-{:016x}", getrandom::u64().unwrap())
}
