//! Stores a packed segment again without its dead rows. It stays packed, so scans still skip blocks by their bounds.

use std::sync::Arc;

use arrow::buffer::Buffer;

use super::segment::{SegmentReader, SegmentWriter};
use super::{Durability, FilePin, Store};
use crate::formats::packed::Packing;
use crate::formats::selection::Selection;
use crate::formats::{arrays, packed};
use crate::model::Result;
use crate::model::dataset::{BlockFormat, Segment};
use crate::runtime::stop::Stop;

pub fn repack(store: &Arc<Store>, segment: &Segment, stop: &Stop) -> Result<(Segment, FilePin)> {
    let reader = SegmentReader::open(store, segment, stop)?;
    let mut writer = SegmentWriter::new(store, Durability::Durable)?;
    let mut unpacked_bytes = 0;
    let mut first_row = 0;
    for block in reader.blocks() {
        stop.check()?;
        let stored_rows = first_row..first_row + u64::from(block.rows);
        first_row = stored_rows.end;
        let live = segment.dead.live_among(stored_rows);
        let selection = Selection {
            block_rows: block.rows as usize,
            rows: live.as_deref(),
        };
        if selection.count() == 0 {
            continue;
        }
        let bytes = Buffer::from(reader.read(*block)?);
        let mut columns = Vec::new();
        for (position, column) in segment.columns.iter().enumerate() {
            let array = packed::unpack_rows(packed::find_column(&bytes, position)?, &column.ty.data, selection)?;
            unpacked_bytes += arrays::bytes(&array, 0..array.len()) as u64;
            columns.push(Some(array));
        }
        writer.push_packed(&packed::pack(&columns, Packing::Small)?, selection.count())?;
    }
    let (mut repacked, pin) = writer.publish(
        BlockFormat::Packed,
        segment.columns.clone(),
        segment.nulls.clone(),
        stop,
    )?;
    repacked.unpacked_bytes = Some(unpacked_bytes);
    repacked.largest_block = segment.largest_block;
    repacked.statistics.clone_from(&segment.statistics);
    Ok((repacked, pin))
}
