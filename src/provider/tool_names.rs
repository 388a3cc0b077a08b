//! Translates tools' names into ones that every provider accepts, and back.

use std::collections::HashMap;

use crate::domain::{Part, ToolSpec, Turn};

const NAME_BYTES_MAX: usize = 64;

/// Holds only the names that need translating, such as one that starts with a digit.
pub struct ToolNames<'a> {
    /// By the name that the provider sees.
    originals: HashMap<String, &'a str>,
}

impl<'a> ToolNames<'a> {
    /// The same `tools` always give the same names, as a conversation needs.
    pub fn of(tools: &'a [ToolSpec]) -> Self {
        let mut originals = HashMap::new();
        for tool in tools.iter().filter(|tool| accepted(&tool.name, "") != tool.name) {
            let (mut name, mut number) = (accepted(&tool.name, ""), 1);
            while originals.contains_key(&name) || tools.iter().any(|other| other.name == name) {
                number += 1;
                name = accepted(&tool.name, &format!("_{number}"));
            }
            originals.insert(name, &*tool.name);
        }
        Self { originals }
    }

    /// Copies of `tools` and `turns` with the names that the provider sees.
    pub fn translate(&self, tools: &[ToolSpec], turns: &[Turn]) -> (Vec<ToolSpec>, Vec<Turn>) {
        let (mut tools, mut turns) = (tools.to_vec(), turns.to_vec());
        let of_calls = turns.iter_mut().flat_map(|turn| names_of_calls(&mut turn.parts));
        for name in tools.iter_mut().map(|tool| &mut tool.name).chain(of_calls) {
            let known = self.originals.iter().find(|(_, original)| *original == name);
            // A name that the model made up may be one that the provider refuses, too.
            *name = known.map_or_else(|| accepted(name, ""), |(accepted, _)| accepted.clone());
        }
        (tools, turns)
    }

    /// Gives the calls in a reply their tools' own names.
    pub fn restore(&self, parts: &mut [Part]) {
        for name in names_of_calls(parts) {
            if let Some(&original) = self.originals.get(name) {
                *name = original.to_owned();
            }
        }
    }
}

fn names_of_calls(parts: &mut [Part]) -> impl Iterator<Item = &mut String> {
    parts.iter_mut().filter_map(|part| match part {
        Part::ToolCall(call) => Some(&mut call.name),
        Part::Text(_) | Part::Opaque(_) => None,
    })
}

/// `name` and `suffix` as up to 64 letters, digits, `_` and `-`. Gemini also wants a letter first.
fn accepted(name: &str, suffix: &str) -> String {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
    let mut name = format!("{}{}", if starts_well { "" } else { "tool_" }, plain(name));
    name.truncate(NAME_BYTES_MAX - suffix.len());
    name + suffix
}

/// `text` with `_` in place of anything but ASCII letters, digits and `-`.
pub fn plain(text: &str) -> String {
    text.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")
}
