//! `generate_series`, as the list of its values.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;

use super::exactly;
use crate::expression::call::Call;
use crate::expression::kernel::{Argument, RowResult};
use crate::expression::literal;
use crate::expression::tree::ExpressionNode;
use crate::expression::types::{Clock, SqlType, invalid};
use crate::expression::values::failure;
use crate::expression::values::interval::Interval;
use crate::model::doubt::Use;
use crate::model::{Code, Result, limits};

pub fn generate_series(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let values = arguments.into_iter().map(|argument| argument.valued(Use::Arithmetic));
    let mut arguments = values.collect::<Result<Vec<_>>>()?;
    arguments.resize(3, literal::number("1")?);
    let [first, last, step] = exactly(arguments);
    if first.ty.clock().is_some() || last.ty.clock().is_some() || matches!(step.ty, SqlType::Interval { .. }) {
        return of_timestamps(first, last, step);
    }
    let integer = |node: ExpressionNode| {
        if node.ty.is_untyped() || matches!(node.ty, SqlType::Integer { .. }) {
            return node.cast(&SqlType::BIGINT);
        }
        Err(invalid(format_args!(
            "It takes integers, dates or timestamps, not {}. Cast the value, as in x::bigint.",
            node.ty
        )))
    };
    let operands = vec![integer(first)?, integer(last)?, integer(step)?];
    let digits = operands[0].ty.digits().whole.max(operands[1].ty.digits().whole);
    let ty = SqlType::List(Box::new(SqlType::Integer { digits }));
    Ok(ExpressionNode::call(operands, ty, |call| {
        lists(
            call,
            |step: i64| step.cmp(&0),
            |value: i64, step: i64| Ok(value.checked_add(step)),
        )
    }))
}

/// As in PostgreSQL, dates give `timestamptz`, and each step is added to the value before it.
fn of_timestamps(first: ExpressionNode, last: ExpressionNode, step: ExpressionNode) -> Result<ExpressionNode> {
    if step.ty.is_number() {
        return Err(invalid(
            "Dates and timestamps need an interval as their step. Write INTERVAL '1 day'.",
        ));
    }
    let clock = |node: &ExpressionNode| match node.is_shifted_date() {
        true => Some(Clock::Timestamp),
        false => node.ty.clock(),
    };
    let item = SqlType::Moment {
        clock: match clock(&first).max(clock(&last)) {
            Some(Clock::Timestamp) => Clock::Timestamp,
            _ => Clock::Timestamptz,
        },
        has_nanos: first.ty.has_nanos() || last.ty.has_nanos(),
    };
    let operands = vec![first.cast(&item)?, last.cast(&item)?, step.cast(&SqlType::INTERVAL)?];
    Ok(ExpressionNode::call(operands, SqlType::List(Box::new(item)), |call| {
        lists(
            call,
            |step: Interval| step.total_nanos().cmp(&0),
            |value: i128, step: Interval| step.added_to(value).map(Some),
        )
    }))
}

/// `sign` compares a step with zero, and `next` gives nothing past the last value that the type has. A row with a null
/// has an empty list.
fn lists<'a, T, S>(
    call: &Call<'a>,
    sign: impl Fn(S) -> Ordering,
    next: impl Fn(T, S) -> Result<Option<T>>,
) -> Result<ArrayRef>
where
    T: Argument<'a> + RowResult + Ord + Copy,
    S: Argument<'a> + Copy,
{
    let (firsts, lasts) = (call.nullable_reader::<T>(0), call.nullable_reader::<T>(1));
    let steps = call.nullable_reader::<S>(2);
    let (mut items, mut lengths, mut total) = (T::builder(0), vec![0_usize; call.rows()], 0_usize);
    for (row, length) in lengths.iter_mut().enumerate() {
        let (Some(first), Some(last), Some(step)) = (firsts(row), lasts(row), steps(row)) else {
            continue;
        };
        let direction = sign(step);
        if direction.is_eq() {
            return Err(failure("the step is zero"));
        }
        let mut pending = Some(first);
        while let Some(value) = pending.filter(|value| T::cmp(value, &last) != direction) {
            if *length == limits::SERIES_VALUES {
                return Err(Code::TooLarge.because(
                    "generate_series gives at most 1,000,000 values. Take a longer step, or join two series.",
                ));
            }
            T::push(&mut items, Some(value));
            *length += 1;
            pending = next(value, step)?;
        }
        total += *length;
        call.grant.afford(total * size_of::<T>())?;
    }
    let items = T::finish(items);
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        items,
        None,
    )?))
}
