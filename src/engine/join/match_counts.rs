//! Lets an inner join count the pairs of a left row, and not form them, where nothing is read of the right side.
//!
//! Each right row has the count 1. Where the right side is built, the rows of a key become one, with their count.
//! So whatever the strategy, a left row is output at least once if it matches, and its counts add up to its pairs.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};

use crate::engine::exec::layout::{Layout, Slot};
use crate::formats::batch::{Batch, Vector};
use crate::model::join::{Join, JoinType};
use crate::model::side::Side;

const NAME: &str = "match count";

/// The slot to ask of the join. Nothing where the key alone does not tell its pairs.
pub fn slot(join: &Join) -> Option<Slot> {
    // It reads a part of the key only so that it belongs to the right side.
    let part = Slot::value(&join.key().parts.first()?.exprs.right);
    let is_of_right = part.reads(&|input| join.side_of(input) == Side::Right);
    let can_count = join.kind == JoinType::Inner && join.is_decided_by_keys() && !join.picks_one();
    (is_of_right && can_count).then(|| {
        Slot::hidden(NAME, DataType::Int64, vec![part], |_, rows| {
            Ok(Arc::new(Int64Array::from_value(1, rows)))
        })
    })
}

pub fn position(layout: &Layout) -> Option<usize> {
    let is_count = |slot: &Slot| matches!(slot, Slot::Hidden(hidden) if hidden.name() == NAME);
    layout.slots().position(is_count)
}

/// The same rows, where each that names a group has the size of that at `position`. No other row is ever found.
pub fn counted(rows: Batch, position: usize, group_of_row: &[u32]) -> Batch {
    let row_count = rows.rows();
    let mut vectors = rows.vectors().to_vec();
    drop(rows);
    let ones = vectors
        .remove(position)
        .array()
        .as_primitive::<Int64Type>()
        .values()
        .clone();
    // Where nothing else holds the counts, they are added up in place.
    let mut counts = Vec::<i64>::from(ones);
    counts.fill(0);
    for group in group_of_row {
        counts[*group as usize] += 1;
    }
    vectors.insert(position, Vector::Array(Arc::new(Int64Array::from(counts))));
    Batch::new(vectors, row_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_row_that_names_a_group_gets_its_size_without_a_copy() {
        let ones = Int64Array::from(vec![1_i64; 5]);
        let address = ones.values().as_ptr();
        let rows = counted(Batch::new(vec![Vector::Array(Arc::new(ones))], 5), 0, &[2, 1, 2, 3, 2]);
        let counts = rows.array(0).as_primitive::<Int64Type>().values();
        assert_eq!([counts[1], counts[2], counts[3]], [1, 3, 1]);
        assert_eq!(counts.as_ptr(), address);
    }
}
