//! Bad input exits with 2, names its cause and remedy, and costs nothing.

use crate::support::Rig;

#[track_caller]
fn assert_refused(rig: &Rig, words: &str, said: &[&str]) {
    let refusal = said.iter().fold(rig.run(words).exits(2), |refusal, words| refusal.says(words));
    assert_eq!(refusal.stdout, "");
    assert_eq!(rig.provider.ledger().calls(), 0);
    assert_eq!(rig.run("jobs --json --config /dev/null").json()["jobs"], serde_json::json!([]));
}

#[test]
fn a_file_with_nothing_to_send_is_named() {
    let rig = Rig::embedded();
    rig.write("empty.txt", "");
    rig.write("photo.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0");
    assert_refused(&rig, "run empty.txt", &["empty.txt", "empty"]);
    assert_refused(&rig, "run photo.txt", &["photo.txt"]);
    assert_refused(&rig, "run missing.txt", &["missing.txt"]);
}

#[test]
fn a_malformed_line_at_the_very_end_is_found_before_any_call() {
    let rig = Rig::embedded();
    rig.write("rows.jsonl", "{\"prompt\": \"fine\"}\n".repeat(5000) + "{\"prompt\": \n");
    assert_refused(&rig, "run rows.jsonl", &["rows.jsonl", "line 5001"]);
}

#[test]
fn an_unknown_variable_is_refused_with_the_columns() {
    let rig = Rig::embedded();
    rig.write("rows.jsonl", "{\"title\": \"a\", \"body\": \"b\"}\n{\"title\": \"c\"}\n");
    assert_refused(&rig, "run rows.jsonl --prompt '{{text}}'", &["text", "title", "body"]);
    assert_refused(&rig, "run rows.jsonl --prompt 'the same for every row'", &["title", "body"]);
    assert_refused(&rig, "run rows.jsonl --prompt '{{body}}'", &["rows.jsonl, line 2", "body"]);
    assert_refused(
        &rig,
        "run rows.jsonl --prompt '{{title}}' --reduce '{{answers}}'",
        &["reduce", "answers"],
    );
}

#[test]
fn a_missing_model_or_key_says_what_to_set() {
    let mut rig = Rig::embedded();
    rig.write("note.txt", "Some text.");
    rig.env.remove("PROMPTMILL_MODEL");
    assert_refused(&rig, "run note.txt", &["--model", "PROMPTMILL_MODEL"]);
    let provider =
        format!("[providers.own]\nbase_url = \"{}\"\napi_key_env = \"OWN_KEY\"", rig.provider.url);
    rig.write("promptmill.toml", provider);
    assert_refused(&rig, "run note.txt --model m --provider own", &["OWN_KEY"]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let rig = Rig::embedded();
    rig.write("note.txt", "Some text.");
    for (flags, said) in [
        ("--provider nobody", "openai"),
        ("--queue urgent", "high, default, low"),
        ("--concurrency 0", "--concurrency is 0"),
        ("--timeout NaN", "--timeout is NaN"),
        ("--chunk-size 0", "chunk"),
        ("--budget 1", "--price"),
        ("--price=-1,1", "negative"),
        ("--param n=3", "repeat the row"),
        ("--param model=other", "model"),
        ("--deadline 2001-01-01T00:00:00Z", "deadline"),
        ("-o note.txt", "also an input"),
        ("-o no/such/folder.txt", "cannot write"),
    ] {
        assert_refused(&rig, &format!("run note.txt {flags}"), &[said]);
    }
}

#[test]
fn an_unknown_setting_is_named_and_its_value_is_not() {
    let rig = Rig::embedded();
    rig.write("note.txt", "Some text.");
    rig.write("promptmill.toml", "[providers.openai]\napi_key = \"sk-secret\"\n");
    assert_refused(&rig, "run note.txt", &["promptmill.toml, line 2", "`api_key`", "api_key_env"]);
    assert!(!rig.run("run note.txt").stderr.contains("sk-secret"));
}

#[test]
fn a_key_in_place_of_its_variable_is_not_quoted() {
    let rig = Rig::embedded();
    rig.write("note.txt", "Some text.");
    for key in ["sk-s3cret", "gsk_s3cret"] {
        rig.write("promptmill.toml", format!("[providers.openai]\napi_key_env = '{key}'"));
        assert_refused(&rig, "run note.txt", &["`api_key_env`", "not the key"]);
        assert!(!rig.run("run note.txt").stderr.contains("s3cret"));
    }
}

#[test]
fn an_unknown_job_is_not_found() {
    let rig = Rig::embedded();
    assert_refused(&rig, "status job_000000000000000000000000", &["no such job"]);
    assert_refused(&rig, "cancel 17", &["job_"]);
}
