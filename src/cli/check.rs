//! `joind check`. It reads a copy of the catalog, so it changes nothing, and upgrades nothing.

use std::path::Path;
use std::sync::Arc;

use clap::Args;

use super::data_dir::{self, DataDir, SharedStorage};
use crate::catalog::{Catalog, Part};
use crate::model::dataset::Table;
use crate::model::job::{Job, StoredResult};
use crate::model::{Code, Result};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::Store;
use crate::storage::result::ResultReader;
use crate::storage::segment::SegmentReader;

const PAGE_ROWS: u32 = 500;
const READ_BYTES: u64 = 4 << 20;

#[derive(Args)]
pub struct CheckFlags {
    #[command(flatten)]
    data: DataDir,
    #[command(flatten)]
    shared: SharedStorage,
}

#[derive(Default)]
pub struct Tally {
    pub files: usize,
    pub bytes: u64,
    /// Files of format 1, of which only the form can be checked.
    without_checksums: usize,
    pub faults: Vec<String>,
}

struct Checker {
    catalog: Catalog,
    store: Arc<Store>,
    tally: Tally,
}

impl Checker {
    /// Notes damage. Any other error, such as a bucket that does not answer, ends the check.
    fn note<T>(&mut self, checked: Result<T>) -> Result<Option<T>> {
        match checked {
            Err(error) if error.code() == Code::StorageDamaged => self.tally.faults.push(error.to_string()),
            checked => return checked.map(Some),
        }
        Ok(None)
    }

    /// `read` returns whether the file has checksums.
    async fn file(
        &mut self,
        owner: &str,
        bytes: u64,
        read: impl FnOnce(&Store) -> Result<bool> + Send + 'static,
    ) -> Result<()> {
        let store = self.store.clone();
        let checked = off_thread(move || read(&store))
            .await
            .map_err(|error| error.within(owner));
        self.tally.files += 1;
        self.tally.bytes += bytes;
        self.tally.without_checksums += usize::from(self.note(checked)? == Some(false));
        Ok(())
    }

    async fn table(&mut self, table: Table) -> Result<()> {
        for segment in table.segments {
            self.file(&table.label, segment.bytes, move |store| {
                let reader = SegmentReader::open(store, &segment, &Stop::default())?;
                for block in reader.blocks() {
                    reader.listing(*block)?;
                    reader.read(*block)?;
                }
                Ok(reader.has_checksums())
            })
            .await?;
        }
        Ok(())
    }

    async fn result(&mut self, job: &Job, stored: StoredResult) -> Result<()> {
        self.file(&job.label(), stored.bytes, move |store| {
            let reader = ResultReader::open(store, stored)?;
            for start in (0..stored.bytes).step_by(READ_BYTES as usize) {
                reader.read(start..stored.bytes.min(start + READ_BYTES))?;
            }
            Ok(stored.has_checksums)
        })
        .await
    }

    async fn dataset(&mut self, workspace: &str, id: &str) -> Result<()> {
        for part in [Part::Rows, Part::Rejects] {
            let found = self.catalog.table(workspace, id, part).await;
            let Some((_, table)) = self.note(found)?.flatten() else {
                break;
            };
            self.table(table).await?;
        }
        Ok(())
    }

    async fn job(&mut self, job: &Job) -> Result<()> {
        if job.spec.is_null()
            && let Some(error) = &job.error
        {
            self.tally.faults.push(error.detail.to_string());
            return Ok(());
        }
        let report = self.catalog.report(job).await;
        self.note(report)?;
        let inputs = self.catalog.inputs(job).await;
        let inputs = self.note(inputs)?.unwrap_or_default();
        let outputs = self.catalog.outputs(job).await;
        let outputs = self.note(outputs)?.flatten().unwrap_or_default();
        for input in inputs.into_iter().chain(outputs.inputs) {
            self.table(Table {
                label: format!("An input of the job {}", job.id),
                ..input.table
            })
            .await?;
        }
        let mut results = Vec::from_iter(
            outputs
                .files
                .iter()
                .filter_map(|file| file.stored)
                .chain(outputs.result),
        );
        results.sort_by_key(|stored| stored.file);
        results.dedup();
        for stored in results {
            self.result(job, stored).await?;
        }
        self.table(outputs.preview.unwrap_or_default()).await
    }

    async fn workspace(&mut self, workspace: &str) -> Result<()> {
        let mut cursor = Some(u64::MAX);
        while cursor.is_some() {
            let page = self.catalog.datasets(workspace, cursor, PAGE_ROWS).await?;
            for row in &page.items {
                self.dataset(workspace, &row.version.id).await?;
            }
            cursor = page.next;
        }
        let mut cursor = Some(u64::MAX);
        while cursor.is_some() {
            let page = self.catalog.jobs(workspace, None, cursor, PAGE_ROWS).await?;
            for job in &page.items {
                self.job(job).await?;
            }
            cursor = page.next;
        }
        let mut cursor = Some(u64::MAX);
        while cursor.is_some() {
            let page = self.catalog.views(workspace, cursor, PAGE_ROWS).await?;
            for row in &page.items {
                self.note(row.decode())?;
            }
            cursor = page.next;
        }
        Ok(())
    }
}

/// `scratch` is a folder for the copy of the catalog.
pub async fn examine(data_dir: &Path, shared: Option<&SharedStorage>, scratch: &Path) -> Result<Tally> {
    let (catalog, catalog_faults) = Catalog::open_copy(data_dir, scratch).await?;
    let folder = match shared {
        Some(shared) => shared.folder(&data_dir::instance(&catalog).await?)?,
        None => None,
    };
    let mut checker = Checker {
        catalog,
        store: Store::open(data_dir, folder.as_deref(), None)?,
        tally: Tally::default(),
    };
    let mut faults = Vec::from_iter(catalog_faults.iter().map(|fault| format!("The catalog: {fault}")));
    for workspace in checker.catalog.workspaces().await? {
        checker.workspace(&workspace).await?;
        let found = checker.tally.faults.drain(..);
        faults.extend(found.map(|fault| format!("In the workspace {workspace}: {fault}")));
    }
    for key in checker.catalog.keys().await? {
        faults.extend(
            key.view_key()
                .err()
                .filter(|_| !key.revoked)
                .map(|error| error.to_string()),
        );
    }
    checker.catalog.close().await;
    Ok(Tally {
        faults,
        ..checker.tally
    })
}

pub async fn run(flags: CheckFlags) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let Tally {
        files,
        bytes,
        without_checksums,
        faults,
    } = examine(flags.data.path(), Some(&flags.shared), scratch.path()).await?;
    for fault in &faults {
        println!("{fault}");
    }
    let damaged = faults.len();
    println!("Read {files} files of {} together.", bytesize::ByteSize(bytes));
    if without_checksums > 0 {
        println!("{without_checksums} of them have format 1, without checksums, so only their form was checked.");
    }
    if damaged > 0 {
        return Err(Code::StorageDamaged.because(format!(
            "Faults found: {damaged}. Beside a running server, what was deleted meanwhile shows as missing; check again."
        )));
    }
    println!("Nothing is damaged.");
    Ok(())
}
