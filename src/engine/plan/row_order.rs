//! Plans the relations that put the rows of reordered joins back in their written order.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, Int64Array};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Int64Type};

use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::operators::Sort;
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::plan::Relation;

/// Those of an integer that is not negative.
const WORD_BITS: u32 = i64::BITS - 1;
/// A table of groups compares ranks as integers of 128 bits.
const RANK_WORDS: usize = 2;

/// The row numbers of some inputs side by side in one integer, each in so many bits.
fn packed(parts: Vec<(usize, u32)>) -> Slot {
    let arguments = Vec::from_iter(parts.iter().map(|(input, _)| Slot::Value(Expr::row_number(*input))));
    Slot::hidden("row numbers", DataType::Int64, arguments, move |numbers, rows| {
        let mut words = vec![0_i64; rows];
        for (numbers, (_, bits)) in numbers.iter().zip(&parts) {
            for (word, number) in words.iter_mut().zip(numbers.as_primitive::<Int64Type>().values()) {
                *word = (*word << *bits) | *number;
            }
        }
        Ok(Arc::new(Int64Array::from(words)))
    })
}

/// One integer where there is one word, since those sort quickest. Otherwise their big-endian bytes in turn.
fn key_of(mut words: Vec<Slot>) -> Slot {
    if words.len() == 1 {
        return words.remove(0);
    }
    Slot::hidden("row numbers", DataType::Binary, words, |words, rows| {
        let words = Vec::from_iter(words.iter().map(|word| word.as_primitive::<Int64Type>()));
        let width = words.len() * size_of::<i64>();
        let mut bytes = Vec::<u8>::with_capacity(rows * width);
        for row in 0..rows {
            for word in &words {
                bytes.extend_from_slice(&word.value(row).to_be_bytes());
            }
        }
        let offsets = OffsetBuffer::<i32>::from_repeated_length(width, rows);
        Ok(Arc::new(BinaryArray::try_new(offsets, Buffer::from_vec(bytes), None)?))
    })
}

impl Planner<'_> {
    /// The row numbers of these inputs, in as few integers as they fit.
    fn row_order_words(&self, inputs: &[usize]) -> Vec<Slot> {
        let mut words: Vec<Vec<(usize, u32)>> = Vec::new();
        for input in inputs {
            let stored = self.inputs.get(*input);
            let bits = stored.map_or(WORD_BITS, |stored| u64::BITS - stored.table.rows().leading_zeros());
            match words.last_mut() {
                Some(word) if word.iter().map(|(_, bits)| bits).sum::<u32>() + bits <= WORD_BITS => {
                    word.push((*input, bits));
                }
                _ => words.push(vec![(*input, bits)]),
            }
        }
        words.into_iter().map(packed).collect()
    }

    pub(super) fn restore_order(
        &mut self,
        rows: &Relation,
        inputs: &[usize],
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let key = key_of(self.row_order_words(inputs));
        let input = self.in_one_process(rows, &layout.with([key]), required)?;
        Ok(self.above(input, Operator::Sort(Sort::new(layout.width(), None)), layout))
    }

    /// For rows whose order is restored by a key that a group can hold: the rows before that, and the key.
    pub(super) fn ranked<'r>(&self, rows: &'r Relation) -> Option<(&'r Relation, Slot)> {
        let Relation::RestoreOrder { rows, inputs } = rows else {
            return None;
        };
        let words = self.row_order_words(inputs);
        (words.len() <= RANK_WORDS).then(|| (&**rows, key_of(words)))
    }

    /// Sorts by `rank`, and drops that. The node gives the rows of `restored`.
    pub(super) fn sorted_by_rank(&mut self, input: Node, rank: &Slot, restored: &Relation) -> Node {
        let sort = Sort::new(input.layout.position(rank), None);
        let layout = input.layout.slots().filter(|slot| *slot != rank).cloned().collect();
        let node = self.above(input, Operator::Sort(sort), layout);
        self.note_source(&node, restored);
        node
    }

    pub(super) fn with_row_numbers(
        &mut self,
        rows: &Relation,
        input: usize,
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let number = Slot::Value(Expr::row_number(input));
        if layout.find(&number).is_none() {
            return self.relation(rows, &layout, required);
        }
        let others: Layout = layout.slots().filter(|slot| **slot != number).cloned().collect();
        let node = self.in_one_process(rows, &others, required.in_order_if(true))?;
        Ok(self.above(node, Operator::RowNumbers, others.with([number])))
    }
}
