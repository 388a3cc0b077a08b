//! HTTP as every protocol uses it, on reqwest.

mod connections;
mod response;
mod settings;
mod slot;

pub use self::connections::{Connections, MakeBody};
pub use self::response::{REPLY_BYTES_MAX, Response};
