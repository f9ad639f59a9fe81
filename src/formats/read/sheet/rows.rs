//! A sheet's rows as a spreadsheet would show them, from below the lines that are skipped.

use super::cells::{SheetRow, SheetRows};
use super::formulas::Uncomputed;
use super::merged::MergedCells;
use crate::model::Result;

pub struct ShownRows<'a> {
    pub stored: SheetRows<'a>,
    pub merged: &'a mut MergedCells,
    pub placeholders: &'a Uncomputed,
    pub skipped_lines: u64,
}

impl ShownRows<'_> {
    pub fn next_row(&mut self) -> Result<Option<SheetRow>> {
        while let Some(mut row) = self.stored.next().transpose()? {
            self.placeholders.clear(row.line, &mut row.cells);
            self.merged.note(&row);
            // A row with no cell of its own is blank, even where a merged range reaches into it.
            if row.line > self.skipped_lines && row.filled().next().is_some() {
                self.merged.fill(&mut row);
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Reads past all other rows. Nothing where there are none.
    pub fn last_line(&mut self) -> Result<Option<u64>> {
        let mut last_line = None;
        while let Some(mut row) = self.stored.next().transpose()? {
            self.placeholders.clear(row.line, &mut row.cells);
            if row.filled().next().is_some() {
                last_line = Some(row.line);
            }
        }
        Ok(last_line)
    }
}
