//! All of a job's results as one file.

use std::fs::File;
use std::io::{self, BufWriter, Seek};

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::auth::Credential;
use super::error::ApiError;
use super::extract::{JobPath, Query};
use super::{App, Routes};
use crate::engine::{Cursor, Error, JobView, Order, ResultPage, Scope};
use crate::export::{Csv, Encoder, JsonLines, Out, Table, Xlsx};
use crate::ports::PortError;

const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
const PAGE_RESULTS: usize = 1000;
const BLOCK_BYTES: usize = 64 * 1024;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(download))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// `jsonl` by default.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Format {
    #[default]
    Jsonl,
    Csv,
    Xlsx,
}

/// Get all the results of a job that has ended, as a file
#[utoipa::path(
    get,
    path = "/jobs/{id}/download",
    params(Wanted),
    security(("key" = []), ("token" = [])),
    responses((
        status = 200,
        description = "The file that `promptmill results -o` writes",
        content(
            ("application/jsonl"),
            ("text/csv"),
            ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        ),
    )),
)]
async fn download(
    State(app): State<App>,
    credential: Credential,
    JobPath(id): JobPath,
    Query(Wanted { format }): Query<Wanted>,
) -> Result<Response, ApiError> {
    let (scope, format) = (credential.to_read(id)?, format.unwrap_or_default());
    let job = app.services.engine.jobs.get(scope, id).await?;
    // A file with only some of the rows could be mistaken for the whole.
    if job.ended_at.is_none() {
        return Err(Error::Conflict(format!(
            "the job is {}; download it once it has ended, or read its results so far from /jobs/{id}/results",
            job.state
        ))
        .into());
    }

    // The file is written whole before it is sent. So a failure is an error status and not a file
    // cut short, and a slow client holds no thread.
    let (mut file, mut after) = (Spool::new(format).map_err(unwritable)?, None);
    loop {
        let ResultPage { results, next } = page(&app, scope, &job, after.as_deref()).await?;
        after = next.filter(|_| !results.is_empty());
        let encode = |encoder: &mut dyn Encoder, out: &mut Out| {
            results.into_iter().try_for_each(|result| encoder.encode(result, out))
        };
        file = file.write(encode).await.map_err(unwritable)?;
        if after.is_none() {
            break;
        }
    }
    let (file, length) = file.finish().await.map_err(unwritable)?;

    let headers = [
        (header::CONTENT_TYPE, format.media_type().to_owned()),
        (header::CONTENT_LENGTH, length.to_string()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.{format}\"")),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
    ];
    let content = ReaderStream::with_capacity(tokio::fs::File::from_std(file), BLOCK_BYTES);
    Ok((headers, Body::from_stream(content)).into_response())
}

/// The results of a job that reduces are its files' summaries.
async fn page(
    app: &App,
    scope: Scope<'_>,
    job: &JobView,
    after: Option<&str>,
) -> Result<ResultPage, Error> {
    let results = &app.services.engine.results;
    if job.reduces {
        return results.summaries(scope, job.job_id, after).await;
    }
    let cursor = Cursor::resuming(Some(Order::Input), after)?;
    results.page(scope, job.job_id, cursor, Some(PAGE_RESULTS), Default::default()).await
}

impl Format {
    fn media_type(self) -> &'static str {
        match self {
            Self::Jsonl => "application/jsonl",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Xlsx => XLSX,
        }
    }
}

/// A temporary file that results are encoded into.
struct Spool {
    encoder: Box<dyn Encoder>,
    file: BufWriter<File>,
}

impl Spool {
    fn new(format: Format) -> io::Result<Self> {
        let encoder: Box<dyn Encoder> = match format {
            Format::Jsonl => Box::new(JsonLines(std::convert::identity)),
            Format::Csv => Box::new(Table::new(Csv::new(b','))?),
            Format::Xlsx => Box::new(Table::new(Xlsx::default())?),
        };
        Ok(Self { encoder, file: BufWriter::with_capacity(BLOCK_BYTES, tempfile::tempfile()?) })
    }

    /// Runs `step` on a thread that may block.
    async fn write(
        mut self,
        step: impl FnOnce(&mut dyn Encoder, &mut Out) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let write = move || step(&mut *self.encoder, &mut self.file).map(|()| self);
        tokio::task::spawn_blocking(write).await?
    }

    /// The file, ready to be read, and its length.
    async fn finish(self) -> io::Result<(File, u64)> {
        let mut file = self.write(|encoder, out| encoder.finish(out)).await?.file.into_inner()?;
        let length = file.stream_position()?;
        file.rewind()?;
        Ok((file, length))
    }
}

fn unwritable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidInput => Error::Invalid(error.to_string()),
        _ => PortError::Unusable(format!("cannot write a temporary file: {error}")).into(),
    }
}
