//! Reads and checks the whole input before anything is stored, so bad input costs nothing.

use tokio_util::sync::CancellationToken;

use super::flow_rows::{FlowRows, StepEstimate};
use super::repeats::Repeats;
use super::{CheckedRequest, PageWriter};
use crate::domain::{Digest, JobOptions, Reuse, tokens_likely};
use crate::engine::passthrough::{BatchFileRequest, BatchFileSummary, InputBytes};
use crate::engine::spec::Prompt;
use crate::engine::{Error, Result};
use crate::input::{InputError, Kind, Row, Source};
use crate::provider::MaxTokensField;
use crate::records::{CallRepeat, PageRow, SourceSpan};

const CHUNKS_MAX: u32 = 10_000_000;

/// An input that is ready to submit.
pub struct Prepared {
    pub(super) pages: PageWriter,
    pub(super) sources: Vec<SourceSpan>,
    pub(super) warnings: Vec<String>,
    pub(super) digest: Digest,
    pub(super) batch_file: Option<BatchFileSummary>,
    pub estimate: Estimate,
}

/// What an input will send, not counting a reduce.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub chunks: u32,
    pub first_prompt: String,
    pub input_tokens: u64,
    request_bytes_max: u64,
    request_bytes_total: u64,
    /// For each step of a flow.
    pub steps: Vec<StepEstimate>,
}

impl Estimate {
    fn count_request(&mut self, bytes: u64) {
        self.request_bytes_max = self.request_bytes_max.max(bytes);
        self.request_bytes_total += bytes;
    }

    /// A size that most requests fit in, and that a few very long ones hardly raise.
    pub(super) fn typical_request_bytes(&self) -> u64 {
        let mean = self.request_bytes_total.div_ceil(self.chunks.max(1).into());
        self.request_bytes_max.min(mean * 2)
    }
}

impl CheckedRequest {
    /// The options that a job with this input runs on.
    pub(super) fn options_for(&self, input: &Prepared) -> Result<JobOptions> {
        let Some(file) = &input.batch_file else { return Ok(self.options.clone()) };
        let obeyed = self.setup.upstream(&self.spec().provider)?.max_tokens_field;
        let may_be_ignored = file.relies_on_new_name && obeyed == MaxTokensField::MaxTokens;
        if may_be_ignored && self.options.budget.or(self.policy.budget).is_some() {
            return Err(Error::Invalid(
                "a budget needs a bound that the provider obeys, and some ignore `max_completion_tokens`; \
                 give each request `max_tokens`, or set the provider's option `max_tokens_field`".into(),
            ));
        }
        // Nor may a budget that is set later count on such a bound.
        let max_tokens = file.output_tokens_max.filter(|_| !may_be_ignored);
        self.batch_file_options(&file.models, max_tokens, &file.unbounded_param)
    }

    /// [`CheckedRequest::prepare`] on a thread that may block.
    pub async fn prepare_blocking(
        &self,
        sources: impl IntoIterator<Item = Result<Source, InputError>> + Send + 'static,
    ) -> Result<Prepared> {
        let checked = self.clone();
        // The thread stops at the next row if this future is dropped.
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        let until_abandoned = move |mut source: Source| {
            let abandoned = abandoned.clone();
            source.rows = Box::new(source.rows.take_while(move |_| !abandoned.is_cancelled()));
            source
        };
        let prepare =
            move || checked.prepare(sources.into_iter().map(|it| it.map(&until_abandoned)));
        tokio::task::spawn_blocking(prepare).await.map_err(Error::unreadable_input)?
    }

