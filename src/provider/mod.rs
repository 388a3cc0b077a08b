//! One call to a model, and its classified outcome.
//!
//! [`Endpoint::connect`] gives a [`Provider`]. Its `client` sends a [`Request`] in one of the wire
//! formats of `protocol`, collects the reply in a `generation`, and classifies any `error`.

mod api_error;
mod aws;
mod batch;
mod batch_api;
mod batch_file;
mod blocks;
mod client;
mod detect;
mod endpoint;
mod error;
mod finish_reason;
mod generation;
mod http;
mod interface;
mod limits;
mod openai_apis;
mod options;
mod passthrough;
mod protocol;
mod reply;
mod request;
mod secrets;
mod setup_error;
mod stream;
mod think_tags;
pub(crate) mod tool_names;
mod transport;
mod url;
mod workarounds;

#[cfg(feature = "aws")]
pub use self::aws::sign_for_aws;
pub use self::batch_api::{
    BatchApi, BatchError, BatchStatus, Found, Intent, LineResult, Lines, ResultLine,
};
pub use self::batch_file::{BatchFile, BatchLimits};
pub use self::endpoint::{Endpoint, Kind};
pub use self::interface::Provider;
pub use self::options::{Headers, MaxTokensField, OpenAiApi, Options, Region};
pub use self::reply::{PassthroughReply, RawResponse, Reply, Route};
pub use self::request::{Request, Sink, Streaming, check_params};
pub(crate) use self::secrets::Secrets;
pub use self::setup_error::SetupError;
pub(crate) use self::url::is_loopback;
pub use self::workarounds::Form;
