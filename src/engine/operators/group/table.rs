//! Groups with their states, which are updated in place. Rows may come in any order, since each has an ordinal.
//!
//! It takes and gives batches of one layout, so the groups of one table are rows to another: a vector for each of its
//! [`Accumulators`], the key, the ordinals of the rows, and then those of each state that picks a row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;

use super::accumulators::Accumulators;
use super::subtotals::Subtotals;
use crate::engine::keys::KeySet;
use crate::expression::{Accumulator, GroupStates, Grouping};
use crate::formats::batch::{Batch, Vector};
use crate::model::Result;

/// Keys are inserted so many at a time, since room is made for all of them, though few may be new.
const INSERTED_ROWS: usize = 2048;
/// With so few groups, each addition in memory waits for the one before. Their rows are listed instead, so that a sum
/// stays in a register.
const MOST_SELECTED_GROUPS: usize = 8;
/// For fewer sums, the lists take longer than they save.
const LEAST_SELECTED_SUMS: usize = 3;

pub struct GroupTable<'a> {
    /// The position of the key.
    key: usize,
    /// Otherwise the key is the same in all rows.
    has_keys: bool,
    keys: KeySet,
    first_rows: FirstRows,
    states: Vec<PlacedStates<'a>>,
    /// How many of the states are sums of integers.
    sums: usize,
    added_rows: usize,
}

struct PlacedStates<'a> {
    states: Box<dyn GroupStates>,
    position: usize,
    pointer: &'a str,
    is_sum: bool,
}

/// The vectors without an accumulator, from the first row of each group.
#[derive(Default)]
struct FirstRows {
    positions: Vec<usize>,
    /// Each row that was the first of its group when it came.
    batches: Vec<Batch>,
    rows: usize,
    memory: usize,
    /// For each group, its row among those, and the ordinal of that.
    of_groups: Vec<u32>,
    ordinals: Vec<i64>,
    /// The position of a vector of integers that orders the rows before their ordinals do, and that of each group.
    rank: Option<usize>,
    ranks: Vec<i128>,
}

pub fn ordinals_at(batch: &Batch, position: usize) -> &[i64] {
    batch.array(position).as_primitive::<Int64Type>().values()
}

fn ranks_at(batch: &Batch, position: usize) -> Vec<i128> {
    let Some(wide) = batch.array(position).as_binary_opt::<i32>() else {
        return ordinals_at(batch, position).iter().copied().map(i128::from).collect();
    };
    let offsets = wide.value_offsets();
    let bytes = &wide.value_data()[offsets[0] as usize..offsets[batch.rows()] as usize];
    let (ranks, _) = bytes.as_chunks::<{ size_of::<i128>() }>();
    debug_assert_eq!(ranks.len(), batch.rows());
    ranks.iter().copied().map(i128::from_be_bytes).collect()
}

impl<'a> GroupTable<'a> {
    /// All `accumulators` work in place. With a `rank`, none of them picks a row.
    pub fn new(accumulators: &'a Accumulators, has_keys: bool, rank: Option<usize>) -> Self {
        let mut first_rows = FirstRows {
            rank,
            ..FirstRows::default()
        };
        let mut states = Vec::<PlacedStates>::new();
        for (position, placed) in accumulators.0.iter().enumerate() {
            match placed {
                Some(placed) => states.push(PlacedStates {
                    states: placed.in_place().expect("the plan has checked its accumulators"),
                    position,
                    pointer: &placed.pointer,
                    is_sum: matches!(placed.accumulator, Accumulator::Add),
                }),
                None => first_rows.positions.push(position),
            }
        }
        Self {
            sums: states.iter().filter(|placed| placed.is_sum).count(),
            key: accumulators.key(),
            has_keys,
            keys: KeySet::default(),
            first_rows,
            states,
            added_rows: 0,
        }
    }

    /// How many vectors of ordinals follow the key.
    pub fn ordinal_vectors(&self) -> usize {
        let picking = self.states.iter().filter(|placed| placed.states.picked().is_some());
        1 + picking.count()
    }

    pub fn groups(&self) -> usize {
        self.keys.len()
    }

    pub fn added_rows(&self) -> usize {
        self.added_rows
    }

    /// With room for its lists to double, or to be copied into a batch.
    pub fn memory(&self) -> usize {
        let of_states: usize = self.states.iter().map(|placed| placed.states.bytes()).sum();
        let of_first_rows = self.first_rows.memory + self.groups() * (size_of::<u32>() + size_of::<i64>());
        let of_ranks = size_of_val(self.first_rows.ranks.as_slice());
        self.keys.memory() + 2 * (of_states + of_first_rows + of_ranks)
    }

