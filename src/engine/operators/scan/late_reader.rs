//! Reads the rows of a block that pass a scan's filters. Each filter decodes its columns for the rows that those before
//! it have left, and the other columns are decoded last.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;

use super::dictionary_cache::DictionaryCache;
use super::filter::{ScanFilter, Test};
use crate::engine::evaluate::compiled::Evaluator;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys::{KeyFilter, RuntimeFilter};
use crate::expression::Comparison;
use crate::formats::batch::{Batch, Vector};
use crate::formats::selection::{Selection, test_pairs};
use crate::model::{Error, Result};

/// Shares of rows are counted in so many parts.
const WHOLE: usize = 1000;
/// What a predicate costs for each column that it reads, where a test of integers costs 1.
const PREDICATE_COST: usize = 3;
/// A runtime filter pays where it drops this share of a block's rows.
const PAYING_SHARE: usize = WHOLE / 4;
/// After a block in which it did not, it is left out for so many. Rows that are in some order may differ further on.
const UNFILTERED_BLOCKS: usize = 15;

pub trait BlockColumns {
    fn rows(&self) -> usize;

    /// The positions of those that are not dead. Nothing where none is.
    fn live_rows(&self) -> Option<&[u32]> {
        None
    }

    /// Whether a value may turn out not to fit its column's type. That must show also in a row that is dropped.
    fn may_fail(&self) -> bool;

    fn vector(&self, slot: &Slot, selection: Selection) -> Result<Vector>;

    /// What a [`KeyFilter`] tests. Nothing where the slot is not stored as just those integers, without nulls.
    fn integers(&self, _slot: &Slot, _selection: Selection) -> Result<Option<Vec<i64>>> {
        Ok(None)
    }

    /// Whether each selected row passes. Nothing where the slot is not stored as a dictionary.
    fn test_dictionary(&self, slot: &Slot, selection: Selection, test: DictionaryTest)
    -> Result<Option<BooleanBuffer>>;

    /// It is told that some rows have passed all filters, so that each slot will be asked for.
    fn fetch_the_rest(&self) -> Result<()> {
        Ok(())
    }
}

pub struct DictionaryTest<'a> {
    /// It tells the filters of one reader apart.
    pub filter: usize,
    pub cache: &'a DictionaryCache,
    /// Whether each of a dictionary's values passes.
    pub passes: &'a dyn Fn(ArrayRef) -> Result<BooleanBuffer>,
}

/// What is known of a slot's values in a block before that is read.
pub struct Bounds {
    /// Of the integers that they are stored as.
    pub range: RangeInclusive<i64>,
    pub may_be_null: bool,
}

/// It serves one run of a scan, on all threads.
pub struct LateReader<'a> {
    /// Those of its batches, and then those that only filters read.
    slots: Vec<&'a Slot>,
    width: usize,
    filters: Vec<ActiveFilter<'a>>,
}

struct ActiveFilter<'a> {
    id: usize,
    /// Among the reader's slots.
    positions: Vec<usize>,
    check: Check<'a>,
    keeps_nulls: bool,
    /// Of the rows that it has tested lately.
    dropped_share: AtomicUsize,
    /// For a runtime filter: the blocks for which it is still left out.
    pause: Option<AtomicUsize>,
    /// A filter that tightens tests no text, so what is noted here stays true.
    cache: DictionaryCache,
}

