//! `promptmill doctor`, and the help.

use serde_json::Value;

use crate::on_each_back_end;
use crate::support::Rig;

on_each_back_end!(a_sound_set_up_passes_for_one_token);

fn failures(report: &Value) -> Vec<String> {
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    failed.map(|check| format!("{}: {}", check["name"], check["detail"]).replace('"', "")).collect()
}

fn a_sound_set_up_passes_for_one_token(rig: Rig) {
    let report = rig.run("doctor --json").exits(0).json();
    assert_eq!(report["checks"].as_array().unwrap().len(), 4);
    assert_eq!((rig.provider.ledger().probes, rig.provider.ledger().calls()), (1, 0));
}

#[test]
fn each_provider_that_cannot_work_is_named_with_its_remedy() {
    let rig = Rig::embedded();
    rig.provider.mood().down = Some((401, "invalid_api_key"));
    rig.write(
        "promptmill.toml",
        format!("[providers.own]\nbase_url = \"{}\"\napi_key_env = \"OWN_KEY\"", rig.provider.url),
    );
    let failed = failures(&rig.run("doctor --json").exits(1).json());
    assert!(
        matches!(&failed[..], [default, own] if default.contains("check the API key") && own.contains("set OWN_KEY")),
        "{failed:?}"
    );
}

#[test]
fn a_back_end_that_cannot_be_opened_is_named() {
    let rig = Rig::embedded();
    rig.write("data", "a file, where a folder should be");
    assert!(failures(&rig.run("doctor --json").exits(1).json())[0].contains("PROMPTMILL_DATA_DIR"));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <($promptmill completions bash)
        for line in "res" "run --chunk-d"; do
            COMP_WORDS=(promptmill $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _promptmill promptmill "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
        done"#;
    assert_eq!(
        Rig::embedded().shell(script).wait().exits(0).lines(),
        ["results resume", "--chunk-deadline"]
    );
}
