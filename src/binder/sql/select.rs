//! Binds one `SELECT`, with its `ORDER BY`, in the order in which the clauses apply.

use std::sync::Arc;

use sqlparser::ast::{
    self, OrderByExpr, SelectItem, SelectItemQualifiedWildcardKind, Spanned, WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::conjuncts;
use super::context::Context;
use super::decorrelate;
use super::from::single_name;
use super::grouping::{Grouping, output_at};
use super::resolver::Names;
use super::scope::{self, check_width};
use super::statement::{invalid, start};
use super::syntax::{name_parts, without_parentheses};
use super::unnest::unnested;
use crate::binder::derived::Query;
use crate::binder::{aggregation, window};
use crate::model::error::quoted;
use crate::model::expr::{Expr, ExprKind, Named, SortExpr};
use crate::model::operator::Operator;
use crate::model::plan::{Relation, RowOrder};
use crate::model::{Code, Error, Result};

/// An expression, and where it was written.
#[derive(Clone)]
pub struct Located {
    pub expr: Expr,
    pub location: Location,
}

/// The expressions of the clauses that apply after the groups.
struct Clauses {
    outputs: Vec<Located>,
    having: Vec<Located>,
    qualify: Vec<Located>,
    order: Vec<Located>,
    distinct_on: Vec<Located>,
    /// The argument of the one `unnest` among the outputs.
    list: Option<Located>,
}

impl Clauses {
    /// Those that may have window functions.
    fn after_having(&mut self) -> impl Iterator<Item = &mut Located> {
        let lists = [
            &mut self.outputs,
            &mut self.qualify,
            &mut self.order,
            &mut self.distinct_on,
        ];
        lists.into_iter().flatten().chain(&mut self.list)
    }

    fn all(&mut self) -> Vec<&mut Located> {
        let lists = [
            &mut self.having,
            &mut self.outputs,
            &mut self.qualify,
            &mut self.order,
            &mut self.distinct_on,
        ];
        lists.into_iter().flatten().chain(&mut self.list).collect()
    }
}

fn exprs(located: &[Located]) -> Vec<Expr> {
    located.iter().map(|own| own.expr.clone()).collect()
}

fn identities(located: &[Located]) -> Result<Vec<Expr>> {
    located
        .iter()
        .map(|own| own.expr.identity().map_err(|error| error.in_sql(own.location)))
        .collect()
}

/// An item of `ORDER BY` or `DISTINCT ON`: a bare name or number is an output, before it is anything else.
pub fn output_or_expression(parsed: &ast::Expr, names: &Names) -> Result<Located> {
    let outputs = names.outputs.borrow().clone();
    let output = match without_parentheses(parsed) {
        ast::Expr::Identifier(name) => scope::find(name, &outputs, || {
            "Write its position, or its table's name before it.".into()
        })?,
        _ => output_at(parsed, &outputs, "ORDER BY")?.cloned(),
    };
    Ok(Located {
        expr: output.map_or_else(|| names.expression(parsed), |output| Ok(output.expr))?,
        location: start(parsed),
    })
}

/// `keys` are those of `items`. As in PostgreSQL, null is greater than all values.
pub fn sorted(rows: Arc<Relation>, items: &[OrderByExpr], keys: &[Located]) -> Result<Arc<Relation>> {
    let mut order: Vec<SortExpr> = Vec::new();
    for (item, key) in items.iter().zip(keys) {
        let expr = key.expr.order().map_err(|error| error.in_sql(key.location))?;
        let is_descending = item.options.asc == Some(false);
        if order.iter().all(|earlier| earlier.expr != expr) {
            order.push(SortExpr {
                expr,
                is_descending,
                nulls_first: item.options.nulls_first.unwrap_or(is_descending),
            });
        }
    }
    Ok(if order.is_empty() {
        rows
    } else {
        Arc::new(Relation::Sort { rows, order })
    })
}

fn check_clauses(select: &ast::Select) -> Result<()> {
    let has_hive_order =
        !(select.cluster_by.is_empty() && select.distribute_by.is_empty() && select.sort_by.is_empty());
    let detail = if select.into.is_some() {
        "SELECT has no INTO here. To store its rows, add save_as or send_to to the job."
    } else if select.top.is_some() {
        "For TOP, write LIMIT at the end."
    } else if has_hive_order {
        "There is no DISTRIBUTE BY, SORT BY or CLUSTER BY. Write ORDER BY, and for folders, give the output partition_by."
    } else if !select.connect_by.is_empty() {
        "There is no CONNECT BY. Write a join for each level."
    } else {
        return Ok(());
    };
    Err(invalid(detail, select.select_token.0.span.start))
}

/// The columns that one item of the list stands for.
fn outputs_of(item: &SelectItem, names: &Names) -> Result<(Vec<Named>, Location)> {
    let one = |name: String, parsed: &ast::Expr| {
        Ok((
            vec![Named {
                name,
                expr: names.expression(parsed)?,
            }],
            start(parsed),
        ))
    };
    let all = |columns: &[Named], options: &WildcardAdditionalOptions| {
        let location = options.wildcard_token.0.span.start;
        if columns.is_empty() {
            return Err(invalid("* stands for no column here. Add FROM.", location));
        }
        columns
            .iter()
            .for_each(|column| names.cx.statement.note_label(&column.expr, column.name.clone()));
        Ok((columns.to_vec(), location))
    };
    match item {
        SelectItem::UnnamedExpr(parsed) => {
            let column = name_parts(parsed).map(|parts| names.named_column(parts)).transpose()?;
            one(column.map(|column| column.name).unwrap_or_default(), parsed)
        }
        SelectItem::ExprWithAlias { expr, alias } => one(alias.value.clone(), expr),
        SelectItem::Wildcard(options) => all(&names.scope.columns, options),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            let name = single_name(name)?;
            all(
                &names
                    .scope
                    .table(name)
                    .ok_or_else(|| names.unknown_table(name))?
                    .input
                    .columns,
                options,
            )
        }
        other => Err(invalid(
            format!("{} is not supported. List the columns.", quoted(other.to_string())),
            other.span().start,
        )),
    }
}

