//! Finds the delimiter, the quote and the escapes of text that does not name them.

use memchr::memmem;

use super::bordered::Borders;
use super::dialect::{Dialect, RUNS_OF_SPACES, Record, SINGLE_QUOTE};
use super::escapes::{Backslashes, Escapes};
use super::layout::{ALIGNED, Layout};
use super::one_column::{self, Lines};
use super::sample::{first_lines, first_records};
use super::single_quotes;
use crate::formats::read::head;
use crate::model::message::{message, option};
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result};

/// In the order that settles a tie. The last is Hive's.
const DELIMITERS: [&str; 6] = ["::", "\t", ";", ",", "|", "\u{1}"];
/// It stands above and below text that was copied from Markdown.
const CODE_FENCE: &str = "```";

/// A row's points. To be split at all counts most, so that short rows do not hand the file to another delimiter.
const POINTS_IF_SPLIT: u32 = 15;
const POINTS_IF_EVEN: u32 = 5;
/// A cell that ends in a quote which never opened shows that the split went through a quoted cell.
const PENALTY_FOR_STRAY_QUOTE: u32 = 2;

/// The delimiter in a first line such as `sep=;`, which Excel reads. Saved again, that line is `sep=;;;`.
pub fn stated_delimiter(first_line: &str) -> Option<String> {
    const KEY: &str = "sep=";
    let (key, value) = first_line.trim_matches('"').split_at_checked(KEY.len())?;
    let delimiter = value.chars().next()?;
    (key.eq_ignore_ascii_case(KEY) && value.chars().all(|other| other == delimiter)).then(|| delimiter.into())
}

pub struct Detected {
    /// As the option spells it.
    pub delimiter: String,
    pub dialect: Dialect,
}

impl Detected {
    fn delimited(delimiter: &str, sample: &[u8], options: &ReadOptions) -> Self {
        Self {
            delimiter: delimiter.into(),
            dialect: with_best_escapes(delimiter, sample, options),
        }
    }

    fn printed(delimiter: &str, layout: Layout, options: &ReadOptions) -> Self {
        Self {
            delimiter: delimiter.into(),
            dialect: Dialect::of_layout(layout, options),
        }
    }
}

/// `known` is the delimiter, where that was given or found before. `sample` starts on the line `line`.
pub fn dialect(known: Option<&str>, sample: &[u8], line: u64, options: &ReadOptions) -> Result<Detected> {
    if options.comment.is_none() && sample.starts_with(CODE_FENCE.as_bytes()) {
        let fenced = ReadOptions {
            comment: Some(CODE_FENCE.into()),
            ..options.clone()
        };
        return dialect(known, sample, line, &fenced);
    }
    if options.quote.is_none() && single_quotes::may_be_in(sample) {
        let with_single = ReadOptions {
            quote: Some(Some(SINGLE_QUOTE.into())),
            ..options.clone()
        };
        if let Ok(single) = with_given_quote(known, sample, line, &with_single) {
            let double = with_best_escapes(&single.delimiter, sample, options);
            if single_quotes::are_meant(&single.dialect, &double, sample, options) {
                return Ok(single);
            }
        }
    }
    with_given_quote(known, sample, line, options)
}

fn with_given_quote(known: Option<&str>, sample: &[u8], line: u64, options: &ReadOptions) -> Result<Detected> {
    let first = first_lines(sample, options);
    let delimited = |delimiter: &str| Ok(Detected::delimited(delimiter, sample, options));
    if let Some(borders) = Borders::find(&first).filter(|borders| known.is_none_or(|known| known == borders.bar)) {
        return Ok(Detected::printed(borders.bar, Layout::Bordered(borders), options));
    }
    match (known, Lines::new(&first)) {
        (Some(ALIGNED), Some(lines)) => {
            let layout = lines.any_layout().ok_or_else(|| not_lined_up(line))?;
            Ok(Detected::printed(ALIGNED, layout, options))
        }
        (Some(known), _) => delimited(known),
        (None, lines) => {
            let usual = usual_delimiter(sample, options);
            let may_have_other = |lines: &Lines| match usual {
                _ if options.columns.as_ref().is_some_and(|names| names.len() == 1) => false,
                Some(usual) => matches!(usual, "," | ";") && lines.is_text_despite(usual),
                None => true,
            };
            if let Some(lines) = lines.filter(may_have_other) {
                if lines.has_quotes_between_spaces(options) {
                    return delimited(RUNS_OF_SPACES);
                }
                if let Some(rare) = lines.rare_delimiter(options) {
                    return delimited(rare);
                }
                if let Some(layout) = lines.evident_layout() {
                    return Ok(Detected::printed(ALIGNED, layout, options));
                }
                if lines.has_words_as_cells(options) {
                    return delimited(RUNS_OF_SPACES);
                }
                if let Some(header) = lines.header_with_gaps().filter(|_| usual.is_none()) {
                    let above = first.iter().take_while(|other| **other != header).count();
                    return Err(not_lined_up(line + above as u64));
                }
            }
            let usual = usual.unwrap_or(",");
            let is_prose =
                matches!(usual, "," | ";") && options.columns.is_none() && one_column::is_prose(&first, usual);
            // Prose has no tabs, so they leave its lines whole.
            delimited(if is_prose { "\t" } else { usual })
        }
    }
}

