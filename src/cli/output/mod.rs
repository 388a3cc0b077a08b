//! Writes results to standard output or a file. The writing has its own thread, so that a slow
//! reader delays no call.

mod destination;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressDrawTarget};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::destination::Destination;
use self::text::Text;
use super::exit::Stop;
use super::job_args::JobArgs;
use super::terminal::without_controls;
use crate::engine::{Delta, JobView, Order, ResultView};
use crate::export::{Csv, Encoder, JsonLines, Table, Xlsx};
use crate::service::BatchResult;

const HEADING: &str = "Output";

#[derive(Args)]
pub struct OutputArgs {
    /// The output format [default: from the extension of --output, or else text]
    #[arg(long, help_heading = HEADING)]
    pub format: Option<Format>,
    /// The order of results: input, or completion to print each as it finishes
    #[arg(long, default_value_t, help_heading = HEADING)]
    pub order: Order,
    /// Write to this file, which is replaced only when the job has ended
    #[arg(short, long, value_name = "FILE", help_heading = HEADING)]
    output: Option<PathBuf>,
    /// Show the next answer as it is generated, while later ones are worked on
    #[arg(long, conflicts_with = "output", help_heading = HEADING)]
    pub stream: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Jsonl,
    Csv,
    Tsv,
    Xlsx,
    OpenaiBatch,
}

impl Format {
    fn of_file(path: &Path) -> Result<Self, Stop> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "xlsx" => Ok(Self::Xlsx),
            "" | "txt" | "text" | "md" | "markdown" => Ok(Self::Text),
            other => Err(Stop::usage(format!(
                "no output format goes with `.{other}`; name a .txt, .md, .jsonl, .csv, .tsv or .xlsx file, or give --format"
            ))),
        }
    }
}

enum Piece {
    Results(Vec<ResultView>),
    Delta(Delta),
}

pub struct Output {
    pieces: mpsc::Sender<Piece>,
    writer: JoinHandle<io::Result<Destination>>,
}

impl Output {
    /// Fails now, before any money is spent, if the file cannot be written. `job` is the one that
    /// is about to be submitted, if any.
    pub fn open(args: &OutputArgs, job: Option<&JobArgs>, bar: &ProgressBar) -> Result<Self, Stop> {
        let by_file = || args.output.as_deref().map_or(Ok(Format::Text), Format::of_file);
        let format = args.format.map_or_else(by_file, Ok)?;
        if args.stream && (format != Format::Text || args.order != Order::Input) {
            return Err(Stop::usage(
                "--stream shows text in input order; leave out --format and --order",
            ));
        }
        let inputs = job.map_or(&[][..], |job| &job.inputs);
        let destination = Destination::open(args.output.as_deref(), inputs)?;
        let is_terminal = destination.is_terminal();
        if format == Format::Xlsx && is_terminal {
            return Err(Stop::usage("xlsx is not text; write it to a file, with -o FILE.xlsx"));
        }
        // A file only appears at the end, so it gains nothing from being written row by row.
        let goes_row_by_row = args.output.is_none() && job.is_some_and(JobArgs::has_fixed_columns);
        let csv = |separator| {
            let csv = Csv::new(separator);
            let csv = if is_terminal { csv.for_terminal(without_controls) } else { csv };
            if goes_row_by_row { Ok(Table::row_by_row(csv)) } else { Table::new(csv) }
        };
        let unwritable = |error| Stop::of_output(&error);
        let encoder: Box<dyn Encoder> = match format {
            Format::Text => {
                Box::new(Text::new(job.is_some_and(JobArgs::has_several_files), is_terminal))
            }
            Format::Jsonl => Box::new(JsonLines(std::convert::identity)),
            Format::Csv => Box::new(csv(b',').map_err(unwritable)?),
            Format::Tsv => Box::new(csv(b'\t').map_err(unwritable)?),
            Format::Xlsx => Box::new(Table::new(Xlsx::default()).map_err(unwritable)?),
            Format::OpenaiBatch => Box::new(JsonLines(BatchResult::from)),
        };
        if args.stream && is_terminal {
            // Drawing it would wipe out an unfinished line.
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        let bar = if is_terminal { bar.clone() } else { ProgressBar::hidden() };
        let (pieces, received) = mpsc::channel(1);
        let writer =
            tokio::task::spawn_blocking(move || write_all(received, encoder, destination, &bar));
        Ok(Self { pieces, writer })
    }

    pub async fn write(&mut self, results: Vec<ResultView>) -> Result<(), Stop> {
        self.send(Piece::Results(results)).await
    }

    pub async fn preview(&mut self, delta: Delta) -> Result<(), Stop> {
        self.send(Piece::Delta(delta)).await
    }

    async fn send(&mut self, piece: Piece) -> Result<(), Stop> {
        match self.pieces.send(piece).await {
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

    pub async fn close(self, job: &JobView) -> Result<(), Stop> {
        let Self { pieces, mut writer } = self;
        drop(pieces);
        written(&mut writer).await?.close(job)
    }
}

async fn written(writer: &mut JoinHandle<io::Result<Destination>>) -> Result<Destination, Stop> {
    writer.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| Stop::of_output(&error))
}

fn write_all(
    mut pieces: mpsc::Receiver<Piece>,
    mut encoder: Box<dyn Encoder>,
    mut destination: Destination,
    bar: &ProgressBar,
) -> io::Result<Destination> {
    let mut out = BufWriter::with_capacity(64 * 1024, destination.writer());
    while let Some(piece) = pieces.blocking_recv() {
        bar.suspend(|| {
            match piece {
                Piece::Results(results) => {
                    results.into_iter().try_for_each(|result| encoder.encode(result, &mut out))?
                }
                Piece::Delta(delta) => encoder.preview(&delta, &mut out)?,
            }
            out.flush()
        })?;
    }
    encoder.finish(&mut out)?;
    out.flush()?;
    drop(out);
    Ok(destination)
}
