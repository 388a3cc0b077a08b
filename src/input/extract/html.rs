//! The text that a browser would show. Tokens suffice, so no nesting can make this slow.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, State, Tokenizer};

use super::{Gap, Prose};
use crate::input::error::{Fault, Problem};
use crate::input::limits::EXTRACTED_BYTES_MAX;
use crate::input::text::Text;

const UNSEEN: [&str; 7] = ["script", "style", "template", "noscript", "iframe", "svg", "select"];
const BLOCKS: [&str; 21] = [
    "address",
    "article",
    "aside",
    "blockquote",
    "body",
    "caption",
    "details",
    "div",
    "dl",
    "figure",
    "footer",
    "form",
    "header",
    "hr",
    "main",
    "nav",
    "p",
    "pre",
    "section",
    "table",
    "title",
];

enum Token {
    Start(String),
    SelfClosing,
    End(String),
    Text(String),
}

pub fn html(mut text: Text) -> Result<String, Fault> {
    let markup = text.peek(EXTRACTED_BYTES_MAX + 1)?;
    if markup.len() > EXTRACTED_BYTES_MAX {
        return Err(Problem::TooLarge { what: "the page", limit: EXTRACTED_BYTES_MAX }.into());
    }
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
        let string = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match event {
            CallbackEvent::OpenStartTag { name } => Some(Token::Start(string(name))),
            CallbackEvent::CloseStartTag { self_closing: true } => Some(Token::SelfClosing),
            CallbackEvent::EndTag { name } => Some(Token::End(string(name))),
            CallbackEvent::String { value } => Some(Token::Text(string(value))),
            _ => None,
        }
    });
    // Without this, a `<` inside a script would start a tag.
    emitter.naively_switch_states(true);
    let mut page = Page::default();
    let mut tokens = Tokenizer::new_with_emitter(markup, emitter);
    while let Some(Ok(token)) = tokens.next() {
        // In XHTML, `<script/>` is a whole element, and what follows it is markup again.
        if matches!(token, Token::SelfClosing) {
            tokens.set_state(State::Data);
        }
        page.read(token)?;
    }
    Ok(page.prose.text)
}

#[derive(Default)]
struct Page {
    prose: Prose,
    last_opened: String,
    /// The element being skipped, and how many of its name are open.
    unseen: Option<(String, usize)>,
    preformatted: bool,
    in_cell: bool,
}

impl Page {
    fn read(&mut self, token: Token) -> Result<(), Problem> {
        match token {
            Token::Start(name) => {
                self.tag(&name, true);
                self.last_opened = name;
            }
            Token::SelfClosing => {
                let name = std::mem::take(&mut self.last_opened);
                if UNSEEN.contains(&name.as_str()) {
                    self.tag(&name, false);
                }
            }
            Token::End(name) => self.tag(&name, false),
            Token::Text(_) if self.unseen.is_some() => {}
            Token::Text(text) if self.preformatted => self.prose.push(&text)?,
            Token::Text(text) => {
                for (index, word) in text.split(char::is_whitespace).enumerate() {
                    if index > 0 {
                        self.prose.gap(Gap::Space);
                    }
                    self.prose.push(word)?;
                }
            }
        }
        Ok(())
    }

    fn tag(&mut self, name: &str, opens: bool) {
        if let Some((skipped, open)) = &mut self.unseen {
            if skipped == name {
                *open = if opens { *open + 1 } else { *open - 1 };
            }
            self.unseen.take_if(|(_, open)| *open == 0);
            return;
        }
        match (name, name.as_bytes()) {
            _ if opens && UNSEEN.contains(&name) => self.unseen = Some((name.to_owned(), 1)),
            // A cell's end tag is optional.
            ("td" | "th", _) if opens && self.in_cell => self.prose.end_cell(),
            ("td" | "th", _) => self.in_cell = true,
            ("tr", _) => {
                self.in_cell = false;
                self.prose.gap(Gap::Line);
            }
            ("br", _) if self.prose.gap == Gap::Line => self.prose.gap(Gap::Paragraph),
            ("br" | "dt" | "dd" | "ul" | "ol", _) => self.prose.gap(Gap::Line),
            ("li", _) => {
                self.prose.end_paragraph(Gap::Line);
                if opens {
                    self.prose.list_item();
                }
            }
            (_, [b'h', level @ b'1'..=b'6']) => {
                self.prose.end_paragraph(Gap::Paragraph);
                if opens {
                    self.prose.heading(usize::from(level - b'0'));
                }
            }
            _ if BLOCKS.contains(&name) => self.prose.gap(Gap::Paragraph),
            _ => {}
        }
        if name == "pre" {
            self.preformatted = opens;
        }
    }
}
