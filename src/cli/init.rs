//! `promptmill init`.

use serde_json::json;

use super::exit::{Exit, Stop};
use super::terminal::Reporter;
use crate::config::Settings;

pub async fn run(settings: &Settings, reporter: &Reporter) -> Result<Exit, Stop> {
    settings.provision().await?;
    let queues = settings.all_queues();
    let text = || format!("ready, with the queues {}", queues.join(", "));
    reporter.report(&json!({ "queues": queues }), text)?;
    Ok(Exit::Success)
}
