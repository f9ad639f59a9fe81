//! One sheet of a workbook, a row at a time.

mod cells;
mod held;
mod xlsx;

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use calamine::{SheetType, SheetVisible};

use self::cells::{MissingValues, SheetRow, SheetRows, Workbook};
pub use self::xlsx::SheetSigns;
use super::errors::empty_file;
use super::head::{self, SampleCell, SampleRow};
use super::summary::Spotter;
use super::tagged::{PendingRows, Tag};
use super::{Reject, TableReader};
use crate::formats::infer::FileKind;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Result, WarningCode, names};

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
    fn read_sheet(&mut self, book: &mut dyn Workbook) -> Result<()> {
        let sheet = self.choose_sheet(book)?;
        self.used.sheet = Some(sheet.clone());
        let table_lines = self.read_sheet_rows(book.rows(&sheet, !self.options.keep_spaces)?)?;
        let MissingValues { merged, formulas } = book.missing_values(&sheet)?;
        let kinds = [
            (
                formulas,
                "formulas have no stored value, and are read as null. Save the file from a spreadsheet, which stores them",
            ),
            (
                merged,
                "ranges of cells are merged, and all but the first cell of each are read as null. Unmerge and fill them",
            ),
        ];
        for (mut lines, problem) in kinds {
            lines.retain(|line| table_lines.contains(line));
            if let Some(first) = lines.iter().min() {
                let message = format!("{} {problem}.", lines.len());
                self.warnings
                    .push(WarningCode::MissingValues.because(message).on_line(*first));
            }
        }
        Ok(())
    }

    /// Returns the lines that are neither title nor footer.
    fn read_sheet_rows(&mut self, rows: SheetRows) -> Result<RangeInclusive<u64>> {
        let skipped = self.options.skip_rows.unwrap_or(0);
        let mut rows = rows.filter(|row| !matches!(row, Ok(row) if row.line <= skipped));

        // A row waits here until it is known not to be part of the footer.
        let mut waiting = rows.by_ref().take(head::SAMPLE_ROWS).collect::<Result<VecDeque<_>>>()?;
        let mut pending = PendingRows::default();
        let margin = self.take_sheet_head(&mut waiting, &mut pending)?;
        loop {
            let last_line = waiting.back().map_or(0, |row| row.line);
            while let Some(row) = waiting.pop_front_if(|row| row.line + self.options.skip_footer <= last_line) {
                self.push_sheet_row(&mut pending, row, margin)?;
            }
            match rows.next() {
                Some(row) => waiting.push_back(row?),
                None => {
                    self.flush(&mut pending)?;
                    let end = match self.options.skip_footer {
                        0 => u64::MAX,
                        footer => last_line.saturating_sub(footer),
                    };
                    return Ok(self.used.skip_rows.unwrap_or(0) + 1..=end);
                }
            }
        }
    }

    /// The sheet that is named, or else the first with data. Hidden sheets come last.
    fn choose_sheet(&mut self, book: &mut dyn Workbook) -> Result<String> {
        let mut sheets = book.sheets();
        sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);
        let all = sheets.iter().map(|sheet| sheet.name.as_str());
        // A sheet that cannot be read counts as having data, so that it is not passed over in silence.
        let has_data = |name: &&str| book.rows(name, true).map_or(true, |mut rows| rows.next().is_some());
        let with_data: Vec<_> = all.clone().filter(has_data).collect();
        self.used.sheets = Some(with_data.iter().map(|name| name.to_string()).collect());
        if let Some(name) = &self.options.sheet {
            let Some(position) = names::find(name, all.clone())? else {
                let hint = names::suggest(name, all);
                return Err(Code::BadFile.because(format!("The workbook has no sheet {}. {hint}", quoted(name))));
            };
            return Ok(sheets[position].name.clone());
        }
        let (chosen, others) = with_data.split_first().ok_or_else(empty_file)?;
        if !others.is_empty() {
            let others = names::list(others.iter().copied());
            let message = format!("{} was read, and not {others}. Choose with sheet.", quoted(chosen));
            self.warn(WarningCode::OtherSheets.because(message));
        }
        Ok(chosen.to_string())
    }

    /// Takes the title and the header off the first rows. Returns the count of empty columns left of the table.
    fn take_sheet_head(&mut self, rows: &mut VecDeque<SheetRow>, pending: &mut PendingRows) -> Result<usize> {
        if rows.is_empty() {
            return Err(empty_file());
        }
        let head = head::find(&mut sample(rows, self.options), self.options, self.options.header);
        rows.drain(..head.start);
        let margin = left_margin(rows);
        let table = sample(rows, self.options);
        let first = &table[0];
        let raw_names = head::raw_names(first, head.has_header, first.cells.len(), self.options);
        let names = names::unique(&raw_names);
        self.lines.add_columns(&names, FileKind::Tagged)?;
        let data = &table[usize::from(head.has_header)..];
        pending.spotter =
            (!self.options.keeps_summary_rows).then(|| Spotter::new(head.has_header.then_some(first), data));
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
