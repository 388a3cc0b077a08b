//! Seeded mutations of a sample. `FUZZ_SEEDS` makes every run longer.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const TOKENS: &str = "\" \"\" , ; : = \t \n \r \r\n\r\n \\ [ ] { } {{ }} {% %} ( ) < > </ & | . ~ - + 🦀 \u{feff} \u{a0} 9999999999";

/// At the edges of the usual types.
const NUMBERS: &str = "0 1 -1 0.5 1e-320 1e308 NaN inf 2147483648 4294967295 4294967296 9223372036854775807 18446744073709551615 18446744073709551616";

/// Fails, naming the seed and the input, if `check` panics.
pub fn fuzz(sample: impl AsRef<[u8]>, check: impl FnMut(&[u8])) {
    fuzz_one_in(1, sample, check);
}

/// For a check that starts a process or waits for a service.
pub fn fuzz_one_in(share: u64, sample: impl AsRef<[u8]>, mut check: impl FnMut(&[u8])) {
    let seeds = std::env::var("FUZZ_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds / share {
        let input = mutated(sample.as_ref(), &mut Rng::with_seed(seed));
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&input)));
        assert!(outcome.is_ok(), "seed {seed}: {:?}", String::from_utf8_lossy(&input));
    }
}

/// The text of an input that has to pass as an argument or a header.
pub fn printable(input: &[u8]) -> String {
    String::from_utf8_lossy(input).replace(char::is_control, " ")
}

/// A third of them change only numbers, and so get past the syntax.
fn mutated(sample: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    let keeps_syntax = rng.u8(..3) == 0 && sample.iter().any(u8::is_ascii_digit);
    for _ in 0..rng.usize(1..5) {
        if keeps_syntax { change_a_number(&mut bytes, rng) } else { garble(&mut bytes, rng) }
    }
    bytes
}

fn change_a_number(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let is_digit = |at: &usize| bytes[*at].is_ascii_digit();
    let starts = (0..bytes.len()).filter(|at| is_digit(at) && (*at == 0 || !is_digit(&(at - 1))));
    let Some(start) = rng.choice(starts.collect::<Vec<_>>()) else { return };
    let digits = (start..bytes.len()).take_while(is_digit).count();
    bytes.splice(start..start + digits, any_of(NUMBERS, rng).bytes());
}

fn garble(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let start = rng.usize(..=bytes.len());
    let span = start..(start + rng.usize(..12)).min(bytes.len());
    match rng.u8(..10) {
        0 => bytes.truncate(start),
        1 => bytes.insert(start, rng.u8(..)),
        2 | 3 => drop(bytes.drain(span)),
        4 => drop(bytes.splice(span.clone(), bytes[span].repeat(rng.usize(2..40)))),
        _ => drop(bytes.splice(start..start, any_of(TOKENS, rng).bytes())),
    }
}

fn any_of<'a>(words: &'a str, rng: &mut Rng) -> &'a str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}
