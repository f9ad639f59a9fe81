//! Finds the delimiter and the escapes of text that does not name them.

use memchr::memmem;

use super::dialect::{Dialect, Record};
use crate::formats::read::head;
use crate::model::read_options::ReadOptions;

/// In the order that settles a tie. The last is Hive's.
const DELIMITERS: [&str; 6] = ["::", "\t", ";", ",", "|", "\u{1}"];
/// The cells of a row that are looked at for stray quotes.
const CELLS: usize = 1000;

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

/// The delimiter that splits the first rows most evenly. A comma where none splits them.
pub fn delimiter(sample: &[u8], options: &ReadOptions) -> &'static str {
    let mut best = (",", 0);
    for delimiter in DELIMITERS
        .into_iter()
        .filter(|delimiter| memmem::find(sample, delimiter.as_bytes()).is_some())
    {
        let score = evenness(&dialect(delimiter, sample, options), sample);
        if score > best.1 {
            best = (delimiter, score);
        }
    }
    best.0
}

/// It has escapes where fewer of the first rows go wrong with them: `"12\" pipe"` shows them, and `"C:\"` does not.
pub fn dialect(delimiter: &str, sample: &[u8], options: &ReadOptions) -> Dialect {
    let plain = Dialect::new(delimiter, options);
    if options.escapes.is_some() || !plain.has_escaped_quote(sample) {
        return plain;
    }
    let faults = |dialect: &Dialect| {
        let rows = split_rows(dialect, sample);
        let width = head::mode(rows.iter().map(|row| row.cells).filter(|cells| *cells > 0));
        rows.iter()
            .filter(|row| Some(row.cells) != width || row.has_stray_quote)
            .count()
    };
    let escaped = plain.with_escapes_in_quotes();
    if faults(&escaped) < faults(&plain) {
        escaped
    } else {
        plain
    }
}

struct SplitRow {
    /// 0 for a row that cannot be read.
    cells: usize,
    has_stray_quote: bool,
}

fn split_rows(dialect: &Dialect, sample: &[u8]) -> Vec<SplitRow> {
    let mut rows = Vec::new();
    let mut record = Record::default();
    let mut start = 0;
    while start < sample.len() && rows.len() < head::SAMPLE_ROWS {
        let (next, error) = dialect.read_record(sample, start, CELLS, &mut record);
        let is_comment = error.is_none() && record.cells.is_empty();
        if !is_comment && !sample[start..next].trim_ascii().is_empty() {
            let has_stray_quote = record
                .cells
                .iter()
                .any(|cell| !cell.is_quoted && dialect.ends_with_quote(&cell.text));
            rows.push(SplitRow {
                cells: if error.is_some() { 0 } else { record.cell_count() },
                has_stray_quote,
            });
        }
        start = next;
    }
    rows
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
        let of = |text: &str| delimiter(text.as_bytes(), &ReadOptions::default());
        assert_eq!(of("name;amount\nAda;1,50\nBo;2,25\n"), ";");
        assert_eq!(of("id,note\n1,\"a;b\"\n2,\"c;d\"\n"), ",");
        assert_eq!(of("Report\nid\tname\n1\tAda\n"), "\t");
        assert_eq!(of("note\nplain\na|b\nother\nmore\n"), ",");
        assert_eq!(stated_delimiter("SEP=;;;").as_deref(), Some(";"));
        assert_eq!(stated_delimiter("sep=a,b"), None);
    }
}
