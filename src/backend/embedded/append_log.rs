//! Takes new entries of the reuse and request indexes in the order that they come, and indexes them
//! in batches.
//!
//! Each answer and each job adds an entry whose key is a hash. In the `records` table, each would
//! rewrite a random page of that table's index. So they are appended to a table with no index, which
//! is just as durable, and moved to `records` in key order once there are many. Meanwhile each process
//! finds them through a map in memory. A row in the log overrides a record with the same key.

use std::collections::HashMap;
use std::hash::BuildHasher;

use rusqlite::{Connection, OptionalExtension};

use crate::ports::{Key, Put, Record, Version};

const HASHED_PREFIXES: [&str; 2] = ["o/", "slot/"];

/// The sort key of a record that has its partition to itself.
pub const SORT: &str = "-";

/// Bounds the map, and the time that a new process takes to read the log.
const ROWS_MAX: usize = 32_768;

/// This process's map of the log. Row ids are never reused, so an entry for a row that another
/// process has removed is harmless.
#[derive(Default)]
pub struct AppendLog {
    /// By the partition's 64-bit hash, which is as unlikely to repeat as a record's version.
    rows: HashMap<u64, i64>,
    last_row: i64,
}

impl AppendLog {
    /// Whether the log may hold this key.
    pub fn covers(key: &Key) -> bool {
        HASHED_PREFIXES.iter().any(|prefix| key.partition.starts_with(prefix)) && key.sort == SORT
    }

    /// Learns what other processes have appended. Call it first in each transaction that uses the log.
    pub fn catch_up(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let mut select =
            db.prepare_cached("SELECT id, partition FROM append_log WHERE id > ? ORDER BY id")?;
        let mut rows = select.query([self.last_row])?;
        while let Some(row) = rows.next()? {
            self.last_row = row.get(0)?;
            self.rows.insert(self.hash(row.get_ref(1)?.as_str()?), self.last_row);
        }
        if self.is_long() {
            self.forget_merged_rows(db)?;
        }
        Ok(())
    }

    fn forget_merged_rows(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let first: Option<i64> =
            db.prepare_cached("SELECT min(id) FROM append_log")?.query_row([], |row| row.get(0))?;
        self.rows.retain(|_, id| first.is_some_and(|first| *id >= first));
        Ok(())
    }

    pub fn get(&self, db: &Connection, key: &Key) -> rusqlite::Result<Option<Record>> {
        let Some(id) = self.rows.get(&self.hash(&key.partition)) else { return Ok(None) };
        db.prepare_cached("SELECT version, value FROM append_log WHERE id = ? AND partition = ?")?
            .query_row((id, &key.partition), |row| {
                let version = Version(row.get::<_, i64>(0)?.cast_unsigned());
                Ok(Record { version, value: row.get::<_, Vec<u8>>(1)?.into() })
            })
            .optional()
    }

    pub fn append(&mut self, db: &Connection, key: &Key, put: &Put) -> rusqlite::Result<()> {
        self.last_row = db
            .prepare_cached("INSERT INTO append_log (partition, version, value) VALUES (?, ?, ?)")?
            .insert((&key.partition, put.version.0.cast_signed(), &put.value[..]))?;
        match self.rows.insert(self.hash(&key.partition), self.last_row) {
            Some(replaced) => delete_row(db, replaced),
            None => Ok(()),
        }
    }

    /// Moves the key's row, if it has one, to `records`, where it can be changed or deleted.
    pub fn merge_key(&mut self, db: &Connection, key: &Key) -> rusqlite::Result<()> {
        let Some(id) = self.rows.remove(&self.hash(&key.partition)) else { return Ok(()) };
        db.prepare_cached(
            "INSERT OR REPLACE INTO records (partition, sort, version, value)
             SELECT partition, ?, version, value FROM append_log WHERE id = ?",
        )?
        .execute((SORT, id))?;
        delete_row(db, id)
    }

    pub fn is_long(&self) -> bool {
        self.rows.len() >= ROWS_MAX
    }

    /// Moves all rows to `records`.
    pub fn merge(&mut self, db: &Connection) -> rusqlite::Result<()> {
        db.execute(
            "INSERT OR REPLACE INTO records (partition, sort, version, value)
             SELECT partition, ?, version, value FROM append_log ORDER BY partition",
            [SORT],
        )?;
        db.execute("DELETE FROM append_log", [])?;
        self.rows.clear();
        Ok(())
    }

    fn hash(&self, partition: &str) -> u64 {
        self.rows.hasher().hash_one(partition)
    }
}

fn delete_row(db: &Connection, id: i64) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM append_log WHERE id = ?")?.execute([id]).map(drop)
}
