//! A spreadsheet's cells as the text that they stand for, and its rows.

use std::ops::Range;

use calamine::{DataRef, Dimensions, ExcelDateTime, ExcelDateTimeType};
use chrono::{DateTime, NaiveDateTime, NaiveTime, TimeDelta};

use super::formulas::Uncomputed;
use crate::formats::read::errors::too_many_columns;
use crate::formats::read::tagged::{Tag, TaggedCell};
use crate::model::{Result, limits};

/// The sizes of numbers that are written without an exponent, since a decimal can hold them.
const DECIMAL_RANGE: Range<f64> = 1e-20..1e38;
/// The sizes of numbers whose 16th digit is a cent or more.
const LARGE_RANGE: Range<f64> = 1e13..1e16;

/// The serial numbers of 1 January 1904 and 1970, which count days from 30 December 1899.
const DAY_OF_1904: f64 = 1462.0;
const DAY_OF_1970: f64 = 25_569.0;
const DAY_MILLISECONDS: f64 = 86_400_000.0;

/// Excel counts a 29 February 1900, so its serial numbers for the two months before are one less than LibreOffice's.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Calendar {
    #[default]
    Excel,
    LibreOffice,
}

/// The plain space, those that do not break, and those of no width.
const SPACES: [char; 7] = [
    ' ', '\u{a0}', '\u{2007}', '\u{202f}', '\u{200b}', '\u{2060}', '\u{feff}',
];

#[derive(Clone, Copy, PartialEq)]
pub enum CellKind {
    Text,
    Number,
    /// A length of time that is no time of day.
    Duration,
    /// A boolean, a date or a time, in its plain form.
    Plain,
    /// Such as `#N/A`. It is null, but its row is not blank.
    Error,
}

/// A cell that is not empty.
#[derive(Clone)]
pub struct SheetCell {
    pub text: String,
    pub kind: CellKind,
}

impl SheetCell {
    pub fn new(text: String, kind: CellKind) -> Self {
        Self { text, kind }
    }

    pub fn tagged(&self) -> Option<TaggedCell<'_>> {
        let tag = match self.kind {
            CellKind::Text | CellKind::Duration => Tag::Text,
            CellKind::Number => Tag::Number,
            CellKind::Plain => Tag::Plain,
            CellKind::Error => return None,
        };
        Some(TaggedCell::new(self.text.as_str(), tag))
    }
}

/// A row that is not blank.
#[derive(Clone)]
pub struct SheetRow {
    /// From 1, as the spreadsheet shows it.
    pub line: u64,
    pub cells: Vec<Option<SheetCell>>,
}

impl SheetRow {
    pub fn cell(&self, column: usize) -> Option<&SheetCell> {
        self.cells.get(column)?.as_ref()
    }

    /// The place of a cell, for which the row grows if it must.
    pub fn slot(&mut self, column: usize) -> &mut Option<SheetCell> {
        self.cells.resize(self.cells.len().max(column + 1), None);
        &mut self.cells[column]
    }

    /// Its cells, each with its column.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &SheetCell)> {
        let cells = self.cells.iter().enumerate();
        cells.filter_map(|(column, cell)| Some((column, cell.as_ref()?)))
    }

    /// The count of columns up to its last cell.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(Option::is_some).map_or(0, |last| last + 1)
    }
}

pub type SheetRows<'a> = Box<dyn Iterator<Item = Result<SheetRow>> + 'a>;

/// A cell with its row and its column, both from 0.
pub type PlacedCell = ((u32, u32), SheetCell);

/// A spreadsheet shows 15 digits, which hides the error of sums such as 0.7999999999999999. A number of 16 digits is
/// kept, unless it lies that close to one of 12.
fn without_rounding_error(value: f64) -> f64 {
    let to_digits = |digits: usize| {
        let decimals = digits - 1;
        format!("{value:.decimals$e}").parse::<f64>().unwrap_or(value)
    };
    let shown = to_digits(15);
    if shown == value {
        return value;
    }
    let longer = to_digits(16);
    if LARGE_RANGE.contains(&value.abs()) || (longer == value && to_digits(12) != shown) {
        longer
    } else {
        shown
    }
}

fn number(value: f64) -> SheetCell {
    let rounded = without_rounding_error(value);
    let text = if rounded == 0.0 {
        "0".to_owned()
    } else if DECIMAL_RANGE.contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}").replace('e', "e+").replace("+-", "-")
    };
    SheetCell::new(text, CellKind::Number)
}

