//! Bedrock with AWS credentials. They come from the environment, so each test runs itself again
//! in a process whose environment holds only what the test puts there.

use std::process::Command;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use promptmill::provider::{Endpoint, Kind, Request};
use serde_json::json;

use crate::dialect::answer;
use crate::mock::{Mock, Received, Script, failure, hello, verdict};

const TOKEN: &str = "session-canary";
const PROFILE: &str = "[default]
region = eu-west-1
aws_access_key_id = AKIDTEST
aws_secret_access_key = dummy
aws_session_token = session-canary";

/// Runs `test` with `profile` as the only AWS configuration.
async fn with_profile(profile: &str, test: impl Future<Output = ()>) {
    if std::env::var_os("PROMPTMILL_TEST_CHILD").is_some() {
        return test.await;
    }
    let home = tempfile::tempdir().unwrap();
    let config = home.path().join("config");
    std::fs::write(&config, profile).unwrap();
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env_clear()
        .envs([("PROMPTMILL_TEST_CHILD", "1"), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs([("HOME", home.path()), ("AWS_CONFIG_FILE", &config)])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

fn keyless(mock: &Mock) -> Endpoint {
    Endpoint { api_key: None, ..mock.endpoint(Kind::Bedrock) }
}

/// The signature that AWS would compute from the bytes that arrived.
fn signature_of(call: &Received) -> String {
    let date =
        jiff::civil::DateTime::strptime("%Y%m%dT%H%M%SZ", &call.headers["x-amz-date"]).unwrap();
    let identity = Credentials::new("AKIDTEST", "dummy", Some(TOKEN.into()), None, "test").into();
    let params = SigningParams::builder()
        .identity(&identity)
        .region("eu-west-1")
        .name("bedrock")
        .time(humantime::parse_rfc3339(&format!("{date}Z")).unwrap())
        .settings(SigningSettings::default());
    let url = format!("http://{}{}", call.headers["host"], call.target);
    let request =
        SignableRequest::new("POST", url, std::iter::empty(), SignableBody::Bytes(&call.body));
    sign(request.unwrap(), &params.build().unwrap().into()).unwrap().signature().to_owned()
}

#[tokio::test]
async fn a_call_is_signed_with_the_profiles_credentials_and_region() {
    with_profile(PROFILE, async {
        let mock = Mock::start(answer(Kind::Bedrock)).await;
        let request =
            Request::new("arn:aws:bedrock:eu-west-1:1:inference-profile/small:0", "Größe");
        assert_eq!(
            verdict(&keyless(&mock).connect().unwrap().call(request).await.outcome),
            "answer"
        );

        let call = mock.call();
        assert_eq!(call.headers["x-amz-security-token"], TOKEN);
        assert!(call.headers["authorization"].ends_with(&signature_of(&call)), "{call:?}");
    })
    .await;
}

#[tokio::test]
async fn an_echoed_session_token_is_hidden() {
    with_profile(PROFILE, async {
        let mock =
            Mock::start(Script::new(403, json!({"message": format!("token:{TOKEN}")}))).await;
        let outcome = keyless(&mock).connect().unwrap().call(hello()).await.outcome;
        assert!(failure(&outcome).message.ends_with("token:[key])"), "{outcome:?}");
    })
    .await;
}

#[tokio::test]
async fn incomplete_credentials_pause_the_job_before_any_call() {
    with_profile(&PROFILE.replace("aws_secret_access_key = dummy", ""), async {
        let mock = Mock::start(answer(Kind::Bedrock)).await;
        let outcome = keyless(&mock).connect().unwrap().call(hello()).await.outcome;
        assert_eq!(verdict(&outcome), "blocked invalid_api_key");
        assert!(mock.received("POST").is_empty());
    })
    .await;
}

#[tokio::test]
async fn the_region_gives_the_url_and_its_absence_is_refused() {
    with_profile(&PROFILE.replace("region = eu-west-1", ""), async {
        let mut endpoint = Endpoint { kind: Kind::Bedrock, ..Endpoint::default() };
        assert!(endpoint.connect().err().unwrap().to_string().contains("set AWS_REGION"));

        endpoint.options = toml::from_str("region = 'us-west-2'").unwrap();
        assert_eq!(endpoint.url(), "https://bedrock-runtime.us-west-2.amazonaws.com");
    })
    .await;
}
