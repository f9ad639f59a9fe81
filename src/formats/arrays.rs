//! The sizes of Arrow arrays, and their stored form: one self-contained IPC stream a block.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, downcast_dictionary_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::model::{Error, Result};

pub fn record_batch(columns: impl Iterator<Item = (String, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, Vec<_>) =
        columns.map(|(name, a)| (Field::new(name, a.data_type().clone(), true), a)).unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

pub fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let size: usize = batch.columns().iter().map(|array| bytes(array, 0..array.len()) + array.len() / 8 + 512).sum();
    let mut writer = StreamWriter::try_new(Vec::with_capacity(size + 1024), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

pub fn decode(mut bytes: Buffer) -> Result<RecordBatch> {
    StreamDecoder::new().decode(&mut bytes)?.ok_or_else(|| Error::internal("a stored block is damaged"))
}

/// The same values, holding on to little memory but their own.
pub fn compact(array: ArrayRef) -> Result<ArrayRef> {
    if array.get_buffer_memory_size() <= bytes(&array, 0..array.len()) * 5 / 4 + 256 {
        return Ok(array);
    }
    Ok(arrow::compute::take(&array, &UInt32Array::from_iter_values(0..array.len() as u32), None)?)
}

/// The size that some rows have, once any dictionary or view is unpacked.
pub fn bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    fn between<O: arrow::array::OffsetSizeTrait>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    let views = |views: &[u128]| views[rows.clone()].iter().map(|view| *view as u32 as usize).sum::<usize>();
    let own = rows.len() * 4;
    match array.data_type() {
        DataType::Utf8 => own + between(array.as_string::<i32>().offsets(), &rows).len(),
        DataType::Binary => own + between(array.as_binary::<i32>().offsets(), &rows).len(),
        DataType::LargeUtf8 => own + between(array.as_string::<i64>().offsets(), &rows).len(),
        DataType::LargeBinary => own + between(array.as_binary::<i64>().offsets(), &rows).len(),
        DataType::Utf8View => own + views(array.as_string_view().views()),
        DataType::BinaryView => own + views(array.as_binary_view().views()),
        DataType::List(_) => {
            own + bytes(array.as_list::<i32>().values(), between(array.as_list::<i32>().offsets(), &rows))
        }
        DataType::LargeList(_) => {
            own + bytes(array.as_list::<i64>().values(), between(array.as_list::<i64>().offsets(), &rows))
        }
        DataType::Map(..) => own + bytes(array.as_map().entries(), between(array.as_map().offsets(), &rows)),
        &DataType::FixedSizeList(_, size) => {
            bytes(array.as_fixed_size_list().values(), rows.start * size as usize..rows.end * size as usize)
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|child| bytes(child, rows.clone())).sum(),
        DataType::FixedSizeBinary(size) => rows.len() * *size as usize,
        data => downcast_dictionary_array!(
            array => rows.filter_map(|row| array.key(row)).map(|key| bytes(array.values(), key..key + 1)).sum(),
            _ => rows.len() * data.primitive_width().unwrap_or(1)
        ),
    }
}

pub fn add_row_bytes(array: &dyn Array, sizes: &mut [u32]) {
    let add = |size: &mut u32, more: usize| *size = size.saturating_add(more.try_into().unwrap_or(u32::MAX));
    match (array.data_type().primitive_width(), array.as_string_opt::<i32>()) {
        (Some(width), _) => sizes.iter_mut().for_each(|size| *size = size.saturating_add(width as u32)),
        (_, Some(text)) => {
            let ends = text.value_offsets().iter().zip(&text.value_offsets()[1..]);
            sizes
                .iter_mut()
                .zip(ends)
                .for_each(|(size, (start, end))| *size = size.saturating_add((end - start) as u32 + 4))
        }
        _ => sizes.iter_mut().enumerate().for_each(|(row, size)| add(size, bytes(array, row..row + 1))),
    }
}
