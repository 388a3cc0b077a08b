//! `promptmill keys`.

use clap::Subcommand;
use serde::Serialize;

use super::exit::{Exit, Stop};
use super::terminal::{Reporter, note, say, table_with_header};
use crate::config::Settings;
use crate::service::KeyView;

#[derive(Subcommand)]
pub enum KeysCommand {
    /// Create a key and print it once; from then on, the server requires keys
    Create {
        /// The tenant that the key belongs to
        #[arg(long, value_name = "NAME")]
        tenant: String,
        /// Let it see every tenant's jobs, and the dead letters
        #[arg(long)]
        admin: bool,
    },
    /// Show the keys' ids and tenants
    List,
    /// Disable a key and its tokens
    Revoke {
        /// The key's id, or the key itself
        #[arg(value_name = "KEY")]
        key: String,
    },
}

#[derive(Serialize)]
struct NewKey {
    key: String,
    #[serde(flatten)]
    view: KeyView,
}

#[derive(Serialize)]
struct KeyList {
    keys: Vec<KeyView>,
}

pub async fn run(
    settings: &Settings,
    command: KeysCommand,
    reporter: &Reporter,
) -> Result<Exit, Stop> {
    let services = settings.open().await?;
    match command {
        KeysCommand::Create { tenant, admin } => {
            let (key, view) = services.auth.create_key(&tenant, admin).await?;
            if reporter.json {
                reporter.report(&NewKey { key, view }, String::new)?;
            } else {
                note(format_args!(
                    "made {} in {}; it cannot be shown again",
                    view.key_id, reporter.backend
                ));
                say(key)?;
            }
        }
        KeysCommand::List => {
            let list = KeyList { keys: services.auth.keys().await? };
            let header = ["KEY", "TENANT", "ROLE", "CREATED", "REVOKED"];
            reporter.report(&list, || table_with_header(header, list.keys.iter().map(row)))?;
        }
        KeysCommand::Revoke { key } => {
            let view = services.auth.revoke_key(&key).await?;
            reporter.report(&view, || format!("revoked {}", view.key_id))?;
        }
    }
    Ok(Exit::Success)
}

fn row(key: &KeyView) -> [String; 5] {
    [
        key.key_id.to_string(),
        key.tenant.clone(),
        if key.admin { "admin" } else { "tenant" }.into(),
        format!("{:.0}", key.created_at),
        key.revoked_at.map(|at| format!("{at:.0}")).unwrap_or_default(),
    ]
}
