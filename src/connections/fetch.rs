//! Finds the files of a table, and fetches of each what a job needs.

use std::ops::Range;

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

/// The files of a folder that hold rows, in the order of their paths.
pub fn list_parts(place: &dyn Place, folder: &str) -> Result<Vec<Entry>> {
    let mut parts = place.list(folder)?;
    read::refuse_table_formats(parts.iter().map(|part| &part.path[folder.len()..]))?;
    // Spark leaves an empty part for each task that had no rows.
    parts.retain(|part| part.bytes > 0 && read::folder_columns(&part.path[folder.len()..]).is_some());
    if parts.is_empty() {
        return Err(failed(format_args!(
            "There is no folder {}, or it has no files",
            quoted(folder)
        )));
    }
    parts.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(parts)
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
    let is_read_in_part = options.mentions.is_some() || options.split.is_some();
    if is_read_in_part && file.bytes > 2 * WORTH_A_REQUEST {
        *copy = used_columns(place, file, options, store).map_err(|error| error.within(quoted(&file.path)))?;
    }
    match copy {
        Some(copy) => copy.reader().map(Content::File),
        None => place.open_with(file, options),
    }
}
