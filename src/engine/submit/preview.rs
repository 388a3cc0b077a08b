//! The start of an upload, so that a user can write a prompt for it.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Submitter;
use crate::domain::FileId;
use crate::engine::error::{Error, Result};
use crate::input::{Columns, Kind, ReadOptions, Source, open_reader};

const ROWS_SHOWN: usize = 3;

#[derive(Debug, Serialize, ToSchema)]
pub struct UploadPreview {
    /// `table`, `document`, or `batch` for a file of OpenAI batch requests.
    #[schema(value_type = String)]
    pub kind: Kind,
    /// The columns of the first row, in order.
    pub columns: Vec<String>,
    /// The first 3 rows, or chunks of a document.
    #[schema(value_type = Vec<Value>)]
    pub rows: Vec<Box<RawValue>>,
    /// From reading this far.
    pub warnings: Vec<String>,
}

impl Submitter {
    pub async fn preview_upload(
        &self,
        tenant: &str,
        id: FileId,
        options: ReadOptions,
    ) -> Result<UploadPreview> {
        let preview = async |name: String, content| {
            let read = move || preview(open_reader(&name, Box::new(content), &options)?, &options);
            tokio::task::spawn_blocking(read).await.map_err(Error::unreadable_input)?
        };
        self.read_upload(tenant, id, preview).await
    }
}

fn preview(Source { kind, rows, .. }: Source, options: &ReadOptions) -> Result<UploadPreview> {
    let rows = rows
        .take(ROWS_SHOWN)
        .map(|row| RawValue::from_string(row?.json).map_err(Error::unreadable_input));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let first = Columns::of_row(rows.first().map(AsRef::as_ref)).unwrap_or_default();
    let columns = first.distinct().map(|(name, _)| name.to_owned()).collect();
    Ok(UploadPreview { kind, columns, rows, warnings: options.warnings.take() })
}
