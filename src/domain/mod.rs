//! Jobs, chunks, messages and their pure transitions. No I/O: time is passed in.

mod account;
pub(crate) mod as_pair;
mod batch;
mod bill;
mod canonical;
mod chunk;
mod conversation;
mod error_streak;
mod flow;
mod ids;
mod job;
mod judge;
mod message;
mod money;
mod open_call;
mod options;
mod outcome;
mod price;
mod quota;
mod routing;
mod schema;
mod spec;
mod tenant;
mod time;
mod tool;

pub use account::*;
pub use batch::*;
pub use bill::*;
pub use canonical::*;
pub use chunk::*;
pub use conversation::*;
pub use error_streak::*;
pub use flow::*;
pub use ids::*;
pub use job::*;
pub use judge::*;
pub use message::*;
pub use money::*;
pub use open_call::*;
pub use options::*;
pub use outcome::*;
pub use price::*;
pub use quota::*;
pub use routing::*;
pub use schema::*;
pub use spec::*;
pub use tenant::*;
pub use time::*;
pub use tool::*;

/// For `skip_serializing_if`, which keeps stored records small.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
