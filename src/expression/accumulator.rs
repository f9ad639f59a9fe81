//! Makes one state of those that the rows of a group have. The result is the same however the rows are cut into runs
//! that are reduced first, so it depends on neither threads nor spilling.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};

use super::compare::comparator;
use super::group_states::{FloatSums, GroupStates, Grouping, extremes, sums, text_extremes};
use super::types::SqlType;
use super::values::float;
use super::values::interval::Interval;
use super::values::numeric::Numeric;
use crate::formats::arrays;
use crate::formats::value::notation;
use crate::model::reading::Reading;
use crate::model::{Code, Result, limits};

#[derive(Clone)]
pub enum Accumulator {
    /// Of integers of 64, 128 or 256 bits.
    Add,
    /// Of the parts of exact sums of floats.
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

impl Grouping<'_> {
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

    /// For states of the type `data`. Nothing where it needs its rows in order, or all at once.
    pub fn in_place(&self, data: &DataType) -> Option<Box<dyn GroupStates>> {
        match self {
            Self::Add => Some(integer_sums(data)),
            Self::AddFloats => Some(Box::new(FloatSums::default())),
            Self::Extreme { ty, wanted } => extremes_of(ty, *wanted),
            Self::ExtremeValue { .. } | Self::JoinTexts(_) | Self::Concatenate => None,
        }
    }

    /// The state of each group, where the rows are in order and each group has one.
    pub fn reduce(&self, states: &ArrayRef, groups: Grouping) -> Result<ArrayRef> {
        let added = |mut totals: Box<dyn GroupStates>| -> Result<ArrayRef> {
            totals.add(states, &[], groups)?;
            Ok(totals.finish())
        };
        match self {
            Self::Add => added(integer_sums(states.data_type())),
            Self::AddFloats => added(Box::<FloatSums>::default()),
            Self::Extreme { ty, wanted } => extreme(states, states, groups, ty, *wanted),
            Self::ExtremeValue { reading, wanted } => {
                let values = notation::values(states, reading)?;
                extreme(
                    states,
                    &values,
                    groups,
                    &SqlType::Stored(reading.ty.data.clone()),
                    *wanted,
                )
            }
            Self::JoinTexts(separator) => join_texts(states, groups, separator),
            Self::Concatenate => concatenate(states, groups),
        }
    }
}

fn integer_sums(data: &DataType) -> Box<dyn GroupStates> {
    match data {
        DataType::Int64 => sums::<Int64Type, _>(i64::checked_add),
        DataType::Decimal128(..) => sums::<Decimal128Type, _>(i128::checked_add),
        _ => sums::<Decimal256Type, _>(i256::checked_add),
    }
}

fn extremes_of(ty: &SqlType, wanted: Ordering) -> Option<Box<dyn GroupStates>> {
    let by_length = |a: Interval, b: Interval| a.total_nanos().cmp(&b.total_nanos());
    Some(match ty {
        SqlType::Boolean => extremes::<bool, _>(|a, b| a.cmp(&b), wanted),
        SqlType::Integer { .. } => extremes::<i64, _>(|a, b| a.cmp(&b), wanted),
        SqlType::Moment { .. } => extremes::<i128, _>(|a, b| a.cmp(&b), wanted),
        SqlType::Numeric(_) => extremes::<Numeric, _>(Numeric::compare, wanted),
        SqlType::Float(_) => extremes::<f64, _>(float::compare, wanted),
        SqlType::Interval { .. } => extremes::<Interval, _>(by_length, wanted),
        SqlType::Text => text_extremes(wanted),
        _ => return None,
    })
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
