//! `save_as`: what a result makes of the dataset that it is saved to.

use std::sync::Arc;

use crate::catalog::{Catalog, DatasetRow, DatasetWrite, Part, SegmentChange, Version};
use crate::datasets::{Datasets, Turn, name_taken};
use crate::engine::{Control, Engine};
use crate::files::Pinned;
use crate::model::dataset::{Dataset, Snapshot, Table};
use crate::model::error::quoted;
use crate::model::plan::Plan;
use crate::model::precondition::Precondition;
use crate::model::spec::{JobSpec, SaveAs, SaveMode};
use crate::model::{Code, Error, Result, Warning, WarningCode, names};
use crate::runtime::memory::Grant;
use crate::runtime::parallel::off_thread;

/// A result that is to be saved.
pub struct Saving {
    pub save: SaveAs,
    pub table: Table,
    /// What the job read.
    pub inputs: Vec<Snapshot>,
    pub grant: Grant,
    pub control: Arc<Control>,
}

impl Saving {
    /// A job that replaces what it read would undo every write that came between.
    fn check_inputs_unchanged(&self, current: Option<&Version>) -> Result<()> {
        let name = &self.save.name;
        let is_target = |input: &&Snapshot| {
            input.name.as_ref() == Some(name) || current.is_some_and(|version| version.id == input.id.to_string())
        };
        let mut etags_read = self
            .inputs
            .iter()
            .filter(is_target)
            .filter_map(|input| input.etag.as_ref());
        if etags_read.all(|etag| current.is_some_and(|version| version.etag == *etag)) {
            return Ok(());
        }
        Err(Code::PreconditionFailed.because(format!(
            "The dataset {name} was written after the job read it, and replacing it would undo that. Submit the job again."
        )))
    }
}

/// Refuses to replace rows that have values in a column that the new rows lack. `added` has the dataset's names.
fn check_no_values_lost(old: &Table, kept: &Table, added: &Table) -> Result<()> {
    match old.column_losing_values(kept, added) {
        None => Ok(()),
        Some(name) => Err(Code::SchemaMismatch.because(format!(
            "The result lacks the column {}, so the rows that it replaces would lose their values there. To keep \
             those, join the dataset and select the column. To drop them, select {}.",
            quoted(name),
            serde_json::json!({"expr": "NULL", "as": name})
        ))),
    }
}

fn repeated_keys(save: &SaveAs) -> Warning {
    WarningCode::RowsMultiplied.because(format!(
        "The dataset {} had one row for each value of {}, and now has several for some, since the result repeats \
         them. If that is a key, leave one row for each with group_by or distinct.",
        save.name,
        names::list(save.by.iter().map(String::as_str))
    ))
}

pub struct DatasetSink {
    pub catalog: Arc<Catalog>,
    pub datasets: Arc<Datasets>,
    pub engine: Arc<Engine>,
}

impl DatasetSink {
    /// The dataset that has the name now, if the result may be saved there.
    async fn save_target(&self, workspace: &str, save: &SaveAs) -> Result<Option<DatasetRow>> {
        let current = self.catalog.dataset(workspace, &save.name).await?;
        let etag = current.as_ref().map(|row| row.version.etag.as_str());
        Precondition::if_match(save.if_match.clone())
            .check(&save.name, etag)
            .map_err(|error| error.at("/save_as/if_match"))?;
        if save.mode == SaveMode::Create && current.is_some() {
            Err(name_taken(&save.name))
        } else {
            Ok(current)
        }
    }

    /// Refuses a job whose result could not be saved as things stand.
    pub async fn check(&self, workspace: &str, spec: &JobSpec, plan: Option<&Plan>) -> Result<()> {
        let Some(save) = spec.save() else { return Ok(()) };
        let check = async {
            names::check(&save.name, Code::InvalidJob)?;
            if let Some((row, plan)) = self.save_target(workspace, &save).await?.zip(plan)
                && save.mode != SaveMode::Replace
            {
                Table::without_rows(row.decode()?.columns)
                    .add(Table::without_rows(plan.columns()), save.new_columns)?;
            }
            Ok::<_, Error>(())
        };
        check.await.map_err(|error| error.at("/save_as"))
    }

