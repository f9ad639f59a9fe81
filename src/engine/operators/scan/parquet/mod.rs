//! Scans a Parquet file in place. The scan's filters prune its row groups by their statistics, and its pages by the
//! page index. What is left of a row group is one morsel, or several where that is large.

mod late_materialization;

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::late_reader::{Bounds, LateReader};
use super::mapping::SegmentMapping;
use crate::engine::exec::context::Context;
use crate::formats::read::{MorselSize, ParquetFile};
use crate::model::{Code, Error, Result};

/// A row group is not cut finer than this just to give each thread a part.
const LEAST_MORSEL_ROWS: usize = 1 << 14;

pub struct OpenFile<'a> {
    file: ParquetFile,
    mapping: SegmentMapping<'a>,
    reader: &'a LateReader<'a>,
    /// The columns that are decoded for all rows, in their order.
    tested: Vec<usize>,
    /// Those that are decoded for the rows that pass.
    late: Vec<usize>,
    /// Of each column, where the tested ones are followed by the late ones.
    positions: HashMap<usize, usize>,
}

pub struct Morsel<'a> {
    open: Arc<OpenFile<'a>>,
    group: usize,
    /// The position of the group's first row in the table.
    group_start: u64,
    /// Within the group.
    rows: Range<usize>,
    size: MorselSize,
}

/// The items, or else the one error.
pub fn flattened<T>(items: Result<impl Iterator<Item = Result<T>>>) -> impl Iterator<Item = Result<T>> {
    let (items, failure) = match items {
        Ok(items) => (Some(items), None),
        Err(error) => (None, Some(Err(error))),
    };
    items.into_iter().flatten().chain(failure)
}

/// Names the file in an error that is about its contents.
fn blame(mapping: &SegmentMapping, error: Error) -> Error {
    match &mapping.segment.in_place {
        Some(in_place) if error.code() == Code::BadFile => error.within(&in_place.name),
        _ => error,
    }
}

impl<'a> OpenFile<'a> {
    pub fn open(cx: Context, mapping: SegmentMapping<'a>, reader: &'a LateReader<'a>) -> Result<Self> {
        let tested = if mapping.may_fail {
            mapping.used.clone()
        } else {
            mapping.stored_columns(&reader.tested_slots())
        };
        let mut late = mapping.used.clone();
        late.retain(|column| tested.binary_search(column).is_err());
        let file = ParquetFile::open(cx.store.transient_file(mapping.segment.file)?, mapping.segment.rows);
        let mut file = file.map_err(|error| blame(&mapping, error))?;
        file.keep_dictionaries(&tested)?;
        Ok(Self {
            file,
            mapping,
            reader,
            positions: tested.iter().chain(&late).copied().zip(0..).collect(),
            tested,
            late,
        })
    }

    /// A row group is pruned only when its turn comes, since a filter may tighten. `first_row` is the file's own.
    pub fn morsels(self, cx: Context<'a>, first_row: u64) -> impl Iterator<Item = Result<Morsel<'a>>> {
        let open = Arc::new(self);
        let mut next_row = first_row;
        (0..open.file.groups()).flat_map(move |group| {
            let group_start = next_row;
            next_row += open.file.rows(group) as u64;
            let morsels = open.clone().morsels_of(cx, group, group_start);
            flattened(morsels.map_err(|error| blame(&open.mapping, error)))
        })
    }

    fn morsels_of(
        self: Arc<Self>,
        cx: Context<'a>,
        group: usize,
        group_start: u64,
    ) -> Result<impl Iterator<Item = Result<Morsel<'a>>>> {
        cx.check_stop()?;
        let rows = self.rows_left(group);
        self.advance(cx, self.file.rows(group) - rows.len());
        let size = (!rows.is_empty()).then(|| self.file.morsel_size(group, &self.mapping.used));
        let for_each_thread = (self.mapping.segment.rows as usize).div_ceil(cx.threads);
        let morsels = size.transpose()?.map(move |size| {
            let step = size.rows.min(for_each_thread.max(LEAST_MORSEL_ROWS));
            let end = rows.end;
            rows.step_by(step).map(move |start| Morsel {
                open: self.clone(),
                group,
                group_start,
                rows: start..end.min(start + step),
                size,
            })
        });
        Ok(morsels.into_iter().flatten().map(Ok))
    }

    /// Those outside which no row of a group passes the filters.
    fn rows_left(&self, group: usize) -> Range<usize> {
        let mut rows = 0..self.file.rows(group);
        if self.mapping.may_fail {
            return rows;
        }
        if self.rules_out(group, |column| self.file.extremes(group, column)) {
            return 0..0;
        }
        for &column in &self.tested {
            let may_pass =
                |page: RangeInclusive<i64>| !self.rules_out(group, |own| (own == column).then(|| page.clone()));
            if let Some(pages) = self.file.rows_within(group, column, may_pass) {
                rows = rows.start.max(pages.start)..rows.end.min(pages.end);
            }
        }
        rows
    }

    /// Whether no row passes whose columns lie within `extremes`.
    fn rules_out(&self, group: usize, extremes: impl Fn(usize) -> Option<RangeInclusive<i64>>) -> bool {
        let of_stored = |column: usize| {
            Some(Bounds {
                range: extremes(column)?,
                may_be_null: self.file.may_be_null(group, column),
            })
        };
        self.reader.rules_out(|slot| self.mapping.bounds(slot, of_stored))
    }

    /// Counts these rows' share of the file as read.
    fn advance(&self, cx: Context, rows: usize) {
        let segment = self.mapping.segment;
        let share = rows as f64 / segment.rows as f64;
        cx.control.advance((share * segment.bytes as f64) as u64);
    }
}
