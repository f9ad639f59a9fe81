//! The first rows of a file, and whether one of them is a header.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::formats::infer::{ColumnRule, Family};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;

/// Numbers that people use as the names of columns, as in `country,2023,2024`.
const YEARS: RangeInclusive<u32> = 1800..=2200;
/// The only number in a row is an amount, unless it is one of these and is not round.
const RECENT_YEARS: RangeInclusive<u32> = 1950..=2050;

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
        let is_dashes = text.trim().bytes().all(|byte| byte == b'-');
        let family = if is_dashes || ColumnRule::is_null_marker(text.trim().as_bytes()) || options.nulls.contains(&text)
        {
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

    fn is_recent_year(&self) -> bool {
        self.text
            .parse::<u32>()
            .is_ok_and(|year| RECENT_YEARS.contains(&year) && !year.is_multiple_of(50))
    }

    /// What a code or an address has in common with its like: `A-9` for `AB-12`, and `v9` for `v123`. Nothing for what may be a name, such
    /// as `town` or `line_2`.
    fn shape(&self) -> Option<String> {
        const NAME_DIGITS: usize = 2;
        if let Some(mark) = ["://", "@"].into_iter().find(|mark| self.text.find(*mark) > Some(0)) {
            return Some(mark.into());
        }
        let stem = self.text.trim_end_matches(|last: char| last.is_ascii_digit());
        let ends_as_code = match self.text.len() - stem.len() {
            0 => false,
            digits => {
                digits > NAME_DIGITS || !stem.ends_with(|last: char| last.is_alphabetic() || "_ .".contains(last))
            }
        };
        let kind = |character: char| match character {
            _ if character.is_ascii_digit() => '9',
            _ if character.is_uppercase() => 'A',
            _ => character,
        };
        (ends_as_code || stem.starts_with(|first: char| first.is_ascii_digit())).then(|| {
            let mut shape = Vec::from_iter(self.text.chars().map(kind));
            shape.dedup();
            String::from_iter(shape)
        })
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
    /// It has a number, date or boolean that fits its column, or text that is like its column's.
    Data,
}

/// The cells of a column that are not null.
fn values(rows: &[SampleRow], column: usize) -> Vec<&SampleCell> {
    let cells = rows.iter().filter_map(|row| row.cells.get(column));
    cells.filter(|cell| cell.family.is_some()).collect()
}

/// The first of the numbers that count up to the end of a row, and how many they are. Nothing where the row has other
/// values than those and text.
fn counting_cells(row: &SampleRow) -> Option<(u64, usize)> {
    let cells = &row.cells[row.cells.iter().position(SampleCell::is_typed)?..row.extent()];
    let first: u32 = cells.first()?.text.parse().ok()?;
    let mut numbered = (u64::from(first)..).zip(cells);
    let counts = numbered.all(|(number, cell)| cell.text.parse::<u64>() == Ok(number));
    counts.then_some((first.into(), cells.len()))
}

/// Whether the columns are named by counting, as in pandas' `0,1,2`, in `id,1,2,3` or in a run of years. A row of data
/// can count too, so it takes another sign.
fn has_counted_names(first: &SampleRow, below: &[SampleRow]) -> bool {
    let Some((start, count @ 2..)) = counting_cells(first) else {
        return false;
    };
    if start > 1 {
        let are_years = first.cells[..first.extent()].last().is_some_and(SampleCell::is_year);
        return are_years && count > 2 && !below.is_empty() && below.iter().all(|row| counting_cells(row).is_none());
    }
    let is_unlike_its_column = |(position, cell): (usize, &SampleCell)| {
        let values = values(below, position);
        let is_unlike = |other: &&SampleCell| match cell.family {
            None => start == 0 && position == 0,
            Some(Family::Number) if count > 2 && other.text.contains('.') => true,
            Some(Family::Number) if start > 0 => false,
            family => other.family != family,
        };
        !values.is_empty() && values.iter().all(is_unlike)
    };
    first.cells.iter().enumerate().any(is_unlike_its_column)
}

/// Whether the first row's text in a column is of a kind with the `values` below it, or comes again among them.
fn is_like_its_column(rows: &[SampleRow], column: usize, values: &[&SampleCell]) -> bool {
    const SHORT_NAME: usize = 2;
    let (first, cell) = (&rows[0], &rows[0].cells[column]);
    let has_its_shape = |shape: String| {
        let alike = values.iter().filter(|other| other.shape().as_ref() == Some(&shape));
        alike.count() * 2 > values.len()
    };
    // A header that is repeated on each page does not count.
    let has_it = |row: &&SampleRow| {
        row.cells.get(column).is_some_and(|other| other.text == cell.text)
            && row
                .cells
                .iter()
                .zip(&first.cells)
                .any(|(one, other)| one.text != other.text)
    };
    cell.shape().is_some_and(has_its_shape)
        || cell.text.len() > SHORT_NAME && rows[1..].iter().filter(has_it).count() > 1
}

pub fn classify_first_row(rows: &[SampleRow]) -> FirstRow {
    let (first, below) = (&rows[0], &rows[1..]);
    if has_counted_names(first, below) {
        return FirstRow::LikelyHeader;
    }
    let has_years_as_names =
        first.cells.iter().filter(|cell| cell.is_year()).count() > 1 || first.first_cell().is_empty();
    let mut has_name = false;
    // These signs of data give way to a name above a typed column.
    let mut may_be_data = false;
    for (position, cell) in first.cells.iter().enumerate() {
        let values = values(below, position);
        let mostly =
            |test: &dyn Fn(&SampleCell) -> bool| values.iter().filter(|cell| test(cell)).count() * 2 > values.len();
        let fits_its_column = mostly(&|other| other.family == cell.family);
        if cell.is_year() && !below.is_empty() && !mostly(&SampleCell::is_year) {
            // `2024` above amounts is a name. Above other years it is data.
            let fits_whole_numbers = fits_its_column && !mostly(&|other| other.text.contains(['.', ',']));
            may_be_data |= fits_whole_numbers && !has_years_as_names && !cell.is_recent_year();
        } else if cell.is_typed() && fits_its_column {
            return FirstRow::Data;
        } else if cell.is_typed() {
            may_be_data |= values.is_empty();
        } else if cell.is_text() && mostly(&SampleCell::is_typed) {
            has_name = true;
        } else if cell.is_text() && !has_name && !may_be_data {
            may_be_data = is_like_its_column(rows, position, &values);
        }
    }
    if has_name {
        FirstRow::Header
    } else if may_be_data {
        FirstRow::Data
    } else {
        FirstRow::LikelyHeader
    }
}
