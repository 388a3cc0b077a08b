//! The store, as a table of versioned records.

use std::cell::RefMut;

use async_trait::async_trait;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Row};

use super::append_log::{self, AppendLog};
use super::session::{Access, Db, Growth};
use super::{Embedded, sql_limit, sql_time};
use crate::domain::Timestamp;
use crate::ports::{
    Change, Durability, Expect, Key, PortResult, Record, Stall, Store, Version, Write, Written,
};

#[async_trait]
impl Store for Embedded {
    async fn get(&self, keys: Vec<Key>) -> PortResult<Vec<Option<Record>>> {
        let get = move |db: &Db| {
            let mut reader = Reader::prepare(db, &keys)?;
            keys.iter().map(|key| reader.record(key)).collect()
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
        self.database.read(move |db: &Db| range(db, &partition, &after, limit)).await
    }

    async fn write(&self, writes: Vec<Write>) -> PortResult<Vec<Written>> {
        let (process, growth) = (self.presence.process, growth(&writes));
        let write = move |db: &Db| {
            let mut writer = Writer::prepare(db, process, &writes)?;
            writes.iter().map(|write| writer.apply(write)).collect()
        };
        self.database.write(growth, write).await
    }

    async fn commit(&self, writes: Vec<Write>, durability: Durability) -> PortResult<bool> {
        let (process, growth) = (self.presence.process, growth(&writes));
        let commit = move |db: &Db| {
            let mut writer = Writer::prepare(db, process, &writes)?;
            let mut holds = true;
            for write in &writes {
                let stored = writer.reader.version(&write.key)?;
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
        self.database.submit(Access::Write(durability, growth), commit).await
    }

    async fn due(&self, now: Timestamp, limit: usize) -> PortResult<Vec<Key>> {
        let due = move |db: &Db| {
            db.prepare_cached(
                "SELECT partition, sort FROM records WHERE due <= ? ORDER BY due LIMIT ?",
            )?
            .query_map((sql_time(now), sql_limit(limit)), |row| {
                Ok(Key { partition: row.get(0)?, sort: row.get(1)? })
            })?
            .collect()
        };
        self.database.read(due).await
    }

    fn stall(&self) -> Option<Stall> {
        self.database.stall()
    }
}

/// New jobs and first claims create records. So on a full disk no new work begins, while answers to
/// calls in flight are still stored.
fn growth(writes: &[Write]) -> Growth {
    let creates = |write: &Write| write.expect == Expect::Absent;
    if writes.iter().any(creates) { Growth::AddsData } else { Growth::InPlace }
}

fn range(
    db: &Db,
    partition: &str,
    after: &str,
    limit: usize,
) -> rusqlite::Result<Vec<(Key, Record)>> {
    let mut found: Vec<(Key, Record)> = db
        .prepare_cached(
            "SELECT version, value, sort FROM records
             WHERE partition = ? AND sort > ? ORDER BY sort LIMIT ?",
        )?
        .query_map((partition, after, sql_limit(limit)), |row| {
            Ok((Key::new(partition, row.get::<_, String>(2)?), record(row)?))
        })?
        .collect::<Result<_, _>>()?;
    let key = Key::new(partition, append_log::SORT);
    if after < append_log::SORT
        && let Some(record) = Reader::prepare(db, [&key])?.appended(&key)?
    {
        found.retain(|(other, _)| *other != key);
        found.insert(found.partition_point(|(other, _)| *other < key), (key, record));
        found.truncate(limit);
    }
    Ok(found)
}

/// Reads a batch of keys, with its statements looked up once.
struct Reader<'db> {
    db: &'db Connection,
    log: RefMut<'db, AppendLog>,
    select: CachedStatement<'db>,
    select_version: CachedStatement<'db>,
}

impl<'db> Reader<'db> {
    fn prepare<'k>(db: &'db Db, keys: impl IntoIterator<Item = &'k Key>) -> rusqlite::Result<Self> {
        let mut log = db.append_log.borrow_mut();
        if keys.into_iter().any(AppendLog::covers) {
            log.catch_up(db)?;
        }
        Ok(Self {
            db,
            log,
            select: db.prepare_cached(
                "SELECT version, value FROM records WHERE partition = ? AND sort = ?",
            )?,
            select_version: db
                .prepare_cached("SELECT version FROM records WHERE partition = ? AND sort = ?")?,
        })
    }

    fn record(&mut self, key: &Key) -> rusqlite::Result<Option<Record>> {
        match self.appended(key)? {
            None => self.select.query_row((&key.partition, &key.sort), record).optional(),
            found => Ok(found),
        }
    }

    fn version(&mut self, key: &Key) -> rusqlite::Result<Option<Version>> {
        match self.appended(key)? {
            None => self.select_version.query_row((&key.partition, &key.sort), version).optional(),
            Some(record) => Ok(Some(record.version)),
        }
    }

    fn appended(&self, key: &Key) -> rusqlite::Result<Option<Record>> {
        if AppendLog::covers(key) { self.log.get(self.db, key) } else { Ok(None) }
    }
}

/// Applies a batch of writes, with its statements looked up once.
struct Writer<'db> {
    reader: Reader<'db>,
    process: i64,
    insert: CachedStatement<'db>,
    update: CachedStatement<'db>,
    delete: CachedStatement<'db>,
}

impl<'db> Writer<'db> {
    fn prepare(db: &'db Db, process: i64, writes: &[Write]) -> rusqlite::Result<Self> {
        Ok(Self {
            reader: Reader::prepare(db, writes.iter().map(|write| &write.key))?,
            process,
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

    fn apply(&mut self, write: &Write) -> rusqlite::Result<Written> {
        if self.try_append(write)? || self.try_change(write)? {
            return Ok(Written::Applied);
        }
        let stored = self.reader.record(&write.key)?;
        let repeated = is_repeat(write, stored.as_ref().map(|record| record.version));
        Ok(if repeated { Written::Applied } else { Written::Conflict(stored) })
    }

    /// The log takes only plain puts whose condition holds. For any other write, the key leaves the log.
    fn try_append(&mut self, Write { key, expect, change }: &Write) -> rusqlite::Result<bool> {
        if !AppendLog::covers(key) {
            return Ok(false);
        }
        let holds = match *expect {
            Expect::Anything => true,
            Expect::Absent => self.reader.version(key)?.is_none(),
            Expect::Version(version) => self.reader.version(key)? == Some(version),
        };
        let Reader { db, log, .. } = &mut self.reader;
        match change {
            Change::Put(put) if holds && put.due.is_none() && !put.dies_with_process => {
                log.append(db, key, put).map(|()| true)
            }
            _ => log.merge_key(db, key).map(|()| false),
        }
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
            (put.version.0.cast_signed(), put.due.map(sql_time), &put.value[..]);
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

fn version(row: &Row<'_>) -> rusqlite::Result<Version> {
    Ok(Version(row.get::<_, i64>(0)?.cast_unsigned()))
}

fn record(row: &Row<'_>) -> rusqlite::Result<Record> {
    Ok(Record { version: version(row)?, value: row.get::<_, Vec<u8>>(1)?.into() })
}
