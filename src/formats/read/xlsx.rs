//! One sheet of an xlsx workbook, a row at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufReader;

use calamine::{DataRef, Reader as _, SheetType, Xlsx};
use chrono::NaiveTime;

use super::head::{self, Cell, Row};
use super::marked::{Mark, Marked, Pending};
use super::{Reader, bad_row, damaged, empty_file, too_many_columns};
use crate::formats::infer::Origin;
use crate::model::error::quoted;
use crate::model::{Code, Result, WarningCode, limits, names};

/// A row that is not blank, with its number.
type SheetRow = (u64, Vec<Marked<'static>>);

/// A number to the 15 digits that a spreadsheet shows.
fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-20..1e38).contains(&rounded.abs()) {
        return (rounded + 0.0).to_string();
    }
    format!("{rounded:e}").replace('e', "e+").replace("+-", "-")
}

fn marked(value: &DataRef, trim: bool) -> Marked<'static> {
    let text = |text: &str| (if trim { text.trim_matches(' ') } else { text }.to_owned(), Mark::Text);
    let (text, mark) = match value {
        DataRef::Empty => return None,
        DataRef::Int(value) => (value.to_string(), Mark::Number),
        DataRef::Float(value) => (number(*value), Mark::Number),
        DataRef::Bool(value) => (value.to_string(), Mark::Plain),
        DataRef::String(value) | DataRef::DurationIso(value) => text(value),
        DataRef::SharedString(value) => text(value),
        DataRef::DateTimeIso(value) => (value.strip_suffix("T00:00:00").unwrap_or(value).into(), Mark::Plain),
        DataRef::Error(error) => text(&error.to_string()),
        DataRef::DateTime(value) => match (value.as_datetime(), value.as_duration()) {
            (Some(moment), _) if (0.0..1.0).contains(&value.as_f64()) => (moment.time().to_string(), Mark::Plain),
            (_, Some(time)) if value.is_duration() => {
                let (sign, seconds, millis) =
                    (if value.as_f64() < 0.0 { "-" } else { "" }, time.num_seconds().abs(), time.subsec_millis().abs());
                let fraction = if millis > 0 { format!(".{millis:03}") } else { String::new() };
                text(&format!("{sign}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60))
            }
            (Some(moment), _) if moment.time() == NaiveTime::MIN => (moment.date().to_string(), Mark::Plain),
            (Some(moment), _) => (format!("{moment:?}"), Mark::Plain),
            (None, _) => (number(value.as_f64()), Mark::Number),
        },
    };
    (!text.is_empty()).then(|| (text.into(), mark))
}

fn rows<'a>(
    book: &'a mut Xlsx<BufReader<File>>,
    sheet: &str,
    trim: bool,
) -> Result<impl Iterator<Item = Result<SheetRow>> + use<'a>> {
    let (mut cells, mut row) = (book.worksheet_cells_reader(sheet).map_err(damaged)?, None::<SheetRow>);
    let mut ended = false;
    let mut next = move || {
        while let Some(cell) = if ended { None } else { cells.next_cell().map_err(damaged)? } {
            let (Some(value), (line, column)) = (marked(cell.get_value(), trim), cell.get_position()) else { continue };
            if column as usize >= limits::COLUMNS {
                return Err(too_many_columns());
            }
            let done = row.take_if(|(current, _)| *current != u64::from(line) + 1);
            let cells = &mut row.get_or_insert((u64::from(line) + 1, Vec::new())).1;
            cells.resize(cells.len().max(column as usize + 1), None);
            cells[column as usize] = Some(value);
            if done.is_some() {
                return Ok(done);
            }
        }
        ended = true;
        Ok(row.take())
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

impl Reader<'_> {
    pub(super) fn xlsx(&mut self, file: File) -> Result<()> {
        let mut book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
        let sheet = self.sheet(&mut book)?;
        let skipped = self.options.skip_rows.unwrap_or(0);
        let mut rows = rows(&mut book, &sheet, !self.options.keep_spaces)?
            .filter(|row| !matches!(row, Ok((line, _)) if *line <= skipped));
        let mut waiting = rows.by_ref().take(head::SAMPLE_ROWS).collect::<Result<VecDeque<_>>>()?;
        let margin = self.sheet_head(&mut waiting)?;
        let mut pending = Pending::default();
        loop {
            let next = rows.next().transpose()?;
            let ended = next.is_none();
            waiting.extend(next);
            let last = waiting.back().map_or(0, |(line, _)| *line);
            while let Some(row) = waiting.pop_front_if(|(line, _)| *line + self.options.skip_footer <= last) {
                self.sheet_row(&mut pending, row, margin)?;
            }
            if ended {
                return self.flush(&mut pending);
            }
        }
    }

    fn sheet(&mut self, book: &mut Xlsx<BufReader<File>>) -> Result<String> {
        let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let mut sheets: Vec<_> =
            sheets.map(|sheet| (sheet.visible != calamine::SheetVisible::Visible, sheet.name.clone())).collect();
        sheets.sort_by_key(|(hidden, _)| *hidden);
        let all = sheets.iter().map(|(_, name)| name.as_str());
        let sheet = match &self.options.sheet {
            Some(name) => names::find(name, all.clone())?.map(|n| sheets[n].1.clone()).ok_or_else(|| {
                Code::BadFile.because(format!(
                    "The workbook has no sheet {}. {}",
                    quoted(name),
                    names::suggest(name, all)
                ))
            })?,
            None => {
                let filled: Vec<_> =
                    all.filter(|name| rows(book, name, true).map_or(true, |mut rows| rows.next().is_some())).collect();
                if let [read, others @ ..] = &filled[..]
                    && !others.is_empty()
                {
                    let message = format!(
                        "{} was read, and not {}. Choose with sheet.",
                        quoted(read),
                        names::list(others.iter().copied())
                    );
                    self.warn(WarningCode::OtherSheets.because(message));
                }
                filled.first().ok_or_else(empty_file)?.to_string()
            }
        };
        Ok(self.used.sheet.insert(sheet).clone())
    }

    /// Takes the title and the header off the first rows. Returns the count of empty columns left of the table.
    fn sheet_head(&mut self, rows: &mut VecDeque<SheetRow>) -> Result<usize> {
        let margin = |rows: &VecDeque<SheetRow>| {
            rows.iter().filter_map(|(_, cells)| cells.iter().position(Option::is_some)).min()
        };
        let sample = |rows: &VecDeque<SheetRow>| {
            let (margin, width) =
                (margin(rows).unwrap_or(0), rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0));
            let row = |(n, (line, cells)): (usize, &SheetRow)| {
                let cell = |column: usize| match cells.get(column) {
                    Some(Some((text, mark))) => Cell::new(text.to_string(), *mark == Mark::Text, self.options),
                    _ => Cell::new(String::new(), true, self.options),
                };
                Row {
                    line: *line,
                    after_blank: n > 0 && rows[n - 1].0 + 1 < *line,
                    cells: (margin..width).map(cell).collect(),
                }
            };
            rows.iter().enumerate().map(row).collect::<Vec<_>>()
        };
        if rows.is_empty() {
            return Err(empty_file());
        }
        let head = head::find(&sample(rows), self.options, self.options.header);
        rows.drain(..head.start);
        let (first, margin) = (sample(rows).swap_remove(0), margin(rows).unwrap_or(0));
        let raw = head::raw_names(&first, head.header, first.cells.len(), self.options);
        self.lines.named = Some(raw.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        self.lines.add(&names::unique(&raw), Origin::Marked)?;
        self.used.header = Some(head.header);
        self.used.skip_rows = Some(first.line - 1);
        head.warnings.into_iter().for_each(|warning| self.warn(warning));
        rows.drain(..usize::from(head.header));
        Ok(margin)
    }

    fn sheet_row(&mut self, pending: &mut Pending, (line, mut cells): SheetRow, margin: usize) -> Result<()> {
        let text = cells.iter().map(|cell| cell.as_ref().map_or("", |(text, _)| text)).collect::<Vec<_>>().join("\t");
        // A cell can stand for a shared text of any size.
        self.meter.charge(text.len() as u64)?;
        if cells.iter().take(margin).any(Option::is_some) {
            let error = Code::BadRow
                .because("The row has a cell left of the table. Clear it, or pass skip_footer or on_bad_row=skip.");
            return self.reject(bad_row(self.options, error, line, text.as_bytes())?);
        }
        while self.lines.rules.len() + margin < cells.len() {
            self.late_column(pending, &self.free_name(""), Origin::Marked)?;
        }
        self.marked_row(pending, &mut cells[margin..], line, &|| text.clone())
    }
}
