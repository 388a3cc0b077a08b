//! OpenAI's batch format: requests that are relayed as they are, and their replies.

mod request;
mod result;

pub(super) use self::request::{BatchRequest, Survey};
pub(super) use self::result::readable;
pub use self::result::{BatchResponse, BatchResult};
