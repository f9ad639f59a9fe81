//! Gives equal arrays equal bytes. An Arrow file holds an array's buffers as they are, and those may have any
//! value under a null, such as that of a row which did not match.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, FixedSizeListArray, ListArray, MapArray, StringArray,
    StructArray, UInt32Array, make_array,
};
use arrow::buffer::{BooleanBuffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{nullif, take};
use arrow::datatypes::DataType;

use crate::model::Result;

/// The same values, with zeros or nothing under each null and after the last bit of each bitmap.
pub fn canonical(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = array.len();
    let nulls = (array.null_count() > 0).then(|| NullBuffer::new(bits(rows, |row| array.is_valid(row))));
    // A child with `width` values for each row is null wherever the row is.
    let masked = |child: &ArrayRef, width: usize| {
        let is_hidden = BooleanArray::new(bits(child.len(), |value| array.is_null(value / width)), None);
        canonical(&nullif(child, &is_hidden)?)
    };
    Ok(match array.data_type() {
        DataType::Null => array.clone(),
        DataType::Boolean => {
            let values = array.as_boolean();
            Arc::new(BooleanArray::new(
                bits(rows, |row| values.is_valid(row) && values.value(row)),
                nulls,
            ))
        }
        DataType::Utf8 if nulls.is_some() => Arc::new(array.as_string::<i32>().iter().collect::<StringArray>()),
        DataType::Binary if nulls.is_some() => Arc::new(array.as_binary::<i32>().iter().collect::<BinaryArray>()),
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let (offsets, items) = present_items(array, list.offsets(), list.values())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        DataType::Map(entry, is_sorted) => {
            let map = array.as_map();
            let (offsets, entries) = present_items(array, map.offsets(), map.entries())?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries.as_struct().clone(),
                nulls,
                *is_sorted,
            )?)
        }
        DataType::FixedSizeList(item, size @ 1..) => {
            let items = masked(array.as_fixed_size_list().values(), *size as usize)?;
            Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, nulls)?)
        }
        DataType::Struct(fields) => {
            let children = array
                .as_struct()
                .columns()
                .iter()
                .map(|child| masked(child, 1))
                .collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows)?)
        }
        DataType::FixedSizeBinary(width) => with_zeros(array, *width as usize, nulls)?,
        other => match other.primitive_width() {
            Some(width) => with_zeros(array, width, nulls)?,
            None => make_array(array.to_data().into_builder().nulls(nulls).build()?),
        },
    })
}

fn bits(count: usize, is_set: impl FnMut(usize) -> bool) -> BooleanBuffer {
    BooleanBuffer::collect_bool(count, is_set)
}

/// For an array whose values have `width` bytes each.
fn with_zeros(array: &ArrayRef, width: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let data = array.to_data();
    let Some(present) = &nulls else {
        return Ok(make_array(data.into_builder().nulls(None).build()?));
    };
    let stored = &data.buffers()[0][data.offset() * width..];
    let mut values = MutableBuffer::from_len_zeroed(array.len() * width);
    for (start, end) in present.valid_slices() {
        values[start * width..end * width].copy_from_slice(&stored[start * width..end * width]);
    }
    Ok(make_array(
        data.into_builder()
            .offset(0)
            .buffers(vec![values.into()])
            .nulls(nulls)
            .build()?,
    ))
}

/// The items of those lists that are not null, and their offsets.
fn present_items(
    lists: &ArrayRef,
    offsets: &OffsetBuffer<i32>,
    items: &dyn Array,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let range = |row: usize| {
        if lists.is_valid(row) {
            offsets[row] as u32..offsets[row + 1] as u32
        } else {
            0..0
        }
    };
    let ranges = || (0..lists.len()).map(range);
    let kept = take(items, &UInt32Array::from_iter_values(ranges().flatten()), None)?;
    Ok((
        OffsetBuffer::from_lengths(ranges().map(|range| range.len())),
        canonical(&kept)?,
    ))
}