enum Check<'a> {
    Integers(Arc<KeyFilter>),
    /// Of integers too, by what it holds at the time.
    Tightening(&'a RuntimeFilter),
    Predicate(&'a Evaluator, Option<Comparison>),
}

impl ActiveFilter<'_> {
    /// What it costs to drop a row by it.
    fn rank(&self) -> usize {
        let cost = match self.check {
            Check::Integers(_) | Check::Tightening(_) | Check::Predicate(_, Some(_)) => self.positions.len(),
            Check::Predicate(_, None) => PREDICATE_COST * self.positions.len(),
        };
        cost * WHOLE * WHOLE / (self.dropped_share.load(Relaxed) + 1)
    }

    /// Nothing for a predicate, nor for a runtime filter that is not yet set.
    fn key_filter(&self) -> Option<Arc<KeyFilter>> {
        match &self.check {
            Check::Integers(filter) => Some(filter.clone()),
            Check::Tightening(runtime) => runtime.get(),
            Check::Predicate(..) => None,
        }
    }

    fn note(&self, tested: usize, passed: usize) {
        let share = (tested - passed) * WHOLE / tested.max(1);
        let earlier = self.dropped_share.load(Relaxed);
        self.dropped_share.store((3 * earlier + share) / 4, Relaxed);
        if let Some(pause) = self.pause.as_ref().filter(|_| share < PAYING_SHARE) {
            pause.store(UNFILTERED_BLOCKS, Relaxed);
        }
    }

    /// It counts one block of its pause.
    fn is_left_out(&self) -> bool {
        if matches!(self.check, Check::Tightening(runtime) if runtime.get().is_none()) {
            return true;
        }
        let count_down = |pause: &AtomicUsize| pause.fetch_update(Relaxed, Relaxed, |blocks| blocks.checked_sub(1));
        self.pause.as_ref().is_some_and(|pause| count_down(pause).is_ok())
    }

    /// `batch` has what it reads.
    fn passes(&self, batch: &Batch) -> Result<BooleanBuffer> {
        let truths: BooleanArray = match &self.check {
            Check::Integers(filter) => filter.test(batch.array(0))?,
            Check::Tightening(runtime) => match runtime.get() {
                Some(filter) => filter.test(batch.array(0))?,
                None => return Ok(BooleanBuffer::new_set(batch.rows())),
            },
            Check::Predicate(predicate, _) => {
                let truths = predicate.vector(batch)?.array().as_boolean_opt().cloned();
                truths.ok_or_else(|| Error::internal("a condition is not true or false"))?
            }
        };
        Ok(match truths.nulls() {
            None => truths.values().clone(),
            Some(present) if self.keeps_nulls => truths.values() | &!present.inner(),
            Some(present) => truths.values() & present.inner(),
        })
    }
}

impl<'a> LateReader<'a> {
    pub fn new(layout: &'a Layout, filters: &'a [ScanFilter]) -> Self {
        let mut slots = Vec::from_iter(layout.slots());
        let mut active = Vec::new();
        for filter in filters {
            let check = match &filter.test {
                Test::Range(range) => Check::Integers(Arc::new(KeyFilter::within(range.clone()))),
                Test::Predicate(predicate, comparison) => Check::Predicate(predicate, *comparison),
                Test::Runtime(runtime) if runtime.tightens => Check::Tightening(runtime),
                Test::Runtime(runtime) => match runtime.get() {
                    Some(keys) => Check::Integers(keys),
                    None => continue,
                },
            };
            let positions = filter.reads.slots().map(|slot| {
                layout.find(slot).unwrap_or_else(|| {
                    slots.push(slot);
                    slots.len() - 1
                })
            });
            active.push(ActiveFilter {
                id: active.len(),
                positions: positions.collect(),
                check,
                keeps_nulls: filter.keeps_nulls,
                dropped_share: AtomicUsize::new(WHOLE / 2),
                pause: matches!(filter.test, Test::Runtime(_)).then(AtomicUsize::default),
                cache: DictionaryCache::default(),
            });
        }
        Self {
            slots,
            width: layout.width(),
            filters: active,
        }
    }

    /// All that it may read.
    pub fn slots(&self) -> &[&'a Slot] {
        &self.slots
    }

    /// Those of its batches.
    pub fn output_slots(&self) -> &[&'a Slot] {
        &self.slots[..self.width]
    }

