//! Opening the catalog, and bringing it to the current format.

use std::path::Path;
use std::time::Duration;

use sqlx::SqlitePool;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};

use super::{Catalog, Reserve, datasets};
use crate::model::{Code, Error, Result};

pub const FILE_NAME: &str = "catalog.sqlite";
const READERS: u32 = 4;

static MIGRATOR: Migrator = sqlx::migrate!();

/// What opening may do to a data directory.
#[derive(Clone, Copy)]
pub struct Opening {
    /// It has never held a catalog.
    pub may_create: bool,
    /// No other process is serving it.
    pub may_upgrade: bool,
}

fn lost(data_dir: &Path) -> Error {
    Code::Unavailable.because(format!(
        "{} has been used by joind, but its catalog, {FILE_NAME}, is missing or empty. Nothing was changed. \
         Restore {FILE_NAME} and {FILE_NAME}-wal from a backup. To start anew, choose another --data-dir.",
        data_dir.display()
    ))
}

pub(super) fn pool(size: u32) -> SqlitePoolOptions {
    SqlitePoolOptions::new()
        .max_connections(size)
        .idle_timeout(None)
        .max_lifetime(None)
        .test_before_acquire(false)
}

/// 0 for a catalog without tables.
pub(super) async fn format_version(catalog: &SqlitePool) -> Result<i64> {
    let has_tables = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations')");
    if !has_tables.fetch_one(catalog).await? {
        return Ok(0);
    }
    Ok(
        sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations")
            .fetch_one(catalog)
            .await?,
    )
}

fn explain(error: MigrateError) -> Error {
    match error {
        MigrateError::VersionMissing(version) => Code::Unavailable.because(format!(
            "The data directory has format version {version}, which a newer joind wrote. Upgrade joind, or restore a backup."
        )),
        MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => cause.into(),
        other => Error::unexpected(other),
    }
}

async fn connect(data_dir: &Path, opening: Opening) -> Result<(SqlitePool, SqlitePool)> {
    let options = SqliteConnectOptions::new()
        .filename(data_dir.join(FILE_NAME))
        .create_if_missing(opening.may_create)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(30));
    let writer = pool(1)
        .acquire_timeout(Duration::from_secs(600))
        .connect_with(options.clone())
        .await?;
    let version = format_version(&writer).await?;
    let is_outdated = MIGRATOR.iter().any(|migration| migration.version > version);
    if version == 0 && !opening.may_create {
        return Err(lost(data_dir));
    }
    if version > 0 && is_outdated && !opening.may_upgrade {
        return Err(Code::Unavailable.because(format!(
            "An older joind is serving {}. Run this command with that joind, or upgrade the server first.",
            data_dir.display()
        )));
    }
    MIGRATOR.run(&writer).await.map_err(explain)?;
    datasets::upgrade_bodies(&writer).await?;
    if is_outdated {
        // The tables then outlive a lost log.
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&writer).await?;
    }
    Ok((pool(READERS).connect_with(options.read_only(true)).await?, writer))
}

/// SQLite deletes the log of an empty file when it opens that, and the log may be all that is left.
fn check_present(data_dir: &Path) -> Result<()> {
    match std::fs::metadata(data_dir.join(FILE_NAME)) {
        Ok(file) if file.len() > 0 => Ok(()),
        _ => Err(lost(data_dir)),
    }
}

/// Writes the catalog as of one moment to `path`, and returns the faults that SQLite finds in the original.
pub(super) async fn copy(data_dir: &Path, path: &Path) -> Result<Vec<String>> {
    check_present(data_dir)?;
    let options = SqliteConnectOptions::new()
        .filename(data_dir.join(FILE_NAME))
        .read_only(true);
    let original = pool(1).connect_with(options).await?;
    let mut faults: Vec<String> = sqlx::query_scalar("PRAGMA integrity_check")
        .fetch_all(&original)
        .await?;
    faults.retain(|fault| fault != "ok");
    sqlx::query("VACUUM INTO ?")
        .bind(path.to_string_lossy())
        .execute(&original)
        .await?;
    original.close().await;
    Ok(faults)
}

impl Catalog {
    pub async fn open(data_dir: &Path, opening: Opening) -> Result<Self> {
        if !opening.may_create {
            check_present(data_dir)?;
        }
        let reserve = Reserve::in_directory(data_dir);
        let (reader, writer) = reserve.spend_on(|| connect(data_dir, opening)).await?;
        Ok(Self {
            reader,
            writer,
            reserve,
            recent: Default::default(),
        })
    }

    /// Opens a copy that it makes in `folder`, and changes nothing in the catalog itself. Returns also the faults
    /// that SQLite finds in that.
    pub async fn open_copy(data_dir: &Path, folder: &Path) -> Result<(Self, Vec<String>)> {
        let faults = copy(data_dir, &folder.join(FILE_NAME)).await?;
        Ok((
            Self::open(
                folder,
                Opening {
                    may_create: false,
                    may_upgrade: true,
                },
            )
            .await?,
            faults,
        ))
    }

    /// The workspaces that have a dataset, a job or a view.
    pub async fn workspaces(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT workspace FROM datasets UNION SELECT workspace FROM jobs UNION SELECT workspace FROM views",
        );
        Ok(query.fetch_all(&self.reader).await?)
    }
}
