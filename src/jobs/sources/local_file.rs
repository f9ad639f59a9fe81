//! A file that `joind join` has opened, or its standard input.

use std::sync::Arc;

use super::TableSource;
use super::scan::{Scan, ScanRequest, Scanned};
use crate::datasets::Ingestion;
use crate::formats::read::{Content, Source};
use crate::model::read_options::ReadOptions;

pub struct LocalFileSource {
    pub ingestion: Arc<Ingestion>,
    pub name: String,
    pub content: Content,
    pub options: ReadOptions,
}

impl TableSource for LocalFileSource {
    fn scan(self: Box<Self>, request: ScanRequest) -> Scan {
        let Self {
            ingestion,
            name,
            content,
            options,
        } = *self;
        let options = request.file_options(&name, options);
        let stop = request.stop;
        Scan::blocking(move || {
            let ingested = ingestion.source(Source::File(content), &options, &stop)?;
            Ok(Scanned::of_ingested(Some(name), ingested))
        })
    }
}
