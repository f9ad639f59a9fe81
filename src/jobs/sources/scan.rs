//! What a source is asked for, and how its answer is run.

use std::fs::File;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::runtime::Handle;

use super::deferred::DeferredFile;
use super::pinned::PinnedSnapshot;
use crate::datasets::Ingested;
use crate::files::Pinned;
use crate::model::dataset::Snapshot;
use crate::model::expr::Expr;
use crate::model::projection::Projection;
use crate::model::read_options::ReadOptions;
use crate::model::wanted_rows::WantedRows;
use crate::model::{Result, Warning};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;

/// What a job needs of a source. The source may give more, since the engine projects and filters again.
#[derive(Default)]
pub struct ScanRequest {
    /// Nothing where the job may need every column.
    pub projection: Option<Projection>,
    /// Each row that the job needs passes all of these. They are bound to the source's schema, as the input 0.
    pub filters: Vec<Expr>,
    /// The caller reads a file that is [deferred](Scanned::deferred).
    pub may_defer: bool,
    pub stop: Stop,
}

impl ScanRequest {
    /// The options to read a file with, given the user's.
    pub(super) fn file_options(&self, given: ReadOptions) -> ReadOptions {
        ReadOptions {
            projection: self.projection.clone(),
            rows: if self.may_defer {
                WantedRows::Later
            } else {
                WantedRows::All
            },
            ..given
        }
    }
}

/// The work of reading a source. Its caller picks the thread, so that a lookup can stay on one.
pub enum Scan {
    /// The rows are in segments already.
    Ready(Box<Scanned>),
    /// It must not run on a thread that serves HTTP.
    Blocking(Box<dyn FnOnce() -> Result<Scanned> + Send>),
    /// It waits for memory or for a client, and has no thread meanwhile.
    Async(BoxFuture<'static, Result<Scanned>>),
}

impl Scan {
    pub fn ready(scanned: Scanned) -> Self {
        Self::Ready(Box::new(scanned))
    }

    pub fn blocking(work: impl FnOnce() -> Result<Scanned> + Send + 'static) -> Self {
        Self::Blocking(Box::new(work))
    }

    pub fn future(work: impl Future<Output = Result<Scanned>> + Send + 'static) -> Self {
        Self::Async(Box::pin(work))
    }

    pub async fn run(self) -> Result<Scanned> {
        match self {
            Self::Ready(scanned) => Ok(*scanned),
            Self::Blocking(work) => off_thread(work).await,
            Self::Async(work) => work.await,
        }
    }

    /// For a thread that may block.
    pub fn run_blocking(self) -> Result<Scanned> {
        match self {
            Self::Ready(scanned) => Ok(*scanned),
            Self::Blocking(work) => work(),
            Self::Async(work) => Handle::current().block_on(work),
        }
    }
}

/// A source's rows, in segments that the engine reads.
pub struct Scanned {
    /// One table, or the members of a union.
    pub tables: Vec<PinnedSnapshot>,
    pub warnings: Vec<Warning>,
    /// Where the table has only its columns so far.
    pub deferred: Option<DeferredFile>,
}

impl Scanned {
    pub fn of(tables: Vec<PinnedSnapshot>) -> Self {
        Self {
            tables,
            warnings: Vec::new(),
            deferred: None,
        }
    }

    pub fn of_ingested(name: Option<String>, ingested: Pinned<Ingested>) -> Self {
        let warnings = ingested.warnings.clone();
        let table = ingested.map(|ingested| Snapshot::of_table(name, ingested.table));
        Self {
            tables: vec![Arc::new(table)],
            warnings,
            deferred: None,
        }
    }

    /// `options` are those that it was read with, and `file` is where it lies, unless it came as a stream.
    pub(super) fn of_file(
        name: String,
        ingested: Pinned<Ingested>,
        options: ReadOptions,
        file: Option<File>,
    ) -> Result<Self> {
        let (mut ingested, pins) = ingested.into_parts();
        let copy = ingested.copy.take();
        let mut scanned = Self::of_ingested(Some(name), Pinned::new(ingested, pins));
        scanned.deferred = DeferredFile::of(&scanned.tables[0], options, file, copy)?;
        Ok(scanned)
    }
}
