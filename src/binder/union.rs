//! Stacks the datasets of an input as one table, whose doubts say where they came from.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::model::conventions::Convention;
use crate::model::dataset::{Snapshot, Table};
use crate::model::doubt::{Cause, Doubt, Origin};
use crate::model::stacking::ColumnIndex;
use crate::model::{Code, Column, NewColumns, Result, Type, Warning, limits, names};

fn name_of(dataset: &Snapshot) -> String {
    dataset.name.clone().unwrap_or_else(|| dataset.id.to_string())
}

/// Says of the doubts of a list's items that they came from this column. No read option changes a stored list.
fn place_items(list: &mut Type, column: &str, is_waived: bool) {
    let Some(items) = list.items.as_mut().map(Arc::make_mut) else {
        return;
    };
    for doubt in items.doubts.iter_mut().filter(|doubt| doubt.origin.is_none()) {
        doubt.origin = Some(Arc::new(Origin {
            dataset: None,
            column: column.into(),
            is_waived,
        }));
    }
    place_items(items, column, is_waived);
}

/// `datasets` are those of a union, or one. A job that `only_reports` is never refused for a doubt.
pub fn stack(
    datasets: &[Snapshot],
    new_columns: Option<NewColumns>,
    only_reports: bool,
    warnings: &mut Vec<Warning>,
) -> Result<Table> {
    let place = |column: &mut Column, dataset: Option<String>| {
        for doubt in column.ty.doubts.iter_mut().filter(|doubt| doubt.origin.is_none()) {
            doubt.origin = Some(Arc::new(Origin {
                dataset: dataset.clone(),
                column: column.name.clone(),
                is_waived: only_reports,
            }));
        }
    };
    let conventions = conventions(datasets);
    let part = |dataset: &Snapshot| {
        let mut table = dataset.table.clone();
        for column in &mut table.columns {
            if let Some(shown) = conventions.get(&names::loosely(&column.name)) {
                column.ty = column.ty.settled_by(Some(shown)).unwrap_or(column.ty.clone());
                column.ty.convention = Some(shown.clone());
            }
            place_items(&mut column.ty, &column.name, only_reports);
            if !column.ty.doubts.is_empty() {
                place(column, dataset.etag.as_ref().map(|_| name_of(dataset)));
            }
        }
        table
    };
    let mut table = part(&datasets[0]);
    let mut index = ColumnIndex::default();
    for dataset in &datasets[1..] {
        let stacked = match new_columns {
            Some(NewColumns::Fail) => table.append(part(dataset)),
            _ => table.stack(part(dataset), &mut index),
        };
        let stacked = stacked.and_then(|widened| check_width(&table).map(|()| widened));
        warnings.extend(stacked.map_err(|error| error.within(&dataset.table.label))?);
    }
    if new_columns.is_none() && datasets.len() > 1 {
        doubt_lacking_columns(&mut table, datasets);
    }
    table.columns.iter_mut().for_each(|column| place(column, None));
    Ok(table)
}

/// How all parts of a union together write each column.
fn conventions(datasets: &[Snapshot]) -> HashMap<String, Convention> {
    let mut all = HashMap::new();
    let columns = datasets.iter().flat_map(|dataset| &dataset.table.columns);
    for column in columns.filter(|column| datasets.len() > 1 && column.ty.convention.is_some()) {
        let name = names::loosely(&column.name);
        let shown = Convention::of_both(all.get(&name), column.ty.convention.as_ref());
        all.extend(shown.map(|shown| (name, shown)));
    }
    all
}

/// A column may have been renamed where a part lacks it, and has one that no part with the column has.
fn doubt_lacking_columns(table: &mut Table, datasets: &[Snapshot]) {
    let mut layouts: Vec<(&Snapshot, Vec<String>)> = Vec::new();
    let mut seen = HashSet::new();
    for dataset in datasets.iter().filter(|dataset| dataset.table.rows() > 0) {
        let names = Vec::from_iter(dataset.table.names().map(names::loosely));
        if seen.insert(names.clone()) {
            layouts.push((dataset, names));
        }
    }
    // By name, the positions of the layouts that have it, in order.
    let mut layouts_with = HashMap::<&str, Vec<usize>>::new();
    for (position, (_, names)) in layouts.iter().enumerate() {
        for name in names {
            layouts_with.entry(name.as_str()).or_default().push(position);
        }
    }
    let renaming = |having: &[usize]| {
        let has_column = |layout: &usize| having.binary_search(layout).is_ok();
        let is_stranger = |other: &String| !layouts_with[other.as_str()].iter().any(has_column);
        (0..layouts.len())
            .filter(|layout| !has_column(layout))
            .find_map(|layout| {
                let (part, names) = &layouts[layout];
                let other = &part.table.columns[names.iter().position(is_stranger)?];
                Some(Doubt::new(Cause::Lacking(name_of(part)), &other.name))
            })
    };
    // Columns that are in the same layouts have the same doubt.
    let mut doubts = HashMap::<&[usize], Option<Doubt>>::new();
    for column in &mut table.columns {
        if let Some(having) = layouts_with.get(names::loosely(&column.name).as_str()) {
            let doubt = doubts
                .entry(having.as_slice())
                .or_insert_with(|| renaming(having.as_slice()));
            column.ty.doubts.extend(doubt.clone());
        }
    }
}

fn check_width(table: &Table) -> Result<()> {
    if table.columns.len() > limits::COLUMNS {
        return Err(Code::TooLarge.because("The union would have more than 10,000 columns. Stack fewer datasets."));
    }
    Ok(())
}
