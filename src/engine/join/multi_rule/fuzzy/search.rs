//! Finds the best right keys of each left row. Where the index of all keys does not fit, it is built a slice at a time.
//! Every left row then meets every slice, and what it has found so far is put aside between two.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Float64Array, Int64Array, UInt32Array};
use arrow::datatypes::{Float64Type, Int64Type, UInt32Type};
use foldhash::HashMap;

use super::effort::{Effort, INDEX_STEPS, TEST_STEPS};
use super::rows::{self, Positions, RightRows};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{BATCH_BYTES, Flow, Push};
use crate::engine::exec::reservation::Reservation;
use crate::engine::exec::spill::{self, Spill, Spilled};
use crate::engine::fuzzy::{Best, Candidate, FuzzyIndex, Searcher, Weights};
use crate::engine::join::assemble::BATCH_PAIRS;
use crate::engine::join::mapping::Condition;
use crate::engine::keys::{KeyIndex, Method};
use crate::formats::batch::{self, Batch, Vector};
use crate::model::Result;
use crate::model::side::{Side, Sides};
use crate::runtime::parallel;

/// Positions in an index have 32 bits.
const MOST_SLICE_BYTES: usize = 1 << 30;
/// Under a condition, a row first asks for so many keys, and then for so many times as many in each round.
const GROWTH: usize = 4;

pub struct Search<'a> {
    pub cx: Context<'a>,
    pub spill: &'a Spill<'a>,
    pub weights: &'a Arc<Weights>,
    /// All right rows, where their index is cached.
    pub cached: Option<&'a Slice>,
    pub effort: &'a Effort<'a>,
    pub condition: Option<&'a Condition>,
    pub at: Sides<Positions>,
    pub has_exact_key: bool,
    /// What each row starts with.
    pub wanted: Best,
    /// Its part of the job's progress. A search without one is a repeat, and is allowed no further effort.
    pub progress: Option<u64>,
}

/// Some right rows, with the index of their keys.
pub struct Slice {
    rows: Batch,
    row_bytes: Vec<u32>,
    /// The rows of each key of the index.
    rows_of_keys: Vec<Range<usize>>,
    exact_keys: KeyIndex,
    /// The index's group for each of those of `exact_keys`.
    groups: HashMap<u32, usize>,
    index: FuzzyIndex,
}

impl Slice {
    /// No search will want a score below `floor`.
    pub fn new(cx: Context, weights: Arc<Weights>, rows: Batch, at: Positions, floor: f64) -> Result<Self> {
        let numbers = at.fuzzy_keys(&rows).as_primitive::<Int64Type>().values();
        let rows_of_keys = runs_of(numbers);
        let (exact_keys, _) = KeyIndex::new(at.exact_keys(&rows).clone(), Method::Hash, cx.threads)?;
        let group_of_row = exact_keys.find(at.exact_keys(&rows));
        let group_of_key = Vec::from_iter(rows_of_keys.iter().map(|rows| group_of_row[rows.start]));
        let groups = runs_of(&group_of_key);
        let keys = rows_of_keys
            .iter()
            .map(|rows| (numbers[rows.start], rows.start))
            .collect();
        let resources = (cx.threads, cx.control.stop());
        Ok(Self {
            row_bytes: rows.row_bytes(),
            index: FuzzyIndex::new(weights, keys, at.texts(&rows).clone(), &groups, floor, resources)?,
            groups: groups.iter().map(|keys| group_of_key[keys.start]).zip(0..).collect(),
            exact_keys,
            rows_of_keys,
            rows,
        })
    }

    pub fn rows(&self) -> &Batch {
        &self.rows
    }

    pub fn weights(&self) -> &Arc<Weights> {
        self.index.weights()
    }
}

/// How many of these fit in one slice, for which it reserves the memory.
pub fn fitting(right: &[RightRows], has_exact_key: bool, memory: &mut Reservation) -> usize {
    let mut bytes = 0;
    let fits = |piece: &&RightRows| {
        bytes += piece.rows.bytes();
        let for_index = FuzzyIndex::memory_for(piece.text_bytes, piece.rows.rows(), has_exact_key);
        bytes < MOST_SLICE_BYTES && memory.try_grow(piece.rows.bytes() + for_index)
    };
    right.iter().take_while(fits).count()
}

