//! Copies the write-ahead log into the file on a thread of its own.
//!
//! SQLite would do that during a commit, and every call would wait for two flushes to disk. The log
//! can only start over once all of it is copied, so the writer copies the last few pages itself.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use rusqlite::{Connection, ffi};

const PAGES_PER_CHECKPOINT: i64 = 3000;

/// Each pass copies what was written during the pass before, which leaves less for the writer.
const PASSES: usize = 2;

pub struct Checkpointer {
    requests: Option<SyncSender<()>>,
    thread: Option<JoinHandle<()>>,
    is_copying: bool,
    has_copied: Arc<AtomicBool>,
}

impl Checkpointer {
    pub fn start(path: PathBuf) -> std::io::Result<Self> {
        let ((requests, requested), has_copied) =
            (mpsc::sync_channel(1), Arc::<AtomicBool>::default());
        let done = has_copied.clone();
        let thread = std::thread::Builder::new().name("checkpoint".into()).spawn(move || {
            // Whatever fails here is left to SQLite's own checkpoints.
            if let Some(connection) =
                requested.recv().ok().and_then(|()| Connection::open(path).ok())
            {
                for () in std::iter::once(()).chain(requested) {
                    for _ in 0..PASSES {
                        copy_log(&connection);
                        flush_file(&connection);
                    }
                    done.store(true, Relaxed);
                }
            }
        })?;
        Ok(Self { requests: Some(requests), thread: Some(thread), is_copying: false, has_copied })
    }

    /// Call it after each commit.
    pub fn keep_up_with(&mut self, writer: &Connection) {
        if self.has_copied.swap(false, Relaxed) {
            copy_log(writer);
            self.is_copying = false;
        } else if !self.is_copying
            && pages_to_copy(writer).is_ok_and(|pages| pages > PAGES_PER_CHECKPOINT)
        {
            self.is_copying =
                self.requests.as_ref().is_some_and(|requests| requests.try_send(()).is_ok());
        }
    }
}

fn copy_log(connection: &Connection) {
    connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").ok();
}

/// SQLite flushes the file only in a checkpoint that reaches the end of the log. Under load, the writer
/// runs that checkpoint, and all calls wait for it. Flushing here first makes that wait short.
///
/// It uses SQLite's own handle, because closing a second one would drop this process's locks on the
/// file.
fn flush_file(connection: &Connection) {
    let mut file: *mut ffi::sqlite3_file = std::ptr::null_mut();
    // SAFETY: this opcode stores a pointer to the connection's open file, which lives as long as the
    // connection. No other thread uses the connection.
    unsafe {
        let opcode = ffi::SQLITE_FCNTL_FILE_POINTER;
        ffi::sqlite3_file_control(
            connection.handle(),
            c"main".as_ptr(),
            opcode,
            (&raw mut file).cast(),
        );
        if let Some(sync) = file.as_ref().and_then(|file| file.pMethods.as_ref()?.xSync) {
            sync(file, ffi::SQLITE_SYNC_NORMAL);
        }
    }
}

fn pages_to_copy(connection: &Connection) -> rusqlite::Result<i64> {
    connection
        .prepare_cached("PRAGMA wal_checkpoint(NOOP)")?
        .query_row([], |row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?))
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.requests = None;
        self.thread.take().map(JoinHandle::join);
    }
}
