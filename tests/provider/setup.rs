//! Settings are judged before any call.

use promptmill::provider::{Endpoint, Options};

use crate::mock::KEY;

fn at(url: &str) -> Endpoint {
    Endpoint { base_url: Some(url.into()), ..Endpoint::default() }
}

fn refusal(endpoint: &Endpoint) -> String {
    endpoint.connect().err().expect("the settings should be refused").to_string()
}

#[test]
fn a_key_is_needed_only_for_the_public_service() {
    let blank = Endpoint { api_key: Some(" ".into()), ..at("") };
    for endpoint in [Endpoint::default(), at("https://api.openai.com/v1/"), blank] {
        assert!(refusal(&endpoint).contains("set OPENAI_API_KEY"));
    }
    assert!(at("http://localhost:8000/v1").connect().is_ok());
}

#[test]
fn a_malformed_url_is_refused_with_an_example() {
    for url in ["localhost:8000/v1", "127.0.0.1:8000", "ftp://localhost", "http://", KEY] {
        assert!(refusal(&at(url)).contains("like http://localhost:8000/v1"), "{url}");
    }
}

#[test]
fn misplaced_and_mistyped_secrets_are_refused_without_being_shown() {
    let mistyped = Endpoint { api_key: Some("canary\u{2019}".into()), ..at("http://localhost") };
    let options = toml::from_str(r#"headers = { x-gateway = "canary\n" }"#).unwrap();
    let in_header = Endpoint { options, ..at("http://localhost") };
    for endpoint in [at("http://me:canary@localhost/v1"), mistyped, in_header] {
        let shown = format!("{} {endpoint:?}", refusal(&endpoint));
        assert!(!shown.contains("canary"), "{shown}");
    }
}

#[test]
fn an_unknown_option_is_named() {
    let error = toml::from_str::<Options>("api_key_heder = 'x'").unwrap_err();
    assert!(error.to_string().contains("unknown field `api_key_heder`"));
}

#[test]
fn loopback_is_recognised_in_every_spelling() {
    for host in ["localhost", "LOCALHOST.", "127.0.0.1", "127.1", "[::1]", "0.0.0.0", "a.localhost"]
    {
        assert!(at(&format!("http://{host}:8000/v1")).is_loopback(), "{host}");
    }
    for host in ["gpu-box", "localhost.example.com", "192.0.2.1"] {
        assert!(!at(&format!("http://{host}:8000/v1")).is_loopback(), "{host}");
    }
}
