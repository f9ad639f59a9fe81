//! Makes one row of all rows with a key, with the states of aggregates updated in place.
//!
//! Aggregates with `DISTINCT` take a first grouping, by the key and their value together, in which their state is that
//! of the first row. Each row enters that once for each of them, and only its first copy has the other states.
//! Where all of them are counts, that is left to the values for which [`SeenValues`] has no room.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use arrow::array::new_null_array;
use parking_lot::Mutex;

use super::accumulators::{Accumulators, PlacedAccumulator};
use super::hash_stage::Stage;
use super::seen_values::SeenValues;
use super::table::GroupTable;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{Consumer, Flow, Producer, Push};
use crate::engine::exec::spill::{Spill, Spilled};
use crate::formats::batch::{Batch, Vector};

/// Its input has the vectors that it hands on, the key, and then a key for each of `distinct_states`.
pub struct HashAggregate<'a> {
    /// All of them work in place.
    pub accumulators: &'a Accumulators,
    pub has_keys: bool,
    /// The position of a vector of integers that are not negative: `Int64`, or 16 big-endian bytes. A group's first row
    /// is then the first of those in which that is least. No state is distinct, or picks a row.
    pub rank: Option<usize>,
    /// The positions of the states that count only in the first row with their key. Those keys have one type, and no
    /// two states share a value of it.
    pub distinct_states: &'a [usize],
    pub keeps_order: bool,
    pub input_bytes: usize,
}

/// With so many vectors of the ordinals in which `numbered` ends.
fn with_ordinals(rows: Batch, numbered: &Batch, count: usize) -> Batch {
    let ordinals = numbered.array(numbered.vectors().len() - 1);
    (0..count).fold(rows, |rows, _| rows.with(ordinals.clone()))
}

impl HashAggregate<'_> {
    /// Returns whether there were any rows.
    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow<bool> {
        let key = self.accumulators.key();
        let ordinal_vectors = GroupTable::new(self.accumulators, self.has_keys, self.rank).ordinal_vectors();
        let copies = self.distinct_states.len().max(1);
        let for_tables = |batch: Batch, push: Push| -> Flow {
            for copy in 0..copies {
                push(with_ordinals(
                    self.copy(&batch, copy, copy == 0),
                    &batch,
                    ordinal_vectors,
                ))?;
            }
            Ok(())
        };
        let morsels = AtomicI64::new(0);
        let numbered: Producer = &|consumer| input(&mut |pipeline| consumer(pipeline.numbered(&morsels)));
        let rows: Producer = &|consumer| numbered(&mut |pipeline| consumer(pipeline.then(&for_tables)));
        let by_key = Stage {
            accumulators: self.accumulators,
            has_keys: self.has_keys,
            rank: self.rank,
            split_by: key,
            output: (0..key).collect(),
            is_sorted: self.keeps_order,
            input_bytes: self.input_bytes,
            repeats: 1,
        };
        if self.distinct_states.is_empty() {
            return by_key.run(cx, rows, consumer);
        }
        let accumulators = self.with_first_distinct_states();
        let by_value = Stage {
            accumulators: &accumulators,
            has_keys: true,
            rank: self.rank,
            // A group's values then come out together, and fill few places of the next tables.
            split_by: if self.has_keys { key } else { key + 1 },
            output: (0..=key).chain(key + 2..key + 2 + ordinal_vectors).collect(),
            is_sorted: false,
            input_bytes: self.input_bytes,
            repeats: copies,
        };
        let half = Context {
            memory: cx.memory / 2,
            ..cx
        };
        let is_count = |state: &usize| {
            self.accumulators.0[*state]
                .as_ref()
                .is_some_and(PlacedAccumulator::is_count)
        };
        let values: Producer = &|consumer| {
            if !self.distinct_states.iter().all(is_count) {
                return by_value.run(half, rows, consumer).map(drop);
            }
            let spill = Spill::on_disk(half);
            let unsettled = self.settle_counts(half, numbered, ordinal_vectors, &spill, consumer)?;
            if unsettled.is_empty() {
                return Ok(());
            }
            let rest: Producer = &|consumer| spill.produce(&unsettled, consumer);
            by_value.run(half, rest, consumer).map(drop)
        };
        by_key.run(half, values, consumer)
    }

    /// Hands on each row once, for the grouping by key. Returns the rows whose count is left to the grouping by value.
    fn settle_counts(
        &self,
        cx: Context,
        numbered: Producer,
        ordinal_vectors: usize,
        spill: &Spill,
        consumer: Consumer,
    ) -> Flow<Vec<Spilled>> {
        let key = self.accumulators.key();
        // The rest is for the last time that the sets grow.
        let seen = SeenValues::new(cx.threads, cx.memory / 2);
        let unsettled = Mutex::new(Vec::new());
        let settle = |batch: Batch, push: Push| -> Flow {
            let mut vectors = batch.vectors()[..=key].to_vec();
            for (copy, state) in self.distinct_states.iter().enumerate() {
                let settled = seen.settle(batch.array(key + 1 + copy), batch.array(*state))?;
                vectors[*state] = Vector::Array(Arc::new(settled.counts));
                if !settled.unsettled.is_empty() {
                    let rows = with_ordinals(self.copy(&batch, copy, false), &batch, ordinal_vectors);
                    let spilled = spill.put(rows.take(&settled.unsettled)?)?;
                    unsettled.lock().push(spilled);
                }
            }
            push(with_ordinals(
                Batch::new(vectors, batch.rows()),
                &batch,
                ordinal_vectors,
            ))
        };
        numbered(&mut |pipeline| consumer(pipeline.then(&settle)))?;
        Ok(unsettled.into_inner())
    }

    /// One copy of the input's vectors up to the key, with the key of its distinct state where there is one.
    fn copy(&self, batch: &Batch, copy: usize, has_other_states: bool) -> Batch {
        let key = self.accumulators.key();
        let counts = |position: usize| match self.distinct_states.iter().position(|state| *state == position) {
            Some(own_copy) => own_copy == copy,
            None => has_other_states,
        };
        let vector = |(position, vector): (usize, &Vector)| match self.accumulators.0.get(position) {
            Some(Some(placed)) if !counts(position) => Vector::Array(new_null_array(&placed.data, batch.rows())),
            _ => vector.clone(),
        };
        let mut vectors = Vec::from_iter(batch.vectors()[..=key].iter().enumerate().map(vector));
        if !self.distinct_states.is_empty() {
            vectors.push(batch.vectors()[key + 1 + copy].clone());
        }
        Batch::new(vectors, batch.rows())
    }

    /// Its accumulators, where the distinct states and the key are taken from a first row.
    fn with_first_distinct_states(&self) -> Accumulators {
        let own = |(position, placed): (usize, &Option<PlacedAccumulator>)| {
            placed.clone().filter(|_| !self.distinct_states.contains(&position))
        };
        Accumulators(self.accumulators.0.iter().enumerate().map(own).chain([None]).collect())
    }
}
