//! Every answer names the call that made it, so each billed call is either stored or needs an excuse.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::CALL_TIME;
use crate::fleet::{LEASE, SLOTS, Strike};
use crate::support::Charge;
use crate::user::Outcome;

#[derive(Default)]
pub struct Bill {
    stored: usize,
    lost_to_kills: usize,
    lost_to_freezes: usize,
    dropped_by_cancels: usize,
}

pub fn judge(charges: &[Charge], outcomes: &[Outcome], strikes: &[Strike]) -> Bill {
    let answers = outcomes.iter().flat_map(|job| &job.answers);
    let stored: BTreeSet<usize> =
        answers.flat_map(|answer| calls_behind(answer, charges)).collect();
    let answered: BTreeSet<&str> = stored.iter().map(|call| &*charges[*call].prompt).collect();
    assert_eq!(answered.len(), stored.len(), "a prompt has two stored answers");
    let last_calls: BTreeMap<&str, usize> =
        charges.iter().enumerate().map(|(call, charge)| (&*charge.prompt, call)).collect();
    let is_canceled =
        |prompt: &str| outcomes.iter().any(|job| job.is_canceled && prompt.starts_with(&job.name));

    let mut bill = Bill { stored: stored.len(), ..Bill::default() };
    let mut losses = vec![0; strikes.len()];
    for (call, charge) in charges.iter().enumerate().filter(|(call, _)| !stored.contains(call)) {
        let prompt = charge.prompt.as_str();
        let mut excuses = strikes.iter().zip(&mut losses);
        match excuses.find(|(strike, lost)| **lost < SLOTS && could_lose(strike, charge)) {
            _ if is_canceled(prompt)
                && !answered.contains(prompt)
                && last_calls[prompt] == call =>
            {
                bill.dropped_by_cancels += 1;
            }
            Some((strike, lost)) => {
                *lost += 1;
                bill.lost_to_kills += usize::from(strike.is_kill);
                bill.lost_to_freezes += usize::from(!strike.is_kill);
            }
            None => {
                let (caller, at) = (&charge.caller, charge.at);
                let own: Vec<_> = strikes.iter().filter(|it| is_by(charge, it)).collect();
                panic!(
                    "call {call} by {caller:?} at {at:?} was paid for nothing: {prompt:.200}\n{own:#?}"
                );
            }
        }
    }
    bill
}

/// A summary also names the calls of all the answers in it.
fn calls_behind(answer: &str, charges: &[Charge]) -> Vec<usize> {
    let number = |text: &str| text.split_whitespace().next().unwrap().parse::<usize>().unwrap();
    let calls: Vec<_> = answer.split(" #").skip(1).map(number).collect();
    let last = calls[calls.len() - 1];
    assert_eq!(answer, format!("{} #{last}", charges[last].prompt), "the provider never said so");
    calls
}

fn is_by(charge: &Charge, strike: &Strike) -> bool {
    charge.caller.as_ref() == Some(&strike.caller)
}

/// The claim comes before the call, and the commit after it. Neither takes a lease in a live process.
fn could_lose(strike: &Strike, charge: &Charge) -> bool {
    is_by(charge, strike)
        && strike.time.start < charge.at + CALL_TIME + LEASE
        && charge.at < strike.time.end + LEASE
}

impl fmt::Display for Bill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "billed calls: {} stored, {} lost to kills, {} lost to freezes, {} dropped by cancels",
            self.stored, self.lost_to_kills, self.lost_to_freezes, self.dropped_by_cancels
        )
    }
}
