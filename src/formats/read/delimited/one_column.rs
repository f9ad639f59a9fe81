//! Tells a table whose delimiter is common in text, such as a space, from one column of names, addresses, sentences or
//! timestamps. Without evidence it is one column, which keeps every line as it was typed.

use super::aligned::{Alignment, MAX_LINE_BYTES, are_mostly};
use super::dialect::{Dialect, RUNS_OF_SPACES, Record};
use super::layout::{Layout, is_remark, phrases};
use super::sample::first_records;
use crate::formats::infer::Family;
use crate::formats::read::head;
use crate::model::read_options::ReadOptions;

const MAX_TITLE_LINES: usize = 5;
const RARE_DELIMITERS: [&str; 7] = ["\u{2}", "\u{1e}", "\u{1f}", "¦", "^", "~", ":"];
/// A header with one of these is the name of one column, such as `street and number`.
const WORDS_OF_ONE_NAME: &str = "and of the full und et de address adresse street phone telephone postal";
const MONTHS: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";

/// The first lines of a file, without the blank ones and the remarks.
pub struct Lines<'a> {
    title: &'a [&'a str],
    /// Such as `--  -----`, under the header.
    rule: Option<&'a str>,
    /// Not empty.
    table: Vec<&'a str>,
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn is_name(cell: &str) -> bool {
    cell.starts_with(|first: char| !first.is_ascii_digit()) && Family::of(cell) == Family::Text
}

/// Typists put two spaces after a sentence, and that is no gap between cells.
fn has_gap(line: &str) -> bool {
    let line = line.trim();
    let mut gaps = line.match_indices("  ");
    gaps.any(|(position, _)| !line[..position].ends_with(['.', ',', ':', '?', '!']))
}

/// Also as `date` and system logs write it, with the day padded: `Jan  5 10:00:00`.
fn is_timestamp(line: &str) -> bool {
    const MAX_WORDS: usize = 6;
    let words = Vec::from_iter(line.split_whitespace());
    let has_month = words.iter().take(3).any(|word| is_among(MONTHS, word));
    has_month && words.len() <= MAX_WORDS && line.contains(':')
        || matches!(
            Family::of(&words.join(" ")),
            Family::Day | Family::Instant | Family::Time
        )
}

/// How many columns are mostly of a family that passes `test`. The rows are not empty, and are equally wide.
fn count_columns(rows: &[Vec<&str>], test: fn(Family) -> bool) -> usize {
    let passes = |column: &usize| are_mostly(rows.iter().map(|row| row[*column]), test);
    (0..rows[0].len()).filter(passes).count()
}

fn number_columns(rows: &[Vec<&str>]) -> usize {
    count_columns(rows, |family| family == Family::Number)
}

fn typed_columns(rows: &[Vec<&str>]) -> usize {
    count_columns(rows, |family| family != Family::Text)
}

/// Whether each row was cut after a comma, which then is the delimiter, or punctuation.
fn are_cut_after_commas(rows: &[Vec<&str>]) -> bool {
    rows.iter().all(|row| row.iter().any(|cell| cell.ends_with([',', ';'])))
}

fn texts<'a>(record: &'a Record) -> Vec<&'a str> {
    let cells = record.cells.iter();
    cells.map(|cell| str::from_utf8(&cell.text).unwrap_or("")).collect()
}

/// Such as a telephone number: `030 123 456`.
fn is_digit_groups(row: &[&str]) -> bool {
    let is_digits = |cell: &&str| {
        cell.bytes()
            .all(|byte| byte.is_ascii_digit() || b"+-()".contains(&byte))
    };
    row.iter().all(is_digits) && row.last().is_some_and(|last| last.len() > 1)
}

