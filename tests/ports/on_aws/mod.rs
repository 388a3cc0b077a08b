//! The AWS back end against what the services really do.

mod cost;
mod errors;
mod faults;
mod redrive;
mod setup;

use promptmill::ports::Ports;

use crate::aws::{Proxy, TestStack};

/// Ports that have already looked up their names, and the proxy that they go through.
async fn warm_ports() -> (Ports, Proxy) {
    let stack = TestStack::create().await;
    let ports = stack.connect().await.ports();
    ports.queue.depth(crate::fixtures::QUEUE).await.unwrap();
    ports.blobs.get("any", None).await.unwrap();
    stack.proxy.take_usage();
    (ports, stack.proxy)
}
