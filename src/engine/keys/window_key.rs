//! The bytes by which a window sorts its rows: the length of the partition's key, that key, and the key of the order.
//! Partitions come in no useful order, but the rows of each are together.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Int64Type};

use crate::engine::exec::layout::Slot;

const LENGTH_BYTES: usize = size_of::<u32>();

/// `partition` is a group's key, and `order` any sort key.
pub fn window_key(partition: Slot, order: Option<Slot>) -> Slot {
    let arguments = Vec::from_iter([partition].into_iter().chain(order));
    Slot::hidden("window key", DataType::Binary, arguments, |keys, rows| {
        let partitions = &keys[0];
        let integers = partitions.as_primitive_opt::<Int64Type>();
        let others = partitions.as_binary_opt::<i32>();
        let order = keys.get(1).map(|keys| keys.as_binary::<i32>());
        let (mut bytes, mut lengths) = (Vec::<u8>::new(), Vec::with_capacity(rows));
        for row in 0..rows {
            let start = bytes.len();
            let integer = integers.map_or(0, |integers| integers.value(row)).to_be_bytes();
            let key = others.map_or(&integer[..], |others| others.value(row));
            if partitions.is_valid(row) {
                // One more, since 0 stands for null.
                bytes.extend_from_slice(&(key.len() as u32 + 1).to_be_bytes());
                bytes.extend_from_slice(key);
            } else {
                bytes.extend_from_slice(&[0; LENGTH_BYTES]);
            }
            if let Some(order) = order {
                bytes.extend_from_slice(order.value(row));
            }
            lengths.push(bytes.len() - start);
        }
        let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
        Ok(Arc::new(BinaryArray::try_new(offsets, Buffer::from_vec(bytes), None)?))
    })
}

/// The bytes of a [`window_key`] that its partition has in common, and the rest.
pub fn split_window_key(key: &[u8]) -> (&[u8], &[u8]) {
    let length = key.first_chunk().map_or(0, |length| u32::from_be_bytes(*length));
    key.split_at(LENGTH_BYTES + length.saturating_sub(1) as usize)
}
