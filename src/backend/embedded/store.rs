use async_trait::async_trait;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Row};

use super::{Embedded, millis, most};
use crate::domain::Timestamp;
use crate::ports::{
    Change, Durability, Expect, Key, PortResult, Record, Store, Version, Write, Written,
};

const SELECT: &str = "SELECT version, value FROM records WHERE partition = ? AND sort = ?";

#[async_trait]
impl Store for Embedded {
    async fn get(&self, keys: Vec<Key>) -> PortResult<Vec<Option<Record>>> {
        let get = move |db: &Connection| {
            let mut select = db.prepare_cached(SELECT)?;
            keys.iter().map(|key| current(&mut select, key)).collect()
        };
        self.database.read(get).await
    }

    async fn range(
        &self,
        partition: &str,
        after: &str,
        limit: usize,
    ) -> PortResult<Vec<(Key, Record)>> {
        let (partition, after) = (partition.to_owned(), after.to_owned());
        let range = move |db: &Connection| {
            db.prepare_cached(
                "SELECT version, value, sort FROM records
                 WHERE partition = ? AND sort > ? ORDER BY sort LIMIT ?",
            )?
            .query_map((&partition, after, most(limit)), |row| {
                Ok((Key::new(&partition, row.get::<_, String>(2)?), record(row)?))
            })?
            .collect()
        };
        self.database.read(range).await
    }

    async fn write(&self, writes: Vec<Write>) -> PortResult<Vec<Written>> {
        let process = self.presence.process;
        let write = move |db: &Connection| {
            let mut writer = Writer::prepare(db, process)?;
            writes.iter().map(|write| writer.apply(write)).collect()
        };
        self.database.write(write).await
    }

    async fn commit(&self, writes: Vec<Write>, durability: Durability) -> PortResult<bool> {
        let process = self.presence.process;
        let commit = move |db: &Connection| {
            let mut writer = Writer::prepare(db, process)?;
            let mut holds = true;
            for write in &writes {
                let stored = writer.version(&write.key)?;
                if matches!(&write.change, Change::Put(put) if Some(put.version) == stored) {
                    return Ok(true);
                }
                holds &= match write.expect {
                    Expect::Anything => true,
                    Expect::Absent => stored.is_none(),
                    Expect::Version(version) => stored == Some(version) || is_repeat(write, stored),
                };
            }
            if holds {
                writes.iter().try_for_each(|write| writer.apply(write).map(drop))?;
            }
            Ok(holds)
        };
        self.database.submit(Some(durability), commit).await
    }

    async fn due(&self, now: Timestamp, limit: usize) -> PortResult<Vec<Key>> {
        let due = move |db: &Connection| {
            db.prepare_cached(
                "SELECT partition, sort FROM records WHERE due <= ? ORDER BY due LIMIT ?",
            )?
            .query_map((millis(now), most(limit)), |row| {
                Ok(Key { partition: row.get(0)?, sort: row.get(1)? })
            })?
            .collect()
        };
        self.database.read(due).await
    }
}

/// The statements of a batch of writes, looked up once.
struct Writer<'db> {
    process: i64,
    select: CachedStatement<'db>,
    select_version: CachedStatement<'db>,
    insert: CachedStatement<'db>,
    update: CachedStatement<'db>,
    delete: CachedStatement<'db>,
}

impl<'db> Writer<'db> {
    fn prepare(db: &'db Connection, process: i64) -> rusqlite::Result<Self> {
        Ok(Self {
            process,
            select: db.prepare_cached(SELECT)?,
            select_version: db
                .prepare_cached("SELECT version FROM records WHERE partition = ? AND sort = ?")?,
            insert: db.prepare_cached(
                "INSERT OR IGNORE INTO records (partition, sort, version, due, process, value)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            )?,
            update: db.prepare_cached(
                "UPDATE OR IGNORE records SET version = ?3, due = ?4, process = ?5, value = ?6
                 WHERE partition = ?1 AND sort = ?2 AND version = coalesce(?7, version)",
            )?,
            delete: db.prepare_cached(
                "DELETE FROM records
                 WHERE partition = ?1 AND sort = ?2 AND version = coalesce(?3, version)",
            )?,
        })
    }

    fn version(&mut self, key: &Key) -> rusqlite::Result<Option<Version>> {
        self.select_version.query_row((&key.partition, &key.sort), version).optional()
    }

    fn apply(&mut self, write: &Write) -> rusqlite::Result<Written> {
        if self.try_change(write)? {
            return Ok(Written::Applied);
        }
        let stored = current(&mut self.select, &write.key)?;
        let repeated = is_repeat(write, stored.as_ref().map(|record| record.version));
        Ok(if repeated { Written::Applied } else { Written::Conflict(stored) })
    }

    fn try_change(&mut self, write: &Write) -> rusqlite::Result<bool> {
        let Key { partition, sort } = &write.key;
        let expected = match write.expect {
            Expect::Version(version) => Some(version.0.cast_signed()),
            Expect::Anything | Expect::Absent => None,
        };
        let may_replace = write.expect != Expect::Absent;
        let Change::Put(put) = &write.change else {
            return Ok(may_replace && self.delete.execute((partition, sort, expected))? == 1);
        };

        let (version, due, value) =
            (put.version.0.cast_signed(), put.due.map(millis), &put.value[..]);
        let process = put.dies_with_process.then_some(self.process);
        let inserted = expected.is_none()
            && self.insert.execute((partition, sort, version, due, process, value))? == 1;
        Ok(inserted
            || may_replace
                && self
                    .update
                    .execute((partition, sort, version, due, process, value, expected))?
                    == 1)
    }
}

/// Whether the record already is as the write would leave it.
fn is_repeat(write: &Write, stored: Option<Version>) -> bool {
    match &write.change {
        Change::Put(put) => stored == Some(put.version),
        Change::Delete => stored.is_none(),
    }
}

fn current(select: &mut CachedStatement<'_>, key: &Key) -> rusqlite::Result<Option<Record>> {
    select.query_row((&key.partition, &key.sort), record).optional()
}

fn version(row: &Row<'_>) -> rusqlite::Result<Version> {
    Ok(Version(row.get::<_, i64>(0)?.cast_unsigned()))
}

fn record(row: &Row<'_>) -> rusqlite::Result<Record> {
    Ok(Record { version: version(row)?, value: row.get::<_, Vec<u8>>(1)?.into() })
}
