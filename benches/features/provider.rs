//! A provider and a tool that answer at once with prepared replies.
//!
//! The tests' mock parses and records each request. In a debug build it would be slower than the
//! binary that is being measured.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use serde_json::{Value, json};

use crate::inputs::ANSWER;
use crate::support::Rig;

/// A request with this in it is refused while [`Provider::refuses`] is set.
pub const POISON: &str = "<<poison>>";

pub struct Provider {
    pub calls: AtomicUsize,
    pub refuses: AtomicBool,
    answer: String,
    /// For agents and the lines of a batch file, which do not ask for a stream.
    whole_answer: String,
    tool_call: String,
}

impl Provider {
    /// Sets the rig up with it as the default provider. The provider `down` always fails, and
    /// `agent` calls the tool `lookup` before it answers. `batches` is the tests' mock, for its
    /// Batch API.
    pub fn start(rig: &mut Rig, answer: &str) -> Arc<Self> {
        let function = json!({"name": "lookup", "arguments": "{}"});
        let call = json!({"id": "call_1", "type": "function", "function": function});
        let provider = Arc::new(Self {
            calls: AtomicUsize::new(0),
            refuses: AtomicBool::new(false),
            answer: stream(answer),
            whole_answer: whole(json!({"content": answer}), "stop"),
            tool_call: whole(json!({"tool_calls": [call]}), "tool_calls"),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let served = provider.clone();
        thread::spawn(move || {
            for (socket, provider) in listener.incoming().flatten().zip(std::iter::repeat(served)) {
                thread::spawn(move || provider.serve(&socket));
            }
        });
        rig.set("OPENAI_BASE_URL", &format!("{url}/v1"));
        rig.provider.mood().answer = Some(|_| ANSWER.into());
        let batches = &rig.provider.url;
        let settings = format!(
            r#"providers.down.base_url = "{url}/down"
providers.batches.base_url = "{batches}"
providers.agent.base_url = "{url}/agent"
tools.lookup = {{ url = "{url}/lookup", description = "Finds the order", idempotent = true }}
"#
        );
        rig.write("promptmill.toml", settings);
        provider
    }

    fn serve(&self, mut socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        while let Some((path, body)) = read_request(&mut reader)? {
            self.calls.fetch_add(usize::from(path == "/v1/chat/completions"), Relaxed);
            let error =
                |status| reply(status, "application/json", r#"{"error": {"message": "no"}}"#);
            match path.as_str() {
                "/lookup" => socket.write_all(reply(200, "application/json", "{}").as_bytes()),
                "/down/chat/completions" => socket.write_all(error(503).as_bytes()),
                "/agent/chat/completions" if !body.contains("tool_call_id") => {
                    socket.write_all(self.tool_call.as_bytes())
                }
                path if !path.ends_with("/chat/completions") => {
                    socket.write_all(error(404).as_bytes())
                }
                _ if self.refuses.load(Relaxed) && body.contains(POISON) => {
                    socket.write_all(error(400).as_bytes())
                }
                _ if body.contains(r#""stream":true"#) => socket.write_all(self.answer.as_bytes()),
                _ => socket.write_all(self.whole_answer.as_bytes()),
            }?;
        }
        Ok(())
    }
}

/// The path and the body, or `None` once the client has hung up.
fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Option<(String, String)>> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    let Some(path) = line.split(' ').nth(1).map(String::from) else { return Ok(None) };
    let mut length = 0;
    while line.len() > "\r\n".len() {
        line.clear();
        reader.read_line(&mut line)?;
        if let Some(value) = line.strip_prefix("content-length: ") {
            length = value.trim_end().parse().unwrap();
        }
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok(Some((path, String::from_utf8(body).unwrap())))
}

fn reply(status: u16, kind: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status} \r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n{body}")
}

fn usage() -> Value {
    json!({"prompt_tokens": 200, "completion_tokens": 50})
}

fn whole(message: Value, finish_reason: &str) -> String {
    let choice = json!({"message": message, "finish_reason": finish_reason});
    reply(200, "application/json", &json!({"choices": [choice], "usage": usage()}).to_string())
}

/// A word at a time.
fn stream(answer: &str) -> String {
    let ending = [
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": usage()}),
    ];
    let events =
        answer.split_inclusive(' ').map(|word| json!({"choices": [{"delta": {"content": word}}]}));
    let events: String = events.chain(ending).map(|event| format!("data: {event}\n\n")).collect();
    reply(200, "text/event-stream", &(events + "data: [DONE]\n\n"))
}
