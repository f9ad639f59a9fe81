//! Finds the pages of a column chunk that may have values which pass a filter, by the chunk's column index.
//!
//! The index has no checksum, so it is used only where it agrees with the footer and the pages' headers, and shows the
//! pages in ascending order. Those headers also tell each page's rows, and the library passes over pages by them, so
//! the offset index is not read. The library would read the indexes of all chunks at once, whatever size they state.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use parquet::column::page::PageReader;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::pages::SharedFile;

/// Enough for 10,000 pages.
const MOST_INDEX_BYTES: usize = 256 << 10;

/// The start of a `ColumnIndex` in Thrift's compact protocol: three lists, with an item for each page.
struct ColumnIndex<'a>(&'a [u8]);

impl ColumnIndex<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn list_length(&mut self) -> Option<usize> {
        const NEXT_FIELD_IS_LIST: u8 = 0x19;
        const LENGTH_FOLLOWS: u8 = 15;
        self.byte().filter(|field| *field == NEXT_FIELD_IS_LIST)?;
        let short = self.byte()? >> 4;
        if short != LENGTH_FOLLOWS {
            return Some(short.into());
        }
        let low = usize::from(self.byte()?);
        if low < 0x80 {
            return Some(low);
        }
        let high = self.byte().filter(|high| *high < 0x80)?;
        Some((low & 0x7f) | (usize::from(high) << 7))
    }

    /// Nothing where a page has only nulls, and so no bounds.
    fn integers(&mut self) -> Option<Vec<i64>> {
        let count = self.list_length()?;
        let integer = |_| {
            let length = usize::from(self.byte()?);
            let bytes = self.0.split_off(..length)?;
            let narrow = bytes.try_into().map(|bytes| i64::from(i32::from_le_bytes(bytes)));
            narrow.or_else(|_| bytes.try_into().map(i64::from_le_bytes)).ok()
        };
        (0..count).map(integer).collect()
    }

    /// The least and the greatest value of each page in turn, if they ascend from one of `extremes` to the other.
    fn bounds(mut self, extremes: &RangeInclusive<i64>) -> Option<Vec<i64>> {
        let null_flags = self.list_length()?;
        self.0 = self.0.get(null_flags..)?;
        let (least, greatest) = (self.integers()?, self.integers()?);
        let bounds = Vec::from_iter(least.iter().zip(&greatest).flat_map(|(low, high)| [*low, *high]));
        let has_extremes = bounds.first() == Some(extremes.start()) && bounds.last() == Some(extremes.end());
        (least.len() == greatest.len() && has_extremes && bounds.is_sorted()).then_some(bounds)
    }
}

/// Each page is taken to reach to the bounds of its neighbours, so that no one damaged bound loses a row.
fn pages_within(bounds: &[i64], may_pass: impl Fn(RangeInclusive<i64>) -> bool) -> Option<Range<usize>> {
    let reach = |page: usize| bounds[(2 * page).saturating_sub(1)]..=bounds[(2 * page + 2).min(bounds.len() - 1)];
    let mut passing = (0..bounds.len() / 2).filter(|page| may_pass(reach(*page)));
    let first = passing.next()?;
    Some(first..passing.next_back().unwrap_or(first) + 1)
}

/// The first row of each of `count` data pages, and then `rows`.
fn page_starts(file: &SharedFile, chunk: &ColumnChunkMetaData, count: usize, rows: usize) -> Option<Vec<usize>> {
    let mut pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, rows, None).ok()?;
    let mut starts = vec![0_usize];
    while starts.len() <= count {
        let page = pages.peek_next_page().ok()??;
        if !page.is_dict {
            starts.push(starts.last()?.checked_add(page.num_levels?)?);
        }
        pages.skip_next_page().ok()?;
    }
    (starts.last() == Some(&rows)).then_some(starts)
}

/// The rows outside which a flat chunk of `rows` signed integers has no page for whose bounds `may_pass` holds.
/// `extremes` are the footer's.
pub fn rows_within(
    file: &SharedFile,
    chunk: &ColumnChunkMetaData,
    rows: usize,
    extremes: &RangeInclusive<i64>,
    may_pass: impl Fn(RangeInclusive<i64>) -> bool,
) -> Option<Range<usize>> {
    let start = u64::try_from(chunk.column_index_offset()?).ok()?;
    let length = usize::try_from(chunk.column_index_length()?).ok()?;
    let index = file.get_bytes(start, length.min(MOST_INDEX_BYTES)).ok()?;
    let bounds = ColumnIndex(&index).bounds(extremes)?;
    let count = bounds.len() / 2;
    let pages = pages_within(&bounds, may_pass).filter(|pages| pages.len() < count)?;
    let starts = page_starts(file, chunk, count, rows)?;
    Some(starts[pages.start]..starts[pages.end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_one_damaged_bound_loses_a_page() {
        let bounds = [0, 9, 10, 19, 19, 30, 35, 40];
        assert_eq!(pages_within(&bounds, |page| page.contains(&12)), Some(1..2));
        for position in 1..bounds.len() - 1 {
            for wrong in bounds[position - 1]..=bounds[position + 1] {
                let mut damaged = bounds;
                damaged[position] = wrong;
                for (page, own) in bounds.chunks(2).enumerate() {
                    for value in own[0]..=own[1] {
                        let pages = pages_within(&damaged, |reach| reach.contains(&value)).unwrap();
                        assert!(pages.contains(&page), "{value} in {damaged:?}");
                    }
                }
            }
        }
    }
}
