//! What becomes of the jobs that were running when the process died.

use super::state::{Queue, queued_again};
use crate::catalog::Catalog;
use crate::model::{Code, Result, limits};

/// Queues them again, or fails those that have had all their attempts.
pub async fn recover(catalog: &Catalog, queue: &Queue) -> Result<()> {
    for (workspace, job) in catalog.running_jobs().await? {
        let sending = catalog.sending(&job).await;
        let may_be_sent = sending.ok().flatten().is_some_and(|staged| staged.may_be_sent());
        let job = match job.error.clone() {
            Some(unreadable) => queue.failed(job, unreadable.into()),
            None if job.attempts < limits::ATTEMPTS => queued_again(job),
            // Only this job can end its write without repeating it, and little is left to do.
            None if may_be_sent && job.attempts < 2 * limits::ATTEMPTS => queued_again(job),
            None if may_be_sent => {
                let detail = "The server stopped six times while it ran this job, and its result may have been \
                              sent. Check the log, and look at the target before you submit it again.";
                queue.failed(job, Code::Internal.because(detail))
            }
            None => {
                let detail = "The server stopped three times while it ran this job. Check its log and its memory, \
                              and submit it again.";
                queue.failed(job, Code::Internal.because(detail))
            }
        };
        queue.finish_without_result(&workspace, &job).await?;
    }
    Ok(())
}