/// The runs of equal neighbours.
fn runs_of<T: PartialEq>(values: &[T]) -> Vec<Range<usize>> {
    let mut end = 0;
    let run = |equal: &[T]| {
        end += equal.len();
        end - equal.len()..end
    };
    values.chunk_by(PartialEq::eq).map(run).collect()
}

/// What each row of a morsel has found, as a batch of rows, keys and scores.
fn to_batch(found: &[Best]) -> Batch {
    let all = || {
        (0..)
            .zip(found)
            .flat_map(|(row, best)| best.candidates().iter().map(move |candidate| (row, candidate)))
    };
    let rows = UInt32Array::from_iter_values(all().map(|(row, _)| row));
    let keys = Int64Array::from_iter_values(all().map(|(_, candidate)| candidate.key));
    let scores = Float64Array::from_iter_values(all().map(|(_, candidate)| candidate.score));
    Batch::new(Vec::new(), rows.len())
        .with(Arc::new(rows))
        .with(Arc::new(keys))
        .with(Arc::new(scores))
}

fn restore(batch: &Batch, found: &mut [Best]) {
    let keys = batch.array(1).as_primitive::<Int64Type>().values();
    let scores = batch.array(2).as_primitive::<Float64Type>().values();
    for ((row, &key), &score) in batch
        .array(0)
        .as_primitive::<UInt32Type>()
        .values()
        .iter()
        .zip(keys)
        .zip(scores)
    {
        found[*row as usize].offer(Candidate {
            key,
            score,
            position: 0,
        });
    }
}

