//! Bytes to checked text.

use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::{Fault, Problem};

const BLOCK_BYTES: u64 = 64 * 1024;

pub type Bytes = Box<dyn Read + Send>;

/// A stream of valid UTF-8. Anything else is a fault that names its line.
pub struct Text {
    decoded: Bytes,
    encoding: &'static Encoding,
    /// The start of a character that the last block cut in two.
    partial: Vec<u8>,
    buffer: String,
    consumed: usize,
    /// The line on which `buffer` ends.
    line: u64,
}

impl Text {
    /// A byte-order mark overrides `encoding`, so that one folder may mix the two.
    pub fn decode(mut bytes: Bytes, encoding: &'static Encoding) -> Result<Self, Fault> {
        let mut head = Vec::new();
        bytes.by_ref().take(3).read_to_end(&mut head)?;
        let encoding = Encoding::for_bom(&head).map_or(encoding, |(marked, _)| marked);
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding).filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(head).chain(bytes));
        Ok(Self { decoded: Box::new(decoded), encoding, ..Self::from(String::new()) })
    }

    /// The text read but not yet consumed: at least `bytes` of it, unless the input ends first.
    pub fn peek(&mut self, bytes: usize) -> Result<&str, Fault> {
        while self.buffer.len() - self.consumed < bytes && self.read_block()? {}
        Ok(&self.buffer[self.buffer.ceil_char_boundary(self.consumed)..])
    }

    /// Appends to the buffer; false at the end of the input.
    fn read_block(&mut self) -> Result<bool, Fault> {
        let spent = self.buffer.floor_char_boundary(self.consumed);
        self.buffer.drain(..spent);
        self.consumed -= spent;

        let mut block = std::mem::take(&mut self.partial);
        let ended = self.decoded.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? == 0;
        if block.contains(&0) {
            return Err(Problem::Binary.into());
        }
        let (valid, rest) = block.split_at(Encoding::utf8_valid_up_to(&block));
        let valid = str::from_utf8(valid).map_err(|_| self.undecodable(""))?;
        if str::from_utf8(rest).is_err_and(|error| ended || error.error_len().is_some()) {
            return Err(self.undecodable(valid));
        }
        // The decoder puts this character in place of bytes that it cannot read.
        if self.encoding != UTF_8
            && let Some((before, _)) = valid.split_once(char::REPLACEMENT_CHARACTER)
        {
            return Err(self.undecodable(before));
        }
        self.line += line_breaks(valid.as_bytes());
        self.buffer.push_str(valid);
        self.partial = rest.to_vec();
        Ok(!ended)
    }

    fn undecodable(&self, before: &str) -> Fault {
        Problem::Undecodable(self.encoding.name()).at(self.line + line_breaks(before.as_bytes()))
    }
}

pub fn line_breaks(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

impl From<String> for Text {
    fn from(buffer: String) -> Self {
        let decoded = Box::new(io::empty());
        Self { decoded, encoding: UTF_8, partial: Vec::new(), buffer, consumed: 0, line: 1 }
    }
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)?;
        Ok(&self.buffer.as_bytes()[self.consumed..])
    }

    fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }
}

impl Read for Text {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(out)?;
        self.consume(bytes);
        Ok(bytes)
    }
}
