//! The sizes of Arrow arrays, and their stored form: one self-contained IPC stream a block.

use std::collections::HashMap;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, downcast_dictionary_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::read_record_batch;
use arrow::ipc::root_as_message_with_opts;
use arrow::ipc::writer::StreamWriter;

use crate::model::{Error, Result, column};

/// What a value of varying size takes beside its own bytes.
pub const OFFSET_BYTES: usize = size_of::<i32>();
/// Text up to this size stays in the processor's cache.
const CACHED_BYTES: usize = 512 << 10;
/// Of more rows, the first would have left that cache before they are copied.
const MOST_FETCHED_ROWS: usize = 8192;

pub fn record_batch(columns: impl Iterator<Item = (String, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns
        .map(|(name, a)| (Field::new(name, a.data_type().clone(), true), a))
        .unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        arrays,
        &options,
    )?)
}

pub fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    // Each array also has its bits for nulls, its padding, and its entries in the two messages.
    let size: usize = batch
        .columns()
        .iter()
        .map(|array| bytes(array, 0..array.len()) + array.len() / 8 + 512)
        .sum();
    let mut writer = StreamWriter::try_new(Vec::with_capacity(size + 1024), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

/// Reads what [`encode`] wrote: a schema and one batch. Arrow's own reader of streams refuses deep schemas.
pub fn decode(mut bytes: Buffer) -> Result<RecordBatch> {
    let damaged = || Error::internal("a stored block is damaged");
    let limits = column::ipc_limits();
    let first = next_message(&mut bytes).ok_or_else(damaged)?;
    let schema = root_as_message_with_opts(&limits, &first)
        .ok()
        .and_then(|message| message.header_as_schema());
    let schema = Arc::new(fb_to_schema(schema.ok_or_else(damaged)?));
    let second = next_message(&mut bytes).ok_or_else(damaged)?;
    let message = root_as_message_with_opts(&limits, &second).map_err(|_| damaged())?;
    let batch = message.header_as_record_batch().ok_or_else(damaged)?;
    Ok(read_record_batch(
        &bytes,
        batch,
        schema,
        &HashMap::new(),
        None,
        &message.version(),
    )?)
}

/// Takes a message off the start of a stream, without its body. It follows a marker and its length, of 32 bits each.
fn next_message(stream: &mut Buffer) -> Option<Buffer> {
    const PREFIX_BYTES: usize = 8;
    let length = u32::from_le_bytes(*stream.first_chunk::<PREFIX_BYTES>()?.last_chunk()?) as usize;
    stream.get(..PREFIX_BYTES + length)?;
    let message = stream.slice_with_length(PREFIX_BYTES, length);
    stream.advance(PREFIX_BYTES + length);
    Some(message)
}

/// Whether so little of some memory is unused that a copy would not pay.
pub fn is_tight(held_bytes: usize, used_bytes: usize) -> bool {
    held_bytes <= used_bytes + used_bytes / 4 + 256
}

/// The same values, holding on to little memory but their own.
pub fn compact(array: ArrayRef) -> Result<ArrayRef> {
    if is_tight(array.get_buffer_memory_size(), bytes(&array, 0..array.len())) {
        return Ok(array);
    }
    copy(&array)
}

/// The same values. Unlike a slice, a copy of a list has no items but its own.
pub fn copy(array: &dyn Array) -> Result<ArrayRef> {
    Ok(arrow::compute::take(
        array,
        &UInt32Array::from_iter_values(0..array.len() as u32),
        None,
    )?)
}

/// Brings some rows of a large array of text or bytes into the processor's cache, so that the waits for them overlap.
/// A copy waits for each value in turn. Rows past its end are passed over.
pub fn fetch(array: &dyn Array, rows: &[u32]) {
    let (offsets, data) = match (array.as_string_opt::<i32>(), array.as_binary_opt::<i32>()) {
        (Some(texts), _) => (texts.value_offsets(), texts.value_data()),
        (_, Some(values)) => (values.value_offsets(), values.value_data()),
        _ => return,
    };
    if (offsets[array.len()] - offsets[0]) as usize <= CACHED_BYTES || rows.len() > MOST_FETCHED_ROWS {
        return;
    }
    let byte = |offset: i32| data.get(offset as usize).copied().unwrap_or(0);
    let both_ends = |row: &u32| match offsets.get(*row as usize..) {
        Some([start, end, ..]) => byte(*start) ^ byte(end - 1),
        _ => 0,
    };
    black_box(rows.iter().map(both_ends).fold(0, |touched, ends| touched ^ ends));
}

/// The size that some rows have, once any dictionary or view is expanded.
pub fn bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    fn between<O: arrow::array::OffsetSizeTrait>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    // A view's low 32 bits are its length.
    let views = |views: &[u128]| {
        views[rows.clone()]
            .iter()
            .map(|view| *view as u32 as usize)
            .sum::<usize>()
    };
    let own = rows.len() * OFFSET_BYTES;
    match array.data_type() {
        DataType::Utf8 => own + between(array.as_string::<i32>().offsets(), &rows).len(),
        DataType::Binary => own + between(array.as_binary::<i32>().offsets(), &rows).len(),
        DataType::LargeUtf8 => own + between(array.as_string::<i64>().offsets(), &rows).len(),
        DataType::LargeBinary => own + between(array.as_binary::<i64>().offsets(), &rows).len(),
        DataType::Utf8View => own + views(array.as_string_view().views()),
        DataType::BinaryView => own + views(array.as_binary_view().views()),
        DataType::List(_) => {
            own + bytes(
                array.as_list::<i32>().values(),
                between(array.as_list::<i32>().offsets(), &rows),
            )
        }
        DataType::LargeList(_) => {
            own + bytes(
                array.as_list::<i64>().values(),
                between(array.as_list::<i64>().offsets(), &rows),
            )
        }
        DataType::Map(..) => own + bytes(array.as_map().entries(), between(array.as_map().offsets(), &rows)),
        &DataType::FixedSizeList(_, size) => bytes(
            array.as_fixed_size_list().values(),
            rows.start * size as usize..rows.end * size as usize,
        ),
        DataType::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .map(|child| bytes(child, rows.clone()))
            .sum(),
        DataType::FixedSizeBinary(size) => rows.len() * *size as usize,
        data => downcast_dictionary_array!(
            array => rows.filter_map(|row| array.key(row)).map(|key| bytes(array.values(), key..key + 1)).sum(),
            _ => rows.len() * data.primitive_width().unwrap_or(1)
        ),
    }
}

