//! What the rules know of a plan as a whole.

use std::collections::HashSet;

use super::cardinality::Estimator;
use crate::model::Kind;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::Operator;
use crate::model::plan::{Plan, Relation};

pub struct Context<'a> {
    pub plan: &'a Plan,
    pub estimator: Estimator<'a>,
    /// The inputs whose row numbers are read.
    pub counted: HashSet<usize>,
    /// Whether any aggregate may depend on the order of its rows.
    pub aggregates_show_order: bool,
}

impl<'a> Context<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let mut cx = Self {
            plan,
            estimator: Estimator::new(&plan.inputs),
            counted: HashSet::new(),
            aggregates_show_order: false,
        };
        let of_relations = plan.root.all().into_iter().flat_map(Relation::exprs);
        let selected = plan.select.iter().map(|named| &named.expr);
        for node in of_relations.chain(selected).flat_map(Expr::nodes) {
            if let ExprKind::RowNumber { input } = node.kind {
                cx.counted.insert(input);
            }
            cx.aggregates_show_order |= shows_order(node);
        }
        cx
    }
}

/// Whether it is an aggregate that may depend on the order of its rows, if only for which of two spellings it has.
fn shows_order(expr: &Expr) -> bool {
    let ExprKind::Call(call) = &expr.kind else {
        return false;
    };
    let Operator::Aggregate { name, is_distinct, .. } = &call.operator else {
        return false;
    };
    match name.as_str() {
        "count" | "bool_and" | "every" | "bool_or" => false,
        "sum" | "avg" | "variance" | "var_samp" | "var_pop" | "stddev" | "stddev_samp" | "stddev_pop" => *is_distinct,
        "min" | "max" => !matches!(expr.ty.kind(), Kind::Integer | Kind::Date),
        _ => true,
    }
}
