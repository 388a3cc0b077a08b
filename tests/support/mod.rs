//! What the end-to-end tests share. Include it with `#[path = "../support/mod.rs"] pub mod support;`.

#[cfg(feature = "aws")]
pub mod aws;
mod batches;
#[cfg(feature = "aws")]
mod function;
pub mod fuzz;
mod inventory;
mod process;
mod provider;
mod rig;
#[cfg(feature = "aws")]
mod stack;
pub mod venv;

use std::time::{Duration, Instant};

pub use batches::{BatchService, IN_BATCH, Phase};
#[cfg(feature = "aws")]
pub use function::{Function, gateway_event};
pub use inventory::Inventory;
pub use process::{Finished, Running};
pub use provider::{Charge, Ledger, MockProvider, Mood};
pub use rig::{KEY, Rig};

/// Far beyond what any step needs: it only keeps a hung test from hanging for ever.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `look` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// `count` distinct prompts.
pub fn prompts(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("prompt {index}")).collect()
}

/// Makes a test for each back end out of each `fn(Rig)` named.
#[macro_export]
macro_rules! on_each_back_end {
    ($($test:ident),+ $(,)?) => {
        $crate::on_each_back_end!(@on embedded: $($test),+);
        #[cfg(feature = "aws")]
        $crate::on_each_back_end!(@on aws: $($test),+);
    };
    (@on $back_end:ident: $($test:ident),+) => {
        mod $back_end {
            $(#[test]
            fn $test() {
                super::$test($crate::support::Rig::$back_end());
            })+
        }
    };
}