impl Context<'_> {
    pub fn select(self, select: &ast::Select, order_by: &[OrderByExpr]) -> Result<Query> {
        check_clauses(select)?;
        let from = self.from(select)?;
        let mut names = Names::new(self, &from.scope);
        names.windows = &select.named_window;
        let mut rows = from.filtered(&names, select.selection.as_ref())?;
        let mut clauses = bind_clauses(select, order_by, &names)?;
        let grouping = Grouping::bind(&select.group_by, &names)?;
        if let Some(grouping) = &grouping {
            rows = unnested_for_keys(rows, grouping, &mut clauses, &names)?;
        }
        rows = grouped(rows, grouping, &mut clauses, &names)?;

        let having = exprs(&clauses.having);
        rows = conjuncts::filtered(names.with_subqueries(rows, &having)?, &having);
        let mut later = Vec::from_iter(clauses.after_having().map(|located| &mut located.expr));
        rows = names.with_subqueries(rows, later.iter().map(|expr| &**expr))?;
        rows = window::plan(self.numbers, rows, &mut later)?;
        rows = conjuncts::filtered(rows, &exprs(&clauses.qualify));
        if let Some(list) = clauses.list.take() {
            let element = names.unnests.borrow()[0].column.clone();
            rows = unnested(
                rows,
                &list.expr,
                &element,
                false,
                &self.statement.written_at("unnest", list.location),
            )?;
        }
        if matches!(select.distinct, Some(ast::Distinct::Distinct)) {
            rows = self.distinct(rows, &mut clauses)?;
        }
        rows = sorted(rows, order_by, &clauses.order)?;
        if !clauses.distinct_on.is_empty() {
            rows = Arc::new(Relation::Distinct {
                rows,
                keys: identities(&clauses.distinct_on)?,
                picks_by_order: true,
            });
        }
        Ok(Query::new(rows.clone(), names.outputs.take()).with_exprs(rows, exprs(&clauses.outputs)))
    }

    fn distinct(self, rows: Arc<Relation>, clauses: &mut Clauses) -> Result<Arc<Relation>> {
        let outputs = exprs(&clauses.outputs);
        let distinct = Arc::new(Relation::Group {
            rows,
            keys: identities(&clauses.outputs)?,
        });
        let (rows, columns) = self.numbers.derived(distinct, outputs.clone(), RowOrder::Any);
        let columns = aggregation::GroupColumns::new(&outputs, columns);
        for own in clauses.outputs.iter_mut().chain(&mut clauses.order) {
            own.expr = columns.column_for(&own.expr).ok_or_else(|| {
                invalid(
                    "With DISTINCT, ORDER BY takes only what is selected. Select this too.",
                    own.location,
                )
            })?;
        }
        Ok(rows)
    }
}

