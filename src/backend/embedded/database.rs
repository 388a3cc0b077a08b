//! The one thread that touches SQLite. It commits whatever is waiting as one transaction.

use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::JoinHandle;

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::checkpointer::Checkpointer;
use super::schema::explain;
use crate::ports::{Durability, PortError, PortResult};

/// Bounds how long one transaction keeps other processes out.
const TASKS_PER_ROUND_MAX: usize = 512;

pub struct Database {
    tasks: Option<mpsc::Sender<Box<dyn Task>>>,
    thread: Option<JoinHandle<()>>,
}

impl Database {
    pub fn start(connection: Connection, path: PathBuf) -> std::io::Result<Self> {
        let (tasks, waiting) = mpsc::channel();
        let checkpointer = Checkpointer::start(path.clone())?;
        let session = Session { checkpointer, connection, path, durability: Durability::Crash };
        let thread = std::thread::Builder::new()
            .name("sqlite".into())
            .spawn(move || session.serve(&waiting))?;
        Ok(Self { tasks: Some(tasks), thread: Some(thread) })
    }

    pub async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> PortResult<T> {
        self.submit(None, work).await
    }

    pub async fn write<T: Send + 'static>(&self, work: impl Work<T>) -> PortResult<T> {
        self.submit(Some(Durability::Crash), work).await
    }

    pub async fn submit<T: Send + 'static>(
        &self,
        writes: Option<Durability>,
        work: impl Work<T>,
    ) -> PortResult<T> {
        let (caller, reply) = oneshot::channel();
        if let Some(tasks) = &self.tasks {
            // If the thread is gone, the task is dropped and the reply says so.
            tasks.send(Box::new(Call { writes, work: Some(work), output: None, caller })).ok();
        }
        reply.await.unwrap_or_else(|_| {
            Err(PortError::Unusable("the database thread has stopped; restart promptmill".into()))
        })
    }
}

impl Drop for Database {
    /// Closing folds the write-ahead log into the file, so that the file alone is a whole copy.
    fn drop(&mut self) {
        self.tasks = None;
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

pub trait Work<T>: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static {}

impl<T, F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static> Work<T> for F {}

/// A call with its types erased. Its caller hears nothing until the transaction has ended.
trait Task: Send {
    fn writes(&self) -> Option<Durability>;
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()>;
    fn reply(self: Box<Self>, transaction: PortResult<()>);
}

struct Call<W, T> {
    writes: Option<Durability>,
    work: Option<W>,
    output: Option<T>,
    caller: oneshot::Sender<PortResult<T>>,
}

impl<W: Work<T>, T: Send> Task for Call<W, T> {
    fn writes(&self) -> Option<Durability> {
        self.writes
    }

    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.output = self.work.take().map(|work| work(connection)).transpose()?;
        Ok(())
    }

    fn reply(self: Box<Self>, transaction: PortResult<()>) {
        let Self { output, caller, .. } = *self;
        if let Some(reply) = transaction.map(|()| output).transpose() {
            caller.send(reply).ok();
        }
    }
}

struct Session {
    checkpointer: Checkpointer,
    connection: Connection,
    path: PathBuf,
    durability: Durability,
}

impl Session {
    fn serve(mut self, waiting: &mpsc::Receiver<Box<dyn Task>>) {
        while let Ok(first) = waiting.recv() {
            let round = std::iter::once(first).chain(waiting.try_iter()).take(TASKS_PER_ROUND_MAX);
            // Reads go first and apart: they need no lock, and must work on a full disk.
            let (reads, writes): (Vec<_>, Vec<_>) = round.partition(|task| task.writes().is_none());
            if !reads.is_empty() {
                self.transact("BEGIN", reads);
            }
            if !writes.is_empty() {
                self.transact("BEGIN IMMEDIATE", writes);
                self.checkpointer.keep_up_with(&self.connection);
            }
        }
    }

    fn transact(&mut self, begin: &str, mut tasks: Vec<Box<dyn Task>>) {
        let outcome = self.run(begin, &mut tasks).map_err(|error| explain(&error, &self.path));
        if !self.connection.is_autocommit() {
            self.connection.execute_batch("ROLLBACK").ok();
        }
        for task in tasks {
            task.reply(outcome.clone());
        }
    }

    fn run(&mut self, begin: &str, tasks: &mut [Box<dyn Task>]) -> rusqlite::Result<()> {
        if let Some(durability) = tasks.iter().filter_map(|task| task.writes()).max() {
            self.set_durability(durability)?;
        }
        self.connection.prepare_cached(begin)?.execute([])?;
        tasks.iter_mut().try_for_each(|task| task.run(&self.connection))?;
        self.connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }

    fn set_durability(&mut self, durability: Durability) -> rusqlite::Result<()> {
        if durability != self.durability {
            let level = match durability {
                Durability::Crash => "NORMAL",
                Durability::PowerCut => "FULL",
            };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability = durability;
        }
        Ok(())
    }
}
