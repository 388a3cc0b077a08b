//! The calls that a row has finished.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::{Digest, Part, Payload, Provenance, ToolResult, Turn, is_default};

/// Identifies one call of a row. A job with a single prompt makes only the default one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallId {
    pub step: u16,
    /// The index in the step's `each`, or 0.
    pub item: u16,
    /// How many replies of the model came before.
    pub turn: u16,
    /// `None` for the step's own call; otherwise one of the tool calls in that turn's reply.
    pub tool_call: Option<u16>,
}

/// One finished call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub call: CallId,
    pub output: Output,
    /// The key by which later jobs may find it.
    pub cache_key: Option<Digest>,
    pub is_reused: bool,
    /// `None` for a call to a tool.
    pub provenance: Option<Box<Provenance>>,
    /// If the model answered a correction by calling tools: what it had been told was wrong. Later
    /// turns have to repeat that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejection: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Answer(String),
    /// A reply in which the model calls tools.
    ToolCalls(Vec<Part>),
    ToolResult {
        content: String,
        is_error: bool,
    },
}

impl Output {
    /// `None` for a reply that calls tools.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Answer(text) | Self::ToolResult { content: text, .. } => Some(text),
            Self::ToolCalls(_) => None,
        }
    }

    /// The text as a row's `output`. A tool's result that is a JSON string loses its quotes.
    pub fn as_answer(&self) -> Option<String> {
        let unquoted = match self {
            Self::ToolResult { content, .. } => serde_json::from_str(content).ok(),
            Self::Answer(_) | Self::ToolCalls(_) => None,
        };
        unquoted.or_else(|| self.text().map(str::to_owned))
    }
}

impl Entry {
    pub fn size(&self) -> usize {
        const OVERHEAD: usize = 128;
        OVERHEAD
            + self.rejection.as_deref().map_or(0, str::len)
            + match &self.output {
                Output::Answer(text) | Output::ToolResult { content: text, .. } => text.len(),
                Output::ToolCalls(parts) => serde_json::to_vec(parts).map_or(0, |json| json.len()),
            }
    }
}

/// A row's entries as its chunk stores them. The older ones move to blobs, so that adding an entry
/// never rewrites a long history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Blobs that each hold a list of older entries.
    pub segments: Vec<Payload>,
    pub recent: Vec<Entry>,
    /// Whether the last entry's answer is left empty, because it is also the row's result.
    #[serde(default, skip_serializing_if = "is_default")]
    ends_with_result: bool,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty() && self.recent.is_empty()
    }

    /// Keeps the row's `result` from being stored twice.
    pub fn leave_out(&mut self, result: Option<&Payload>) {
        if let (Some(Payload::Inline(result)), Some(Entry { output: Output::Answer(answer), .. })) =
            (result, self.recent.last_mut())
            && answer.as_bytes() == result
        {
            (*answer, self.ends_with_result) = (String::new(), true);
        }
    }

    /// Undoes [`Self::leave_out`].
    pub fn restored(mut self, result: Option<&Payload>) -> Self {
        if let (true, Some(Payload::Inline(result)), Some(last)) =
            (std::mem::take(&mut self.ends_with_result), result, self.recent.last_mut())
        {
            last.output = Output::Answer(String::from_utf8_lossy(result).into_owned());
        }
        self
    }

    pub fn recent_size(&self) -> usize {
        self.recent.iter().map(Entry::size).sum()
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().map(Payload::size).sum::<u64>() + self.recent_size() as u64
    }
}

/// The conversation that has led up to `call`: the model's earlier replies, with their tool results.
pub fn turns_of(call: CallId, entries: &BTreeMap<CallId, Entry>) -> Vec<Turn> {
    let output = |turn, tool_call| Some(&entries.get(&CallId { turn, tool_call, ..call })?.output);
    let turn_at = |turn| {
        let Output::ToolCalls(parts) = output(turn, None)? else { return None };
        let results = Part::tool_calls(parts).zip(0..).filter_map(|(asked, number)| {
            let Output::ToolResult { content, is_error } = output(turn, Some(number))? else {
                return None;
            };
            Some(ToolResult {
                call_id: asked.id.clone(),
                content: content.clone(),
                is_error: *is_error,
            })
        });
        Some(Turn { results: results.collect(), parts: parts.clone() })
    };
    (0..call.turn).filter_map(turn_at).collect()
}
