//! Finds the datasets that a job reads, and holds them as they are at that moment.

use std::collections::HashMap;
use std::sync::Arc;

use super::Jobs;
use crate::files::Held;
use crate::model::dataset::Snapshot;
use crate::model::error::quoted;
use crate::model::inputs::{StoredInput, fits_pattern};
use crate::model::precondition::Precondition;
use crate::model::{Code, Result, limits};

type HeldSnapshot = Arc<Held<Snapshot>>;

/// For each stored input, its datasets.
pub struct HeldInputs(Vec<Vec<HeldSnapshot>>);

impl HeldInputs {
    pub fn snapshots(&self) -> Vec<Snapshot> {
        let snapshot = |(position, held): (usize, &HeldSnapshot)| Snapshot {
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
struct Found(HashMap<String, HeldSnapshot>);

impl Found {
    fn add(&mut self, held: &HeldSnapshot) {
        for reference in held.name.clone().into_iter().chain([held.id.to_string()]) {
            self.0.entry(reference).or_insert_with(|| held.clone());
        }
    }
}

impl Jobs {
    /// `given` are tables that go before stored ones.
    pub(super) async fn find_inputs(
        &self,
        workspace: &str,
        inputs: &[StoredInput],
        given: &[HeldSnapshot],
    ) -> Result<HeldInputs> {
        let mut found = Found::default();
        given.iter().for_each(|held| found.add(held));
        let mut stored_names = None;
        let mut stacked = 0;
        let mut all = Vec::new();
        for input in inputs {
            let mut datasets = Vec::new();
            for (position, reference) in input.references.iter().enumerate() {
                let pointer = match input.is_union {
                    true => format!("{}/union/{position}", input.pointer),
                    false => input.pointer.clone(),
                };
                let references = match input.is_pattern(reference) {
                    true => self.fitting_names(workspace, reference, given, &mut stored_names).await,
                    false => Ok(vec![reference.clone()]),
                };
                let references = references.map_err(|error| error.at(&pointer))?;
                stacked += if input.is_union { references.len() } else { 0 };
                if stacked > limits::STACKED_DATASETS {
                    let detail = "A job's unions have at most 10,000 datasets. Append some to one dataset first.";
                    return Err(Code::TooLarge.because(detail).at(pointer));
                }
                for reference in references {
                    let held = self.find_dataset(workspace, &reference, &mut found).await;
                    let held = held.map_err(|error| error.at(&pointer))?;
                    let expected =
                        Precondition::if_match(input.if_match.clone()).check(&reference, held.etag.as_deref());
                    expected.map_err(|error| error.at(format!("{pointer}/if_match")))?;
                    datasets.push(held);
                }
            }
            all.push(datasets);
        }
        Ok(HeldInputs(all))
    }

    async fn find_dataset(&self, workspace: &str, reference: &str, found: &mut Found) -> Result<HeldSnapshot> {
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
        given: &[HeldSnapshot],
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
