//! A dataset or a finished job's rows in any format, and a job's unmatched rows. Those of a job come from what it kept
//! itself, so later changes to its datasets make no difference.

use std::sync::Arc;

use super::outputs::Results;
use super::repeatable::may_give_other_rows;
use crate::datasets::Datasets;
use crate::engine::Engine;
use crate::files::Pinned;
use crate::jobs::inline::{Prepared, Streamed, Streamer};
use crate::jobs::sources::PinnedInputs;
use crate::model::dataset::Snapshot;
use crate::model::job::{Job, JobOutputs};
use crate::model::output::OutputSpec;
use crate::model::report::Unmatched;
use crate::model::spec::JobSpec;
use crate::model::{Code, Error, Result, names, request};
use crate::runtime::parallel::off_thread;
use crate::storage::Store;

fn not_kept(wanted: &str) -> Error {
    Code::NoResult.because(format!(
        "The job did not keep its inputs, which {wanted}. Submit it again with \"keep_inputs\": true."
    ))
}

fn not_repeatable() -> Error {
    Code::NoResult.because("With keep_order false, a second run may give other rows. Submit the job again without it.")
}

/// SQL may read no table, and then there is nothing to keep.
fn has_kept_inputs(job: &Job, outputs: &JobOutputs) -> bool {
    !outputs.inputs.is_empty() || job.result.as_ref().is_some_and(|result| result.inputs_kept)
}

pub struct Exports {
    pub results: Arc<Results>,
    pub datasets: Arc<Datasets>,
    pub streamer: Arc<Streamer>,
    pub store: Arc<Store>,
    pub engine: Arc<Engine>,
}

impl Exports {
    /// A dataset as a file, and its etag.
    pub async fn dataset(
        &self,
        workspace: &str,
        reference: &str,
        output: OutputSpec,
    ) -> Result<(Streamed, Option<String>)> {
        let dataset = self.datasets.snapshot(workspace, reference, Code::NotFound).await?;
        let stem = dataset.name.clone().unwrap_or_else(|| dataset.id.to_string());
        let etag = dataset.etag.clone();
        Ok((self.export_table(dataset, stem, output).await?, etag))
    }

    async fn export_table(&self, table: Pinned<Snapshot>, stem: String, output: OutputSpec) -> Result<Streamed> {
        const ALIAS: &str = "dataset";
        let snapshots = [Snapshot {
            name: Some(ALIAS.into()),
            ..Snapshot::clone(&table)
        }];
        let spec = JobSpec {
            output,
            ..JobSpec::reading(ALIAS)
        };
        let inputs = PinnedInputs::of_snapshots(&self.store, &snapshots);
        let engine = self.engine.clone();
        let prepared = Prepared {
            checked: off_thread(move || engine.check(&spec, &snapshots)).await?,
            _inputs: inputs,
        };
        self.streamer.stream(prepared, stem, u64::MAX).await
    }

    pub async fn result(&self, job: &Job, output: OutputSpec) -> Result<Streamed> {
        let outputs = self.results.all_outputs(job).await?;
        let rows = job.result.as_ref().map(|result| result.rows);
        let stem = job.id.to_string();
        if outputs.preview.as_ref().map(|preview| preview.rows()) == rows {
            let table = outputs.map(|outputs| Snapshot::of_table(None, outputs.preview.unwrap_or_default()));
            return self.export_table(table, stem, output).await;
        }
        if !has_kept_inputs(job, &outputs) {
            return Err(not_kept("another format of this result needs"));
        }
        let spec: JobSpec = request::typed(&job.spec)?;
        if spec.keep_order == Some(false) {
            return Err(not_repeatable());
        }
        self.run_again(outputs, JobSpec { output, ..spec }, None, stem).await
    }

    pub async fn unmatched(&self, job: &Job, which: Unmatched, output: OutputSpec) -> Result<Streamed> {
        let outputs = self.results.all_outputs(job).await?;
        if !has_kept_inputs(job, &outputs) {
            return Err(not_kept("hold the unmatched rows"));
        }
        let spec = request::typed(&job.spec)?;
        let stem = format!("{}-unmatched-{}", job.id, names::word(which.side));
        self.run_again(outputs, JobSpec { output, ..spec }, Some(which), stem)
            .await
    }

    async fn run_again(
        &self,
        outputs: Pinned<JobOutputs>,
        spec: JobSpec,
        unmatched: Option<Unmatched>,
        stem: String,
    ) -> Result<Streamed> {
        let spec = JobSpec {
            report: false,
            save_as: None,
            send_to: None,
            ..spec
        };
        let inputs = PinnedInputs::of_snapshots(&self.store, &outputs.inputs);
        let engine = self.engine.clone();
        let checked = off_thread(move || {
            if !spec.has_ordered_inputs() {
                return Err(not_repeatable());
            }
            let checked = match unmatched {
                Some(unmatched) => engine.check_unmatched(&spec, &outputs.inputs, unmatched)?,
                None => engine.check(&spec, &outputs.inputs)?,
            };
            if may_give_other_rows(&checked.plan) {
                return Err(Code::NoResult.because(
                    "The job goes by the order of groups, DISTINCT or a set operation, which SQL does not promise, \
                     so a second run may give other rows. Store those rows first, with save_as, and read that dataset.",
                ));
            }
            Ok(checked)
        });
        let prepared = Prepared {
            checked: checked.await?,
            _inputs: inputs,
        };
        self.streamer.stream(prepared, stem, u64::MAX).await
    }
}
