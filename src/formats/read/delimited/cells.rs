//! Copies the cells of an indexed chunk into canonical lines. Columns that no job can use are left empty, and are
//! not looked at.

use std::ops::Range;

use wide::u8x16;

use super::dialect::Dialect;
use crate::formats::infer::ColumnRule;
use crate::formats::lines::index::Flaws;
use crate::formats::lines::{self, Grid, STRIDE, push_first, spaces};

/// The bytes that one vector instruction looks at.
const LANES: usize = 16;

pub struct CellCopier<'a> {
    dialect: &'a Dialect,
    keeps_empty_text: bool,
    /// Of adjacent columns that are used.
    used_runs: Vec<Range<usize>>,
    /// Enough for a row of empty cells, and for a stride after that.
    commas: Vec<u8>,
}

pub struct CopiedCells {
    pub block: Vec<u8>,
    /// Each used column has the bytes that it has in the chunk, so the chunk's index serves to tally it.
    pub is_verbatim: bool,
}

/// Whether the first `length` bytes have a comma, a quote or a line end.
#[inline(always)]
fn has_separator(bytes: &[u8], length: usize) -> bool {
    let Some(words) = bytes.get(..length.next_multiple_of(LANES)) else {
        return bytes[..length].iter().any(|byte| b",\"\n\r".contains(byte));
    };
    for (step, lanes) in words.as_chunks::<LANES>().0.iter().enumerate() {
        let lanes = u8x16::from_array(*lanes);
        let equal = |byte: u8| lanes.simd_eq(u8x16::splat(byte));
        let found = (equal(b',') | equal(b'"') | equal(b'\n') | equal(b'\r')).to_bitmask();
        let first = (found | (1 << LANES)).trailing_zeros() as usize;
        if first < LANES.min(length - step * LANES) {
            return true;
        }
    }
    false
}

/// Adds the cells of a run that stand before its first flaw, as one piece. Returns the column after them.
#[inline(always)]
fn push_until_flaw(block: &mut Vec<u8>, grid: &Grid, flaws: &Flaws, row: usize, run: Range<usize>) -> usize {
    let mut span = grid.span(row, run.start, run.len());
    let mut count = run.len();
    if let Some(flaw) = flaws.first_in(span.start..span.end + 1) {
        count = run
            .clone()
            .take_while(|column| grid.span(row, *column, 1).end < flaw)
            .count();
        if count == 0 {
            return run.start;
        }
        span = grid.span(row, run.start, count);
    }
    push_first(block, &grid.bytes()[span.start..], span.len());
    block.push(b',');
    run.start + count
}

impl<'a> CellCopier<'a> {
    /// There is a rule for each of the file's columns.
    pub fn new(dialect: &'a Dialect, rules: &[ColumnRule], keeps_empty_text: bool) -> Self {
        let mut used_runs = Vec::new();
        let mut first = 0;
        for run in rules.chunk_by(|rule, next| rule.is_unused() == next.is_unused()) {
            if !run[0].is_unused() {
                used_runs.push(first..first + run.len());
            }
            first += run.len();
        }
        Self {
            dialect,
            keeps_empty_text,
            used_runs,
            commas: vec![b','; rules.len() + STRIDE],
        }
    }

    /// For lines that are canonical. Nothing where the unused columns hold too little for a copy to pay.
    pub fn without_unused(&self, grid: &Grid) -> Option<Vec<u8>> {
        let run_bytes = |run: &Range<usize>| grid.span(0, run.start, run.len()).len();
        if 2 * self.used_runs.iter().map(run_bytes).sum::<usize>() >= grid.span(0, 0, grid.width()).len() {
            return None;
        }
        let mut block = Vec::with_capacity(grid.bytes().len());
        for row in 0..grid.rows() {
            self.push_row(&mut block, grid.width(), |block, run| {
                let span = grid.span(row, run.start, run.len());
                push_first(block, &grid.bytes()[span.start..], span.len() + 1);
            });
            lines::end_row(&mut block);
        }
        Some(block)
    }

