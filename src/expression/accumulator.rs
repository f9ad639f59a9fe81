//! Makes one state of those that the rows of a group have. The result is the same however the rows are cut into runs
//! that are reduced first, so it depends on neither threads nor spilling.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, BinaryBuilder, ListArray, PrimitiveArray, StringArray, UInt32Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, Int64Type};

use super::compare::comparator;
use super::types::SqlType;
use super::values::float_sum::FloatSum;
use super::values::numeric::too_many_digits;
use crate::formats::arrays;
use crate::formats::value::notation;
use crate::model::reading::Reading;
use crate::model::{Code, Result, limits};

#[derive(Clone)]
pub enum Accumulator {
    /// Of integers of 64, 128 or 256 bits.
    Add,
    /// Of the parts of [`FloatSum`]s.
    AddFloats,
    /// The first state that is least, or greatest.
    Extreme { ty: SqlType, wanted: Ordering },
    /// The same of texts, by the values that they spell.
    ExtremeValue { reading: Arc<Reading>, wanted: Ordering },
    /// With this separator.
    JoinTexts(String),
    /// Of lists.
    Concatenate,
}

/// The group of each row. Groups are numbered from 0.
#[derive(Clone, Copy)]
pub struct Grouping<'a> {
    pub of_rows: &'a [u32],
    pub count: usize,
}

impl Grouping<'_> {
    /// Calls `visit` with each row whose state is not null, and its group.
    #[inline]
    fn for_each_row(self, states: &dyn Array, mut visit: impl FnMut(usize, usize)) {
        let mut visit_row = |row: usize| visit(row, self.of_rows[row] as usize);
        match states.logical_nulls() {
            Some(nulls) => nulls.valid_indices().for_each(visit_row),
            None => (0..self.of_rows.len()).for_each(&mut visit_row),
        }
    }

    /// Calls `visit` for each group in turn, with its rows whose state is not null.
    fn for_each_group(self, states: &dyn Array, mut visit: impl FnMut(&[u32]) -> Result<()>) -> Result<()> {
        let mut ends = vec![0; self.count];
        self.for_each_row(states, |_, group| ends[group] += 1);
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut rows = vec![0; total];
        self.for_each_row(states, |row, group| {
            rows[ends[group]] = row as u32;
            ends[group] += 1;
        });
        let mut start = 0;
        ends.into_iter()
            .try_for_each(|end| visit(&rows[std::mem::replace(&mut start, end)..end]))
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes <= limits::RECORD_BYTES {
        return Ok(());
    }
    Err(Code::TooLarge.because(
        "The list or text of one group is larger than 16 MiB. Make smaller groups, or add DISTINCT or FILTER.",
    ))
}

impl Accumulator {
    /// Whether its states get larger with each row, and show the order of the rows.
    pub fn collects(&self) -> bool {
        matches!(self, Self::JoinTexts(_) | Self::Concatenate)
    }

    /// The state of each group.
    pub fn reduce(&self, states: &ArrayRef, groups: Grouping) -> Result<ArrayRef> {
        match (self, states.data_type()) {
            (Self::Add, DataType::Int64) => add::<Int64Type>(states, groups),
            (Self::Add, DataType::Decimal128(..)) => add::<Decimal128Type>(states, groups),
            (Self::Add, _) => add::<Decimal256Type>(states, groups),
            (Self::AddFloats, _) => add_floats(states, groups),
            (Self::Extreme { ty, wanted }, _) => extreme(states, states, groups, ty, *wanted),
            (Self::ExtremeValue { reading, wanted }, _) => {
                let values = notation::values(states, reading)?;
                extreme(
                    states,
                    &values,
                    groups,
                    &SqlType::Stored(reading.ty.data.clone()),
                    *wanted,
                )
            }
            (Self::JoinTexts(separator), _) => join_texts(states, groups, separator),
            (Self::Concatenate, _) => concatenate(states, groups),
        }
    }
}

