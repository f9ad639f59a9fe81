//! Finds a second table on a sheet, which would be read as rows or columns of the first. A wrong yes would refuse a
//! good file, so a blank row or an empty column is never enough.
//!
//! | where | evidence |
//! | --- | --- |
//! | below a blank row | other names, in a column that had only numbers or dates, or above one that starts to |
//! | right below | a row of other names with both those signs |
//! | above, where it would pass for a title | a row of names above a column of numbers |
//! | beside an empty column | two columns or more on each side, of which one side ends early or starts late |

use std::collections::HashSet;

use super::cells::{CellKind, SheetCell, SheetRow};
use crate::model::message::{message, option};
use crate::model::{Code, Error, Result, limits};

/// What people type where they have no number. It is no sign of a header.
const STAND_INS: [&str; 13] = [
    "tbd",
    "tba",
    "tbc",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "unknown",
    "missing",
    "pending",
    "on request",
];
/// The last words of the names of columns whose numbers are keys.
const KEY_NAMES: [&str; 5] = ["id", "key", "code", "no", "nr"];
/// Fewer rows are no sign of a table. One row more on one side of a sheet may be that side's totals.
const LEAST_ROWS: u64 = 2;

fn is_word(cell: &SheetCell) -> bool {
    cell.kind == CellKind::Text && cell.text.contains(char::is_alphabetic)
}

/// A number, a date, a time or a boolean, also where it is stored as text.
fn is_value(cell: &SheetCell) -> bool {
    match cell.kind {
        CellKind::Text => !is_word(cell) && cell.text.contains(|c: char| c.is_ascii_digit()),
        CellKind::Error => false,
        CellKind::Number | CellKind::Duration | CellKind::Plain => true,
    }
}

/// Two different words or more, and nothing else. `Source:` starts a note.
fn are_names(row: &SheetRow) -> bool {
    let mut seen = HashSet::new();
    let are_words = row
        .filled()
        .all(|(_, cell)| is_word(cell) && !cell.text.ends_with(':') && seen.insert(cell.text.as_str()));
    are_words && seen.len() > 1
}

/// Whether `row` has the same text as `cell` in this column.
fn has_same(row: &SheetRow, (column, cell): (usize, &SheetCell)) -> bool {
    row.cell(column)
        .is_some_and(|own| own.text.eq_ignore_ascii_case(&cell.text))
}

/// The lines of two tables, of which one is below the other.
pub struct Stacked {
    first_header: u64,
    first_end: u64,
    second_header: u64,
}

impl Stacked {
    /// `title` has the rows that were to be skipped above `header`, below which the sample has `rows` more.
    pub fn in_title(title: &[SheetRow], header: &SheetRow, rows: usize) -> Option<Self> {
        let as_table = |block: &[SheetRow]| {
            let start = block.iter().position(|row| row.filled().count() > 1)?;
            let (names, data) = block[start..].split_first()?;
            let has_numbers = |(column, _): (usize, &SheetCell)| {
                let is_number = |row: &SheetRow| row.cell(column).is_some_and(|cell| cell.kind == CellKind::Number);
                data.iter().all(is_number)
            };
            // An export's details are labels with their values, and seldom three numbers in a row.
            let may_be_details = names.filled().count() == 2 && !names.filled().take(1).any(has_numbers);
            let least_rows = if may_be_details { rows.clamp(2, 3) } else { 2 };
            let found = Self {
                first_header: names.line,
                first_end: data.last()?.line,
                second_header: header.line,
            };
            (data.len() >= least_rows && are_names(names) && names.filled().any(has_numbers)).then_some(found)
        };
        title.chunk_by(|row, next| row.line + 1 == next.line).find_map(as_table)
    }

    pub fn refusal(&self, last_line: u64) -> Error {
        let footer = last_line.saturating_sub(self.first_end);
        let for_first = if footer <= limits::FOOTER_LINES {
            message!(
                "pass {} and {}",
                option("skip_rows", self.first_header - 1),
                option("skip_footer", footer)
            )
        } else {
            "move the second to a sheet of its own".into()
        };
        let detail = message!(
            "The sheet has two tables, and the second starts here. To read it, pass {}. For the first, {}. \
             With {}, every row is data.",
            option("skip_rows", self.second_header - 1),
            for_first,
            option("header", false)
        );
        Code::BadFile.because(detail).on_line(self.second_header)
    }
}

