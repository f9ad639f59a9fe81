//! The states of one partial aggregate in all groups of a table, updated in place. What they come to does not depend
//! on the order in which rows are added, and it can be added again as a row's state is.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, PrimitiveArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::ArrowPrimitiveType;

use super::kernel::{Argument, RowResult};
use super::values::float_sum::RunningSum;
use super::values::numeric::too_many_digits;
use crate::model::Result;

/// The ordinal of the row that a group has picked while all its states are null.
const NO_ORDINAL: i64 = i64::MAX;

/// The group of each row. Groups are numbered from 0.
#[derive(Clone, Copy)]
pub struct Grouping<'a> {
    pub of_rows: &'a [u32],
    pub count: usize,
    /// The rows of each group, in order, where those have been listed.
    pub selections: Option<&'a [Vec<u32>]>,
}

impl<'a> Grouping<'a> {
    pub fn new(of_rows: &'a [u32], count: usize) -> Self {
        Self {
            of_rows,
            count,
            selections: None,
        }
    }

    pub fn rows_of_groups(self) -> Vec<Vec<u32>> {
        let capacity = 2 * self.of_rows.len() / self.count;
        let mut selections = Vec::from_iter((0..self.count).map(|_| Vec::with_capacity(capacity)));
        for (row, group) in (0_u32..).zip(self.of_rows) {
            selections[*group as usize].push(row);
        }
        selections
    }

    /// Calls `visit` with each row whose state is not null, and its group.
    #[inline]
    pub(super) fn for_each_row(self, states: &dyn Array, mut visit: impl FnMut(usize, usize)) {
        let nulls = states.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        // With one place of call, `visit` is inlined.
        for (row, group) in self.of_rows.iter().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                visit(row, *group as usize);
            }
        }
    }
}

pub trait GroupStates: Send {
    /// Each group that is new has one of these rows. `ordinals` are read only where it [picks](Self::picked) rows.
    fn add(&mut self, states: &dyn Array, ordinals: &[i64], groups: Grouping) -> Result<()>;

    /// Where the first of equal states counts: the ordinal of the row that each group's is from.
    fn picked(&self) -> Option<&[i64]> {
        None
    }

    /// The size of what it has now, without room to grow.
    fn bytes(&self) -> usize;

    fn finish(self: Box<Self>) -> ArrayRef;
}

/// Which groups have had a state that is not null.
#[derive(Default)]
struct Presence {
    is_present: Vec<bool>,
    has_met_null: bool,
}

impl Presence {
    fn add(&mut self, states: &dyn Array, groups: Grouping) {
        self.has_met_null |= states.null_count() > 0;
        self.is_present.resize(groups.count, !self.has_met_null);
        if self.has_met_null {
            groups.for_each_row(states, |_, group| self.is_present[group] = true);
        }
    }
}

struct Sums<T: ArrowPrimitiveType, F> {
    checked_add: F,
    sums: Vec<T::Native>,
    presence: Presence,
}

pub fn sums<T, F>(checked_add: F) -> Box<dyn GroupStates>
where
    T: ArrowPrimitiveType,
    F: Fn(T::Native, T::Native) -> Option<T::Native> + Send + 'static,
{
    Box::new(Sums::<T, F> {
        checked_add,
        sums: Vec::new(),
        presence: Presence::default(),
    })
}

impl<T, F> GroupStates for Sums<T, F>
where
    T: ArrowPrimitiveType,
    F: Fn(T::Native, T::Native) -> Option<T::Native> + Send,
{
    fn add(&mut self, states: &dyn Array, _: &[i64], groups: Grouping) -> Result<()> {
        self.presence.add(states, groups);
        self.sums.resize(groups.count, T::Native::default());
        let addends: &[T::Native] = states.as_primitive::<T>().values();
        let (sums, checked_add) = (self.sums.as_mut_slice(), &self.checked_add);
        if sums.len() == 1 && states.null_count() == 0 {
            let total = addends.iter().try_fold(sums[0], |sum, more| checked_add(sum, *more));
            sums[0] = total.ok_or_else(too_many_digits)?;
            return Ok(());
        }
        if let Some(selections) = groups.selections.filter(|_| states.null_count() == 0) {
            for (sum, rows) in sums.iter_mut().zip(selections) {
                let total = rows
                    .iter()
                    .try_fold(*sum, |sum, row| checked_add(sum, addends[*row as usize]));
                *sum = total.ok_or_else(too_many_digits)?;
            }
            return Ok(());
        }
        let mut overflows = false;
        groups.for_each_row(states, |row, group| match checked_add(sums[group], addends[row]) {
            Some(sum) => sums[group] = sum,
            None => overflows = true,
        });
        if overflows { Err(too_many_digits()) } else { Ok(()) }
    }

    fn bytes(&self) -> usize {
        size_of_val(self.sums.as_slice()) + self.sums.len()
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        let Self { sums, presence, .. } = *self;
        let nulls = presence.has_met_null.then(|| NullBuffer::from(presence.is_present));
        Arc::new(PrimitiveArray::<T>::new(sums.into(), nulls))
    }
}

#[derive(Default)]
pub struct FloatSums {
    sums: Vec<RunningSum>,
    presence: Presence,
    /// What the sums hold beside themselves.
    heap_bytes: usize,
}

