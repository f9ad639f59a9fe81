//! The first rows of a file, and whether one of them is a header.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::formats::infer::{ColumnRule, Family};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;

/// Numbers that people use as the names of columns, as in `country,2023,2024`.
const YEARS: RangeInclusive<u32> = 1800..=2200;

/// A row that is not blank.
pub struct SampleRow {
    pub line: u64,
    /// A blank row stands before it.
    pub after_blank: bool,
    pub cells: Vec<SampleCell>,
}

#[derive(Clone)]
pub struct SampleCell {
    pub(super) text: String,
    /// `None` for a cell that may be null.
    family: Option<Family>,
}

impl SampleCell {
    /// `is_tagged_text` is set where the file says that the cell is text.
    pub fn new(text: String, is_tagged_text: bool, options: &ReadOptions) -> Self {
        let family = if ColumnRule::is_null_marker(text.trim().as_bytes()) || options.nulls.contains(&text) {
            None
        } else if is_tagged_text {
            Some(Family::Text)
        } else {
            Some(Family::of(text.trim()))
        };
        Self { text, family }
    }

    /// Nothing where it may be null.
    pub fn value(&self) -> Option<&str> {
        self.family.map(|_| self.text.as_str())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_text(&self) -> bool {
        self.family == Some(Family::Text)
    }

    fn is_year(&self) -> bool {
        self.text.len() == 4 && self.text.parse().is_ok_and(|year| YEARS.contains(&year))
    }

    /// Whether it is a number, a date, a time or a boolean.
    pub(super) fn is_typed(&self) -> bool {
        self.family.is_some_and(|family| family != Family::Text)
    }
}

impl SampleRow {
    /// The count of its cells that have something in them.
    pub(super) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.text.is_empty()).count()
    }

    /// The count of its cells, up to the last that has something in it.
    pub fn extent(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.text.is_empty())
            .map_or(0, |last| last + 1)
    }

    pub(super) fn first_cell(&self) -> &str {
        self.cells.first().map_or("", |cell| &cell.text)
    }

    pub(super) fn is_comment(&self) -> bool {
        self.first_cell().starts_with('#')
    }

    pub(super) fn is_label(&self) -> bool {
        self.filled() <= 1 || self.first_cell().ends_with(':')
    }

    pub(super) fn shown(&self) -> String {
        let cells: Vec<_> = self.cells.iter().map(|cell| cell.text.as_str()).collect();
        quoted(cells.join(" ").trim())
    }
}

/// The most frequent of some counts, and of equally frequent ones the first.
pub fn mode(counts: impl Iterator<Item = usize> + Clone) -> Option<usize> {
    let mut frequency = HashMap::new();
    for count in counts.clone() {
        *frequency.entry(count).or_insert(0) += 1;
    }
    counts.min_by_key(|count| Reverse(frequency[count]))
}

#[derive(Clone, Copy, PartialEq)]
pub enum FirstRow {
    /// Text stands above a column of numbers, dates or booleans.
    Header,
    /// Nothing speaks against a header.
    LikelyHeader,
    /// It has a number, date or boolean that fits its column.
    Data,
}

pub fn classify_first_row(rows: &[SampleRow]) -> FirstRow {
    let below = &rows[1..];
    let mut class = FirstRow::LikelyHeader;
    for (position, cell) in rows[0].cells.iter().enumerate() {
        let column = below.iter().filter_map(|row| row.cells.get(position));
        let values: Vec<_> = column.filter(|cell| cell.family.is_some()).collect();
        let mostly =
            |test: &dyn Fn(&SampleCell) -> bool| values.iter().filter(|cell| test(cell)).count() * 2 > values.len();
        // `2024` above amounts is a name. Above other years it is data.
        let is_named_for_a_year = cell.is_year() && !below.is_empty() && !mostly(&SampleCell::is_year);
        let fits_its_column = values.is_empty() || mostly(&|other| other.family == cell.family);
        if cell.is_typed() && !is_named_for_a_year && fits_its_column {
            return FirstRow::Data;
        }
        if cell.family == Some(Family::Text) && mostly(&SampleCell::is_typed) {
            class = FirstRow::Header;
        }
    }
    class
}
