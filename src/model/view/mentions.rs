//! The parameters that a job's text uses, told without binding it.

use std::collections::BTreeSet;

use crate::model::limits;
use crate::model::spec::{GroupSpec, JobSpec, JoinOrderSpec, JoinSpec, KeySide, KeySpec, SelectSpec};
use crate::model::sql::{self, dialect::Postgres};

/// Those of its SQL and of its expressions, but for its inputs' `where` and its queries.
pub fn in_job(job: &JobSpec) -> BTreeSet<String> {
    if let Some(sql) = &job.sql {
        return (sql.statement().map(|statement| statement.params.clone())).unwrap_or_default();
    }
    let mut expressions = Vec::from_iter(job.filter.iter().chain(&job.having).cloned());
    for group in job.group_by.iter().flatten() {
        if let GroupSpec::Full(group) = group {
            expressions.push(group.expr.clone());
        }
    }
    for column in job.select.iter().flatten() {
        if let SelectSpec::Full(column) = column {
            expressions.extend(column.expr.clone());
        }
    }
    expressions.extend(job.joins.iter().flat_map(join_expressions));
    expressions.iter().flat_map(|text| in_expression(text)).collect()
}

/// Text that cannot be read has none. The binder refuses it.
pub fn in_expression(text: &str) -> BTreeSet<String> {
    if !text.contains('$') {
        return BTreeSet::new();
    }
    let tokens = Postgres::new(limits::EXPRESSION_TERMS).tokens(text);
    sql::params(&tokens.unwrap_or_default())
}

fn join_expressions(join: &JoinSpec) -> Vec<String> {
    let mut expressions = Vec::new();
    let mut sides = Vec::new();
    for rule in join.otherwise.iter().cloned().chain([join.own_rule()]) {
        let fuzzy_keys = rule.fuzzy.iter().flat_map(|fuzzy| fuzzy.on.keys());
        for key in rule.keys().into_iter().chain(fuzzy_keys) {
            if let KeySpec::Full(pair) = key {
                sides.extend([pair.left, pair.right]);
            }
        }
        expressions.extend(rule.condition);
    }
    if let Some(asof) = &join.asof {
        sides.extend([asof.left.clone(), asof.right.clone()]);
    }
    for side in sides {
        if let KeySide::Full(computed) = side {
            expressions.push(computed.expr);
        }
    }
    for order in &join.order_by {
        if let JoinOrderSpec::Full(order) = order {
            expressions.extend(order.expr.clone());
        }
    }
    expressions
}
