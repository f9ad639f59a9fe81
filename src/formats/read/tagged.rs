//! Stores rows whose cells come tagged as text or not, from JSON and spreadsheets.

use std::borrow::Cow;

use super::errors::record_too_large;
use super::summary::{HeldRow, Sign, Spotter};
use super::{Reject, TableReader};
use crate::formats::infer::JsonType;
use crate::formats::lines;
use crate::model::{Code, Error, Result, limits};

/// What the file says that a cell is.
#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    Text,
    Number,
    /// A boolean, a date or a time, in its plain form.
    Plain,
    /// An array or an object, as compact JSON.
    Nested,
}

/// A cell that is not null.
#[derive(Clone)]
pub struct TaggedCell<'a> {
    pub text: Cow<'a, str>,
    pub tag: Tag,
}

impl<'a> TaggedCell<'a> {
    pub fn new(text: impl Into<Cow<'a, str>>, tag: Tag) -> Self {
        Self { text: text.into(), tag }
    }
}

/// Rows that are not yet a block. They all have a cell for each of the table's columns.
#[derive(Default)]
pub struct PendingRows {
    block: Vec<u8>,
    rows: usize,
    /// The count of names inside the file's nested values.
    nested_fields: usize,
    /// For a sheet, unless its summary rows are kept.
    pub spotter: Option<Spotter>,
    last_line: u64,
}

fn sign_of(spotter: &Spotter, cells: &[Option<TaggedCell>], line: u64) -> Option<Sign> {
    let texts = || cells.iter().map(|cell| cell.as_ref().map_or("", |cell| &*cell.text));
    let has_gaps = cells.first().is_none_or(Option::is_none) || cells.iter().skip(1).all(Option::is_none);
    let is_worth_a_look = has_gaps || spotter.awaits(line) || spotter.may_have_sign(texts().map(str::as_bytes));
    is_worth_a_look.then(|| spotter.sign(&Vec::from_iter(texts()), line))?
}

impl TableReader<'_> {
    /// Adds a row with at most one cell for each column. `text` is the row as the file has it.
    pub(super) fn push_tagged_row(
        &mut self,
        pending: &mut PendingRows,
        cells: &mut [Option<TaggedCell>],
        line: u64,
        text: &str,
    ) -> Result<()> {
        let sign = pending
            .spotter
            .as_ref()
            .and_then(|spotter| sign_of(spotter, cells, line));
        let is_after_blank = line > std::mem::replace(&mut pending.last_line, line) + 1;
        if let Some(sign) = sign.filter(|sign| sign.is_certain()) {
            return self.set_aside(sign, line, text);
        }
        // A held row that does not fit fails when it turns out to be data.
        let may_misfit =
            |error: &Error| sign.is_some() && !self.options.skip_bad_rows && error.code() == Code::BadValue;
        if let Some(error) = self.fit_to_columns(cells).filter(|error| !may_misfit(error)) {
            return self.reject(Reject::or_fail(self.options, error, line, text.as_bytes())?);
        }
        if pending.block.len() >= self.limits.block_bytes {
            self.flush(pending)?;
        }
        let table = &mut self.lines;
        for (column, (rule, profile)) in table.rules.iter().zip(&mut table.profiles).enumerate() {
            if let Some(Some(TaggedCell { text, tag })) = cells.get(column) {
                match sign {
                    Some(_) => profile.add_nulls(1),
                    None => profile.see(rule, text.as_bytes(), matches!(tag, Tag::Text | Tag::Nested), line),
                }
                lines::push_cell(&mut pending.block, text.as_bytes());
                let json_type = &mut table.json_types[column];
                if *tag != Tag::Nested || json_type.see(text, &mut pending.nested_fields).is_err() {
                    *json_type = JsonType::Mixed;
                }
            } else {
                profile.add_nulls(1);
            }
            pending.block.push(b',');
        }
        lines::end_row(&mut pending.block);
        if sign.is_some() {
            let held =
                |cell: &Option<TaggedCell>| cell.as_ref().map(|cell| (cell.text.to_string(), cell.tag == Tag::Text));
            self.hold(HeldRow {
                position: self.rows + pending.rows as u64,
                line,
                sign,
                text: text.into(),
                cells: cells.iter().map(held).collect(),
                is_short: false,
                may_be_cut: false,
                is_after_blank,
            });
        }
        pending.rows += 1;
        Ok(())
    }

    /// Spells numbers as their columns are read. Returns why the row cannot be stored, if it cannot.
    fn fit_to_columns(&self, cells: &mut [Option<TaggedCell>]) -> Option<Error> {
        let mut row_bytes = 0;
        for (rule, cell) in self.lines.rules.iter().zip(cells) {
            let Some(cell) = cell else { continue };
            row_bytes += cell.text.len();
            if row_bytes > limits::RECORD_BYTES {
                return Some(record_too_large());
            }
            // The column is read with a decimal comma, so its true numbers need one too.
            if cell.tag == Tag::Number && rule.has_decimal_comma() && !rule.is_text() {
                cell.text = cell.text.replace('.', ",").into();
            }
            if !rule.fits(cell.text.as_bytes()) {
                return Some(rule.misfit(cell.text.as_bytes()));
            }
        }
        None
    }

    /// Adds a column that the rows so far do not have, and returns its position.
    pub(super) fn add_late_column(&mut self, pending: &mut PendingRows, raw_name: &str) -> Result<usize> {
        self.flush(pending)?;
        self.lines.add_late_column(raw_name, self.rows)
    }

    pub(super) fn flush(&mut self, pending: &mut PendingRows) -> Result<()> {
        // Rows of no columns are stored as one empty cell, which is padded like any short row.
        if pending.block.is_empty() {
            pending.block.resize(pending.rows, b'\n');
        }
        self.push(&pending.block, pending.rows)?;
        pending.block.clear();
        pending.rows = 0;
        Ok(())
    }
}
