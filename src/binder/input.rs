//! Binds the inputs that read stored rows, and `unnest`.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::derived::Query;
use super::scope::{Lacking, check_new_name};
use super::{invalid, union};
use crate::model::dataset::{HIDDEN, Snapshot};
use crate::model::error::quoted;
use crate::model::expr::{Expr, ExprKind, Named};
use crate::model::plan::{Input, InputKind, Member, Relation, Unnest};
use crate::model::spec::{InputSpec, UnnestSpec};
use crate::model::{Column, Result, Type, Warning, names};

/// The rows of one input, and its columns.
#[derive(Clone)]
pub struct BoundInput {
    pub number: usize,
    pub rows: Arc<Relation>,
    pub columns: Vec<Named>,
    pub lacking: Option<Lacking>,
}

/// For a query whose rows are one derived input.
impl From<Query> for BoundInput {
    fn from(query: Query) -> Self {
        Self {
            number: query.rows.inputs()[0],
            rows: query.rows,
            columns: query.select,
            lacking: None,
        }
    }
}

/// `datasets` are those of a union, or one. `only_reports` is set for a job that makes no rows.
pub fn stored(
    spec: &InputSpec,
    alias: &str,
    pointer: &str,
    datasets: &[Snapshot],
    only_reports: bool,
    warnings: &mut Vec<Warning>,
) -> Result<Input> {
    let member = |dataset: &Snapshot| Member {
        id: dataset.id,
        name: dataset.name.clone().unwrap_or_else(|| dataset.id.to_string()),
        label: dataset.table.label.clone(),
        rows: dataset.table.rows(),
    };
    let mut table = union::stack(datasets, spec.new_columns, only_reports, warnings)
        .map_err(|error| error.at(format!("{pointer}/union")))?;
    if let Some(name) = &spec.source_column {
        check_new_name(
            name,
            table.names().any(|own| own == name),
            &format!("{pointer}/source_column"),
        )?;
        table.columns.push(Column {
            name: name.clone(),
            ty: Type::spelled(DataType::Utf8),
        });
    }
    Ok(Input {
        alias: alias.into(),
        table: Arc::new(table),
        members: datasets.iter().map(member).collect(),
        has_source_column: spec.source_column.is_some(),
        kind: match datasets {
            [only] if only.is_inline => InputKind::Rows,
            _ if datasets.iter().all(|dataset| dataset.etag.is_some()) => InputKind::Datasets,
            _ => InputKind::File,
        },
    })
}

/// An input's columns, and for `rows`, what stands for a field that all of them lack.
pub fn columns(number: usize, input: &Input) -> (Vec<Named>, Option<Lacking>) {
    let mut columns = Named::all_of(number, &input.table.columns);
    let null = columns
        .iter()
        .position(|column| column.name == HIDDEN)
        .filter(|_| input.kind == InputKind::Rows);
    let Some(null) = null else { return (columns, None) };
    let lacking = Lacking {
        null: columns[null].expr.clone(),
        has_rows: input.table.rows() > 0,
        references: None,
        fields: Arc::default(),
    };
    columns.truncate(null);
    (columns, Some(lacking))
}

/// In the place of a column of `rows`, the JSON that its values were sent as, where their cells do not show that.
pub fn as_sent(expr: &Expr, inputs: &[Input]) -> Option<Expr> {
    let ExprKind::Column { input, column } = expr.kind else {
        return None;
    };
    let columns = &inputs
        .get(input)
        .filter(|input| input.kind == InputKind::Rows)?
        .table
        .columns;
    let is_twin = |twin: &Column| twin.ty.is_json && twin.name.strip_prefix(HIDDEN) == Some(&columns[column].name);
    let twin = columns.iter().position(is_twin)?;
    Some(Expr::column(input, twin, &columns[twin].ty))
}

/// `input` is a new number, for the column of the elements.
pub fn unnest(
    spec: &UnnestSpec,
    pointer: &str,
    rows: Arc<Relation>,
    columns: &[Named],
    input: usize,
) -> Result<Unnest> {
    let known = columns.iter().map(|column| column.name.as_str());
    check_new_name(
        &spec.name,
        known.clone().any(|name| name == spec.name),
        &format!("{pointer}/as"),
    )?;
    let position =
        names::require(&spec.column, known, "the input").map_err(|error| error.at(format!("{pointer}/column")))?;
    let Named { name, expr: whole } = &columns[position];
    let refuse = |detail: String| Err(invalid(detail).at(format!("{pointer}/split")));
    let element = match (whole.ty.item_type(), spec.split.as_deref()) {
        (_, Some("")) => return refuse("split is empty. Give the text that stands between the elements.".into()),
        (Some(item), None) => item,
        (_, Some(_)) if whole.ty.kind().is_nested() => {
            return refuse(format!(
                "{} is no text, so it cannot be cut. Leave split out for a list.",
                quoted(name)
            ));
        }
        (_, Some(_)) => Type::native(DataType::Utf8),
        (_, None) if whole.ty.empty => Type::native(DataType::Null),
        (_, None) => {
            let kind = names::word(whole.ty.kind());
            return refuse(format!(
                "{} is {kind}, not a list. To cut a text, give split, such as \",\".",
                quoted(name)
            ));
        }
    };
    Ok(Unnest {
        rows,
        whole: whole.clone(),
        separator: spec.split.clone(),
        input,
        element: Expr::column(input, 0, &element),
    })
}
