//! Reads each PDF in a child process.
//!
//! A PDF is a program of sorts: 3 KB of drawings that include each other fill any memory, and deep
//! nesting overflows the parser's stack. Both abort a process, which no `catch_unwind` prevents.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::OnceLock;

use super::pdf::{self, Extracted, Refusal};

const CHILD_ARGUMENT: &str = "--internal-read-pdf";

static PROGRAM: OnceLock<io::Result<PathBuf>> = OnceLock::new();

/// Call this first in `main`, so that a hostile PDF cannot crash the process.
///
/// PDFs are then read by copies of this program, in which this call does that work and exits.
/// A program that never calls it reads them in its own process.
pub fn isolate_pdf_reading() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == CHILD_ARGUMENT) {
        process::exit(i32::from(serve().is_err()));
    }
    PROGRAM.get_or_init(std::env::current_exe);
}

pub fn extract(file: &[u8]) -> io::Result<Result<Extracted, Refusal>> {
    let Some(program) = PROGRAM.get() else { return Ok(pdf::extract(file)) };
    let no_child =
        |error: &io::Error| io::Error::other(format!("starting the PDF reader: {error}"));
    let mut child = Command::new(program.as_ref().map_err(no_child)?)
        .arg(CHILD_ARGUMENT)
        // The child has no use for provider keys.
        .env_clear()
        // What the allocator and each thread set aside counts towards the child's memory limit.
        .envs([("MIMALLOC_ARENA_RESERVE", "32MiB"), ("RAYON_NUM_THREADS", "2")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| no_child(&error))?;
    // The child reads all of its input before it writes, so this cannot deadlock.
    let sent = child.stdin.take().map_or(Ok(()), |mut input| input.write_all(file));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        let detail = "it is corrupt, or needs more time or memory than a PDF of its size may take";
        return Ok(Err(Refusal::Damaged(detail.into())));
    }
    sent?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn serve() -> io::Result<()> {
    let mut file = Vec::new();
    io::stdin().read_to_end(&mut file)?;
    file.shrink_to_fit();
    #[cfg(unix)]
    limit_resources(file.len() as u64);
    let mut output = io::stdout().lock();
    output.write_all(&serde_json::to_vec(&pdf::extract(&file))?)?;
    output.flush()
}

#[cfg(unix)]
fn limit_resources(file_bytes: u64) {
    use rlimit::Resource;

    const MB: u64 = crate::input::limits::MB as u64;
    let limits = [
        (Resource::DATA, 256 * MB + 16 * file_bytes),
        (Resource::CPU, (5 + 30 * file_bytes / MB).min(300)),
        (Resource::CORE, 0),
    ];
    for (resource, limit) in limits {
        // This fails where a lower limit holds already, or the system has no such limit.
        resource.set(limit, limit).ok();
    }
}
