//! Copies the write-ahead log into the file on a thread of its own.
//!
//! SQLite would do that within some commit, and every call would wait for the two flushes to disk.
//! It still does now and then, to start the log over, but finds little left to copy.

use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use rusqlite::Connection;

/// Some megabytes of log.
const CHANGES_PER_CHECKPOINT: u64 = 12_000;

pub struct Checkpointer {
    nudge: Option<SyncSender<()>>,
    thread: Option<JoinHandle<()>>,
    changes_at_last: u64,
}

impl Checkpointer {
    pub fn start(path: PathBuf) -> std::io::Result<Self> {
        let (nudge, nudges) = mpsc::sync_channel(1);
        let thread = std::thread::Builder::new().name("checkpoint".into()).spawn(move || {
            // Whatever fails here is left to the commits' own checkpoint.
            if let Some(connection) = nudges.recv().ok().and_then(|()| Connection::open(path).ok())
            {
                for () in std::iter::once(()).chain(nudges) {
                    connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").ok();
                }
            }
        })?;
        Ok(Self { nudge: Some(nudge), thread: Some(thread), changes_at_last: 0 })
    }

    pub fn keep_up_with(&mut self, writer: &Connection) {
        if writer.total_changes() - self.changes_at_last > CHANGES_PER_CHECKPOINT {
            self.changes_at_last = writer.total_changes();
            self.nudge.as_ref().map(|nudge| nudge.try_send(()));
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.nudge = None;
        self.thread.take().map(JoinHandle::join);
    }
}
