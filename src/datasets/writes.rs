//! Making, changing and deleting datasets.
//!
//! A write is worked out from the dataset as it is, and worked out again if another write comes first. Its
//! conditions are checked before its file is asked for, and once more each time that it is worked out.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::ingest::Ingested;
use super::keyed::{ByKey, KeyedMode};
use super::{Datasets, Upload};
use crate::catalog::{DatasetRow, DatasetWrite, IdempotencyKey, IdempotencyRecord, SegmentChange};
use crate::model::dataset::{Dataset, now};
use crate::model::precondition::Precondition;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result, Warning, WarningCode, names};
use crate::runtime::parallel::detached;
use crate::storage::Durability;

/// What comes with an upload, beside its file.
pub struct WriteOptions {
    pub workspace: String,
    pub ttl: Option<Duration>,
    pub precondition: Precondition,
    pub idempotency_key: Option<String>,
}

/// For each, nothing leaves it as it is, and an inner nothing removes it.
pub struct Changes {
    pub name: Option<Option<String>>,
    pub ttl: Option<Option<Duration>>,
    /// How to read its stored cells.
    pub read: Option<ReadOptions>,
}

#[derive(serde::Serialize)]
enum Target {
    New(Option<String>),
    /// A new dataset with this title, under the first free name that is made of it.
    Titled(String),
    Replace(String),
    Append(String),
    ByKey(String, ByKey),
}

pub fn name_taken(name: &str) -> Error {
    Code::NameTaken.because(format!(
        "A dataset is called {name} already. Choose another name, or replace it: PUT, or the mode replace."
    ))
}

fn etag_of(row: Option<&DatasetRow>) -> Option<&str> {
    row.map(|row| row.version.etag.as_str())
}

fn tells_of_skipped_rows(warning: &Warning) -> bool {
    matches!(warning.code, WarningCode::RowsSkipped | WarningCode::RowsRejected)
}

impl Datasets {
    pub async fn create(
        self: &Arc<Self>,
        name: Option<String>,
        terms: WriteOptions,
        upload: Upload,
    ) -> Result<IdempotencyRecord> {
        name.iter()
            .try_for_each(|name| names::check(name, Code::InvalidRequest))?;
        self.upload(Target::New(name), terms, upload).await
    }

    pub async fn create_from(
        self: &Arc<Self>,
        file_name: &str,
        terms: WriteOptions,
        upload: Upload,
    ) -> Result<IdempotencyRecord> {
        let title = names::title_of_file(file_name);
        self.upload(Target::Titled(title), terms, upload).await
    }

    pub async fn replace(
        self: &Arc<Self>,
        name: String,
        terms: WriteOptions,
        upload: Upload,
    ) -> Result<IdempotencyRecord> {
        names::check(&name, Code::InvalidRequest)?;
        self.upload(Target::Replace(name), terms, upload).await
    }

    pub async fn append(
        self: &Arc<Self>,
        reference: String,
        terms: WriteOptions,
        upload: Upload,
    ) -> Result<IdempotencyRecord> {
        self.upload(Target::Append(reference), terms, upload).await
    }

    pub async fn write_by_key(
        self: &Arc<Self>,
        reference: String,
        key: ByKey,
        terms: WriteOptions,
        upload: Upload,
    ) -> Result<IdempotencyRecord> {
        self.upload(Target::ByKey(reference, key), terms, upload).await
    }

    /// The dataset that an upload would change, if the upload is allowed as things stand.
    async fn current(&self, target: &Target, terms: &WriteOptions) -> Result<Option<DatasetRow>> {
        let (reference, row) = match target {
            Target::New(None) | Target::Titled(_) => return terms.precondition.check("", None).map(|()| None),
            Target::New(Some(name)) | Target::Replace(name) => {
                (name, self.catalog.dataset(&terms.workspace, name).await?)
            }
            Target::Append(reference) | Target::ByKey(reference, _) => {
                (reference, Some(self.row(&terms.workspace, reference).await?))
            }
        };
        terms.precondition.check(reference, etag_of(row.as_ref()))?;
        if matches!(target, Target::New(_)) && row.is_some() {
            Err(name_taken(reference))
        } else {
            Ok(row)
        }
    }

