//! The same requests, put to the command line, the Python package, a server and the Lambda functions.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use promptmill::ports::Receive;
use serde_json::{Deserializer, Value, json};

use crate::client::{Client, Server, block_on, new_key, text};
use crate::support::{Function, Rig, gateway_event, until};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// What the template lets Lambda put in one event.
const BATCH: usize = 10;

pub trait Interface {
    /// Whether it has dead letters and downloads.
    const IS_FOR_OPERATORS: bool = true;

    fn back_end() -> Rig {
        Rig::embedded()
    }

    fn start(rig: Rig) -> Self;

    fn rig(&self) -> &Rig;

    /// Takes a file to its last result, and returns its job's id. `fields` are as over HTTP.
    fn run(&mut self, file: &str, fields: &Value) -> String;

    /// Each interface uses the form that it knows.
    fn ask(&mut self, words: &str, route: &str) -> Value;

    fn await_success(&mut self, job: &str) {
        let _worker = self.rig().start("worker");
        // Asking for the status over and over would take a core from the worker.
        self.rig().run(&format!("results {job} --follow --format jsonl"));
        self.rig().until_state(job, "succeeded");
    }

    fn read_results(&mut self, job: &str) -> Results;

    /// Returns the file's size.
    fn download(&mut self, job: &str, format: &str) -> usize;
}

/// JSON is left unparsed, so that the time is the product's and not the benchmark's.
pub enum Results {
    Json(String),
    Counted(usize),
}

impl Results {
    pub fn count(&self) -> usize {
        match self {
            Self::Json(json) => json.matches(r#""index":"#).count(),
            Self::Counted(count) => *count,
        }
    }
}

pub struct Cli(Rig);

impl Cli {
    /// Unlike `Rig::run`, this sees the exit at once.
    fn output(&self, words: &str, flags: impl IntoIterator<Item = String>) -> (String, String) {
        let output = self.0.command(words).args(flags).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(matches!(output.status.code(), Some(0 | 1)), "{words}: {stderr}");
        (stdout, stderr)
    }

    fn flag(&self, name: &str, value: &Value) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let value = match (name, value) {
            (_, Value::Bool(true)) => return format!("--{name}"),
            ("price", _) => format!("{},{}", value["input"], value["output"]),
            ("fallback", _) => plain(&value[0]["provider"]),
            ("steps", _) => {
                self.0.write("flow.toml", flow_file(value));
                return "--flow=flow.toml".into();
            }
            (_, Value::Array(items)) => items.iter().map(plain).collect::<Vec<_>>().join(","),
            (_, Value::Object(_)) => {
                self.0.write(name, value.to_string());
                name.into()
            }
            _ => plain(value),
        };
        format!("--{}={value}", name.trim_end_matches("_usd").replace('_', "-"))
    }
}

/// Strings and lists of them are the same in JSON and in TOML.
fn flow_file(steps: &Value) -> String {
    let lines = steps.as_object().unwrap().iter().flat_map(|(step, fields)| {
        let fields = fields.as_object().unwrap().iter();
        fields.map(move |(field, value)| format!("steps.{step}.{field} = {value}\n"))
    });
    lines.collect()
}

impl Interface for Cli {
    fn start(rig: Rig) -> Self {
        Self(rig)
    }

    fn rig(&self) -> &Rig {
        &self.0
    }

    fn run(&mut self, file: &str, fields: &Value) -> String {
        // `run` reuses answers unasked.
        let fields = fields.as_object().unwrap().iter().filter(|(name, _)| *name != "cache");
        let flags = fields.map(|(name, value)| self.flag(name, value));
        let (_, summary) = self.output(&format!("run {file} -o results.jsonl"), flags);
        summary.split([' ', ':', '\n']).find(|word| word.starts_with("job_")).unwrap().into()
    }

    fn ask(&mut self, words: &str, _: &str) -> Value {
        self.output(words, ["--json".into()]).0.parse().unwrap()
    }

    fn read_results(&mut self, job: &str) -> Results {
        Results::Json(self.output(&format!("results {job} --format jsonl"), []).0)
    }

    fn download(&mut self, job: &str, format: &str) -> usize {
        self.output(&format!("results {job} -o download.{format}"), []);
        self.0.path(&format!("download.{format}")).metadata().unwrap().len() as usize
    }
}

/// An interpreter that has imported the package already.
pub struct Python {
    driver: Child,
    answers: BufReader<ChildStdout>,
    rig: Rig,
}

impl Python {
    fn call(&mut self, request: &Value) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.parse().unwrap_or_else(|_| panic!("Python has failed on {request}"))
    }
}

impl Drop for Python {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        self.driver.wait().unwrap();
    }
}

impl Interface for Python {
    const IS_FOR_OPERATORS: bool = false;

    fn start(rig: Rig) -> Self {
        let mut python = rig.program("python3");
        python.args(["-B", &format!("{ROOT}/benches/features/driver.py")]);
        python.env("PYTHONPATH", format!("{ROOT}/python")).env("PROMPTMILL_BIN", &rig.binary);
        let mut driver = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(driver.stdout.take().unwrap());
        let mut python = Self { driver, answers, rig };
        python.ask("jobs", "");
        python
    }

    fn rig(&self) -> &Rig {
        &self.rig
    }

    fn run(&mut self, file: &str, fields: &Value) -> String {
        text(&self.call(&json!(["run", file, fields]))).to_owned()
    }

    fn ask(&mut self, words: &str, _: &str) -> Value {
        self.call(&words.split(' ').collect())
    }

    fn read_results(&mut self, job: &str) -> Results {
        Results::Counted(self.call(&json!(["results", job])).as_u64().unwrap() as usize)
    }

