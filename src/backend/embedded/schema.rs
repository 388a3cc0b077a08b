//! The file's format, and the settings that it is opened with.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};

use crate::ports::{PortError, PortResult};

const FORMAT: i64 = 1;

// Rowid tables on purpose: `WITHOUT ROWID` keeps values in the key's tree, which halves the speed.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS records (
        partition TEXT NOT NULL,
        sort      TEXT NOT NULL,
        version   INTEGER NOT NULL,
        due       INTEGER,
        process   INTEGER,
        value     BLOB NOT NULL,
        UNIQUE (partition, sort)
    );
    CREATE INDEX IF NOT EXISTS records_due ON records (due) WHERE due IS NOT NULL;
    CREATE INDEX IF NOT EXISTS records_process ON records (process) WHERE process IS NOT NULL;

    CREATE TABLE IF NOT EXISTS messages (
        id         INTEGER PRIMARY KEY,
        queue      TEXT NOT NULL,
        visible_at INTEGER NOT NULL,
        delivery   INTEGER,
        process    INTEGER,
        body       TEXT NOT NULL
    );
    CREATE INDEX IF NOT EXISTS messages_visible ON messages (queue, visible_at);

    CREATE TABLE IF NOT EXISTS blobs (name TEXT NOT NULL UNIQUE, body BLOB NOT NULL);
";

const SETTINGS: &str = "
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -4096;
    PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 41943040;
";

pub fn connect(path: &Path) -> PortResult<Connection> {
    let (connection, format) = open(path).map_err(|error| explain(&error, path))?;
    if format > FORMAT {
        return Err(PortError::Unusable(format!(
            "{} has format {format}, and this promptmill reads format {FORMAT}; upgrade promptmill",
            path.display()
        )));
    }
    Ok(connection)
}

fn open(path: &Path) -> rusqlite::Result<(Connection, i64)> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch(SETTINGS)?;
    let format = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format == 0 {
        create(&connection)?;
    }
    Ok((connection, format))
}

fn create(connection: &Connection) -> rusqlite::Result<()> {
    // Processes that race to switch on WAL are refused without a call to the busy handler.
    let mut waits = 0;
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !wait_for_lock(waits) {
            return Err(error);
        }
        waits += 1;
    }
    connection.execute_batch(&format!(
        "BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {FORMAT}; COMMIT;"
    ))
}

/// SQLite's own handler soon sleeps 100 ms at a time, and would starve beside a busy worker.
fn wait_for_lock(waits: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if waits < 1_000 { 100 } else { 2_000 }));
    waits < 5_000
}

pub fn explain(error: &rusqlite::Error, path: &Path) -> PortError {
    let path = path.display();
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => {
            PortError::Full(format!("the disk that holds {path} is full; free some space"))
        }
        // Quotas, file size limits and some file systems report a lack of room this way.
        Some(ErrorCode::SystemIoFailure) => PortError::Full(format!(
            "cannot write {path} ({error}); the disk is probably full: free some space"
        )),
        Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
            PortError::Unavailable(format!(
                "another process keeps {path} locked; if it is suspended, resume or end it"
            ))
        }
        _ => PortError::Unusable(format!(
            "cannot use {path}: {error}; restore the file, or set PROMPTMILL_DATA_DIR to another folder"
        )),
    }
}
