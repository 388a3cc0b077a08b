//! An Ollama behind another protocol's URL is spoken to in its own.

use promptmill::provider::Kind;

use crate::dialect::answer;
use crate::mock::{Mock, Script, hello, verdict};

/// An Ollama behind a gateway that fails its first `outage` requests.
async fn ollama(mut outage: u32) -> Mock {
    Mock::answering(move |request| match &*request.target {
        _ if outage > 0 => {
            outage -= 1;
            Script::new(502, "")
        }
        "/" => Script::new(200, "Ollama is running"),
        "/api/chat" => {
            Script::new(400, r#"{"error":"the input length exceeds the context length"}"#)
        }
        _ => answer(Kind::OpenAi),
    })
    .await
}

#[tokio::test]
async fn a_server_is_asked_once_however_many_calls_start_together() {
    let mock = Mock::start(answer(Kind::OpenAi)).await;
    let provider = mock.endpoint(Kind::OpenAi).connect().unwrap();
    futures::future::join_all((0..20).map(|_| provider.call(hello()))).await;
    assert_eq!((mock.received("GET").len(), mock.received("POST").len()), (1, 20));
}

#[tokio::test]
async fn ollama_is_found_behind_either_protocol() {
    for kind in [Kind::OpenAi, Kind::Anthropic] {
        let mock = ollama(0).await;
        let reply = mock.endpoint(kind).connect().unwrap().call(hello()).await;
        assert_eq!(verdict(&reply.outcome), "permanent context_length_exceeded");
        assert_eq!(mock.call().target, "/api/chat");
    }
}

#[tokio::test]
async fn an_ollama_that_was_down_at_first_still_cuts_no_prompt() {
    let mock = ollama(2).await;
    let provider = mock.endpoint(Kind::OpenAi).connect().unwrap();
    let overflow = "permanent context_length_exceeded";
    for expected in ["transient server_error", overflow, overflow] {
        assert_eq!(verdict(&provider.call(hello()).await.outcome), expected);
    }
    assert_eq!(mock.received("GET").len(), 2);
}

#[tokio::test]
async fn the_check_can_be_switched_off() {
    let mock = ollama(0).await;
    let mut endpoint = mock.endpoint(Kind::OpenAi);
    endpoint.options.skip_ollama_check = true;
    assert_eq!(verdict(&endpoint.connect().unwrap().call(hello()).await.outcome), "answer");
    assert!(mock.received("GET").is_empty());
}
