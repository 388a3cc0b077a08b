//! Copies the write-ahead log into the file on a thread of its own.
//!
//! SQLite would do that within some commit, and every call would wait for the two flushes to disk.
//! It still does now and then, to start the log over, but finds little left to copy.

use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use rusqlite::Connection;

/// The log grows by about this much for each commit, and for each row that it changes.
const BYTES_PER_COMMIT: u64 = 48 * 1024;
const BYTES_PER_CHANGE: u64 = 1024;
const BYTES_PER_CHECKPOINT: u64 = 14 * 1024 * 1024;

pub struct Checkpointer {
    nudge: Option<SyncSender<()>>,
    thread: Option<JoinHandle<()>>,
    changes_seen: u64,
    bytes_logged: u64,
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
        Ok(Self { nudge: Some(nudge), thread: Some(thread), changes_seen: 0, bytes_logged: 0 })
    }

    pub fn keep_up_with(&mut self, writer: &Connection) {
        let changes = writer.total_changes() - self.changes_seen;
        self.changes_seen += changes;
        self.bytes_logged += changes.min(1) * BYTES_PER_COMMIT + changes * BYTES_PER_CHANGE;
        if self.bytes_logged > BYTES_PER_CHECKPOINT {
            self.bytes_logged = 0;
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