    /// Blocks for as long as reading takes.
    pub fn prepare(
        &self,
        sources: impl IntoIterator<Item = Result<Source, InputError>>,
    ) -> Result<Prepared> {
        let mut reading = Reading {
            checked: self,
            pages: PageWriter::starting_at(0),
            hasher: blake3::Hasher::new(),
            unhashed: Vec::new(),
            repeats: (self.options.reuse != Reuse::Off).then(Repeats::default),
            flow: Some(self.compiled.flow(Some(Kind::Table)))
                .filter(|flow| !flow.is_single())
                .map(|flow| FlowRows::new(flow, self.options.reuse != Reuse::Off)),
            calls: 0,
            batch_file: None,
            estimate: Estimate::default(),
        };
        let mut spans = Vec::new();
        let mut sources = readable(sources.into_iter(), self.read.skip_unreadable);
        while reading.rows_wanted() > 0
            && let Some(source) = sources.next()
        {
            spans.push(reading.add_source(source?)?);
        }
        if spans.is_empty() {
            return Err(Error::Invalid("the input is empty; give at least one file or row".into()));
        }
        let digest = reading.hasher.update(&reading.unhashed).finalize().into();
        let steps = reading.flow.map(|flow| flow.steps).unwrap_or_default();
        let estimate = Estimate { steps, chunks: reading.pages.next_index(), ..reading.estimate };
        Ok(Prepared {
            pages: reading.pages,
            sources: spans,
            warnings: self.read.warnings.take(),
            digest,
            batch_file: reading.batch_file,
            estimate,
        })
    }
}

/// Handles the files that cannot be opened. With `skip`, each becomes one failed row. Otherwise the
/// job is refused.
pub fn readable(
    mut sources: impl Iterator<Item = Result<Source, InputError>>,
    skip: bool,
) -> impl Iterator<Item = Result<Source>> {
    let mut is_first = true;
    std::iter::from_fn(move || {
        let (source, was_first) = (sources.next()?, std::mem::take(&mut is_first));
        Some(match source {
            Ok(source) => Ok(source),
            Err(error) if skip => Ok(Source::unreadable(error)),
            Err(error) if was_first && sources.next().is_none() => Err(error.into()),
            Err(error) => Err(Error::Invalid(format!(
                "{error}. To go on with the other files, set the option `skip_unreadable`"
            ))),
        })
    })
}

/// The input's hash is stored, so these names never change.
fn hashed_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Document => "Document",
        Kind::Table => "Table",
        Kind::BatchFile => "Batch",
    }
}

struct Reading<'a> {
    checked: &'a CheckedRequest,
    pages: PageWriter,
    hasher: blake3::Hasher,
    /// BLAKE3 is several times faster on long slices than row by row.
    unhashed: Vec<u8>,
    repeats: Option<Repeats>,
    /// `None` for a single prompt.
    flow: Option<FlowRows<'a>>,
    calls: u32,
    batch_file: Option<BatchFileSummary>,
    estimate: Estimate,
}

