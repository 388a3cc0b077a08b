//! The workers of a random run, and what befalls them.

use std::sync::Arc;
use std::time::Duration;

use promptmill::domain::Timestamp;
use promptmill::engine::WorkerOptions;

use crate::world::{Process, World, secs};

const LEASE: Duration = Duration::from_secs(12);

pub struct Fleet {
    world: Arc<World>,
    size: usize,
    workers: Vec<Process>,
    troubled_until: Timestamp,
}

impl Fleet {
    pub fn new(world: &Arc<World>) -> Self {
        let size = world.within(1..5) as usize;
        let mut fleet =
            Self { world: world.clone(), size, workers: Vec::new(), troubled_until: world.now() };
        fleet.hire();
        fleet
    }

    fn hire(&mut self) {
        self.workers.retain(|worker| !worker.is_dead());
        while self.workers.len() < self.size {
            let (slots, grace) = (self.world.pick(&[1, 4, 32]), secs(self.world.pick(&[1, 25])));
            let options = WorkerOptions {
                slots: Some(slots),
                grace,
                lease: LEASE,
                ..WorkerOptions::default()
            };
            self.workers.push(self.world.worker_with(options));
        }
    }

    pub fn strike(&mut self) {
        self.hire();
        let world = self.world.clone();
        let (victim, duration) = (world.pick(&self.workers), secs(world.within(1..30)));
        let provider = world.pick(&[&world.main, &world.main, &world.other]);
        match world.within(0..14) {
            0..2 => victim.crash(),
            2..4 => victim.crash_at_step(world.within(0..100)),
            4..7 => victim.freeze(duration),
            7 => victim.stop(),
            8 if self.trouble_left().is_zero() => world.take_store_down(duration),
            9..11 => provider.lock().down_until = world.now() + duration / 2,
            11 => provider.lock().blocked_until = world.now() + duration / 2,
            _ => return,
        }
        self.troubled_until = self.troubled_until.max(world.now() + duration);
    }

    pub fn trouble_left(&self) -> Duration {
        self.troubled_until.since(self.world.now())
    }

    /// Any of the others may still be about to stop or crash.
    pub fn add_a_sound_worker(&mut self) {
        self.workers.push(self.world.worker());
    }

    pub async fn stop(&self) {
        self.workers.iter().for_each(Process::stop);
        self.world.until("the workers stop", || self.workers.iter().all(Process::is_dead)).await;
    }
}