fn not_lined_up(line: u64) -> Error {
    let detail = message!(
        "The table is set out with spaces, but its columns are not lined up. If each word is a cell, pass {}. \
         If each line is one, pass {}.",
        option("delimiter", "spaces"),
        option("delimiter", "tab")
    );
    Code::BadFile.because(detail).on_line(line)
}

/// The delimiter that splits the first rows most evenly.
fn usual_delimiter(sample: &[u8], options: &ReadOptions) -> Option<&'static str> {
    let mut best = (None, 0);
    for delimiter in DELIMITERS
        .into_iter()
        .filter(|delimiter| memmem::find(sample, delimiter.as_bytes()).is_some())
    {
        let score = evenness(&with_best_escapes(delimiter, sample, options), sample);
        if score > best.1 {
            best = (Some(delimiter), score);
        }
    }
    best.0
}

/// It has escapes where fewer of the first rows go wrong with them: `"12\" pipe"` shows them, and `"C:\"` does not.
/// So does a database's dump.
fn with_best_escapes(delimiter: &str, sample: &[u8], options: &ReadOptions) -> Dialect {
    let plain = Dialect::new(delimiter, options);
    if options.escapes.is_some() {
        return plain;
    }
    let backslashes = Backslashes::of(sample, plain.delimiter()[0], |_| 0);
    if backslashes.show_a_dump(plain.delimiter()) {
        return plain.with_escapes(Escapes::Everywhere);
    }
    let mut rivals = Vec::new();
    if plain.has_escaped_quote(sample) {
        rivals.push(plain.with_escapes(Escapes::InQuotes));
    }
    if backslashes.may_join_cells() {
        let escaped = plain.with_escapes(Escapes::Everywhere);
        // Rows that are no longer split at all are even too.
        if evenness(&escaped, sample) > 0 {
            rivals.push(escaped);
        }
    }
    if rivals.is_empty() {
        return plain;
    }
    let faults = |dialect: &Dialect| {
        let rows = split_rows(dialect, sample);
        let width = head::mode(rows.iter().map(|row| row.cells).filter(|cells| *cells > 0));
        rows.iter()
            .filter(|row| Some(row.cells) != width || row.has_stray_quote)
            .count()
    };
    match rivals.into_iter().min_by_key(faults) {
        Some(escaped) if faults(&escaped) < faults(&plain) => escaped,
        _ => plain,
    }
}

struct SplitRow {
    /// 0 for a row that cannot be read.
    cells: usize,
    has_stray_quote: bool,
}

fn split_rows(dialect: &Dialect, sample: &[u8]) -> Vec<SplitRow> {
    let split_row = |record: &Record| SplitRow {
        cells: record.cell_count(),
        has_stray_quote: record
            .cells
            .iter()
            .any(|cell| !cell.is_quoted && dialect.ends_with_quote(&cell.text)),
    };
    first_records(dialect, sample).iter().map(split_row).collect()
}

/// The rows' mean points, in thousandths. 0 where the dialect makes no table of them.
fn evenness(dialect: &Dialect, sample: &[u8]) -> u32 {
    let rows = split_rows(dialect, sample);
    let Some(width) = head::mode(rows.iter().map(|row| row.cells).filter(|cells| *cells > 1)) else {
        return 0;
    };
    let even_rows = rows.iter().filter(|row| row.cells == width).count();
    let is_under_long_title = even_rows > 1 && rows.iter().rev().take(even_rows).all(|row| row.cells == width);
    // Otherwise it is one column, of which a few values happen to hold this character.
    let is_table = rows[0].cells > 1 || even_rows * 2 >= rows.len() || is_under_long_title;
    if !is_table {
        return 0;
    }
    let points = |row: &SplitRow| {
        POINTS_IF_SPLIT + POINTS_IF_EVEN * u32::from(row.cells == width)
            - PENALTY_FOR_STRAY_QUOTE * u32::from(row.has_stray_quote)
    };
    rows.iter().filter(|row| row.cells > 1).map(points).sum::<u32>() * 1000 / rows.len() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delimiter_is_the_one_that_makes_a_table() {
        let of = |text: &str| {
            dialect(None, text.as_bytes(), 1, &ReadOptions::default())
                .unwrap()
                .delimiter
        };
        assert_eq!(of("name;amount\nAda;1,50\nBo;2,25\n"), ";");
        assert_eq!(of("id,note\n1,\"a;b\"\n2,\"c;d\"\n"), ",");
        assert_eq!(of("Report\nid\tname\n1\tAda\n"), "\t");
        assert_eq!(of("note\nplain\na|b\nother\nmore\n"), ",");
        assert_eq!(stated_delimiter("SEP=;;;").as_deref(), Some(";"));
        assert_eq!(stated_delimiter("sep=a,b"), None);
    }
}
