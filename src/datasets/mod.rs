//! What can be done with datasets, free of HTTP. This file finds and reads them.

mod compaction;
mod ingest;
mod keyed;
mod rereading;
pub mod resumable;
mod turns;
mod upload;
mod widening;
mod writes;

use std::collections::HashSet;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::ingest::{Ingested, Ingestion};
pub use self::keyed::{ByKey, KeyedMode};
use self::rereading::Rereader;
pub use self::turns::Turn;
use self::turns::Turns;
pub use self::upload::Upload;
pub use self::writes::{Changes, WriteOptions, name_taken};
use crate::catalog::{Catalog, DatasetRow, DatasetWrite, Page, Part, SegmentChange, Version};
use crate::engine::Engine;
use crate::files::{Files, Pinned};
use crate::model::dataset::{Dataset, Snapshot, Table};
use crate::model::error::quoted;
use crate::model::report::LikelyKeys;
use crate::model::{Code, Error, Result, names};
use crate::runtime::memory::Pool;
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::transfer::outbox::{self, Outgoing};

pub struct Datasets {
    catalog: Arc<Catalog>,
    files: Arc<Files>,
    engine: Arc<Engine>,
    /// For uploads, pages and other work on single datasets.
    pool: Pool,
    max_upload: u64,
    /// Signalled when a dataset gains a segment or dead rows.
    appended: Notify,
    /// The workspace and id of each dataset that has gained dead rows since compaction looked at it.
    thinned: Mutex<HashSet<(String, String)>>,
    turns: Turns,
}

/// Gives each row of a page, as a JSON array, to the function that it is called with.
pub type PageRows<'a> = &'a dyn Fn(&mut (dyn FnMut(String) -> Result<()> + Send)) -> Result<()>;

impl Datasets {
    pub fn new(
        catalog: Arc<Catalog>,
        files: Arc<Files>,
        engine: Arc<Engine>,
        pool: Pool,
        max_upload: u64,
    ) -> Arc<Self> {
        Arc::new(Self {
            catalog,
            files,
            engine,
            pool,
            max_upload,
            appended: Notify::new(),
            thinned: Mutex::default(),
            turns: Turns::default(),
        })
    }

    pub fn max_upload(&self) -> u64 {
        self.max_upload
    }

    async fn missing(&self, workspace: &str, reference: &str, code: Code) -> Error {
        let known = self.catalog.dataset_names(workspace).await.unwrap_or_default();
        let hint = if known.is_empty() {
            "Upload it first.".into()
        } else {
            names::suggest(reference, known.iter().map(String::as_str))
        };
        code.because(format!("There is no dataset {}. {hint}", quoted(reference)))
    }

    async fn row(&self, workspace: &str, reference: &str) -> Result<DatasetRow> {
        match self.catalog.dataset(workspace, reference).await? {
            Some(row) => Ok(row),
            None => Err(self.missing(workspace, reference, Code::NotFound).await),
        }
    }

    pub async fn get(&self, workspace: &str, reference: &str) -> Result<Dataset> {
        let dataset = self.row(workspace, reference).await?.decode()?;
        if dataset.is_reviewed {
            return Ok(dataset);
        }
        // What is wrong with its files shows where its rows are read.
        let reviewed = self.review(workspace, reference).await.ok().flatten();
        Ok(reviewed.map_or(dataset, |pinned| pinned.0.clone()))
    }

    pub async fn list(&self, workspace: &str, cursor: Option<u64>, limit: u32) -> Result<Page<DatasetRow>> {
        self.catalog.datasets(workspace, cursor, limit).await
    }

    pub async fn find_table(
        &self,
        workspace: &str,
        reference: &str,
        part: Part,
    ) -> Result<Option<Pinned<(Dataset, Table)>>> {
        self.files
            .look_up(self.catalog.table(workspace, reference, part), |(_, table)| {
                table.files().collect()
            })
            .await
    }

    pub async fn table(&self, workspace: &str, reference: &str, part: Part) -> Result<Pinned<Table>> {
        Ok(self.table_and_etag(workspace, reference, part).await?.0)
    }

