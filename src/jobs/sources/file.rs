//! A connection's file, or some files of one of its folders. They are read here, or by a cluster's executors.

use std::sync::Arc;

use super::distributed_read::DistributedRead;
use super::import::Import;
use super::scan::{Scan, ScanRequest, Scanned};
use super::table_files::TableFiles;
use super::{Statistics, TableSource};
use crate::connections::Place;
use crate::datasets::{Ingested, Ingestion};
use crate::files::Pinned;
use crate::model::Result;
use crate::model::error::quoted;
use crate::runtime::parallel::off_thread;
use crate::storage::Durability;

pub struct FileSource {
    pub import: Arc<Import>,
    pub place: Arc<dyn Place>,
    pub files: TableFiles,
}

impl FileSource {
    pub async fn read(self, request: &ScanRequest) -> Result<Pinned<Ingested>> {
        let cluster = self.import.cluster_for(self.statistics());
        let Self { import, place, files } = self;
        let mut options = import.read_options(request);
        let stop = request.stop.clone();
        if let Some(cluster) = cluster
            && let Some(url) = import.connection.url_for_executors(&import.store)
        {
            let distributed = DistributedRead {
                engine: import.engine.clone(),
                url,
                files,
                options,
                task_bytes: cluster.task_bytes,
                max_bytes: import.datasets.max_upload(),
                stop,
            };
            return off_thread(move || distributed.run()).await;
        }
        // A cluster's executors read only segments.
        if request.may_stay_in_place && files.folder.is_none() && import.durability() == Durability::Transient {
            let path = quoted(&files.files[0].path);
            options.in_place = Some(format!("{}: {path}", import.connection.label()));
        }
        let read = move |ingestion: &Ingestion| files.read(&*place, &options, ingestion, &stop);
        import.datasets.import(import.durability(), read).await
    }
}

impl TableSource for FileSource {
    fn statistics(&self) -> Statistics {
        Statistics {
            bytes: Some(self.files.bytes()),
        }
    }

    fn scan(self: Box<Self>, request: ScanRequest) -> Scan {
        let source = *self;
        Scan::future(async move {
            let ingested = source.read(&request).await?;
            Ok(Scanned::of_ingested(None, ingested))
        })
    }
}
