//! Lets an inner join count the pairs of a left row, and not form them, where nothing is read of the right side.
//!
//! Each right row has the count 1. Where the right side is built, the rows of a key become one, with their count.
//! So whatever the strategy, a left row is output at least once if it matches, and its counts add up to its pairs.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::DataType;

use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys::Groups;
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
pub fn counted(rows: Batch, position: usize, groups: &Groups) -> Batch {
    if groups.are_single_rows() {
        return rows;
    }
    let sizes = (0..rows.rows() as u32).map(|row| groups.range(row).len() as i64);
    let mut vectors = rows.vectors().to_vec();
    vectors[position] = Vector::Array(Arc::new(Int64Array::from_iter_values(sizes)));
    Batch::new(vectors, rows.rows())
}
