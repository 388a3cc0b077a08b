//! The ways in which a call to AWS goes wrong.

use serde_json::{Value, json};

use super::call::{Call, Reply, Service, list};
use super::proxy::Upstream;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Lets one call through, so that a later one meets the next fault.
    None,
    /// Answers with this status and error code. Nothing applies.
    Refuse(u16, &'static str),
    /// Applies the call, then answers 500.
    LoseReply,
    /// Never answers. Nothing applies.
    Hang,
    /// Answers 200, but leaves the batch's entries at these positions failed or unprocessed.
    SkipEntries(&'static [usize]),
    /// Cancels a transaction, with a code for each of its writes.
    CancelTransaction(&'static [&'static str]),
    /// Ends a page of a query or a listing after this many entries.
    ShortPage(usize),
}

impl Fault {
    pub(super) async fn answer(self, mut call: Call, upstream: &Upstream) -> Reply {
        match self {
            Self::None => upstream.forward(&call).await,
            Self::Refuse(status, code) => call.error(status, code, "injected"),
            Self::LoseReply => {
                upstream.forward(&call).await;
                call.error(500, "InternalServerError", "injected")
            }
            Self::Hang => std::future::pending().await,
            Self::SkipEntries(positions) if call.service == Service::S3 => {
                skip_objects(call, positions, upstream).await
            }
            Self::SkipEntries(positions) => skip_entries(call, positions, upstream).await,
            Self::CancelTransaction(codes) => {
                let reasons: Vec<_> = codes.iter().map(|code| json!({ "Code": code })).collect();
                let error = json!({
                    "__type": "TransactionCanceledException",
                    "CancellationReasons": reasons,
                });
                Reply::new(400, error.to_string())
            }
            Self::ShortPage(entries) => {
                match call.service {
                    Service::S3 => call.path_and_query += &format!("&max-keys={entries}"),
                    _ => call.json["Limit"] = entries.into(),
                }
                upstream.forward(&call).await
            }
        }
    }
}

async fn skip_entries(mut call: Call, positions: &[usize], upstream: &Upstream) -> Reply {
    let (skipped, kept) = split(call.entries().iter().cloned(), positions);
    let pointer = call.entries_pointer();
    let mut answer = json!({});
    if !kept.is_empty() {
        *call.json.pointer_mut(&pointer).unwrap() = kept.into();
        answer = upstream.forward(&call).await.json();
    }
    match call.action.as_str() {
        "BatchGetItem" => answer["UnprocessedKeys"] = json!({ call.table(): { "Keys": skipped } }),
        "BatchWriteItem" => answer["UnprocessedItems"] = json!({ call.table(): skipped }),
        _ => {
            let failure = |entry: &Value| json!({ "Id": entry["Id"], "Code": "InternalError", "SenderFault": false });
            let failed = list(&answer["Failed"]).iter().cloned().chain(skipped.iter().map(failure));
            answer["Failed"] = failed.collect();
        }
    }
    Reply::new(200, answer.to_string())
}

async fn skip_objects(mut call: Call, positions: &[usize], upstream: &Upstream) -> Reply {
    let body = String::from_utf8(call.bytes.to_vec()).unwrap();
    let objects = body.split("<Object>").skip(1).filter_map(|rest| rest.split("</Object>").next());
    let (skipped, kept) = split(objects, positions);
    let kept: String = kept.iter().map(|key| format!("<Object>{key}</Object>")).collect();
    call.bytes = format!("<Delete>{kept}</Delete>").into();
    call.headers.remove("x-amz-checksum-crc32");
    upstream.forward(&call).await;

    let errors =
        skipped.iter().map(|key| format!("<Error>{key}<Code>InternalError</Code></Error>"));
    Reply::new(200, format!("<DeleteResult>{}</DeleteResult>", errors.collect::<String>()))
}

/// The entries at `positions`, and the others.
fn split<T>(entries: impl Iterator<Item = T>, positions: &[usize]) -> (Vec<T>, Vec<T>) {
    let mut at = 0..;
    entries.partition(|_| at.next().is_some_and(|at| positions.contains(&at)))
}
