//! Binds what a job does with its joined rows: the fields from `group_by` to `limit`, in the order in which they apply.

use std::sync::Arc;

use super::aggregation::{self, GroupColumns};
use super::derived::{self, InputNumbers, Query};
use super::expression::Names;
use super::group::Groups;
use super::scope::Scope;
use super::select::{self, Output, Selectable};
use super::{invalid, window};
use crate::expression;
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::expr::{Expr, ExprKind, Named, SortExpr};
use crate::model::operator::Operator;
use crate::model::plan::{Relation, RowOrder};
use crate::model::spec::{JobSpec, OrderSpec};

/// The rows that pass `having`, and what is computed of them.
struct Selected {
    query: Query,
    /// Set where the groups are an input of their own.
    groups: Option<GroupColumns>,
}

fn exprs(columns: &[Named]) -> Vec<Expr> {
    columns.iter().map(|column| column.expr.clone()).collect()
}

fn identities(columns: &[Named], pointer: &str) -> Result<Vec<Expr>> {
    let identities = columns.iter().map(|column| column.expr.identity());
    identities.collect::<Result<_>>().map_err(|error| error.at(pointer))
}

fn has_window(expr: &Expr) -> bool {
    expr.calls(Operator::is_window)
}

/// With `are_tables_open`, any name is a column of the tables, and it only refers to those that the job needs.
pub fn bind(
    spec: &JobSpec,
    pointer: &str,
    rows: Arc<Relation>,
    scope: &Scope,
    numbers: &InputNumbers,
    are_tables_open: bool,
) -> Result<Query> {
    let at = |field: &str| format!("{pointer}/{field}");
    let groups = (spec.group_by.as_ref()).map(|items| Groups::bind(items, &at("group_by"), scope));
    let groups = groups.transpose()?;
    let keys = (groups.as_ref()).map(|groups| identities(groups.keys(), &at("group_by")));
    let keys = keys.transpose()?;
    let source = Selectable {
        scope,
        groups: groups.as_ref(),
    };
    let output = select::bind(spec, &at("select"), source).map_err(|error| error.at(at("select")))?;
    let having = output.predicate(spec.having.as_deref(), &at("having"))?;
    // The fields after `order_by` name only columns of the output, and open tables cannot tell which `*` stands for.
    if are_tables_open {
        for item in &spec.order_by {
            _ = output.position(direction(item).0);
        }
        return Ok(Query::new(rows, output.columns));
    }
    let computed = || output.columns.iter().map(|named| &named.expr).chain(&having);
    let aggregates = aggregation::aggregates(computed())?;
    let mut selected = if computed().any(has_window) || aggregation::needs_own_steps(&aggregates) {
        let keys = groups.as_ref().map(|groups| exprs(groups.keys()));
        let query = Query::new(rows, output.columns.clone());
        in_steps(query, keys, &aggregates, having, numbers)?
    } else {
        let rows = match keys {
            Some(keys) => Arc::new(Relation::Group { rows, keys }),
            None => rows,
        };
        Selected {
            query: Query::new(rows.filtered(having), output.columns.clone()),
            groups: None,
        }
    };

    let mut rows = selected.query.rows.clone();
    let columns = &selected.query.select;
    if spec.distinct {
        rows = Arc::new(Relation::Distinct {
            rows,
            keys: identities(columns, &at("distinct"))?,
            picks_by_order: false,
        });
    }
    let order = bind_order(spec, &at("order_by"), &output, &selected)?;
    if !order.is_empty() {
        rows = Arc::new(Relation::Sort { rows, order });
    }
    if !spec.distinct_on.is_empty() {
        let key = |(position, name): (usize, &String)| {
            (output.position(name).and_then(|column| columns[column].expr.identity()))
                .map_err(|error| error.at(at(&format!("distinct_on/{position}"))))
        };
        rows = Arc::new(Relation::Distinct {
            rows,
            keys: spec.distinct_on.iter().enumerate().map(key).collect::<Result<_>>()?,
            picks_by_order: true,
        });
    }
    selected.query.rows = derived::limited(rows, spec.limit, spec.offset.unwrap_or(0));
    selected.query.partition_by = bind_partitions(spec, output.columns.len(), |name| output.position(name))?;
    Ok(selected.query)
}

