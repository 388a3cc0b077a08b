use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Embedded, millis, most, now};
use crate::ports::{Delivery, Depth, Outgoing, PortResult, Queue, Receipt, Receive};

/// How soon a waiting receiver notices a delay's end, or another process's send or death.
const LOOK_AGAIN: Duration = Duration::from_millis(40);

/// Messages that nobody receives, such as those of a deleted job, go in the end.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
const EXPIRE_EVERY: Duration = Duration::from_secs(3600);

/// Wakes this process's receivers, and spaces out their housekeeping.
#[derive(Default)]
pub struct Arrivals {
    bells: Mutex<HashMap<String, Arc<Bell>>>,
    last_burial: Mutex<Option<Instant>>,
    last_expiry: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Bell {
    ringing: Notify,
    /// Whether the queue is likely to have messages that no receiver has taken.
    has_rung: AtomicBool,
}

impl Arrivals {
    fn bell(&self, queue: &str) -> Arc<Bell> {
        self.bells.lock().entry(queue.to_owned()).or_default().clone()
    }

    fn ring(&self, queue: &str) {
        if let Some(bell) = self.bells.lock().get(queue) {
            bell.has_rung.store(true, Relaxed);
            bell.ringing.notify_waiters();
        }
    }
}

#[async_trait]
impl Queue for Embedded {
    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> PortResult<()> {
        let name = queue.to_owned();
        let send = move |db: &Connection| {
            let mut insert = db.prepare_cached(
                "INSERT INTO messages (queue, visible_at, body) VALUES (?, ?, ?)",
            )?;
            let now = now();
            messages.iter().try_for_each(|message| {
                insert.execute((&name, millis(now + message.delay), &message.body)).map(drop)
            })
        };
        self.database.write(send).await?;
        self.arrivals.ring(queue);
        Ok(())
    }

    async fn receive(&self, queue: &str, options: Receive) -> PortResult<Vec<Delivery>> {
        let give_up = Instant::now() + options.wait;
        let bell = self.arrivals.bell(queue);
        loop {
            let rung = bell.ringing.notified();
            self.keep_house().await?;
            // Looking first spares an idle worker from taking the file's write lock.
            if bell.has_rung.swap(false, Relaxed) || self.has_ready(queue).await? {
                let deliveries = self.take(queue, options.max, options.lease).await?;
                if !deliveries.is_empty() {
                    bell.has_rung.fetch_or(deliveries.len() == options.max, Relaxed);
                    return Ok(deliveries);
                }
            }
            if Instant::now() >= give_up {
                return Ok(Vec::new());
            }
            tokio::select! {
                () = options.stop.cancelled() => return Ok(Vec::new()),
                () = rung => {}
                () = tokio::time::sleep_until(give_up.min(Instant::now() + LOOK_AGAIN)) => {}
            }
        }
    }

    async fn extend(&self, queue: &str, receipts: Vec<Receipt>, lease: Duration) -> PortResult<()> {
        let extend = move |db: &Connection| {
            let mut update = db.prepare_cached(
                "UPDATE messages SET visible_at = ? WHERE id = ? AND delivery = ?",
            )?;
            let until = millis(now() + lease);
            parse(&receipts)
                .try_for_each(|(id, delivery)| update.execute((until, id, delivery)).map(drop))
        };
        self.database.write(extend).await?;
        if lease.is_zero() {
            self.arrivals.ring(queue);
        }
        Ok(())
    }

    async fn delete(&self, _queue: &str, receipts: Vec<Receipt>) -> PortResult<()> {
        let delete = move |db: &Connection| {
            let mut delete =
                db.prepare_cached("DELETE FROM messages WHERE id = ? AND delivery = ?")?;
            parse(&receipts).try_for_each(|receipt| delete.execute(receipt).map(drop))
        };
        self.database.write(delete).await
    }

    async fn depth(&self, queue: &str) -> PortResult<Depth> {
        let queue = queue.to_owned();
        let count = move |db: &Connection| {
            db.prepare_cached(
                "SELECT count(*) FILTER (WHERE visible_at <= ?1), count(*) FILTER (WHERE visible_at > ?1)
                 FROM messages WHERE queue = ?2",
            )?
            .query_row((millis(now()), queue), |row| Ok(Depth { ready: row.get(0)?, hidden: row.get(1)? }))
        };
        self.database.read(count).await
    }
}

impl Embedded {
    async fn has_ready(&self, queue: &str) -> PortResult<bool> {
        let queue = queue.to_owned();
        let look = move |db: &Connection| {
            db.prepare_cached("SELECT 1 FROM messages WHERE queue = ? AND visible_at <= ?")?
                .exists((queue, millis(now())))
        };
        self.database.read(look).await
    }

    async fn take(&self, queue: &str, max: usize, lease: Duration) -> PortResult<Vec<Delivery>> {
        let (queue, process) = (queue.to_owned(), self.presence.process);
        // Row ids are reused, so a receipt also names the delivery.
        let delivery = fastrand::i64(0..);
        let take = move |db: &Connection| {
            let now = now();
            let ready: Vec<(i64, String, bool)> = db
                .prepare_cached(
                    "SELECT id, body, delivery IS NOT NULL FROM messages
                     WHERE queue = ? AND visible_at <= ? ORDER BY visible_at, id LIMIT ?",
                )?
                .query_map((queue, millis(now), most(max)), |row| row.try_into())?
                .collect::<Result<_, _>>()?;
            let mut hide = db.prepare_cached(
                "UPDATE OR IGNORE messages SET visible_at = ?, delivery = ?, process = ? WHERE id = ?",
            )?;
            let hidden = ready.into_iter().map(|(id, body, is_redelivery)| {
                hide.execute((millis(now + lease), delivery, process, id))?;
                Ok(Delivery { body, receipt: Receipt(format!("{id}.{delivery}")), is_redelivery })
            });
            hidden.collect()
        };
        self.database.write(take).await
    }

    async fn keep_house(&self) -> PortResult<()> {
        if is_time(&self.arrivals.last_burial, LOOK_AGAIN) && self.presence.anyone_died() {
            let presence = self.presence.clone();
            self.database.write(move |db: &Connection| presence.bury_the_dead(db)).await?;
        }
        if is_time(&self.arrivals.last_expiry, EXPIRE_EVERY) {
            let expire = |db: &Connection| {
                db.execute(
                    "DELETE FROM messages WHERE visible_at + ? < ?",
                    (RETENTION.as_secs() * 1000, millis(now())),
                )
            };
            self.database.write(expire).await?;
        }
        Ok(())
    }
}

fn is_time(last: &Mutex<Option<Instant>>, every: Duration) -> bool {
    let mut last = last.lock();
    let is_time = last.is_none_or(|last| last.elapsed() >= every);
    if is_time {
        *last = Some(Instant::now());
    }
    is_time
}

fn parse(receipts: &[Receipt]) -> impl Iterator<Item = (i64, i64)> {
    receipts.iter().filter_map(|receipt| {
        let (id, delivery) = receipt.0.split_once('.')?;
        Some((id.parse().ok()?, delivery.parse().ok()?))
    })
}
