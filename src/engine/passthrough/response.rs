//! A provider's whole reply, as it is stored.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::domain::Job;
use crate::input::one_line;
use crate::provider::RawResponse;

/// A provider's reply to one request of a batch. As JSON, it is the text of that request's chunk.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct BatchResponse {
    /// The reply's HTTP status.
    pub status_code: u16,
    /// The provider's id for the request, if it gave one.
    pub request_id: String,
    /// As the provider sent it, but for line breaks.
    #[schema(value_type = Value)]
    pub body: Box<RawValue>,
}

impl BatchResponse {
    pub(in crate::engine) fn stored(response: RawResponse) -> Option<String> {
        let RawResponse { status, request_id, body } = response;
        let body = match serde_json::from_str::<&RawValue>(&body) {
            Ok(json) => RawValue::from_string(one_line(json.get())),
            // Such as a proxy's error page.
            Err(_) => to_raw_value(&json!({"error": {"message": body}})),
        };
        let request_id = request_id.unwrap_or_default();
        serde_json::to_string(&Self { status_code: status, request_id, body: body.ok()? }).ok()
    }

    /// What the model wrote, or else the whole body, as for a tool call or an embedding.
    fn text(&self) -> String {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Written {
            choices: Value,
            output: Vec<Value>,
        }

        let Written { choices, output } = serde_json::from_str(self.body.get()).unwrap_or_default();
        let parts = output.iter().filter_map(|item| item["content"].as_array()).flatten();
        let text: String = parts
            .filter(|part| part["type"] == "output_text")
            .map(|part| &part["text"])
            .chain([&choices[0]["message"]["content"]])
            .filter_map(Value::as_str)
            .collect();
        if text.is_empty() { self.body.get().to_owned() } else { text }
    }
}

/// A chunk's stored text as a result's `output` and `response`.
pub fn output_and_response(
    job: &Job,
    stored: Option<String>,
) -> (Option<String>, Option<BatchResponse>) {
    if !job.options.is_batch_file() {
        return (stored, None);
    }
    let response = stored.and_then(|json| serde_json::from_str::<BatchResponse>(&json).ok());
    let answer = response.as_ref().filter(|response| response.status_code < 300);
    (answer.map(BatchResponse::text), response)
}
