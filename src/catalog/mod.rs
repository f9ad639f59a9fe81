//! What joind knows about its datasets, jobs and keys, in SQLite. The only user of sqlx.
//!
//! A change is synced before its call returns. All changes go through one connection, so they have one order,
//! and reads never wait for them.

mod datasets;
mod deliveries;
mod files;
mod jobs;
mod keys;

use std::path::Path;
use std::time::Duration;

use sqlx::migrate::MigrateError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Sqlite, SqlitePool};

pub use self::datasets::{Expect, Saving};
pub use self::deliveries::Delivery;
pub use self::jobs::{Claim, Ending, Idempotency};
use crate::model::{Code, Error, Result};

type Transaction = sqlx::Transaction<'static, Sqlite>;

/// Some of a list, newest first, and the cursor after it.
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<u64>,
}

impl<T> Page<T> {
    /// `rows` holds one more than `limit` where there is a next page.
    fn of(mut rows: Vec<(i64, sqlx::types::Json<T>)>, limit: u32) -> Self {
        let more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Self {
            next: rows.last().filter(|_| more).map(|(seq, _)| *seq as u64),
            items: rows.into_iter().map(|(_, item)| item.0).collect(),
        }
    }
}

pub struct Catalog {
    reader: SqlitePool,
    writer: SqlitePool,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // SQLITE_FULL, and SQLITE_IOERR_SHMSIZE for the index of the log.
        let full = error.as_database_error().and_then(|e| e.code()).is_some_and(|code| code == "13" || code == "4874");
        if full { Self::disk_full() } else { Self::unexpected(error) }
    }
}

fn millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn before(cursor: Option<u64>) -> i64 {
    cursor.and_then(|cursor| cursor.try_into().ok()).unwrap_or(i64::MAX)
}

impl Catalog {
    pub async fn open(data_dir: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(data_dir.join("catalog.sqlite"))
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_secs(30));
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .idle_timeout(None)
                .max_lifetime(None)
                .test_before_acquire(false)
        };
        let writer = pool(1).acquire_timeout(Duration::from_secs(600)).connect_with(options.clone()).await?;
        sqlx::migrate!().run(&writer).await.map_err(|error| match error {
            MigrateError::VersionMissing(version) => Code::Unavailable.because(format!(
                "The data directory has format version {version}, which a newer joind wrote. Upgrade joind, or restore a backup."
            )),
            other => Error::unexpected(other),
        })?;
        Ok(Self { reader: pool(4).connect_with(options.read_only(true)).await?, writer })
    }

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
        Ok(sqlx::query_scalar("SELECT value FROM settings WHERE name = ?").bind(name).fetch_one(&self.writer).await?)
    }

    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }
}
