//! `/openapi.json`.

use axum::routing::get;
use axum::{Json, Router};
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder, Server};
use utoipa::{OpenApi, PartialSchema, ToSchema};

use super::error::ErrorBody;
use super::{App, Routes};
use crate::engine::{JobState, Order};

#[derive(OpenApi)]
#[openapi(security(("key" = [])), components(schemas(ErrorBody, JobState, Order)))]
struct Document;

/// Serves `routes` together with their description.
pub fn publish(routes: Routes, path_prefix: Option<&str>) -> Router<App> {
    let all = Routes::with_openapi(Document::openapi()).merge(routes);
    let (router, mut document) = all.split_for_parts();
    document.servers = path_prefix.map(|prefix| vec![Server::new(prefix)]);
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("key", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let token = ApiKey::Query(ApiKeyValue::new("token"));
    components.add_security_scheme("token", SecurityScheme::ApiKey(token));
    for (path, item) in &mut document.paths.paths {
        let operations = [&mut item.get, &mut item.post, &mut item.put, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            add_common_parts(path, operation);
        }
    }
    let document = std::sync::Arc::new(document);
    router.route("/openapi.json", get(async move || Json(document.clone())))
}

fn add_common_parts(path: &str, operation: &mut Operation) {
    let body = Content::new(Some(Ref::from_schema_name(ErrorBody::name())));
    let error =
        ResponseBuilder::new().description("An error").content("application/json", body).build();
    for statuses in ["4XX", "503"] {
        operation.responses.responses.insert(statuses.into(), error.clone().into());
    }
    for parameter in operation.parameters.iter_mut().flatten() {
        if let RefOr::T(parameter) = parameter
            && parameter.parameter_in == ParameterIn::Query
        {
            // A standard field, which utoipa lacks.
            parameter
                .extensions
                .get_or_insert_default()
                .insert("allowEmptyValue".into(), true.into());
        }
    }
    if path.contains("{id}") {
        let id = ParameterBuilder::new()
            .name("id")
            .parameter_in(ParameterIn::Path)
            .required(Required::True)
            .schema(Some(String::schema()));
        operation.parameters.get_or_insert_default().insert(0, id.build().into());
    }
}