/// What one column has below the header. Rows count from 1.
#[derive(Clone, Copy, Default)]
struct Tally {
    cells: u64,
    values: u64,
    /// Without those of titles, and of a row right below the header, which may be units.
    words: u64,
    starts_with_word: bool,
    first_line: u64,
    first_row: u64,
    last_row: u64,
}

/// A row that may be another table's header, until the rows below it tell.
struct Candidate {
    names: SheetRow,
    /// The last line of the table above it.
    first_end: u64,
    /// It is so unlike the rows above that any row which fits below it settles the matter.
    stands_out: bool,
    /// Those of its columns that had no value above it, and have one in each row below so far.
    turned_columns: Vec<usize>,
    rows_below: u64,
}

impl Candidate {
    fn is_borne_out_by(&mut self, row: &SheetRow) -> bool {
        self.rows_below += 1;
        self.turned_columns
            .retain(|column| row.cell(*column).is_some_and(is_value));
        if self.rows_below > 1 {
            return self.rows_below >= LEAST_ROWS && !self.turned_columns.is_empty();
        }
        let fits = row.filled().count() > 1 && row.extent() <= self.names.extent();
        self.stands_out && fits && !row.filled().any(|cell| has_same(&self.names, cell))
    }
}

/// Is shown each row below a header.
pub struct TableWatch<'a> {
    header: SheetRow,
    /// The user's spellings of null.
    nulls: &'a [String],
    columns: Vec<Tally>,
    rows: u64,
    last_line: u64,
    /// The last row was the header, or a repeat of it.
    is_below_header: bool,
    /// The line above a blank row, while no more than titles have followed that.
    before_gap: Option<u64>,
    /// The count of such gaps between rows of data.
    gaps: u64,
    candidate: Option<Candidate>,
}

impl<'a> TableWatch<'a> {
    pub fn new(header: SheetRow, nulls: &'a [String]) -> Self {
        Self {
            last_line: header.line,
            columns: vec![Tally::default(); header.cells.len()],
            header,
            nulls,
            rows: 0,
            is_below_header: true,
            before_gap: None,
            gaps: 0,
            candidate: None,
        }
    }

    pub fn see(&mut self, row: &SheetRow) -> Option<Stacked> {
        let line_above = std::mem::replace(&mut self.last_line, row.line);
        if row.filled().all(|cell| has_same(&self.header, cell)) {
            self.is_below_header = true;
            self.before_gap = None;
            self.candidate = None;
            return None;
        }
        if row.line > line_above + 1 && !self.is_below_header {
            self.gaps += u64::from(self.before_gap.is_none());
            self.before_gap.get_or_insert(line_above);
            self.candidate = None;
        }
        if let Some(candidate) = &mut self.candidate
            && candidate.is_borne_out_by(row)
        {
            return Some(Stacked {
                first_header: self.header.line,
                first_end: candidate.first_end,
                second_header: candidate.names.line,
            });
        }
        self.candidate.take_if(|candidate| candidate.rows_below >= LEAST_ROWS);

        self.columns
            .resize(self.columns.len().max(row.cells.len()), Tally::default());
        if let Some(candidate) = self.as_candidate(row, line_above) {
            self.candidate = Some(candidate);
        }
        let is_title =
            self.before_gap.is_some() && row.filled().count() == 1 && row.filled().all(|(_, cell)| is_word(cell));
        self.tally(row, !is_title && !self.is_below_header);
        self.before_gap = self.before_gap.filter(|_| is_title);
        self.is_below_header = false;
        None
    }

    fn tally(&mut self, row: &SheetRow, counts_words: bool) {
        self.rows += 1;
        for (column, cell) in row.filled() {
            let tally = &mut self.columns[column];
            if tally.cells == 0 {
                tally.starts_with_word = is_word(cell);
                tally.first_line = row.line;
                tally.first_row = self.rows;
            }
            tally.cells += 1;
            tally.values += u64::from(is_value(cell));
            tally.words += u64::from(counts_words && is_word(cell));
            tally.last_row = self.rows;
        }
    }

