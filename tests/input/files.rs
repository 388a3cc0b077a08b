//! Text, JSON Lines, encodings and folders.

use std::fs;
use std::path::Path;

use promptmill::input::{Kind, ReadOptions, items, open_paths, row_id};
use serde_json::json;

use crate::support::*;

#[test]
fn jsonl_rows_keep_their_text_and_their_lines() {
    let big = r#"{"n": 123456789012345678901234567890, "a":1.50}"#;
    let rows = read("a.jsonl", format!("\u{feff}{big}\r\n\r\n\"bare\"")).unwrap();
    let rows: Vec<_> = rows.iter().map(|row| (row.json.as_str(), row.line)).collect();
    assert_eq!(rows, [(big, Some(1)), ("\"bare\"", Some(3))]);
}

#[test]
fn a_bad_jsonl_line_is_named_and_ends_the_rows() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(65), "}".repeat(65));
    let long = format!("\"{}\"", "é".repeat(5 << 20));
    let cases = [
        ("{oops}", "column 2"),
        ("[1]", "expected an object"),
        (r#"{"a":"\ud800"}"#, "escape"),
        (&deep, "64 levels"),
        (&long, "8 MB"),
    ];
    for (line, cause) in cases {
        let rows: Vec<_> = open("a.jsonl", format!("{{}}\n{line}\n{{}}")).unwrap().rows.collect();
        assert_eq!(rows.len(), 2);
        assert_mentions(rows[1].as_ref().unwrap_err(), &["a.jsonl, line 2", cause]);
    }
}

#[test]
fn empty_and_binary_inputs_are_refused_on_opening() {
    for name in ["a.txt", "a.jsonl", "stdin"] {
        assert_mentions(open(name, "").unwrap_err(), &[name, "empty"]);
        assert_mentions(open(name, "\u{feff} \r\n\n").unwrap_err(), &[name, "empty"]);
        assert_mentions(open(name, b"\x89PNG\r\n\x1a\n\0\0").unwrap_err(), &[name, "binary"]);
    }
}

#[test]
fn an_unknown_extension_is_a_table_only_if_it_plainly_is() {
    let kind = |text: &str| open("stdin", text).unwrap().kind;
    assert_eq!(kind("\n{\"a\":1}\n{\"a\":2}\n"), Kind::Table);
    assert_eq!(kind("{curly} prose\nand more"), Kind::Document);
    assert_eq!(kind("\"Hello,\" she said."), Kind::Document);
    assert_mentions(refusal("stdin", "{\"a\":\n{\"a\":2}"), &["line 1"]);
}

#[test]
fn encodings_give_the_same_text_or_an_error() {
    let text = "Größe 猫 🦀\n".repeat(10_000);
    let marked = format!("\u{feff}{text}");
    assert_eq!(chunks(open("a.txt", &marked).unwrap()).concat(), text);
    assert_eq!(chunks(open("a.txt", utf16le(&marked)).unwrap()).concat(), text);

    let encoded = |name: &str| ReadOptions { encoding: Some(name.into()), ..Default::default() };
    let latin = b"one\ncaf\xe9";
    assert_eq!(chunks(open_with("a.txt", latin, &encoded("latin1")).unwrap()), ["one\ncafé"]);
    assert_mentions(refusal("a.txt", latin), &["line 2", "UTF-8", "the option `encoding`"]);
    assert_mentions(refusal("a.txt", b"\xff\xfea\0\x00\xd8b\0"), &["UTF-16LE"]);
    assert_mentions(refusal("a.txt", b"\xff\xfea\0b"), &["UTF-16LE"]);
    assert_mentions(open_with("a.txt", "a", &encoded("klingon")).unwrap_err(), &["`klingon`"]);
}

#[test]
fn items_are_strings_or_objects() {
    let source = items("items", vec![json!("a"), json!({"b": 1}), json!(3)]).unwrap();
    let rows: Vec<_> = source.rows.collect();
    assert_eq!(rows[1].as_ref().unwrap().json, r#"{"b":1}"#);
    assert_mentions(rows[2].as_ref().unwrap_err(), &["index 2", "object"]);
    assert_mentions(items("items", vec![]).unwrap_err(), &["empty"]);
}

#[test]
fn a_row_is_identified_by_id_then_custom_id() {
    assert_eq!(row_id(r#"{"custom_id":"c"," ID":7}"#), Some(json!(7)));
    assert_eq!(row_id(r#"{"id":null,"custom_id":"c"}"#), Some(json!("c")));
    assert_eq!(row_id(r#"{"a":{"id":1}}"#), None);
    assert_eq!(row_id(r#""id""#), None);
}

fn open_all(path: &Path) -> Vec<Result<String, String>> {
    let prefix = format!("{}/", path.display());
    let opened = open_paths(&[path.to_owned()], &ReadOptions::default());
    opened.map(|s| s.map(|s| s.name.replace(&prefix, "")).map_err(|e| e.to_string())).collect()
}

#[test]
fn a_folder_is_read_in_natural_order_without_its_clutter() {
    let folder = tempfile::Builder::new().prefix(".root").tempdir().unwrap();
    let files = ["ch10.md", "Ch2.md", "ch1/a.txt", ".git/config", ".env", "~$open.docx"];
    for name in files.map(|name| folder.path().join(name)) {
        fs::create_dir_all(name.parent().unwrap()).unwrap();
        fs::write(name, "text").unwrap();
    }
    fs::write(folder.path().join("logo.png"), b"\x89PNG\0").unwrap();
    fs::write(folder.path().join("blank.txt"), "").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.path().join("loop")).unwrap();

    assert_eq!(open_all(folder.path()), ["ch1/a.txt", "Ch2.md", "ch10.md"].map(|n| Ok(n.into())));
}

#[test]
fn a_missing_file_an_empty_folder_and_a_broken_document_are_errors() {
    let folder = tempfile::tempdir().unwrap();
    let error = |path: &Path| open_all(path).remove(0).unwrap_err();
    assert_mentions(error(&folder.path().join("gone.txt")), &["gone.txt", "check the path"]);
    assert_mentions(error(folder.path()), &["no readable file"]);
    fs::write(folder.path().join("wide.txt"), utf16le("no mark")).unwrap();
    assert_mentions(error(folder.path()), &["wide.txt", "utf-16le"]);
}

#[test]
fn a_short_document_is_one_row_of_text() {
    assert_eq!(rows("a.md", "# Hi\n"), [r##"{"text":"# Hi\n"}"##]);
}

#[test]
fn a_log_of_requests_is_a_table_and_not_a_batch() {
    let kind = |row: serde_json::Value| open("a.jsonl", row.to_string()).unwrap().kind;
    for url in ["https://shop.example/cart", "/v1/orders", "/v1/chat/completions"] {
        assert_eq!(kind(json!({"method": "POST", "url": url, "body": {"n": 1}})), Kind::Table);
    }
    assert_eq!(
        kind(json!({"custom_id": "a", "url": "/v1/embeddings", "body": {}})),
        Kind::BatchFile
    );
}
