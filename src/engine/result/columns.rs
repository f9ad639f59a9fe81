//! The slots that hold some output columns.

use crate::engine::exec::layout::Slot;
use crate::model::expr::{ExprKind, Named};

/// One slot for each column, except that neighbours which keep their spelling share one, so that they are copied
/// in one piece and never parsed.
pub fn output_slots(columns: &[Named]) -> Vec<Slot> {
    let as_cell = |named: &Named| named.expr.stored_cell();
    let share_a_slot = |named: &Named, next: &Named| match (as_cell(named), as_cell(next)) {
        // The rows of the first input come in order, and a gap between their cells would cost a copy. Those of a
        // later one are fetched at random, so each is best in one piece, even without its keys.
        (Some((0, column)), Some((0, next_column))) => column + 1 == next_column,
        (Some((input, column)), Some((next_input, next_column))) => input == next_input && column < next_column,
        _ => false,
    };
    let slot = |run: &[Named]| match (as_cell(&run[0]), &run[0].expr) {
        (Some((input, _)), _) => Slot::Cells {
            input,
            columns: run.iter().filter_map(as_cell).map(|(_, column)| column).collect(),
        },
        (None, expr) if expr.ty.spelled => Slot::text(expr),
        (None, expr) => Slot::value(expr),
    };
    columns.chunk_by(share_a_slot).map(slot).collect()
}

/// Whether each row is a part of one stored row, and so within the limit on a record.
pub fn are_of_one_record(columns: &[Named]) -> bool {
    let mut seen = std::collections::HashSet::new();
    columns
        .iter()
        .all(|named| matches!(named.expr.kind, ExprKind::Column { input: 0, column } if seen.insert(column)))
}
