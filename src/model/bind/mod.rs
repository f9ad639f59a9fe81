//! Turns a job's body into a logical plan, checking all that can be checked without reading rows.

mod asof;
mod join;
mod key;
mod scope;
mod select;

use std::sync::Arc;

use self::scope::Scope;
use super::dataset::Snapshot;
use super::plan::{Input, JoinedRelations, Plan, Relation};
use super::side::Sides;
use super::spec::{InputSpec, JobSpec, OrderSpec, SaveMode};
use super::term::{Named, SortTerm, TypeChecker};
use super::{Code, Error, Result, names};

/// `datasets` holds the dataset of each of the job's inputs, in order.
pub fn bind(spec: &JobSpec, datasets: &[Snapshot], checker: &dyn TypeChecker) -> Result<Plan> {
    spec.output.check()?;
    let mut inputs = Vec::new();
    let mut bound_inputs = Vec::new();
    for ((input, pointer), dataset) in spec.inputs().into_iter().zip(datasets) {
        bound_inputs.push(bind_input(input, &pointer, dataset, &mut inputs, checker)?);
    }
    let mut bound_inputs = bound_inputs.into_iter();
    let (mut rows, mut scope) = bound_inputs
        .next()
        .ok_or_else(|| Error::internal("a job has no input"))?;

    let mut warnings = Vec::new();
    for (position, (join, (right_rows, right_scope))) in spec.joins.iter().zip(bound_inputs).enumerate() {
        let pointer = format!("/joins/{position}");
        let scopes = Sides {
            left: &scope,
            right: &right_scope,
        };
        let (join, joined_scope) =
            join::bind(join, &pointer, scopes, &mut warnings).map_err(|error| error.at(&pointer))?;
        let sides = Sides {
            left: rows,
            right: right_rows,
        };
        rows = Arc::new(Relation::Join(JoinedRelations {
            sides,
            join: Arc::new(join),
        }));
        scope = joined_scope;
    }
    rows = rows.filtered(scope.predicate(spec.filter.as_deref(), "/where")?);

    let select = select::bind(spec, &scope).map_err(|error| error.at("/select"))?;
    if spec.distinct {
        rows = Arc::new(Relation::Distinct {
            rows,
            keys: select.iter().map(|named| named.term.clone()).collect(),
        });
    }
    let order = bind_order(spec, &select, &scope)?;
    if !order.is_empty() {
        rows = Arc::new(Relation::Sort { rows, order });
    }
    if let Some(count) = spec.limit {
        rows = Arc::new(Relation::Limit { rows, count });
    }
    let partition_by = bind_partitions(spec, &select, &scope)?;
    check_saving(spec, &select)?;

    let mut plan = Plan {
        inputs,
        root: rows,
        select,
        partition_by,
        keep_order: spec.keep_order.unwrap_or(true),
        max_rows: spec.max_rows,
        report: spec.report,
        output: spec.output.clone(),
        warnings,
    };
    if let Some(folder) = plan.folder() {
        plan.root = Arc::new(Relation::Sort {
            rows: plan.root,
            order: vec![SortTerm::ascending(folder)],
        });
    }
    Ok(plan)
}

fn invalid(detail: impl Into<String>) -> Error {
    Code::InvalidJob.because(detail)
}

/// Adds an input to `inputs`, and returns its rows and their names.
fn bind_input<'a>(
    spec: InputSpec,
    pointer: &str,
    dataset: &Snapshot,
    inputs: &mut Vec<Input>,
    checker: &'a dyn TypeChecker,
) -> Result<(Arc<Relation>, Scope<'a>)> {
    let position = inputs.len();
    let alias = spec
        .alias
        .or_else(|| dataset.name.clone())
        .unwrap_or_else(|| format!("t{}", position + 1));
    names::check(&alias, Code::InvalidJob).map_err(|error| error.at(format!("{pointer}/as")))?;
    if inputs.iter().any(|other| other.alias == alias) {
        return Err(invalid(format!(
            "Two inputs are called {alias}. Give one of them an alias with \"as\"."
        ))
        .at(pointer));
    }
    let scope = Scope::of_input(
        position,
        &alias,
        Named::all_of(position, &dataset.table.columns),
        checker,
    );
    let predicate = scope.predicate(spec.filter.as_deref(), &format!("{pointer}/where"))?;
    inputs.push(Input {
        alias,
        dataset_id: dataset.id,
        table: Arc::new(dataset.table.clone()),
    });
    Ok((Arc::new(Relation::Scan(position)).filtered(predicate), scope))
}

fn bind_order(spec: &JobSpec, select: &[Named], scope: &Scope) -> Result<Vec<SortTerm>> {
    let mut order: Vec<SortTerm> = Vec::new();
    for (position, item) in spec.order_by.iter().enumerate() {
        let (name, is_descending) = match item {
            OrderSpec::Name(name) => (name, false),
            OrderSpec::Full(item) => (&item.column, item.desc),
        };
        let column =
            select::position(name, select, scope).map_err(|error| error.at(format!("/order_by/{position}")))?;
        let term = &select[column].term;
        // A repeat changes no order, and would only make the sort's keys longer.
        if order.iter().all(|earlier| earlier.term != *term) {
            order.push(SortTerm {
                term: term.clone(),
                is_descending,
            });
        }
    }
    Ok(order)
}

fn bind_partitions(spec: &JobSpec, select: &[Named], scope: &Scope) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for (position, name) in spec.output.partition_by.iter().enumerate() {
        let pointer = format!("/output/partition_by/{position}");
        let column = select::position(name, select, scope).map_err(|error| error.at(&pointer))?;
        if columns.contains(&column) || columns.len() + 1 == select.len() {
            return Err(
                invalid("partition_by names each column once, and leaves at least one for the files.").at(pointer),
            );
        }
        columns.push(column);
    }
    Ok(columns)
}

fn check_saving(spec: &JobSpec, select: &[Named]) -> Result<()> {
    let Some(save) = spec.save() else { return Ok(()) };
    names::check(&save.name, Code::InvalidJob).map_err(|error| error.at("/save_as"))?;
    if save.by.is_empty() == (save.mode == SaveMode::ReplaceMatching) {
        return Err(invalid("by goes with the mode replace_matching: give both or neither.").at("/save_as"));
    }
    for (position, name) in save.by.iter().enumerate() {
        let known = select.iter().map(|named| named.name.as_str());
        names::require(name, known, "the output").map_err(|error| error.at(format!("/save_as/by/{position}")))?;
    }
    Ok(())
}