    /// The batch has rows.
    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        let keys = batch.array(self.key);
        let mut of_rows = Vec::with_capacity(batch.rows());
        if self.has_keys {
            for start in (0..batch.rows()).step_by(INSERTED_ROWS) {
                let some_keys = keys.slice(start, INSERTED_ROWS.min(batch.rows() - start));
                of_rows.extend(self.keys.insert_with_null(&some_keys));
            }
        } else {
            of_rows.resize(batch.rows(), self.keys.insert(&keys.slice(0, 1))[0]);
        }
        let groups = Grouping::new(&of_rows, self.groups());
        let is_selected = (2..=MOST_SELECTED_GROUPS).contains(&groups.count) && self.sums >= LEAST_SELECTED_SUMS;
        let selections = is_selected.then(|| groups.rows_of_groups());
        let groups = Grouping {
            selections: selections.as_deref(),
            ..groups
        };
        self.added_rows += batch.rows();
        let mut ordinal = self.key + 1;
        self.first_rows.add(batch, ordinals_at(batch, ordinal), groups)?;
        let mut subtotals = Subtotals::of(groups);
        for placed in &mut self.states {
            ordinal += usize::from(placed.states.picked().is_some());
            let states = batch.array(placed.position);
            let added = match &mut subtotals {
                Some(subtotals) if placed.is_sum => subtotals.add_to(&mut *placed.states, states),
                _ => placed.states.add(states, ordinals_at(batch, ordinal), groups),
            };
            added.map_err(|error| error.at(placed.pointer))?;
        }
        Ok(())
    }

    /// A row for each group, of which there is at least one.
    pub fn into_batch(self) -> Result<Batch> {
        let (count, first) = (self.groups(), self.first_rows);
        let mut after_states: Vec<ArrayRef> = vec![self.keys.into_array()];
        after_states.push(Arc::new(Int64Array::from(first.ordinals)));
        let mut first_rows = Batch::concat(first.batches)?;
        if first.rows > count {
            first_rows = first_rows.take(&first.of_groups)?;
        }
        let mut vectors = Vec::from_iter(first.positions.into_iter().zip(first_rows.vectors().iter().cloned()));
        for PlacedStates { states, position, .. } in self.states {
            if let Some(picked) = states.picked() {
                after_states.push(Arc::new(Int64Array::from(picked.to_vec())));
            }
            vectors.push((position, Vector::Array(states.finish())));
        }
        vectors.sort_by_key(|(position, _)| *position);
        let batch = Batch::new(vectors.into_iter().map(|(_, vector)| vector).collect(), count);
        Ok(after_states.into_iter().fold(batch, Batch::with))
    }
}

impl FirstRows {
    fn add(&mut self, batch: &Batch, ordinals: &[i64], groups: Grouping) -> Result<()> {
        self.of_groups.resize(groups.count, 0);
        self.ordinals.resize(groups.count, i64::MAX);
        if self.rank.is_none() && groups.count <= MOST_SELECTED_GROUPS && self.all_precede(ordinals) {
            return Ok(());
        }
        let ranks = self.rank.map(|rank| ranks_at(batch, rank));
        let ranks = ranks.as_deref();
        self.ranks.resize(ranks.map_or(0, |_| groups.count), i128::MAX);
        let mut rows = Vec::new();
        for (row, (group, ordinal)) in groups.of_rows.iter().zip(ordinals).enumerate() {
            let group = *group as usize;
            let is_first = match ranks {
                Some(ranks) => (ranks[row], *ordinal) < (self.ranks[group], self.ordinals[group]),
                None => *ordinal < self.ordinals[group],
            };
            if is_first {
                if let Some(ranks) = ranks {
                    self.ranks[group] = ranks[row];
                }
                self.ordinals[group] = *ordinal;
                self.of_groups[group] = (self.rows + rows.len()) as u32;
                rows.push(row as u32);
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        let taken = |position: &usize| batch.vectors()[*position].take(&rows);
        let vectors = self.positions.iter().map(taken).collect::<Result<_>>()?;
        self.keep(Batch::new(vectors, rows.len()))?;
        // Where rows come against their order, each is the first for a while.
        if self.rows > 2 * groups.count {
            let current = Batch::concat(std::mem::take(&mut self.batches))?.take(&self.of_groups)?;
            (self.rows, self.memory) = (0, 0);
            self.of_groups = (0..groups.count as u32).collect();
            self.keep(current)?;
        }
        Ok(())
    }

    /// True only if none of these rows comes before any group's first. It gathers signs, so it is vectorized.
    fn all_precede(&self, ordinals: &[i64]) -> bool {
        let latest = self.ordinals.iter().copied().fold(0, i64::max);
        let with_signs = |signs: i64, ordinal: &i64| signs | *ordinal | ordinal.wrapping_sub(latest);
        ordinals.iter().fold(0, with_signs) >= 0
    }

    fn keep(&mut self, rows: Batch) -> Result<()> {
        let kept = rows.compact()?;
        self.rows += kept.rows();
        self.memory += kept.memory() + size_of::<Batch>();
        self.batches.push(kept);
        Ok(())
    }
}
