//! Conditions that must all hold, and what each of them reads.

use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::BinaryOperator;

use crate::expression;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::Operator;
use crate::model::plan::Relation;

pub const AND: Operator = Operator::Binary(BinaryOperator::And);
pub const OR: Operator = Operator::Binary(BinaryOperator::Or);
pub const EQUALS: Operator = Operator::Binary(BinaryOperator::Eq);

pub fn reads_any(expr: &Expr, inputs: &[usize]) -> bool {
    expr.reads(&|input| inputs.contains(&input))
}

pub fn reads_only(expr: &Expr, inputs: &[usize]) -> bool {
    !expr.reads(&|input| !inputs.contains(&input))
}

/// Nothing where there are none.
pub fn all(conjuncts: &[Expr]) -> Option<Expr> {
    Expr::connected(conjuncts, Expr::and)
}

/// Each has a filter of its own where it may fail, so that the error says where it was written.
pub fn filtered(rows: Arc<Relation>, conjuncts: &[Expr]) -> Arc<Relation> {
    const FEW: usize = 16;
    if conjuncts.len() > FEW {
        return rows.filtered(all(conjuncts));
    }
    let runs = conjuncts.chunk_by(|_, next| !expression::may_fail(next));
    runs.fold(rows, |rows, run| rows.filtered(all(run)))
}

/// The operands of a chain of one operator, in order.
fn chain<'a>(expr: &'a Expr, operator: &Operator) -> Vec<&'a Expr> {
    let mut found = Vec::new();
    let mut pending = vec![expr.body()];
    while let Some(part) = pending.pop() {
        match part.call().filter(|call| call.operator == *operator) {
            Some(call) => pending.extend(call.operands.iter().rev()),
            None => found.push(part),
        }
    }
    found
}

/// The conjunct, after what all of its alternatives have in common: `(a AND b) OR (a AND c)` implies `a`, by which
/// two tables may be joined. Where nothing may fail, only `b OR c` is left of it.
pub fn with_common_parts(conjunct: Expr) -> Result<Vec<Expr>> {
    let alternatives = Vec::from_iter(chain(&conjunct, &OR).into_iter().map(|one| chain(one, &AND)));
    let mut conjuncts = Vec::new();
    if let [first, others @ ..] = &alternatives[..]
        && !others.is_empty()
    {
        let written = conjunct.written();
        for part in first
            .iter()
            .filter(|part| others.iter().all(|other| other.contains(part)))
        {
            let common = expression::condition(&expression::computed(part, &written)?, &written)?;
            conjuncts.extend((!expression::may_fail(&common)).then_some(common));
        }
    }
    let rest = without_parts(&conjunct, &alternatives, &conjuncts);
    conjuncts.push(rest.unwrap_or(conjunct));
    Ok(conjuncts)
}

/// Nothing where a part of `whole` may guard another or is computed before it, or where an alternative has only
/// `common` parts.
fn without_parts(whole: &Expr, alternatives: &[Vec<&Expr>], common: &[Expr]) -> Option<Expr> {
    // Text in quotes is read as true or false only beside another condition.
    let are_conditions = alternatives
        .iter()
        .flatten()
        .all(|part| part.ty.data == DataType::Boolean);
    let is_nested = |node: &Expr| matches!(node.kind, ExprKind::Expression(_));
    if common.is_empty() || !are_conditions || whole.body().nodes().any(is_nested) || expression::may_fail(whole) {
        return None;
    }
    let is_own = |part: &&Expr| common.iter().all(|shared| shared.body() != *part);
    let own = |parts: &Vec<&Expr>| all(&Vec::from_iter(parts.iter().copied().filter(is_own).cloned()));
    let rests = alternatives.iter().map(own).collect::<Option<Vec<_>>>()?;
    let any = Expr::connected(&rests, Expr::or)?;
    Some(Expr::computed(any.body().clone(), whole.ty.clone(), &whole.written()))
}
