//! Against a real model. It is tiny, so only the structure of its answers is judged.

use std::io::Write;
use std::sync::{Arc, Mutex};

use promptmill::domain::Outcome;
use promptmill::provider::{Endpoint, Kind, Provider, Request, Route};
use serde_json::{Value, json};

use crate::mock::{streaming, verdict};

fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; run `scripts/with-model cargo test`"))
}

/// The model's name and base URL. `MODEL_SERVER` shows that they are not a paid provider's.
fn server() -> (String, String) {
    variable("MODEL_SERVER");
    (variable("PROMPTMILL_MODEL"), variable("OPENAI_BASE_URL"))
}

/// Whether the server is Ollama. If not, says so where the test harness does not hide it.
fn on_ollama() -> bool {
    let is_ollama = variable("MODEL_SERVER") == "ollama";
    if !is_ollama {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let notice = format!("NOT CHECKED: {test} needs Ollama or micromamba on PATH\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    is_ollama
}

/// With `skip_ollama_check`, the protocol of `kind` really is the one spoken.
fn connect(kind: Kind, skip_ollama_check: bool) -> Arc<dyn Provider> {
    let mut endpoint = Endpoint { kind, base_url: Some(server().1), ..Endpoint::default() };
    endpoint.options.skip_ollama_check = skip_ollama_check;
    endpoint.connect().unwrap()
}

async fn generates_whole_and_streamed(kind: Kind) {
    let (model, provider) = (server().0, connect(kind, true));
    let shown = Mutex::new(String::new());
    let sink = |delta: &str| shown.lock().unwrap().push_str(delta);
    let params = json!({"temperature": 0});
    let request = Request {
        max_tokens: Some(6),
        params: params.as_object().unwrap(),
        ..Request::new(&model, "Write a long story about a river.")
    };
    for stream in [None, streaming(Some(&sink))] {
        let outcome = provider.call(Request { stream, ..request }).await.outcome;
        assert_eq!(verdict(&outcome), "permanent truncated", "{outcome:?}");
        let Outcome::Permanent { text: Some(text), usage: Some(usage), .. } = outcome else {
            panic!("text or usage is missing: {outcome:?}");
        };
        assert!(usage.input_tokens > 6 && usage.output_tokens == 6, "{usage:?}");
        assert_eq!(*shown.lock().unwrap(), if stream.is_some() { &*text } else { "" });
    }

    let question =
        Request { prompt: "What is the capital of France?", max_tokens: Some(300), ..request };
    assert_eq!(verdict(&provider.call(question).await.outcome), "answer");
}

#[tokio::test]
async fn the_openai_protocol_works() {
    generates_whole_and_streamed(Kind::OpenAi).await;
}

#[tokio::test]
async fn the_anthropic_protocol_works() {
    if on_ollama() {
        generates_whole_and_streamed(Kind::Anthropic).await;
    }
}

#[tokio::test]
async fn the_ollama_protocol_works() {
    if on_ollama() {
        generates_whole_and_streamed(Kind::Ollama).await;
    }
}

#[tokio::test]
async fn an_overlong_prompt_is_refused_however_ollama_is_reached() {
    if !on_ollama() {
        return;
    }
    let (model, prompt) = (server().0, "word ".repeat(3000));
    for kind in [Kind::OpenAi, Kind::Anthropic, Kind::Ollama] {
        let reply = connect(kind, false).call(Request::new(&model, &prompt)).await;
        assert_eq!(verdict(&reply.outcome), "permanent context_length_exceeded", "{kind:?}");
    }
    let messages = json!([{"role": "user", "content": [{"type": "text", "text": prompt}]}]);
    for (route, body) in [
        (Route::ChatCompletions, json!({"model": model, "messages": messages})),
        (Route::Responses, json!({"model": model, "input": prompt})),
    ] {
        let relayed = connect(Kind::OpenAi, false).relay(route, body.to_string().into()).await;
        assert_eq!(
            verdict(&relayed.reply.outcome),
            "permanent context_length_exceeded",
            "{route:?}"
        );
    }
}

#[tokio::test]
async fn an_unknown_model_pauses_the_job() {
    if !on_ollama() {
        return;
    }
    for kind in [Kind::OpenAi, Kind::Anthropic, Kind::Ollama] {
        let reply = connect(kind, true).call(Request::new("nope", "Hello")).await;
        assert_eq!(verdict(&reply.outcome), "blocked model_not_found", "{kind:?}");
    }
}

#[tokio::test]
async fn a_schema_shapes_the_answer() {
    if !on_ollama() {
        return;
    }
    let (model, params) = (server().0, json!({"temperature": 0}));
    let schema = json!({"type": "object", "properties": {"mood": {"enum": ["glad", "sad"]}}, "required": ["mood"]});
    let request = Request {
        schema: Some(&schema),
        max_tokens: Some(100),
        params: params.as_object().unwrap(),
        ..Request::new(&model, "Give the mood of 'What a day!' as JSON.")
    };
    for kind in [Kind::OpenAi, Kind::Ollama] {
        let outcome = connect(kind, true).call(request).await.outcome;
        let Outcome::Answer { text, .. } = outcome else { panic!("{outcome:?}") };
        let answer: Value = serde_json::from_str(&text).unwrap();
        assert!(answer["mood"] == "glad" || answer["mood"] == "sad", "{text}");
    }
}

#[tokio::test]
async fn a_batch_line_comes_back_in_openais_format() {
    let body = json!({"model": server().0, "max_tokens": 2, "messages": [{"role": "user", "content": "Hi"}]});
    let relayed =
        connect(Kind::OpenAi, false).relay(Route::ChatCompletions, body.to_string().into()).await;
    assert!(matches!(relayed.reply.outcome, Outcome::Answer { usage: Some(_), .. }), "{relayed:?}");
    let completion: Value = serde_json::from_str(&relayed.response.unwrap().body).unwrap();
    assert_eq!(completion["object"], "chat.completion");
}
