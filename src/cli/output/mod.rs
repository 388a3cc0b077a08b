//! Results on their way to standard output or a file. A thread of its own does the writing, so
//! that a reader who is slow holds up no call.

mod destination;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::ProgressBar;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::destination::Destination;
use self::text::Text;
use super::exit::Stop;
use crate::engine::{Order, ResultView};

const HEADING: &str = "Output";

#[derive(Args)]
pub struct OutputArgs {
    /// [default: by the extension of --output, else text]
    #[arg(long, help_heading = HEADING)]
    pub format: Option<Format>,
    /// input, or completion for each result as soon as it is there
    #[arg(long, default_value_t, help_heading = HEADING)]
    pub order: Order,
    /// Write to this file, which is replaced only when the job has ended
    #[arg(short, long, value_name = "FILE", help_heading = HEADING)]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Jsonl,
}

impl Format {
    fn of_file(path: &Path) -> Result<Self, Stop> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "" | "txt" | "text" | "md" | "markdown" => Ok(Self::Text),
            other => Err(Stop::usage(format!(
                "no output format goes with `.{other}`; name a .txt, .md or .jsonl file, or give --format"
            ))),
        }
    }
}

/// Turns results into the bytes of one format.
trait Encoder: Send {
    fn encode(&mut self, result: &ResultView, out: &mut dyn Write) -> io::Result<()>;
}

struct JsonLines;

impl Encoder for JsonLines {
    fn encode(&mut self, result: &ResultView, out: &mut dyn Write) -> io::Result<()> {
        let mut line = serde_json::to_vec(result)?;
        line.push(b'\n');
        out.write_all(&line)
    }
}

pub struct Output {
    batches: mpsc::Sender<Vec<ResultView>>,
    writer: JoinHandle<io::Result<Destination>>,
}

impl Output {
    /// Fails now, before any money is spent, if the file cannot be written.
    pub fn open(
        args: &OutputArgs,
        inputs: &[PathBuf],
        several_files: bool,
        bar: &ProgressBar,
    ) -> Result<Self, Stop> {
        let by_file = || args.output.as_deref().map_or(Ok(Format::Text), Format::of_file);
        let format = args.format.map_or_else(by_file, Ok)?;
        let destination = Destination::open(args.output.as_deref(), inputs)?;
        let encoder: Box<dyn Encoder> = match format {
            Format::Text => Box::new(Text::new(several_files, destination.is_terminal())),
            Format::Jsonl => Box::new(JsonLines),
        };
        let bar = if destination.is_terminal() { bar.clone() } else { ProgressBar::hidden() };
        let (batches, received) = mpsc::channel(1);
        let writer =
            tokio::task::spawn_blocking(move || write_all(received, encoder, destination, &bar));
        Ok(Self { batches, writer })
    }

    pub async fn write(&mut self, results: Vec<ResultView>) -> Result<(), Stop> {
        match self.batches.send(results).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    /// Returns only if writing has failed.
    pub async fn failure(&mut self) -> Stop {
        match written(&mut self.writer).await {
            Err(stop) => stop,
            Ok(_) => Stop::usage("the output was closed early"),
        }
    }

    pub async fn close(self, is_whole: bool) -> Result<(), Stop> {
        let Self { batches, mut writer } = self;
        drop(batches);
        written(&mut writer).await?.close(is_whole)
    }
}

async fn written(writer: &mut JoinHandle<io::Result<Destination>>) -> Result<Destination, Stop> {
    writer.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| Stop::of_output(&error))
}

fn write_all(
    mut batches: mpsc::Receiver<Vec<ResultView>>,
    mut encoder: Box<dyn Encoder>,
    mut destination: Destination,
    bar: &ProgressBar,
) -> io::Result<Destination> {
    let mut out = BufWriter::with_capacity(64 * 1024, destination.writer());
    while let Some(batch) = batches.blocking_recv() {
        bar.suspend(|| {
            batch.iter().try_for_each(|result| encoder.encode(result, &mut out))?;
            out.flush()
        })?;
    }
    drop(out);
    Ok(destination)
}
