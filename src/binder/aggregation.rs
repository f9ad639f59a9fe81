//! Makes an input of groups, whose columns are their keys and their aggregates, so that joins and windows can stand
//! above them.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::derived::InputNumbers;
use super::ranking;
use crate::expression;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{Relation, RowOrder};

/// Each aggregate that these call, once, as an expression of its own.
pub fn aggregates<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Expr>> {
    let mut found = IndexSet::new();
    for expr in exprs {
        let ExprKind::Expression(whole) = &expr.kind else {
            continue;
        };
        for node in whole.body.nodes() {
            if node.call().is_some_and(|call| call.operator.is_aggregate()) {
                found.insert(expression::computed(node, &whole.written)?);
            }
        }
    }
    Ok(found.into_iter().collect())
}

/// Whether any of them needs steps below its group, which only [`group`] plans.
pub fn needs_own_steps(aggregates: &[Expr]) -> bool {
    (aggregates.iter()).any(|aggregate| aggregate.calls(Operator::is_ordered_set))
}

/// An aggregate's value over no rows, where that is not null.
pub fn over_no_rows(aggregate: &Expr) -> Result<Option<Expr>> {
    let Some(Operator::Aggregate { name, .. }) = aggregate.call().map(|call| &call.operator) else {
        return Ok(None);
    };
    let written = aggregate.written();
    match name.as_str() {
        "count" => expression::literal(Literal::Number("0".into()), &written).map(Some),
        "collect_list" | "collect_set" => expression::call(Operator::List, [], &written).map(Some),
        _ => Ok(None),
    }
}

/// The groups, and their columns: the keys, and then the aggregates.
///
/// Without keys it is a derived input right above a group. Over no rows its columns are then null, but for those that
/// [`over_no_rows`] gives.
pub fn group(
    numbers: &InputNumbers,
    rows: Arc<Relation>,
    keys: &[Expr],
    aggregates: &[Expr],
    order: RowOrder,
) -> Result<(Arc<Relation>, Vec<Expr>)> {
    let identities = keys.iter().map(Expr::identity).collect::<Result<Vec<_>>>()?;
    let (rows, aggregates) = ranking::ranked(numbers, rows, &identities, aggregates)?;
    let groups = Relation::Group { rows, keys: identities };
    Ok(numbers.derived(Arc::new(groups), [keys, &aggregates[..]].concat(), order))
}

/// The column of the groups that stands for each key and each aggregate.
pub struct GroupColumns(HashMap<Expr, Expr>);

impl GroupColumns {
    pub fn new<'a>(exprs: impl IntoIterator<Item = &'a Expr>, columns: Vec<Expr>) -> Self {
        Self(exprs.into_iter().map(|expr| expr.body().clone()).zip(columns).collect())
    }

    /// A constant within an expression is no key, even where a key is that constant.
    pub fn column_for(&self, part: &Expr) -> Option<Expr> {
        match part.kind {
            ExprKind::Literal(_) => None,
            _ => self.0.get(part.body()).cloned(),
        }
    }

    /// The same expression, of the groups' columns. Any other column that it reads stays.
    pub fn rewrite(&self, expr: &Expr) -> Result<Expr> {
        expression::replaced(expr, &|part| self.column_for(part))
    }
}
