//! The files of one table in a connection, or some of them, and how they are read.

use serde::{Deserialize, Serialize};

use crate::connections::{self, Entry, Place};
use crate::datasets::{Ingested, Ingestion};
use crate::files::Pinned;
use crate::formats::read::Source;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Column, Kind, Result};
use crate::runtime::stop::Stop;

#[derive(Clone, Serialize, Deserialize)]
pub struct TableFiles {
    /// None where the table is one file.
    pub folder: Option<String>,
    /// The columns that folders name, with the types that they have over all of the table's files.
    pub partition_columns: Vec<Column>,
    /// In order. There is at least one.
    pub files: Vec<Entry>,
}

impl TableFiles {
    pub fn one(file: Entry) -> Self {
        Self {
            folder: None,
            partition_columns: Vec::new(),
            files: vec![file],
        }
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    pub fn read(
        &self,
        place: &dyn Place,
        options: &ReadOptions,
        ingestion: &Ingestion,
        stop: &Stop,
    ) -> Result<Pinned<Ingested>> {
        let mut options = options.clone();
        // These files may all have numbers in a column that is text.
        for column in self
            .partition_columns
            .iter()
            .filter(|column| column.ty.kind() == Kind::Text)
        {
            options.inherited.insert(column.name.clone(), column.ty.clone());
        }
        let mut copy = None;
        let mut open = |file: &Entry| connections::open_file(place, file, &options, &ingestion.store, &mut copy);
        let Some(folder) = &self.folder else {
            let content = open(&self.files[0])?;
            // The copy of a remote file's columns is counted against the quota only until this returns.
            if copy.is_some() {
                options.in_place = None;
            }
            let read = ingestion.source(Source::File(content), &options, stop);
            return read.map_err(|error| error.within(quoted(&self.files[0].path)));
        };
        let parts = self
            .files
            .iter()
            .map(|file| Ok((file.path[folder.len()..].to_owned(), open(file)?)));
        let ingested = ingestion.source(Source::Parts(Box::new(parts)), &options, stop)?;
        Ok(ingested.map(|mut ingested| {
            for column in ingested.table.columns.iter_mut().filter(|column| column.ty.spelled) {
                if let Some(over_all) = self
                    .partition_columns
                    .iter()
                    .find(|partition| partition.name == column.name)
                    && !ingested.folder_names.in_files.contains(&column.name)
                {
                    column.ty = over_all.ty.widen(&column.ty).unwrap_or(over_all.ty.clone());
                }
            }
            ingested
        }))
    }
}
