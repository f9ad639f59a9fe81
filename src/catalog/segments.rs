//! The segments of datasets, in their order.

use std::collections::HashMap;

use sqlx::types::Json;
use uuid::Uuid;

use super::{Catalog, Transaction, files, stored};
use crate::model::Result;
use crate::model::dataset::{Dataset, Segment};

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
    /// Segments that it has already, with more dead rows.
    pub thinned: Vec<Segment>,
    pub rows: Vec<Segment>,
    pub rejects: Vec<Segment>,
}

impl SegmentChange {
    /// Whether all rows that there were stay as they are.
    pub(super) fn only_appends(&self) -> bool {
        !self.replaces_rows && self.thinned.is_empty()
    }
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

/// Returns false where compaction has replaced one of them.
async fn update(tx: &mut Transaction, dataset: &str, segments: &[Segment]) -> Result<bool> {
    let query = sqlx::query_as("SELECT file, position FROM segments WHERE dataset = ? AND part = ?");
    let listed: Vec<(String, i64)> = query.bind(dataset).bind(Part::Rows).fetch_all(&mut **tx).await?;
    let positions: HashMap<String, i64> = listed.into_iter().collect();
    for segment in segments {
        let Some(position) = positions.get(&segment.file.to_string()) else {
            return Ok(false);
        };
        sqlx::query("UPDATE segments SET body = ? WHERE dataset = ? AND part = ? AND position = ?")
            .bind(stored::encode(segment)?)
            .bind(dataset)
            .bind(Part::Rows)
            .bind(*position)
            .execute(&mut **tx)
            .await?;
    }
    Ok(true)
}

/// Returns false where it no longer applies. The transaction must then be dropped.
pub(super) async fn change(tx: &mut Transaction, dataset: &str, change: &SegmentChange) -> Result<bool> {
    if !change.thinned.is_empty() && !update(tx, dataset, &change.thinned).await? {
        return Ok(false);
    }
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
        release_unlisted(tx, dataset).await?;
    }
    Ok(true)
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

    /// The workspace and id of each dataset that may have dead rows. It reads all segments' entries.
    pub async fn with_dead_rows(&self) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as(
            r#"SELECT DISTINCT workspace, id FROM segments JOIN datasets ON id = dataset
               WHERE instr(segments.body, '"dead":')"#,
        );
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// Puts a segment in the place of adjacent ones that hold the same live rows in this version of the dataset.
    /// There is none for no rows. It changes nothing, and returns false, where the dataset has been written since, or
    /// no longer has just those in a row.
    pub async fn merge_segments(
        &self,
        dataset: &Dataset,
        part: Part,
        old: &[Uuid],
        merged: Option<&Segment>,
    ) -> Result<bool> {
        let (dataset, etag) = (dataset.id.to_string(), &dataset.etag);
        let _writing = self.recent.writing();
        let mut tx = self.begin().await?;
        let found: Vec<(i64, String)> = sqlx::query_as(
            "SELECT position, file FROM segments WHERE dataset = ?1 AND part = ?2
             AND position >= (SELECT position FROM segments WHERE dataset = ?1 AND part = ?2 AND file = ?3)
             AND EXISTS (SELECT 1 FROM datasets WHERE id = ?1 AND etag = ?5)
             ORDER BY position LIMIT ?4",
        )
        .bind(&dataset)
        .bind(part)
        .bind(old[0].to_string())
        .bind(old.len() as i64)
        .bind(etag)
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
        if let Some(merged) = merged {
            insert(&mut tx, &dataset, part, found[0].0, merged).await?;
        }
        release_unlisted(&mut tx, &dataset).await?;
        tx.commit().await?;
        Ok(true)
    }
}
