//! Mutated inputs give sound rows or an error, never a panic.

use std::panic::catch_unwind;

use fastrand::Rng;
use promptmill::input::{Kind, ReadOptions, Template, row_id};
use serde_json::Value;

use crate::builders::{docx, xlsx};
use crate::documents::{BODY, PAGE};
use crate::support::open_with;
use crate::tables::{CSV, typed_sheet};

const ROW: &str = r#"{"id": 1, "text": "a\n猫\u00e9", "tags": [1.5, null, {"k": true}]}"#;
const TOKENS: &str = "\" \"\" , ; \t \n \r \r\n\r\n \\ [ ] { } {{ }} {% %} ( ) < > </ & | . ~ - 🦀 \u{feff} \u{a0} 9999999999";

/// `FUZZ_SEEDS` makes the run longer.
fn fuzz(sample: &str, check: impl Fn(&[u8]) + std::panic::RefUnwindSafe) {
    let tokens: Vec<_> = TOKENS.split(' ').collect();
    for seed in 0..std::env::var("FUZZ_SEEDS").map_or(300, |seeds| seeds.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..rng.usize(1..5) {
            let start = rng.usize(..=bytes.len());
            let span = start..(start + rng.usize(..12)).min(bytes.len());
            match rng.u8(..10) {
                0 => bytes.truncate(start),
                1 => bytes.insert(start, rng.u8(..)),
                2 | 3 => drop(bytes.drain(span)),
                4 => drop(bytes.splice(span.clone(), bytes[span].repeat(rng.usize(2..40)))),
                _ => drop(bytes.splice(start..start, rng.choice(&tokens).unwrap().bytes())),
            }
        }
        let outcome = catch_unwind(|| check(&bytes));
        assert!(outcome.is_ok(), "seed {seed}: {:?}", String::from_utf8_lossy(&bytes));
    }
}

fn check_rows(name: &str, file: &[u8]) {
    let options = ReadOptions { chunk_size: 1 + file.len() % 40, encoding: None };
    let rows = open_with(name, file, &options).map(|source| source.rows.collect());
    for row in rows.unwrap_or_else(|error| vec![Err(error)]) {
        match row {
            Ok(row) => {
                let value: Value = serde_json::from_str(&row.json).unwrap();
                assert!((value.is_object() || value.is_string()) && !row.json.contains('\n'));
                assert!(row_id(&row.json).is_some() || value["id"].is_null());
            }
            Err(error) => assert!(!error.to_string().contains("parser failed"), "{error}"),
        }
    }
}

#[test]
fn text_formats_survive_mutation() {
    let (lines, array) = (format!("{ROW}\n\"b\"\n{ROW}\n"), format!("[{ROW},\n\"b\", {ROW}]"));
    let prose = "# Größe\n\nOne. Two!\n猫。 Three\n\n  four";
    let samples = [
        ("a.csv", CSV),
        ("a.jsonl", &lines),
        ("a.json", &array),
        ("stdin", &lines),
        ("a.html", PAGE),
        ("a.md", prose),
    ];
    for (name, sample) in samples {
        fuzz(sample, |file| check_rows(name, file));
    }
}

#[test]
fn office_formats_survive_mutation() {
    fuzz(BODY, |xml| check_rows("a.docx", &docx(&String::from_utf8_lossy(xml))));
    fuzz(&typed_sheet(), |xml| check_rows("a.xlsx", &xlsx(&String::from_utf8_lossy(xml), "", "s")));
}

#[test]
fn templates_and_their_rows_survive_mutation() {
    let source = "é{% for t in tags if t is not none %}{{ (t ~ row['text'])[1:]|default('猫') * 2 }}\
        {% endfor %}{% set a, b = id, -id %}{{ a not in [b] }}";
    let check = |source: &str, row: &str| {
        let rendered = Template::new(Some(source), Kind::Table).and_then(|t| t.render(row));
        assert!(rendered.map_or(true, |prompt| !prompt.trim().is_empty()));
    };
    fuzz(source, |source| check(&String::from_utf8_lossy(source), ROW));
    fuzz(ROW, |row| check(source, &String::from_utf8_lossy(row)));
}
