//! The only unmarked commands of the manual that these tests do not run.

use std::path::Path;

use crate::ROOT;
use crate::page::{Page, commands};

/// They build the project, or start the very tests that would run them.
const BUILDS_AND_TESTS: &[&str] = &[
    "scripts/demo",
    "scripts/test",
    "cargo install --locked --path .",
    "pip install .",
    "tests/release/install.py",
    "scripts/local-aws",
    "scripts/soak",
    "scripts/with-stack bash",
    "scripts/with-stack cargo test --test ports",
    "cargo test --test simulation",
    "cargo test --test simulation -- --nocapture limits scale",
    "cargo test --test simulation -- --nocapture aws::",
    "SIM_SEED=72 cargo test --test simulation every_promise",
    "SIM_SEED=5000 SIM_RUNS=1000 cargo test --test simulation every_promise -- --nocapture",
    "SPLIT_DOCUMENTS=200 cargo test --release --test input inserted_paragraph -- --nocapture",
];

/// They need a release build and an idle machine.
const BENCHMARKS: &[&str] = &[
    "benches/race/run fast",
    "benches/race/flows",
    "benches/race/failover",
    "benches/python/run",
    "benches/http/run",
    "benches/intake/run",
    "cargo bench --bench batches",
    "scripts/with-stack cargo bench --bench aws",
    "scripts/with-stack cargo bench --bench features",
];

fn all() -> impl Iterator<Item = &'static str> {
    BUILDS_AND_TESTS.iter().chain(BENCHMARKS).copied()
}

pub fn lists(command: &str) -> bool {
    all().any(|listed| listed == command)
}

#[test]
fn each_is_on_a_page_and_names_only_what_exists() {
    let pages = Page::all();
    let written: Vec<_> =
        pages.iter().flat_map(Page::blocks).flat_map(|(_, text)| commands(text)).collect();
    for command in all() {
        assert!(written.iter().any(|it| it == command), "`{command}` is on no page; unlist it");
        let words: Vec<_> = command.split(' ').collect();
        for (at, word) in words.iter().enumerate() {
            let file = match *word {
                "--test" => format!("tests/{}/main.rs", words[at + 1]),
                "--bench" => format!("benches/{}/main.rs", words[at + 1]),
                path if path.contains('/') => path.into(),
                _ => continue,
            };
            assert!(Path::new(ROOT).join(&file).is_file(), "`{command}` needs {file}");
        }
    }
}
