//! One sheet of an xlsx workbook, a row at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;

use calamine::{DataRef, ExcelDateTime, Reader as _, SheetType, SheetVisible, Xlsx};
use chrono::{NaiveTime, TimeDelta};

use super::errors::{damaged, empty_file, too_many_columns};
use super::head::{self, SampleCell, SampleRow};
use super::tagged::{PendingRows, Tag, TaggedCell};
use super::{Reject, TableReader};
use crate::formats::infer::FileKind;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Result, WarningCode, limits, names};

type Workbook = Xlsx<BufReader<File>>;

/// The sizes of numbers that are written without an exponent, since a decimal can hold them.
const DECIMAL_RANGE: Range<f64> = 1e-20..1e38;

/// A row that is not blank.
struct SheetRow {
    /// From 1, as the spreadsheet shows it.
    line: u64,
    cells: Vec<Option<TaggedCell<'static>>>,
}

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

fn tagged_cell(value: &DataRef, trims: bool) -> Option<TaggedCell<'static>> {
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

fn sheet_rows<'a>(
    book: &'a mut Workbook,
    sheet: &str,
    trims: bool,
) -> Result<impl Iterator<Item = Result<SheetRow>> + use<'a>> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut current: Option<SheetRow> = None;
    let mut has_ended = false;
    let mut next_row = move || {
        while !has_ended && let Some(cell) = cells.next_cell().map_err(damaged)? {
            let Some(value) = tagged_cell(cell.get_value(), trims) else {
                continue;
            };
            let line = u64::from(cell.get_position().0) + 1;
            let column = cell.get_position().1 as usize;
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
        has_ended = true;
        Ok(current.take())
    };
    Ok(std::iter::from_fn(move || next_row().transpose()))
}

/// The count of empty columns left of these rows.
fn left_margin(rows: &VecDeque<SheetRow>) -> usize {
    rows.iter()
        .filter_map(|row| row.cells.iter().position(Option::is_some))
        .min()
        .unwrap_or(0)
}

/// The rows as they would be saved as CSV, without their margin.
fn sample(rows: &VecDeque<SheetRow>, options: &ReadOptions) -> Vec<SampleRow> {
    let columns = left_margin(rows)..rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let mut sample: Vec<SampleRow> = Vec::new();
    for row in rows {
        let cell = |column: usize| match row.cells.get(column) {
            Some(Some(cell)) => SampleCell::new(cell.text.to_string(), cell.tag == Tag::Text, options),
            _ => SampleCell::new(String::new(), true, options),
        };
        let after_blank = sample.last().is_some_and(|above| above.line + 1 < row.line);
        sample.push(SampleRow {
            line: row.line,
            after_blank,
            cells: columns.clone().map(cell).collect(),
        });
    }
    sample
}

impl TableReader<'_> {
    pub(super) fn read_xlsx(&mut self, file: File) -> Result<()> {
        let mut book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
        let sheet = self.choose_sheet(&mut book)?;
        self.used.sheet = Some(sheet.clone());
        let skipped = self.options.skip_rows.unwrap_or(0);
        let rows = sheet_rows(&mut book, &sheet, !self.options.keep_spaces)?;
        let mut rows = rows.filter(|row| !matches!(row, Ok(row) if row.line <= skipped));

        // A row waits here until it is known not to be part of the footer.
        let mut waiting = rows.by_ref().take(head::SAMPLE_ROWS).collect::<Result<VecDeque<_>>>()?;
        let margin = self.take_sheet_head(&mut waiting)?;
        let mut pending = PendingRows::default();
        loop {
            let last_line = waiting.back().map_or(0, |row| row.line);
            while let Some(row) = waiting.pop_front_if(|row| row.line + self.options.skip_footer <= last_line) {
                self.push_sheet_row(&mut pending, row, margin)?;
            }
            match rows.next() {
                Some(row) => waiting.push_back(row?),
                None => return self.flush(&mut pending),
            }
        }
    }

    /// The sheet that is named, or else the first with data. Hidden sheets come last.
    fn choose_sheet(&mut self, book: &mut Workbook) -> Result<String> {
        let mut sheets = book.sheets_metadata().to_vec();
        sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);
        let all = sheets.iter().map(|sheet| sheet.name.as_str());
        if let Some(name) = &self.options.sheet {
            let Some(position) = names::find(name, all.clone())? else {
                let hint = names::suggest(name, all);
                return Err(Code::BadFile.because(format!("The workbook has no sheet {}. {hint}", quoted(name))));
            };
            return Ok(sheets[position].name.clone());
        }
        // A sheet that cannot be read counts as having data, so that it is not passed over in silence.
        let has_data = |name: &&str| sheet_rows(book, name, true).map_or(true, |mut rows| rows.next().is_some());
        let with_data: Vec<_> = all.filter(has_data).collect();
        let (chosen, others) = with_data.split_first().ok_or_else(empty_file)?;
        if !others.is_empty() {
            let others = names::list(others.iter().copied());
            let message = format!("{} was read, and not {others}. Choose with sheet.", quoted(chosen));
            self.warn(WarningCode::OtherSheets.because(message));
        }
        Ok(chosen.to_string())
    }

    /// Takes the title and the header off the first rows. Returns the count of empty columns left of the table.
    fn take_sheet_head(&mut self, rows: &mut VecDeque<SheetRow>) -> Result<usize> {
        if rows.is_empty() {
            return Err(empty_file());
        }
        let head = head::find(&sample(rows, self.options), self.options, self.options.header);
        rows.drain(..head.start);
        let margin = left_margin(rows);
        let first = sample(rows, self.options).swap_remove(0);
        let raw_names = head::raw_names(&first, head.has_header, first.cells.len(), self.options);
        self.lines.add_columns(&names::unique(&raw_names), FileKind::Tagged)?;
        self.lines.drop_if_empty_after(head::named_columns(&raw_names));
        self.used.header = Some(head.has_header);
        self.used.skip_rows = Some(first.line - 1);
        for warning in head.warnings {
            self.warn(warning);
        }
        if head.has_header {
            rows.pop_front();
        }
        Ok(margin)
    }

    fn push_sheet_row(&mut self, pending: &mut PendingRows, mut row: SheetRow, margin: usize) -> Result<()> {
        let texts: Vec<_> = row
            .cells
            .iter()
            .map(|cell| cell.as_ref().map_or("", |cell| &cell.text))
            .collect();
        let text = texts.join("\t");
        // A cell can stand for a shared text of any size.
        self.meter.charge(text.len() as u64)?;
        if row.cells.iter().take(margin).any(Option::is_some) {
            let detail = "The row has a cell left of the table. Clear it, or pass skip_footer or on_bad_row=skip.";
            return self.reject(Reject::or_fail(
                self.options,
                Code::BadRow.because(detail),
                row.line,
                text.as_bytes(),
            )?);
        }
        while margin + self.lines.width() < row.cells.len() {
            self.add_late_column(pending, "")?;
        }
        self.push_tagged_row(pending, &mut row.cells[margin..], row.line, &text)
    }
}