fn bind_clauses(select: &ast::Select, order_by: &[OrderByExpr], names: &Names) -> Result<Clauses> {
    let (mut named, mut outputs) = (Vec::new(), Vec::new());
    for item in &select.projection {
        let (columns, location) = outputs_of(item, names)?;
        outputs.extend(columns.iter().map(|column| Located {
            expr: column.expr.clone(),
            location,
        }));
        named.extend(columns);
        check_width(named.len()).map_err(|error| error.in_sql(location))?;
    }
    names.outputs.replace(named);
    let conditions = |condition: &Option<ast::Expr>| -> Result<Vec<Located>> {
        let conjuncts = condition
            .as_ref()
            .map_or(Ok(Vec::new()), |condition| names.conjuncts(condition))?;
        let located = |expr: Expr| Located {
            location: expr.written().location,
            expr,
        };
        Ok(conjuncts.into_iter().map(located).collect())
    };
    let distinct_on = match &select.distinct {
        Some(ast::Distinct::On(keys)) => &keys[..],
        _ => &[],
    };
    let mut clauses = Clauses {
        outputs,
        having: conditions(&select.having)?,
        qualify: conditions(&select.qualify)?,
        order: order_by
            .iter()
            .map(|item| output_or_expression(&item.expr, names))
            .collect::<Result<_>>()?,
        distinct_on: distinct_on
            .iter()
            .map(|key| output_or_expression(key, names))
            .collect::<Result<_>>()?,
        list: None,
    };
    if let Some(own) = clauses.having.iter().find(|own| own.expr.calls(Operator::is_window)) {
        return Err(invalid(
            "HAVING cannot have a window function. Put it in QUALIFY.",
            own.location,
        ));
    }
    clauses.list = unnested_list(&mut clauses, names)?;
    Ok(clauses)
}

fn misplaced_unnest(location: Location) -> Error {
    invalid(
        "A SELECT can have one unnest or generate_series, outside its aggregates and conditions. Put others in FROM.",
        location,
    )
}

/// As in PostgreSQL, the rows of an `unnest` that a key reads are made before the groups, and not after them.
fn unnested_for_keys(
    rows: Arc<Relation>,
    grouping: &Grouping,
    clauses: &mut Clauses,
    names: &Names,
) -> Result<Arc<Relation>> {
    let unnests = names.unnests.borrow();
    let Some(unnest) = unnests.iter().find(|unnest| grouping.reads(&unnest.column)) else {
        return Ok(rows);
    };
    let location = clauses.list.take().map_or(Location::empty(), |list| list.location);
    if unnests.len() > 1 {
        return Err(misplaced_unnest(location));
    }
    let (list, statement) = (&unnest.arguments[0], names.cx.statement);
    names
        .check_is_of_rows(list, "GROUP BY")
        .map_err(|error| error.in_sql(location))?;
    statement.note_label(&unnest.column, "unnest".into());
    let rows = names.with_subqueries(rows, [list])?;
    unnested(
        rows,
        list,
        &unnest.column,
        false,
        &statement.written_at("unnest", location),
    )
}