    async fn upload(
        self: &Arc<Self>,
        target: Target,
        terms: WriteOptions,
        mut upload: Upload,
    ) -> Result<IdempotencyRecord> {
        let current = self.current(&target, &terms).await;
        let mut hasher = None;
        if let Some(key) = &terms.idempotency_key {
            let mut options = upload.options.given.clone();
            options.sort_by(|(a, _), (b, _)| a.cmp(b));
            let request =
                Sha256::new_with_prefix(serde_json::to_vec(&(&target, terms.ttl, options)).map_err(Error::internal)?);
            // A repeat gets the first answer, although the first request has made its own conditions fail.
            if self.catalog.has_idempotency_record(&terms.workspace, key).await? {
                let sent = IdempotencyKey {
                    key: key.clone(),
                    digest: self.digest(upload, request).await?,
                };
                let expired =
                    || Code::IdempotencyConflict.because("This Idempotency-Key has just expired. Send it again.");
                return self
                    .catalog
                    .idempotency_record(&terms.workspace, &sent)
                    .await?
                    .ok_or_else(expired);
            }
            hasher = Some(request);
        }
        if let (Some(row), Target::Append(_) | Target::ByKey(..)) = (current?, &target) {
            let dataset = self.get(&terms.workspace, &row.version.id).await?;
            if let Target::ByKey(_, key) = &target {
                key.columns(&dataset)?;
                upload.options.allows_no_columns = true;
            }
            upload.options.conventions = dataset.conventions;
            let known = dataset
                .columns
                .into_iter()
                .filter(|column| !column.ty.empty || column.ty.declared);
            upload.options.inherited = known.map(|column| (column.name, column.ty)).collect();
        }
        let (ingested, digest) = self.ingest(upload, Durability::Durable, hasher).await?;
        let key = terms
            .idempotency_key
            .clone()
            .zip(digest)
            .map(|(key, digest)| IdempotencyKey { key, digest });
        let this = self.clone();
        // The files must stay pinned until the commit has ended, whatever the client does.
        detached(async move { this.commit(&target, &terms, &ingested, key.as_ref()).await }).await
    }

    async fn commit(
        &self,
        target: &Target,
        terms: &WriteOptions,
        ingested: &Ingested,
        key: Option<&IdempotencyKey>,
    ) -> Result<IdempotencyRecord> {
        let _turn = match target {
            Target::Replace(reference) | Target::Append(reference) | Target::ByKey(reference, _) => {
                self.wait_for_turn(&terms.workspace, reference).await?
            }
            Target::New(_) | Target::Titled(_) => None,
        };
        loop {
            let write = match (self.work_out(target, terms, ingested).await, key) {
                (Ok(write), _) => write,
                // The same request may have been sent twice at once.
                (Err(error), Some(key)) => {
                    return self
                        .catalog
                        .idempotency_record(&terms.workspace, key)
                        .await?
                        .ok_or(error);
                }
                (Err(error), None) => return Err(error),
            };
            let Some(record) = self.catalog.write_dataset(&terms.workspace, write, key).await? else {
                continue;
            };
            match target {
                Target::Append(_) => self.note_append(),
                Target::ByKey(..) => self.note_dead_rows(&terms.workspace, &record.dataset),
                Target::Replace(_) if !record.is_new => self.files.collect_now().await,
                _ => {}
            }
            return Ok(record);
        }
    }

    async fn free_name(&self, workspace: &str, title: &str) -> Result<String> {
        let name = names::of_title(title);
        let mut taken = HashSet::from_iter(self.catalog.all_dataset_names(workspace).await?);
        Ok(if taken.contains(&name) {
            names::numbered(&name, 2, &mut taken)
        } else {
            name
        })
    }

