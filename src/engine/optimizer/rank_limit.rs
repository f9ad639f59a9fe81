//! Tells a window which of its rows a filter on a rank will drop, so that it need not sort those. The filter stays.

use std::sync::Arc;

use sqlparser::ast::BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};

use super::context::Context;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{Relation, WindowExpr};
use crate::model::window::{RankLimit, Ranking, WindowFunction};

/// A row that is among the best so far is put into a sorted list of so many at most.
const MOST_ROWS: usize = 10_000;

pub fn apply(relation: &Relation, cx: &Context) -> Result<Option<Arc<Relation>>> {
    let Relation::Filter { rows, predicate } = relation else {
        return Ok(None);
    };
    let conjuncts = predicate.conjuncts();
    let mut bounds = conjuncts.iter().filter_map(upper_bound);
    let rows = bounds.find_map(|(column, count)| limited(rows, column, count, cx));
    Ok(rows.map(|rows| rows.filtered(Some(predicate.clone()))))
}

/// An operand of a condition, and the greatest integer that it can be where the condition holds.
fn upper_bound(condition: &Expr) -> Option<(&Expr, usize)> {
    let call = condition.call()?;
    let (operand, bound, is_strict) = match (&call.operator, &call.operands[..]) {
        (Operator::Binary(LtEq | Eq), [operand, bound])
        | (Operator::Binary(GtEq), [bound, operand])
        | (Operator::Between, [operand, _, bound]) => (operand, bound, false),
        (Operator::Binary(Lt), [operand, bound]) | (Operator::Binary(Gt), [bound, operand]) => (operand, bound, true),
        _ => return None,
    };
    let ExprKind::Literal(Literal::Number(digits)) = &bound.kind else {
        return None;
    };
    let count = digits.parse::<usize>().ok()?.checked_sub(usize::from(is_strict))?;
    (1..=MOST_ROWS).contains(&count).then_some((operand, count))
}

/// Nothing unless it is a ranking that stays the same without the later rows.
fn ranking(expr: &WindowExpr) -> Option<Ranking> {
    match expr.function {
        WindowFunction::Ranking(ranking) if ranking.ignores_later_rows() => Some(ranking),
        _ => None,
    }
}

/// The rows, where `column` is a rank and nothing above its window can tell that rows past `count` are missing.
fn limited(rows: &Relation, column: &Expr, count: usize, cx: &Context) -> Option<Arc<Relation>> {
    let ExprKind::Column {
        input,
        column: position,
    } = column.kind
    else {
        return None;
    };
    let mut relation = rows.clone();
    match &mut relation {
        Relation::Window(window) if window.input == input => {
            let rankings: Vec<_> = window.functions.iter().map(ranking).collect::<Option<_>>()?;
            window.limit = Some(RankLimit {
                ranking: rankings[position],
                count,
            });
        }
        Relation::Derived(derived) if derived.input == input => {
            derived.rows = limited(&derived.rows, &derived.columns[position], count, cx)?;
            if cx.counted.contains(&input) {
                return None;
            }
        }
        Relation::Filter { rows, .. } | Relation::Sort { rows, .. } => *rows = limited(rows, column, count, cx)?,
        _ => return None,
    }
    Some(Arc::new(relation))
}
