//! Flags, settings and queue messages, with mutations.

use std::time::Duration;

use promptmill::backend::embedded;
use promptmill::ports::{DEAD_LETTER_QUEUE, Outgoing, Ports, Receive};

use crate::support::fuzz::{fuzz, fuzz_one_in, printable};
use crate::support::{Rig, eventually, prompts, until};

#[track_caller]
fn assert_works_or_is_refused(rig: &Rig, command: &mut std::process::Command) {
    let end = rig.spawn(command).wait();
    assert!(end.code == Some(0) || (end.code == Some(2) && !end.stderr.is_empty()), "{end:?}");
}

#[test]
fn mutated_flags_work_or_are_refused() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(2));
    for (command, flags, sample) in [
        ("run prompts.jsonl --dry-run", "price budget max-tokens", "0.15,0.60|5|200"),
        ("run prompts.jsonl --dry-run", "rpm tpm concurrency param", "60|9000|4|temperature=0.5"),
        ("submit prompts.jsonl", "timeout run-at", "30|2030-01-31T22:00:00Z"),
        ("dlq list", "since limit", "2h 30m|10"),
        ("tenants set other", "rpm budget jobs-per-user", "600|2.5|none"),
    ] {
        fuzz_one_in(10, sample, |values| {
            let values = printable(values);
            let flags = flags.split(' ').zip(values.split('|'));
            let flags = flags.map(|(flag, value)| format!("--{flag}={value}"));
            assert_works_or_is_refused(&rig, rig.command(command).args(flags));
        });
    }
}

#[test]
fn mutated_settings_work_or_are_refused() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(2));
    let sample = "retention = \"30d\"\nqueues = [\"q1\"]\nwebhook_networks = [\"10.1.0.0/16\"]\n\
        [providers.openai]\nrpm = 60\nmax_concurrency = 2\nprices.mock = { input = 1, output = 2 }";
    fuzz_one_in(5, sample, |settings| {
        rig.write("promptmill.toml", settings);
        assert_works_or_is_refused(&rig, &mut rig.command("run prompts.jsonl --dry-run"));
    });
}

#[test]
fn mutated_messages_and_dead_letters_harm_no_job() {
    let rig = Rig::embedded();
    let texts = ["fine", "<<status:400>>"];
    rig.write_prompts(&texts);
    let id = rig.submit("prompts.jsonl --reduce '{{text}}'");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let Ports { queue: port, .. } = embedded::open(&rig.path("data")).unwrap();
    let send_mutations_of_a_message_in = |queue| {
        let (lease, wait) = (Duration::ZERO, Duration::ZERO);
        let peek = || Receive { max: 1, lease, wait, stop: Default::default() };
        // The worker's cleanup of the dead-letter queue hides its messages for a moment.
        let receive = || runtime.block_on(port.receive(queue, peek())).unwrap().pop();
        let sample = eventually("a message is visible", receive).body;
        let mut messages = Vec::new();
        fuzz(sample, |body| {
            let body = format!("{} ", printable(body));
            messages.push(Outgoing { body, delay: Duration::ZERO, group: "default".into() });
        });
        runtime.block_on(port.send(queue, messages)).unwrap();
    };

    send_mutations_of_a_message_in("default");
    let worker = rig.start("worker");
    rig.until_state(&id, "failed");
    until("the queue is empty", || {
        runtime.block_on(port.depth("default")).unwrap() == Default::default()
    });
    rig.run("dlq purge --code unreadable_message --yes").exits(0);

    send_mutations_of_a_message_in(DEAD_LETTER_QUEUE);
    rig.run("dlq list").exits(0);
    rig.provider.mood().healed = true;
    rig.run("dlq redrive").exits(0);
    assert_eq!(rig.until_state(&id, "succeeded")["result"]["summary"], texts.join("\n\n"));
    worker.signal("TERM");
    worker.wait().exits(0);
    assert_eq!(rig.provider.ledger().billed_calls(), 3);
}
