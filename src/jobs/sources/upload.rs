//! A file of a one-call join, which is read as its client sends it.

use std::sync::Arc;

use super::TableSource;
use super::scan::{Scan, ScanRequest, Scanned};
use crate::datasets::{Datasets, Upload};

pub struct UploadSource {
    pub datasets: Arc<Datasets>,
    pub alias: String,
    pub upload: Upload,
}

impl TableSource for UploadSource {
    fn scan(self: Box<Self>, request: ScanRequest) -> Scan {
        let Self {
            datasets,
            alias,
            mut upload,
        } = *self;
        upload.options = request.file_options(&alias, upload.options);
        Scan::future(async move {
            let ingested = datasets.ingest_transient(upload).await;
            let ingested = ingested.map_err(|error| error.within(&alias))?.map(|mut file| {
                file.table.label = format!("The file {alias}");
                file
            });
            Ok(Scanned::of_ingested(Some(alias), ingested))
        })
    }
}
