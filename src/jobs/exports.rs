//! A finished job's rows in another format, and its unmatched rows. Both come from what the job itself kept, so
//! later changes to its datasets make no difference.

use std::sync::Arc;

use super::inputs::PinnedInputs;
use super::submit::Prepared;
use super::{Jobs, Streamed};
use crate::files::Pinned;
use crate::model::dataset::Snapshot;
use crate::model::job::{Job, JobOutputs};
use crate::model::output::OutputSpec;
use crate::model::report::Unmatched;
use crate::model::spec::JobSpec;
use crate::model::{Code, Error, Result, names, request};
use crate::runtime::parallel::off_thread;

fn not_kept(wanted: &str) -> Error {
    Code::NoResult.because(format!(
        "The job did not keep its inputs, which {wanted}. Submit it again with \"keep_inputs\": true."
    ))
}

fn not_repeatable() -> Error {
    Code::NoResult.because("With keep_order false, a second run may give other rows. Submit the job again without it.")
}

impl Jobs {
    pub async fn export_result(self: &Arc<Self>, job: &Job, output: OutputSpec) -> Result<Streamed> {
        let products = self.all_outputs(job).await?;
        let rows = job.result.as_ref().map(|result| result.rows);
        let stem = job.id.to_string();
        if products.preview.as_ref().map(|preview| preview.rows()) == rows {
            let table = products.map(|products| Snapshot::of_table(None, products.preview.unwrap_or_default()));
            return self.export_table(table, stem, output).await;
        }
        if products.inputs.is_empty() {
            return Err(not_kept("another format of this result needs"));
        }
        let spec: JobSpec = request::typed(&job.spec)?;
        if spec.keep_order == Some(false) {
            return Err(not_repeatable());
        }
        self.run_again(products, JobSpec { output, ..spec }, None, stem).await
    }

    pub async fn export_unmatched(
        self: &Arc<Self>,
        job: &Job,
        which: Unmatched,
        output: OutputSpec,
    ) -> Result<Streamed> {
        let products = self.all_outputs(job).await?;
        if products.inputs.is_empty() {
            return Err(not_kept("hold the unmatched rows"));
        }
        let spec = request::typed(&job.spec)?;
        let stem = format!("{}-unmatched-{}", job.id, names::word(which.side));
        self.run_again(products, JobSpec { output, ..spec }, Some(which), stem)
            .await
    }

    async fn run_again(
        self: &Arc<Self>,
        products: Pinned<JobOutputs>,
        spec: JobSpec,
        unmatched: Option<Unmatched>,
        stem: String,
    ) -> Result<Streamed> {
        if !spec.has_ordered_inputs() {
            return Err(not_repeatable());
        }
        let spec = JobSpec {
            report: false,
            save_as: None,
            send_to: None,
            ..spec
        };
        let inputs = PinnedInputs::of_snapshots(self.files.store(), &products.inputs);
        let engine = self.engine.clone();
        let checked = off_thread(move || match unmatched {
            Some(unmatched) => engine.check_unmatched(&spec, &products.inputs, unmatched),
            None => engine.check(&spec, &products.inputs),
        });
        let prepared = Prepared {
            checked: checked.await?,
            _inputs: inputs,
        };
        self.stream(prepared, stem, u64::MAX).await
    }
}
