//! Lists, which the SDKs page through with the id of the last item.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::error::ApiError;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The id of the last item of the page before.
    after: Option<String>,
    limit: Option<usize>,
}

impl Paging {
    pub fn after<Id: FromStr>(&self) -> Result<Option<Id>, ApiError> {
        let after = self.after.as_deref().map(str::parse).transpose();
        after.map_err(|_| {
            ApiError::invalid("`after` is not an id; pass the last one of the page before")
        })
    }

    pub fn limit(&self, default: usize, most: usize) -> Result<usize, ApiError> {
        let limit = Some(self.limit.unwrap_or(default)).filter(|limit| (1..=most).contains(limit));
        limit.ok_or_else(|| ApiError::invalid(format!("give a `limit` from 1 to {most}")))
    }
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    object: &'static str,
    data: Vec<T>,
    first_id: Option<String>,
    last_id: Option<String>,
    has_more: bool,
}

impl<T> Page<T> {
    /// An item beyond `limit` shows that there are more.
    pub fn new(mut data: Vec<T>, limit: usize, id: fn(&T) -> String) -> Self {
        let has_more = data.len() > limit;
        data.truncate(limit);
        let (first_id, last_id) = (data.first().map(id), data.last().map(id));
        Self { object: "list", data, first_id, last_id, has_more }
    }
}
