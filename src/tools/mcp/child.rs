//! An MCP server as a child process, which gets none of our keys and does not outlive us.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{oneshot, watch};

/// All that a child inherits of our environment: what programs need to run, on Unix and Windows.
const INHERITED: &str = "HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR TZ USER APPDATA HOMEDRIVE \
    HOMEPATH LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE";

const LOG_LINE_BYTES_MAX: u64 = 4096;

/// How long a failing server gets to finish writing why.
const LOG_END_WAIT: Duration = Duration::from_millis(300);

pub struct McpCommand {
    pub program: String,
    pub arguments: Vec<String>,
    /// Variables beyond the harmless ones that every child gets.
    pub environment: BTreeMap<String, String>,
}

/// Dropping it kills the server.
pub(super) struct ServerProcess {
    child: Child,
    last_log_line: watch::Receiver<String>,
    /// Keeps the thread that started the child alive.
    _parent_thread: mpsc::Sender<()>,
}

impl McpCommand {
    /// Linux kills the child when the thread that started it ends, and a runtime's threads come and
    /// go. So each child has a thread of its own, which also reads its log.
    pub(super) async fn start(
        &self,
        server: &str,
    ) -> Result<(ServerProcess, ChildStdout, ChildStdin), String> {
        let cannot_start = |error: io::Error| format!("cannot start `{}`: {error}", self.program);
        let (log, log_writer) = io::pipe().map_err(cannot_start)?;
        let mut command = self.command();
        command.stderr(log_writer);

        let (started, child) = oneshot::channel();
        let (log_lines, last_log_line) = watch::channel(String::new());
        let (parent_thread, dropped) = mpsc::channel();
        let (runtime, server) = (tokio::runtime::Handle::current(), server.to_owned());
        let parent = move || {
            let _entered = runtime.enter();
            let _ = started.send(command.spawn());
            // It holds the log's other end, which would keep the log from ending.
            drop(command);
            read_log(&server, log, log_lines);
            let _ = dropped.recv();
        };
        std::thread::Builder::new()
            .name("mcp-server".into())
            .spawn(parent)
            .map_err(cannot_start)?;

        let mut child = child.await.map_err(io::Error::other).flatten().map_err(cannot_start)?;
        let (output, input) = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        Ok((ServerProcess { child, last_log_line, _parent_thread: parent_thread }, output, input))
    }

    fn command(&self) -> Command {
        let inherited =
            INHERITED.split_whitespace().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_clear().envs(inherited).envs(&self.environment);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        // Ctrl-C lets calls in flight finish, so it must not reach the server.
        #[cfg(unix)]
        command.process_group(0);
        // If we are killed, the server's input closes, which tells it to exit. On Linux, the kernel
        // also kills it.
        #[cfg(target_os = "linux")]
        // SAFETY: `prctl` is a plain system call, which is safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        command
    }
}

impl ServerProcess {
    /// The last line of its standard error, as a clause to end a message with.
    pub async fn log_ending(&self) -> String {
        let mut line = self.last_log_line.clone();
        let log_ends = async { while line.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(LOG_END_WAIT, log_ends).await;
        match self.last_log_line.borrow().as_str() {
            "" => String::new(),
            line => format!(" (its log ends with: {line:.250})"),
        }
    }
}

impl Drop for ServerProcess {
    /// Kills the whole process group, since the child may be a launcher such as `npx`.
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(group) = self.child.id().and_then(|id| libc::pid_t::try_from(id).ok()) {
            // SAFETY: no memory is involved. The child has not been waited for, so its id is still
            // its own.
            unsafe { libc::killpg(group, libc::SIGKILL) };
        }
        let _ = self.child.start_kill();
    }
}

fn read_log(server: &str, log: PipeReader, last_line: watch::Sender<String>) {
    let (mut log, mut line) = (BufReader::new(log), Vec::new());
    while let Ok(1..) = log.by_ref().take(LOG_LINE_BYTES_MAX).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(line.trim_ascii()).into_owned();
        if !text.is_empty() {
            tracing::debug!("MCP server `{server}`: {text}");
            last_line.send_replace(text);
        }
        line.clear();
    }
}
