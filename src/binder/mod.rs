//! Turns a job's body into a logical plan, checking all that can be checked without reading rows.

mod aggregation;
mod asof;
mod clauses;
mod derived;
mod expression;
mod fuzzy;
mod group;
mod input;
mod join;
mod key;
mod query;
mod ranking;
mod requirements;
mod scope;
mod select;
mod sql;
mod union;
mod unmatched;
mod window;

use std::sync::Arc;

use self::derived::Query;
use self::query::Binder;
pub use self::requirements::{filters, projection};
use crate::model::dataset::Snapshot;
use crate::model::doubt::Use;
use crate::model::expr::{Named, SortExpr};
use crate::model::output::Format;
use crate::model::plan::{Plan, Relation};
use crate::model::report::Unmatched;
use crate::model::spec::{JobSpec, SaveMode};
use crate::model::view::LackingFields;
use crate::model::{Code, Error, Result, names};

/// `datasets` holds the datasets of the job's [stored inputs](JobSpec::stored_inputs), in order.
pub fn bind(spec: &JobSpec, datasets: &[Snapshot]) -> Result<Plan> {
    spec.output.check()?;
    let only_reports = spec.output.format == Format::None && spec.save_as.is_none() && spec.send_to.is_none();
    let mut binder = Binder::new(datasets, only_reports);
    let Query {
        rows,
        mut select,
        partition_by,
    } = binder.job(spec)?;
    check_saving(spec, &select)?;
    let is_only_json = matches!(spec.output.format, Format::Json | Format::Jsonl) && spec.save_as.is_none();
    if is_only_json && spec.group_by.is_none() && spec.send_to.is_none() && partition_by.is_empty() {
        for column in &mut select {
            if let Some(sent) = input::as_sent(&column.expr, &binder.inputs) {
                column.expr = sent;
            }
        }
    }
    let mut plan = Plan {
        inputs: binder.inputs,
        root: rows,
        select,
        partition_by,
        keep_order: spec.keep_order.unwrap_or(true),
        max_rows: spec.max_rows,
        report: spec.report,
        output: spec.output.clone(),
        warnings: binder.warnings,
    };
    if let Some(folder) = plan.folder() {
        plan.root = Arc::new(Relation::Sort {
            rows: plan.root,
            order: vec![SortExpr::ascending(folder)],
        });
    }
    Ok(plan)
}

/// The plan for the rows of one side of a job's join that have no match. It is the same job's report that counts them.
pub fn bind_unmatched(spec: &JobSpec, datasets: &[Snapshot], Unmatched { join, side }: Unmatched) -> Result<Plan> {
    spec.output.check()?;
    if !spec.output.partition_by.is_empty() {
        return Err(invalid("Unmatched rows come as one file. Leave partition_by out."));
    }
    // These rows are a part of the report.
    let mut binder = Binder::new(datasets, true);
    let Query { rows, select, .. } = binder.written_join(spec, join)?.unmatched(side)?;
    Ok(Plan {
        inputs: binder.inputs,
        root: rows,
        select,
        partition_by: Vec::new(),
        keep_order: true,
        max_rows: None,
        report: false,
        output: spec.output.clone(),
        warnings: Vec::new(),
    })
}

/// Of a job that cannot be bound, those up to its fault.
pub fn lacking_fields(spec: &JobSpec, datasets: &[Snapshot]) -> LackingFields {
    let mut binder = Binder::new(datasets, false);
    _ = binder.job(spec);
    let found = binder.lacking_fields.into_iter();
    found
        .map(|(pointer, fields)| (pointer, fields.lock().clone()))
        .collect()
}

fn invalid(detail: impl Into<String>) -> Error {
    Code::InvalidJob.because(detail)
}

fn check_saving(spec: &JobSpec, select: &[Named]) -> Result<()> {
    let Some(save) = spec.save() else { return Ok(()) };
    names::check(&save.name, Code::InvalidJob).map_err(|error| error.at("/save_as"))?;
    if save.by.is_empty() == (save.mode == SaveMode::ReplaceMatching) {
        return Err(invalid("by goes with the mode replace_matching: give both or neither.").at("/save_as"));
    }
    for (position, name) in save.by.iter().enumerate() {
        let known = select.iter().map(|named| named.name.as_str());
        names::require(name, known, "the output")
            .and_then(|column| select[column].expr.ty.admit(Use::Key))
            .map_err(|error| error.at(format!("/save_as/by/{position}")))?;
    }
    Ok(())
}
