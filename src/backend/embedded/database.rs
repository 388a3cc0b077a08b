//! The one thread that touches SQLite. It commits all waiting writes as one transaction, and goes on
//! serving reads while another process holds the write lock.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::lock;
use super::session::{Access, Db, Growth, MAINTENANCE_INTERVAL, Session, Task};
use crate::ports::{Durability, PortError, PortResult, Stall};

/// Bounds how long one transaction keeps other processes out.
const TASKS_PER_TRANSACTION_MAX: usize = 512;

pub struct Database {
    tasks: Option<mpsc::Sender<Box<dyn Task>>>,
    thread: Option<JoinHandle<()>>,
    stall: Arc<Mutex<Option<Stall>>>,
}

impl Database {
    pub fn start(session: Session) -> std::io::Result<Self> {
        let (tasks, incoming) = mpsc::channel();
        let stall = Arc::<Mutex<_>>::default();
        let server =
            Server { session, incoming, writes: Vec::new(), lock_wait: None, stall: stall.clone() };
        let thread = std::thread::Builder::new().name("sqlite".into()).spawn(|| server.run())?;
        Ok(Self { tasks: Some(tasks), thread: Some(thread), stall })
    }

    pub fn stall(&self) -> Option<Stall> {
        *self.stall.lock()
    }

    pub async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> PortResult<T> {
        self.submit(Access::Read, work).await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        growth: Growth,
        work: impl Work<T>,
    ) -> PortResult<T> {
        self.submit(Access::Write(Durability::Crash, growth), work).await
    }

    pub async fn submit<T: Send + 'static>(
        &self,
        access: Access,
        work: impl Work<T>,
    ) -> PortResult<T> {
        let (caller, reply) = oneshot::channel();
        if let Some(tasks) = &self.tasks {
            // If the thread is gone, the task is dropped and the reply says so.
            tasks.send(Box::new(Call { access, work, output: None, caller })).ok();
        }
        let stopped = "the database thread has stopped; restart promptmill";
        let (output, _work) = reply.await.map_err(|_| PortError::Unusable(stopped.into()))?;
        output
    }
}

impl Drop for Database {
    /// Closing copies the write-ahead log into the file, so that the file alone is a whole copy.
    fn drop(&mut self) {
        self.tasks = None;
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

/// It runs again if its transaction is rolled back and retried.
pub trait Work<T>: Fn(&Db) -> rusqlite::Result<T> + Send + 'static {}

impl<T, F: Fn(&Db) -> rusqlite::Result<T> + Send + 'static> Work<T> for F {}

struct Call<W, T> {
    access: Access,
    work: W,
    output: Option<T>,
    /// It gets `work` back, since memory is freed fastest by the thread that has allocated it.
    caller: oneshot::Sender<(PortResult<T>, W)>,
}

impl<W: Work<T>, T: Send> Task for Call<W, T> {
    fn access(&self) -> Access {
        self.access
    }

    fn run(&mut self, db: &Db) -> rusqlite::Result<()> {
        self.output = Some((self.work)(db)?);
        Ok(())
    }

    fn reply(self: Box<Self>, transaction: PortResult<()>) {
        let Self { output, work, caller, .. } = *self;
        if let Some(reply) = transaction.map(|()| output).transpose() {
            caller.send((reply, work)).ok();
        }
    }
}

/// The thread's state.
struct Server {
    session: Session,
    incoming: mpsc::Receiver<Box<dyn Task>>,
    /// Those that wait for the write lock.
    writes: Vec<Box<dyn Task>>,
    lock_wait: Option<LockWait>,
    stall: Arc<Mutex<Option<Stall>>>,
}

struct LockWait {
    since: Instant,
    is_reported: bool,
    give_up_at: Instant,
}

impl Server {
    fn run(mut self) {
        while let Some(tasks) = self.next_tasks() {
            if self.lock_wait.is_none() {
                self.session.maintain_if_due();
            }
            self.publish_stall();
            // Reads get a transaction of their own: they need no lock, and must work on a full disk.
            let (reads, writes): (Vec<_>, Vec<_>) =
                tasks.into_iter().partition(|task| task.access() == Access::Read);
            self.session.read(reads);
            self.writes.extend(writes);
            if !self.writes.is_empty() || self.lock_wait.is_some() {
                self.write();
            }
        }
    }

    /// Returns no tasks when it is time for other work, and `None` once the database is dropped.
    fn next_tasks(&self) -> Option<Vec<Box<dyn Task>>> {
        let timeout = match &self.lock_wait {
            Some(wait) => lock::retry_interval(wait.since.elapsed()),
            None if self.writes.is_empty() => MAINTENANCE_INTERVAL,
            None => Duration::ZERO,
        };
        let first = match self.incoming.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => return None,
            received => received.ok(),
        };
        let tasks = first.into_iter().chain(self.incoming.try_iter());
        Some(tasks.take(TASKS_PER_TRANSACTION_MAX).collect())
    }

    fn write(&mut self) {
        let later = self.writes.split_off(self.writes.len().min(TASKS_PER_TRANSACTION_MAX));
        let has_lock = self.session.write(&mut self.writes);
        self.writes.extend(later);
        if has_lock {
            self.lock_wait = None;
        } else {
            self.wait_for_lock();
        }
    }

    fn wait_for_lock(&mut self) {
        let now = Instant::now();
        let wait = self.lock_wait.get_or_insert(LockWait {
            since: now,
            is_reported: false,
            give_up_at: now + lock::GIVE_UP_AFTER,
        });
        if !wait.is_reported && now >= wait.since + lock::REPORT_AFTER {
            wait.is_reported = true;
            lock::report_wait(self.session.path());
        }
        if now >= wait.give_up_at {
            wait.give_up_at = now + lock::GIVE_UP_AFTER;
            let error = super::error::locked(self.session.path());
            self.writes.drain(..).for_each(|task| task.reply(Err(error.clone())));
        }
    }

    fn publish_stall(&self) {
        let is_locked = self.lock_wait.as_ref().is_some_and(|wait| wait.is_reported);
        let full = self.session.is_disk_full().then_some(Stall::DiskFull);
        *self.stall.lock() = is_locked.then_some(Stall::Locked).or(full);
    }
}
