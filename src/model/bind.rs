//! Turns a job's body into a plan, checking all that can be checked without reading rows.

use std::collections::HashSet;
use std::sync::Arc;

use super::bind_join::bind_join;
use super::dataset::Snapshot;
use super::error::quoted;
use super::plan::{Checker, Input, Named, Plan, Source};
use super::scope::Scope;
use super::spec::{JobSpec, Naming, OrderSpec, SaveMode, SelectSpec};
use super::{Code, Error, Result, limits, names};

/// `datasets` holds the dataset of each of the job's inputs, in order.
pub fn bind(spec: &JobSpec, datasets: &[Snapshot], checker: &dyn Checker) -> Result<Plan> {
    spec.output.check()?;
    let inputs = bind_inputs(spec, datasets, checker)?;
    let mut scope = Scope::of(0, &inputs[0]);
    let (mut joins, mut warnings) = (Vec::new(), Vec::new());
    for (n, join) in spec.joins.iter().enumerate() {
        let right = Scope::of(n + 1, &inputs[n + 1]);
        let pointer = format!("/joins/{n}");
        joins.push(bind_join(join, &pointer, &mut scope, right, checker, &mut warnings).map_err(|e| e.at(&pointer))?);
    }
    let filter = scope.predicate(spec.filter.as_ref(), "/where".into(), checker)?;
    let select = bind_select(spec, &scope, checker).map_err(|e| e.at("/select"))?;
    let output_column = |name: &str, pointer: String| output_column(name, &select, &scope).map_err(|e| e.at(pointer));

    let mut order_by = Vec::new();
    for (n, order) in spec.order_by.iter().enumerate() {
        let (name, desc) = match order {
            OrderSpec::Name(name) => (name, false),
            OrderSpec::Full(order) => (&order.column, order.desc),
        };
        let position = output_column(name, format!("/order_by/{n}"))?;
        if order_by.iter().all(|(earlier, _)| *earlier != position) {
            order_by.push((position, desc));
        }
    }
    let mut partition_by = Vec::new();
    for (n, name) in spec.output.partition_by.iter().enumerate() {
        let pointer = format!("/output/partition_by/{n}");
        let position = output_column(name, pointer.clone())?;
        if partition_by.contains(&position) || partition_by.len() + 1 == select.len() {
            return Err(
                invalid("partition_by names each column once, and leaves at least one for the files.").at(pointer)
            );
        }
        partition_by.push(position);
    }
    if let Some(save) = spec.save() {
        names::check(&save.name, Code::InvalidJob).map_err(|e| e.at("/save_as"))?;
        if save.by.is_empty() == (save.mode == SaveMode::ReplaceMatching) {
            return Err(invalid("by goes with the mode replace_matching: give both or neither.").at("/save_as"));
        }
        for (n, name) in save.by.iter().enumerate() {
            let known = select.iter().map(|named| named.name.as_str());
            names::require(name, known, "the output").map_err(|e| e.at(format!("/save_as/by/{n}")))?;
        }
    }
    Ok(Plan {
        inputs,
        joins,
        filter,
        select,
        distinct: spec.distinct,
        order_by,
        limit: spec.limit,
        keep_order: spec.keep_order.unwrap_or(true),
        max_rows: spec.max_rows,
        report: spec.report,
        output: spec.output.clone(),
        partition_by,
        warnings,
    })
}

fn invalid(detail: impl Into<String>) -> Error {
    Code::InvalidJob.because(detail)
}

fn bind_inputs(spec: &JobSpec, datasets: &[Snapshot], checker: &dyn Checker) -> Result<Vec<Input>> {
    let mut inputs: Vec<Input> = Vec::new();
    for (position, ((input, pointer), dataset)) in spec.inputs().into_iter().zip(datasets).enumerate() {
        let alias = input.alias.or_else(|| dataset.name.clone()).unwrap_or_else(|| format!("t{}", position + 1));
        names::check(&alias, Code::InvalidJob).map_err(|e| e.at(format!("{pointer}/as")))?;
        if inputs.iter().any(|other| other.alias == alias) {
            return Err(
                invalid(format!("Two inputs are called {alias}. Give one of them an alias with \"as\".")).at(pointer)
            );
        }
        let mut bound = Input { alias, dataset_id: dataset.id, table: Arc::new(dataset.table.clone()), filter: None };
        bound.filter = Scope::of(position, &bound).predicate(input.filter.as_ref(), pointer + "/where", checker)?;
        inputs.push(bound);
    }
    Ok(inputs)
}

