//! The import direction: a row of the layout uses only the rows below it, and the modules inside a
//! folder form no cycle.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::WalkDir;

use crate::imports::Imports;

const ROWS: [&[&str]; 7] = [
    &["domain"],
    &["ports", "input", "provider", "tools", "webhook"],
    &["records", "template"],
    &["engine"],
    &["service", "export"],
    &["backend", "config"],
    &["library", "cli", "http", "lambda"],
];

/// Within a row: tools treat addresses as providers do, the settings choose a back end, and the
/// entry points start one another.
const SIDEWAYS: [(&str, &str); 4] =
    [("tools", "provider"), ("config", "backend"), ("cli", "http"), ("lambda", "http")];

/// The folders whose modules, at any depth, must not import one another in a cycle.
const ACYCLIC: [&str; 4] = ["cli", "engine", "input", "provider"];

/// What would let I/O or the time into the pure core.
const IMPURE: [&str; 7] =
    ["tokio", "async ", "std::fs", "std::net", "std::env", "::now()", "fastrand"];

fn row_of(module: &str) -> usize {
    ROWS.iter()
        .position(|row| row.contains(&module))
        .unwrap_or_else(|| panic!("`{module}` is in no row"))
}

/// Each file's top-level module, path and text.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files =
        WalkDir::new(&root).min_depth(2).into_iter().map(|entry| entry.unwrap().into_path());
    let source = |path: std::path::PathBuf| {
        let name = path.strip_prefix(&root).unwrap();
        let module = name.iter().next().unwrap().to_string_lossy().into_owned();
        (module, name.display().to_string(), std::fs::read_to_string(&path).unwrap())
    };
    files
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .map(source)
        .collect()
}

fn modules_named(text: &str) -> BTreeSet<&str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    text.split("crate::").skip(1).filter_map(|rest| rest.split(|c| !is_name(c)).next()).collect()
}

#[test]
fn a_row_imports_only_from_rows_below_it() {
    let sources = sources();
    assert!(sources.len() > 50);
    for (module, file, text) in &sources {
        for used in modules_named(text) {
            let is_allowed = used == module
                || row_of(used) < row_of(module)
                || SIDEWAYS.contains(&(module, used));
            assert!(is_allowed, "{file} uses `{used}`");
        }
    }
}

#[test]
fn the_domain_does_no_io_and_reads_no_clock() {
    for (_, file, text) in sources().iter().filter(|(module, ..)| module == "domain") {
        assert_eq!(IMPURE.iter().find(|word| text.contains(**word)), None, "in {file}");
    }
}

/// The others' messages are also read over HTTP and in Python. `cli/flag_names.rs` says what they
/// write instead.
#[test]
fn only_the_command_line_names_flags() {
    let names_flag = |line: &&str| {
        let mut after_dashes = line.split("--").skip(1);
        after_dashes
            .any(|rest| rest.starts_with(char::is_lowercase) && !rest.starts_with("internal-"))
    };
    for (_, file, text) in sources().iter().filter(|(module, ..)| module != "cli") {
        let mut code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        assert_eq!(code.find(names_flag), None, "in {file}: write \"the option `name`\"");
    }
}

#[test]
fn the_modules_inside_a_folder_form_no_cycle() {
    let mut sources = sources();
    sources.retain(|(module, ..)| ACYCLIC.contains(&module.as_str()));
    assert!(sources.len() > 50);
    let imports = Imports::new(sources.iter().map(|(_, file, text)| (&**file, &**text)));
    let cycles = imports.in_cycles();
    assert!(cycles.is_empty(), "these imports form cycles:\n{}", cycles.join("\n"));
}

#[test]
fn a_cycle_is_found_behind_a_re_export() {
    let imports = Imports::new([
        ("top/mod.rs", "pub use self::a::A; pub use b::B; pub struct Parent;"),
        ("top/a/mod.rs", "pub struct A;"),
        ("top/a/inner.rs", "use crate::top::{Parent, B};"),
        ("top/b.rs", "pub struct B(super::A);"),
        ("top/c.rs", "use super::{Parent, a::{self, A}};"),
    ]);
    assert_eq!(imports.in_cycles(), ["top::a uses top::b", "top::b uses top::a"]);
}
