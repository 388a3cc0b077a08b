use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension};

use super::Embedded;
use crate::ports::{Blobs, PortResult};

/// Keeps one transaction, and so the write-ahead log, small while a large job is deleted.
const DELETED_PER_TRANSACTION: usize = 32;

#[async_trait]
impl Blobs for Embedded {
    async fn put(&self, name: &str, body: Bytes) -> PortResult<()> {
        let name = name.to_owned();
        let put = move |db: &Connection| {
            db.prepare_cached("INSERT OR REPLACE INTO blobs (name, body) VALUES (?, ?)")?
                .execute((name, &body[..]))
        };
        self.database.write(put).await.map(drop)
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> PortResult<Option<Bytes>> {
        let name = name.to_owned();
        let get = move |db: &Connection| {
            db.prepare_cached("SELECT body FROM blobs WHERE name = ?")?
                .query_row([name], |row| row.get::<_, Vec<u8>>(0))
                .optional()
        };
        let body = self.database.read(get).await?.map(Bytes::from);
        Ok(body.map(|body| match range {
            Some(range) => clamped(&body, range),
            None => body,
        }))
    }

    async fn delete_prefix(&self, prefix: &str) -> PortResult<()> {
        loop {
            let bounds = (prefix.to_owned(), format!("{prefix}{}", char::MAX));
            let delete = move |db: &Connection| {
                db.prepare_cached(
                    "DELETE FROM blobs WHERE rowid IN
                     (SELECT rowid FROM blobs WHERE name BETWEEN ? AND ? LIMIT ?)",
                )?
                .execute((bounds.0, bounds.1, DELETED_PER_TRANSACTION))
            };
            if self.database.write(delete).await? < DELETED_PER_TRANSACTION {
                return Ok(());
            }
        }
    }
}

fn clamped(body: &Bytes, range: Range<u64>) -> Bytes {
    let within = |offset: u64| usize::try_from(offset).map_or(body.len(), |at| at.min(body.len()));
    let end = within(range.end);
    body.slice(within(range.start).min(end)..end)
}
