//! The chunk map: a job's progress in at most 200 cells, worked out from the job record alone.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Job, State};

const CELLS_MAX: u32 = 200;

/// How many of a cell's positions have settled without an answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Gaps {
    pub failed: u32,
    pub canceled: u32,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ChunkMap {
    /// How many positions each cell but the last stands for.
    pub cell_size: u32,
    pub cells: Vec<MapCell>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct MapCell {
    pub succeeded: u32,
    pub failed: u32,
    pub canceled: u32,
    /// Released to the workers.
    pub open: u32,
    pub waiting: u32,
}

impl Job {
    fn cell_size(&self) -> u32 {
        self.positions().div_ceil(CELLS_MAX).max(1)
    }

    /// `None` for the chunks of a reduce.
    pub(super) fn cell_of(&self, index: u32) -> Option<u32> {
        (index < self.positions()).then(|| index / self.cell_size())
    }

    pub fn chunk_map(&self) -> ChunkMap {
        let (cell_size, positions) = (self.cell_size(), self.positions());
        let parked = self.batching.parked();
        let cell = |number: u32| {
            let (start, end) = (number * cell_size, positions.min((number + 1) * cell_size));
            let Gaps { failed, canceled } =
                self.counters.gaps.get(&number).copied().unwrap_or_default();
            let open = self.open.0.range(start..end).count() as u32
                + parked.range_cardinality(start..end) as u32;
            let unreleased = end - self.next.clamp(start, end);
            let succeeded = end - start - unreleased - open - failed - canceled;
            match self.state {
                State::Halted(_) => {
                    MapCell { succeeded, failed, canceled: canceled + unreleased, open, waiting: 0 }
                }
                _ => MapCell { succeeded, failed, canceled, open, waiting: unreleased },
            }
        };
        ChunkMap { cell_size, cells: (0..positions.div_ceil(cell_size)).map(cell).collect() }
    }
}
