//! Plans the rows of a group that only counts the pairs of a join, so that those are never formed.
//!
//! It is no rule of the optimizer, since only the physical plan knows which aggregates a group has.

use arrow::datatypes::DataType;

use super::node::Node;
use super::planner::{Planner, RequiredProperties};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::join::match_count_slot;
use crate::model::Result;
use crate::model::plan::{InputKind, Relation};
use crate::model::side::Side;

impl Planner<'_> {
    /// Rows with these slots, of which one may stand for several that are equal. The states of `count(*)`, at the
    /// positions `counts`, then say for how many. Nothing where `rows` cannot be made so.
    pub(super) fn counted_join(
        &mut self,
        rows: &Relation,
        slots: &[Slot],
        counts: &[usize],
        required: RequiredProperties,
    ) -> Result<Option<Node>> {
        let Relation::Join(joined) = rows else {
            return Ok(None);
        };
        let reads_right = |slot: &Slot| slot.reads(&|input| joined.join.side_of(input) == Side::Right);
        let applies = !counts.is_empty() && required.task_size.is_none() && !slots.iter().any(reads_right);
        // One key has few pairs, and an index of counts would have to be rebuilt after each write.
        let applies = applies && !self.inputs.iter().any(|input| input.kind == InputKind::Parameters);
        let Some(matches) = match_count_slot(&joined.join).filter(|_| applies) else {
            return Ok(None);
        };
        // Above the join the count goes by this name, under which it is not computed again.
        let given = Slot::Ordinal(self.new_id());
        let mut slots = slots.to_vec();
        for position in counts {
            slots[*position] = Slot::hidden("state", DataType::Int64, vec![given.clone()], |counts, _| {
                Ok(counts[0].clone())
            });
        }
        let join = |this: &mut Self, layout: Layout| -> Result<Node> {
            let output = layout.slots().map(|slot| if *slot == given { &matches } else { slot });
            let node = this.join(joined, output.cloned().collect(), required)?;
            Ok(Node { layout, ..node })
        };
        self.computing(&Layout::from_iter(slots), join).map(Some)
    }
}
