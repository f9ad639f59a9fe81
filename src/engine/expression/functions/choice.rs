//! Functions that give one of their arguments.

use std::cmp::Ordering;

use arrow::array::AsArray;

use super::{Function, MANY, exactly, function};
use crate::engine::expression::cast::unify;
use crate::engine::expression::compare::{comparator, compare};
use crate::engine::expression::tree::{Comparison, ExpressionNode, Operation, gather};
use crate::engine::expression::types::SqlType;
use crate::model::Result;

pub const FUNCTIONS: &[Function] = &[
    function("coalesce", 1..=MANY, coalesce),
    function("nullif", 2..=2, nullif),
    function("greatest", 1..=MANY, |arguments| extreme(arguments, Ordering::Greater)),
    function("least", 1..=MANY, |arguments| extreme(arguments, Ordering::Less)),
];

fn coalesce(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let (operands, ty) = unify(arguments, "It", SqlType::either)?;
    Ok(ExpressionNode::new(Operation::Coalesce, operands, ty))
}

/// The result has the type in which PostgreSQL's `=` takes the first argument.
fn nullif(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let [value, other] = exactly(arguments);
    let is_equal = compare(value.clone(), Comparison::Equal, other)?;
    let value = match value.ty {
        SqlType::Integer { .. } | SqlType::Numeric(_) | SqlType::Literal | SqlType::Null => {
            is_equal.operands[0].clone()
        }
        _ => value,
    };
    let ty = value.ty.clone();
    Ok(ExpressionNode::call(vec![value, is_equal], ty, |call| {
        Ok(arrow::compute::nullif(&call.full(0)?, call.full(1)?.as_boolean())?)
    }))
}

/// Nulls are passed over. Of equal values the first is taken.
fn extreme(arguments: Vec<ExpressionNode>, wanted: Ordering) -> Result<ExpressionNode> {
    let (operands, ty) = unify(arguments, "It", SqlType::either)?;
    Ok(ExpressionNode::call(operands, ty.clone(), move |call| {
        let mut best = call.full(0)?;
        for position in 1..call.arguments.len() {
            let pair = [best, call.full(position)?];
            let order = comparator(&ty, &pair[1], &pair[0])?;
            let next_wins = |row| pair[1].is_valid(row) && (pair[0].is_null(row) || order(row, row) == wanted);
            let sources: Vec<_> = (0..call.rows()).map(|row| (usize::from(next_wins(row)), row)).collect();
            best = gather(&pair, &sources, call.allowance)?;
        }
        Ok(best)
    }))
}