fn bind_select(spec: &JobSpec, scope: &Scope, checker: &dyn Checker) -> Result<Vec<Named>> {
    let everything = [SelectSpec::Name("*".into())];
    let (mut select, mut taken) = (Vec::new(), HashSet::new());
    for (n, item) in spec.select.as_deref().unwrap_or(&everything).iter().enumerate() {
        let pointer = format!("/select/{n}");
        for named in select_item(item, spec.naming, scope, &pointer, checker).map_err(|e| e.at(&pointer))? {
            if !taken.insert(named.name.clone()) {
                let detail = format!("Two output columns are called {}. Rename one with \"as\".", quoted(&named.name));
                return Err(invalid(detail).at(pointer));
            }
            select.push(named);
        }
        if select.len() > limits::COLUMNS {
            return Err(Code::TooLarge.because("The result would have more than 10,000 columns. Select fewer."));
        }
    }
    if select.is_empty() {
        return Err(invalid("select is empty. Name a column, or leave select out to get them all."));
    }
    Ok(select)
}

fn select_item(
    item: &SelectSpec,
    naming: Naming,
    scope: &Scope,
    pointer: &str,
    checker: &dyn Checker,
) -> Result<Vec<Named>> {
    let (column, expr, name) = match item {
        SelectSpec::Name(column) => (Some(column), None, None),
        SelectSpec::Full(item) => (item.column.as_ref(), item.expr.as_ref(), item.name.as_ref()),
    };
    let term = match (column, expr, name) {
        (_, _, Some(name)) if name.trim().is_empty() => {
            return Err(invalid("\"as\" is empty. Give the column a name."));
        }
        (Some(column), None, None) => return expand(column, naming, scope),
        (Some(column), None, Some(_)) => scope.resolve(column)?.term,
        (None, Some(sql), Some(_)) => scope.expression(sql, format!("{pointer}/expr"), checker)?,
        (None, Some(_), None) => return Err(invalid("A computed column needs a name. Add \"as\".")),
        _ => return Err(invalid("An item of select has either \"column\" or \"expr\".")),
    };
    Ok(vec![Named { name: name.cloned().unwrap_or_default(), term }])
}

/// The columns that `*`, `alias.*` or one reference stands for, under their final names.
fn expand(reference: &str, naming: Naming, scope: &Scope) -> Result<Vec<Named>> {
    let own = |input: &super::scope::Visible| (0..input.columns.len()).map(|c| input.named(c)).collect::<Vec<_>>();
    let mut columns = match reference.strip_suffix(".*").and_then(|alias| scope.input(alias, false)) {
        Some(input) => own(input),
        None if reference != "*" => vec![scope.resolve(reference)?],
        None if naming == Naming::Suffix => scope.columns.clone(),
        None => {
            let indicators = scope.columns.iter().filter(|c| matches!(c.term.source, Source::Indicator { .. }));
            scope.inputs.iter().flat_map(own).chain(indicators.cloned()).collect()
        }
    };
    if naming == Naming::Qualified {
        for named in &mut columns {
            named.name = qualified(&named.term.source, scope).unwrap_or(std::mem::take(&mut named.name));
        }
    }
    Ok(columns)
}

fn qualified(source: &Source, scope: &Scope) -> Option<String> {
    let visible = |position: usize| scope.inputs.iter().find(|input| input.position == position);
    match source {
        Source::Field { input, column } => visible(*input).map(|v| format!("{}::{}", v.alias, v.columns[*column].name)),
        Source::Row { input } => visible(*input).map(|v| format!("{}::_row", v.alias)),
        Source::Either(terms) => qualified(&terms[0].source, scope),
        Source::Indicator { .. } | Source::Expression(_) => None,
    }
}

/// An output column, by its own name or by a reference to what it shows.
fn output_column(name: &str, select: &[Named], scope: &Scope) -> Result<usize> {
    names::require(name, select.iter().map(|named| named.name.as_str()), "the output").or_else(|error| {
        let meant = scope.resolve(name).ok();
        meant.and_then(|meant| select.iter().position(|named| named.term == meant.term)).ok_or(error)
    })
}
