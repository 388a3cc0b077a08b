//! One process's connection to the world. A crash or a freeze is the link going silent: the
//! process's tasks run on, but nothing that they do reaches anyone.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use promptmill::domain::Timestamp;
use promptmill::ports::{Key, PortError, PortResult};
use tokio_util::sync::CancellationToken;

use super::World;

pub struct Link {
    pub world: Arc<World>,
    pub number: usize,
    /// Tells a worker to stop. After a crash, that keeps its timers from slowing the run down.
    pub stop: CancellationToken,
    pub life: Mutex<Life>,
}

#[derive(Default)]
pub struct Life {
    pub is_dead: bool,
    pub frozen_until: Timestamp,
    /// It crashes at this step from now. Each request and each reply is a step.
    pub steps_left: Option<u64>,
    /// What the embedded back end deletes when the process dies.
    pub mortal_record: Option<Key>,
}

pub fn unavailable<T>(why: &str) -> PortResult<T> {
    Err(PortError::Unavailable(why.into()))
}

impl Link {
    pub fn crash(&self) {
        let (world, mut life) = (&self.world, self.life.lock());
        life.is_dead = true;
        self.stop.cancel();
        world.traffic.lock().crashes += 1;
        world.audit.lock().note_death(self.number);
        if let Some(key) = life.mortal_record.take().filter(|_| !world.config.is_remote) {
            world.store.0.lock().rows.remove(&key);
        }
    }

    /// Returns once the process can take its next step, which may be never.
    pub async fn step(&self) {
        let steps_left = self.life.lock().steps_left.take();
        match steps_left {
            Some(0) => self.crash(),
            _ => self.life.lock().steps_left = steps_left.map(|steps| steps - 1),
        }
        let thaw = self.life.lock().frozen_until;
        self.world.clock.sleep_until(thaw).await;
        if self.life.lock().is_dead {
            std::future::pending().await
        }
    }

    /// One call to a port: there, and back.
    pub async fn trip<T>(&self, call: impl Future<Output = PortResult<T>>) -> PortResult<T> {
        let round_trip = self.world.within(self.world.config.round_trip.clone());
        self.step().await;
        self.travel(round_trip / 2).await;
        self.world.trace(self.number);
        let result = match self.maybe_fail() {
            Ok(()) => call.await,
            Err(error) => Err(error),
        };
        self.travel(round_trip - round_trip / 2).await;
        self.step().await;
        self.maybe_fail().and(result)
    }

    async fn travel(&self, millis: u64) {
        let stalls = self.world.chance(self.world.faults.lock().stalls);
        let millis = if stalls { self.world.within(100..2000) } else { millis };
        if millis > 0 {
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
    }

    pub fn maybe_fail(&self) -> PortResult<()> {
        if !self.world.chance(self.world.faults.lock().errors) {
            return Ok(());
        }
        self.world.traffic.lock().errors += 1;
        unavailable("the connection was cut")
    }
}
