//! The aggregates that make a list or a text of a group's values. With `ORDER BY`, the values of each key are collected
//! beside them, and each group's are sorted at the end. A list is bounded, so that needs no spill.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, take};

use super::Partials;
use crate::expression::accumulator::Accumulator;
use crate::expression::call::Call;
use crate::expression::compare::{Comparator, comparator, composed};
use crate::expression::functions::list;
use crate::expression::group_states::Grouping;
use crate::expression::readings::chosen_cells;
use crate::expression::tree::{ExpressionNode, Operation};
use crate::expression::types::{SqlType, invalid};
use crate::model::Result;
use crate::model::doubt::Use;

/// Rows take no room for their separators until they are joined, so these must be short.
const SEPARATOR_BYTES: usize = 100;

/// Orders two positions in `values`.
fn key_order<'a>(values: &'a dyn Array, ty: &SqlType, options: SortOptions) -> Result<Comparator<'a>> {
    let ascending = comparator(ty, values, values)?;
    Ok(Box::new(move |one, other| {
        let is_reversed = match values.is_null(one) || values.is_null(other) {
            true => options.nulls_first,
            false => options.descending,
        };
        if is_reversed {
            ascending(other, one)
        } else {
            ascending(one, other)
        }
    }))
}

/// The lists of the first argument, in the order of those of the others, which are as long. Ties keep their order.
fn sorted_lists(call: &Call, keys: &[(SqlType, SortOptions)]) -> Result<ArrayRef> {
    let lists = call.arguments[0].as_list::<i32>();
    let mut orders = Vec::new();
    for (argument, (ty, options)) in call.arguments[1..].iter().zip(keys) {
        let own = argument.as_list::<i32>();
        orders.push((own.value_offsets(), key_order(own.values().as_ref(), ty, *options)?));
    }
    let (mut items, mut lengths) = (Vec::<u32>::new(), Vec::new());
    for row in 0..lists.len() {
        call.grant.check_stop()?;
        let length = if lists.is_valid(row) {
            lists.value_length(row) as u32
        } else {
            0
        };
        let start = items.len();
        call.grant.afford(2 * size_of::<u32>() * (start + length as usize))?;
        items.extend(0..length);
        items[start..].sort_by(|one, other| {
            let mut by_keys = orders.iter().map(|(offsets, order)| {
                let first = offsets[row] as usize;
                order(first + *one as usize, first + *other as usize)
            });
            by_keys.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        let first = lists.value_offsets()[row] as u32;
        items[start..].iter_mut().for_each(|item| *item += first);
        lengths.push(length as usize);
    }
    let (field, _, values, nulls) = lists.clone().into_parts();
    let (offsets, values) = (
        OffsetBuffer::from_lengths(lengths),
        take(&values, &UInt32Array::from(items), None)?,
    );
    Ok(Arc::new(ListArray::try_new(field, offsets, values, nulls)?))
}

/// For lists of texts as [`sorted_lists`] gives them, with no items but their own.
fn joined_lists(call: &Call, separator: &str) -> Result<ArrayRef> {
    let lists = call.arguments[0].as_list::<i32>();
    call.grant.afford(lists.values().len() * separator.len())?;
    let lengths = lists.offsets().lengths().zip(0_u32..);
    let of_rows = Vec::from_iter(lengths.flat_map(|(length, row)| std::iter::repeat_n(row, length)));
    let groups = Grouping::new(&of_rows, lists.len());
    Accumulator::JoinTexts(separator.to_owned()).reduce(lists.values(), groups)
}

impl Partials<'_> {
    pub(super) fn list(&mut self, item: ExpressionNode) -> Result<ExpressionNode> {
        let cells = chosen_cells(std::slice::from_ref(&item));
        let items = self.collected(item)?;
        if self.call.order.is_empty() {
            return Ok(items.with_item_cells(&cells));
        }
        let ty = items.ty.clone();
        let (mut states, mut keys) = (vec![items], Vec::new());
        for (key, options) in self.call.order.clone() {
            let key = composed(key.valued(Use::Order)?)?;
            keys.push((key.ty.clone(), options));
            states.push(self.collected(key)?);
        }
        Ok(ExpressionNode::call(states, ty, move |call| sorted_lists(call, &keys)).with_item_cells(&cells))
    }

    /// As in Hive, it is empty over no rows.
    pub(super) fn list_or_empty(&mut self) -> Result<ExpressionNode> {
        let items = self.list(self.operand.clone())?;
        let (ty, cells) = (items.ty.clone(), items.cells.clone());
        let empty = list::of_items(Vec::new())?.cast(&ty)?;
        Ok(ExpressionNode {
            cells,
            ..ExpressionNode::new(Operation::Coalesce, vec![items, empty], ty)
        })
    }

    pub(super) fn text(&mut self) -> Result<ExpressionNode> {
        let (text, separator) = (self.operand.clone().cast(&SqlType::Text)?, self.separator()?);
        if self.call.order.is_empty() {
            return self.partial(text, Accumulator::JoinTexts(separator));
        }
        Ok(ExpressionNode::call(
            vec![self.list(text)?],
            SqlType::Text,
            move |call| joined_lists(call, &separator),
        ))
    }

    fn collected(&mut self, item: ExpressionNode) -> Result<ExpressionNode> {
        self.partial(list::of_items(vec![item])?, Accumulator::Concatenate)
    }

    fn separator(&self) -> Result<String> {
        let separator = self.call.arguments[1].clone().cast(&SqlType::Text)?;
        match (&separator.operation, separator.value::<&str>().unwrap_or_default()) {
            (Operation::Constant(_), text) if text.len() <= SEPARATOR_BYTES => Ok(text.to_owned()),
            (Operation::Constant(_), _) => Err(invalid(
                "The separator of string_agg has at most 100 bytes. Add the rest to each value with ||.",
            )),
            _ => Err(invalid(
                "The separator of string_agg is a text in quotes, or a parameter.",
            )),
        }
    }
}