/// Adds the size of each row's value.
pub fn add_row_bytes(array: &dyn Array, sizes: &mut [u32]) {
    fn add(sizes: &mut [u32], more: impl Iterator<Item = usize>) {
        for (size, more) in sizes.iter_mut().zip(more) {
            *size = size.saturating_add(more.try_into().unwrap_or(u32::MAX));
        }
    }
    let lengths = |offsets: &'_ arrow::buffer::OffsetBuffer<i32>, sizes: &mut [u32]| {
        add(sizes, offsets.lengths().map(|length| length + OFFSET_BYTES))
    };
    // A view's low 32 bits are its length.
    let views =
        |views: &[u128], sizes: &mut [u32]| add(sizes, views.iter().map(|view| *view as u32 as usize + OFFSET_BYTES));
    match (array.data_type(), array.data_type().primitive_width()) {
        (_, Some(width)) => add(sizes, std::iter::repeat(width)),
        (DataType::Utf8, _) => lengths(array.as_string::<i32>().offsets(), sizes),
        (DataType::Binary, _) => lengths(array.as_binary::<i32>().offsets(), sizes),
        (DataType::Utf8View, _) => views(array.as_string_view().views(), sizes),
        (DataType::BinaryView, _) => views(array.as_binary_view().views(), sizes),
        (DataType::Null | DataType::Boolean | DataType::FixedSizeBinary(_), _) => {
            add(sizes, std::iter::repeat(bytes(array, 0..1)));
        }
        (DataType::List(item), _) if item.data_type().is_primitive() => {
            let width = item.data_type().primitive_width().unwrap_or(1);
            let counts = array.as_list::<i32>().offsets().lengths();
            add(sizes, counts.map(|count| OFFSET_BYTES + count * width));
        }
        (DataType::LargeList(item), _) if item.data_type().is_primitive() => {
            let width = item.data_type().primitive_width().unwrap_or(1);
            let counts = array.as_list::<i64>().offsets().lengths();
            add(sizes, counts.map(|count| OFFSET_BYTES + count * width));
        }
        _ => add(sizes, (0..array.len()).map(|row| bytes(array, row..row + 1))),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        BinaryViewArray, BooleanArray, FixedSizeBinaryArray, LargeListArray, ListArray, NullArray, StringViewArray,
    };
    use arrow::datatypes::Int16Type;

    use super::*;

    #[test]
    fn the_sizes_of_rows_are_those_of_their_values() {
        let texts = [Some("a"), None, Some("a text that a view cannot hold")];
        let lists = [Some(vec![Some(1_i16)]), None, Some(vec![Some(2), None, Some(3)])];
        let arrays: [ArrayRef; 7] = [
            Arc::new(ListArray::from_iter_primitive::<Int16Type, _, _>(lists.clone())),
            Arc::new(LargeListArray::from_iter_primitive::<Int16Type, _, _>(lists)),
            Arc::new(StringViewArray::from_iter(texts)),
            Arc::new(BinaryViewArray::from_iter(texts)),
            Arc::new(BooleanArray::from(vec![true; 3])),
            Arc::new(FixedSizeBinaryArray::new_null(16, 3)),
            Arc::new(NullArray::new(3)),
        ];
        for array in arrays.map(|array| array.slice(1, 2)) {
            let mut sizes = [0; 2];
            add_row_bytes(&array, &mut sizes);
            assert_eq!(sizes, [0, 1].map(|row| bytes(&array, row..row + 1) as u32));
        }
    }
}
