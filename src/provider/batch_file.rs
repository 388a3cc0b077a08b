//! The lines of a batch, kept in a temporary file until they are sent.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use bytes::Bytes;
use futures::Stream;
use tokio_util::io::ReaderStream;

const BUFFER_BYTES: usize = 64 * 1024;

/// The most that one batch may hold.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub requests: u64,
    pub bytes: u64,
}

/// The file has no name, so nothing of it outlives the process.
pub struct BatchFile {
    file: BufWriter<File>,
    bytes: u64,
    /// The provider's name for it, once it has been uploaded.
    pub(super) id: Option<String>,
}

impl BatchFile {
    pub fn new() -> io::Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?);
        Ok(Self { file, bytes: 0, id: None })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// `line` has no line break. One goes between each two lines.
    pub fn push(&mut self, line: &[u8]) -> io::Result<()> {
        let separator: &[u8] = if self.bytes == 0 { b"" } else { b"\n" };
        self.bytes += (separator.len() + line.len()) as u64;
        self.file.write_all(separator)?;
        self.file.write_all(line)
    }

    /// To read it from its start.
    pub fn open(&mut self) -> io::Result<File> {
        self.file.rewind()?;
        self.file.get_ref().try_clone()
    }

    pub(super) fn stream(&mut self) -> io::Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
        Ok(ReaderStream::with_capacity(tokio::fs::File::from_std(self.open()?), BUFFER_BYTES))
    }
}
