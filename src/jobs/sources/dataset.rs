//! A dataset as it is at one moment, and how those that a job names are found.

use std::collections::HashMap;
use std::sync::Arc;

use super::pinned::PinnedSnapshot;
use super::scan::{Scan, ScanRequest, Scanned};
use super::{Statistics, TableSource};
use crate::catalog::Catalog;
use crate::datasets::Datasets;
use crate::model::error::quoted;
use crate::model::inputs::fits_pattern;
use crate::model::precondition::Precondition;
use crate::model::sql::TableName;
use crate::model::{Code, Column, Result, limits};

pub struct DatasetSource(PinnedSnapshot);

impl TableSource for DatasetSource {
    fn schema(&self) -> &[Column] {
        &self.0.table.columns
    }

    fn statistics(&self) -> Statistics {
        Statistics {
            bytes: Some(self.0.table.bytes()),
        }
    }

    /// The engine reads the segments where they lie, so nothing is left out here.
    fn scan(self: Box<Self>, _: ScanRequest) -> Scan {
        Scan::ready(Scanned::of(vec![self.0]))
    }
}

/// Finds the datasets of one job. One that is named twice is read as it was at one moment.
pub struct DatasetFinder<'a> {
    catalog: &'a Catalog,
    datasets: &'a Datasets,
    workspace: &'a str,
    /// Tables that go before stored ones.
    given: &'a [PinnedSnapshot],
    /// By name and by id.
    found: HashMap<String, PinnedSnapshot>,
    /// Listed when they are first needed.
    stored_names: Option<Vec<String>>,
    /// The members of all unions so far.
    stacked: usize,
}

impl<'a> DatasetFinder<'a> {
    pub fn new(catalog: &'a Catalog, datasets: &'a Datasets, workspace: &'a str, given: &'a [PinnedSnapshot]) -> Self {
        let mut finder = Self {
            catalog,
            datasets,
            workspace,
            given,
            found: HashMap::new(),
            stored_names: None,
            stacked: 0,
        };
        given.iter().for_each(|table| finder.add(table));
        finder
    }

    /// `pointer` is that of the input.
    pub async fn dataset(&mut self, reference: &str, if_match: Option<String>, pointer: &str) -> Result<DatasetSource> {
        let dataset = self.find(reference).await.map_err(|error| error.at(pointer))?;
        let expected = Precondition::if_match(if_match).check(reference, dataset.etag.as_deref());
        expected.map_err(|error| error.at(format!("{pointer}/if_match")))?;
        Ok(DatasetSource(dataset))
    }

    /// The dataset or the given table that SQL means.
    pub async fn table(&mut self, name: &TableName) -> Result<DatasetSource> {
        match self.find(&name.written.value).await {
            Err(error) if error.code() == Code::UnknownDataset => {}
            exact => return exact.map(DatasetSource),
        }
        let mut known = self.stored_names().await?.to_vec();
        known.extend(self.given.iter().filter_map(|table| table.name.clone()));
        known.sort();
        known.dedup();
        let position = name.require(&known);
        if position.is_err() && self.catalog.view(self.workspace, &name.written.value).await?.is_some() {
            return Err(name.view_is_no_table());
        }
        self.find(&known[position?]).await.map(DatasetSource)
    }

    /// Those of a union, in order. `pointer` is that of the input.
    pub async fn members(&mut self, references: &[String], pointer: &str) -> Result<Vec<PinnedSnapshot>> {
        let mut members = Vec::new();
        for (position, reference) in references.iter().enumerate() {
            let pointer = format!("{pointer}/union/{position}");
            let names = match reference.contains('*') {
                true => self
                    .fitting_names(reference)
                    .await
                    .map_err(|error| error.at(&pointer))?,
                false => vec![reference.clone()],
            };
            self.stacked += names.len();
            if self.stacked > limits::STACKED_DATASETS {
                let detail = "A job's unions have at most 10,000 datasets. Append some to one dataset first.";
                return Err(Code::TooLarge.because(detail).at(pointer));
            }
            for name in names {
                members.push(self.find(&name).await.map_err(|error| error.at(&pointer))?);
            }
        }
        Ok(members)
    }

    fn add(&mut self, dataset: &PinnedSnapshot) {
        for reference in dataset.name.clone().into_iter().chain([dataset.id.to_string()]) {
            self.found.entry(reference).or_insert_with(|| dataset.clone());
        }
    }

    async fn find(&mut self, reference: &str) -> Result<PinnedSnapshot> {
        if let Some(dataset) = self.found.get(reference) {
            return Ok(dataset.clone());
        }
        let dataset = Arc::new(
            self.datasets
                .snapshot(self.workspace, reference, Code::UnknownDataset)
                .await?,
        );
        self.add(&dataset);
        Ok(self.found[&dataset.id.to_string()].clone())
    }

    async fn stored_names(&mut self) -> Result<&[String]> {
        if self.stored_names.is_none() {
            self.stored_names = Some(self.catalog.all_dataset_names(self.workspace).await?);
        }
        Ok(self.stored_names.as_deref().unwrap_or_default())
    }

    /// In order. A pattern that fits any given table stands for those alone.
    async fn fitting_names(&mut self, pattern: &str) -> Result<Vec<String>> {
        let fits = |name: &&String| fits_pattern(pattern, name);
        let mut names = Vec::from_iter(self.given.iter().flat_map(|table| &table.name).filter(fits).cloned());
        if names.is_empty() {
            let stored = self.stored_names().await?;
            names.extend(stored.iter().filter(fits).cloned());
        }
        if names.is_empty() {
            let detail = format!(
                "No dataset's name fits {}. GET /v1/datasets lists them.",
                quoted(pattern)
            );
            return Err(Code::UnknownDataset.because(detail));
        }
        names.sort();
        Ok(names)
    }
}
