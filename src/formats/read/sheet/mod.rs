//! One sheet of a workbook, a row at a time.

mod cells;
mod formulas;
mod held;
mod merged;
mod rows;
mod second_table;
mod xlsx;

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use calamine::{SheetType, SheetVisible};

use self::cells::{CellKind, SheetCell, SheetRow, Workbook};
use self::formulas::Uncomputed;
use self::merged::MergedCells;
use self::rows::ShownRows;
use self::second_table::{Stacked, TableWatch};
pub use self::xlsx::SheetSigns;
use super::errors::empty_file;
use super::head::{self, Head, SampleCell, SampleRow};
use super::summary::Spotter;
use super::tagged::{PendingRows, Tag};
use super::{AffectedRows, Reject, TableReader};
use crate::formats::infer::FileKind;
use crate::model::error::{counted, quoted};
use crate::model::message::{message, option, option_name};
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Result, WarningCode, names};

/// Where a sheet has its table.
struct TablePlace {
    /// Those that are neither title nor footer.
    lines: RangeInclusive<u64>,
    has_header: bool,
    /// The count of empty columns left of it.
    margin: usize,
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
        let cell = |column: usize| match row.cell(column).and_then(SheetCell::tagged) {
            Some(cell) => SampleCell::new(cell.text.into_owned(), cell.tag == Tag::Text, options),
            None => SampleCell::new(String::new(), true, options),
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
        let mut merged = MergedCells::new(book.merged_ranges(&sheet)?);
        let mut uncomputed = book.placeholders(&sheet)?;
        let place = self.read_sheet_rows(ShownRows {
            stored: book.rows(&sheet, !self.options.keep_spaces)?,
            merged: &mut merged,
            placeholders: &uncomputed,
            skipped_lines: self.options.skip_rows.unwrap_or(0),
        })?;
        if uncomputed.is_empty() {
            uncomputed = book.empty_formulas(&sheet)?;
        }
        self.note_formulas(&uncomputed, &place);
        merged.unfilled.retain(|line| place.lines.contains(line));
        if let Some(first) = merged.unfilled.iter().min() {
            let message = format!(
                "{} ranges of merged cells hold a number or span several columns, and their other cells are read as \
                 null. If each should have the value, unmerge and fill them.",
                merged.unfilled.len()
            );
            self.warnings
                .push(WarningCode::MissingValues.because(message).on_line(*first));
        }
        Ok(())
    }

    fn note_formulas(&mut self, uncomputed: &Uncomputed, place: &TablePlace) {
        let runs = || uncomputed.within(place.lines.clone());
        let Some(first) = runs().map(|(_, run)| *run.start()).min() else {
            return;
        };
        let count: u64 = runs().map(|(_, run)| run.end() - run.start() + 1).sum();
        let message = format!(
            "{count} formulas were never computed, and are read as null. Save the file from a spreadsheet, which \
             stores their values."
        );
        self.warnings
            .push(WarningCode::MissingValues.because(message).on_line(first));
        let data_lines = place.lines.start() + u64::from(place.has_header)..=*place.lines.end();
        for (column, run) in uncomputed.within(data_lines) {
            if let Some(position) = column.checked_sub(place.margin)
                && position < self.lines.width()
            {
                self.lines.note_uncomputed(position, *run.start());
            }
        }
    }

    fn read_sheet_rows(&mut self, mut rows: ShownRows) -> Result<TablePlace> {
        let options = self.options;
        // A row waits here until it is known not to be part of the footer.
        let mut waiting = VecDeque::new();
        while waiting.len() < head::SAMPLE_ROWS
            && let Some(row) = rows.next_row()?
        {
            waiting.push_back(row);
        }
        let mut last_line = waiting.back().ok_or_else(empty_file)?.line;
        let head = head::find(&mut sample(&waiting, options), options, options.header);
        let has_header = head.has_header;
        let title = Vec::from_iter(waiting.drain(..head.start));
        if has_header && let Some(stacked) = Stacked::in_title(&title, &waiting[0], waiting.len() - 1) {
            return Err(stacked.refusal(rows.last_line()?.unwrap_or(last_line)));
        }
        let first_line = waiting[0].line;
        let margin = left_margin(&waiting);
        let mut pending = PendingRows::default();
        self.use_sheet_head(head, &sample(&waiting, options), &mut pending)?;
        let header = waiting.pop_front_if(|_| has_header);
        let mut watch = header.map(|header| TableWatch::new(header, &options.nulls));

        let mut with_errors = AffectedRows::default();
        loop {
            while let Some(row) = waiting.pop_front_if(|row| row.line + options.skip_footer <= last_line) {
                if let Some(stacked) = watch.as_mut().and_then(|watch| watch.see(&row)) {
                    return Err(stacked.refusal(rows.last_line()?.unwrap_or(last_line)));
                }
                if row.filled().any(|(_, cell)| cell.kind == CellKind::Error) {
                    with_errors.add(AffectedRows::one(row.line));
                }
                self.push_sheet_row(&mut pending, &row, margin)?;
            }
            let Some(row) = rows.next_row()? else { break };
            last_line = row.line;
            waiting.push_back(row);
        }
        if let Some(watch) = watch.filter(|_| options.header.is_none()) {
            watch.refuse_side_by_side()?;
        }
        self.flush(&mut pending)?;
        self.warn_of_errors(with_errors);
        let end = match options.skip_footer {
            0 => u64::MAX,
            footer => last_line.saturating_sub(footer),
        };
        Ok(TablePlace {
            lines: first_line..=end,
            has_header,
            margin,
        })
    }

    fn warn_of_errors(&mut self, rows: AffectedRows) {
        if rows.count > 0 {
            let count = counted(rows.count, ["row", "rows"]);
            let message = format!("Errors such as #N/A or #REF! are read as null, in {count}.");
            self.warnings
                .push(WarningCode::NullMarkers.because(message).on_line(rows.first_line));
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
            let message = message!(
                "{} was read, and not {}. Choose with {}.",
                quoted(chosen),
                others,
                option_name("sheet")
            );
            self.warn(WarningCode::OtherSheets.because(message));
        }
        Ok(chosen.to_string())
    }

    /// `table` has the first rows below the title.
    fn use_sheet_head(&mut self, head: Head, table: &[SampleRow], pending: &mut PendingRows) -> Result<()> {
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
        Ok(())
    }

    fn push_sheet_row(&mut self, pending: &mut PendingRows, row: &SheetRow, margin: usize) -> Result<()> {
        let texts: Vec<_> = row
            .cells
            .iter()
            .map(|cell| cell.as_ref().map_or("", |cell| &cell.text))
            .collect();
        let text = texts.join("\t");
        // A cell can stand for a shared text of any size.
        self.meter.charge(text.len() as u64)?;
        if row.cells.iter().take(margin).any(Option::is_some) {
            let detail = message!(
                "The row has a cell left of the table. Clear it, or pass {} or {}.",
                option_name("skip_footer"),
                option("on_bad_row", "skip")
            );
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
        let mut cells = Vec::from_iter(row.cells[margin..].iter().map(|cell| cell.as_ref()?.tagged()));
        self.push_tagged_row(pending, &mut cells, row.line, &text)
    }
}
