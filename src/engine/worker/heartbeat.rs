//! One heartbeat for the whole process keeps its lease, and all the messages that it holds, alive.
//! It also stores the process's counts of calls.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::Worker;
use crate::ports::{PortResult, Receipt};
use crate::records::retrying;

#[derive(Default)]
pub struct HeldMessages {
    held: Mutex<Held>,
    /// An extension in flight could undo a message's return to the queue, so returns wait for it.
    extending: RwLock<()>,
}

#[derive(Default)]
struct Held {
    receipts: BTreeMap<u64, (usize, Receipt)>,
    next: u64,
    /// `next` at the previous heartbeat. Newer messages need no extension until the next one.
    at_last_beat: u64,
}

/// A handle to a message that the heartbeat keeps hidden.
pub struct HeldMessage(u64);

impl HeldMessages {
    pub fn hold(&self, queue: usize, receipt: Receipt) -> HeldMessage {
        let mut held = self.held.lock();
        let number = held.next;
        held.next += 1;
        held.receipts.insert(number, (queue, receipt));
        HeldMessage(number)
    }

    pub fn release(&self, message: HeldMessage) -> Vec<Receipt> {
        self.held
            .lock()
            .receipts
            .remove(&message.0)
            .map(|(_, receipt)| receipt)
            .into_iter()
            .collect()
    }

    fn due_for_extension(&self, queues: usize) -> Vec<Vec<Receipt>> {
        let (mut held, mut by_queue) = (self.held.lock(), vec![Vec::new(); queues]);
        for (_, (queue, receipt)) in held.receipts.range(..held.at_last_beat) {
            by_queue[*queue].push(receipt.clone());
        }
        held.at_last_beat = held.next;
        by_queue
    }
}

impl Worker {
    pub(super) async fn heartbeat(&self) {
        let lease = self.options.lease;
        let renew = async {
            loop {
                tokio::time::sleep(lease / 3).await;
                self.note(self.engine.liveness.renew_lease(lease).await);
            }
        };
        let extend = async {
            loop {
                tokio::time::sleep(lease / 4).await;
                self.note(self.extend_visibility().await);
            }
        };
        let report = async {
            loop {
                tokio::time::sleep(self.engine.shared.setup.tuning.activity_interval).await;
                self.engine.activity.flush().await;
            }
        };
        futures::join!(renew, extend, report);
    }

    async fn extend_visibility(&self) -> PortResult<()> {
        let _extending = self.held.extending.write().await;
        let due = self.held.due_for_extension(self.options.queues.len());
        for (queue, receipts) in
            self.options.queues.iter().zip(due).filter(|(_, receipts)| !receipts.is_empty())
        {
            retrying(|| {
                self.engine.shared.messages.queue.extend(
                    queue,
                    receipts.clone(),
                    self.options.lease,
                )
            })
            .await?;
        }
        Ok(())
    }

    /// Returns the message to its queue, where it becomes visible after `delay`.
    pub(super) async fn hand_back(
        &self,
        queue: &str,
        message: HeldMessage,
        delay: Duration,
    ) -> PortResult<()> {
        let receipts = self.held.release(message);
        let _not_extending = self.held.extending.read().await;
        retrying(|| self.engine.shared.messages.queue.extend(queue, receipts.clone(), delay)).await
    }
}
