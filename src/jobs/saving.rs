//! `save_as`: what a result makes of the dataset that it is saved to.

use std::sync::Arc;

use super::Jobs;
use crate::catalog::{Catalog, Expect, Saving};
use crate::datasets::Held;
use crate::engine::Control;
use crate::model::Result;
use crate::model::dataset::{Dataset, Table};
use crate::model::plan::Plan;
use crate::model::spec::{SaveAs, SaveMode};
use crate::parallel::off_thread;
use crate::storage::Hold;

impl Jobs {
    /// Refuses a job whose result could not be saved as things stand.
    pub(super) async fn check_saving(&self, workspace: &str, save: &SaveAs, plan: &Plan) -> Result<()> {
        match (self.datasets.find(workspace, &save.name).await?, save.mode) {
            (None, _) | (_, SaveMode::Replace) => Ok(()),
            (Some(_), SaveMode::Create) => Err(Catalog::name_taken(&save.name)),
            (Some(mut held), _) => {
                held.dataset.table.append(Table { columns: plan.columns(), segments: Vec::new() }).map(drop)
            }
        }
    }

    /// The dataset to store, and what keeps its files until it is.
    pub(super) async fn saving(
        &self,
        workspace: &str,
        save: &SaveAs,
        result: &Table,
        control: &Arc<Control>,
    ) -> Result<(Saving, (Option<Held>, Vec<Hold>))> {
        let grows = matches!(save.mode, SaveMode::Append | SaveMode::ReplaceMatching);
        let Some(held) = self.datasets.find(workspace, &save.name).await?.filter(|_| grows) else {
            let expect = match save.mode {
                SaveMode::Create => Expect::Nothing,
                SaveMode::Replace => Expect::Anything,
                SaveMode::Append | SaveMode::ReplaceMatching => Expect::StillNothing,
            };
            return Ok((
                Saving { dataset: Dataset::new(Some(save.name.clone()), result.clone()), expect },
                (None, Vec::new()),
            ));
        };
        let (mut dataset, mut holds) = (held.dataset.clone(), Vec::new());
        if save.mode == SaveMode::ReplaceMatching {
            let (engine, old, new, by, control) =
                (self.datasets.engine.clone(), dataset.table, result.clone(), save.by.clone(), control.clone());
            (dataset.table, holds) = off_thread(move || engine.without_matching(&old, &new, &by, &control)).await?;
        }
        dataset.warnings = dataset.table.append(result.clone())?;
        Ok((Saving { dataset, expect: Expect::Revision(held.revision) }, (Some(held), holds)))
    }
}