fn add<T: ArrowPrimitiveType>(states: &ArrayRef, groups: Grouping) -> Result<ArrayRef> {
    let addends = states.as_primitive::<T>().values();
    let mut sums = vec![T::Native::ZERO; groups.count];
    let mut has_addends = vec![false; groups.count];
    let mut overflows = false;
    groups.for_each_row(states, |row, group| {
        match sums[group].add_checked(addends[row]) {
            Ok(sum) => sums[group] = sum,
            Err(_) => overflows = true,
        }
        has_addends[group] = true;
    });
    if overflows {
        return Err(too_many_digits());
    }
    let nulls = has_addends.contains(&false).then(|| has_addends.into());
    Ok(Arc::new(PrimitiveArray::<T>::new(sums.into(), nulls)))
}

fn add_floats(states: &ArrayRef, groups: Grouping) -> Result<ArrayRef> {
    let addends = states.as_binary::<i32>();
    let mut sums = BinaryBuilder::new();
    let mut sum = FloatSum::default();
    let mut parts = Vec::new();
    groups.for_each_group(states, |rows| {
        sum.clear();
        parts.clear();
        rows.iter().for_each(|row| sum.add_parts(addends.value(*row as usize)));
        sum.write_parts(&mut parts);
        sums.append_option((!rows.is_empty()).then_some(&parts));
        Ok(())
    })?;
    Ok(Arc::new(sums.finish()))
}

/// The states are ordered by `values`, which have the type `ty`.
fn extreme(states: &ArrayRef, values: &ArrayRef, groups: Grouping, ty: &SqlType, wanted: Ordering) -> Result<ArrayRef> {
    let order = comparator(ty, values, values)?;
    let mut best = vec![None::<u32>; groups.count];
    groups.for_each_row(values, |row, group| {
        if best[group].is_none_or(|so_far| order(row, so_far as usize) == wanted) {
            best[group] = Some(row as u32);
        }
    });
    Ok(take(states, &UInt32Array::from(best), None)?)
}

fn join_texts(states: &ArrayRef, groups: Grouping, separator: &str) -> Result<ArrayRef> {
    let texts = states.as_string::<i32>();
    let mut bytes = Vec::new();
    let mut lengths = Vec::new();
    let mut has_texts = Vec::new();
    groups.for_each_group(states, |rows| {
        let start = bytes.len();
        for (position, row) in rows.iter().enumerate() {
            bytes.extend_from_slice(if position > 0 { separator.as_bytes() } else { b"" });
            bytes.extend_from_slice(texts.value(*row as usize).as_bytes());
            check_size(bytes.len() - start)?;
        }
        lengths.push(bytes.len() - start);
        has_texts.push(!rows.is_empty());
        Ok(())
    })?;
    Ok(Arc::new(StringArray::try_new(
        OffsetBuffer::from_lengths(lengths),
        bytes.into(),
        Some(has_texts.into()),
    )?))
}

fn concatenate(states: &ArrayRef, groups: Grouping) -> Result<ArrayRef> {
    let lists = states.as_list::<i32>();
    let mut items = Vec::new();
    let mut lengths = Vec::new();
    groups.for_each_group(states, |rows| {
        let start = items.len();
        for row in rows.iter().map(|row| *row as usize) {
            items.extend(lists.offsets()[row] as u32..lists.offsets()[row + 1] as u32);
        }
        lengths.push(items.len() - start);
        Ok(())
    })?;
    let (field, ..) = lists.clone().into_parts();
    let nulls = NullBuffer::from_iter(lengths.iter().map(|length| *length > 0));
    let items = take(lists.values(), &UInt32Array::from(items), None)?;
    let joined = ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, Some(nulls))?;
    if arrays::bytes(&joined, 0..joined.len()) > limits::RECORD_BYTES {
        (0..joined.len()).try_for_each(|group| check_size(arrays::bytes(&joined, group..group + 1)))?;
    }
    Ok(Arc::new(joined))
}
