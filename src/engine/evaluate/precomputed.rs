//! Computes slots before their rows are repeated, so that a large cell is not copied for each repeat.
//!
//! That is only an attempt, since a row may be dropped before the slot is due, and must then fail no job. One struct
//! carries either the values or, where those were not computed, their arguments. Its last field says which.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};

use super::compiled::{CompiledExpr, Evaluator};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::BATCH_BYTES;
use crate::formats::batch::{Batch, Vector};
use crate::model::Result;
use crate::runtime::stop::Stop;

/// Smaller arguments cost little to repeat, and a filter may yet spare most of their rows the work.
const LARGE_ROW_BYTES: u32 = 512;
/// The values of a batch may take so much more than their arguments.
const SLACK_BYTES: usize = 4 * BATCH_BYTES;

pub struct Precomputed {
    slots: Layout,
    arguments: Layout,
    /// For each slot, over the arguments.
    evaluators: Vec<Evaluator>,
}

fn data_type(slot: &Slot) -> DataType {
    slot.data_type().unwrap_or(DataType::Null)
}

fn fields(types: impl Iterator<Item = DataType>) -> Fields {
    let field = |(position, data): (usize, DataType)| Field::new(position.to_string(), data, true);
    types.enumerate().map(field).collect()
}

fn batch_of(arrays: &[ArrayRef], rows: usize) -> Batch {
    Batch::new(arrays.iter().cloned().map(Vector::Array).collect(), rows)
}

impl Precomputed {
    /// The leaves of `slots` are arrays, and no cells.
    pub fn new(slots: Layout, stop: &Stop) -> Result<Self> {
        let compiled = slots.slots().map(|slot| CompiledExpr::of(slot, stop));
        let compiled = compiled.collect::<Result<Vec<_>>>()?;
        let arguments: Layout = compiled.iter().flat_map(CompiledExpr::leaves).collect();
        let evaluators = compiled.iter().map(|compiled| compiled.over(&arguments)).collect();
        Ok(Self {
            slots,
            arguments,
            evaluators,
        })
    }

    /// The slot of the struct. `below` gives the slot that holds an argument before the rows are repeated.
    pub fn carrier(self: &Arc<Self>, below: impl Fn(&Slot) -> Slot) -> Slot {
        let types = self.arguments.slots().chain(self.slots.slots()).map(data_type);
        let data = DataType::Struct(fields(types.chain([DataType::Boolean])));
        let this = Arc::clone(self);
        let arguments = self.arguments.slots().map(below).collect();
        Slot::hidden("precomputed", data, arguments, move |arguments, rows| {
            this.pack(arguments, rows)
        })
    }

    /// For one of its slots: how that is made of the `carrier`, in rows that all come of one batch.
    pub fn substitute(self: &Arc<Self>, slot: &Slot, carrier: &Slot) -> Option<CompiledExpr> {
        let position = self.slots.find(slot)?;
        let this = Arc::clone(self);
        let unpack = move |carried: &[ArrayRef], rows: usize| this.unpack(position, carried[0].as_struct(), rows);
        Some(CompiledExpr::Apply(
            Arc::new(unpack),
            vec![CompiledExpr::Given(carrier.clone())],
        ))
    }

    /// Nothing where it does not pay, or fails.
    fn attempt(&self, arguments: &Batch) -> Option<Vec<ArrayRef>> {
        if arguments.row_bytes().iter().all(|bytes| *bytes < LARGE_ROW_BYTES) {
            return None;
        }
        let mut room = arguments.bytes() + SLACK_BYTES;
        let mut values = Vec::new();
        for evaluator in &self.evaluators {
            let vector = evaluator.vector(arguments).ok()?;
            room = room.checked_sub(vector.bytes())?;
            values.push(vector.array().clone());
        }
        Some(values)
    }

    fn pack(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let nulls = |layout: &Layout| Vec::from_iter(layout.slots().map(|slot| new_null_array(&data_type(slot), rows)));
        let values = self.attempt(&batch_of(arguments, rows));
        let is_computed: ArrayRef = Arc::new(BooleanArray::from(vec![values.is_some(); rows]));
        let arrays = match values {
            Some(values) => [nulls(&self.arguments), values, vec![is_computed]].concat(),
            None => [arguments.to_vec(), nulls(&self.slots), vec![is_computed]].concat(),
        };
        let fields = fields(arrays.iter().map(|array| array.data_type().clone()));
        Ok(Arc::new(StructArray::try_new(fields, arrays, None)?))
    }

    fn unpack(&self, position: usize, carried: &StructArray, rows: usize) -> Result<ArrayRef> {
        let (arguments, values) = carried.columns().split_at(self.arguments.width());
        let computed_rows = values[self.slots.width()].as_boolean().true_count();
        if computed_rows == rows {
            return Ok(values[position].clone());
        }
        debug_assert_eq!(computed_rows, 0);
        Ok(self.evaluators[position]
            .vector(&batch_of(arguments, rows))?
            .array()
            .clone())
    }
}
