//! Finds the answer in text where a server has left the model's reasoning, in `<think>` tags.
//!
//! A request that holds a tag may well ask for it back, so that tag is then ordinary text.

use super::request::Request;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// `text` without the reasoning at its start.
pub fn answer<'t>(text: &'t str, request: &Request<'_>) -> &'t str {
    if let Some(rest) = text.trim_start().strip_prefix(OPEN) {
        if request.mentions(OPEN) {
            return text;
        }
        return rest.split_once(CLOSE).map_or("", |(_, answer)| answer.trim_start());
    }
    // Some chat templates put the opening tag into the prompt, so only the closing one comes.
    match split_at_closing_line(text) {
        Some((before, answer)) if !before.contains(OPEN) && !request.mentions(CLOSE) => {
            answer.trim_start()
        }
        _ => text,
    }
}

fn split_at_closing_line(text: &str) -> Option<(&str, &str)> {
    // Every answer is searched, and this is several times faster than `str::find`.
    let found = memchr::memmem::find(text.as_bytes(), CLOSE.as_bytes())?;
    let (before, after) = (&text[..found], &text[found + CLOSE.len()..]);
    let starts_line = before.trim_end_matches(' ').chars().next_back().is_none_or(|it| it == '\n');
    let ends_line = after.lines().next().is_none_or(|rest| rest.trim().is_empty());
    (starts_line && ends_line).then_some((before, after))
}

/// Follows a growing text, and gives each part of it that is known not to be a `<think>` block.
#[derive(Default)]
pub struct Preview {
    state: State,
    /// How many bytes have been given or passed over.
    position: usize,
}

#[derive(Default)]
enum State {
    /// The text so far could be the start of the opening tag.
    #[default]
    Undecided,
    Thinking,
    AfterThinking,
    Answering,
}

impl Preview {
    /// What can be shown now that the whole text so far is `text`.
    pub fn advance<'t>(&mut self, text: &'t str, request: &Request<'_>) -> &'t str {
        loop {
            let unread = text.get(self.position..).unwrap_or_default();
            let trimmed = unread.trim_start();
            match self.state {
                State::Undecided if trimmed.starts_with(OPEN) && !request.mentions(OPEN) => {
                    self.state = State::Thinking;
                }
                State::Undecided if OPEN.starts_with(trimmed) => return "",
                State::Undecided => self.state = State::Answering,
                State::Thinking => {
                    let Some(found) = unread.find(CLOSE) else {
                        // The last bytes may be the start of the closing tag.
                        let searched = unread.len().saturating_sub(CLOSE.len());
                        self.position += unread.floor_char_boundary(searched);
                        return "";
                    };
                    self.position += found + CLOSE.len();
                    self.state = State::AfterThinking;
                }
                State::AfterThinking => {
                    self.position += unread.len() - trimmed.len();
                    if trimmed.is_empty() {
                        return "";
                    }
                    self.state = State::Answering;
                }
                State::Answering => {
                    self.position += unread.len();
                    return unread;
                }
            }
        }
    }
}
