//! Tells single quotes around cells from the apostrophes of `'t Hooft`, `'90s` and a saying here and there.

use super::dialect::{Dialect, Record, RecordCell, SINGLE_QUOTE};
use super::sample::first_records;
use crate::formats::read::head::{self, SampleCell, SampleRow};
use crate::model::read_options::ReadOptions;

/// Whether one stands where it could open a cell, and one where it could close it. Those inside words do neither.
pub fn may_be_in(sample: &[u8]) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| !byte.is_ascii_alphanumeric());
    let quotes = || memchr::memchr_iter(SINGLE_QUOTE, sample);
    quotes().any(|at| is_edge(sample[..at].last())) && quotes().any(|at| is_edge(sample.get(at + 1)))
}

fn uneven_rows(records: &[Record]) -> usize {
    let width = head::mode(records.iter().map(Record::cell_count).filter(|cells| *cells > 0));
    records.iter().filter(|row| Some(row.cell_count()) != width).count()
}

fn quoted_cells<'a>(records: &'a [Record<'a>]) -> impl Iterator<Item = &'a RecordCell<'a>> {
    records.iter().flat_map(|row| &row.cells).filter(|cell| cell.is_quoted)
}

/// Whether `single`, which has single quotes, reads the sample as meant, and `double` does not. It does where they
/// stand around all text, or where the rows are even only with them.
pub fn are_meant(single: &Dialect, double: &Dialect, sample: &[u8], options: &ReadOptions) -> bool {
    let (records, others) = (first_records(single, sample), first_records(double, sample));
    // A stray apostrophe can meet another some lines below.
    let multiline = quoted_cells(&records).filter(|cell| cell.text.contains(&b'\n')).count();
    if quoted_cells(&records).count() <= 2 * multiline {
        return false;
    }
    let (uneven, uneven_without) = (uneven_rows(&records), uneven_rows(&others));
    let mends_rows = uneven == 0 && uneven_without > 0 && quoted_cells(&others).next().is_none();
    mends_rows || uneven <= uneven_without && is_all_text_quoted(&records, options)
}

/// A title, a header and notes may go without.
fn is_all_text_quoted(records: &[Record], options: &ReadOptions) -> bool {
    if records.iter().any(|record| record.cells.is_empty()) {
        return false;
    }
    let sample_cell =
        |cell: &RecordCell| SampleCell::new(String::from_utf8_lossy(&cell.text).into_owned(), false, options);
    let sample_row = |record: &Record| SampleRow {
        line: 1,
        after_blank: false,
        cells: record.cells.iter().map(sample_cell).collect(),
    };
    let mut rows = Vec::from_iter(records.iter().map(sample_row));
    let head = head::find(&mut rows, options, options.header);
    let data_start = head.start + usize::from(head.has_header);
    let (first, data) = (&records[head.start], &records[data_start..]);
    let is_quoted_column = |column: usize| {
        let mut cells = data.iter().filter_map(|record| record.cells.get(column));
        cells.any(|cell| cell.is_quoted)
    };
    let quoted_columns = Vec::from_iter((0..=first.cells.len()).map(is_quoted_column));
    // In a column of its own, `9%` or `007` may be no text to the writer.
    let is_bare_text = |column: usize, cell: &RecordCell, sample: &SampleCell| {
        let has_letters = sample
            .value()
            .is_some_and(|text| text.contains(char::is_alphabetic) || text.contains('"'));
        !cell.is_quoted && sample.is_text() && (has_letters || quoted_columns.get(column) == Some(&true))
    };
    let has_bare_text = |(record, row): (&Record, &SampleRow)| {
        let is_note = record.cells.len() == 1 && first.cells.len() > 1;
        let mut cells = record.cells.iter().zip(&row.cells).enumerate();
        !is_note && cells.any(|(column, (cell, sample))| is_bare_text(column, cell, sample))
    };
    let has_quotes = quoted_columns.contains(&true) || first.cells.iter().all(|cell| cell.is_quoted);
    has_quotes && !data.iter().zip(&rows[data_start..]).any(has_bare_text)
}
