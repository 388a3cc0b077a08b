//! A chunk's path from its first claim to its result.

use std::time::Duration;

use promptmill::domain::{
    CallId, Chunk, Command, Entry, Failure, Job, Money, NextAction, Output, Payload, Quote,
    Settlement, Usage, Verdict, WorkerId, code,
};

use crate::fixtures::*;

const MINUTE: Duration = Duration::from_secs(60);

fn worker() -> WorkerId {
    format!("{:016}", 7).parse().unwrap()
}

fn opened() -> (Job, Chunk) {
    let mut job = job(1, 1, Some(1.0));
    advance(&mut job, &[]);
    let chunk = Chunk::new(0, &job);
    (job, chunk)
}

fn fails_with(action: NextAction, code: &str) -> bool {
    matches!(action, NextAction::Settle(Verdict::Failed(failure)) if failure.code == code)
}

#[test]
fn a_claim_is_respected_until_it_ends() {
    let (job, mut chunk) = opened();
    assert_eq!(chunk.next_action(0, &job, NOW), NextAction::Call);
    chunk.claim(worker(), NOW + MINUTE, usd(0.1));
    assert_eq!(chunk.next_action(0, &job, NOW), NextAction::CheckOwner(worker()));
    assert_eq!(chunk.next_action(0, &job, NOW + MINUTE), NextAction::TakeOver);
    chunk.settle(Verdict::Answered);
    assert_eq!(chunk.next_action(0, &job, NOW), NextAction::Report);
}

#[test]
fn a_takeover_bills_the_worst_case_in_flight_and_seven_fail_the_chunk() {
    let (job, mut chunk) = opened();
    for takeovers in 1..=7 {
        assert_eq!(chunk.next_action(0, &job, NOW), NextAction::Call);
        chunk.claim(worker(), NOW, usd(0.25));
        chunk.take_over(&job);
        assert_eq!((chunk.bill.unconfirmed, chunk.bill.cost), (usd(0.25) * takeovers, Money::ZERO));
    }
    assert!(fails_with(chunk.next_action(0, &job, NOW), code::WORKER_LOST));
}

#[test]
fn a_call_may_start_only_if_it_fits_beside_what_is_spent() {
    let (job, mut chunk) = opened();
    let limit = job.spending_limit(0);
    assert!(chunk.can_afford(usd(0.1), limit));
    chunk.bill.add_call(Quote::new(Some(PRICE), 6, Some(30)), Some(Usage::new(5, 5)));
    assert!(chunk.can_afford(usd(0.09), limit) && !chunk.can_afford(usd(0.091), limit));
    assert!(chunk.can_afford(usd(99.0), None), "there is no budget");
    assert!(chunk.can_afford(Money::ZERO, Some(Money::ZERO)), "the call is free");
}

#[test]
fn a_chunk_follows_its_job() {
    let (mut job, chunk) = opened();
    assert_eq!(Chunk::new(1, &job).next_action(0, &job, NOW), NextAction::Nothing);
    command(&mut job, &Command::Pause(Failure::new(code::PAUSED, "on request")));
    assert_eq!(chunk.next_action(0, &job, NOW), NextAction::Nothing);
    command(&mut job, &Command::Cancel);
    assert_eq!(chunk.next_action(0, &job, NOW), NextAction::Settle(Verdict::Canceled));
}

#[test]
fn the_deadline_runs_from_the_first_call_and_again_from_a_resume() {
    let (mut job, mut chunk) = opened();
    job.options.chunk_deadline = Some(MINUTE);
    assert_eq!(chunk.deadline(&job), None);
    chunk.start(NOW).start(NOW + MINUTE);
    assert!(fails_with(chunk.next_action(0, &job, NOW + MINUTE), code::DEADLINE));
    job.apply_command(&Command::Resume(job.options.clone()), NOW + MINUTE).unwrap();
    assert_eq!(chunk.next_action(0, &job, NOW + MINUTE), NextAction::Call);
}

#[test]
fn calls_in_backoff_keep_a_long_each_from_starting_more() {
    let (_, mut chunk) = opened();
    let items =
        |range: std::ops::Range<u16>| range.map(|item| CallId { item, ..CallId::default() });
    for id in items(500..627) {
        chunk.call_mut(id).not_before = NOW + MINUTE;
    }
    let mut needed: Vec<_> = items(0..1000).collect();
    chunk.limit_open_calls(&mut needed);
    assert_eq!(needed, items(0..1).chain(items(500..627)).collect::<Vec<_>>());
}

#[test]
fn a_flows_last_answer_is_stored_once_and_reads_back_whole() {
    for (result, bytes_in_history) in [("héllo", 0), ("[\"héllo\"]", 6)] {
        let (job, mut chunk) = opened();
        chunk.history.recent.push(Entry {
            call: CallId::default(),
            output: Output::Answer("héllo".into()),
            cache_key: None,
            is_reused: false,
            provenance: None,
            rejection: None,
        });
        let whole = chunk.history.clone();
        chunk.settle(Settlement {
            text: Some(Payload::Inline(result.into())),
            ..Verdict::Answered.into()
        });
        assert_eq!(chunk.history.recent[0].output.text().unwrap().len(), bytes_in_history);
        assert_eq!(chunk.history.clone().restored(chunk.text()), whole);
        assert_eq!(chunk.reopened(1, &job).history, whole);
    }
}
