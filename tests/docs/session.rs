//! One shell in which a page's steps are taken in order, among the files that the pages speak of.

use std::env;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::ROOT;
use crate::page::{Page, Step};
use crate::support::{Finished, Rig, venv};

const PRELUDE: &str = r#"set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
PATH=$(dirname "$promptmill"):$PATH
set -x"#;

/// `then` is a script that checks, in the same shell, what the steps have left behind.
pub fn follow(page: &Page, then: &str) -> Finished {
    follow_in(furnished_rig(), page, then)
}

/// Also checks that each line of output that the page shows is printed.
pub fn follow_in(mut rig: Rig, page: &Page, then: &str) -> Finished {
    let address = free_address();
    rig.set("PROMPTMILL_LISTEN", &address);
    rig.set("promptmill", &rig.binary.clone());
    let steps: Vec<_> = page.steps().into_iter().map(line_for).collect();
    let script = format!("{PRELUDE}\n{}\n{then}", steps.join("\n"))
        .replace("localhost:8700", &address)
        .replace("127.0.0.1:8700", &address)
        .replace("http://gpu-box:8000/v1", &rig.provider.url);
    for url in script.split("://").skip(1) {
        assert!(url.starts_with("127.0.0.1:"), "{} would leave this machine: {url}", page.path);
    }
    // Should it hang, `timeout` ends the servers along with the shell.
    let finished = rig.spawn(rig.program("timeout").args(["80", "bash", "-c", &script])).wait();
    let printed = format!("{}\n{}", finished.stdout, finished.stderr).replace('\u{feff}', "");
    for shown in page.output() {
        assert!(printed.lines().any(|line| matches(shown, line)), "no `{shown}` in:\n{printed}");
    }
    finished
}

/// A `…` in the pattern stands for any text.
fn matches(pattern: &str, line: &str) -> bool {
    let Some((start, more)) = pattern.split_once('…') else { return pattern == line };
    let Some(rest) = line.strip_prefix(start) else { return false };
    (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|end| matches(more, end))
}

fn line_for(step: Step) -> String {
    let command = match step {
        Step::Shell(command) => command,
        Step::Python(code) => {
            return format!("{} -B -c {}", python_for(code), shlex::try_quote(code).unwrap());
        }
    };
    if let Some(rest) = command.strip_prefix("cargo run --example ") {
        let (name, arguments) = rest.split_once(" -- ").unwrap();
        format!("'{}' {arguments}", built_example(name))
    } else if command.contains("promptmill serve") {
        let is_up = "curl localhost:8700/healthz >/dev/null 2>&1";
        format!(
            "{} &\nuntil {is_up}; do kill -0 $!; sleep 0.1; done",
            command.trim_end_matches('&')
        )
    } else {
        command
    }
}

pub fn furnished_rig() -> Rig {
    let rig = Rig::embedded();
    rig.provider.mood().answer = Some(answer);
    rig.write(".curlrc", "fail-with-body\nsilent\nshow-error\n");
    for file in ["report.md", "reports/q1.md", "chapters/1.md", "docs/architecture.md"] {
        rig.write(file, format!("A paragraph of {file}.\n\n").repeat(200));
    }
    rig.write("reviews.csv", "product,comment\nkettle,Late but it works\nlamp,Broke at once\n");
    rig.write("survey.csv", "Customer Comment\nToo slow\n");
    let manual = Page::read("docs/openai-batch.md");
    rig.write("batch.jsonl", manual.blocks().find(|(language, _)| *language == "json").unwrap().1);
    rig
}

/// The first choice, where there are choices.
fn answer(request: &Value) -> String {
    let fields = request.pointer("/response_format/json_schema/schema/properties");
    match fields.and_then(|fields| fields.as_object()?.iter().next()) {
        Some((name, field)) => json!({name: field["enum"][0]}).to_string(),
        None => "An answer.".into(),
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// A command for a Python that has this project's package, or else OpenAI's.
fn python_for(code: &str) -> String {
    let python = if code.contains("import promptmill") {
        venv::python("python", "tests/python/requirements.txt")
    } else {
        venv::python("sdk", "tests/answers/sdk/requirements.txt")
    };
    format!(r#"PYTHONPATH='{ROOT}/python' PROMPTMILL_BIN="$promptmill" '{python}'"#)
}

/// `cargo test` has built it already, unless it was told to build one test only.
fn built_example(name: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--example", name]);
    cargo.args((!cfg!(feature = "aws")).then_some("--no-default-features"));
    // Build scripts watch these, and would run again on seeing this package's.
    for (variable, _) in env::vars() {
        if variable.starts_with("CARGO_PKG_") || variable.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(variable);
        }
    }
    output(&mut cargo);
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    format!("{}/debug/examples/{name}", target.display())
}

fn output(command: &mut Command) -> String {
    let output = command.current_dir(ROOT).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