    pub async fn table_and_etag(
        &self,
        workspace: &str,
        reference: &str,
        part: Part,
    ) -> Result<(Pinned<Table>, String)> {
        let Some(pinned) = self.find_table(workspace, reference, part).await? else {
            return Err(self.missing(workspace, reference, Code::NotFound).await);
        };
        let etag = pinned.0.etag.clone();
        Ok((pinned.map(|(_, table)| table), etag))
    }

    /// It is an error with this code that there is none.
    pub async fn snapshot(&self, workspace: &str, reference: &str, code: Code) -> Result<Pinned<Snapshot>> {
        let lookup = self.catalog.snapshot(workspace, reference);
        let found = match self
            .files
            .look_up(lookup, |snapshot| snapshot.table.files().collect())
            .await?
        {
            Some(pinned) if pinned.needs_review => {
                let reviewed = self.review(workspace, reference).await?;
                reviewed.map(|pinned| pinned.map(|(dataset, table)| Snapshot::of(dataset, table)))
            }
            found => found,
        };
        match found {
            Some(pinned) => Ok(pinned),
            None => Err(self.missing(workspace, reference, code).await),
        }
    }

    /// Runs `work` on a thread of its own, with the memory to read the dataset.
    async fn reread<T: Send + 'static>(
        &self,
        (dataset, table): (Dataset, Table),
        work: impl FnOnce(Rereader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let grant = self.pool.grant(Engine::need_to_read(&table)).await;
        let engine = self.engine.clone();
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        off_thread(move || {
            let _grant = grant;
            work(Rereader {
                engine: &engine,
                stop: &stop,
                dataset,
                table,
            })
        })
        .await
    }

    /// The dataset with its readings and doubts. They are stored with it, if there is room, and its etag stays.
    pub(crate) async fn review(&self, workspace: &str, reference: &str) -> Result<Option<Pinned<(Dataset, Table)>>> {
        let found = self.find_table(workspace, reference, Part::Rows).await?;
        let Some(pinned) = found.as_ref().filter(|pinned| !pinned.0.is_reviewed) else {
            return Ok(found);
        };
        let (dataset, table) = self
            .reread((pinned.0.clone(), pinned.1.clone()), |rereader| rereader.review())
            .await?;
        let write = DatasetWrite {
            replaces: Some(Version {
                id: dataset.id.to_string(),
                etag: dataset.etag.clone(),
            }),
            dataset: dataset.clone(),
            segments: SegmentChange {
                replaces_rows: true,
                rows: table.segments.clone(),
                ..SegmentChange::default()
            },
        };
        if let Err(error) = self.catalog.write_dataset(workspace, write, None).await {
            tracing::warn!(%error, dataset = %dataset.id, "a review could not be stored");
        }
        Ok(found.map(|pinned| pinned.map(|_| (dataset, table))))
    }

    /// Sends what `render` writes of some rows of a table. They are fewer where they would pass the size of a page.
    pub async fn page(
        &self,
        table: Pinned<Table>,
        rows: Range<u64>,
        render: impl FnOnce(PageRows, &mut (dyn Write + Send)) -> Result<()> + Send + 'static,
    ) -> Result<Outgoing> {
        let grant = self.pool.grant_in_time(Engine::need_to_read(&table)).await?;
        let engine = self.engine.clone();
        let stop = Stop::default();
        let work = outbox::send(self.files.store().clone(), grant, stop.clone(), move |out| {
            render(&|emit| engine.page(&table, rows.clone(), &stop, emit), out)?;
            Ok(Vec::new())
        });
        work.await
    }

    pub async fn likely_keys(&self, workspace: &str, left: &str, right: &str) -> Result<LikelyKeys> {
        let left = self.table(workspace, left, Part::Rows).await?;
        let right = self.table(workspace, right, Part::Rows).await?;
        let grant = self
            .pool
            .grant_in_time(Engine::need_for_likely_keys(&left, &right))
            .await?;
        let engine = self.engine.clone();
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        off_thread(move || {
            let grant = grant;
            engine.likely_keys(&left, &right, grant.bytes(), &stop)
        })
        .await
    }
}
