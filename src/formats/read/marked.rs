//! Stores rows whose cells come marked as text or not, from JSON and spreadsheets.

use std::borrow::Cow;

use super::{Reader, bad_row, record_too_large};
use crate::formats::infer::Nest;
use crate::formats::lines;
use crate::model::{Code, Result, limits};

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Text,
    Number,
    /// A boolean, a date or a time, in its plain form.
    Plain,
    /// An array or an object, as compact JSON.
    Nested,
}

pub type Marked<'a> = Option<(Cow<'a, str>, Mark)>;

/// Rows that are not yet a block.
#[derive(Default)]
pub struct Pending {
    block: Vec<u8>,
    rows: usize,
    width: usize,
    /// The names inside nested values.
    fields: usize,
}

impl Reader<'_> {
    /// Adds a row with at most one cell for each column. `text` gives the row as the file has it.
    pub(super) fn marked_row(
        &mut self,
        pending: &mut Pending,
        cells: &mut [Marked],
        line: u64,
        text: &dyn Fn() -> String,
    ) -> Result<()> {
        let mut size = 0;
        for (rule, (cell, mark)) in
            self.lines.rules.iter().zip(cells.iter_mut()).filter_map(|(rule, cell)| Some((rule, cell.as_mut()?)))
        {
            size += cell.len();
            // The column is read with a decimal comma, so its true numbers need one too.
            if *mark == Mark::Number && rule.mark == Some(',') && !rule.text {
                *cell = cell.replace('.', ",").into();
            }
            if size > limits::RECORD_BYTES || !rule.fits(cell.as_bytes()) {
                let error = if size > limits::RECORD_BYTES {
                    record_too_large()
                } else {
                    Code::BadValue.because(rule.misfit(cell.as_bytes()))
                };
                let row = bad_row(self.options, error, line, text().as_bytes())?;
                return self.reject(row);
            }
        }
        if pending.width != self.lines.rules.len() || pending.block.len() >= self.limits.block_bytes {
            self.flush(pending)?;
            pending.width = self.lines.rules.len();
        }
        let table = &mut self.lines;
        for (n, (rule, profile)) in table.rules.iter().zip(&mut table.profiles).enumerate() {
            match cells.get(n).and_then(Option::as_ref) {
                None => profile.nulls += 1,
                Some((cell, mark)) => {
                    profile.see(rule, cell.as_bytes(), matches!(mark, Mark::Text | Mark::Nested), line);
                    lines::push_cell(&mut pending.block, cell.as_bytes());
                    if *mark != Mark::Nested || table.nests[n].see(cell, &mut pending.fields).is_err() {
                        table.nests[n] = Nest::Mixed;
                    }
                }
            }
            pending.block.push(b',');
        }
        lines::end_row(&mut pending.block);
        pending.rows += 1;
        Ok(())
    }

    /// Adds a column that the rows so far do not have.
    pub(super) fn late_column(
        &mut self,
        pending: &mut Pending,
        name: &str,
        origin: crate::formats::infer::Origin,
    ) -> Result<usize> {
        self.flush(pending)?;
        self.lines.add(&[name.to_owned()], origin)?;
        self.lines.grew |= self.rows > 0;
        let column = self.lines.rules.len() - 1;
        self.lines.profiles[column].nulls = self.rows;
        Ok(column)
    }

    pub(super) fn flush(&mut self, pending: &mut Pending) -> Result<()> {
        let rows = std::mem::take(&mut pending.rows);
        // Rows of no columns are stored as one empty cell, which is padded like any short row.
        if pending.block.is_empty() {
            pending.block.resize(rows, b'\n');
        }
        self.push(&std::mem::take(&mut pending.block), rows)
    }
}
