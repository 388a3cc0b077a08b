//! The lines of an OpenAI batch file.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::content::{self, ImageTokens};
use crate::domain::{BYTES_PER_TOKEN, Digest};
use crate::provider::Route;

/// The most models in one batch. Their names and prices are stored in the job record.
const MODELS_MAX: usize = 32;

pub struct BatchFileRequest<'a> {
    custom_id: Value,
    pub route: Route,
    pub body: &'a str,
    pub model: String,
    /// The limit on the output of all the answers that it asks for. `None` if it sets none.
    pub output_tokens_max: Option<u32>,
    /// Whether that bound has only the name `max_completion_tokens`, which some servers ignore.
    relies_on_new_name: bool,
}

/// A request's input, in bytes of text that would make as many tokens. Images count by their tokens.
#[derive(Clone, Copy)]
pub struct InputBytes {
    pub likely: u64,
    pub most: u64,
}

#[derive(Deserialize)]
struct Line<'a> {
    custom_id: Value,
    method: Option<String>,
    url: String,
    #[serde(borrow)]
    body: &'a RawValue,
}

/// The fields that limits and budgets depend on. The provider checks the rest.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    model: String,
    stream: Value,
    n: Value,
    max_tokens: Value,
    max_completion_tokens: Value,
    max_output_tokens: Value,
}

impl<'a> BatchFileRequest<'a> {
    pub fn parse(json: &'a str) -> Result<Self, String> {
        let malformed = |error: serde_json::Error| {
            let error = error.to_string();
            let cause = error.rsplit_once(" at line").map_or(&*error, |(cause, _)| cause);
            format!("not a batch request ({cause:.200}); give custom_id, method, url and body")
        };
        let Line { custom_id, method, url, body } =
            serde_json::from_str(json).map_err(malformed)?;
        let (route, body) = (url.parse()?, body.get());
        let fields: Body = serde_json::from_str(body).map_err(malformed)?;
        if method.is_some_and(|method| !method.eq_ignore_ascii_case("POST")) {
            return Err("`method` must be POST".into());
        }
        if fields.model.trim().is_empty() || !body.starts_with('{') {
            return Err("the request names no model; add `model` to its body".into());
        }
        if fields.stream == true {
            return Err("a batch cannot stream; remove `stream` from the request's body".into());
        }
        let output_tokens_max = fields.output_tokens_max(route);
        let relies_on_new_name = route == Route::ChatCompletions
            && output_tokens_max.is_some()
            && count(&fields.max_tokens).is_none();
        Ok(Self {
            custom_id,
            route,
            body,
            model: fields.model,
            output_tokens_max,
            relies_on_new_name,
        })
    }

    pub fn input_bytes(&self) -> InputBytes {
        let (images, each) = (content::image_sizes(self.body), ImageTokens::of(&self.model));
        let text = (self.body.len() as u64).saturating_sub(images.iter().sum());
        let count = images.len() as u64;
        InputBytes {
            likely: text + count * each.likely * BYTES_PER_TOKEN,
            most: text + count * each.most,
        }
    }
}

impl Body {
    fn output_tokens_max(&self, route: Route) -> Option<u32> {
        let each = match route {
            Route::Embeddings => 0,
            Route::Responses => count(&self.max_output_tokens)?,
            Route::ChatCompletions => {
                count(&self.max_tokens).max(count(&self.max_completion_tokens))?
            }
        };
        each.saturating_mul(count(&self.n).unwrap_or(1)).try_into().ok()
    }
}

/// How many texts a request asks to embed. A list of numbers is one text, as tokens.
pub fn embedding_inputs(route: Route, body: &[u8]) -> u64 {
    #[derive(Deserialize)]
    struct Embeddings<'a> {
        #[serde(borrow)]
        input: Vec<&'a RawValue>,
    }

    if route != Route::Embeddings {
        return 0;
    }
    let inputs =
        serde_json::from_slice(body).map(|body: Embeddings| body.input).unwrap_or_default();
    inputs.iter().filter(|input| input.get().starts_with(['"', '['])).count().max(1) as u64
}

fn count(value: &Value) -> Option<u64> {
    value.as_u64().filter(|&count| count > 0)
}

/// What a batch's requests have in common, found while it is read.
pub struct BatchFileSummary {
    pub models: BTreeSet<String>,
    /// `None` if some request sets no bound.
    pub output_tokens_max: Option<u32>,
    /// The first field of any request whose cost has no bound.
    pub unbounded_param: Option<String>,
    /// Whether some request is bounded only by `max_completion_tokens`.
    pub relies_on_new_name: bool,
    custom_ids: HashSet<Digest>,
}

impl Default for BatchFileSummary {
    fn default() -> Self {
        Self {
            models: BTreeSet::new(),
            output_tokens_max: Some(1),
            unbounded_param: None,
            relies_on_new_name: false,
            custom_ids: HashSet::new(),
        }
    }
}

impl BatchFileSummary {
    pub fn add(
        &mut self,
        request: &BatchFileRequest,
        allowed_params: &[String],
    ) -> Result<(), String> {
        if !self.custom_ids.insert(Digest::of(&request.custom_id)) {
            let id = request.custom_id.to_string();
            return Err(format!(
                "the custom_id {id:.100} is used twice; give each request its own"
            ));
        }
        if !self.models.contains(&request.model) {
            if self.models.len() == MODELS_MAX {
                return Err(format!("the batch names over {MODELS_MAX} models; split it by model"));
            }
            self.models.insert(request.model.clone());
        }
        self.relies_on_new_name |= request.relies_on_new_name;
        if self.unbounded_param.is_none() {
            self.unbounded_param = content::first_unbounded(request.body, allowed_params);
        }
        let both = self.output_tokens_max.zip(request.output_tokens_max);
        self.output_tokens_max = both.map(|(most, own)| most.max(own));
        Ok(())
    }
}