    /// Those that its filters read.
    pub fn tested_slots(&self) -> Vec<&'a Slot> {
        let positions = self.filters.iter().flat_map(|filter| &filter.positions);
        positions.map(|position| self.slots[*position]).collect()
    }

    pub fn has_filters(&self) -> bool {
        !self.filters.is_empty()
    }

    /// Whether no row of a block can pass.
    pub fn rules_out(&self, bounds_of: impl Fn(&Slot) -> Bounds) -> bool {
        self.filters.iter().any(|filter| {
            let Some(passing) = filter.key_filter() else {
                return false;
            };
            let Bounds { range, may_be_null } = bounds_of(self.slots[filter.positions[0]]);
            let may_pass = passing.may_match(&range) || may_be_null && filter.keeps_nulls;
            !may_pass
        })
    }

    /// Nothing where no row passes.
    pub fn read(&self, block: &impl BlockColumns) -> Result<Option<Batch>> {
        let block_rows = block.rows();
        let mut vectors = vec![None::<Vector>; self.slots.len()];
        let kept = self.filter(block, &mut vectors, self.width)?;
        if kept.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        block.fetch_the_rest()?;
        let rows = kept.as_deref();
        let selection = Selection { block_rows, rows };
        let vectors = vectors.into_iter().zip(self.output_slots());
        let vectors = vectors.map(|(vector, slot)| vector.map_or_else(|| block.vector(slot, selection), Ok));
        Ok(Some(Batch::new(vectors.collect::<Result<_>>()?, selection.count())))
    }

    /// The positions of the rows that pass. Nothing where all do.
    pub fn passing(&self, block: &impl BlockColumns) -> Result<Option<Vec<u32>>> {
        self.filter(block, &mut vec![None; self.slots.len()], 0)
    }

    /// As [`Self::passing`]. Of the first `width` slots, `vectors` gets those rows of the ones that were decoded.
    fn filter(
        &self,
        block: &impl BlockColumns,
        vectors: &mut [Option<Vector>],
        width: usize,
    ) -> Result<Option<Vec<u32>>> {
        let block_rows = block.rows();
        let mut kept = block.live_rows().map(<[u32]>::to_vec);
        if block.may_fail() {
            let rows = kept.as_deref();
            for (vector, slot) in vectors.iter_mut().zip(&self.slots) {
                *vector = Some(block.vector(slot, Selection { block_rows, rows })?);
            }
        }
        let mut filters = Vec::from_iter(self.filters.iter().filter(|filter| !filter.is_left_out()));
        // Other threads change the ranks meanwhile, so each is read once.
        filters.sort_by_cached_key(|filter| filter.rank());
        for filter in filters {
            let rows = kept.as_deref();
            let passes = self.test(filter, block, Selection { block_rows, rows }, vectors)?;
            let passed = passes.count_set_bits();
            filter.note(passes.len(), passed);
            if passed == 0 {
                return Ok(Some(Vec::new()));
            }
            if passed == passes.len() {
                continue;
            }
            let mut passing = Vec::with_capacity(passed);
            passing.extend(passes.set_indices_u32());
            vectors[width..].fill(None);
            for vector in vectors.iter_mut().flatten() {
                *vector = vector.take(&passing)?;
            }
            if let Some(rows) = rows {
                for row in &mut passing {
                    *row = rows[*row as usize];
                }
            }
            kept = Some(passing);
        }
        Ok(kept)
    }

    /// Whether each selected row passes. It adds the vectors that it decodes to `vectors`.
    fn test(
        &self,
        filter: &ActiveFilter,
        block: &impl BlockColumns,
        selection: Selection,
        vectors: &mut [Option<Vector>],
    ) -> Result<BooleanBuffer> {
        // To decode the passing rows again is quicker than to make an array of all rows and take from that.
        if let [position] = filter.positions[..]
            && vectors[position].is_none()
            && let Some(keys) = filter.key_filter()
            && let Some(integers) = block.integers(self.slots[position], selection)?
        {
            return Ok(keys.test_integers(&integers));
        }
        if let (Check::Predicate(_, Some(comparison)), &[left, right]) = (&filter.check, filter.positions.as_slice())
            && let Some(left) = block.integers(self.slots[left], selection)?
            && let Some(right) = block.integers(self.slots[right], selection)?
        {
            let [if_less, if_equal, if_greater] = [Less, Equal, Greater].map(|order| comparison.holds(order));
            let holds = move |a: i64, b: i64| (if_less & (a < b)) | (if_equal & (a == b)) | (if_greater & (a > b));
            return Ok(test_pairs(&left, &right, holds));
        }
        let test = DictionaryTest {
            filter: filter.id,
            cache: &filter.cache,
            passes: &|values: ArrayRef| {
                let count = values.len();
                filter.passes(&Batch::new(vec![Vector::Array(values)], count))
            },
        };
        if let [position] = filter.positions[..]
            && vectors[position].is_none()
            && let Some(passes) = block.test_dictionary(self.slots[position], selection, test)?
        {
            return Ok(passes);
        }
        let mut read = Vec::new();
        for &position in &filter.positions {
            if vectors[position].is_none() {
                vectors[position] = Some(block.vector(self.slots[position], selection)?);
            }
            read.extend(vectors[position].clone());
        }
        filter.passes(&Batch::new(read, selection.count()))
    }
}