/// Makes columns of any groups, and then of the windows. The parts of `having` that read no window filter the groups
/// first, as in SQL.
fn in_steps(
    query: Query,
    keys: Option<Vec<Expr>>,
    aggregates: &[Expr],
    having: Option<Expr>,
    numbers: &InputNumbers,
) -> Result<Selected> {
    let (mut rows, mut outputs) = (query.rows.clone(), query.exprs());
    let mut conditions = Vec::from_iter(having.iter().flat_map(Expr::conjuncts));
    let mut groups = None;
    if let Some(keys) = keys {
        let (grouped, columns) = aggregation::group(numbers, rows, &keys, aggregates, RowOrder::AsRequired)?;
        let columns = GroupColumns::new(keys.iter().chain(aggregates), columns);
        for output in &mut outputs {
            *output = columns.rewrite(output)?;
        }
        for condition in &mut conditions {
            *condition = retyped(&columns.rewrite(condition)?)?;
        }
        let of_groups = Vec::from_iter(conditions.extract_if(.., |condition| !has_window(condition)));
        rows = filtered(grouped, &of_groups)?;
        groups = Some(columns);
    }
    rows = window::plan(
        numbers,
        rows,
        &mut Vec::from_iter(outputs.iter_mut().chain(&mut conditions)),
    )?;
    Ok(Selected {
        query: query.with_exprs(filtered(rows, &conditions)?, outputs),
        groups,
    })
}

/// For a rewritten part of `having`. An output that it names is an expression within it, whose type may have changed.
fn retyped(condition: &Expr) -> Result<Expr> {
    expression::replaced(condition, &|part| match &part.kind {
        ExprKind::Expression(output) if part != condition => expression::computed(part, &output.written).ok(),
        _ => None,
    })
}

fn filtered(rows: Arc<Relation>, conditions: &[Expr]) -> Result<Arc<Relation>> {
    let typed = |condition: &Expr| expression::condition(&retyped(condition)?, &condition.written());
    let conditions = conditions.iter().map(typed).collect::<Result<Vec<_>>>()?;
    Ok(rows.filtered(conditions.into_iter().reduce(|earlier, next| earlier.and(&next))))
}

/// The name, and whether it is descending.
fn direction(item: &OrderSpec) -> (&str, bool) {
    match item {
        OrderSpec::Name(name) => (name.as_str(), false),
        OrderSpec::Full(item) => (item.column.as_str(), item.desc),
    }
}

fn bind_order(spec: &JobSpec, pointer: &str, output: &Output, selected: &Selected) -> Result<Vec<SortExpr>> {
    let named = |name: &str| -> Result<Expr> {
        let unknown = match output.position(name) {
            Ok(column) => return Ok(selected.query.select[column].expr.clone()),
            Err(unknown) => unknown,
        };
        match (output.unselected(name).ok_or(unknown)?, &selected.groups) {
            _ if spec.distinct => Err(invalid(format!(
                "With distinct, order_by takes only what is selected. Select {} too, or use distinct_on.",
                quoted(name)
            ))),
            (key, Some(groups)) => groups.rewrite(&key),
            (column, None) => Ok(column),
        }
    };
    let mut order: Vec<SortExpr> = Vec::new();
    for (position, item) in spec.order_by.iter().enumerate() {
        let (name, is_descending) = direction(item);
        let expr = named(name).and_then(|expr| expr.order());
        let expr = expr.map_err(|error| error.at(format!("{pointer}/{position}")))?;
        // A repeat changes no order, and would only make the sort's keys longer.
        if order.iter().all(|earlier| earlier.expr != expr) {
            order.push(SortExpr::nulls_last(expr, is_descending));
        }
    }
    Ok(order)
}

/// `find` gives the position of a name among the result's `width` columns.
pub fn bind_partitions(spec: &JobSpec, width: usize, find: impl Fn(&str) -> Result<usize>) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for (position, name) in spec.output.partition_by.iter().enumerate() {
        let pointer = format!("/output/partition_by/{position}");
        let column = find(name).map_err(|error| error.at(&pointer))?;
        if columns.contains(&column) || columns.len() + 1 == width {
            return Err(
                invalid("partition_by names each column once, and leaves at least one for the files.").at(pointer),
            );
        }
        columns.push(column);
    }
    Ok(columns)
}
