//! The Python environments that tests run in.

use std::process::{Command, Stdio};

use parking_lot::Mutex;

/// The `bin` folder of the environment `name`, which `scripts/venv` installs if need be.
/// `requirements` is relative to the project's folder.
pub fn bin(name: &str, requirements: &str) -> String {
    // Tests run side by side, and two must not install one environment at once.
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _installing = INSTALLING.lock();

    let root = env!("CARGO_MANIFEST_DIR");
    let mut script = Command::new(format!("{root}/scripts/venv"));
    script.args([name, requirements]).current_dir(root).stderr(Stdio::inherit());
    let output = script.output().unwrap();
    assert!(output.status.success(), "scripts/venv failed");
    format!("{}/bin", String::from_utf8(output.stdout).unwrap().trim())
}

pub fn python(name: &str, requirements: &str) -> String {
    format!("{}/python", bin(name, requirements))
}
