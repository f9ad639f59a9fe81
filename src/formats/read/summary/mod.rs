//! Rows that are no data: totals, repeated headers, units, rules, counts, and notes below the table.
//!
//! A row whose own cells do not settle that is *held*: it is stored, but tallied as nulls until all rows are read.

mod judge;
mod signs;
mod sums;

use std::collections::VecDeque;

pub use self::signs::{Sign, Spotter};
use super::{Reject, TableReader};
use crate::formats::lines::{self, Grid};
use crate::model::error::{counted, quoted};
use crate::model::message::{api_only, message, option};
use crate::model::{Code, Result, WarningCode};

/// What the held rows may take. Past it, `Total` is a value that the data has.
const HELD_BYTES: usize = 4 << 20;
/// More lines than this at the end of a table are no note.
const NOTE_LINES: usize = 20;
/// So many rows that were set aside wait, to be listed in the order of their lines.
const SORTED_ROWS: usize = 10_000;

pub struct HeldRow {
    /// Among the table's rows, from 0.
    pub position: u64,
    pub line: u64,
    /// Nothing for a row that is held only because it may have been cut.
    pub sign: Option<Sign>,
    /// As the file has it.
    pub text: String,
    /// For each of the table's columns so far: the cell, and whether the file says that it is text.
    pub cells: Vec<Option<(String, bool)>>,
    pub is_short: bool,
    /// It is the only short row, and the file ends in it.
    pub may_be_cut: bool,
    pub is_after_blank: bool,
}

impl HeldRow {
    fn cell(&self, column: usize) -> Option<&str> {
        Some(&self.cells.get(column)?.as_ref()?.0)
    }

    fn bytes(&self) -> usize {
        2 * self.text.len() + self.cells.len() * size_of::<Option<(String, bool)>>() + size_of::<Self>()
    }
}

/// The same block with nulls in its held rows, if it has any.
pub fn blanked(grid: &Grid, held: &[HeldRow]) -> Option<Vec<u8>> {
    let mut stored = held
        .iter()
        .filter(|row| !row.sign.is_some_and(Sign::is_certain))
        .peekable();
    stored.peek()?;
    let mut block = Vec::with_capacity(grid.bytes().len());
    for (position, span) in (0..).zip(grid.spans(0, grid.width())) {
        match stored.next_if(|row| row.position == position) {
            Some(_) => block.resize(block.len() + grid.width() - 1, b','),
            None => block.extend_from_slice(&grid.bytes()[span]),
        }
        block.push(b'\n');
    }
    Some(block)
}

#[derive(Default)]
pub struct Summaries {
    held: VecDeque<HeldRow>,
    held_bytes: usize,
    /// The position after the last row of each file.
    file_ends: Vec<u64>,
    waiting: Vec<Reject>,
    count: u64,
    first: Option<(u64, String)>,
}

