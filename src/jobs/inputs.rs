//! Finds the rows that a job reads, and holds them as they are at that moment.

use std::collections::HashMap;
use std::sync::Arc;

use super::Jobs;
use crate::datasets::Ingestion;
use crate::engine;
use crate::files::Pinned;
use crate::formats::inline::InlineRows;
use crate::model::dataset::{BlockFormat, Snapshot, Table};
use crate::model::error::quoted;
use crate::model::inputs::{InputSource, StoredInput, fits_pattern};
use crate::model::precondition::Precondition;
use crate::model::spec::EngineChoice;
use crate::model::{Code, Result, Warning, limits};
use crate::runtime::stop::Stop;
use crate::storage::segment::{
    SegmentWriter, {self},
};
use crate::storage::{Durability, Store};

type PinnedSnapshot = Arc<Pinned<Snapshot>>;

/// For each stored input, its datasets, or its one table.
#[derive(Clone)]
pub struct PinnedInputs(Vec<Vec<PinnedSnapshot>>);

/// The table of a job's `rows`. Only a job that is stored or goes to a cluster needs it `Durable`.
pub fn inline_table(store: &Arc<Store>, json: &str, durability: Durability) -> Result<Pinned<Snapshot>> {
    let InlineRows {
        block,
        rows,
        columns,
        nulls,
    } = InlineRows::parse(json)?;
    let (segment, hold) = match durability {
        Durability::Transient => segment::in_memory(store, block, rows, columns, nulls),
        Durability::Durable | Durability::Part => {
            let mut writer = SegmentWriter::new(store, durability)?;
            writer.push(&block, rows)?;
            writer.publish(BlockFormat::Lines, columns, nulls, &Stop::default())?
        }
    };
    let snapshot = Snapshot {
        is_inline: true,
        ..Snapshot::of_table(None, Table::of(segment))
    };
    Ok(Pinned::new(snapshot, vec![hold]))
}

pub fn has_imports(inputs: &[StoredInput]) -> bool {
    inputs
        .iter()
        .any(|input| matches!(input.source, InputSource::Connection(_)))
}

impl PinnedInputs {
    /// Those of a job that was stored.
    pub fn of_snapshots(store: &Store, snapshots: &[Snapshot]) -> Self {
        let hold = |snapshot: &Snapshot| {
            Arc::new(Pinned::new(
                snapshot.clone(),
                vec![store.holds().hold(snapshot.table.files())],
            ))
        };
        Self(
            snapshots
                .chunk_by(|_, next| next.is_stacked)
                .map(|datasets| datasets.iter().map(hold).collect())
                .collect(),
        )
    }

    /// Fills in the tables of `rows`.
    pub fn add_rows(&mut self, store: &Arc<Store>, inputs: &[StoredInput], durability: Durability) -> Result<()> {
        for (held, input) in self.0.iter_mut().zip(inputs) {
            if let InputSource::Rows(rows) = &input.source {
                let table = inline_table(store, rows.get(), durability);
                *held = vec![Arc::new(
                    table.map_err(|error| error.at(format!("{}/rows", input.pointer)))?,
                )];
            }
        }
        Ok(())
    }

    pub fn snapshots(&self) -> Vec<Snapshot> {
        let snapshot = |(position, held): (usize, &PinnedSnapshot)| Snapshot {
            is_stacked: position > 0,
            ..Snapshot::clone(held)
        };
        self.0
            .iter()
            .flat_map(|datasets| datasets.iter().enumerate().map(snapshot))
            .collect()
    }
}

/// The datasets found so far, by name and by id. One that is named twice is read as it was at one moment.
#[derive(Default)]
struct Found(HashMap<String, PinnedSnapshot>);

impl Found {
    fn add(&mut self, held: &PinnedSnapshot) {
        for reference in held.name.clone().into_iter().chain([held.id.to_string()]) {
            self.0.entry(reference).or_insert_with(|| held.clone());
        }
    }
}

impl Jobs {
    /// Fills in the tables of connections, and returns the warnings of reading them.
    pub(super) async fn add_imports(
        &self,
        workspace: &str,
        inputs: &[StoredInput],
        held: &mut PinnedInputs,
        engine: EngineChoice,
        stop: &Stop,
    ) -> Result<Vec<Warning>> {
        let mut all_warnings = Vec::new();
        for (held, input) in held.0.iter_mut().zip(inputs) {
            if let InputSource::Connection(source) = &input.source {
                let import = self.check_import(workspace, source, &input.pointer).await?;
                let (table, warnings) = self.import(import, engine, stop).await?;
                *held = vec![Arc::new(table)];
                all_warnings.extend(warnings);
            }
        }
        Ok(all_warnings)
    }

