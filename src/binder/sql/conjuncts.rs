//! Conditions that must all hold, and what each of them reads.

use std::sync::Arc;

use sqlparser::ast::BinaryOperator;

use crate::expression;
use crate::model::Result;
use crate::model::expr::Expr;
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

/// Nothing where there are none. Pairs are joined first, so the tree stays low however many there are.
pub fn all(conjuncts: &[Expr]) -> Option<Expr> {
    match conjuncts {
        [] | [_] => conjuncts.first().cloned(),
        _ => {
            let (earlier, later) = conjuncts.split_at(conjuncts.len() / 2);
            Some(all(earlier)?.and(&all(later)?))
        }
    }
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
/// two tables may be joined.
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
    conjuncts.push(conjunct);
    Ok(conjuncts)
}