impl<'a> Lines<'a> {
    pub fn new(lines: &'a [&'a str]) -> Option<Self> {
        // A title has no gaps, and is a comment or stands above a blank line.
        let without_gaps = lines.iter().take(MAX_TITLE_LINES).take_while(|line| !has_gap(line));
        let ends_title = |(position, line): (usize, &&str)| {
            let is_comment = line.starts_with('#') && lines[..position].iter().all(|above| above.starts_with('#'));
            (is_comment || line.trim().is_empty()).then_some(position + 1)
        };
        let start = without_gaps.enumerate().filter_map(ends_title).last().unwrap_or(0);
        let (title, below) = lines.split_at(start);
        let (title, below) = match below.iter().filter(|line| !is_remark(line)).count() {
            0 | 1 => (&lines[..0], lines),
            _ => (title, below),
        };
        let mut table = Vec::from_iter(below.iter().copied().filter(|line| !is_remark(line)));
        let is_rule = |line: &&str| line.contains("--") && line.bytes().all(|byte| b"- ".contains(&byte));
        let rule = table.get(1).copied().filter(is_rule);
        if rule.is_some() {
            table.remove(1);
        }
        let is_printed = !table.is_empty() && table.iter().all(|line| line.len() <= MAX_LINE_BYTES);
        is_printed.then_some(Self { title, rule, table })
    }

    /// Whether `delimiter` only stands inside cells, as the comma of `1,250.50` does.
    pub fn is_text_despite(&self, delimiter: &str) -> bool {
        let is_padded =
            |line: &&str| line.contains(&format!("{delimiter}  ")) || line.contains(&format!(" {delimiter}"));
        self.title.is_empty() && !self.table[0].contains(delimiter) && !self.table.iter().any(is_padded)
    }

    fn has_header(&self) -> bool {
        phrases(self.table[0]).all(is_name)
    }

    fn most_rows(&self, test: impl Fn(&str) -> bool) -> bool {
        let rows = &self.table[1..];
        2 * rows.iter().filter(|line| test(line)).count() > rows.len()
    }

    fn records<T>(&self, delimiter: &str, options: &ReadOptions, look: impl FnOnce(&[Record]) -> T) -> T {
        let text = self.table.join("\n") + "\n";
        look(&first_records(&Dialect::new(delimiter, options), text.as_bytes()))
    }

    fn aligned(&self, alignment: Alignment) -> Layout {
        let title = self.title.iter().map(|line| line.to_string()).collect();
        Layout::Aligned { alignment, title }
    }

    /// The layout of lines that are known to be a table.
    pub fn any_layout(&self) -> Option<Layout> {
        let by_lines = || Alignment::of_lines(&self.table, self.has_header()).map(|found| self.aligned(found));
        self.evident_layout().or_else(by_lines)
    }

    pub fn evident_layout(&self) -> Option<Layout> {
        if let Some(alignment) = self.rule.and_then(|rule| Alignment::of_rule(rule, &self.table)) {
            return Some(self.aligned(alignment));
        }
        let is_padded = |line: &str| has_gap(line) || line.starts_with(' ');
        if self.table.len() < 2 || !self.table.iter().any(|line| is_padded(line)) {
            return None;
        }
        let has_header = self.has_header();
        if !(has_header && has_gap(self.table[0])) && self.most_rows(is_timestamp) {
            return None;
        }
        let is_table = |alignment: &Alignment| {
            let rows = Vec::from_iter(self.table.iter().filter_map(|line| alignment.cut(line)));
            let (first, width) = (&rows[0], rows[0].len());
            if width < 2 || first.iter().any(|cell| has_gap(cell)) || are_cut_after_commas(&rows[1..]) {
                return false;
            }
            let has_values = |column: &usize| rows[1..].iter().any(|row| !row[*column].is_empty());
            if (0..width).filter(has_values).count() < 2 {
                return false;
            }
            if !has_header {
                let numbers = number_columns(&rows);
                let is_matrix = numbers == width && self.table.iter().any(|line| has_gap(line));
                return is_matrix || numbers > 0 && width > 2 && alignment.has_wide_gaps();
            }
            // `Ada  Lind` above `Bob  Berg` is lined up by chance.
            let needed_padding = width > 2 || rows.iter().any(|row| row[0].len() != first[0].len());
            let is_mostly_padded = is_padded(self.table[0]) || self.most_rows(is_padded);
            let has_all_names = first[1..].iter().all(|name| !name.is_empty());
            has_all_names && (typed_columns(&rows[1..]) > 0 || is_mostly_padded && needed_padding)
        };
        match Alignment::of_lines(&self.table, has_header).filter(is_table) {
            Some(alignment) => Some(self.aligned(alignment)),
            None => self.gaps(),
        }
    }

    fn gaps(&self) -> Option<Layout> {
        let rows = Vec::from_iter(self.table.iter().map(|line| Vec::from_iter(phrases(line))));
        let width = rows[0].len();
        let is_even = self.has_header() && has_gap(self.table[0]) && rows.iter().all(|row| row.len() == width);
        (is_even && (width > 2 || typed_columns(&rows[1..]) > 0)).then_some(Layout::Gaps(width))
    }

    /// The header, where it and the rows have gaps as a table has them.
    pub fn header_with_gaps(&self) -> Option<&'a str> {
        let header = self.table[0];
        let has_names = self.has_header() && has_gap(header) && phrases(header).count() > 2;
        (has_names && self.most_rows(has_gap)).then_some(header)
    }

    /// As R writes a table: all text is quoted, and the header may lack the name of the first column.
    pub fn has_quotes_between_spaces(&self, options: &ReadOptions) -> bool {
        self.records(RUNS_OF_SPACES, options, |records| {
            let [first, rows @ ..] = records else { return false };
            let width = rows.first().unwrap_or(first).cell_count();
            let has_no_bare_text = |record: &Record| {
                let mut cells = record.cells.iter().zip(texts(record));
                cells.all(|(cell, text)| cell.is_quoted || text == "NA" || Family::of(text) != Family::Text)
            };
            let has_quoted_names = !first.cells.is_empty() && first.cells.iter().all(|cell| cell.is_quoted);
            let has_quoted_rows = records.iter().all(|row| row.cells.iter().any(|cell| cell.is_quoted))
                && rows.iter().all(has_no_bare_text);
            let is_even = width > 1 && rows.iter().all(|row| row.cell_count() == width);
            let is_one_short = has_quoted_names && has_quoted_rows && first.cell_count() + 1 == width;
            is_even && (is_one_short || first.cell_count() == width && (has_quoted_names || has_quoted_rows))
        })
    }

    /// Whether each word is a cell.
    pub fn has_words_as_cells(&self, options: &ReadOptions) -> bool {
        self.records(RUNS_OF_SPACES, options, |records| {
            let all = Vec::from_iter(records.iter().map(texts));
            let [first, rows @ ..] = &all[..] else { return false };
            let width = rows.first().map_or(0, Vec::len);
            if width < 2 || rows.iter().any(|row| row.len() != width) || are_cut_after_commas(rows) {
                return false;
            }
            if let Some(given) = &options.columns {
                return given.len() == width && first.len() == width;
            }
            if self.most_rows(|line| is_timestamp(line) || Family::of(line) != Family::Text) {
                return false;
            }
            let numbers = number_columns(rows);
            let are_digit_groups = rows.iter().all(|row| is_digit_groups(row));
            if !first.iter().all(|cell| is_name(cell)) {
                return first.len() == width && numbers == width && !are_digit_groups;
            }
            if first.iter().any(|word| is_among(WORDS_OF_ONE_NAME, word)) {
                return false;
            }
            if first.len() + 1 == width {
                let is_numbered = (1_usize..)
                    .zip(rows)
                    .all(|(number, row)| row[0].parse::<usize>() == Ok(number));
                return is_numbered && rows.len() > 1 && first.len() > 1 && numbers > 1;
            }
            // `name age` above `Ada 36` looks just like `home town` above `Paris 15`.
            let has_column_name = first.first().is_some_and(|name| name.eq_ignore_ascii_case("id"))
                || first.iter().any(|name| name.contains('_'))
                || first.iter().all(|name| name.len() == 1);
            let is_more_than_a_phrase = !are_digit_groups && (numbers > 1 || width > 2 && rows.len() > 1);
            first.len() == width && numbers > 0 && (has_column_name || is_more_than_a_phrase)
        })
    }

    pub fn rare_delimiter(&self, options: &ReadOptions) -> Option<&'static str> {
        let makes_table = |delimiter: &str, records: &[Record]| {
            let all = Vec::from_iter(records.iter().map(texts));
            let [first, rows @ ..] = &all[..] else { return false };
            let width = first.len();
            if width < 2 || rows.is_empty() || rows.iter().any(|row| row.len() != width) {
                return false;
            }
            let has_header = first.iter().all(|cell| is_name(cell) && !cell.contains('/'));
            match delimiter {
                // Times, scores, network addresses and URNs have colons too.
                ":" => {
                    let is_word = |name: &&str| name.len() > 2 && !name.bytes().all(|byte| byte.is_ascii_hexdigit());
                    let is_mixed = (1..width).contains(&number_columns(rows)) && first[0] != rows[0][0];
                    has_header && first.iter().any(is_word) && is_mixed && !self.most_rows(is_timestamp)
                }
                "^" | "~" => has_header || width > 2 && !first[0].is_empty(),
                _ => true,
            }
        };
        let mut present = RARE_DELIMITERS
            .into_iter()
            .filter(|delimiter| self.table[0].contains(*delimiter));
        present.find(|delimiter| self.records(delimiter, options, |records| makes_table(delimiter, records)))
    }
}

