//! Whether a refresh may join only the rows that were appended to its first input, and what it then saves.
//!
//! The catalog knows whether all changes since the last run were appends. The watermark's digest tells whether they
//! all went to the end of the first input, and left the types as they were.

use serde_json::json;

use crate::access;
use crate::catalog::{Catalog, DatasetWrite, Ending, SegmentChange, StagedResult, Version};
use crate::engine::appendable_input;
use crate::model::dataset::{Dataset, Snapshot};
use crate::model::expr::Expr;
use crate::model::job::{Job, JobResult};
use crate::model::plan::{Input, InputKind, Plan, Relation};
use crate::model::spec::{EngineChoice, JobSpec, SaveMode};
use crate::model::view::Watermark;
use crate::model::{Column, Result};
use crate::runtime::parallel::off_thread;

/// Ids gain a digit now and then. That changes no value, unless it changes the type of an expression.
fn without_digits(column: &Column) -> Column {
    let mut column = column.clone();
    column.ty.digits = None;
    column
}

fn digest(plan: &Plan, first: usize) -> String {
    let describe = |(position, input): (usize, &Input)| {
        // `rows` are a part of the view.
        let members = input.members.iter().filter(|_| input.kind != InputKind::Rows);
        let mut members = Vec::from_iter(members.map(|member| (member.id, &member.name, member.rows)));
        if let Some((_, _, rows)) = members.last_mut().filter(|_| position == first) {
            *rows = 0;
        }
        json!([members, Vec::from_iter(input.table.columns.iter().map(without_digits))])
    };
    let inputs = Vec::from_iter(plan.inputs.iter().enumerate().map(describe));
    let selected = plan.select.iter().map(|named| &named.expr);
    let exprs = plan.root.all().into_iter().flat_map(Relation::exprs).chain(selected);
    let types = Vec::from_iter(exprs.flat_map(Expr::nodes).map(|node| node.ty.data.to_string()));
    access::digest(json!([env!("CARGO_PKG_VERSION"), inputs, types]).to_string().as_bytes())
}

/// The one that a run on these inputs leaves. Nothing where each run must be whole.
pub async fn watermark(spec: &JobSpec, inputs: Vec<Snapshot>) -> Result<Option<Watermark>> {
    let only_replaces = spec.save().is_some_and(|save| save.mode == SaveMode::Replace) && spec.send_to.is_none();
    if !only_replaces || spec.engine == EngineChoice::Cluster {
        return Ok(None);
    }
    let spec = spec.clone();
    off_thread(move || {
        let plan = crate::binder::bind(&spec, &inputs)?;
        let reads_connection = plan.inputs.iter().any(|input| input.kind == InputKind::File);
        let first = appendable_input(&plan).filter(|_| !reads_connection);
        Ok(first.map(|first| Watermark {
            digest: digest(&plan, first),
            rows: plan.inputs[first].table.rows(),
        }))
    })
    .await
}

/// The dataset as the last refresh left it.
pub struct Baseline {
    /// It was made of so many rows of the first input.
    pub old_rows: u64,
    target: Dataset,
    version: Version,
    /// That of the run that adds to it.
    watermark: Watermark,
}

impl Baseline {
    /// Nothing where the run that would leave `watermark` must be whole.
    pub async fn find(
        catalog: &Catalog,
        workspace: &str,
        job: &Job,
        spec: &JobSpec,
        watermark: &Watermark,
    ) -> Result<Option<Self>> {
        let Some(((old_rows, etag), save)) = catalog.watermark(job, &watermark.digest).await?.zip(spec.save()) else {
            return Ok(None);
        };
        let row = catalog.dataset(workspace, &save.name).await?;
        Ok(row.filter(|row| row.version.etag == etag).and_then(|row| {
            Some(Self {
                old_rows: old_rows as u64,
                target: row.decode().ok()?,
                version: row.version,
                watermark: watermark.clone(),
            })
        }))
    }

    /// The job and its ending, once the new rows have been run. Nothing where all rows together pass a limit, which a
    /// whole run then names.
    pub fn extend(self, staged: StagedResult, spec: &JobSpec, max_bytes: u64) -> Option<(Job, Ending)> {
        let mut added = staged.table?;
        added.segments.retain(|segment| segment.rows > 0);
        for (column, before) in added.columns.iter_mut().zip(&self.target.columns) {
            column.ty.empty &= before.ty.empty;
        }
        let mut dataset = self.target.followed_by(&added);
        dataset.update_warnings(Vec::new());
        if spec.max_rows.is_some_and(|most| dataset.rows > most) || dataset.bytes > max_bytes {
            return None;
        }
        let mut job = staged.job;
        job.result = job.result.map(|result| JobResult {
            rows: dataset.rows,
            dataset_id: Some(dataset.id),
            ..result
        });
        let saved = DatasetWrite {
            dataset,
            replaces: Some(self.version),
            segments: SegmentChange {
                rows: added.segments,
                ..SegmentChange::default()
            },
        };
        let ending = Ending {
            outputs: staged.outputs,
            report: None,
            saved: Some(saved),
            watermark: Some(self.watermark),
        };
        Some((job, ending))
    }
}