    /// `folder_cells` are added to each row. Nothing where a row may be blank.
    pub fn copy(&self, grid: &Grid, flaws: &Flaws, folder_cells: &[u8]) -> Option<CopiedCells> {
        let bytes = grid.bytes();
        let mut block = Vec::with_capacity(bytes.len() + grid.rows() * folder_cells.len() + STRIDE);
        let may_hold_commas = self.dialect.delimiter() != b"," && memchr::memchr(b',', bytes).is_some();
        let is_data = |byte: &u8| byte.is_ascii_alphanumeric() && self.dialect.delimiter() != [*byte];
        let mut is_verbatim = folder_cells.is_empty();
        for row in 0..grid.rows() {
            let row_start = block.len();
            self.push_row(&mut block, grid.width(), |block, run| {
                let first_flawed = push_until_flaw(block, grid, flaws, row, run.clone());
                for column in first_flawed..run.end {
                    let span = grid.span(row, column, 1);
                    is_verbatim &= self.push_cell(block, &bytes[span.start..], span.len(), may_hold_commas);
                    block.push(b',');
                }
            });
            let has_only_commas = block.len() - row_start == grid.width();
            if has_only_commas && !bytes[grid.span(row, 0, grid.width())].iter().any(is_data) {
                return None;
            }
            if !folder_cells.is_empty() {
                block.extend_from_slice(folder_cells);
            }
            lines::end_row(&mut block);
        }
        Some(CopiedCells { block, is_verbatim })
    }

    /// Adds `width` cells, each with one byte after it. `push_run` adds those of the used columns.
    #[inline(always)]
    fn push_row(&self, block: &mut Vec<u8>, width: usize, mut push_run: impl FnMut(&mut Vec<u8>, Range<usize>)) {
        let mut next_column = 0;
        for run in &self.used_runs {
            push_first(block, &self.commas, run.start - next_column);
            push_run(block, run.clone());
            next_column = run.end;
        }
        push_first(block, &self.commas, width - next_column);
    }

    /// The cell is the first `length` bytes of `onwards`. Returns whether it is added as it is.
    #[inline(always)]
    fn push_cell(&self, block: &mut Vec<u8>, onwards: &[u8], length: usize, may_hold_commas: bool) -> bool {
        let cell = &onwards[..length];
        let cell = cell.strip_suffix(b"\r").unwrap_or(cell);
        let needs_quotes = |inside: &[u8]| {
            inside == lines::NULL_CELL || spaces::is_padded(inside) || has_separator(&onwards[1..], inside.len())
        };
        match cell {
            [] => return length == 0,
            b"\"\"" | b"\0" if self.keeps_empty_text => block.extend_from_slice(b"\"\""),
            b"\"\"" | b"\0" | lines::NULL_CELL => {}
            [b'"', inside @ .., b'"'] if !needs_quotes(inside) => push_first(block, &onwards[1..], inside.len()),
            _ if spaces::is_padded(cell) => match self.dialect.unquoted_text(cell) {
                [] | lines::NULL_CELL => {}
                text => lines::push_cell(block, text),
            },
            // The index is not trusted where such a cell has a quote, so there is none to double.
            [first, ..] if may_hold_commas && *first != b'"' && has_separator(onwards, cell.len()) => {
                block.push(b'"');
                push_first(block, onwards, cell.len());
                block.push(b'"');
            }
            _ => {
                push_first(block, onwards, cell.len());
                return cell.len() == length;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_separator_counts_only_within_the_cell() {
        for (position, after) in (0..40).flat_map(|position| [(position, 0), (position, 20)]) {
            let text = format!("{},{}", "x".repeat(position), "x".repeat(after));
            for length in 0..=text.len() {
                assert_eq!(
                    has_separator(text.as_bytes(), length),
                    position < length,
                    "{text} to {length}"
                );
            }
        }
    }
}
