//! What an `OR` over several inputs says of each: `(a AND x) OR (b AND y)` implies `a OR b`, which can drop rows before
//! the join. The `OR` itself must still be tested after it.

use sqlparser::ast::BinaryOperator;

use super::conjuncts::{self, Conjunct};
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::operator::Operator;

const OR: Operator = Operator::Binary(BinaryOperator::Or);

/// One for each input that all alternatives of a movable conjunct test by itself.
pub fn of(conjunct: &Conjunct) -> Result<Vec<Conjunct>> {
    if conjunct.inputs.len() < 2 || conjunct.expr.call().is_none_or(|call| call.operator != OR) {
        return Ok(Vec::new());
    }
    let written = conjunct.expr.written();
    let mut alternatives = Vec::new();
    let mut pending = vec![conjunct.expr.body()];
    while let Some(part) = pending.pop() {
        match part.call().filter(|call| call.operator == OR) {
            Some(call) => pending.extend(call.operands.iter().rev()),
            None => {
                let alternative = Expr::computed(part.clone(), part.ty.clone(), &written);
                alternatives.push(conjuncts::split(&alternative)?);
            }
        }
    }
    let on_input = |input: &usize| {
        let mut tests = Vec::new();
        for alternative in &mut alternatives {
            tests.push(conjuncts::all(
                alternative.extract_if(.., |part| part.inputs == [*input]),
            )?);
        }
        Some(Conjunct {
            expr: Expr::connected(&tests, Expr::or)?,
            inputs: vec![*input],
            costly_input: None,
        })
    };
    Ok(conjunct.inputs.iter().filter_map(on_input).collect())
}
