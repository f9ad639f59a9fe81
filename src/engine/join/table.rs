//! The build side of a join: its rows and their index. It never changes, so any number of probes can share it.

use arrow::array::AsArray;
use arrow::datatypes::DataType;

use super::mapping::ColumnMapping;
use super::match_counts;
use super::matcher::{Index, Search};
use crate::engine::keys::{self, Groups, KeyIndex, Method};
use crate::formats::arrays::OFFSET_BYTES;
use crate::formats::batch::{Batch, Vector};
use crate::model::Result;
use crate::model::side::Side;
use crate::model::spec::Strategy;

/// A hash table has up to three entries of 8 bytes for a key, and each row has a group and a place in it.
const KEY_INDEX_BYTES: usize = 36;
/// A sort of the keys has each key and its row in hand.
const KEY_SORT_BYTES: usize = 24;
/// With rows up to this size, a batch of pairs is small enough without being measured.
pub const NARROW_ROW_BYTES: u32 = 256;

pub struct BuildTable {
    side: Side,
    rows: Batch,
    row_sizes: RowSizes,
    keys: KeyIndex,
    /// None where each key has one row, and the key alone decides.
    index: Option<Box<dyn Index>>,
}

fn method(mapping: &ColumnMapping) -> Method {
    if mapping.join().strategy == Strategy::SortMerge {
        Method::Merge
    } else {
        Method::Hash
    }
}

/// What a table takes for each row, beside the row itself.
pub fn index_bytes_per_row(mapping: &ColumnMapping) -> usize {
    // Any key but one integer may be held a second time, as an integer.
    let narrowed_bytes = if keys::is_integer(mapping.join().key()) {
        0
    } else {
        size_of::<i64>()
    };
    KEY_INDEX_BYTES
        + narrowed_bytes
        + mapping.matcher().bytes_per_row()
        + if method(mapping) == Method::Merge {
            KEY_SORT_BYTES
        } else {
            0
        }
}

impl BuildTable {
    pub fn new(mapping: &ColumnMapping, side: Side, rows: Batch, threads: usize) -> Result<Self> {
        let join = mapping.join();
        let (keys, group_of_row) = KeyIndex::new(rows.array(mapping.key(side)).clone(), method(mapping), threads)?;
        let (rows, groups) = match match_counts::position(mapping.layout(side)) {
            Some(position) => (match_counts::counted(rows, position, &group_of_row), None),
            None => (rows, Some(Groups::new(&group_of_row))),
        };
        drop(group_of_row);
        let index = groups
            .filter(|groups| !groups.are_single_rows() || !join.is_decided_by_keys() || join.is_pairing())
            .map(|groups| {
                mapping
                    .matcher()
                    .index(groups.listed(), &mapping.matcher_columns(side, &rows), threads)
            })
            .transpose()?;
        Ok(Self {
            side,
            row_sizes: RowSizes::of(&rows),
            rows,
            keys,
            index,
        })
    }

    pub fn side(&self) -> Side {
        self.side
    }

    pub fn rows(&self) -> &Batch {
        &self.rows
    }

    pub fn row_sizes(&self) -> &RowSizes {
        &self.row_sizes
    }

    /// The group of each row of a probing batch. Where there is no [search](Self::search), that is its one match.
    pub fn groups(&self, mapping: &ColumnMapping, batch: &Batch) -> Vec<u32> {
        self.keys.find(batch.array(mapping.key(self.side.other())))
    }

    /// Whether it has no [search](Self::search).
    pub fn has_single_matches(&self) -> bool {
        self.index.is_none()
    }

    pub fn search(&self) -> Option<Box<dyn Search + '_>> {
        self.index.as_ref().map(|index| index.search())
    }
}

/// The size of a vector's largest value, where that is quicker to tell than the size of each.
fn widest_value(vector: &Vector) -> Option<usize> {
    let longest = |offsets: &[i32]| {
        let lengths = offsets.iter().zip(&offsets[1..]).map(|(start, end)| end - start);
        lengths.fold(0, i32::max) as usize + OFFSET_BYTES
    };
    match vector {
        Vector::Spans(spans) => spans.lengths().max(),
        Vector::Array(array) => match array.data_type() {
            DataType::Utf8 => Some(longest(array.as_string::<i32>().value_offsets())),
            DataType::Binary => Some(longest(array.as_binary::<i32>().value_offsets())),
            data => data.primitive_width(),
        },
    }
}

/// The size of each row of a batch, where any is wide.
#[derive(Default)]
pub struct RowSizes(Vec<u32>);

impl RowSizes {
    pub fn of(batch: &Batch) -> Self {
        let most_bytes: Option<usize> = batch.vectors().iter().map(widest_value).sum();
        if most_bytes.is_some_and(|bytes| bytes <= NARROW_ROW_BYTES as usize) {
            return Self::default();
        }
        let sizes = batch.row_bytes();
        let widest = sizes.iter().copied().fold(0, u32::max);
        Self(if widest > NARROW_ROW_BYTES { sizes } else { Vec::new() })
    }

    pub fn are_narrow(&self) -> bool {
        self.0.is_empty()
    }

    /// 0 for a narrow row, and for no row.
    pub fn get(&self, row: u32) -> usize {
        self.0.get(row as usize).map_or(0, |size| *size as usize)
    }
}