    /// `warnings` gets those of this write, and none that the dataset had before.
    pub async fn prepare_write(
        &self,
        workspace: &str,
        saving: &Saving,
        warnings: &mut Vec<Warning>,
    ) -> Result<Pinned<DatasetWrite>> {
        let Saving { save, table, .. } = saving;
        let current = self.save_target(workspace, save).await?;
        let replaces = current.as_ref().map(|row| row.version.clone());
        if save.mode == SaveMode::Replace {
            saving.check_inputs_unchanged(replaces.as_ref())?;
        }
        let (Some(row), SaveMode::Append | SaveMode::ReplaceMatching) = (current, &save.mode) else {
            let segments = SegmentChange {
                rows: table.segments.clone(),
                ..SegmentChange::default()
            };
            let mut dataset = Dataset::new(Some(save.name.clone()), table);
            dataset.update_warnings(Vec::new());
            return Ok(Pinned::new(
                DatasetWrite {
                    dataset,
                    replaces,
                    segments,
                },
                Vec::new(),
            ));
        };
        // A review keeps the etag, so the write still names the version that it was worked out from.
        let before = match row.decode()? {
            before if before.is_reviewed => before,
            _ => self.datasets.get(workspace, &row.version.id).await?,
        };
        let (added, mut own) = self
            .datasets
            .fit_to(workspace, &before, table, save.new_columns)
            .await?;
        if save.mode == SaveMode::Append {
            let mut dataset = before.followed_by(&added);
            warnings.extend_from_slice(&own);
            dataset.update_warnings(own);
            let segments = SegmentChange {
                rows: added.segments,
                ..SegmentChange::default()
            };
            return Ok(Pinned::new(
                DatasetWrite {
                    dataset,
                    replaces,
                    segments,
                },
                Vec::new(),
            ));
        }
        let (kept, warning) = self.rows_to_keep(workspace, &row.version, saving, &added).await?;
        own.extend(warning);
        warnings.extend_from_slice(&own);
        Ok(kept.map(|kept| {
            let all = added.with_segments([kept.segments, added.segments.clone()].concat());
            let mut dataset = before.refilled(&all);
            dataset.update_warnings(own);
            DatasetWrite {
                dataset,
                replaces,
                segments: SegmentChange {
                    replaces_rows: true,
                    rows: all.segments,
                    ..SegmentChange::default()
                },
            }
        }))
    }

    /// The save is to be worked out and stored while this is held.
    pub async fn wait_for_turn(&self, workspace: &str, saving: &Saving) -> Result<Option<Turn>> {
        let turn = self.datasets.wait_for_turn(workspace, &saving.save.name);
        saving.control.stop().until_requested(turn).await
    }

    /// Follows the commit of a write, which may have left segments to compact.
    pub fn note_commit(&self) {
        self.datasets.note_append();
    }

    /// For `replace_matching`: the dataset's rows that the result does not replace. `added` is the result, fitted to
    /// the dataset.
    async fn rows_to_keep(
        &self,
        workspace: &str,
        version: &Version,
        saving: &Saving,
        added: &Table,
    ) -> Result<(Pinned<Table>, Option<Warning>)> {
        let Some(stored) = self.datasets.find_table(workspace, &version.id, Part::Rows).await? else {
            // The version is gone, so the write will not be stored.
            return Ok((Pinned::new(Table::default(), Vec::new()), None));
        };
        let ((_, old), mut pins) = stored.into_parts();
        let engine = self.engine.clone();
        let new = saving.table.clone();
        let by = saving.save.by.clone();
        let memory = saving.grant.bytes();
        let control = saving.control.clone();
        let all = old.clone();
        let kept = off_thread(move || engine.without_matching(&all, &new, &by, memory, &control)).await?;
        check_no_values_lost(&old, &kept.table, added)?;
        pins.extend(kept.holds);
        let warning = kept.loses_uniqueness.then(|| repeated_keys(&saving.save));
        Ok((Pinned::new(kept.table, pins), warning))
    }
}
