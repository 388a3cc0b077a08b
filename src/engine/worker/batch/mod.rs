//! A worker's part in provider batches. `domain/job/batching` has the states and the decisions.
//!
//! `trial` makes one live call before the first batch, and `park` takes a row out of the window.
//! The rest is the job's `driver`: it has `draft` write a batch, `send` create it, `check` follow it
//! to its end, and `collect` store its results.

mod check;
mod collect;
mod draft;
mod driver;
mod park;
mod send;
mod trial;

pub(super) use self::park::SetAside;
pub(super) use self::trial::Routed;