    fn download(&mut self, _: &str, _: &str) -> usize {
        unreachable!("the package has no downloads")
    }
}

/// The HTTP API, wherever it runs.
pub trait Api {
    fn back_end() -> Rig;

    fn start(rig: Rig) -> Self;

    fn rig(&self) -> &Rig;

    /// Returns the body of the response.
    fn call(&mut self, route: &str, body: &Value) -> String;

    /// Returns the size of the response.
    fn fetch(&mut self, route: &str) -> usize;

    /// Lets the work go on for a while, and returns the job's state.
    fn step(&mut self, job: &str) -> Value;
}

impl<A: Api> Interface for A {
    fn back_end() -> Rig {
        <A as Api>::back_end()
    }

    fn start(rig: Rig) -> Self {
        Api::start(rig)
    }

    fn rig(&self) -> &Rig {
        Api::rig(self)
    }

    fn run(&mut self, file: &str, fields: &Value) -> String {
        let upload: Value = self.call("POST /uploads", &json!({"name": file})).parse().unwrap();
        let content = std::fs::read(Api::rig(self).path(file)).unwrap();
        assert!(Client::of(text(&upload["upload_url"])).send("PUT ", content).status < 300);
        let mut request = fields.clone();
        request["file_id"] = upload["file_id"].clone();
        let job: Value = self.call("POST /jobs", &request).parse().unwrap();
        let job = text(&job["job_id"]);
        while ["queued", "running"].contains(&text(&self.step(job))) {}
        self.read_results(job);
        job.to_owned()
    }

    fn ask(&mut self, _: &str, route: &str) -> Value {
        self.call(route, &json!({})).parse().unwrap()
    }

    fn await_success(&mut self, job: &str) {
        until("the job has succeeded", || self.step(job) == "succeeded");
    }

    fn read_results(&mut self, job: &str) -> Results {
        let (mut pages, mut after) = (String::new(), Some(String::new()));
        while let Some(query) = after {
            let page = self.call(&format!("GET /jobs/{job}/results?limit=1000{query}"), &json!({}));
            let (_, rest) = page.rsplit_once(r#""next":"#).unwrap();
            let next: Option<String> =
                Deserializer::from_str(rest).into_iter().next().unwrap().unwrap();
            after = next.map(|next| format!("&after={next}"));
            pages += &page;
        }
        Results::Json(pages)
    }

    fn download(&mut self, job: &str, format: &str) -> usize {
        self.fetch(&format!("GET /jobs/{job}/download?format={format}"))
    }
}

pub struct Http {
    server: Server,
    rig: Rig,
}

impl Http {
    fn send(&self, route: &str, body: String) -> Vec<u8> {
        block_on(async {
            let response = self.server.request(route).body(body).send().await.unwrap();
            let (status, body) = (response.status(), response.bytes().await.unwrap());
            assert!(status.is_success(), "{route}: {body:?}");
            body.into()
        })
    }
}

impl Api for Http {
    fn back_end() -> Rig {
        Rig::embedded()
    }

    fn start(rig: Rig) -> Self {
        Self { server: Server::start(&rig), rig }
    }

    fn rig(&self) -> &Rig {
        &self.rig
    }

    fn call(&mut self, route: &str, body: &Value) -> String {
        String::from_utf8(self.send(route, body.to_string())).unwrap()
    }

    fn fetch(&mut self, route: &str) -> usize {
        self.send(route, String::new()).len()
    }

    fn step(&mut self, job: &str) -> Value {
        self.server.at_rest(&format!("/jobs/{job}"))["state"].take()
    }
}

/// One warm instance of each function. Batches are fetched for the worker as Lambda would.
pub struct Lambda {
    api: Function,
    downloads: Function,
    worker: Function,
    key: String,
    rig: Rig,
}

impl Lambda {
    fn event(&self, route: &str, body: &str) -> Value {
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        let mut event = gateway_event(path, Some(&self.key), body);
        let query = query.split('&').filter_map(|pair| pair.split_once('='));
        event["queryStringParameters"] = query.collect();
        event
    }
}

impl Api for Lambda {
    fn back_end() -> Rig {
        Rig::aws()
    }

    fn start(rig: Rig) -> Self {
        rig.run("tenants set a --tools lookup").exits(0);
        let [api, downloads, mut worker] =
            ["api", "downloads", "worker"].map(|handler| Function::start(&rig, handler));
        worker.invoke(json!({"Records": []}));
        let mut lambda = Self { api, downloads, worker, key: new_key(&rig, "a --admin"), rig };
        lambda.ask("", "GET /jobs");
        lambda
    }

    fn rig(&self) -> &Rig {
        &self.rig
    }

    fn call(&mut self, route: &str, body: &Value) -> String {
        let response = self.api.invoke(self.event(route, &body.to_string()));
        assert!(response["statusCode"].as_u64().unwrap() < 300, "{route}: {response}");
        text(&response["body"]).to_owned()
    }

    fn fetch(&mut self, route: &str) -> usize {
        self.downloads.begin(self.event(route, ""), self.downloads.timeout);
        let stream = self.downloads.outcome().unwrap();
        let head: Value = Deserializer::from_slice(&stream).into_iter().next().unwrap().unwrap();
        assert_eq!(head["statusCode"], 200, "{route}: {stream:?}");
        stream.len()
    }

    fn step(&mut self, job: &str) -> Value {
        let (lease, wait) = (Duration::from_secs(900), Duration::from_secs(1));
        let options = Receive { max: BATCH, lease, wait, stop: Default::default() };
        let batch =
            self.rig.with_ports(async |ports| ports.queue.receive("default", options).await);
        self.worker.invoke(self.rig.sqs_event_of(batch.unwrap()));
        self.ask("", &format!("GET /jobs/{job}"))["state"].take()
    }
}
