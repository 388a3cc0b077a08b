//! A folder, a provider and an environment for the real binary to run in.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

#[cfg(feature = "aws")]
use super::aws::TestStack;
use super::{Finished, MockProvider, Running, eventually};

/// The provider's key, which must never turn up in any output or file.
pub const KEY: &str = "sk-canary-7f3a";

pub struct Rig {
    pub binary: String,
    pub provider: MockProvider,
    /// The processes' whole environment.
    pub env: BTreeMap<String, String>,
    #[cfg(feature = "aws")]
    pub stack: Option<TestStack>,
    dir: TempDir,
    started: Cell<usize>,
}

impl Rig {
    pub fn embedded() -> Self {
        let (provider, dir) = (MockProvider::start(), TempDir::new().unwrap());
        let home = dir.path().to_str().unwrap();
        let env = [
            ("HOME", home),
            ("PROMPTMILL_DATA_DIR", &format!("{home}/data")),
            ("PROMPTMILL_MODEL", "mock"),
            ("OPENAI_BASE_URL", &provider.url),
            ("OPENAI_API_KEY", KEY),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self {
            binary: env!("CARGO_BIN_EXE_promptmill").into(),
            provider,
            env,
            #[cfg(feature = "aws")]
            stack: None,
            dir,
            started: Cell::new(0),
        }
    }

    /// On a stack of its own, which `promptmill init` has made on the emulator.
    #[cfg(feature = "aws")]
    pub fn aws() -> Self {
        let rig = Self::before_deployment();
        rig.run("init").exits(0);
        rig
    }

    /// Pointed at a stack that does not exist yet.
    #[cfg(feature = "aws")]
    pub fn before_deployment() -> Self {
        let (mut rig, stack) = (Self::embedded(), TestStack::absent());
        stack.variables().into_iter().for_each(|(name, value)| rig.set(name, value));
        rig.stack = Some(stack);
        rig
    }

    /// For a benchmark, which measures the build that `PROMPTMILL_BIN` names, if any.
    pub fn with_chosen_binary(mut self) -> Self {
        if let Ok(binary) = std::env::var("PROMPTMILL_BIN") {
            self.binary = fs::canonicalize(binary).unwrap().display().to_string();
        }
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `prompts.jsonl`, with an `id` and a `prompt` in each row.
    pub fn write_prompts(&self, prompts: &[impl AsRef<str>]) {
        let row = |(id, prompt): (usize, &_)| {
            format!("{}\n", json!({"id": id, "prompt": AsRef::<str>::as_ref(prompt)}))
        };
        self.write("prompts.jsonl", prompts.iter().enumerate().map(row).collect::<String>());
    }

    /// Any program, in the rig's folder and environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().envs(&self.env).stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
    }

    /// `words` are split as a shell would.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(&self.binary);
        command.args(shlex::split(words).unwrap());
        command
    }

    /// A shell script in which `$promptmill` is the binary.
    pub fn shell(&self, script: &str) -> Running {
        self.spawn(self.program("bash").args(["-c", script]).env("promptmill", &self.binary))
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        let number = self.started.replace(self.started.get() + 1);
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|stream| self.path(&format!(".{stream}-{number}")));
        let child = command
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap())
            .spawn();
        Running { child: child.unwrap(), stdout, stderr }
    }

    pub fn start(&self, words: &str) -> Running {
        self.spawn(&mut self.command(words))
    }

    #[track_caller]
    pub fn run(&self, words: &str) -> Finished {
        self.start(words).wait()
    }

    /// `None` on AWS, and until a command has made the data folder.
    pub fn sqlite(&self) -> Option<rusqlite::Connection> {
        rusqlite::Connection::open(self.path("data/promptmill.db")).ok()
    }

    /// SIGSTOP, at a moment when it does not hold SQLite's one write lock and so freeze everyone.
    pub fn freeze(&self, process: &Running) {
        let file = self.sqlite();
        file.iter().for_each(|file| file.execute_batch("BEGIN IMMEDIATE").unwrap());
        process.signal("STOP");
    }

    /// Returns the job's id.
    #[track_caller]
    pub fn submit(&self, words: &str) -> String {
        self.run(&format!("submit {words}")).exits(0).stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn status(&self, id: &str) -> Value {
        self.run(&format!("status {id} --json")).exits(0).json()
    }

    #[track_caller]
    pub fn status_when(&self, id: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || Some(self.status(id)).filter(&holds))
    }

    #[track_caller]
    pub fn until_state(&self, id: &str, state: &str) -> Value {
        self.status_when(id, &format!("the job is {state}"), |job| job["state"] == state)
    }

    /// The id of the newest job.
    #[track_caller]
    pub fn latest_job(&self) -> String {
        let newest = || {
            self.run("jobs --json").exits(0).json()["jobs"][0]["job_id"].as_str().map(String::from)
        };
        eventually("there is a job", newest)
    }
}
