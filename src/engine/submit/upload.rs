//! Lets the blocking readers of `input` read an upload, a part at a time.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tokio::sync::mpsc;

use super::{CheckedRequest, Prepared, Submitter};
use crate::domain::FileId;
use crate::engine::error::Result;
use crate::engine::hooks::UploadedFile;
use crate::input::{InputError, Source, paced};

/// Reading blocks, so use it on a blocking thread.
pub struct UploadReader {
    parts: mpsc::Receiver<Bytes>,
    part: Bytes,
}

impl Read for UploadReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.is_empty() {
            self.part = self.parts.blocking_recv().unwrap_or_default();
        }
        (&mut self.part).reader().read(buffer)
    }
}

impl Submitter {
    /// `open` is given the upload's name and content, and must read nothing until it is iterated.
    pub(crate) async fn prepare_upload<S>(
        &self,
        checked: &CheckedRequest,
        id: FileId,
        open: impl FnOnce(String, UploadReader) -> S,
    ) -> Result<Prepared>
    where
        S: Iterator<Item = Result<Source, InputError>> + Send + 'static,
    {
        let prepare = |name, content| checked.prepare_blocking(paced(open(name, content)));
        self.read_upload(&checked.tenant, id, prepare).await
    }

    /// Runs `read` on the upload's name and content, while the content is fetched.
    pub(super) async fn read_upload<T, F: Future<Output = Result<T>>>(
        &self,
        tenant: &str,
        id: FileId,
        read: impl FnOnce(String, UploadReader) -> F,
    ) -> Result<T> {
        let UploadedFile { name, content } = self.uploads.open(tenant, id).await?;
        let (sender, parts) = mpsc::channel(1);
        let reading = read(name, UploadReader { parts, part: Bytes::new() });
        let (fed, outcome) = tokio::join!(feed(content, sender), reading);
        // A storage error comes first, since to the reader it looks like the end of the file.
        fed.and(outcome)
    }
}

async fn feed(
    mut content: BoxStream<'static, Result<Bytes>>,
    reader: mpsc::Sender<Bytes>,
) -> Result<()> {
    while let Some(part) = content.try_next().await? {
        if reader.send(part).await.is_err() {
            break;
        }
    }
    Ok(())
}
