//! Every command in a block succeeds, and does what its page says.

use crate::page::{Page, Step};
use crate::recipes;
use crate::session::follow;

/// For each page with commands to run: a script that checks their effects, and words that they print.
macro_rules! pages {
    ($($test:ident: $path:literal, then $then:literal, prints $words:expr;)+) => {
        const FOLLOWED: &[&str] = &[recipes::PATH, $($path),+];

        $(#[test]
        fn $test() {
            let printed = follow(&Page::read($path), $then).exits(0).stdout;
            for words in $words {
                assert!(printed.contains(words), "no `{words}` in:\n{printed}");
            }
        })+
    };
}

pages! {
    the_readme_holds: "README.md",
        then "curl localhost:8700/; cat labelled.csv replies.csv",
        prints ["<html", "lamp,Broke at once,positive", "product,comment,mood,reply,output"];
    the_command_line_holds: "docs/cli.md",
        then "wc -l answers.jsonl",
        prints ["An answer.", r#""source":"stdin""#, "deleted job_", "dead letters purged", "2 answers.jsonl"];
    inputs_hold: "docs/inputs.md",
        then "promptmill jobs --state succeeded --json | jq '{jobs: .jobs | length}'",
        prints ["An answer.", r#""jobs": 3"#];
    documents_hold: "docs/documents.md",
        then r#"promptmill results "$(promptmill jobs --json | jq -r .jobs[0].job_id)" --json"#,
        prints ["An answer.", r#""source":"q1.md""#];
    outputs_hold: "docs/outputs.md",
        then "cat labelled.csv",
        prints ["An answer.", "kettle,Late but it works,An answer.,yes"];
    flows_hold: "docs/flows.md",
        then "cat titled.csv",
        prints ["kettle,Late but it works,An answer."];
    batches_hold: "docs/batches.md",
        then r#"cat summaries.csv; promptmill jobs --json"#,
        prints ["lamp,Broke at once,An answer.", r#""state":"collected""#];
    limits_and_cost_hold: "docs/limits-and-cost.md",
        then "promptmill tenants show acme --json",
        prints ["resumed 0 jobs", "Summarise: Late but it works", "An answer.", r#""rpm":null,"tpm":null,"jobs_per_user":1"#];
    the_http_service_holds: "docs/http-api.md",
        then r#"promptmill results "$(promptmill jobs --json | jq -r .jobs[0].job_id)" --follow --json"#,
        prints [r#""summary":"An answer.""#, r#"{"jobs":[]"#, "revoked key_", "Broke at once"];
    openai_batches_hold: "docs/openai-batch.md",
        then "cat output.jsonl; until curl localhost:8700/v1/batches | grep '\"completed\",'; do sleep 0.1; done",
        prints [r#""custom_id":"r1""#, r#""status":"completed""#];
    operations_hold: "docs/operations.md",
        then "complete -p promptmill",
        prints ["whsec_", "-F _promptmill"];
    python_holds: "docs/python.md",
        then "promptmill jobs --json",
        prints ["['good', 'good']", "Verdict(mood='happy')", "chapters/1.md An answer.", "'words': 2", "[tools.words]"];
    the_example_holds: "docs/library.md",
        then "promptmill jobs --json",
        prints ["docs/architecture.md: An answer.\ndocs/architecture.md: An answer.", r#""state":"succeeded""#];
}

#[test]
fn no_page_has_a_command_that_nothing_runs() {
    for page in Page::all().iter().filter(|page| !FOLLOWED.contains(&page.path.as_str())) {
        if let Some(step) = page.steps().first() {
            let code = match step {
                Step::Shell(command) => command.as_str(),
                Step::Python(code) => code,
            };
            panic!(
                "nothing runs `{code}` in {}; add the page to tests/docs/commands.rs, mark the block, or list the command in tests/docs/unrun.rs",
                page.path
            );
        }
    }
}

#[test]
fn a_wrong_command_fails_its_page_unless_its_block_is_marked() {
    let page = |block| Page::of("a page", &format!("```sh\n{block}\npromptmill jobs\n```"));
    follow(&page("promptmill jobs --no-such-flag | cat"), "").exits(2);
    follow(&page("promptmill serve\ncurl localhost:8700/no-such-route"), "").exits(22);
    follow(&page("benches/race/run unlisted"), "").exits(127);
    assert!(page("# Needs AWS").steps().is_empty());
}

#[test]
#[should_panic(expected = "no `2 … rows`")]
fn output_that_is_not_printed_fails_its_page() {
    follow(
        &Page::of("a page", "```sh\necho 1 of 2 rows\n```\n```text\n1 … rows\n2 … rows\n```"),
        "",
    );
}