    /// A word that stands neither for a missing value nor, as `A17` or `12 kg` do, for a value of another form.
    fn is_telling(&self, cell: &SheetCell) -> bool {
        !cell.text.contains(|c: char| c.is_ascii_digit())
            && !STAND_INS.iter().any(|word| word.eq_ignore_ascii_case(&cell.text))
            && !self.nulls.contains(&cell.text)
    }

    fn as_candidate(&self, row: &SheetRow, line_above: u64) -> Option<Candidate> {
        if self.is_below_header || !row.filled().all(|(_, cell)| is_word(cell)) {
            return None;
        }
        let names_below = |test: fn(&Tally) -> bool| {
            let names = row
                .filled()
                .filter(|(column, cell)| test(&self.columns[*column]) && self.is_telling(cell));
            Vec::from_iter(names.map(|(column, _)| column))
        };
        let misfits = names_below(|tally| tally.values > 0 && tally.words == 0).len();
        let follows_gap = self.before_gap.is_some();
        if !((follows_gap || misfits > 0) && are_names(row)) {
            return None;
        }
        // Where blank rows part a table's sections, one word among numbers is too little.
        let has_second_sign = misfits > 1 || self.gaps == 1 || row.extent() != self.header.extent();
        Some(Candidate {
            names: row.clone(),
            first_end: self.before_gap.unwrap_or(line_above),
            stands_out: follows_gap && misfits > 0 && has_second_sign,
            turned_columns: names_below(|tally| tally.values == 0),
            rows_below: 0,
        })
    }

    /// Asked after the last row.
    pub fn refuse_side_by_side(&self) -> Result<()> {
        let is_empty = |column: &usize| self.header.cell(*column).is_none() && self.columns[*column].cells == 0;
        let columns = Vec::from_iter(0..self.columns.len());
        let groups = Vec::from_iter(columns.split(is_empty).filter(|group| group.len() > 1));
        for (left, right) in groups.iter().zip(groups.iter().skip(1)) {
            if let Some(line) = self.own_header(left, right) {
                let detail = message!(
                    "The sheet has two tables side by side, and the second starts in column {}. Move it to a sheet of \
                     its own. If they are one table, pass {}.",
                    column_letters(right[0]),
                    option("header", true)
                );
                return Err(Code::BadFile.because(detail).on_line(line));
            }
        }
        Ok(())
    }

    /// The line of the header of the columns `right`, if they are another table than `left`.
    fn own_header(&self, left: &[usize], right: &[usize]) -> Option<u64> {
        let tallies = || right.iter().map(|column| &self.columns[*column]);
        let first = &self.columns[right[0]];
        if right.iter().all(|column| self.header.cell(*column).is_none()) {
            let has_names = tallies().all(|tally| tally.starts_with_word && tally.first_row == first.first_row);
            let has_data = tallies().any(|tally| tally.values >= LEAST_ROWS);
            return (has_names && has_data).then_some(first.first_line);
        }
        // Figures that are not yet known end early too, but have no key of their own.
        let has_key = first.values == 0
            || self
                .header
                .cell(right[0])
                .is_some_and(|name| self.names_a_key(name, left));
        (self.ends_before(left, right) || has_key && self.ends_before(right, left)).then_some(self.header.line)
    }

    fn names_a_key(&self, name: &SheetCell, left: &[usize]) -> bool {
        let last_word = name.text.rsplit([' ', '_']).next().unwrap_or_default();
        KEY_NAMES.iter().any(|word| word.eq_ignore_ascii_case(last_word))
            || left.iter().any(|column| has_same(&self.header, (*column, name)))
    }

    /// Whether the columns `short` have rows without a break, and then none while `long` go on.
    fn ends_before(&self, short: &[usize], long: &[usize]) -> bool {
        let last_row = |group: &[usize]| {
            let last_rows = group.iter().map(|column| self.columns[*column].last_row);
            last_rows.max().unwrap_or(0)
        };
        let first = &self.columns[short[0]];
        first.cells >= LEAST_ROWS && first.cells == first.last_row && last_row(short) + LEAST_ROWS <= last_row(long)
    }
}

/// As a spreadsheet names the column at this position.
fn column_letters(column: usize) -> String {
    let before = (column / 26).checked_sub(1).map(column_letters).unwrap_or_default();
    format!("{before}{}", char::from(b'A' + (column % 26) as u8))
}
