//! Functions that give one of their arguments.

use std::cmp::Ordering;

use arrow::array::AsArray;

use super::{Function, MANY, exactly, function};
use crate::expression::cast::unify;
use crate::expression::compare::{comparator, compare};
use crate::expression::pieces::gather;
use crate::expression::readings;
use crate::expression::tree::{Comparison, ExpressionNode, Operation};
use crate::expression::types::SqlType;
use crate::model::doubt::{Cause, Doubt, Use};
use crate::model::{Result, meeting};

pub const FUNCTIONS: &[Function] = &[
    function("coalesce", 1..=MANY, coalesce),
    function("nullif", 2..=2, nullif),
    function("greatest", 1..=MANY, |arguments| extreme(arguments, Ordering::Greater)),
    function("least", 1..=MANY, |arguments| extreme(arguments, Ordering::Less)),
];

fn coalesce(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    for tested in &arguments[..arguments.len() - 1] {
        tested.admit(Use::NullTest)?;
    }
    let (operands, ty) = unify(arguments, "It", SqlType::either)?;
    let cells = readings::chosen_cells(&operands);
    Ok(ExpressionNode::new(Operation::Coalesce, operands, ty).with_cells(&cells))
}

/// The result has the type in which PostgreSQL's `=` takes the first argument.
fn nullif(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let [value, other] = exactly(arguments);
    let mut cells = readings::chosen_cells(std::slice::from_ref(&value));
    if other.ty == SqlType::Literal {
        let is_dropped = |doubt: &Doubt| doubt.cause == Cause::NullWord && other.value() == Some(doubt.cell.as_str());
        cells.doubts.retain(|doubt| !is_dropped(doubt));
    }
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
    })
    .with_cells(&cells))
}

/// Nulls are passed over. Of equal values the first is taken.
fn extreme(arguments: Vec<ExpressionNode>, wanted: Ordering) -> Result<ExpressionNode> {
    arguments.iter().try_for_each(|argument| argument.admit(Use::Order))?;
    // Text in quotes is read as the cells of a column are.
    let column = arguments.iter().find(|argument| argument.reads_as().is_some()).cloned();
    let read = |argument: ExpressionNode| match &column {
        Some(column) if argument.ty == SqlType::Literal => Ok(readings::meet(column.clone(), argument, true)?.1),
        _ => Result::Ok(argument),
    };
    let typed = Vec::from_iter(arguments.iter().filter(|argument| argument.ty != SqlType::Literal));
    for pair in typed.windows(2) {
        meeting::check_units(pair[0].reads_as(), pair[1].reads_as())?;
    }
    let values = arguments
        .into_iter()
        .map(|argument| read(argument).and_then(|read| read.valued(Use::Order)));
    let arguments = values.collect::<Result<_>>()?;
    let (operands, ty) = unify(arguments, "It", SqlType::either)?;
    Ok(ExpressionNode::call(operands, ty.clone(), move |call| {
        let mut best = call.full(0)?;
        for position in 1..call.arguments.len() {
            let pair = [best, call.full(position)?];
            let order = comparator(&ty, &pair[1], &pair[0])?;
            let next_wins = |row| pair[1].is_valid(row) && (pair[0].is_null(row) || order(row, row) == wanted);
            let sources: Vec<_> = (0..call.rows()).map(|row| (usize::from(next_wins(row)), row)).collect();
            best = gather(&pair, &sources, call.grant)?;
        }
        Ok(best)
    }))
}
