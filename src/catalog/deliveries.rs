//! Webhooks that are still to be posted.

use std::time::Duration;

use super::{Catalog, now_millis};
use crate::model::Result;

#[derive(sqlx::FromRow)]
pub struct PendingWebhook {
    pub job: String,
    pub workspace: String,
    pub url: String,
    /// This one included.
    pub attempts: u32,
    pub body: String,
}

impl Catalog {
    /// Takes some deliveries that are due, and puts each off by `lease` in case the process dies over it.
    pub async fn claim_deliveries(&self, lease: Duration, most: u32) -> Result<Vec<PendingWebhook>> {
        let update = sqlx::query_as(
            "UPDATE deliveries SET attempts = attempts + 1, due_at = ?1 + ?2
             WHERE job IN (SELECT job FROM deliveries WHERE due_at <= ?1 ORDER BY due_at LIMIT ?3) RETURNING *",
        );
        Ok(update
            .bind(now_millis())
            .bind(lease.as_millis() as i64)
            .bind(most)
            .fetch_all(&self.writer)
            .await?)
    }

    /// Tries again after `delay`, or never.
    pub async fn finish_delivery(&self, job: &str, delay: Option<Duration>) -> Result<()> {
        let statement = match delay {
            Some(delay) => sqlx::query("UPDATE deliveries SET due_at = ? WHERE job = ?")
                .bind(now_millis() + delay.as_millis() as i64),
            None => sqlx::query("DELETE FROM deliveries WHERE job = ?"),
        };
        statement.bind(job).execute(&self.writer).await?;
        Ok(())
    }
}