    /// `given` are tables that go before stored ones. An empty table holds the place of `rows` and of a connection's.
    pub(super) async fn find_inputs(
        &self,
        workspace: &str,
        inputs: &[StoredInput],
        given: &[PinnedSnapshot],
    ) -> Result<PinnedInputs> {
        let mut found = Found::default();
        given.iter().for_each(|held| found.add(held));
        let mut stored_names = None;
        let mut stacked = 0;
        let mut all = Vec::new();
        for input in inputs {
            if let InputSource::Connection(source) = &input.source {
                self.check_import(workspace, source, &input.pointer).await?;
            }
            let InputSource::Datasets {
                references,
                is_union,
                if_match,
            } = &input.source
            else {
                all.push(vec![Arc::new(Pinned::new(
                    Snapshot::of_table(None, Table::default()),
                    Vec::new(),
                ))]);
                continue;
            };
            let mut datasets = Vec::new();
            for (position, reference) in references.iter().enumerate() {
                let pointer = match is_union {
                    true => format!("{}/union/{position}", input.pointer),
                    false => input.pointer.clone(),
                };
                let references = match *is_union && reference.contains('*') {
                    true => self.fitting_names(workspace, reference, given, &mut stored_names).await,
                    false => Ok(vec![reference.clone()]),
                };
                let references = references.map_err(|error| error.at(&pointer))?;
                stacked += if *is_union { references.len() } else { 0 };
                if stacked > limits::STACKED_DATASETS {
                    let detail = "A job's unions have at most 10,000 datasets. Append some to one dataset first.";
                    return Err(Code::TooLarge.because(detail).at(pointer));
                }
                for reference in references {
                    let held = self.find_dataset(workspace, &reference, &mut found).await;
                    let held = held.map_err(|error| error.at(&pointer))?;
                    let expected = Precondition::if_match(if_match.clone()).check(&reference, held.etag.as_deref());
                    expected.map_err(|error| error.at(format!("{pointer}/if_match")))?;
                    datasets.push(held);
                }
            }
            all.push(self.with_fitting_times(datasets).await?);
        }
        Ok(PinnedInputs(all))
    }

    async fn with_fitting_times(&self, datasets: Vec<PinnedSnapshot>) -> Result<Vec<PinnedSnapshot>> {
        if datasets.len() == 1 {
            return Ok(datasets);
        }
        let mut parts = Vec::from_iter(datasets.iter().map(|held| Snapshot::clone(held)));
        if engine::coarser_times(&parts).is_empty() {
            return Ok(datasets);
        }
        let engine = self.engine.clone();
        let fit = move |_: &Ingestion| engine.fit_union_times(&mut parts, &Stop::default()).map(|()| parts);
        let parts = self.datasets.import(Durability::Transient, fit).await?;
        let holds = self.files.store().holds();
        let hold = |part: Snapshot| {
            let hold = holds.hold(part.table.files());
            Arc::new(Pinned::new(part, vec![hold]))
        };
        Ok(parts.into_iter().map(hold).collect())
    }

    async fn find_dataset(&self, workspace: &str, reference: &str, found: &mut Found) -> Result<PinnedSnapshot> {
        if let Some(held) = found.0.get(reference) {
            return Ok(held.clone());
        }
        let held = Arc::new(
            self.datasets
                .snapshot(workspace, reference, Code::UnknownDataset)
                .await?,
        );
        found.add(&held);
        Ok(found.0[&held.id.to_string()].clone())
    }

    /// In order. A pattern that fits any given table stands for those alone.
    async fn fitting_names(
        &self,
        workspace: &str,
        pattern: &str,
        given: &[PinnedSnapshot],
        stored_names: &mut Option<Vec<String>>,
    ) -> Result<Vec<String>> {
        let fits = |name: &&String| fits_pattern(pattern, name);
        let mut names = Vec::from_iter(given.iter().flat_map(|held| &held.name).filter(fits).cloned());
        if names.is_empty() {
            if stored_names.is_none() {
                *stored_names = Some(self.catalog.all_dataset_names(workspace).await?);
            }
            names.extend(stored_names.iter().flatten().filter(fits).cloned());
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
