//! Finds the row at which a table starts, below a title or an export's details.

use std::cell::OnceCell;

use super::rows::{FirstRow, SampleCell, SampleRow, classify_first_row, mode};

/// Below more rows than this, only a certain header starts a table.
pub const SHORT_TITLE_ROWS: usize = 30;

/// A row at which the table may start.
struct Candidate<'a> {
    above: &'a [SampleRow],
    table: &'a [SampleRow],
    /// Whether the table has a header, where that is known.
    header: Option<bool>,
    class: OnceCell<FirstRow>,
}

/// The rules by which the rows above a table are a title or an export's details, with an example of each. A wrong
/// yes would lose rows, so each needs two signs: those rows are unlike the table, and something marks its start.
const TITLE_RULES: [fn(&Candidate) -> bool; 6] = [
    // Bare lines: `Sales report`, with no delimiter at all. A lone number only above a header.
    |at| at.all_above(|row| row.cells.len() == 1) && (at.are_single_texts() || at.may_have_header()),
    // A spreadsheet's title: `Sales report,,` above a blank row, or above a much wider header.
    |at| at.are_single_texts() && (at.first().after_blank || at.is_much_wider() && at.may_have_header()),
    // Details: `Account,123` above a wider header, which is certain or follows a blank row.
    |at| at.are_narrower() && (at.has_certain_header() || at.first().after_blank && at.may_have_header()),
    // Labels: `Account:,123` above a blank row and a certain header, however narrow.
    |at| at.first().after_blank && at.all_above(SampleRow::is_label) && at.has_certain_header(),
    // Comments: `# rig 4, run 2` above a header that is certain, or wider.
    |at| at.are_comments() && (at.has_certain_header() || at.are_narrower() && at.may_have_header()),
    // A title with commas: `Run 22, Saturday, May 3` above a certain header, whose rows all have another width.
    |at| at.has_other_width() && at.has_certain_header(),
];

impl Candidate<'_> {
    fn first(&self) -> &SampleRow {
        &self.table[0]
    }

    fn all_above(&self, test: impl Fn(&SampleRow) -> bool) -> bool {
        self.above.iter().all(test)
    }

    fn class(&self) -> FirstRow {
        match self.header {
            Some(false) => FirstRow::Data,
            _ => *self.class.get_or_init(|| classify_first_row(self.table)),
        }
    }

    fn has_certain_header(&self) -> bool {
        self.class() == FirstRow::Header
    }

    fn may_have_header(&self) -> bool {
        self.class() != FirstRow::Data
    }

    fn are_single_texts(&self) -> bool {
        let is_single_text = |row: &SampleRow| row.filled() <= 1 && !row.cells.iter().any(SampleCell::is_typed);
        self.all_above(is_single_text) && self.first().filled() > 1
    }

    fn are_comments(&self) -> bool {
        self.all_above(SampleRow::is_comment) && !self.first().is_comment()
    }

    /// A row that starts with an empty cell and has several more is no detail but a header, as pandas writes it.
    fn are_narrower(&self) -> bool {
        let filled = self.first().filled();
        self.all_above(|row| row.filled() < filled && (row.filled() <= 1 || !row.first_cell().is_empty()))
    }

    fn is_much_wider(&self) -> bool {
        self.first().filled() >= 3
    }

    fn has_other_width(&self) -> bool {
        let width = self.first().cells.len();
        let is_even = || self.table.len() > 2 && self.table.iter().all(|row| row.cells.len() == width);
        self.all_above(|row| row.cells.len() != width) && is_even()
    }

    /// A table has two columns or more, and its first row spans them. The last may lack a name.
    fn spans_the_table(&self) -> bool {
        let width = mode(self.table.iter().map(SampleRow::extent)).unwrap_or(0);
        self.first().cells.len() >= width.max(2) && self.first().extent() + 1 >= width
    }

    fn starts_the_table(&self) -> bool {
        TITLE_RULES.iter().any(|rule| rule(self))
            && (self.above.len() < SHORT_TITLE_ROWS || self.has_certain_header())
            && self.spans_the_table()
    }
}

/// The position of the table's first row.
pub fn find_start(rows: &[SampleRow], header: Option<bool>) -> usize {
    let starts_the_table = |start: &usize| {
        let (above, table) = rows.split_at(*start);
        Candidate {
            above,
            table,
            header,
            class: OnceCell::new(),
        }
        .starts_the_table()
    };
    let mut starts = (1..rows.len()).filter(starts_the_table);
    let Some(start) = starts.next() else { return 0 };
    // A detail or a comment can pass for the table under a title, until a better header follows.
    let is_better =
        |later: &SampleRow| later.filled() > rows[start].extent() || rows[start].is_comment() && !later.is_comment();
    starts.find(|later| is_better(&rows[*later])).unwrap_or(start)
}
