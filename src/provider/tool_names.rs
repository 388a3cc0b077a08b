//! The names that every provider accepts for a tool.

use std::borrow::Cow;

use crate::domain::{Part, Turn};

pub const NAME_BYTES_MAX: usize = 64;

/// `name` as up to 64 letters, digits, `_` and `-`. Gemini also wants a letter first.
pub fn accepted(name: &str) -> String {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
    let mut name = format!("{}{}", if starts_well { "" } else { "tool_" }, plain(name));
    name.truncate(NAME_BYTES_MAX);
    name
}

/// `text` with `_` in place of anything but ASCII letters, digits and `-`.
pub fn plain(text: &str) -> String {
    text.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")
}

/// A model may call a tool by a name that it has made up, and that its provider refuses when the turn
/// is sent back.
pub(super) fn with_accepted_names(turns: &[Turn]) -> Cow<'_, [Turn]> {
    if turns.iter().flat_map(Turn::tool_calls).all(|call| accepted(&call.name) == call.name) {
        return turns.into();
    }
    let mut turns = turns.to_vec();
    for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
        if let Part::ToolCall(call) = part {
            call.name = accepted(&call.name);
        }
    }
    turns.into()
}
