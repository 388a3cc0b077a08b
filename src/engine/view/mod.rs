//! Jobs and results as users see them, in the CLI's JSON and over HTTP.

mod batches;
mod job;
mod result;
mod waiting;

pub use self::batches::RemoteBatchView;
pub use self::job::{
    CountedError, JobResult, JobState, JobUsage, JobView, Progress, Step, StepView,
};
pub(super) use self::job::{error, priced};
pub use self::result::{ResultStatus, ResultView};
pub(super) use self::waiting::stalled;
