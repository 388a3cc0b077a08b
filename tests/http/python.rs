//! The Python environment with Playwright and schemathesis, and the scripts that drive Chromium.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::support::{Finished, Rig, Running};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The folder of the Python tools, once all tools are installed.
pub static TOOLS: LazyLock<String> = LazyLock::new(|| {
    let script = Command::new(format!("{ROOT}/scripts/test-tools"))
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(script.status.success(), "scripts/test-tools failed");
    format!("{}/bin", String::from_utf8(script.stdout).unwrap().trim())
});

/// Starts a script of this folder.
pub fn start_browser(rig: &Rig, script: &str, arguments: &[&str]) -> Running {
    let mut python = rig.program(&format!("{}/python", *TOOLS));
    python.args(["-B", &format!("{ROOT}/tests/http/{script}")]).args(arguments);
    rig.spawn(&mut python)
}

/// Runs such a script. Its own time-outs bound it, so it may outlast the rig's patience.
#[track_caller]
pub fn browse(rig: &Rig, script: &str, arguments: &[&str]) -> Finished {
    let mut browser = start_browser(rig, script, arguments);
    browser.child.wait().unwrap();
    browser.wait().exits(0)
}
