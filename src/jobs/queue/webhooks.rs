//! Posts finished jobs to allowed addresses, signed as Standard Webhooks describes.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::Mac;
use tokio::sync::{Notify, Semaphore};
use url::Url;

use crate::access::{self, Access};
use crate::catalog::{Catalog, PendingWebhook};
use crate::connections::{USER_AGENT, retry_after};
use crate::model::error::quoted;
use crate::model::{Code, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
/// Seconds to wait after each failed attempt.
const DELAYS: [u64; 9] = [1, 2, 5, 30, 300, 1800, 7200, 18_000, 36_000];
/// The longest wait that a receiver can ask for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(36_000);
const AT_ONCE: usize = 32;
/// How often deliveries that were put off are looked for.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct Webhooks {
    allowed: Vec<Url>,
    access: Arc<Access>,
    catalog: Arc<Catalog>,
    due: Notify,
}

/// Whether `url` has the prefix's scheme, host and port, and a path at or below the prefix's.
fn is_under(url: &Url, prefix: &Url) -> bool {
    let below = url
        .path()
        .strip_prefix(prefix.path().trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    // A receiver that unescapes these before it routes would see another path.
    let disguised = ["%2f", "%5c", "..;"]
        .iter()
        .any(|escape| url.path().to_lowercase().contains(escape));
    url.origin() == prefix.origin() && url.username().is_empty() && url.password().is_none() && below && !disguised
}

impl Webhooks {
    pub fn new(allowed: Vec<Url>, access: Arc<Access>, catalog: Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self {
            allowed,
            access,
            catalog,
            due: Notify::new(),
        })
    }

    pub fn note_due(&self) {
        self.due.notify_one();
    }

    pub fn check(&self, url: &str) -> Result<Url> {
        Url::parse(url)
            .ok()
            .filter(|url| self.allowed.iter().any(|prefix| is_under(url, prefix)))
            .ok_or_else(|| {
                Code::InvalidJob.because(format!(
                    "{} is not under any --webhook-allow prefix. Use one that is, or have it added.",
                    quoted(url)
                ))
            })
    }

    async fn post(&self, client: &reqwest::Client, delivery: &PendingWebhook) -> Result<reqwest::Response> {
        let time = chrono::Utc::now().timestamp();
        let signed = access::mac(
            &self.access.webhook_secret(&delivery.workspace),
            &format!("{}.{time}.{}", delivery.job, delivery.body),
        );
        let request = client
            .post(
                self.check(&delivery.url)
                    .map_err(|_| Error::internal("the address is no longer allowed"))?,
            )
            .header("content-type", "application/json")
            .header("webhook-id", &delivery.job)
            .header("webhook-timestamp", time)
            .header(
                "webhook-signature",
                format!("v1,{}", BASE64_STANDARD.encode(signed.finalize().into_bytes())),
            );
        request
            .body(delivery.body.clone())
            .send()
            .await
            .map_err(|e| Error::internal(e.without_url()))
    }

    /// Posts once, and notes when to post again, if at all.
    async fn attempt(&self, client: &reqwest::Client, delivery: &PendingWebhook) {
        let answer = self.post(client, delivery).await;
        let is_done = answer
            .as_ref()
            .is_ok_and(|answer| answer.status().is_success() || answer.status() == reqwest::StatusCode::GONE);
        let asked_wait = answer.as_ref().ok().and_then(retry_after).unwrap_or_default();
        let answer = answer.map_or_else(|error| error.to_string(), |answer| answer.status().to_string());
        tracing::info!(
            job = delivery.job,
            attempt = delivery.attempts,
            answer,
            "webhook posted"
        );
        let seconds = if is_done {
            None
        } else {
            DELAYS.get(delivery.attempts as usize - 1)
        };
        let wait = seconds.map(|seconds| Duration::from_secs(*seconds).max(asked_wait.min(MAX_RETRY_AFTER)));
        // If this is not stored, the delivery's lease runs out and it is posted again.
        _ = self.catalog.finish_delivery(&delivery.job, wait).await;
    }

    /// Posts what is due, until it is dropped.
    pub async fn deliver(self: Arc<Self>) -> Result<()> {
        if self.allowed.is_empty() {
            return std::future::pending().await;
        }
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(USER_AGENT)
            .no_proxy()
            .timeout(TIMEOUT);
        let client = client.build().map_err(Error::internal)?;
        let slots = Arc::new(Semaphore::new(AT_ONCE));
        let lease = TIMEOUT + Duration::from_secs(1);
        loop {
            for delivery in self
                .catalog
                .claim_deliveries(lease, slots.available_permits() as u32)
                .await
                .unwrap_or_default()
            {
                let this = self.clone();
                let client = client.clone();
                let slot = slots.clone().acquire_owned().await;
                tokio::spawn(async move {
                    this.attempt(&client, &delivery).await;
                    drop(slot);
                });
            }
            _ = tokio::time::timeout(POLL_INTERVAL, self.due.notified()).await;
        }
    }
}
