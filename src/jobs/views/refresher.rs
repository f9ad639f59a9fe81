//! Queues the refreshes that are due. All that it goes by is in the catalog, so a restart loses none.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::catalog::{Catalog, DueRefresh};
use crate::jobs::queue::Submitter;
use crate::jobs::sources::expand_view;
use crate::model::view::Call;
use crate::model::{Code, Result};

/// How often due refreshes are looked for. The writes in between make one run.
const INTERVAL: Duration = Duration::from_secs(1);

pub struct Refresher {
    catalog: Arc<Catalog>,
    submitter: Submitter,
    closing: CancellationToken,
    max_queued: u32,
    hurried: Notify,
    /// Signalled when a refresh has got its job.
    queued: Notify,
}

impl Refresher {
    pub fn new(catalog: Arc<Catalog>, submitter: Submitter, closing: CancellationToken, max_queued: u32) -> Arc<Self> {
        Arc::new(Self {
            catalog,
            submitter,
            closing,
            max_queued,
            hurried: Notify::new(),
            queued: Notify::new(),
        })
    }

    /// Ends the current interval.
    pub(super) fn hurry(&self) {
        self.hurried.notify_one();
    }

    /// Runs until the server closes.
    pub async fn work(&self) {
        let forever = async {
            loop {
                if let Err(error) = self.queue_all_due().await {
                    tracing::warn!(%error, "refreshes could not be looked for");
                }
                _ = timeout(INTERVAL, self.hurried.notified()).await;
            }
        };
        self.closing.run_until_cancelled(forever).await;
    }

    async fn queue_all_due(&self) -> Result<()> {
        for (workspace, id) in self.catalog.outdated_refreshes().await? {
            self.submitter.queue.cancel(workspace, id).await?;
        }
        for due in self.catalog.due_refreshes(self.max_queued).await? {
            let view = due.view_name.clone();
            // One that fails here stays due.
            match self.queue_due(due).await {
                Ok(()) => self.queued.notify_waiters(),
                Err(error) if error.code() == Code::QueueFull => {}
                Err(error) => tracing::warn!(%error, view, "a refresh could not be queued"),
            }
        }
        Ok(())
    }

    async fn queue_due(&self, due: DueRefresh) -> Result<()> {
        let Some(row) = self.catalog.view(&due.workspace, &due.view_name).await? else {
            return Ok(());
        };
        let view = row.decode().map(Arc::new);
        let known = view.as_ref().ok();
        let refresh = known.and_then(|view| view.refresh.as_ref());
        // Counted from now, so all times that were missed make one run.
        let next_run = refresh.and_then(|refresh| refresh.next_run().ok().flatten());
        let as_sent = known.and_then(|view| serde_json::from_str(view.job.get()).ok());
        let job = async {
            self.catalog.check_no_feedback(&due.workspace, &due.view_name).await?;
            let job = expand_view(&self.catalog, &due.workspace, view?, Call::default()).await?;
            job.check_params().map(|()| job)
        }
        .await;
        (self.submitter)
            .submit_refresh(due, job, as_sent.unwrap_or_default(), next_run)
            .await
    }

    /// Returns once the view has no refresh under way or due for what was written until now, or `wait` has passed.
    pub async fn settled(&self, workspace: &str, view: &str, wait: Duration) -> Result<()> {
        let deadline = Instant::now() + wait;
        let mut changes_until_now = None;
        while Instant::now() < deadline && !self.closing.is_cancelled() {
            let queued = self.queued.notified();
            let Some(state) = self.catalog.refresh_state(workspace, view).await? else {
                break;
            };
            let has_seen_all = state.queued_changes >= *changes_until_now.get_or_insert(state.changes);
            match state.last_job().filter(|_| state.is_open) {
                Some(job) => {
                    let rest = deadline.saturating_duration_since(Instant::now());
                    match self.submitter.queue.get(workspace, &job.to_string(), rest).await {
                        Err(error) if error.code() != Code::NotFound => return Err(error),
                        // Later writes would otherwise hold the answer for as long as they go on.
                        _ if has_seen_all => break,
                        _ => {}
                    }
                }
                None if state.is_due => {
                    self.hurry();
                    _ = timeout_at(deadline.min(Instant::now() + INTERVAL), queued).await;
                }
                None => break,
            }
        }
        Ok(())
    }
}
