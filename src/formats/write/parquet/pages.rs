//! Encodes a flat column of one row group as pages.
//!
//! Doing so by hand buys speed. The `parquet` crate's writer hashes, compares and packs each value through several
//! calls, which is a large part of a job's time. With the whole column in hand, the choice of a dictionary is made
//! once, the statistics come from its few values, and codes are packed eight at a time. The library still writes the
//! pages' headers and the footer.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use parquet::basic::{Compression as Codec, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::hybrid;
use super::values::{Dictionary, Values};

/// The library's limits for a page, which readers are used to.
const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;
/// Snappy is slowest on text such as UUIDs and hashes, where it finds many matches that save little. After a page of
/// which it saved less than one part in this many, it is not tried on the next few.
const LEAST_SAVING: usize = 10;
const UNTRIED_PAGES: usize = 7;

pub struct FlatChunk {
    pub bytes: Bytes,
    /// Its offsets count from the start of `bytes`.
    pub close: ColumnCloseResult,
}

type Compress = fn(&[u8]) -> Result<Vec<u8>>;

fn compressor(codec: Codec) -> Option<Compress> {
    /// The library's default.
    const ZSTD_LEVEL: i32 = 1;
    let compress: Compress = match codec {
        Codec::UNCOMPRESSED => |page| Ok(page.to_vec()),
        Codec::SNAPPY => |page| Ok(snap::raw::Encoder::new().compress_vec(page)?),
        Codec::LZ4_RAW => |page| Ok(lz4_flex::block::compress(page)),
        Codec::ZSTD(_) => |page| Ok(zstd::bulk::compress(page, ZSTD_LEVEL)?),
        _ => return None,
    };
    Some(compress)
}

/// A Snappy block that is its length as a varint, and then all its bytes as one literal. `page` is not empty.
fn snappy_literal(page: &[u8]) -> Result<Vec<u8>> {
    /// The literal's length less one follows in 32 bits.
    const LONG_LITERAL: u8 = 63 << 2;
    let mut block = Vec::with_capacity(page.len() + 2 * size_of::<u64>());
    hybrid::push_varint(page.len(), &mut block);
    block.push(LONG_LITERAL);
    block.extend_from_slice(&u32::try_from(page.len() - 1)?.to_le_bytes());
    block.extend_from_slice(page);
    Ok(block)
}

/// The pages so far.
struct Pages {
    out: TrackedWrite<Vec<u8>>,
    codec: Codec,
    compress: Compress,
    /// How many of the next data pages are stored as Snappy's literals.
    untried_pages: usize,
    uncompressed_bytes: usize,
    /// Of the data pages.
    offsets: OffsetIndexBuilder,
    data_pages: i32,
}

impl Pages {
    fn push(
        &mut self,
        body: &[u8],
        compress: Compress,
        with_header: impl FnOnce(Bytes) -> Page,
    ) -> Result<PageWriteSpec> {
        let page = CompressedPage::new(with_header(compress(body)?.into()), body.len());
        let written = SerializedPageWriter::new(&mut self.out).write_page(page)?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok(written)
    }

    fn push_dictionary(&mut self, values: &Values) -> Result<()> {
        let mut body = Vec::new();
        values.push_plain(0..values.count(), &mut body);
        let with_header = |buf| Page::DictionaryPage {
            buf,
            num_values: values.count() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.push(&body, self.compress, with_header).map(drop)
    }

    fn push_data(&mut self, body: &[u8], rows: usize, encoding: Encoding) -> Result<()> {
        let with_header = |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let is_tried = self.untried_pages == 0;
        let written = self.push(body, if is_tried { self.compress } else { snappy_literal }, with_header)?;
        let saved = written.uncompressed_size.saturating_sub(written.compressed_size);
        if !is_tried {
            self.untried_pages -= 1;
        } else if self.codec == Codec::SNAPPY && saved < body.len() / LEAST_SAVING {
            self.untried_pages = UNTRIED_PAGES;
        }
        self.offsets.append_row_count(rows as i64);
        self.offsets
            .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        self.data_pages += 1;
        Ok(())
    }
}

/// Which of a page's rows have a value, after the length of that in 32 bits.
fn push_levels(nulls: Option<&NullBuffer>, rows: usize, body: &mut Vec<u8>) {
    let mut levels = Vec::new();
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => hybrid::push(&Vec::from_iter(nulls.iter().map(u16::from)), 1, &mut levels),
        None => hybrid::push_repeats(1, rows, 1, &mut levels),
    }
    body.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    body.extend_from_slice(&levels);
}

