//! What joind knows about its datasets, jobs and keys, in SQLite.
//!
//! A change is synced before its call returns. All changes go through one connection, so they have one order,
//! and reads never wait for them. A row that cannot be decoded fails only what asks for that row.

mod connections;
mod datasets;
mod deliveries;
mod files;
mod idempotency;
mod jobs;
mod keys;
mod lineage;
mod open;
mod queue;
mod recent;
mod refreshes;
mod reserve;
mod segments;
mod sending;
mod snapshot;
mod stored;
mod uploads;
mod views;

use sqlx::{Sqlite, SqlitePool};

pub use self::connections::ConnectionRow;
pub use self::datasets::{DatasetRow, DatasetWrite, Version};
pub use self::deliveries::PendingWebhook;
pub use self::idempotency::{IdempotencyKey, IdempotencyRecord};
pub use self::jobs::{Ending, Finished};
pub use self::open::{FILE_NAME, Opening};
pub use self::queue::{Claim, Queued};
use self::recent::Recent;
pub use self::refreshes::{DueRefresh, RefreshState};
use self::reserve::Reserve;
pub use self::segments::{Part, SegmentChange};
pub use self::sending::StagedResult;
pub use self::snapshot::Snapshot;
pub use self::uploads::UploadRow;
pub use self::views::ViewRow;
use crate::model::{Error, Result};

type Transaction = sqlx::Transaction<'static, Sqlite>;

/// The name of the data directory's folder in shared storage.
pub const INSTANCE_SETTING: &str = "instance";
/// What shows that this data directory owns that folder.
pub const CLAIM_SETTING: &str = "claim";

const DAY_MILLIS: i64 = 86_400_000;

/// Some of a list, newest first, and the cursor after it.
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<u64>,
}

impl<T> Page<T> {
    /// `rows` has the cursor of each, and holds one more than `limit` where there is a next page.
    fn of(rows: impl IntoIterator<Item = (i64, T)>, limit: u32) -> Self {
        let (cursors, mut items): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let next = (items.len() > limit as usize).then(|| cursors[limit as usize - 1] as u64);
        items.truncate(limit as usize);
        Self { items, next }
    }
}

pub struct Catalog {
    reader: SqlitePool,
    writer: SqlitePool,
    reserve: Reserve,
    recent: Recent,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_FULL: &str = "13";
        /// The index of the log could not grow.
        const SQLITE_IOERR_SHMSIZE: &str = "4874";
        const SQLITE_CORRUPT: &str = "11";
        const SQLITE_NOTADB: &str = "26";
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(SQLITE_FULL | SQLITE_IOERR_SHMSIZE) => Self::disk_full(),
            Some(SQLITE_CORRUPT | SQLITE_NOTADB) => crate::model::Code::StorageDamaged.because(format!(
                "The catalog, {FILE_NAME}, is damaged. Restore the data directory from a backup."
            )),
            _ => Self::unexpected(error),
        }
    }
}

fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn before(cursor: Option<u64>) -> i64 {
    cursor.and_then(|cursor| cursor.try_into().ok()).unwrap_or(i64::MAX)
}

impl Catalog {
    async fn begin(&self) -> Result<Transaction> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    /// A value that is made once for a data directory.
    pub async fn setting(&self, name: &str, fresh: &str) -> Result<String> {
        sqlx::query("INSERT OR IGNORE INTO settings VALUES (?, ?)")
            .bind(name)
            .bind(fresh)
            .execute(&self.writer)
            .await?;
        Ok(sqlx::query_scalar("SELECT value FROM settings WHERE name = ?")
            .bind(name)
            .fetch_one(&self.writer)
            .await?)
    }

    pub async fn find_setting(&self, name: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT value FROM settings WHERE name = ?");
        Ok(query.bind(name).fetch_optional(&self.reader).await?)
    }

    pub async fn set_setting(&self, name: &str, value: &str) -> Result<()> {
        let replace = sqlx::query("INSERT OR REPLACE INTO settings VALUES (?, ?)");
        replace.bind(name).bind(value).execute(&self.writer).await?;
        Ok(())
    }

    /// Removes what has expired.
    pub async fn expire(&self) -> Result<()> {
        let mut tx = self.begin().await?;
        datasets::expire(&mut tx).await?;
        jobs::expire(&mut tx).await?;
        idempotency::expire(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }
}
