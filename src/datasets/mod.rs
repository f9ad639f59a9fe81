//! What can be done with datasets, free of HTTP.

mod ingest;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::RwLock;

use crate::catalog::{Catalog, Expect, Page, Saving};
use crate::engine::{Control, Engine, PageOfRows, Pool, THREAD_BYTES};
use crate::formats::read::{BLOCK_BYTES, Limits};
use crate::model::dataset::{Dataset, Table, now};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::report::LikelyKeys;
use crate::model::{Code, Error, Result, names};
use crate::parallel::{self, off_thread};
use crate::storage::Hold;

pub struct Datasets {
    pub catalog: Arc<Catalog>,
    pub engine: Arc<Engine>,
    pub uploads: Pool,
    pub max_upload: u64,
    /// Held for reading from looking a row up until its files are held, and for writing while unwanted files are picked.
    pub gate: RwLock<()>,
}

/// A dataset whose files stay for as long as this does.
pub struct Held {
    pub dataset: Dataset,
    pub revision: i64,
    _holds: Vec<Hold>,
}

/// A file on its way in.
pub struct Upload {
    pub source: Box<dyn Read + Send>,
    /// As the client stated it.
    pub length: Option<u64>,
    pub options: ReadOptions,
}

impl Datasets {
    pub async fn find(&self, workspace: &str, reference: &str) -> Result<Option<Held>> {
        let _gate = self.gate.read().await;
        let found = self.catalog.dataset(workspace, reference).await?;
        Ok(found.map(|(dataset, revision)| Held {
            _holds: vec![self.engine.store.holds.hold(dataset.files())],
            dataset,
            revision,
        }))
    }

    /// As [`Datasets::find`], where it is an error with this code that there is none.
    pub async fn require(&self, workspace: &str, reference: &str, code: Code) -> Result<Held> {
        if let Some(held) = self.find(workspace, reference).await? {
            return Ok(held);
        }
        let known = self.catalog.dataset_names(workspace).await?;
        let hint = if known.is_empty() {
            "Upload it first.".into()
        } else {
            names::suggest(reference, known.iter().map(String::as_str))
        };
        Err(code.because(format!("There is no dataset {}. {hint}", quoted(reference))))
    }

    pub async fn get(&self, workspace: &str, reference: &str) -> Result<Held> {
        self.require(workspace, reference, Code::NotFound).await
    }

    pub async fn list(&self, workspace: &str, cursor: Option<u64>, limit: u32) -> Result<Page<Dataset>> {
        self.catalog.datasets(workspace, cursor, limit).await
    }

    /// Reads an upload into files that are not yet any dataset's. Unless `durable`, they never can be.
    pub async fn ingest(self: &Arc<Self>, mut upload: Upload, durable: bool) -> Result<Held> {
        let this = self.clone();
        off_thread(move || {
            let most = (THREAD_BYTES * parallel::cores()).min(this.uploads.size / 4);
            let grant = this.uploads.take(
                upload.length.map_or(most, |length| most.min((length as usize).saturating_mul(16))),
                false,
                &Control::default(),
            )?;
            let memory = (this.uploads.size as u64).max(32 << 20);
            let limits = Limits {
                upload: this.max_upload,
                memory,
                threads: (most / (THREAD_BYTES / 2)).clamp(1, parallel::cores()),
                block_bytes: BLOCK_BYTES,
            };
            let (dataset, holds) =
                ingest::ingest(&this.engine.store, &mut upload.source, &upload.options, limits, durable)?;
            drop(grant);
            Ok(Held { dataset, revision: 0, _holds: holds })
        })
        .await
    }

    /// Returns the dataset, and whether it took another's place.
    pub async fn create(
        self: &Arc<Self>,
        workspace: &str,
        name: Option<String>,
        expect: Expect,
        ttl: Option<Duration>,
        upload: Upload,
    ) -> Result<(Dataset, bool)> {
        if let Some(name) = &name {
            names::check(name, Code::InvalidRequest)?;
            if matches!(expect, Expect::Nothing) && self.find(workspace, name).await?.is_some() {
                return Err(Catalog::name_taken(name));
            }
        }
        let held = self.ingest(upload, true).await?;
        let saving = Saving {
            dataset: Dataset { name, expires_at: ttl.map(|ttl| now() + ttl), ..held.dataset.clone() },
            expect,
        };
        let replaced = self.catalog.save_dataset(workspace, &saving).await? == Some(true);
        if replaced {
            self.collect().await;
        }
        Ok((saving.dataset, replaced))
    }

    pub async fn append(
        self: &Arc<Self>,
        workspace: &str,
        reference: &str,
        ttl: Option<Duration>,
        mut upload: Upload,
    ) -> Result<Dataset> {
        let before = self.get(workspace, reference).await?.dataset.table;
        let known = before.columns.iter().filter(|column| !column.ty.empty || column.ty.declared);
        upload.options.inherited = known.map(|column| (column.name.clone(), column.ty.kind())).collect();
        let added = self.ingest(upload, true).await?;
        loop {
            let Held { mut dataset, revision, _holds } = self.get(workspace, reference).await?;
            let (more, widened) = (&added.dataset, dataset.table.append(added.dataset.table.clone())?);
            dataset.warnings = [more.warnings.clone(), widened].concat();
            dataset.expires_at = ttl.map(|ttl| now() + ttl).or(dataset.expires_at);
            dataset.read = more.read.clone();
            if more.rejects.rows() > 0 {
                dataset.rejects.columns.clone_from(&more.rejects.columns);
                dataset.rejects.segments.extend_from_slice(&more.rejects.segments);
            }
            let saving = Saving { dataset, expect: Expect::Revision(revision) };
            if self.catalog.save_dataset(workspace, &saving).await?.is_some() {
                return Ok(saving.dataset);
            }
        }
    }

    pub async fn delete(&self, workspace: &str, reference: &str) -> Result<()> {
        let id = self.get(workspace, reference).await?.dataset.id;
        self.catalog.delete_dataset(id).await?;
        self.collect().await;
        Ok(())
    }

    /// Some rows of a table whose files are held.
    pub async fn page(&self, table: Table, offset: u64, limit: u64) -> Result<PageOfRows> {
        let engine = self.engine.clone();
        off_thread(move || engine.page(&table, offset, limit)).await
    }

    pub async fn likely_keys(&self, workspace: &str, left: &str, right: &str) -> Result<LikelyKeys> {
        let (left, right, engine) =
            (self.get(workspace, left).await?, self.get(workspace, right).await?, self.engine.clone());
        off_thread(move || {
            let held = (left, right);
            engine.likely_keys(&held.0.dataset.table, &held.1.dataset.table)
        })
        .await
    }

    /// Removes the files that nothing needs. What it cannot remove now, it tries again later.
    pub async fn collect(&self) {
        let store = self.engine.store.clone();
        let mut suspects = Vec::new();
        let removed = async {
            let gate = self.gate.write().await;
            // On a full disk this fails, and removing what is known already makes the room for it.
            store.holds.suspect(self.catalog.take_released().await.unwrap_or_default());
            suspects = store.holds.take_free();
            drop(gate);
            let (unwanted, store) = (self.catalog.unnamed(&suspects).await?, store.clone());
            off_thread(move || unwanted.into_iter().try_for_each(|file| store.remove(file))).await
        };
        if let Err::<(), Error>(error) = removed.await {
            tracing::warn!(%error, "unwanted files could not be removed");
            store.holds.suspect(suspects);
        }
    }
}