impl Reading<'_> {
    fn rows_wanted(&self) -> usize {
        (self.checked.limit.unwrap_or(u32::MAX) - self.pages.next_index()) as usize
    }

    fn add_source(&mut self, Source { name, kind, rows }: Source) -> Result<SourceSpan> {
        let first = self.pages.next_index();
        self.hash(&format!("{} {name:?}", hashed_name(kind)));
        let mut is_first_call = true;
        for (nth, row) in rows.take(self.rows_wanted()).enumerate() {
            let Row { json, line, failure, pages } = row?;
            let json = self.checked.compiled.with_origin(Some(kind), json, &name, &pages);
            let misfit = |error| {
                let place =
                    line.map_or_else(|| format!("item {}", nth + 1), |line| format!("line {line}"));
                Error::Invalid(format!("{name}, {place}: {error}"))
            };
            let (repeat, call_repeats) = if let Some(failure) = &failure {
                self.hash(&failure.message);
                (0, Vec::new())
            } else {
                if std::mem::take(&mut is_first_call) {
                    self.admit(&name, kind)?;
                    self.check_first_call(kind, &json).map_err(misfit)?;
                }
                self.add_call(kind, &json).map_err(misfit)?
            };
            self.add_row(PageRow { json, repeat, failure, call_repeats })?;
        }
        let positions = first..self.pages.next_index();
        Ok(SourceSpan { name, kind, frontier: positions.clone(), positions })
    }

    /// Refuses a kind of input that does not go with the request, or with the inputs before it.
    fn admit(&self, name: &str, kind: Kind) -> Result<()> {
        let (checked, is_batch_file) = (self.checked, kind == Kind::BatchFile);
        let refuse = |why: &str| Err(Error::Invalid(format!("{name}: {why}")));
        if self.calls > 0 && is_batch_file != self.batch_file.is_some() {
            return refuse("an OpenAI batch cannot share a job with other inputs; run them apart");
        }
        match (is_batch_file, &checked.shaping_setting, checked.endpoint) {
            (true, None, _) => Ok(()),
            (true, Some(setting), _) => refuse(&format!(
                "an OpenAI batch's requests are sent as they are; leave out the option `{setting}`"
            )),
            (false, _, Some(_)) => {
                refuse("not a batch; give each line custom_id, method, url and body")
            }
            (false, _, None) => {
                checked.unless_batch_file.clone()?;
                checked.compiled.template(Some(kind)).map(drop).map_err(Error::Invalid)
            }
        }
    }

    fn check_first_call(&mut self, kind: Kind, json: &str) -> Result<(), String> {
        if kind == Kind::BatchFile {
            return Ok(());
        }
        match &mut self.flow {
            Some(flow) => flow.check_first_row(kind, json),
            None => self.checked.compiled.check_first_row(kind, json),
        }
    }

    /// Returns the row's [`PageRow::repeat`] and [`PageRow::call_repeats`].
    fn add_call(&mut self, kind: Kind, json: &str) -> Result<(u32, Vec<CallRepeat>), String> {
        let Some(flow) = &mut self.flow else {
            return Ok((self.add_single_call(kind, json)?, Vec::new()));
        };
        let row = flow.add(kind, json)?;
        self.estimate.count_request(row.request_bytes_max);
        self.calls += 1;
        Ok((self.repeats.as_mut().map_or(0, |repeats| repeats.number(&json)), row.call_repeats))
    }

    /// Returns how many identical calls came before.
    fn add_single_call(&mut self, kind: Kind, json: &str) -> Result<u32, String> {
        if kind != Kind::BatchFile {
            let compiled = &self.checked.compiled;
            let prompt = compiled.render(Some(kind), json)?;
            let (likely, most) =
                (compiled.request_bytes(&prompt), compiled.request_bytes_max(&prompt));
            return Ok(self.count(&prompt, InputBytes { likely, most }));
        }
        let request = BatchFileRequest::parse(json)?;
        if self.checked.endpoint.is_some_and(|endpoint| endpoint != request.route) {
            return Err("`url` is not the batch's endpoint; make a batch for each endpoint".into());
        }
        let upstream = self.checked.setup.upstream(&self.checked.spec().provider);
        let allowed_params = &upstream.map_err(|error| error.to_string())?.allowed_params;
        self.batch_file.get_or_insert_default().add(&request, allowed_params)?;
        Ok(self
            .count(&Prompt { text: request.body.to_owned(), system: None }, request.input_bytes()))
    }

    fn count(&mut self, prompt: &Prompt, bytes: InputBytes) -> u32 {
        let estimate = &mut self.estimate;
        estimate.input_tokens += tokens_likely(bytes.likely);
        estimate.count_request(bytes.most);
        if self.calls == 0 {
            estimate.first_prompt = prompt.text.clone();
        }
        self.calls += 1;
        self.repeats.as_mut().map_or(0, |repeats| repeats.number(prompt))
    }

    fn add_row(&mut self, row: PageRow) -> Result<()> {
        if self.pages.next_index() == CHUNKS_MAX {
            return Err(Error::Invalid(format!(
                "the input has over {CHUNKS_MAX} rows; split it into several jobs"
            )));
        }
        self.hash(&row.json);
        self.pages.push(row)
    }

    fn hash(&mut self, line: &str) {
        const BLOCK: usize = 64 * 1024;
        self.unhashed.extend_from_slice(line.as_bytes());
        self.unhashed.push(b'\n');
        if self.unhashed.len() >= BLOCK {
            let whole_blocks = self.unhashed.len() / BLOCK * BLOCK;
            self.hasher.update(&self.unhashed[..whole_blocks]);
            self.unhashed.drain(..whole_blocks);
        }
    }
}
