//! Each recipe works by itself, and prints what the page shows.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::page::Page;
use crate::pdf_builder::{pdf_of_pages, show};
use crate::scripted::Scripted;
use crate::session::{follow_in, furnished_rig};

macro_rules! recipes {
    ($($test:ident: $heading:literal,)+) => {
        const HEADINGS: &[&str] = &[$($heading),+];

        $(#[test]
        fn $test() {
            follow_recipe($heading);
        })+
    };
}

recipes! {
    a_spreadsheet_is_labelled: "Label a spreadsheet",
    fields_come_with_their_pages: "Extract fields from contracts, with page numbers",
    models_are_compared: "Compare models",
    batches_save_money: "Run overnight at half price",
    an_agent_calls_its_tool: "An agent with a tool",
    a_nightly_job_pays_for_new_rows: "A nightly job",
    images_and_embeddings_are_sent: "Images and embeddings through a batch file",
}

pub const PATH: &str = "docs/recipes.md";

#[test]
fn every_recipe_is_followed() {
    assert_eq!(Page::read(PATH).headings("## ").collect::<Vec<_>>(), HEADINGS);
}

fn follow_recipe(heading: &str) {
    let mut rig = furnished_rig();
    let pdf = |pages: &[&str]| {
        pdf_of_pages(&pages.iter().map(|text| show(70, 700, text)).collect::<Vec<_>>(), &[])
    };
    rig.write("contracts/lease.pdf", pdf(&["The rent is due monthly.", "Notice is 90 days."]));
    rig.write("contracts/supply.pdf", pdf(&["Notice is 30 days.", "Prices are fixed."]));
    rig.write("photo.jpg", b"\xFF\xD8\xFF");

    let recipe = Page::read(PATH).section(heading);
    // Only the rig's own provider has a Batch API.
    let is_live = !recipe.blocks().any(|(_, text)| text.contains("--batch"));
    let model = |path: &str, request: Value| Json(reply(path, &request)).into_response();
    let _model = is_live.then(|| Scripted::start(&mut rig, model));
    assert!(recipe.output().next().is_some(), "`{heading}` shows no output");
    follow_in(rig, &recipe, "").exits(0);
}

fn reply(path: &str, request: &Value) -> Value {
    let usage = json!({"prompt_tokens": 20, "completion_tokens": 5});
    if path == "/v1/embeddings" {
        return json!({"data": [{"index": 0, "embedding": [0.6, 0.48, 0.64]}], "usage": usage});
    }
    let last = request["messages"].as_array().unwrap().last().unwrap();
    let choice = if last["role"] == "user" && request["tools"].is_array() {
        let number = last["content"].as_str().unwrap().replace(|c: char| !c.is_ascii_digit(), "");
        let name = &request["tools"][0]["function"]["name"];
        let function = json!({"name": name, "arguments": json!({"number": number}).to_string()});
        let call = json!({"id": "call_1", "type": "function", "function": function});
        json!({"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"})
    } else {
        json!({"message": {"content": answer(request, last)}, "finish_reason": "stop"})
    };
    json!({"choices": [choice], "usage": usage})
}

/// Depends on what the recipe has sent, so a recipe that sends the wrong thing prints something else.
fn answer(request: &Value, message: &Value) -> String {
    let Some(prompt) = message["content"].as_str() else {
        assert_eq!(message["content"][1]["image_url"]["url"], "data:image/jpeg;base64,/9j/");
        return "A kettle.".into();
    };
    let is_broken = prompt.contains("Broke");
    let choose = |choice: &str| json!({"choice": choice}).to_string();
    match prompt.split(' ').next().unwrap() {
        _ if message["role"] == "tool" => format!("Your order is {}.", prompt.trim_matches('"')),
        "Classify" => choose(if is_broken { "negative" } else { "positive" }),
        "Which" => choose(if prompt.contains("A: Thanks.") { "B" } else { "A" }),
        "Find" => notice_period(prompt).to_string(),
        _ if request["model"] == "gpt-4.1-nano" => "Thanks.".into(),
        _ if is_broken => "We will send a new one.".into(),
        _ => "Sorry for the delay.".into(),
    }
}

fn notice_period(prompt: &str) -> Value {
    let number_before = |text: &str, end| text.split(end).next().unwrap().parse::<u32>().unwrap();
    let (before, after) = prompt.split_once("Notice is ").unwrap();
    let (_, page) = before.rsplit_once("[page ").unwrap();
    json!({"notice_days": number_before(after, ' '), "page": number_before(page, ']')})
}
