use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use promptmill::ports::{Delivery, Depth, Outgoing, PortResult, Queue, Receipt, Receive};
use tokio::sync::Notify;
use tokio::time::Instant;

/// As on SQS.
const DELAY_MAX: Duration = Duration::from_secs(15 * 60);
const LEASE_MAX: Duration = Duration::from_secs(12 * 3600);

#[derive(Default)]
pub struct MemoryQueue(Mutex<BTreeMap<String, Arc<Line>>>);

#[derive(Default)]
struct Line {
    messages: Mutex<Messages>,
    changed: Notify,
}

#[derive(Default)]
struct Messages {
    /// By when they are visible, then by number.
    bodies: BTreeMap<(Instant, u64), String>,
    /// When each is visible, and how often it has been delivered.
    states: BTreeMap<u64, (Instant, u64)>,
    sent: u64,
}

impl Messages {
    fn insert(&mut self, number: u64, deliveries: u64, visible_at: Instant, body: String) {
        self.states.insert(number, (visible_at, deliveries));
        self.bodies.insert((visible_at, number), body);
    }

    /// Unless the message has been delivered over `staleness_max` times since the receipt.
    fn remove(&mut self, receipt: &Receipt, staleness_max: u64) -> Option<(u64, u64, String)> {
        let (number, delivery) = receipt.0.split_once('/')?;
        let (number, delivery): (u64, u64) = (number.parse().ok()?, delivery.parse().ok()?);
        let (visible_at, deliveries) = *self.states.get(&number)?;
        if deliveries - delivery > staleness_max {
            return None;
        }
        self.states.remove(&number);
        Some((number, deliveries, self.bodies.remove(&(visible_at, number))?))
    }

    fn deliver(&mut self, options: &Receive) -> Vec<Delivery> {
        let now = Instant::now();
        let ready: Vec<_> = self
            .bodies
            .keys()
            .take_while(|(at, _)| *at <= now)
            .take(options.max)
            .copied()
            .collect();
        let deliver = |place: (Instant, u64)| {
            let (number, body) = (place.1, self.bodies.remove(&place).unwrap());
            let deliveries = self.states[&number].1 + 1;
            self.insert(number, deliveries, now + options.lease.min(LEASE_MAX), body.clone());
            Delivery {
                body,
                receipt: Receipt(format!("{number}/{deliveries}")),
                is_redelivery: deliveries > 1,
            }
        };
        ready.into_iter().map(deliver).collect()
    }
}

impl MemoryQueue {
    fn line(&self, queue: &str) -> Arc<Line> {
        self.0.lock().entry(queue.to_owned()).or_default().clone()
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, queue: &str, outgoing: Vec<Outgoing>) -> PortResult<()> {
        let line = self.line(queue);
        let mut messages = line.messages.lock();
        for Outgoing { body, delay, .. } in outgoing {
            messages.sent += 1;
            let number = messages.sent;
            messages.insert(number, 0, Instant::now() + delay.min(DELAY_MAX), body);
        }
        line.changed.notify_waiters();
        Ok(())
    }

    async fn receive(&self, queue: &str, options: Receive) -> PortResult<Vec<Delivery>> {
        let (line, give_up) = (self.line(queue), Instant::now() + options.wait);
        loop {
            let changed = line.changed.notified();
            let deliveries = line.messages.lock().deliver(&options);
            if !deliveries.is_empty() || give_up <= Instant::now() || options.stop.is_cancelled() {
                return Ok(deliveries);
            }
            let next = line
                .messages
                .lock()
                .bodies
                .keys()
                .next()
                .map_or(give_up, |(at, _)| give_up.min(*at));
            options.stop.run_until_cancelled(tokio::time::timeout_at(next, changed)).await;
        }
    }

    async fn extend(&self, queue: &str, receipts: Vec<Receipt>, lease: Duration) -> PortResult<()> {
        let line = self.line(queue);
        let mut messages = line.messages.lock();
        for receipt in &receipts {
            if let Some((number, deliveries, body)) = messages.remove(receipt, 0) {
                messages.insert(number, deliveries, Instant::now() + lease.min(LEASE_MAX), body);
            }
        }
        line.changed.notify_waiters();
        Ok(())
    }

    async fn delete(&self, queue: &str, receipts: Vec<Receipt>) -> PortResult<()> {
        let line = self.line(queue);
        for receipt in &receipts {
            // Some stale receipts delete their message and some do not, as the port allows.
            line.messages.lock().remove(receipt, 1);
        }
        Ok(())
    }

    async fn depth(&self, queue: &str) -> PortResult<Depth> {
        let (line, now) = (self.line(queue), Instant::now());
        let messages = line.messages.lock();
        let ready = messages.bodies.keys().take_while(|(at, _)| *at <= now).count() as u64;
        Ok(Depth { ready, hidden: messages.bodies.len() as u64 - ready })
    }
}