/// The argument of `unnest` among the outputs. Only they, the keys of groups and the order can read its elements.
fn unnested_list(clauses: &mut Clauses, names: &Names) -> Result<Option<Located>> {
    let unnests = names.unnests.borrow();
    let Some(first) = unnests.first() else { return Ok(None) };
    let reads_it = |expr: &Expr| expr.nodes().any(|part| *part == first.column);
    let is_within_call = |expr: &Expr| {
        let gathers = |part: &&Expr| {
            part.call()
                .is_some_and(|call| call.operator.is_aggregate() || call.operator.is_window())
        };
        expr.nodes().filter(gathers).any(reads_it)
    };
    let subqueries = names.subqueries.borrow();
    let of_subqueries = subqueries.iter().flat_map(|subquery| &subquery.on.conjuncts);
    let is_read_early = of_subqueries
        .chain(clauses.having.iter().chain(&clauses.qualify).map(|own| &own.expr))
        .any(reads_it)
        || clauses.all().iter().any(|own| is_within_call(&own.expr));
    let reader = clauses.all().into_iter().find(|own| reads_it(&own.expr));
    let location = reader.map_or(Location::empty(), |own| own.location);
    if unnests.len() > 1 || is_read_early {
        return Err(misplaced_unnest(location));
    }
    Ok(Some(Located {
        expr: first.arguments[0].clone(),
        location,
    }))
}

/// The groups, where the query has any. All later clauses and their subqueries then read the columns of those.
fn grouped(
    rows: Arc<Relation>,
    grouping: Option<Grouping>,
    clauses: &mut Clauses,
    names: &Names,
) -> Result<Arc<Relation>> {
    let (has_having, is_unnested) = (!clauses.having.is_empty(), clauses.list.is_none());
    let mut all = clauses.all();
    let subqueries = names.subqueries_of(all.iter().map(|own| &own.expr), &[]);
    let of_subqueries = subqueries.iter().flat_map(|subquery| &subquery.on.conjuncts);
    let aggregates = aggregation::aggregates(all.iter().map(|own| &own.expr).chain(of_subqueries))?;
    if grouping.is_none() && aggregates.is_empty() && !has_having && names.groupings.borrow().is_empty() {
        return Ok(rows);
    }
    for aggregate in &aggregates {
        let (operands, written) = (aggregate.body().children(), aggregate.written());
        names
            .check_is_own(aggregate)
            .map_err(|error| error.in_sql(written.location))?;
        operands
            .into_iter()
            .try_for_each(|operand| names.check_is_of_rows(operand, "An aggregate"))
            .map_err(|error| written.place(error))?;
    }
    let mut own_inputs = Vec::from_iter(names.scope.tables.iter().map(|table| table.input.number));
    if let Some(ExprKind::Column { input, .. }) = names.unnests.borrow().first().map(|unnest| &unnest.column.kind)
        && is_unnested
    {
        own_inputs.push(*input);
    }
    let (groups, columns) = grouping
        .unwrap_or_else(Grouping::whole)
        .groups(rows, &aggregates, names)?;
    let over_groups = names
        .subqueries
        .take()
        .into_iter()
        .map(|subquery| subquery.over_groups(&columns));
    names.subqueries.replace(over_groups.collect::<Result<_>>()?);
    for own in &mut all {
        own.expr = columns.rewrite(&own.expr)?;
        let mut ungrouped = decorrelate::columns([&own.expr], |input| own_inputs.contains(&input));
        for subquery in names.subqueries_of([&own.expr], &[]) {
            ungrouped.extend(subquery.outer_columns(&own_inputs));
        }
        if let Some(column) = ungrouped.first() {
            let detail = format!(
                "{} has several values in a group. Add it to GROUP BY, or use an aggregate such as min or max.",
                quoted(names.cx.statement.label(column))
            );
            return Err(Code::InvalidExpression.because(detail).in_sql(own.location));
        }
    }
    Ok(groups)
}
