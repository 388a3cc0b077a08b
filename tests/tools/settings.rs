//! `[tools.NAME]` and `[mcp.NAME]`.

use std::collections::BTreeSet;

use promptmill::domain::ToolOutcome;
use promptmill::tools::{Tool, ToolBackend, ToolCall, ToolDefinition, ToolLimits};
use proptest::prelude::*;

use crate::{load, toolbox};

const URL: &str = "url = 'https://shop.example/'";

#[test]
fn a_mistake_is_refused_with_its_remedy() {
    for (settings, remedy) in [
        ("[tools.a]".to_owned(), "missing field `url`"),
        ("[tools.a]\nurl = 'shop.example/a'".to_owned(), "[tools.a]: `url` must be a whole"),
        (format!("[tools.'a.b']\n{URL}"), "use up to 64 letters"),
        (format!("[tools.a]\n{URL}\n[mcp.a]\n{URL}"), "rename one"),
        (format!("[tools.a]\n{URL}\napi_key = 'sk-s3cret'"), "`api_key_env`"),
        (format!("[tools.a]\n{URL}\napi_key_env = 'sk-s3cret'"), "names of variables"),
        (format!("[tools.a]\n{URL}\nparameters = {{ number = 'string' }}"), "a JSON Schema"),
        (format!("[tools.a]\n{URL}\nparameters = {{ type = 'object', required = 1 }}"), "required"),
        (format!("[tools.a]\n{URL}\ntimeout = '0s'"), "above 0"),
        (format!("[tools.a]\n{URL}\nmax_concurrency = 0"), "line 3"),
        (format!("[tools.a]\n{URL}\nmax_reply_bytes = 99999999"), "at most"),
        ("[mcp.a]\ncommand = []".to_owned(), "[mcp.a]: give either"),
        (format!("[mcp.a]\n{URL}\ncommand = ['a']"), "give either"),
        (format!("[mcp.a]\n{URL}\npass_env = ['A']"), "go with `command`"),
        ("[mcp.a]\ncommand = ['a']\napi_key_env = 'A'".to_owned(), "goes with `url`"),
    ] {
        let message = load(&settings).unwrap_err().to_string();
        assert!(message.contains(remedy) && !message.contains("s3cret"), "{settings}: {message}");
    }
}

#[tokio::test]
async fn names_are_known_without_contacting_anything() {
    let toolbox = toolbox(&format!("[tools.order]\n{URL}\n[mcp.manuals]\ncommand = ['unused']"));
    assert_eq!(toolbox.names(), ["manuals", "order"]);
    assert!(["order", "manuals", "manuals.search"].iter().all(|name| toolbox.knows(name)));
    assert!(!["orders", "order.find", ""].iter().any(|name| toolbox.knows(name)));
    let failure = toolbox.resolve("orders").await.unwrap_err();
    assert_eq!(failure.code, "unknown_tool");
    assert!(failure.message.ends_with("use one of manuals, order"));
}

#[tokio::test]
async fn an_unset_key_holds_up_only_its_own_tool() {
    let toolbox = toolbox(&format!("[tools.a]\n{URL}\napi_key_env = 'UNSET'\n[tools.b]\n{URL}"));
    let failure = toolbox.resolve("a").await.unwrap_err();
    assert_eq!(failure.message, "tool `a`: the variable UNSET is not set; set it");
    assert!(!toolbox.resolve("b").await.unwrap()[0].is_idempotent);
}

#[tokio::test]
async fn a_key_in_place_of_its_variable_is_not_quoted() {
    let toolbox = toolbox(&format!("[tools.a]\n{URL}\napi_key_env = 'gsk_s3cret'"));
    let message = toolbox.resolve("a").await.unwrap_err().message;
    assert!(message.contains("give its name, not the key") && !message.contains("s3cret"));
}

struct Uncalled;

#[async_trait::async_trait]
impl ToolBackend for Uncalled {
    async fn call(&self, _: ToolCall<'_>) -> ToolOutcome {
        unreachable!()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_servers_tools_get_distinct_names_that_every_provider_accepts(
        server in "[a1_]",
        names in prop::collection::btree_set("a{0,120}[a_./é ]{1,3}", 1..20),
    ) {
        let for_models: BTreeSet<_> = (names.iter())
            .map(|name| ToolDefinition::named(format!("{server}.{name}")))
            .map(|tool| Tool::new(tool, ToolLimits::default(), Box::new(Uncalled)).unwrap())
            .map(|tool| tool.name_for_model)
            .collect();
        prop_assert_eq!(for_models.len(), names.len());
        prop_assert!(for_models.iter().all(|name| ToolDefinition::is_valid_name(name)));
        prop_assert!(for_models.iter().all(|name| name.starts_with(char::is_alphabetic)));
    }
}