impl Search<'_> {
    /// Gives `conclude` each morsel of left rows with all that each has found, on any thread, and what that pushes to
    /// `sink` in order.
    pub fn run<T: Send>(
        &self,
        left: &[Spilled],
        mut right: &[RightRows],
        conclude: impl Fn(&Batch, &[Best], Push<T>) -> Flow + Sync,
        sink: impl FnMut(T) -> Flow + Send,
    ) -> Flow {
        let left_rows = spill::total_rows(left) as f64;
        let right_rows = self.right_rows(right);
        let mut so_far = Vec::<Spilled>::new();
        let load = |morsel: usize, so_far: &[Spilled]| -> Result<_> {
            let mut found = vec![self.wanted.clone(); left[morsel].rows()];
            if let Some(earlier) = so_far.get(morsel) {
                restore(&self.spill.get(earlier)?, &mut found);
            }
            Ok((self.spill.get(&left[morsel])?, found))
        };
        let mut search_slice = |slice: &Slice| -> Flow {
            let share = slice.rows.rows() as f64 / right_rows as f64;
            let search_morsel = |morsel: usize, push: Push<Spilled>| {
                let (batch, mut found) = load(morsel, &so_far)?;
                self.search_rows(slice, share, &batch, &mut found)?;
                let progress = self.progress.unwrap_or(0) as f64 * share * batch.rows() as f64 / left_rows;
                self.cx.control.advance(progress as u64);
                push(self.spill.put(to_batch(&found))?)
            };
            let mut now = Vec::new();
            parallel::in_order(self.cx.threads, (0..left.len()).map(Ok), search_morsel, |found| {
                now.push(found);
                Ok(())
            })?;
            so_far = now;
            Ok(())
        };
        self.cached.map_or(Ok(()), &mut search_slice)?;
        while !right.is_empty() && !left.is_empty() {
            let mut memory = Reservation::new(self.cx.memory, self.cx.spare);
            let count = fitting(right, self.has_exact_key, &mut memory).max(1);
            let rows = rows::together(self.spill, right.split_off(..count).unwrap_or_default())?;
            if self.progress.is_none() {
                self.effort
                    .charge(self.at.right.texts(&rows).values().len() as u64 * INDEX_STEPS)?;
            }
            search_slice(&Slice::new(
                self.cx,
                self.weights.clone(),
                rows,
                self.at.right,
                self.wanted.bar(),
            )?)?;
        }
        let conclude_morsel = |morsel: usize, push: Push<T>| {
            let (batch, found) = load(morsel, &so_far)?;
            conclude(&batch, &found, push)
        };
        parallel::in_order(self.cx.threads, (0..left.len()).map(Ok), conclude_morsel, sink)
    }

    pub fn right_rows(&self, right: &[RightRows]) -> usize {
        let in_pieces = right.iter().map(|piece| piece.rows.rows()).sum();
        self.cached.map_or(in_pieces, |slice| slice.rows.rows())
    }

    /// `share` is the slice's of all right rows.
    fn search_rows(&self, slice: &Slice, share: f64, batch: &Batch, found: &mut [Best]) -> Flow {
        let mut searcher = Searcher::new(&slice.index);
        let groups = slice.exact_keys.find(self.at.left.exact_keys(batch));
        for (row, (text, best)) in self.at.left.texts(batch).iter().zip(found).enumerate() {
            let (Some(text), Some(group)) = (text, slice.groups.get(&groups[row])) else {
                continue;
            };
            self.cx.check_stop()?;
            if self.progress.is_some() {
                self.effort.allow_search(slice.rows_of_keys.len(), share);
            }
            searcher.load(text);
            match self.condition {
                None => searcher.search(*group, best),
                Some(condition) => {
                    let test = |keys: &[Candidate], best: &mut Best| {
                        self.offer_passing(condition, slice, &batch.slice(row, 1), keys, best)
                    };
                    self.search_in_rounds(&mut searcher, *group, best, test)?;
                }
            }
            self.effort.charge(searcher.take_steps())?;
        }
        Ok(())
    }

    /// Gives `test` ever more of the best keys, until no further one could matter to `best`.
    fn search_in_rounds(
        &self,
        searcher: &mut Searcher,
        group: usize,
        best: &mut Best,
        test: impl Fn(&[Candidate], &mut Best) -> Flow,
    ) -> Flow {
        let mut tested = 0;
        loop {
            let mut round = Best::new(tested.max(1) * GROWTH, best.bar());
            searcher.search(group, &mut round);
            self.effort.charge(searcher.take_steps())?;
            test(round.candidates().get(tested..).unwrap_or_default(), best)?;
            if !round.is_full() || round.bar() < best.bar() {
                return Ok(());
            }
            tested = round.candidates().len();
        }
    }

    /// Offers `best` those keys of which any row meets the condition with `left`, which is one row.
    fn offer_passing(
        &self,
        condition: &Condition,
        slice: &Slice,
        left: &Batch,
        keys: &[Candidate],
        best: &mut Best,
    ) -> Flow {
        let rows_of = |key: &'_ Candidate| slice.rows_of_keys[key.position as usize].clone();
        let mut pairs = keys
            .iter()
            .flat_map(|key| rows_of(key).map(move |row| (key, row as u32)))
            .peekable();
        let left_bytes = left.bytes();
        while pairs.peek().is_some() {
            let (keys, rows): (Vec<&Candidate>, Vec<u32>) = pairs.by_ref().take(BATCH_PAIRS).unzip();
            self.effort.charge(rows.len() as u64 * TEST_STEPS)?;
            let sizes = rows
                .iter()
                .map(|row| left_bytes + slice.row_bytes[*row as usize] as usize);
            for run in batch::runs(sizes, BATCH_BYTES) {
                let vector = |&(side, position): &(Side, usize)| match side {
                    Side::Left => left.vectors()[position].take(&vec![0; run.len()]),
                    Side::Right => slice.rows.vectors()[position].take(&rows[run.clone()]),
                };
                let vectors = condition.reads.iter().map(vector).collect::<Result<Vec<Vector>>>()?;
                for pair in condition.predicate.passing_rows(&Batch::new(vectors, run.len()))? {
                    best.offer(*keys[run.start + pair as usize]);
                }
            }
        }
        Ok(())
    }
}
