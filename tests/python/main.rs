//! The Python package, on the binary that `cargo test` has built. The tests are pytest's, beside
//! this file.

#[path = "../support/venv.rs"]
mod venv;

use std::process::Command;
use std::sync::LazyLock;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

static PYTHON: LazyLock<String> =
    LazyLock::new(|| venv::python("python", "tests/python/requirements.txt"));

fn pytest(file: &str) {
    let output = Command::new(&*PYTHON)
        .args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "error", file])
        .current_dir(format!("{ROOT}/tests/python"))
        .env("PYTHONPATH", format!("{ROOT}/python"))
        .env("PROMPTMILL_BIN", env!("CARGO_BIN_EXE_promptmill"))
        .output()
        .unwrap();
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{report}\n{log}");
}

macro_rules! files {
    ($($name:ident),+) => {
        $(#[test]
        fn $name() {
            pytest(concat!("test_", stringify!($name), ".py"));
        })+

        #[test]
        fn every_file_is_run() {
            let files = std::fs::read_dir(format!("{ROOT}/tests/python")).unwrap();
            let tests = files.flatten().filter(|it| it.file_name().as_encoded_bytes().starts_with(b"test_"));
            assert_eq!(tests.count(), [$(stringify!($name)),+].len());
        }
    };
}

files!(frames, functions, interrupts, notebook, run, server, wheel);