    async fn work_out(&self, target: &Target, terms: &WriteOptions, ingested: &Ingested) -> Result<DatasetWrite> {
        let current = self.current(target, terms).await?;
        if let (Target::ByKey(_, key), Some(row)) = (target, &current)
            && ingested.table.rows() == 0
            && !ingested.warnings.iter().any(tells_of_skipped_rows)
        {
            let mut dataset = row.decode()?;
            // A lone row without a header reads as a header, and must not pass for an empty batch.
            if !ingested.table.columns.is_empty() {
                key.find_in(&ingested.table, &dataset)?;
            }
            if let Some(ttl) = terms.ttl {
                dataset = dataset.rewritten();
                dataset.expires_at = Some(now() + ttl);
            }
            return Ok(DatasetWrite {
                dataset,
                replaces: current.map(|row| row.version),
                segments: SegmentChange::default(),
            });
        }
        let mut warnings = ingested.warnings.clone();
        let mut thinned = Vec::new();
        let (mut dataset, rows) = match (target, &current) {
            (Target::ByKey(reference, key), _) => {
                let (dataset, segments) = self
                    .work_out_by_key(&terms.workspace, reference, key, ingested, &mut warnings)
                    .await?;
                thinned = segments.thinned;
                (dataset, segments.rows)
            }
            (Target::Append(_), Some(row)) => {
                let before = row.decode()?;
                let (added, widened) = self
                    .fit_to(&terms.workspace, &before, &ingested.table, ingested.new_columns)
                    .await?;
                warnings.extend(widened);
                (before.followed_by(&added), added.segments)
            }
            (Target::New(name), _) => (
                Dataset::new(name.clone(), &ingested.table),
                ingested.table.segments.clone(),
            ),
            (Target::Titled(title), _) => (
                Dataset {
                    title: Some(title.clone()),
                    ..Dataset::new(Some(self.free_name(&terms.workspace, title).await?), &ingested.table)
                },
                ingested.table.segments.clone(),
            ),
            (Target::Replace(name) | Target::Append(name), replaced) => (
                Dataset {
                    title: replaced.as_ref().and_then(|row| row.decode().ok()?.title),
                    ..Dataset::new(Some(name.clone()), &ingested.table)
                },
                ingested.table.segments.clone(),
            ),
        };
        if matches!(target, Target::ByKey(_, key) if key.mode == KeyedMode::Delete) {
            // A file of keys says nothing of how the dataset's rows were read.
            warnings.retain(tells_of_skipped_rows);
        } else {
            dataset.read = ingested.read.clone();
            dataset.conventions.add(&ingested.conventions);
        }
        dataset.update_warnings(warnings);
        dataset.rejected_rows += ingested.rejects.rows();
        dataset.expires_at = terms.ttl.map(|ttl| now() + ttl).or(dataset.expires_at);
        let segments = SegmentChange {
            replaces_rows: false,
            thinned,
            rows,
            rejects: ingested.rejects.segments.clone(),
        };
        Ok(DatasetWrite {
            dataset,
            replaces: current.map(|row| row.version),
            segments,
        })
    }

    pub async fn change(
        &self,
        workspace: &str,
        reference: &str,
        precondition: &Precondition,
        changes: &Changes,
    ) -> Result<Dataset> {
        let _turn = self.wait_for_turn(workspace, reference).await?;
        loop {
            let row = self.row(workspace, reference).await?;
            precondition.check(reference, etag_of(Some(&row)))?;
            let mut dataset = row.decode()?.rewritten();
            if let Some(Some(name)) = &changes.name {
                names::check(name, Code::InvalidRequest).map_err(|error| error.at("/name"))?;
                if self
                    .catalog
                    .dataset(workspace, name)
                    .await?
                    .is_some_and(|other| other.version.id != row.version.id)
                {
                    return Err(name_taken(name).at("/name"));
                }
            }
            if let Some(name) = &changes.name {
                dataset.name.clone_from(name);
                dataset.title = None;
            }
            if let Some(ttl) = changes.ttl {
                dataset.expires_at = ttl.map(|ttl| now() + ttl);
            }
            let mut segments = SegmentChange::default();
            let mut _pin = None;
            if let Some(options) = changes.read.clone() {
                let Some(stored) = self.review(workspace, &row.version.id).await? else {
                    continue;
                };
                let Dataset {
                    name,
                    title,
                    expires_at,
                    ..
                } = dataset;
                let renamed = Dataset {
                    name,
                    title,
                    expires_at,
                    ..stored.0.clone()
                };
                let settled = self.reread((renamed, stored.1.clone()), move |rereader| rereader.settle(&options));
                let (settled, table, pin) = settled.await.map_err(|error| error.at("/read"))?;
                dataset = settled;
                segments.replaces_rows = true;
                segments.rows = table.segments;
                _pin = Some(pin);
            }
            let write = DatasetWrite {
                dataset,
                replaces: Some(row.version),
                segments,
            };
            if let Some(record) = self.catalog.write_dataset(workspace, write, None).await? {
                return Ok(record.dataset);
            }
        }
    }

    /// It works on a full disk, and on a dataset that cannot be read.
    pub async fn delete(&self, workspace: &str, reference: &str, precondition: &Precondition) -> Result<()> {
        loop {
            let row = self.row(workspace, reference).await?;
            precondition.check(reference, etag_of(Some(&row)))?;
            if self
                .catalog
                .even_if_full(|| self.catalog.delete_dataset(&row.version))
                .await?
            {
                self.files.collect_now().await;
                return Ok(());
            }
        }
    }
}
