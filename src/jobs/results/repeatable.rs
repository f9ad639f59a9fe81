//! Whether a second run of a plan gives the same rows, although SQL promises no order for its groups.

use std::collections::HashSet;

use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{JoinOrigin, Matching};
use crate::model::operator::{COLLECTING, Operator};
use crate::model::plan::{JoinedRelations, Plan, Relation, RowOrder};
use crate::model::spec::Multiple;

/// A sort does not settle it, since its keys may tie.
fn is_unordered(relation: &Relation) -> bool {
    match relation {
        Relation::Derived(derived) if derived.order == RowOrder::Any => {
            !matches!(&*derived.rows, Relation::Group { keys, .. } if keys.is_empty())
        }
        Relation::Join(JoinedRelations { sides, join })
            if join.origin == JoinOrigin::Implied || join.kind.only_filters() =>
        {
            is_unordered(&sides.left)
        }
        other => other.children().into_iter().any(is_unordered),
    }
}

fn collects_in_order(expr: &Expr) -> bool {
    expr.calls(|operator| matches!(operator, Operator::Aggregate { name, .. } if COLLECTING.contains(&name.as_str())))
}

/// Whether some of its rows, or of their values, are chosen by an order that may vary.
pub fn may_give_other_rows(plan: &Plan) -> bool {
    let relations = plan.root.all();
    let selected = || plan.select.iter().map(|named| &named.expr);
    let exprs = relations.iter().copied().flat_map(Relation::exprs).chain(selected());
    let numbered = exprs.flat_map(Expr::nodes).filter_map(|expr| match expr.kind {
        ExprKind::RowNumber { input } => Some(input),
        _ => None,
    });
    let numbered: HashSet<usize> = numbered.collect();
    let goes_by_order = |relation: &Relation| match relation {
        Relation::Limit { .. } | Relation::Offset { .. } | Relation::Window(_) => true,
        Relation::Distinct { picks_by_order, .. } => *picks_by_order,
        Relation::Derived(derived) => {
            numbered.contains(&derived.input) || derived.columns.iter().any(collects_in_order)
        }
        Relation::Join(JoinedRelations { join, .. }) => match &join.matching {
            Matching::Cross => false,
            // A subquery's first match only tells that there is one.
            Matching::Single { multiple, .. } => *multiple != Multiple::All && join.origin != JoinOrigin::Implied,
            Matching::Asof { .. } | Matching::Rules { .. } => true,
        },
        _ => false,
    };
    let varies = |relation: &Relation| goes_by_order(relation) && relation.children().into_iter().any(is_unordered);
    relations.iter().copied().any(varies) || selected().any(collects_in_order) && is_unordered(&plan.root)
}
