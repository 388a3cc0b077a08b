//! A file for each feature that makes a given number of chunks, of about 800 characters each.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::builders::{docx, text_row, xlsx};
use crate::pdf_builder::pdf_of_pages;

pub struct Feature {
    pub name: &'static str,
    pub file: &'static str,
    pub content: fn(usize) -> Vec<u8>,
    pub fields: fn() -> Value,
    pub answer: &'static str,
}

/// Each file is made once, since that can take longer than its job.
#[derive(Default)]
pub struct Files(HashMap<(&'static str, usize), Vec<u8>>);

impl Files {
    pub fn of(&mut self, feature: &Feature, size: usize) -> &[u8] {
        self.0.entry((feature.file, size)).or_insert_with(|| (feature.content)(size))
    }
}

pub const ANSWER: &str = "The customer was charged twice for one parcel, which also came late. They \
    ask for a refund of the second invoice, and would like to hear from the billing team before the \
    end of the week.";

const DOCUMENT: Feature = Feature {
    name: "Markdown",
    file: "notes.md",
    content: |size| joined(size, |text| format!("{text}\n\n")).into(),
    fields: || json!({"chunk_size": 1000}),
    answer: ANSWER,
};

const TABLE: Feature = Feature {
    name: "CSV",
    file: "tickets.csv",
    content: |size| format!("team,body\n{}", joined(size, |text| format!("a,\"{text}\"\n"))).into(),
    fields: || json!({"prompt": "Route this ticket of {{team}}: {{body}}"}),
    ..DOCUMENT
};

pub const FEATURES: [Feature; 17] = [
    DOCUMENT,
    Feature {
        name: "Markdown, reduced",
        fields: || json!({"chunk_size": 1000, "reduce": "Merge: {{text}}"}),
        ..DOCUMENT
    },
    Feature {
        name: "HTML",
        file: "page.html",
        content: |size| joined(size, |text| format!("<div><p class=a>{text}</p></div>")).into(),
        ..DOCUMENT
    },
    Feature {
        name: "DOCX",
        file: "letter.docx",
        content: |size| docx(&joined(size, |it| format!("<w:p><w:r><w:t>{it}</w:t></w:r></w:p>"))),
        ..DOCUMENT
    },
    Feature { name: "PDF", file: "book.pdf", content: book, ..DOCUMENT },
    TABLE,
    Feature {
        name: "CSV, Jinja logic",
        fields: || json!({"prompt": "{% if team == 'a' %}Urgent: {% endif %}{{ body | upper }}"}),
        ..TABLE
    },
    Feature {
        name: "CSV, choices",
        fields: || json!({"prompt": "Route: {{body}}", "choices": ["billing", "support"]}),
        answer: "Support.",
        ..TABLE
    },
    Feature {
        name: "CSV, schema",
        fields: || {
            let properties = json!({"team": {"type": "string"}, "urgency": {"type": "integer"}});
            json!({"prompt": "Route: {{body}}", "schema": {"type": "object", "properties": properties}})
        },
        answer: r#"{"team": "billing", "urgency": 3}"#,
        ..TABLE
    },
    Feature {
        name: "CSV, budget",
        fields: || {
            let price = json!({"input": 1, "output": 2});
            json!({"prompt": "Route: {{body}}", "budget_usd": 900, "price": price, "max_tokens": 99})
        },
        ..TABLE
    },
    Feature {
        name: "CSV, flow of 3 calls",
        fields: || {
            json!({"steps": {
                "summary": {"prompt": "Summarise: {{body}}"},
                "replies": {"each": "range(2)", "prompt": "Reply to: {{summary}}"},
            }})
        },
        ..TABLE
    },
    Feature {
        name: "CSV, agent of 3 calls",
        fields: || {
            let step =
                json!({"prompt": "Reply: {{body}}", "provider": "agent", "tools": ["lookup"]});
            json!({"steps": {"reply": step}})
        },
        ..TABLE
    },
    Feature {
        name: "CSV, fallback",
        fields: || {
            let fallback = [json!({"provider": "openai"})];
            json!({"prompt": "Route: {{body}}", "provider": "down", "fallback": fallback})
        },
        ..TABLE
    },
    Feature {
        name: "CSV, provider batch",
        fields: || json!({"prompt": "Route: {{body}}", "provider": "batches", "batch": true}),
        ..TABLE
    },
    Feature {
        name: "xlsx",
        file: "tickets.xlsx",
        content: |size| {
            let rows = joined(size, |text| text_row(&["a", &text]));
            xlsx(&(text_row(&["team", "body"]) + &rows), "", "")
        },
        ..TABLE
    },
    Feature {
        name: "JSONL",
        file: "tickets.jsonl",
        content: |size| joined(size, |it| format!("{}\n", json!({"team": "a", "body": it}))).into(),
        ..TABLE
    },
    Feature {
        name: "OpenAI batch",
        file: "batch.jsonl",
        content: batch,
        fields: || json!({}),
        ..TABLE
    },
];

fn paragraph(number: usize) -> String {
    const WORDS: [&str; 8] = ["invoice", "late", "the", "refund", "of", "parcel", "we", "twice."];
    let (mut dice, mut text) = (fastrand::Rng::with_seed(number as u64), format!("Item {number}"));
    while text.len() < 800 {
        text.extend([" ", WORDS[dice.usize(..WORDS.len())]]);
    }
    text + "."
}

fn joined(size: usize, wrap: impl Fn(String) -> String) -> String {
    (0..size).map(paragraph).map(wrap).collect()
}

/// Five paragraphs to a page.
fn book(size: usize) -> Vec<u8> {
    let draw = |number| {
        let text = paragraph(number);
        let words: Vec<_> = text.split(' ').collect();
        let lines = words.chunks(18).map(|line| format!("({}) Tj 0 -12 Td ", line.join(" ")));
        lines.collect::<String>() + "0 -24 Td "
    };
    let page = |first| {
        let paragraphs: String = (first..size.min(first + 5)).map(draw).collect();
        format!("BT /F 10 Tf 40 760 Td {paragraphs}ET")
    };
    pdf_of_pages(&(0..size).step_by(5).map(page).collect::<Vec<_>>(), &[])
}

fn batch(size: usize) -> Vec<u8> {
    let line = |number| {
        let messages = [json!({"role": "user", "content": paragraph(number)})];
        let (url, body) = ("/v1/chat/completions", json!({"model": "mock", "messages": messages}));
        let id = format!("ticket-{number}");
        format!("{}\n", json!({"custom_id": id, "method": "POST", "url": url, "body": body}))
    };
    (0..size).map(line).collect::<String>().into()
}

pub fn prompts(size: usize, prefix: &str) -> String {
    joined(size, |text| format!("{{\"prompt\": \"{prefix} {text}\"}}\n"))
}
