//! The service's side of some work on the cluster: it stores the work, submits stages, and takes their answers and files.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;

use super::client::{self, Scheduler};
use super::parts::PartWriter;
use super::shuffle::{self, StageCollector};
use super::stages::Stage;
use super::work::{self, Answer, Reference, Work};
use crate::engine::exec::context::Context;
use crate::model::{Error, Result};
use crate::storage::FilePin;
use crate::storage::runs::RunFiles;

/// The tasks of a run that has failed are told to stop, and are given so long to do it.
const STOPPING_TIME: Duration = Duration::from_secs(5);

/// Where a cluster is.
pub struct Addresses {
    pub scheduler: Scheduler,
    /// Where the executors find the published files.
    pub storage: String,
}

pub struct Run<'a> {
    addresses: &'a Addresses,
    files: Arc<RunFiles>,
}

/// What came from one task of the last stage.
pub struct Reply {
    /// Its first rows, as encoded batches.
    pub batches: Vec<Bytes>,
    pub answer: Answer,
}

impl<'a> Run<'a> {
    pub fn new(addresses: &'a Addresses, cx: Context) -> Self {
        Self {
            addresses,
            files: Arc::new(RunFiles::new(cx.store)),
        }
    }

    pub fn pin_files(&self) -> FilePin {
        self.files.pin()
    }

    /// Has the run's files removed: now, and again for those that its tasks publish while they stop.
    fn abandon(&self) {
        self.files.abandon();
        let files = self.files.clone();
        tokio::spawn(async move {
            tokio::time::sleep(STOPPING_TIME).await;
            tokio::task::spawn_blocking(move || drop(files));
        });
    }

    /// Runs a stage and those before it, which together are `weight` of the progress. The files that they publish
    /// stay for as long as the run does.
    pub fn submit(&self, cx: Context, work: &Work, secret: &str, stage: &Stage, weight: u64) -> Result<Vec<Reply>> {
        let mut stored = PartWriter::default();
        stored.push(cx, &serde_json::to_vec(work).map_err(Error::internal)?, 0)?;
        let (work, _hold) = stored
            .publish(cx)?
            .ok_or_else(|| Error::internal("no work was stored"))?;
        let reference = Reference {
            build: work::build_name()?,
            storage: self.addresses.storage.clone(),
            settings: self.files.settings(),
            work,
            secret: secret.into(),
        };
        let stage_count = stage.all().len();
        let mut counted_stages = 0;
        let mut watch = |ended_stages: usize| {
            let more = ended_stages.min(stage_count).saturating_sub(counted_stages);
            counted_stages += more;
            cx.control.advance(weight / stage_count as u64 * more as u64);
            // Each task stops at the quota by itself, but only the service sees what they store together.
            match cx.store.quota().limit() {
                Some(_) => self.files.adopt(),
                None => Ok(()),
            }
        };
        let scheduler = &self.addresses.scheduler;
        let messages =
            Handle::current().block_on(client::run(scheduler, &reference, stage, cx.control.stop(), &mut watch));
        let messages = messages.inspect_err(|_| self.abandon())?;
        cx.control
            .advance(weight / stage_count as u64 * (stage_count - counted_stages) as u64);
        self.files.adopt()?;

        let mut inbox = StageCollector::default();
        messages.iter().try_for_each(|message| inbox.accept(message, Ok))?;
        let senders = inbox.finish(stage.tasks)?.remove(&0).ok_or_else(shuffle::incomplete)?;
        let reply = |sent: shuffle::Sent<Bytes>| {
            Ok(Reply {
                answer: serde_json::from_slice(&sent.summary).map_err(Error::internal)?,
                batches: sent.payloads,
            })
        };
        senders.into_iter().map(reply).collect()
    }
}