/// A page's codes, after their width in one byte.
fn push_codes(dictionary: &Dictionary, range: Range<usize>, body: &mut Vec<u8>) {
    let bits = dictionary.values.count().next_power_of_two().ilog2().max(1);
    body.push(bits as u8);
    hybrid::push(&dictionary.codes[range], bits, body);
}

/// Nothing for a type or a codec that is left to the library. `array` has rows.
pub fn encode(column: &ColumnDescPtr, array: &ArrayRef, codec: Codec) -> Result<Option<FlatChunk>> {
    let Some(compress) = compressor(codec) else {
        return Ok(None);
    };
    let Some(values) = Values::of(array, column.physical_type())? else {
        return Ok(None);
    };
    debug_assert_eq!((column.max_def_level(), column.max_rep_level()), (1, 0));
    let mut pages = Pages {
        out: TrackedWrite::new(Vec::new()),
        codec,
        compress,
        untried_pages: 0,
        uncompressed_bytes: 0,
        offsets: OffsetIndexBuilder::new(),
        data_pages: 0,
    };
    let dictionary = values.dictionary();
    let (distinct, encoding) = match &dictionary {
        Some(dictionary) => {
            pages.push_dictionary(&dictionary.values)?;
            (&dictionary.values, Encoding::RLE_DICTIONARY)
        }
        None => (&values, Encoding::PLAIN),
    };
    let data_offset = pages.out.bytes_written();

    let mut body = Vec::new();
    let (mut first_row, mut first_value) = (0, 0);
    let mut most_rows = PAGE_ROWS;
    while first_row < array.len() {
        let rows = most_rows.min(array.len() - first_row);
        let nulls = array.nulls().map(|nulls| nulls.slice(first_row, rows));
        let range = first_value..first_value + rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        if dictionary.is_none() && rows > 1 && values.plain_bytes(range.clone()) > PAGE_BYTES {
            most_rows = rows / 2;
            continue;
        }
        (first_row, first_value, most_rows) = (first_row + rows, range.end, PAGE_ROWS);
        body.clear();
        push_levels(nulls.as_ref(), rows, &mut body);
        match &dictionary {
            Some(dictionary) => push_codes(dictionary, range, &mut body),
            None => values.push_plain(range, &mut body),
        }
        pages.push_data(&body, rows, encoding)?;
    }

    let counted = |page_type, encoding, count| PageEncodingStats {
        page_type,
        encoding,
        count,
    };
    let dictionary_page = dictionary
        .is_some()
        .then(|| counted(PageType::DICTIONARY_PAGE, Encoding::PLAIN, 1));
    let data_pages = counted(PageType::DATA_PAGE, encoding, pages.data_pages);
    let bytes = Bytes::from(pages.out.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(column.clone())
        .set_compression(codec)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_page_encoding_stats(dictionary_page.into_iter().chain([data_pages]).collect())
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(pages.uncompressed_bytes as i64)
        .set_num_values(array.len() as i64)
        .set_dictionary_page_offset(dictionary.is_some().then_some(0))
        .set_data_page_offset(data_offset as i64)
        .set_statistics(distinct.statistics(array.null_count() as u64))
        .build()?;
    let close = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: array.len() as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: Some(pages.offsets.build()),
    };
    Ok(Some(FlatChunk { bytes, close }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snappy_reads_a_literal_of_any_length() {
        for length in [1, 60, 61, 127, 128, 70_000, PAGE_BYTES + 1] {
            let page = Vec::from_iter((0..length).map(|position| (position % 251) as u8));
            let block = snappy_literal(&page).unwrap();
            assert!(
                snap::raw::Decoder::new().decompress_vec(&block).unwrap() == page,
                "{length} bytes"
            );
        }
    }
}