/// Whether these lines are one column under its name, whose commas or semicolons are punctuation: `Lind, Ada`.
pub fn is_prose(lines: &[&str], delimiter: &str) -> bool {
    let Some(start @ 1..) = lines.iter().position(|line| line.contains(delimiter)) else {
        return false;
    };
    let is_title = |line: &&str| line.trim().is_empty() || line.starts_with(['#', '`']);
    let is_punctuated = |line: &&str| {
        let mut after_each = line.split(delimiter).skip(1);
        line.len() <= MAX_LINE_BYTES
            && !line.contains(['"', '\t'])
            && after_each.all(|after| after.starts_with(' ') && !after.starts_with("  "))
    };
    if lines[..start].iter().any(is_title) || !lines.iter().all(is_punctuated) {
        return false;
    }
    let all = lines[start..]
        .iter()
        .map(|line| Vec::from_iter(line.split(delimiter).map(str::trim)));
    let mut rows = Vec::from_iter(all);
    let width = head::mode(rows.iter().map(Vec::len)).unwrap_or(0);
    rows.retain(|row| row.len() == width);
    if width < 2 || rows.len() < 2 || 2 * rows.len() <= lines.len() - start {
        return true;
    }
    // It may still be a table under a title.
    let is_lower = |row: &[&str]| row.iter().all(|cell| cell.starts_with(char::is_lowercase));
    let typed = typed_columns(&rows[1..]);
    let has_digits = rows[0]
        .iter()
        .any(|cell| cell.bytes().any(|byte| byte.is_ascii_digit()));
    let is_wide_under_title = width > 2 && !has_digits && !lines[0].starts_with(char::is_lowercase);
    let stands_out = typed > 0 || is_wide_under_title || is_lower(&rows[0]) && !is_lower(&rows[1]);
    let has_header = rows[0]
        .iter()
        .all(|cell| is_name(cell) && !cell.ends_with(['.', '?', '!']))
        && stands_out;
    !has_header && typed < 2
}
