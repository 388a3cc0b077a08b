//! Tool calls in every protocol, whole and streamed.

use promptmill::domain::{Digest, Outcome, Part, ToolCall, ToolResult, ToolSpec, Turn, Usage};
use promptmill::provider::{Kind, OpenAiApi, Provider, Request, check_params};

use serde_json::{Value, json};

use crate::dialect::{answer, sse};
use crate::mock::{Mock, Script, exchange, failure, hello, streaming, verdict};
use crate::tool_server::{APIS, ARGUMENTS, Api, IDS, PREAMBLE, message, response};

fn tools() -> [ToolSpec; 2] {
    let parameters = json!({"type": "object", "properties": {"query": {"type": "string"}}});
    [
        ToolSpec { name: "search".into(), description: "Searches".into(), parameters },
        ToolSpec { name: "contents".into(), description: String::new(), parameters: json!({}) },
    ]
}

/// The model's first reply, with a result for each call; the second is an error.
async fn first_turn(provider: &dyn Provider, request: Request<'_>) -> Turn {
    let outcome = provider.call(request).await.outcome;
    let Outcome::ToolCalls { parts, usage } = outcome else { panic!("{outcome:?}") };
    assert_eq!(usage, Some(Usage::new(7, 3)));
    let results = [("Found it", false), ("No such page", true)].into_iter().zip(IDS);
    let results = results.map(|((content, is_error), id)| ToolResult {
        call_id: id.into(),
        content: content.into(),
        is_error,
    });
    Turn { parts, results: results.collect() }
}

fn last_body(mock: &Mock) -> Value {
    mock.received("POST").last().unwrap().json()
}

