//! The requests of an OpenAI batch file, which go to the provider unchanged, and their replies.

mod content;
mod request;
mod response;

pub use self::request::{BatchFileRequest, BatchFileSummary, InputBytes, embedding_inputs};
pub use self::response::{BatchResponse, output_and_response};
