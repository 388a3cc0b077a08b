//! What goes wrong. Even a single round kills, freezes and has an outage.

use std::time::Duration;

use fastrand::Rng;

use crate::fleet::{Fleet, LEASE, OTHER_SERVER, WORKERS};
use crate::support::Rig;

pub struct Fault {
    /// The quiet time before the blow.
    lull: Duration,
    /// With what status the provider refuses every call, from the lull until the blow is over.
    refusal: Option<u16>,
    place: usize,
    blow: Blow,
}

enum Blow {
    Kill,
    Freeze(Duration),
}

pub fn round(number: u32, rng: &mut Rng) -> [Fault; 5] {
    let mut blows = [
        (rng.usize(WORKERS), Blow::Kill),
        (rng.usize(WORKERS), Blow::Kill),
        (OTHER_SERVER, Blow::Kill),
        (rng.usize(..WORKERS.end), Blow::Freeze(LEASE.mul_f64(rng.f64() / 2.0))),
        (rng.usize(..WORKERS.end), Blow::Freeze(LEASE.mul_f64(1.0 + rng.f64() / 2.0))),
    ];
    rng.shuffle(&mut blows);
    let mut faults = blows.map(|(place, blow)| {
        let lull = Duration::from_millis(rng.u64(1000..3000));
        Fault { lull, refusal: None, place, blow }
    });
    faults[rng.usize(1..3)].refusal = Some(503);
    // Seldom, since the limiter takes a minute or two to regain its pace.
    faults[rng.usize(3..5)].refusal = number.is_multiple_of(15).then_some(429);
    faults
}

impl Fault {
    pub fn inflict(self, rig: &Rig, fleet: &mut Fleet) {
        rig.provider.mood().down = self.refusal.map(|status| (status, "simulated"));
        std::thread::sleep(self.lull);
        match self.blow {
            Blow::Kill => fleet.kill_and_replace(self.place),
            Blow::Freeze(length) => fleet.freeze(self.place, length),
        }
        rig.provider.mood().down = None;
    }
}
