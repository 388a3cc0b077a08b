//! Clients of the two kinds of event stream, behind one interface.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::client::{Client, block_on, text};

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Sse,
    WebSocket,
}

pub const TRANSPORTS: [Transport; 2] = [Transport::Sse, Transport::WebSocket];

/// Yields `{"event", "id", "data"}`. A keep-alive is an event with no name.
pub struct Events(BoxStream<'static, Value>);

impl Transport {
    pub fn open(self, client: &Client, job: &str, query: &str, after: Option<&str>) -> Events {
        match self {
            Self::Sse => server_sent(client, job, query, after).unwrap(),
            Self::WebSocket => {
                let after = after.map(|id| format!("&after={id}")).unwrap_or_default();
                let url = format!("ws://{}{job}/ws?{query}{after}", client.address());
                Events(block_on(websocket(&url)))
            }
        }
    }
}

pub fn server_sent(
    client: &Client,
    job: &str,
    query: &str,
    after: Option<&str>,
) -> reqwest::Result<Events> {
    let client = after.map_or_else(|| client.clone(), |id| client.header("last-event-id", id));
    let request = client.request(&format!("GET {job}/events?{query}"));
    let response = block_on(async { request.header("accept-encoding", "gzip").send().await })?
        .error_for_status()?;
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    assert!(!response.headers().contains_key("content-encoding"));
    let events = stream::unfold((response, Vec::new()), async |(mut response, mut buffer)| {
        loop {
            if let Some(end) = memchr::memmem::find(&buffer, b"\n\n") {
                let event = parse(&String::from_utf8(buffer.drain(..end + 2).collect()).unwrap());
                return Some((event, (response, buffer)));
            }
            buffer.extend(response.chunk().await.ok()??);
        }
    });
    Ok(Events(events.boxed()))
}

fn parse(frame: &str) -> Value {
    let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
    let data = field("data: ").map(|data| serde_json::from_str::<Value>(data).unwrap());
    json!({"event": field("event: "), "id": field("id: "), "data": data})
}

async fn websocket(url: &str) -> BoxStream<'static, Value> {
    let (socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    let events = socket.filter_map(|message| {
        future::ready(match message {
            Ok(Message::Text(event)) => Some(serde_json::from_str(&event).unwrap()),
            Ok(Message::Ping(_)) => Some(json!({})),
            _ => None,
        })
    });
    events.boxed()
}

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let event = block_on(self.0.next())?;
        assert_eq!(event["id"].is_string(), event["event"] == "result", "{event}");
        Some(event)
    }
}

impl Events {
    /// The indices of the next `count` results, and the id of the last.
    pub fn results(&mut self, count: usize) -> (Vec<u64>, String) {
        let results: Vec<_> = self.filter(|event| event["event"] == "result").take(count).collect();
        assert_eq!(results.len(), count, "the stream ended early");
        (indices(&results), text(&results[count - 1]["id"]).to_owned())
    }

    pub fn until_succeeded(&mut self, count: u32) {
        let counted = self.find(|event| {
            assert_ne!(event["event"], "result", "a result came before its turn");
            event["data"]["progress"]["succeeded"] == count
        });
        assert!(counted.is_some(), "the stream ended early");
    }

    /// The indices of the remaining results, and the job at its end.
    pub fn rest(self) -> (Vec<u64>, Value) {
        let events: Vec<_> = self.collect();
        let last = events.last().expect("the stream was empty");
        assert_eq!(last["event"], "end");
        (indices(&events), last["data"].clone())
    }
}

fn indices(events: &[Value]) -> Vec<u64> {
    events.iter().filter_map(|event| event["data"]["index"].as_u64()).collect()
}
