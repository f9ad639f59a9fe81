//! A table in PostgreSQL. Only the projected columns are fetched.

use std::sync::Arc;

use super::TableSource;
use super::import::Import;
use super::scan::{Scan, ScanRequest, Scanned};
use crate::connections::Waiter;
use crate::datasets::Ingestion;

pub struct PostgresSource {
    pub import: Arc<Import>,
    pub table: String,
}

impl TableSource for PostgresSource {
    fn scan(self: Box<Self>, request: ScanRequest) -> Scan {
        let Self { import, table } = *self;
        let connection = import.connection.clone();
        let options = import.read_options(&request);
        let stop = request.stop;
        let read = move |ingestion: &Ingestion| {
            let rows = connection.database(Waiter::new(&stop))?.read(&table, &options)?;
            ingestion.source(rows, &options, &stop)
        };
        Scan::future(async move {
            let ingested = import.datasets.import(import.durability(), read).await?;
            Ok(Scanned::of_ingested(None, ingested))
        })
    }
}
