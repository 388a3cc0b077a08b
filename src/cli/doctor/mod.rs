//! `promptmill doctor`: tries what a job would need, and says what to fix.

mod trial;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::Serialize;

use super::connect::connect;
use super::exit::{Exit, Stop};
use super::local::Local;
use super::terminal::{Reporter, table};
use crate::config::Settings;
use crate::domain::{Outcome, code};
use crate::engine::JobFilter;
use crate::ports::{
    Change, Durability, Expect, Key, PortResult, Ports, Put, Random, Version, Write,
};
use crate::provider::Request;
use crate::service::Services;
use crate::tools::Toolbox;

const CALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    detail: String,
}

impl Check {
    fn passed(name: &str, detail: &str) -> Self {
        Self { name: name.into(), ok: true, detail: detail.into() }
    }

    fn new(name: &str, finding: Result<String, impl ToString>) -> Self {
        Self {
            name: name.into(),
            ok: finding.is_ok(),
            detail: finding.unwrap_or_else(|error| error.to_string()),
        }
    }
}

pub async fn examine(settings: &Settings, reporter: &Reporter) -> Result<Exit, Stop> {
    let checks = match settings.url {
        Some(_) => try_server(settings).await,
        None => try_back_end(settings).await,
    };
    let report = Report { checks };
    let row = |check: &Check| {
        [if check.ok { "ok" } else { "FAILED" }.into(), check.name.clone(), check.detail.clone()]
    };
    reporter.report(&report, || table(report.checks.iter().map(row)))?;
    Ok(if report.checks.iter().all(|check| check.ok) { Exit::Success } else { Exit::Failed })
}

async fn try_server(settings: &Settings) -> Vec<Check> {
    let reach = async {
        let api = connect(settings).await?;
        api.jobs(&JobFilter { limit: Some(1), ..JobFilter::default() }).await?;
        Ok::<_, Stop>(api)
    };
    match reach.await {
        Ok(api) => {
            let mut checks = vec![Check::passed("server", "it answers, and lists jobs")];
            checks.extend(trial::run(&*api).await);
            checks
        }
        Err(stop) => vec![Check::new("server", Err(stop.message))],
    }
}

async fn try_back_end(settings: &Settings) -> Vec<Check> {
    let ports = &match settings.ports().await {
        Ok(ports) => ports,
        Err(error) => return vec![Check::new("back end", Err(error))],
    };
    let (services, token) = (settings.services_on(ports), Random::default().bits());
    let depths = services.monitor.queue_depths().await.map(|depths| {
        depths
            .iter()
            .map(|queue| format!("{} {}", queue.name, queue.ready + queue.hidden))
            .collect::<Vec<_>>()
            .join(", ")
    });
    let mut checks = vec![
        Check::new("records", try_store(ports, token).await),
        Check::new("blobs", try_blobs(ports, token).await),
        Check::new("queues", depths),
    ];
    // A deployed stack's Lambda functions have their own keys, so calling providers from this
    // machine would prove nothing. Run a job through them instead.
    if settings.is_deployed().await {
        checks.extend(trial::run(&Local(services)).await);
        return checks;
    }
    let others = settings.providers.keys().filter(|name| **name != settings.provider);
    for name in std::iter::once(&settings.provider).chain(others) {
        checks.push(Check::new(&format!("provider {name}"), try_provider(&services, name).await));
    }
    let toolbox = &services.setup().tools;
    for name in toolbox.names() {
        checks.push(Check::new(&format!("tool {name}"), try_tool(toolbox, &name).await));
    }
    checks
}

/// Calls no tool, since that could have side effects.
async fn try_tool(toolbox: &Toolbox, name: &str) -> Result<String, String> {
    let tools = toolbox.resolve(name).await.map_err(|failure| failure.message)?;
    let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
    Ok(if names == [name] {
        "set up, but not called".into()
    } else {
        format!("offers {}", names.join(", "))
    })
}

async fn try_store(ports: &Ports, token: u64) -> PortResult<String> {
    let key = Key::new(format!("doctor/{token:x}"), "-");
    let put = Put {
        version: Version(token),
        value: Bytes::from_static(b"-"),
        due: None,
        dies_with_process: true,
    };
    let write = |change| vec![Write { key: key.clone(), expect: Expect::Anything, change }];
    ports.store.commit(write(Change::Put(put)), Durability::PowerCut).await?;
    ports.store.get(vec![key.clone()]).await?;
    ports.store.range(&key.partition, "", 1).await?;
    ports.store.due(SystemTime::now().into(), 1).await?;
    ports.store.write(write(Change::Delete)).await?;
    Ok("written, read, listed and deleted".into())
}

async fn try_blobs(ports: &Ports, token: u64) -> PortResult<String> {
    let name = format!("jobs/doctor-{token:x}/");
    ports.blobs.put(&format!("{name}probe"), Bytes::from_static(b"-")).await?;
    ports.blobs.get(&format!("{name}probe"), None).await?;
    ports.blobs.delete_prefix(&name).await?;
    Ok("written, read and deleted".into())
}

async fn try_provider(services: &Arc<Services>, name: &str) -> Result<String, String> {
    let setup = services.setup();
    let upstream = setup.upstream(name).map_err(|error| error.to_string())?;
    let provider = upstream.provider().map_err(|error| error.to_string())?;
    let is_default = name == setup.default_provider;
    let own_model = upstream.prices.keys().next().filter(|_| !is_default);
    let model = own_model
        .or(setup.default_model.as_ref())
        .ok_or("there is no model to try; set PROMPTMILL_MODEL")?;

    let call = provider.call(Request::probe(model));
    let reply = tokio::time::timeout(CALL_TIMEOUT, call)
        .await
        .map_err(|_| format!("{} gave no answer in a minute", upstream.address()))?;
    match reply.outcome {
        Outcome::Blocked(failure)
            if failure.code == code::UNKNOWN_MODEL && own_model.is_none() && !is_default =>
        {
            Ok(format!("{} answers, though it has no model {model}", upstream.address()))
        }
        Outcome::Blocked(failure) | Outcome::Transient { failure, .. } => Err(failure.to_string()),
        Outcome::Answer { .. }
        | Outcome::ToolCalls { .. }
        | Outcome::Permanent { .. }
        | Outcome::Throttled { .. } => Ok(format!("{} answers for {model}", upstream.address())),
    }
}