/// As the format `[h]:mm:ss` shows it.
fn duration(time: TimeDelta, is_negative: bool) -> String {
    let sign = if is_negative { "-" } else { "" };
    let seconds = time.num_seconds().abs();
    let fraction = match time.subsec_millis().abs() {
        0 => String::new(),
        millis => format!(".{millis:03}"),
    };
    format!(
        "{sign}{}:{:02}:{:02}{fraction}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

/// The library adds Excel's day to every date before March 1900, also to those that only other programs can write.
fn moment_of(value: &ExcelDateTime, calendar: Calendar) -> Option<NaiveDateTime> {
    let serial = value.as_f64();
    // It does not tell otherwise whether the workbook counts from 1904.
    let days = if *value == ExcelDateTime::new(serial, ExcelDateTimeType::DateTime, true) {
        serial + DAY_OF_1904
    } else if calendar == Calendar::Excel && (0.0..60.0).contains(&serial) {
        serial + 1.0
    } else {
        serial
    };
    let milliseconds = (days * DAY_MILLISECONDS).round() - DAY_OF_1970 * DAY_MILLISECONDS;
    let moment = DateTime::from_timestamp_millis(milliseconds as i64).filter(|_| serial.is_finite())?;
    Some(moment.naive_utc())
}

/// A spreadsheet keeps a date, a time of day and a duration alike, as a count of days.
fn date_or_time(value: &ExcelDateTime, calendar: Calendar) -> SheetCell {
    let days = value.as_f64();
    let plain = |text| SheetCell::new(text, CellKind::Plain);
    match (moment_of(value, calendar), value.as_duration()) {
        (Some(moment), _) if (0.0..1.0).contains(&days) => plain(moment.time().to_string()),
        (_, Some(time)) if value.is_duration() => SheetCell::new(duration(time, days < 0.0), CellKind::Duration),
        (Some(moment), _) if moment.time() == NaiveTime::MIN => plain(moment.date().to_string()),
        (Some(moment), _) => plain(format!("{moment:?}")),
        (None, _) => number(days),
    }
}

pub fn sheet_cell(value: &DataRef, trims: bool, calendar: Calendar) -> Option<SheetCell> {
    let text = |text: &str| {
        let text = if trims { text.trim_matches(SPACES) } else { text };
        SheetCell::new(text.to_owned(), CellKind::Text)
    };
    let cell = match value {
        DataRef::Empty => return None,
        DataRef::Int(value) => SheetCell::new(value.to_string(), CellKind::Number),
        DataRef::Float(value) => number(*value),
        DataRef::Bool(value) => SheetCell::new(value.to_string(), CellKind::Plain),
        DataRef::String(value) | DataRef::DurationIso(value) => text(value),
        DataRef::SharedString(value) => text(value),
        DataRef::DateTimeIso(value) => SheetCell::new(value.trim_end_matches("T00:00:00").to_owned(), CellKind::Plain),
        DataRef::Error(error) => SheetCell::new(error.to_string(), CellKind::Error),
        DataRef::DateTime(value) => date_or_time(value, calendar),
    };
    (!cell.text.is_empty()).then_some(cell)
}

/// The rows of cells that come row by row.
pub fn rows<'a>(cells: impl Iterator<Item = Result<PlacedCell>> + 'a) -> SheetRows<'a> {
    let mut cells = cells.fuse();
    let mut current: Option<SheetRow> = None;
    let mut next_row = move || {
        while let Some(((row, column), value)) = cells.next().transpose()? {
            let line = u64::from(row) + 1;
            let column = column as usize;
            if column >= limits::COLUMNS {
                return Err(too_many_columns());
            }
            let finished = current.take_if(|row| row.line != line);
            let row = current.get_or_insert(SheetRow {
                line,
                cells: Vec::new(),
            });
            *row.slot(column) = Some(value);
            if finished.is_some() {
                return Ok(finished);
            }
        }
        Ok(current.take())
    };
    Box::new(std::iter::from_fn(move || next_row().transpose()))
}

pub trait Workbook {
    fn sheets(&self) -> Vec<calamine::Sheet>;
    fn rows(&mut self, sheet: &str, trims: bool) -> Result<SheetRows<'_>>;
    fn merged_ranges(&mut self, sheet: &str) -> Result<Vec<Dimensions>>;

    /// All the sheet's formulas, where what is stored for them only holds the place of their values.
    fn placeholders(&mut self, _sheet: &str) -> Result<Uncomputed> {
        Ok(Uncomputed::default())
    }

    /// The formulas for which nothing is stored. Asked once the sheet's rows are read.
    fn empty_formulas(&mut self, _sheet: &str) -> Result<Uncomputed> {
        Ok(Uncomputed::default())
    }
}
