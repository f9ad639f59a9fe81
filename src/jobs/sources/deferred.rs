//! A Parquet file of which only the footer is read at first. Its rows are read last, when the job can be bound and
//! its other inputs are known, so that those which it does not need can be skipped.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use super::needed_rows::{self, NeededRows};
use super::pinned::{PinnedInputs, PinnedSnapshot};
use crate::binder;
use crate::datasets::Ingestion;
use crate::engine::Engine;
use crate::formats::read::{Content, Source};
use crate::model::dataset::{Snapshot, Table};
use crate::model::inputs::{InputSource, StoredInput};
use crate::model::read_options::ReadOptions;
use crate::model::spec::JobSpec;
use crate::model::wanted_rows::{ColumnRange, WantedRows};
use crate::model::{Error, Result};
use crate::runtime::stop::Stop;
use crate::storage::Scratch;

pub struct DeferredFile {
    /// It has the file's columns, and stands for it among the job's inputs.
    outline: Snapshot,
    options: ReadOptions,
    file: File,
    /// It keeps the bytes counted against the quota.
    copy: Option<Scratch>,
}

/// A union looks at the rows of its members before the job is bound.
pub fn may_defer(spec: &JobSpec) -> bool {
    let is_union = |input: &StoredInput| matches!(input.source, InputSource::Datasets { is_union: true, .. });
    spec.stored_inputs().is_ok_and(|inputs| !inputs.iter().any(is_union))
}

impl DeferredFile {
    /// Nothing where `table` has all rows already. A `copy` of the file goes before the file itself.
    pub(super) fn of(
        table: &Snapshot,
        options: ReadOptions,
        file: Option<File>,
        copy: Option<Scratch>,
    ) -> Result<Option<Self>> {
        if table.table.skipped_rows == 0 {
            return Ok(None);
        }
        let file = copy.as_ref().map(Scratch::reader).transpose()?.or(file);
        Ok(Some(Self {
            outline: table.clone(),
            options,
            file: file.ok_or_else(|| Error::internal("a deferred file was not kept"))?,
            copy,
        }))
    }

    fn read(&self, ranges: Vec<ColumnRange>, ingestion: &Ingestion, stop: &Stop) -> Result<PinnedSnapshot> {
        let (outline, mut options) = (self.outline.clone(), self.options.clone());
        options.rows = if ranges.is_empty() {
            WantedRows::All
        } else {
            WantedRows::Within(ranges)
        };
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        let ingested = ingestion.source(Source::File(Content::File(file)), &options, stop);
        let ingested = ingested.map_err(|error| error.within(outline.name.as_deref().unwrap_or_default()))?;
        let label = outline.table.label.clone();
        Ok(Arc::new(ingested.map(|ingested| Snapshot {
            table: Table {
                label,
                ..ingested.table
            },
            ..outline
        })))
    }

    fn discard(self) {
        // The last handle to be closed frees the pages.
        drop(self.file);
        self.copy.into_iter().for_each(Scratch::discard);
    }
}

/// Puts the rows of each of `files` in the place of its outline. It blocks.
pub fn read_deferred(
    mut files: Vec<DeferredFile>,
    spec: &JobSpec,
    outlines: PinnedInputs,
    engine: &Engine,
    ingestion: &Ingestion,
    stop: &Stop,
) -> Result<PinnedInputs> {
    // The keys of a small file may spare rows of a large one.
    files.sort_by_key(|file| file.outline.table.skipped_rows);
    // Nothing where the filters above the joins may have taken a join's only matches.
    let read = |pushes_filters: bool| -> Result<Option<PinnedInputs>> {
        let mut inputs = PinnedInputs(outlines.0.clone());
        let mut may_lack_matches = false;
        for file in &files {
            let id = file.outline.id;
            let NeededRows { certain, mut pushed } =
                needed_rows::ranges(spec, &inputs.snapshots(), id, engine, stop).unwrap_or_default();
            if !pushes_filters {
                pushed.clear();
            }
            let has_pushed = !pushed.is_empty();
            let table = file.read([certain, pushed].concat(), ingestion, stop)?;
            may_lack_matches |= has_pushed && table.table.skipped_rows > 0;
            for outline in inputs.0.iter_mut().flatten().filter(|input| input.id == id) {
                *outline = table.clone();
            }
        }
        let finds_matches =
            || binder::bind(spec, &inputs.snapshots()).and_then(|plan| engine.finds_matches(&plan, stop));
        let is_enough = !may_lack_matches || finds_matches().unwrap_or(false);
        Ok(is_enough.then_some(inputs))
    };
    let inputs = read(true).transpose().or_else(|| read(false).transpose());
    files.into_iter().for_each(DeferredFile::discard);
    inputs.unwrap_or_else(|| Err(Error::internal("a deferred file was not read")))
}
