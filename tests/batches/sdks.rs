//! The providers' official SDKs must accept the stand-ins as the real thing.

use crate::support::{Rig, venv};
use crate::using;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_official_sdks_accept_the_stand_ins() {
    let python = venv::python("sdk", "tests/answers/sdk/requirements.txt");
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