#[tokio::test]
async fn parallel_calls_and_their_reasoning_make_the_round_trip() {
    let tools = tools();
    for api in APIS {
        for stream in [None, streaming(None)] {
            let mock = api.start().await;
            let connect = || mock.endpoint(api.kind()).connect().unwrap();
            let request = Request { tools: &tools, stream, ..hello() };
            let turn = first_turn(&*connect(), request).await;

            let call = |at: usize, arguments: &str| ToolCall {
                id: IDS[at].into(),
                name: tools[at].name.clone(),
                arguments: arguments.into(),
            };
            let calls: Vec<_> = turn.tool_calls().cloned().collect();
            assert_eq!(calls, [call(0, ARGUMENTS), call(1, "{}")], "{api:?}");
            assert!(turn.parts.contains(&Part::Text(PREAMBLE.into())));

            // As after a crash: the turn comes from storage, and another process goes on.
            let turns = [rmp_serde::from_slice(&rmp_serde::to_vec_named(&turn).unwrap()).unwrap()];
            let outcome = connect().call(Request { turns: &turns, ..request }).await.outcome;
            assert_eq!(verdict(&outcome), "answer", "{api:?} {outcome:?} {}", last_body(&mock));
            let sent = last_body(&mock).to_string();
            let marks_error =
                sent.contains("Error: No such page") || sent.contains(r#""is_error":true"#);
            assert!(sent.contains("Found it") && marks_error, "{sent}");
        }
    }
}

#[tokio::test]
async fn the_servers_refuse_a_lost_signature_and_an_unanswered_call() {
    let tools = tools();
    for api in APIS {
        let mock = api.start().await;
        let provider = mock.endpoint(api.kind()).connect().unwrap();
        let request = Request { tools: &tools, ..hello() };
        let mut unsigned = first_turn(&*provider, request).await;
        let unanswered = Turn { results: unsigned.results[..1].to_vec(), ..unsigned.clone() };
        unsigned.parts.retain(|part| !matches!(part, Part::Opaque(_)));
        for (turn, complaint) in [(unsigned, "signature"), (unanswered, "needs its result")] {
            let outcome = provider.call(Request { turns: &[turn], ..request }).await.outcome;
            assert!(failure(&outcome).message.contains(complaint), "{api:?} {outcome:?}");
        }
    }
}

#[tokio::test]
async fn one_providers_reasoning_is_not_sent_to_another() {
    let (mock, tools) = (Api::Anthropic.start().await, tools());
    let request = Request { tools: &tools, ..hello() };
    let turns = [first_turn(&*mock.endpoint(Kind::Anthropic).connect().unwrap(), request).await];
    for kind in [Kind::OpenAi, Kind::Bedrock, Kind::Ollama] {
        let (call, _) = exchange(kind, Request { turns: &turns, ..request }, answer(kind)).await;
        let sent = call.json().to_string();
        assert!(sent.contains(IDS[1]) && !sent.contains("Hm, so"), "{sent}");
    }
}

#[tokio::test]
async fn a_schema_is_enforced_beside_tools_only_where_that_leaves_them_callable() {
    let (tools, schema) = (tools(), json!({"type": "object", "title": "Verdict"}));
    for (api, place) in [
        (Api::Chat, "/messages/0/content"),
        (Api::Ollama, "/messages/0/content"),
        (Api::Responses, "/text/format"),
        (Api::Anthropic, "/output_config/format"),
        (Api::Bedrock, "/outputConfig/textFormat"),
    ] {
        let mock = api.start().await;
        let request = Request { tools: &tools, schema: Some(&schema), ..hello() };
        first_turn(&*mock.endpoint(api.kind()).connect().unwrap(), request).await;
        let sent = last_body(&mock);
        assert!(sent.pointer(place).unwrap().to_string().contains("Verdict"), "{sent}");
        assert_eq!(sent.to_string().matches("Verdict").count(), 1, "{sent}");
    }
}

#[tokio::test]
async fn the_responses_api_is_remembered_and_gets_parameters_in_its_own_names() {
    let (mock, tools) = (Api::Responses.start().await, tools());
    let provider = mock.endpoint(Kind::OpenAi).connect().unwrap();
    let params = json!({"reasoning_effort": "low", "tool_choice": {"type": "function", "function": {"name": "a"}}});
    let params = params.as_object().unwrap();
    for _ in 0..2 {
        first_turn(&*provider, Request { tools: &tools, max_tokens: Some(99), params, ..hello() })
            .await;
    }
    let targets: Vec<_> = mock.received("POST").into_iter().map(|call| call.target).collect();
    assert_eq!(targets, ["/v1/chat/completions", "/v1/responses", "/v1/responses"]);
    let mut sent = last_body(&mock);
    assert_eq!(sent.as_object_mut().unwrap().remove("tools").unwrap()[0]["strict"], false);
    let expected = json!({
        "model": "small", "input": [{"role": "user", "content": "Hello"}], "max_output_tokens": 99,
        "store": false, "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "low"}, "tool_choice": {"type": "function", "name": "a"},
    });
    assert_eq!(sent, expected);
}

#[tokio::test]
async fn the_responses_api_can_be_chosen_and_its_endings_are_classified() {
    let with = |fields: Value| {
        let output = json!([message("commentary", "One moment."), message("final_answer", "Hi")]);
        let mut whole = response(output);
        whole.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        whole
    };
    let incomplete =
        |reason| json!({"status": "incomplete", "incomplete_details": {"reason": reason}});
    let refusal = json!([{"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}]);
    for (fields, expected) in [
        (json!({}), "answer"),
        (incomplete("max_output_tokens"), "permanent truncated"),
        (incomplete("content_filter"), "permanent refused"),
        (json!({"output": refusal}), "permanent refused"),
        (
            json!({"status": "failed", "error": {"code": "server_error"}}),
            "transient billed server_error",
        ),
    ] {
        let whole = with(fields);
        let kind = format!("response.{}", whole["status"].as_str().unwrap());
        let last_event = sse(json!({"type": kind, "response": whole}));
        for script in [Script::new(200, whole), Script::stream([last_event])] {
            let mock = Mock::start(script).await;
            let mut endpoint = mock.endpoint(Kind::OpenAi);
            endpoint.options.api = Some(OpenAiApi::Responses);
            let request = Request { stream: streaming(None), ..hello() };
            let outcome = endpoint.connect().unwrap().call(request).await.outcome;
            assert_eq!((&*verdict(&outcome), &*mock.call().target), (expected, "/v1/responses"));
            assert!(!matches!(outcome, Outcome::Answer { text, .. } if text != "Hi"));
        }
    }
}

async fn streamed_calls(fragments: Value, stop: &str, tools: &[ToolSpec]) -> Outcome {
    let event = |call| json!({"choices": [{"delta": {"content": "So", "tool_calls": [call]}}]});
    let events = fragments.as_array().unwrap().iter().map(event);
    let end = json!({"choices": [{"delta": {}, "finish_reason": stop}]});
    let request = Request { tools, stream: streaming(None), ..hello() };
    exchange(Kind::OpenAi, request, Script::stream(events.chain([end]).map(sse))).await.1.outcome
}

#[tokio::test]
async fn imitators_calls_are_told_apart_and_get_distinct_ids() {
    let whole = |id: &str, arguments: Value| json!({"index": 0, "id": id, "function": {"name": "f", "arguments": arguments}});
    let rest = |index: u32, text: &str| json!({"index": index, "function": {"arguments": text}});
    let start = |index: u32| json!({"index": index, "id": "same", "function": {"name": "f"}});
    for fragments in [
        json!([whole("", "[1".into()), rest(0, "]"), whole("", json!([2]))]),
        json!([whole("a", "[".into()), whole("a", "1]".into()), whole("b", "[2]".into())]),
        json!([start(1), rest(1, "[1]"), start(2), rest(2, "[2]")]),
    ] {
        let outcome = streamed_calls(fragments, "stop", &tools()).await;
        let Outcome::ToolCalls { parts, .. } = outcome else { panic!("{outcome:?}") };
        let calls: Vec<_> = parts.iter().filter_map(Part::tool_call).collect();
        let [first, second] = calls[..] else { panic!("{calls:?}") };
        assert_eq!([&first.arguments, &second.arguments], ["[1]", "[2]"]);
        assert!(!first.id.is_empty() && !second.id.is_empty() && first.id != second.id);
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_or_never_offered_is_not_run() {
    let call = json!([{"id": "a", "function": {"name": "f", "arguments": "{\"query\": \"Ha"}}]);
    for (stop, tools, expected) in
        [("length", &tools()[..], "permanent truncated"), ("stop", &[], "permanent bad_response")]
    {
        let outcome = streamed_calls(call.clone(), stop, tools).await;
        assert_eq!(verdict(&outcome), expected);
        assert!(matches!(outcome, Outcome::Permanent { text: None, .. }));
    }
}

#[test]
fn functions_in_the_parameters_are_refused_but_a_providers_own_tools_are_not() {
    let check = |params: Value| check_params(params.as_object().unwrap());
    for params in [
        json!({"tools": [{"type": "function", "function": {"name": "f"}}]}),
        json!({"tools": [{"name": "f", "input_schema": {}}]}),
        json!({"toolConfig": {"tools": [{"toolSpec": {"name": "f"}}]}}),
        json!({"functions": [{"name": "f"}]}),
    ] {
        assert!(check(params).unwrap_err().message.contains("`tools` of a flow's step"));
    }
    assert_eq!(
        check(json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]})),
        Ok(())
    );
}

#[test]
fn only_a_request_with_tools_has_a_new_hash() {
    let released = ("small", None::<&str>, "Hello", None::<u32>, json!({}));
    assert_eq!(Digest::of(&hello()), Digest::of(&released));
    assert_ne!(Digest::of(&Request { tools: &tools(), ..hello() }), Digest::of(&released));
}

#[tokio::test]
async fn a_name_that_the_model_made_up_goes_back_in_a_form_that_providers_accept() {
    let (mock, tools) = (Api::Chat.start().await, tools());
    let provider = mock.endpoint(Kind::OpenAi).connect().unwrap();
    let request = Request { tools: &tools, ..hello() };
    let mut turn = first_turn(&*provider, request).await;
    for part in &mut turn.parts {
        if let Part::ToolCall(call) = part {
            call.name = format!("1.猫{}", "a".repeat(90));
        }
    }
    provider.call(Request { turns: &[turn], ..request }).await;
    let sent = &last_body(&mock)["messages"][1]["tool_calls"][0]["function"]["name"];
    assert_eq!(*sent, format!("tool_1__{}", "a".repeat(56)));
}
