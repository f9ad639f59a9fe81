//! A connection's folder of parts. Those whose `name=value` folders a filter rules out are not read.
//!
//! Where the files have a column of a folder's name, the folder says nothing of that column's values. Only reading
//! shows this, so such a table is pruned once more, without the filters on those columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::TableSource;
use super::file::FileSource;
use super::import::Import;
use super::partitions::Partitions;
use super::scan::{Scan, ScanRequest, Scanned};
use super::table_files::TableFiles;
use crate::connections::{Entry, Place, list_parts};
use crate::datasets::Ingested;
use crate::files::Pinned;
use crate::formats::read::FolderNames;
use crate::model::error::quoted;
use crate::model::{Code, Column, Result};
use crate::runtime::parallel::off_thread;

pub struct FolderSource {
    import: Arc<Import>,
    place: Arc<dyn Place>,
    folder: String,
    parts: Vec<Entry>,
    partitions: Option<Partitions>,
}

impl FolderSource {
    /// It blocks while the folder is listed.
    pub fn open(import: Arc<Import>, place: Arc<dyn Place>, folder: String) -> Result<Self> {
        let parts = list_parts(&*place, &folder)?;
        let partitions = Partitions::of(&folder, &parts, &import.options);
        Ok(Self {
            import,
            place,
            folder,
            parts,
            partitions,
        })
    }

    /// The parts that the job may need. No part is passed over for a column that is `in_files`.
    fn prune(&self, request: &ScanRequest, in_files: &BTreeSet<String>) -> Result<FileSource> {
        let mut files = self.parts.clone();
        // `expect_rows` counts the rows of all parts.
        if let (Some(partitions), None) = (&self.partitions, self.import.options.expect_rows) {
            let filters = request
                .filters
                .iter()
                .filter(|filter| !partitions.is_on_any(filter, in_files));
            partitions.prune(&mut files, filters, &request.stop)?;
        }
        let partition_columns = self.schema().iter().filter(|column| !in_files.contains(&column.name));
        Ok(FileSource {
            import: self.import.clone(),
            place: self.place.clone(),
            files: TableFiles {
                folder: Some(self.folder.clone()),
                partition_columns: partition_columns.cloned().collect(),
                files,
            },
        })
    }

    async fn read(self: Arc<Self>, request: Arc<ScanRequest>) -> Result<Pinned<Ingested>> {
        let (this, asked) = (self.clone(), request.clone());
        let pruned = off_thread(move || this.prune(&asked, &BTreeSet::new())).await?;
        let count = pruned.files.files.len();
        let read = read_parts(pruned, &request).await?;
        if read.folder_names.in_files.is_empty() {
            return Ok(read);
        }
        let (in_files, asked) = (read.folder_names.in_files.clone(), request.clone());
        let pruned = off_thread(move || self.prune(&asked, &in_files)).await?;
        if pruned.files.files.len() == count {
            return Ok(read);
        }
        drop(read);
        read_parts(pruned, &request).await
    }
}

impl TableSource for FolderSource {
    /// The partition columns, which the paths give.
    fn schema(&self) -> &[Column] {
        match &self.partitions {
            Some(partitions) => partitions.columns.as_slice(),
            None => &[],
        }
    }

    fn scan(self: Box<Self>, request: ScanRequest) -> Scan {
        let source = Arc::new(*self);
        Scan::future(async move {
            let ingested = source.read(Arc::new(request)).await?;
            Ok(Scanned::of_ingested(None, ingested))
        })
    }
}

async fn read_parts(parts: FileSource, request: &ScanRequest) -> Result<Pinned<Ingested>> {
    let partition_columns = parts.files.partition_columns.clone();
    let read = parts.read(request).await?;
    check_parts_agree(&partition_columns, &read.folder_names)?;
    Ok(read)
}

/// The parts that are read stand for those that are not, so all must agree on where a column's values are.
fn check_parts_agree(partition_columns: &[Column], names: &FolderNames) -> Result<()> {
    let is_both = |column: &&Column| names.in_files.contains(&column.name) && names.not_in_files.contains(&column.name);
    let Some(column) = partition_columns.iter().find(is_both) else {
        return Ok(());
    };
    Err(Code::SchemaMismatch.because(format!(
        "{} is only a folder of some parts, and also a column of others. Import the folders one by one, as appends.",
        quoted(&column.name)
    )))
}
