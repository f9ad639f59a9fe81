//! Ranks the rows of each group for its percentiles and modes. Windows do that, so a group may be of any size.

use std::collections::HashMap;
use std::sync::Arc;

use super::derived::InputNumbers;
use super::window;
use crate::expression;
use crate::model::expr::{Call, Expr, SortExpr, Written};
use crate::model::operator::Operator;
use crate::model::plan::Relation;
use crate::model::{Code, Result, limits};

/// Aggregates that have the same one share their windows.
#[derive(PartialEq, Eq, Hash)]
struct Ranking {
    /// It is null in the rows that do not count, and these come last.
    value: Expr,
    is_descending: bool,
    /// The most frequent value comes first, and the order of the values only breaks ties.
    is_by_frequency: bool,
}

impl Ranking {
    /// That of an ordered-set aggregate, and how many arguments that has. Nothing for any other call.
    fn of(call: &Call, written: &Written) -> Result<Option<(Self, usize)>> {
        let (name, order, has_filter) = match &call.operator {
            Operator::Aggregate {
                name,
                order,
                has_filter,
                ..
            } if call.operator.is_ordered_set() => (name, order, *has_filter),
            _ => return Ok(None),
        };
        let arguments = call.operands.len() - 1 - usize::from(has_filter);
        let value = match &call.operands[arguments..] {
            [value, filter] => expression::call(Operator::Case { has_subject: false }, [filter, value], written)?,
            unfiltered => expression::computed(&unfiltered[0], written)?,
        };
        let ranking = Self {
            value,
            is_descending: order[0].descending,
            is_by_frequency: name == "mode",
        };
        Ok(Some((ranking, arguments)))
    }

    /// The rows with two more columns: their rank, and the count of the values in their group. By frequency, that is
    /// of those that equal their own.
    fn plan(
        &self,
        numbers: &InputNumbers,
        rows: Arc<Relation>,
        keys: &[Expr],
        written: &Written,
    ) -> Result<(Arc<Relation>, [Expr; 2])> {
        let mut order = vec![SortExpr::nulls_last(self.value.order()?, self.is_descending)];
        let mut counted_by = keys.to_vec();
        if self.is_by_frequency {
            counted_by.push(self.value.identity()?);
        }
        let (rows, count) = window::count(numbers, rows, counted_by, &self.value, written)?;
        if self.is_by_frequency {
            order.insert(0, SortExpr::nulls_last(count.clone(), true));
        }
        let (rows, rank) = window::row_number(numbers, rows, keys.to_vec(), order);
        Ok((rows, [rank, count]))
    }
}

/// The rows with the ranks that these aggregates need within the groups of `keys`, and the aggregates that read those.
pub fn ranked(
    numbers: &InputNumbers,
    mut rows: Arc<Relation>,
    keys: &[Expr],
    aggregates: &[Expr],
) -> Result<(Arc<Relation>, Vec<Expr>)> {
    let mut planned = HashMap::<Ranking, [Expr; 2]>::new();
    let mut aggregates = aggregates.to_vec();
    for aggregate in &mut aggregates {
        let written = aggregate.written();
        let Some(call) = aggregate.call() else { continue };
        let Some((ranking, arguments)) = Ranking::of(call, &written)? else {
            continue;
        };
        let columns = match planned.get(&ranking).cloned() {
            Some(columns) => columns,
            None if planned.len() == limits::RANKINGS => {
                return Err(written.place(Code::TooLarge.because(
                    "A query has the percentiles and modes of at most 64 values. Compute some in another query.",
                )));
            }
            None => {
                let columns;
                (rows, columns) =
                    (ranking.plan(numbers, rows, keys, &written)).map_err(|error| written.place(error))?;
                planned.insert(ranking, columns.clone());
                columns
            }
        };
        let (before, after) = call.operands.split_at(arguments);
        *aggregate = expression::call(
            call.operator.clone(),
            before.iter().chain(&columns).chain(after),
            &written,
        )?;
    }
    Ok((rows, aggregates))
}
