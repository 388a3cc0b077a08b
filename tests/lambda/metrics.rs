//! The lines in a function's log that CloudWatch turns into metrics.

use std::collections::BTreeMap;
use std::time::SystemTime;

use promptmill::domain::Timestamp;
use serde_json::Value;

use crate::client::text;
use crate::roles::InRole;
use crate::support::Rig;

/// What CloudWatch would make of the lines, as values by name and dimensions other than the stack.
fn extract(lines: &str, stack: &str, since: Timestamp) -> BTreeMap<String, f64> {
    let mut metrics = BTreeMap::new();
    for line in lines.lines() {
        let document: Value = line.parse().unwrap();
        let time = Timestamp(document["_aws"]["Timestamp"].as_u64().unwrap());
        assert!((since..=SystemTime::now().into()).contains(&time), "{line}");
        let directive = &document["_aws"]["CloudWatchMetrics"][0];
        assert_eq!(directive["Namespace"], "promptmill");
        // Dimensions and metrics name members at the root: the first are text, the second numbers.
        let dimensions = directive["Dimensions"][0].as_array().unwrap().iter();
        let mut labels: Vec<_> = dimensions.map(|name| text(&document[text(name)])).collect();
        assert_eq!(labels.pop(), Some(stack));
        for metric in directive["Metrics"].as_array().unwrap() {
            assert!(["Seconds", "Count", "None"].contains(&text(&metric["Unit"])), "{line}");
            let name = text(&metric["Name"]);
            let series =
                format!("{} {}", name.strip_prefix("promptmill_").unwrap(), labels.join(" "));
            assert_eq!(metrics.insert(series, document[name].as_f64().unwrap()), None, "{line}");
        }
    }
    metrics
}

#[test]
fn each_invocation_logs_its_own_figures_as_embedded_metrics() {
    let (rig, began) = (Rig::aws(), SystemTime::now().into());
    let stack = &rig.env["PROMPTMILL_STACK"];
    let mut worker = InRole::start(&rig, "worker");
    let mut figures_of = |texts: &[&str]| {
        rig.write_prompts(texts);
        rig.submit("prompts.jsonl --price 1000000,2000000");
        let logged_before = worker.process.stdout().len();
        worker.invoke(rig.sqs_event(texts.len()));
        extract(&worker.process.stdout()[logged_before..], stack, began)
    };

    let first = figures_of(&["8 bytes.", "<<sleep:200>>...", "<<status:400>>"]);
    for (series, value) in [
        ("calls_total openai answer", 2.0),
        ("calls_total openai permanent", 1.0),
        ("tokens_total openai input", 6.0),
        ("tokens_total openai output", 6.0),
        ("cost_usd_total openai", 18.0),
        ("dead_letters_total invalid_request", 1.0),
        ("call_seconds_count openai", 3.0),
        ("limiter_wait_seconds_count openai", 3.0),
        ("queue_age_seconds_count default", 3.0),
    ] {
        assert_eq!(first.get(series), Some(&value), "{series} in {first:?}");
    }
    assert!((0.2..=first["call_seconds_sum openai"]).contains(&first["call_seconds_max openai"]));

    let second = figures_of(&["more"]);
    assert_eq!(second["calls_total openai answer"], 1.0);
    assert!(!second.contains_key("dead_letters_total invalid_request"), "{second:?}");
}
