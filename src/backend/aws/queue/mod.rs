//! The queue port on SQS standard queues.

mod entries;
mod receive;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::QueueAttributeName;
use tokio::sync::RwLock;

use super::error::Resource;
use super::resources::Names;
use crate::ports::{Delivery, Depth, Outgoing, PortResult, Queue, Receipt, Receive};

/// SQS hides a message for 12 hours from its receipt at most, and refuses an extension past that
/// outright. The spare hour lets a longer lease be asked for some time after the receipt.
const LEASE_MAX: Duration = Duration::from_secs(11 * 3600);

pub struct Queues {
    pub client: Client,
    pub names: Names,
    found: RwLock<HashMap<String, Arc<SqsQueue>>>,
}

impl Queues {
    pub fn new(client: Client, names: Names) -> Self {
        Self { client, names, found: RwLock::default() }
    }

    pub async fn arn(&self, queue: &str) -> PortResult<String> {
        let queue = self.find(queue).await?;
        let mut attributes = queue.attributes(&[QueueAttributeName::QueueArn]).await?;
        let arn = attributes.remove(&QueueAttributeName::QueueArn);
        arn.ok_or_else(|| queue.resource().unavailable("it gave no ARN"))
    }

    /// Asks for a queue's URL on first use.
    async fn find(&self, queue: &str) -> PortResult<Arc<SqsQueue>> {
        if let Some(found) = self.found.read().await.get(queue) {
            return Ok(found.clone());
        }
        let name = self.names.queue(queue);
        let resource = Resource::Queue(&name, queue);
        let answer = self.client.get_queue_url().queue_name(&name).send().await;
        let url = answer.map_err(|error| resource.failed(error))?.queue_url;
        let url = url.ok_or_else(|| resource.unavailable("it gave no URL"))?;

        let client = self.client.clone();
        let found = Arc::new(SqsQueue { client, url, name, port_name: queue.to_owned() });
        self.found.write().await.insert(queue.to_owned(), found.clone());
        Ok(found)
    }
}

#[async_trait]
impl Queue for Queues {
    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> PortResult<()> {
        self.find(queue).await?.send(messages).await
    }

    async fn receive(&self, queue: &str, options: Receive) -> PortResult<Vec<Delivery>> {
        self.find(queue).await?.receive(&options).await
    }

    async fn extend(&self, queue: &str, receipts: Vec<Receipt>, lease: Duration) -> PortResult<()> {
        self.find(queue).await?.extend(receipts, lease).await
    }

    async fn delete(&self, queue: &str, receipts: Vec<Receipt>) -> PortResult<()> {
        self.find(queue).await?.delete(receipts).await
    }

    async fn depth(&self, queue: &str) -> PortResult<Depth> {
        let names = [
            QueueAttributeName::ApproximateNumberOfMessages,
            QueueAttributeName::ApproximateNumberOfMessagesDelayed,
            QueueAttributeName::ApproximateNumberOfMessagesNotVisible,
        ];
        let attributes = self.find(queue).await?.attributes(&names).await?;
        let [ready, delayed, received] = names
            .map(|name| attributes.get(&name).and_then(|count| count.parse().ok()).unwrap_or(0));
        Ok(Depth { ready, hidden: delayed + received })
    }
}

/// A queue whose URL is known.
struct SqsQueue {
    client: Client,
    url: String,
    name: String,
    port_name: String,
}

impl SqsQueue {
    fn resource(&self) -> Resource<'_> {
        Resource::Queue(&self.name, &self.port_name)
    }

    async fn attributes(
        &self,
        names: &[QueueAttributeName],
    ) -> PortResult<HashMap<QueueAttributeName, String>> {
        let request = self.client.get_queue_attributes().queue_url(&self.url);
        let answer = request.set_attribute_names(Some(names.to_vec())).send().await;
        Ok(answer.map_err(|error| self.resource().failed(error))?.attributes.unwrap_or_default())
    }
}

/// SQS counts whole seconds. Rounding up keeps a short lease, delay or wait from becoming none.
fn seconds(duration: Duration, max: Duration) -> i32 {
    duration.min(max).as_secs_f64().ceil() as i32
}
