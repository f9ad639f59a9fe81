//! A spreadsheet's cells as the text that they stand for, and its rows.

use std::ops::Range;

use calamine::{DataRef, ExcelDateTime};
use chrono::{NaiveTime, TimeDelta};

use crate::formats::read::errors::too_many_columns;
use crate::formats::read::tagged::{Tag, TaggedCell};
use crate::model::{Result, limits};

/// The sizes of numbers that are written without an exponent, since a decimal can hold them.
const DECIMAL_RANGE: Range<f64> = 1e-20..1e38;

/// A row that is not blank.
pub struct SheetRow {
    /// From 1, as the spreadsheet shows it.
    pub line: u64,
    pub cells: Vec<Option<TaggedCell<'static>>>,
}

pub type SheetRows<'a> = Box<dyn Iterator<Item = Result<SheetRow>> + 'a>;

/// A cell with its row and its column, both from 0.
pub type PlacedCell = ((u32, u32), TaggedCell<'static>);

/// A number to the 15 digits that a spreadsheet shows.
fn number(value: f64) -> TaggedCell<'static> {
    let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
    let text = if rounded == 0.0 {
        "0".to_owned()
    } else if DECIMAL_RANGE.contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}").replace('e', "e+").replace("+-", "-")
    };
    TaggedCell::new(text, Tag::Number)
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

/// A spreadsheet keeps a date, a time of day and a duration alike, as a count of days.
fn date_or_time(value: &ExcelDateTime) -> TaggedCell<'static> {
    let days = value.as_f64();
    match (value.as_datetime(), value.as_duration()) {
        (Some(moment), _) if (0.0..1.0).contains(&days) => TaggedCell::new(moment.time().to_string(), Tag::Plain),
        (_, Some(time)) if value.is_duration() => TaggedCell::new(duration(time, days < 0.0), Tag::Text),
        (Some(moment), _) if moment.time() == NaiveTime::MIN => TaggedCell::new(moment.date().to_string(), Tag::Plain),
        (Some(moment), _) => TaggedCell::new(format!("{moment:?}"), Tag::Plain),
        (None, _) => number(days),
    }
}

pub fn tagged_cell(value: &DataRef, trims: bool) -> Option<TaggedCell<'static>> {
    let text = |text: &str| TaggedCell::new(if trims { text.trim_matches(' ') } else { text }.to_owned(), Tag::Text);
    let cell = match value {
        DataRef::Empty => return None,
        DataRef::Int(value) => TaggedCell::new(value.to_string(), Tag::Number),
        DataRef::Float(value) => number(*value),
        DataRef::Bool(value) => TaggedCell::new(value.to_string(), Tag::Plain),
        DataRef::String(value) | DataRef::DurationIso(value) => text(value),
        DataRef::SharedString(value) => text(value),
        DataRef::DateTimeIso(value) => TaggedCell::new(value.trim_end_matches("T00:00:00").to_owned(), Tag::Plain),
        DataRef::Error(error) => text(&error.to_string()),
        DataRef::DateTime(value) => date_or_time(value),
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
            row.cells.resize(row.cells.len().max(column + 1), None);
            row.cells[column] = Some(value);
            if finished.is_some() {
                return Ok(finished);
            }
        }
        Ok(current.take())
    };
    Box::new(std::iter::from_fn(move || next_row().transpose()))
}

/// Cells that show a value in a spreadsheet, and have none in its file. Each list has their lines.
#[derive(Default)]
pub struct MissingValues {
    /// The last line of each merged range.
    pub merged: Vec<u64>,
    pub formulas: Vec<u64>,
}

pub trait Workbook {
    fn sheets(&self) -> Vec<calamine::Sheet>;
    fn rows(&mut self, sheet: &str, trims: bool) -> Result<SheetRows<'_>>;
    /// Asked once the sheet's rows are read.
    fn missing_values(&mut self, sheet: &str) -> Result<MissingValues>;
}
