//! Views. A write checks its condition in its own transaction.

use sqlx::SqliteExecutor;

use super::stored::{self, StoredView};
use super::{Catalog, Page, before, refreshes};
use crate::model::precondition::Precondition;
use crate::model::spec::JobSpec;
use crate::model::view::View;
use crate::model::{Result, request};

#[derive(sqlx::FromRow)]
pub struct ViewRow {
    seq: i64,
    pub name: String,
    pub etag: String,
    body: Vec<u8>,
}

impl ViewRow {
    pub fn decode(&self) -> Result<View> {
        let view = stored::decode::<StoredView>(&self.body).and_then(|stored| {
            Ok(View {
                name: self.name.clone(),
                etag: self.etag.clone(),
                created_at: stored.created_at,
                spec: spec(stored.job.get().as_bytes())?,
                job: stored.job,
                lacking_fields: stored.lacking_fields,
                refresh: stored.refresh,
            })
        });
        view.map_err(|error| error.within(View::label(&self.name)))
    }
}

/// A request may have a field twice, which only its own parser takes.
fn spec(job: &[u8]) -> Result<JobSpec> {
    stored::decode(job).or_else(|damage| request::typed_text(job).map_err(|_| damage))
}

async fn etag(executor: impl SqliteExecutor<'_>, workspace: &str, name: &str) -> Result<Option<String>> {
    let query = sqlx::query_scalar("SELECT etag FROM views WHERE workspace = ? AND name = ?");
    Ok(query.bind(workspace).bind(name).fetch_optional(executor).await?)
}

impl Catalog {
    pub async fn view(&self, workspace: &str, name: &str) -> Result<Option<ViewRow>> {
        let query = sqlx::query_as("SELECT * FROM views WHERE workspace = ? AND name = ?");
        Ok(query.bind(workspace).bind(name).fetch_optional(&self.reader).await?)
    }

    pub async fn views(&self, workspace: &str, cursor: Option<u64>, limit: u32) -> Result<Page<ViewRow>> {
        let rows: Vec<ViewRow> =
            sqlx::query_as("SELECT * FROM views WHERE workspace = ? AND seq < ? ORDER BY seq DESC LIMIT ?")
                .bind(workspace)
                .bind(before(cursor))
                .bind(limit + 1)
                .fetch_all(&self.reader)
                .await?;
        Ok(Page::of(rows.into_iter().map(|row| (row.seq, row)), limit))
    }

    /// Returns whether the name is new.
    pub async fn put_view(&self, workspace: &str, view: &View, precondition: &Precondition) -> Result<bool> {
        let body = stored::encode(&StoredView {
            created_at: view.created_at,
            job: view.job.clone(),
            lacking_fields: view.lacking_fields.clone(),
            refresh: view.refresh.clone(),
        })?;
        let _writing = self.recent.writing();
        let mut tx = self.begin().await?;
        let earlier = etag(&mut *tx, workspace, &view.name).await?;
        precondition.check_of("view", &view.name, earlier.as_deref())?;
        sqlx::query(
            "INSERT INTO views (workspace, name, etag, body) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (workspace, name) DO UPDATE SET etag = ?3, body = ?4",
        )
        .bind(workspace)
        .bind(&view.name)
        .bind(&view.etag)
        .bind(body)
        .execute(&mut *tx)
        .await?;
        refreshes::put(&mut tx, workspace, view).await?;
        tx.commit().await?;
        Ok(earlier.is_none())
    }

    /// Returns whether there was one.
    pub async fn delete_view(&self, workspace: &str, name: &str, precondition: &Precondition) -> Result<bool> {
        let _writing = self.recent.writing();
        let mut tx = self.begin().await?;
        let Some(etag) = etag(&mut *tx, workspace, name).await? else {
            return Ok(false);
        };
        precondition.check_of("view", name, Some(&etag))?;
        let delete = sqlx::query("DELETE FROM views WHERE workspace = ? AND name = ?");
        delete.bind(workspace).bind(name).execute(&mut *tx).await?;
        refreshes::remove(&mut tx, workspace, name).await?;
        tx.commit().await?;
        Ok(true)
    }
}
