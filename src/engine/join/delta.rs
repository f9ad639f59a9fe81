//! Lets a cached build table, the *base*, serve a later version of its rows.
//!
//! A delta says which rows of the base have died, and has a small table of the rows that follow them. To a probe the
//! two are one table, in which the added rows are numbered after those of the base.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;

use super::mapping::ColumnMapping;
use super::matcher::{Rank, Search};
use super::table::BuildTable;
use crate::engine::exec::table_version::Difference;
use crate::formats::batch::{Batch, Vector};
use crate::formats::spans::NO_ROW;
use crate::model::Result;
use crate::model::spec::Multiple;

/// Where too many of the base's candidates are dead, so many times as many are asked for.
const GROWTH: usize = 4;

pub struct Delta {
    difference: Difference,
    added: BuildTable,
    /// The position of the vector of row numbers. Without one, the base has every row of its version.
    row_numbers: Option<usize>,
    has_rows: bool,
}

impl Delta {
    pub fn new(base: &BuildTable, difference: Difference, added: BuildTable, row_numbers: Option<usize>) -> Self {
        let mut delta = Self {
            difference,
            added,
            row_numbers,
            has_rows: false,
        };
        delta.has_rows =
            delta.added.rows().rows() > 0 || (0..base.rows().rows() as u32).any(|row| delta.is_live(base, row));
        delta
    }

    /// Whether it and its base have any.
    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    pub fn added(&self) -> &BuildTable {
        &self.added
    }

    fn is_live(&self, base: &BuildTable, row: u32) -> bool {
        let number = |vector: usize| {
            base.rows()
                .array(vector)
                .as_primitive::<Int64Type>()
                .value(row as usize)
        };
        let position = (self.row_numbers).map_or(u64::from(row), |vector| number(vector) as u64 - 1);
        position < self.difference.kept && !self.difference.dead.contains(position)
    }

    /// A row's number in the table of those that were added, or [`NO_ROW`].
    pub fn added_row(base: &BuildTable, row: u32) -> u32 {
        let added = row.checked_sub(base.rows().rows() as u32);
        added.filter(|_| row != NO_ROW).unwrap_or(NO_ROW)
    }

    /// As [`Vector::take`], of the vector at `position`.
    pub fn take(&self, base: &BuildTable, position: usize, rows: &[u32]) -> Result<Vector> {
        let of_added = Vec::from_iter(rows.iter().map(|row| Self::added_row(base, *row)));
        let unless_added = |(row, added): (&u32, &u32)| if *added == NO_ROW { *row } else { NO_ROW };
        let of_base = Vec::from_iter(rows.iter().zip(&of_added).map(unless_added));
        let mut old = base.rows().vectors()[position].take(&of_base)?;
        if self.row_numbers == Some(position) {
            let renumbered = |number: i64| self.difference.dead.live_position(number as u64 - 1) as i64 + 1;
            let numbers = old.array().as_primitive::<Int64Type>().iter();
            let numbers: Int64Array = numbers.map(|number| number.map(renumbered)).collect();
            old = Vector::Array(Arc::new(numbers));
        }
        if of_added.iter().all(|row| *row == NO_ROW) {
            return Ok(old);
        }
        let new = self.added.rows().vectors()[position].take(&of_added)?;
        let parts = [old, new].map(|vector| Batch::new(vec![vector], rows.len()));
        let picks = Vec::from_iter(of_added.iter().map(|row| usize::from(*row != NO_ROW)).zip(0..));
        Ok(Batch::gather(&parts, &picks)?.vectors()[0].clone())
    }

    /// It is [loaded](Search::load) with the groups of all rows in the base, followed by those among the added rows.
    pub fn search<'a>(&'a self, base: &'a BuildTable, mapping: &ColumnMapping) -> Box<dyn Search + 'a> {
        Box::new(DeltaSearch {
            delta: self,
            base,
            layers: [base, &self.added].map(|table| Layer {
                search: table.search(),
                groups: Vec::new(),
            }),
            prefers_later: mapping.matcher().ranks() || mapping.join().multiple() == Multiple::Last,
            found: Vec::new(),
        })
    }
}

/// The search in one of the two tables.
struct Layer<'a> {
    search: Option<Box<dyn Search + 'a>>,
    /// Where it has no search, the one match of each row.
    groups: Vec<u32>,
}

impl Layer<'_> {
    fn candidates(&mut self, row: usize, limit: usize) -> &[u32] {
        match &mut self.search {
            Some(search) => search.candidates(row, limit),
            None if self.groups[row] == NO_ROW => &[],
            None => &self.groups[row..=row],
        }
    }
}

struct DeltaSearch<'a> {
    delta: &'a Delta,
    base: &'a BuildTable,
    layers: [Layer<'a>; 2],
    /// Among candidates of equal rank.
    prefers_later: bool,
    found: Vec<u32>,
}

impl DeltaSearch<'_> {
    /// A row's layer, and its number there.
    fn locate(&self, build_row: u32) -> (usize, u32) {
        match Delta::added_row(self.base, build_row) {
            NO_ROW => (0, build_row),
            added => (1, added),
        }
    }
}

impl Search for DeltaSearch<'_> {
    fn load(&mut self, mut groups: Vec<u32>, columns: &[ArrayRef]) {
        let of_added = groups.split_off(groups.len() / 2);
        for (layer, groups) in self.layers.iter_mut().zip([groups, of_added]) {
            match &mut layer.search {
                Some(search) => search.load(groups, columns),
                None => layer.groups = groups,
            }
        }
    }

    fn candidates(&mut self, row: usize, limit: usize) -> &[u32] {
        let (delta, base) = (self.delta, self.base);
        let mut found = std::mem::take(&mut self.found);
        let mut asked = limit;
        loop {
            let candidates = self.layers[0].candidates(row, asked);
            found.clear();
            found.extend(candidates.iter().filter(|old| delta.is_live(base, **old)).take(limit));
            if found.len() == limit || candidates.len() < asked {
                break;
            }
            asked = asked.saturating_mul(GROWTH);
        }
        let added = self.layers[1].candidates(row, limit);
        if !added.is_empty() {
            found.extend(added.iter().map(|new| new + base.rows().rows() as u32));
            let turn = |candidate: u32| if self.prefers_later { !candidate } else { candidate };
            found.sort_by_key(|candidate| (self.rank(row, *candidate), turn(*candidate)));
            found.truncate(limit);
        }
        self.found = found;
        &self.found
    }

    fn remove(&mut self, build_row: u32) {
        let (layer, own_row) = self.locate(build_row);
        if let Some(search) = &mut self.layers[layer].search {
            search.remove(own_row);
        }
    }

    fn rank(&self, row: usize, build_row: u32) -> Rank {
        let (layer, own_row) = self.locate(build_row);
        let search = self.layers[layer].search.as_ref();
        search.map(|search| search.rank(row, own_row)).unwrap_or_default()
    }
}
