//! Finds which of an input's rows already have an answer to reuse, and what those answers used.

use super::{CheckedRequest, Prepared};
use crate::domain::{Digest, JobOptions, Reuse, Usage, tokens_likely};
use crate::engine::error::Result;
use crate::engine::passthrough::BatchFileRequest;
use crate::engine::request_key::RequestKey;
use crate::input::Kind;
use crate::records::{PageRow, Records, keys};

/// This many rows from the start are all looked up. Of the rest, a sample of about as many is.
const EXACT_ROWS: u32 = 10_000;

const LOOKED_UP_AT_ONCE: usize = 500;

#[derive(Default)]
pub struct StoredAnswers {
    pub count: u32,
    /// The part of the input's estimated tokens that belongs to those rows.
    pub estimated_input_tokens: u64,
    /// Of the answers that took one call, whose usage is known.
    pub measured: Measured,
}

#[derive(Default)]
pub struct Measured {
    pub answers: u32,
    pub usage: Usage,
    pub estimated_input_tokens: u64,
}

/// A row to look up.
struct Lookup {
    cache_key: Digest,
    estimated_input_tokens: u64,
    /// How many rows it stands for.
    weight: u32,
}

impl StoredAnswers {
    /// Finds none for a flow, whose later requests depend on its earlier answers.
    pub async fn find(
        records: &Records,
        checked: &CheckedRequest,
        options: &JobOptions,
        input: &mut Prepared,
    ) -> Result<Self> {
        let mut found = Self::default();
        if options.reuse == Reuse::ReadAndWrite && checked.spec().steps.is_empty() {
            for lookups in lookups(checked, options, input)?.chunks(LOOKED_UP_AT_ONCE) {
                found.add(records, lookups).await?;
            }
        }
        Ok(found)
    }

    async fn add(&mut self, records: &Records, lookups: &[Lookup]) -> Result<()> {
        let addresses = lookups.iter().map(|row| keys::cache_entry(row.cache_key)).collect();
        let entries = records.values(addresses).await?;
        let (rows, addresses): (Vec<_>, Vec<_>) = (lookups.iter().zip(entries))
            .filter_map(|(row, entry)| {
                entry.map(|entry| (row, keys::chunk(entry.nonce, entry.index)))
            })
            .unzip();
        for (row, chunk) in rows.into_iter().zip(records.values(addresses).await?) {
            let Some(chunk) = chunk.filter(|chunk| chunk.cached_as() == Some(row.cache_key)) else {
                continue;
            };
            self.count += row.weight;
            self.estimated_input_tokens += row.estimated_input_tokens * u64::from(row.weight);
            if chunk.bill.calls <= 1 && chunk.usage().total() > 0 {
                self.measured.answers += 1;
                self.measured.usage += chunk.usage();
                self.measured.estimated_input_tokens += row.estimated_input_tokens;
            }
        }
        Ok(())
    }
}

fn lookups(
    checked: &CheckedRequest,
    options: &JobOptions,
    input: &mut Prepared,
) -> Result<Vec<Lookup>> {
    let upstream = checked.setup.upstream(&checked.spec().provider)?;
    let rows = input.estimate.chunks;
    let stride = rows.saturating_sub(EXACT_ROWS).div_ceil(EXACT_ROWS).max(1);
    let (mut lookups, mut indices) = (Vec::new(), 0..);
    for page in input.pages.pages()? {
        for (row, index) in page?.iter().zip(&mut indices) {
            let weight = match index {
                ..EXACT_ROWS => 1,
                _ if (index - EXACT_ROWS).is_multiple_of(stride) => stride.min(rows - index),
                _ => continue,
            };
            let source = input.sources.partition_point(|source| source.positions.end <= index);
            let request =
                describe(checked, options, &upstream.url, input.sources[source].kind, row);
            lookups.extend(request.map(|(cache_key, bytes)| Lookup {
                cache_key,
                estimated_input_tokens: tokens_likely(bytes),
                weight,
            }));
        }
    }
    Ok(lookups)
}

/// The cache key and the size of a row's request, if the row leads to one.
fn describe(
    checked: &CheckedRequest,
    options: &JobOptions,
    url: &str,
    kind: Kind,
    row: &PageRow,
) -> Option<(Digest, u64)> {
    if row.failure.is_some() {
        return None;
    }
    let (compiled, key) = (&checked.compiled, RequestKey::new(&checked.tenant, url, row.repeat));
    if kind == Kind::BatchFile {
        let request = BatchFileRequest::parse(&row.json).ok()?;
        let key = key.of_passthrough(request.route, &request.body.to_owned().into());
        return Some((key, request.input_bytes().likely));
    }
    let prompt = compiled.render(Some(kind), &row.json).ok()?;
    let max_tokens = options.requested_max_tokens();
    let key = key.of_prompt(compiled, &prompt, &options.model, max_tokens).digest();
    Some((key, compiled.request_bytes(&prompt)))
}
