//! Fetches of a file what a job needs.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

use super::place::{Entry, Place, failed};
use crate::formats::read::{self, Content};
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::storage::{Scratch, Store};

const PARQUET_MAGIC: &[u8; 4] = b"PAR1";
/// The footer's length, and the magic.
const TAIL_BYTES: u64 = 8;
/// A smaller file takes longer in several requests than whole. So does a smaller gap between two columns.
const WORTH_A_REQUEST: u64 = 64 << 10;
/// The most that is fetched at once.
const RANGE_BYTES: u64 = 8 << 20;

/// Some bytes of a file in a folder or a bucket.
pub fn read_at(place: &dyn Place, file: &Entry, range: Range<u64>) -> Result<Bytes> {
    if let Some(bytes) = place.read_range(file, range.clone())? {
        return Ok(bytes);
    }
    let Content::File(opened) = place.open(file)? else {
        return Err(failed("The file cannot be read in ranges"));
    };
    let mut bytes = vec![0; (range.end - range.start) as usize];
    opened.read_exact_at(&mut bytes, range.start).map_err(failed)?;
    Ok(bytes.into())
}

fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged = Vec::<Range<u64>>::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end.saturating_add(WORTH_A_REQUEST) => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

/// A copy of a Parquet file with holes in the places of the columns that the job cannot use. Nothing for another file.
///
/// The Parquet library's own remote readers keep all of a row group's columns in memory. With a sparse file on disk,
/// the reader of local files does the work, and stays within its memory however large a row group is.
fn used_columns(place: &dyn Place, file: &Entry, options: &ReadOptions, store: &Store) -> Result<Option<Scratch>> {
    let tail_start = file.bytes - TAIL_BYTES;
    let Some(tail) = place.read_range(file, tail_start..file.bytes)? else {
        return Ok(None);
    };
    let Some((length, magic)) = tail.split_first_chunk() else {
        return Ok(None);
    };
    let footer_bytes = u64::from(u32::from_le_bytes(*length));
    if magic != PARQUET_MAGIC || !(1..=tail_start.min(RANGE_BYTES)).contains(&footer_bytes) {
        return Ok(None);
    }
    let footer_start = tail_start - footer_bytes;
    let Some(footer) = place.read_range(file, footer_start..tail_start)? else {
        return Ok(None);
    };
    let copy = store.scratch()?;
    copy.write_at(0, PARQUET_MAGIC)?;
    copy.write_at(footer_start, &[footer.as_ref(), &tail].concat())?;
    for range in merged(read::used_ranges(&footer, options)?) {
        let end = range.end.min(footer_start);
        for start in (range.start..end).step_by(RANGE_BYTES as usize) {
            let Some(bytes) = place.read_range(file, start..end.min(start + RANGE_BYTES))? else {
                return Ok(None);
            };
            copy.write_at(start, &bytes)?;
        }
    }
    Ok(Some(copy))
}

/// `copy` takes any copy that is made, which counts against the quota for as long as it stays there.
pub fn open_file(
    place: &dyn Place,
    file: &Entry,
    options: &ReadOptions,
    store: &Store,
    copy: &mut Option<Scratch>,
) -> Result<Content> {
    *copy = None;
    let is_read_in_part = options.projection.is_some() || options.split.is_some();
    if is_read_in_part && file.bytes > 2 * WORTH_A_REQUEST {
        *copy = used_columns(place, file, options, store).map_err(|error| error.within(quoted(&file.path)))?;
    }
    match copy {
        Some(copy) => copy.reader().map(Content::File),
        None => place.open_with(file, options),
    }
}
