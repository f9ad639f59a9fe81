//! What a source is asked for, and how its answer is run.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::runtime::Handle;

use super::pinned::PinnedSnapshot;
use crate::datasets::Ingested;
use crate::files::Pinned;
use crate::model::dataset::Snapshot;
use crate::model::expr::Expr;
use crate::model::projection::Projection;
use crate::model::read_options::ReadOptions;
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
    /// Only a job reads the table, so a Parquet file need not be imported.
    pub may_stay_in_place: bool,
    pub stop: Stop,
}

impl ScanRequest {
    /// The options to read a file with, given the user's. `name` is what its errors call it.
    pub(super) fn file_options(&self, name: &str, given: ReadOptions) -> ReadOptions {
        ReadOptions {
            projection: self.projection.clone(),
            in_place: self.may_stay_in_place.then(|| name.to_owned()),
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
}

impl Scanned {
    pub fn of(tables: Vec<PinnedSnapshot>) -> Self {
        Self {
            tables,
            warnings: Vec::new(),
        }
    }

    pub fn of_ingested(name: Option<String>, ingested: Pinned<Ingested>) -> Self {
        let warnings = ingested.warnings.clone();
        let table = ingested.map(|ingested| Snapshot::of_table(name, ingested.table));
        Self {
            tables: vec![Arc::new(table)],
            warnings,
        }
    }
}
