//! The ports on one SQLite file, which several processes may share.

mod blobs;
mod checkpointer;
mod database;
mod presence;
mod queue;
mod schema;
mod store;

use std::fs::DirBuilder;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use self::database::Database;
use self::presence::Presence;
use crate::domain::Timestamp;
use crate::ports::{PortError, PortResult, Ports};

pub const FILE_NAME: &str = "promptmill.db";

struct Embedded {
    database: Database,
    presence: Arc<Presence>,
    arrivals: queue::Arrivals,
}

/// Opens the database in `dir`, creating both if need be.
pub fn open(dir: &Path) -> PortResult<Ports> {
    let processes = dir.join("processes");
    let presence = create_private_dir(&processes)
        .and_then(|()| Presence::announce(processes))
        .map_err(|error| unwritable(dir, &error))?;

    let path = dir.join(FILE_NAME);
    let connection = schema::connect(&path)?;
    // A full disk must not stop reads. The next receive tries again.
    if let Err(error) = presence.bury_the_dead(&connection) {
        tracing::debug!(%error, "could not release what dead processes held");
    }
    let database = Database::start(connection, path).map_err(|error| unwritable(dir, &error))?;

    let embedded =
        Arc::new(Embedded { database, presence: Arc::new(presence), arrivals: Default::default() });
    Ok(Ports { queue: embedded.clone(), store: embedded.clone(), blobs: embedded })
}

/// Prompts and answers are nobody else's business.
fn create_private_dir(dir: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

fn unwritable(dir: &Path, error: &std::io::Error) -> PortError {
    PortError::Unusable(format!(
        "cannot write to the data folder {}: {error}; fix that, or set PROMPTMILL_DATA_DIR to another folder",
        dir.display()
    ))
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

/// SQLite's integers are signed.
fn millis(time: Timestamp) -> i64 {
    i64::try_from(time.0).unwrap_or(i64::MAX)
}

fn most(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}
