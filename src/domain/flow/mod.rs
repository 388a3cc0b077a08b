//! A row's path through a job's steps: which calls it needs next, given those that it has made.
//!
//! A job with a single prompt is a flow of one step.

mod graph;
mod history;
mod progress;
mod state;
mod step;

pub use self::graph::{Graph, GraphError, Node};
pub use self::history::{CallId, Entry, History, Output, turns_of};
pub use self::progress::{StepCounters, StepProgress, StepStatus};
pub use self::state::{Expressions, FlowState, Plan, StepValue, items_of};
pub use self::step::{ModelStep, StepAction, StepSpec};

pub const STEPS_MAX: usize = 64;
/// The most items that one `each` may have.
pub const ITEMS_MAX: usize = 1000;
/// The upper limit on `max_turns`.
pub const TURNS_MAX: u16 = 100;
pub const DEFAULT_TURNS: u16 = 8;
/// The most tool calls in one reply of the model.
pub const TOOL_CALLS_MAX: usize = 128;
/// The limit on the total size of one row's answers and tool results.
pub const HISTORY_BYTES_MAX: u64 = 16 << 20;
