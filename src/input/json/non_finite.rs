//! Python writes `NaN` and `Infinity`, which JSON does not have.

use std::io::{self, BufRead, Read};

use encoding_rs::UTF_8;

use crate::input::error::Fault;
use crate::input::text::Text;

/// `NaN` is how pandas marks a missing value. The infinities become text, so that they stay visible.
const REPLACEMENTS: [(&str, &str); 3] =
    [("NaN", "null"), ("Infinity", "\"Infinity\""), ("-Infinity", "\"-Infinity\"")];
const WORD_BYTES_MAX: usize = "-Infinity".len();

/// The same text, with those words replaced wherever they stand outside a string.
pub fn replace(text: Text) -> Result<Text, Fault> {
    Text::decode(Box::new(Replacer { text, place: Place::Outside, pending: b"" }), UTF_8)
}

struct Replacer {
    text: Text,
    place: Place,
    /// What is left to be read of a replacement.
    pending: &'static [u8],
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    InString,
    AfterBackslash,
}

impl Read for Replacer {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.pending.is_empty() && self.place == Place::Outside {
            let ahead = self.text.peek(WORD_BYTES_MAX)?;
            if let Some((word, json)) = REPLACEMENTS.iter().find(|(w, _)| ahead.starts_with(w)) {
                self.text.consume(word.len());
                self.pending = json.as_bytes();
            }
        }
        if !self.pending.is_empty() {
            return self.pending.read(out);
        }
        // Copies up to the next byte that may start one of the words.
        let ahead = self.text.fill_buf()?;
        let ahead = &ahead[..ahead.len().min(out.len())];
        let mut copied = 0;
        while let Some(&byte) = ahead.get(copied) {
            self.place = match (self.place, byte) {
                (Place::Outside, b'N' | b'I' | b'-') if copied > 0 => break,
                (Place::Outside, b'"') | (Place::AfterBackslash, _) => Place::InString,
                (Place::InString, b'"') => Place::Outside,
                (Place::InString, b'\\') => Place::AfterBackslash,
                (place, _) => place,
            };
            copied += 1;
            if self.place == Place::InString {
                let rest = &ahead[copied..];
                copied += memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
            }
        }
        out[..copied].copy_from_slice(&ahead[..copied]);
        self.text.consume(copied);
        Ok(copied)
    }
}
