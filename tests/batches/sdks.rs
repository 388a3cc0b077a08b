//! The providers' official SDKs must accept the stand-ins as the real thing.

use std::process::Command;

use crate::support::Rig;
use crate::using;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_official_sdks_accept_the_stand_ins() {
    let requirements = format!("{ROOT}/tests/answers/sdk/requirements.txt");
    let venv =
        Command::new(format!("{ROOT}/scripts/venv")).args(["sdk", &requirements]).output().unwrap();
    assert!(venv.status.success(), "{}", String::from_utf8_lossy(&venv.stderr));
    let python = format!("{}/bin/python", String::from_utf8(venv.stdout).unwrap().trim());

    let mut rig = using(Rig::embedded(), "openai");
    let root = rig.provider.url.trim_end_matches("/v1").to_owned();
    rig.set("ANTHROPIC_BASE_URL", &root);
    rig.provider.batches().hold_after = Some(3);
    let tests = format!("{ROOT}/tests/batches/test_stand_ins.py");
    let pytest = ["-B", "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", &tests];
    let finished = rig.spawn(rig.program(&python).args(pytest)).wait();
    assert_eq!(finished.code, Some(0), "{}", finished.stdout);
    assert!(rig.provider.batches().is_clean());
}
