//! OpenAI's batches: requests that are relayed as they are, their replies, and the API around them.

mod batches;
mod content;
mod files;
mod ids;
mod request;
mod result;
mod view;

pub use self::batches::NewBatch;
pub use self::files::{FileFilter, FileView, INPUT_PURPOSE};
pub use self::ids::{BatchFileId, BatchId};
pub(super) use self::request::{BatchRequest, Survey};
pub(super) use self::result::output_and_response;
pub use self::result::{BatchResponse, BatchResult};
pub use self::view::BatchView;
