//! Which vectors a join reads of each side, and which of them it hands on.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::matcher::{self, Matcher};
use crate::engine::evaluate::compiled::{CompiledExpr, Evaluator};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys;
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::join::Join;
use crate::model::side::{Side, Sides};
use crate::runtime::stop::Stop;

/// The side and the position of a vector.
pub type Origin = (Side, usize);

/// A join whose inputs are still to be planned.
pub struct JoinPlan {
    join: Arc<Join>,
    keys: Sides<Slot>,
    matcher: Box<dyn Matcher>,
    condition: Option<CompiledExpr>,
    output: Layout,
}

pub struct ColumnMapping {
    join: Arc<Join>,
    matcher: Box<dyn Matcher>,
    layouts: Sides<Layout>,
    keys: Sides<usize>,
    matcher_columns: Sides<Vec<usize>>,
    condition: Option<Condition>,
    output: Vec<Origin>,
}

pub struct Condition {
    /// It is evaluated on a batch of the vectors `reads`.
    pub predicate: Evaluator,
    pub reads: Vec<Origin>,
}

fn origin(layouts: &Sides<Layout>, slot: &Slot) -> Origin {
    match layouts.left.find(slot) {
        Some(position) => (Side::Left, position),
        None => (Side::Right, layouts.right.position(slot)),
    }
}

impl JoinPlan {
    /// `output` has only slots that are not computed.
    pub fn new(join: &Arc<Join>, output: Layout, stop: &Stop) -> Result<Self> {
        Ok(Self {
            join: join.clone(),
            keys: Sides::from_fn(|side| keys::join_key(join.key(), side)),
            matcher: matcher::for_join(join, stop)?,
            condition: join
                .condition()
                .map(|expr| CompiledExpr::of(&Slot::value(expr), stop))
                .transpose()?,
            output,
        })
    }

    /// Matches by a slot that both inputs will have, in the place of the join's key.
    pub fn keyed_by(self, slot: &Slot) -> Self {
        Self {
            keys: Sides::from_fn(|_| slot.clone()),
            ..self
        }
    }

    pub fn key(&self, side: Side) -> &Slot {
        &self.keys[side]
    }

    /// Whether its index is made for its condition, or for the axis of an as-of join.
    pub fn searches(&self) -> bool {
        self.matcher.searches()
    }

    /// Hands on one more slot, which a side's input will have.
    pub fn also_output(&mut self, slot: Slot) {
        self.output = self.output.with([slot]);
    }

    pub fn output(&self) -> &Layout {
        &self.output
    }

    /// What it needs of one side.
    pub fn input_layout(&self, side: Side) -> Layout {
        let carried = self
            .output
            .slots()
            .cloned()
            .chain(self.condition.iter().flat_map(CompiledExpr::leaves));
        let own = carried.filter(|slot| slot.reads(&|input| self.join.side_of(input) == side));
        own.chain([self.keys[side].clone()])
            .chain(self.matcher.slots(side))
            .collect()
    }

    /// Its condition, for inputs with these layouts.
    pub fn condition_over(&self, layouts: &Sides<Layout>) -> Option<Condition> {
        let compiled = self.condition.as_ref()?;
        let read = Layout::from_iter(compiled.leaves());
        Some(Condition {
            predicate: compiled.over(&read),
            reads: read.slots().map(|slot| origin(layouts, slot)).collect(),
        })
    }

    /// Each of `layouts` has at least what [`Self::input_layout`] asked for.
    pub fn map_columns(self, layouts: Sides<Layout>) -> ColumnMapping {
        ColumnMapping {
            keys: Sides::from_fn(|side| layouts[side].position(&self.keys[side])),
            matcher_columns: Sides::from_fn(|side| layouts[side].positions(&self.matcher.slots(side))),
            condition: self.condition_over(&layouts),
            output: self.output.slots().map(|slot| origin(&layouts, slot)).collect(),
            join: self.join,
            matcher: self.matcher,
            layouts,
        }
    }
}

impl ColumnMapping {
    pub(super) fn join(&self) -> &Arc<Join> {
        &self.join
    }

    pub(super) fn matcher(&self) -> &dyn Matcher {
        &*self.matcher
    }

    pub(super) fn layout(&self, side: Side) -> &Layout {
        &self.layouts[side]
    }

    pub(super) fn key(&self, side: Side) -> usize {
        self.keys[side]
    }

    /// Where the rows of a side have been partitioned with their order kept, their ordinals follow its own vectors.
    pub(super) fn ordinal(&self, side: Side) -> usize {
        self.layouts[side].width()
    }

    /// And where the output has ordinals, they follow the output's vectors.
    pub(super) fn output_ordinal(&self) -> usize {
        self.output.len()
    }

    pub(super) fn matcher_columns(&self, side: Side, batch: &Batch) -> Vec<ArrayRef> {
        self.matcher_columns[side]
            .iter()
            .map(|position| batch.array(*position).clone())
            .collect()
    }

    pub(super) fn condition(&self) -> Option<&Condition> {
        self.condition.as_ref()
    }

    pub(super) fn output(&self) -> &[Origin] {
        &self.output
    }
}