impl TableReader<'_> {
    pub(super) fn set_aside(&mut self, sign: Sign, line: u64, text: &str) -> Result<()> {
        let summaries = &mut self.summaries;
        summaries.count += 1;
        if summaries.first.as_ref().is_none_or(|(first, _)| line < *first) {
            summaries.first = Some((line, quoted(text)));
        }
        summaries.held_bytes += text.len();
        summaries.waiting.push(Reject {
            line,
            reason: format!("{} To keep such rows, pass summary_rows=keep.", sign.reason()),
            text: text.into(),
        });
        if summaries.waiting.len() >= SORTED_ROWS || summaries.held_bytes > HELD_BYTES {
            self.list_set_aside()?;
        }
        Ok(())
    }

    fn list_set_aside(&mut self) -> Result<()> {
        let mut rows = std::mem::take(&mut self.summaries.waiting);
        if !self.is_in_parts {
            rows.sort_by_key(|row| row.line);
        }
        self.summaries.held_bytes -= rows.iter().map(|row| row.text.len()).sum::<usize>();
        rows.into_iter().try_for_each(|row| self.sink.reject(row))
    }

    /// Takes the rows that may be no data, of the block that is stored next. It has the table's columns.
    pub(super) fn hold_all(&mut self, rows: Vec<HeldRow>, block: &[u8], block_rows: usize) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let grid = Grid::new(block, block_rows)?;
        for row in rows {
            if let Some(sign) = row.sign.filter(|sign| sign.is_certain()) {
                self.set_aside(sign, row.line, &row.text)?;
                continue;
            }
            let cell = |column| lines::text(grid.cell(row.position as usize, column));
            let untagged = |column| Some((String::from_utf8_lossy(&cell(column)?).into_owned(), false));
            let cells = (0..grid.width()).map(untagged).collect();
            self.hold(HeldRow {
                position: self.rows + row.position,
                cells,
                ..row
            });
        }
        Ok(())
    }

    /// Takes a row that is stored, and whose cells were tallied as nulls.
    pub(super) fn hold(&mut self, row: HeldRow) {
        self.release_notes(row.position, NOTE_LINES - 1);
        let summaries = &mut self.summaries;
        if summaries.held_bytes + row.bytes() > HELD_BYTES && !row.may_be_cut {
            self.release(&row);
        } else {
            summaries.held_bytes += row.bytes();
            summaries.held.push_back(row);
        }
    }

    pub(super) fn end_file(&mut self) {
        self.release_notes(self.rows, NOTE_LINES);
        self.summaries.file_ends.push(self.rows);
    }

    /// The last held rows that need the end of the table are data, if there are more than `most`, or if a row stands
    /// between them and the position `next`.
    fn release_notes(&mut self, next: u64, most: usize) {
        let summaries = &mut self.summaries;
        let file_start = summaries.file_ends.last().copied().unwrap_or(0);
        let needs_the_end = |held: &&HeldRow| held.position >= file_start && held.sign.is_some_and(Sign::needs_the_end);
        let follows = summaries.held.back().is_some_and(|last| last.position + 1 == next);
        let run = summaries.held.iter().rev().take_while(needs_the_end).count();
        let kept = summaries.held.len() - if !follows || run > most { run } else { 0 };
        let released = summaries.held.split_off(kept);
        summaries.held_bytes -= released.iter().map(HeldRow::bytes).sum::<usize>();
        released.iter().for_each(|row| self.release(row));
    }

    /// The row is data.
    fn release(&mut self, row: &HeldRow) {
        let table = &mut self.lines;
        for ((rule, profile), cell) in table.rules.iter().zip(&mut table.profiles).zip(&row.cells) {
            if let Some((text, is_text)) = cell.as_ref().filter(|_| !rule.is_unused()) {
                profile.forget_null();
                profile.see(rule, text.as_bytes(), *is_text, row.line);
            }
        }
        if row.is_short {
            let message = "A row has fewer cells than the table. The missing ones are null.";
            self.warn(WarningCode::ShortRows.because(message).on_line(row.line));
        }
    }

    /// Decides on the held rows. Returns the positions of those that are no data, in order.
    pub(super) fn settle_summaries(&mut self) -> Result<Vec<u64>> {
        self.end_file();
        let held = Vec::from(std::mem::take(&mut self.summaries.held));
        let mut dropped = Vec::new();
        let verdicts = if held.is_empty() {
            Vec::new()
        } else {
            judge::judge(&held, &self.lines.infer()?, &self.summaries.file_ends, self.sink)?
        };
        for (row, is_summary) in held.iter().zip(verdicts) {
            // A total whose formulas were never computed has no sums to show.
            let is_total = matches!(row.sign, Some(Sign::Total { .. }));
            let has_formulas = (is_total || is_summary) && self.lines.take_uncomputed(row.line);
            match row.sign.filter(|_| is_summary || has_formulas) {
                Some(sign) => self.set_aside(sign, row.line, &row.text)?,
                None if row.may_be_cut => {
                    let detail = message!(
                        "The file ends within this row, which has too few cells, so it may have been cut. \
                         Fetch it again. If it is whole, end it with a line break, or pass {}.",
                        option("on_bad_row", "skip")
                    );
                    self.reject(Reject::or_fail(
                        self.options,
                        Code::BadRow.because(detail),
                        row.line,
                        row.text.as_bytes(),
                    )?)?;
                }
                None => {
                    self.release(row);
                    continue;
                }
            }
            self.lines.profiles.iter_mut().for_each(|profile| profile.forget_null());
            dropped.push(row.position);
        }
        self.list_set_aside()?;
        if let Some((line, text)) = self.summaries.first.take() {
            let message = message!(
                "{} no data, such as {}.{} To keep them, pass {}.",
                counted(self.summaries.count, ["row is", "rows are"]),
                text,
                api_only(" The dataset's /rejects lists each."),
                option("summary_rows", "keep")
            );
            self.warnings
                .push(WarningCode::RowsSkipped.because(message).on_line(line));
        }
        self.rows -= dropped.len() as u64;
        Ok(dropped)
    }
}
