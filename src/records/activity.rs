//! Counts of the calls that all workers have made lately, in one record for each minute.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::Storable;

/// Keeps a record small. The calls of further series are counted together, under empty names.
const SERIES_MAX: usize = 100;

/// One minute's calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ActivityMinute {
    /// Minutes since the Unix epoch. A later minute overwrites the record.
    pub number: u64,
    pub series: Vec<CallSeries>,
}

/// One tenant's calls to one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallSeries {
    pub tenant: String,
    pub provider: String,
    pub model: String,
    /// By the second of the minute in which the calls ended.
    pub seconds: BTreeMap<u8, CallCounts>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CallCounts {
    #[serde(default, skip_serializing_if = "is_zero")]
    pub answered: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failed: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub throttled: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub tokens: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl AddAssign for CallCounts {
    fn add_assign(&mut self, other: Self) {
        self.answered += other.answered;
        self.failed += other.failed;
        self.throttled += other.throttled;
        self.tokens = self.tokens.saturating_add(other.tokens);
    }
}

impl ActivityMinute {
    pub fn new(number: u64) -> Self {
        Self { number, series: Vec::new() }
    }

    /// The counts of a tenant, a provider and a model. It allocates only for a new series.
    pub fn seconds_of(&mut self, names: [&str; 3]) -> &mut BTreeMap<u8, CallCounts> {
        let find = |names| self.series.iter().position(|series| series.names() == names);
        let has_room = self.series.len() < SERIES_MAX;
        let names = if has_room || find(names).is_some() { names } else { [""; 3] };
        let place = find(names).unwrap_or_else(|| {
            let [tenant, provider, model] = names.map(String::from);
            self.series.push(CallSeries { tenant, provider, model, seconds: BTreeMap::new() });
            self.series.len() - 1
        });
        &mut self.series[place].seconds
    }

    pub fn add(&mut self, other: &Self) {
        for series in &other.series {
            let seconds = self.seconds_of(series.names());
            for (second, counts) in &series.seconds {
                *seconds.entry(*second).or_default() += *counts;
            }
        }
    }
}

impl CallSeries {
    fn names(&self) -> [&str; 3] {
        [&self.tenant, &self.provider, &self.model]
    }
}

impl Storable for ActivityMinute {}
