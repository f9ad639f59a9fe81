//! A job whose result goes straight to its client, and of which nothing is kept.

use std::sync::Arc;

use crate::engine::{Checked, Control, Engine, Targets};
use crate::jobs::sources::PinnedInputs;
use crate::jobs::timeout::Timeout;
use crate::model::output::{Format, OutputSpec};
use crate::model::{Code, Result, Warning};
use crate::runtime::memory::Pool;
use crate::storage::Store;
use crate::transfer::Chunks;
use crate::transfer::outbox::{self, Outgoing};

/// The name of a download that is no dataset.
pub(super) const JOINED: &str = "joined";

pub struct Streamed {
    /// The name for a download, without an extension.
    pub stem: String,
    pub output: OutputSpec,
    /// Those that are known when the answer starts.
    pub warnings: Vec<Warning>,
    /// Known where the result is small.
    pub length: Option<u64>,
    /// Ends with an error where the job fails on the way. Dropping it stops the job.
    pub chunks: Chunks,
}

/// A checked job, whose inputs stay while this does.
pub struct Prepared {
    pub checked: Checked,
    pub _inputs: PinnedInputs,
}

pub struct Streamer {
    pub store: Arc<Store>,
    pub engine: Arc<Engine>,
    pub pool: Pool,
    pub timeout: Timeout,
}

impl Streamer {
    pub async fn stream(&self, prepared: Prepared, stem: String, max_bytes: u64) -> Result<Streamed> {
        let output = prepared.checked.plan.output.clone();
        if output.format == Format::None {
            return Err(Code::InvalidRequest
                .because("The answer is the file itself, so format cannot be none. Submit a job for that."));
        }
        let planned_warnings = prepared.checked.plan.warnings.clone();
        let mut grant = self.pool.grant_in_time(prepared.checked.need).await?;
        if prepared.checked.may_cache {
            grant.never_wait_for_client();
        }
        let memory = grant.bytes();
        let control = Control::default();
        let stop = control.stop().clone();
        let timeout = self.timeout;
        let overdue = stop.clone();
        let timer = tokio::spawn(async move { timeout.enforce(&overdue).await });
        let engine = self.engine.clone();
        let work = outbox::send(self.store.clone(), grant, stop, move |out| {
            let prepared = prepared;
            let outcome = engine.run(&prepared.checked.plan, memory, &control, Targets::file(out, max_bytes));
            timer.abort();
            Ok(outcome?.warnings)
        });
        let Outgoing { whole, chunks } = work.await?;
        let (warnings, length) = whole.map_or((planned_warnings, None), |(warnings, length)| (warnings, Some(length)));
        Ok(Streamed {
            stem,
            output,
            warnings,
            length,
            chunks,
        })
    }
}