impl GroupStates for FloatSums {
    fn add(&mut self, states: &dyn Array, _: &[i64], groups: Grouping) -> Result<()> {
        self.presence.add(states, groups);
        self.sums.resize_with(groups.count, RunningSum::default);
        let addends = states.as_binary::<i32>();
        groups.for_each_row(states, |row, group| {
            let sum = &mut self.sums[group];
            let before = sum.heap_bytes();
            sum.add_parts(addends.value(row));
            self.heap_bytes += sum.heap_bytes() - before;
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(self.sums.as_slice()) + self.sums.len() + self.heap_bytes
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        let mut states = BinaryBuilder::new();
        let mut parts = Vec::new();
        for (sum, is_present) in self.sums.iter().zip(&self.presence.is_present) {
            parts.clear();
            sum.write_parts(&mut parts);
            states.append_option(is_present.then_some(&parts));
        }
        Arc::new(states.finish())
    }
}

/// Equal values may differ, as 0 and -0 or 1.0 and 1.00 do, so each has the ordinal of its row.
struct Extremes<V, F> {
    compare: F,
    wanted: Ordering,
    values: Vec<V>,
    ordinals: Vec<i64>,
}

pub fn extremes<V, F>(compare: F, wanted: Ordering) -> Box<dyn GroupStates>
where
    V: for<'a> Argument<'a> + RowResult + Copy + Default + Send + 'static,
    F: Fn(V, V) -> Ordering + Send + 'static,
{
    Box::new(Extremes::<V, F> {
        compare,
        wanted,
        values: Vec::new(),
        ordinals: Vec::new(),
    })
}

impl<V, F> GroupStates for Extremes<V, F>
where
    V: for<'a> Argument<'a> + RowResult + Copy + Default + Send,
    F: Fn(V, V) -> Ordering + Send,
{
    fn add(&mut self, states: &dyn Array, ordinals: &[i64], groups: Grouping) -> Result<()> {
        self.values.resize(groups.count, V::default());
        self.ordinals.resize(groups.count, NO_ORDINAL);
        let read = V::reader(states);
        groups.for_each_row(states, |row, group| {
            let (value, picked) = (read(row), self.ordinals[group]);
            let order = (self.compare)(value, self.values[group]);
            if order == self.wanted || picked == NO_ORDINAL || order.is_eq() && ordinals[row] < picked {
                self.values[group] = value;
                self.ordinals[group] = ordinals[row];
            }
        });
        Ok(())
    }

    fn picked(&self) -> Option<&[i64]> {
        Some(self.ordinals.as_slice())
    }

    fn bytes(&self) -> usize {
        size_of_val(self.values.as_slice()) + size_of_val(self.ordinals.as_slice())
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        let mut states = V::builder(self.values.len());
        for (value, ordinal) in self.values.iter().zip(&self.ordinals) {
            V::push(&mut states, (*ordinal != NO_ORDINAL).then_some(*value));
        }
        V::finish(states)
    }
}

struct TextExtremes {
    wanted: Ordering,
    texts: Vec<Option<Box<str>>>,
    text_bytes: usize,
}

pub fn text_extremes(wanted: Ordering) -> Box<dyn GroupStates> {
    Box::new(TextExtremes {
        wanted,
        texts: Vec::new(),
        text_bytes: 0,
    })
}

impl GroupStates for TextExtremes {
    fn add(&mut self, states: &dyn Array, _: &[i64], groups: Grouping) -> Result<()> {
        self.texts.resize(groups.count, None);
        let texts = states.as_string::<i32>();
        groups.for_each_row(states, |row, group| {
            let (text, known) = (texts.value(row), self.texts[group].as_deref());
            if known.is_none_or(|known| Ord::cmp(text, known) == self.wanted) {
                self.text_bytes = self.text_bytes + text.len() - known.map_or(0, str::len);
                self.texts[group] = Some(text.into());
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(self.texts.as_slice()) + self.text_bytes
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        Arc::new(self.texts.iter().map(Option::as_deref).collect::<StringArray>())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use arrow::datatypes::Int64Type;
    use proptest::collection::vec;
    use proptest::option::weighted;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn sums_by_selections_have_the_values_and_the_errors_of_sums_by_rows(
            rows in vec((0_u32..3, weighted(0.95, -9_i64..9)), 1..20),
            unit in prop_oneof![Just(1), Just(i64::MAX / 10)],
        ) {
            let of_rows = Vec::from_iter(rows.iter().map(|row| row.0));
            let states = Int64Array::from_iter(rows.iter().map(|row| row.1.map(|value| value * unit)));
            let groups = Grouping::new(&of_rows, 3);
            let selections = groups.rows_of_groups();
            let [by_rows, by_selections] = [None, Some(selections.as_slice())].map(|selections| {
                let mut totals = sums::<Int64Type, _>(i64::checked_add);
                let groups = Grouping { selections, ..groups };
                let fits = (0..2).all(|_| totals.add(&states, &[], groups).is_ok());
                fits.then(|| totals.finish().to_data())
            });
            prop_assert_eq!(by_rows, by_selections);
        }
    }
}
