//! The segments of datasets, in their order.

use sqlx::types::Json;
use uuid::Uuid;

use super::{Catalog, Transaction, files, stored};
use crate::model::Result;
use crate::model::dataset::Segment;

/// One of a dataset's two tables.
#[derive(Clone, Copy, PartialEq, sqlx::Type)]
#[sqlx(rename_all = "lowercase")]
pub enum Part {
    Rows,
    Rejects,
}

/// What a write does to a dataset's segments.
#[derive(Default)]
pub struct SegmentChange {
    /// `rows` take the place of those that there were, and do not follow them.
    pub replaces_rows: bool,
    pub rows: Vec<Segment>,
    pub rejects: Vec<Segment>,
}

async fn insert(tx: &mut Transaction, dataset: &str, part: Part, position: i64, segment: &Segment) -> Result<()> {
    sqlx::query("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)")
        .bind(dataset)
        .bind(part)
        .bind(position)
        .bind(segment.file.to_string())
        .bind(segment.bytes as i64)
        .bind(stored::encode(segment)?)
        .execute(&mut **tx)
        .await?;
    files::name(tx, dataset, &[segment.file]).await
}

async fn release_unlisted(tx: &mut Transaction, dataset: &str) -> Result<()> {
    let query = sqlx::query_scalar::<_, String>("SELECT file FROM segments WHERE dataset = ?").bind(dataset);
    let listed: Vec<Uuid> = query
        .fetch_all(&mut **tx)
        .await?
        .iter()
        .filter_map(|file| file.parse().ok())
        .collect();
    files::release(tx, dataset, &listed).await
}

pub(super) async fn change(tx: &mut Transaction, dataset: &str, change: &SegmentChange) -> Result<()> {
    if change.replaces_rows {
        let delete = sqlx::query("DELETE FROM segments WHERE dataset = ? AND part = ?");
        delete.bind(dataset).bind(Part::Rows).execute(&mut **tx).await?;
    }
    for (part, segments) in [(Part::Rows, &change.rows), (Part::Rejects, &change.rejects)] {
        if segments.is_empty() {
            continue;
        }
        let next =
            sqlx::query_scalar("SELECT coalesce(max(position) + 1, 0) FROM segments WHERE dataset = ? AND part = ?");
        let next: i64 = next.bind(dataset).bind(part).fetch_one(&mut **tx).await?;
        for (position, segment) in (next..).zip(segments) {
            insert(tx, dataset, part, position, segment).await?;
        }
    }
    if change.replaces_rows {
        release_unlisted(tx, dataset).await
    } else {
        Ok(())
    }
}

pub(super) async fn delete_all(tx: &mut Transaction, dataset: &str) -> Result<()> {
    sqlx::query("DELETE FROM segments WHERE dataset = ?")
        .bind(dataset)
        .execute(&mut **tx)
        .await?;
    files::release(tx, dataset, &[]).await
}

pub(super) async fn read(tx: &mut Transaction, dataset: &str, part: Part) -> Result<Vec<Segment>> {
    let query = sqlx::query_scalar("SELECT body FROM segments WHERE dataset = ? AND part = ? ORDER BY position");
    let bodies: Vec<Vec<u8>> = query.bind(dataset).bind(part).fetch_all(&mut **tx).await?;
    bodies.iter().map(|body| stored::decode(body)).collect()
}

impl Catalog {
    /// The workspace and id of each dataset that has at least `count` segments of less than `bytes` in a part.
    pub async fn fragmented(&self, bytes: u64, count: usize) -> Result<Vec<(String, String, Part)>> {
        let query = sqlx::query_as(
            "SELECT workspace, id, part FROM segments JOIN datasets ON id = dataset WHERE bytes < ?
             GROUP BY dataset, part HAVING count(*) >= ?",
        );
        Ok(query
            .bind(bytes as i64)
            .bind(count as i64)
            .fetch_all(&self.reader)
            .await?)
    }

    /// Puts one segment in the place of adjacent ones that hold the same rows. It changes nothing, and returns
    /// false, where the dataset no longer has just those in a row.
    pub async fn merge_segments(&self, dataset: Uuid, part: Part, old: &[Uuid], merged: &Segment) -> Result<bool> {
        let dataset = dataset.to_string();
        let _writing = self.recent.writing();
        let mut tx = self.begin().await?;
        let found: Vec<(i64, String)> = sqlx::query_as(
            "SELECT position, file FROM segments WHERE dataset = ?1 AND part = ?2
             AND position >= (SELECT position FROM segments WHERE dataset = ?1 AND part = ?2 AND file = ?3)
             ORDER BY position LIMIT ?4",
        )
        .bind(&dataset)
        .bind(part)
        .bind(old[0].to_string())
        .bind(old.len() as i64)
        .fetch_all(&mut *tx)
        .await?;
        if !found
            .iter()
            .map(|(_, file)| file.clone())
            .eq(old.iter().map(Uuid::to_string))
        {
            return Ok(false);
        }
        let delete = sqlx::query("DELETE FROM segments WHERE dataset = ? AND file IN (SELECT value FROM json_each(?))");
        delete.bind(&dataset).bind(Json(old)).execute(&mut *tx).await?;
        insert(&mut tx, &dataset, part, found[0].0, merged).await?;
        release_unlisted(&mut tx, &dataset).await?;
        tx.commit().await?;
        Ok(true)
    }
}
