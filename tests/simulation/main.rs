//! The real engine on virtual time, among faults that a seed decides. See `docs/simulation.md`.

mod audit;
mod aws;
mod batches;
mod cases;
mod chaos;
mod dead_letters;
mod every_step;
mod failover;
mod flows;
mod limits;
mod memory;
mod reuse;
mod scale;
mod traps;
mod upkeep;
mod world;
