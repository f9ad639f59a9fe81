//! Finds where a table starts, and whether it has a header, from its first rows. Delimited text and
//! spreadsheets share these rules.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::formats::infer::{ColumnRule, Family};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Warning, WarningCode};

/// How many rows the rules look at.
pub const SAMPLE_ROWS: usize = 200;
/// A table starts within this many rows that are not blank.
const TITLE_ROWS: usize = 30;
/// Numbers that people use as the names of columns, as in `country,2023,2024`.
const YEARS: RangeInclusive<u32> = 1800..=2200;

/// A row that is not blank.
pub struct SampleRow {
    pub line: u64,
    /// A blank row stands before it.
    pub after_blank: bool,
    pub cells: Vec<SampleCell>,
}

#[derive(Clone)]
pub struct SampleCell {
    text: String,
    /// `None` for a cell that may be null.
    family: Option<Family>,
}

impl SampleCell {
    /// `is_tagged_text` is set where the file says that the cell is text.
    pub fn new(text: String, is_tagged_text: bool, options: &ReadOptions) -> Self {
        let family = if ColumnRule::is_null_marker(text.trim().as_bytes()) || options.nulls.contains(&text) {
            None
        } else if is_tagged_text {
            Some(Family::Text)
        } else {
            Some(Family::of(text.trim()))
        };
        Self { text, family }
    }

    fn is_year(&self) -> bool {
        self.text.len() == 4 && self.text.parse().is_ok_and(|year| YEARS.contains(&year))
    }

    /// Whether it is a number, a date, a time or a boolean.
    fn is_typed(&self) -> bool {
        self.family.is_some_and(|family| family != Family::Text)
    }
}

impl SampleRow {
    /// The count of its cells that have something in them.
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.text.is_empty()).count()
    }

    /// The count of its cells, up to the last that has something in it.
    pub fn extent(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.text.is_empty())
            .map_or(0, |last| last + 1)
    }

    fn first_cell(&self) -> &str {
        self.cells.first().map_or("", |cell| &cell.text)
    }

    fn is_comment(&self) -> bool {
        self.first_cell().starts_with('#')
    }

    fn shown(&self) -> String {
        let cells: Vec<_> = self.cells.iter().map(|cell| cell.text.as_str()).collect();
        quoted(cells.join(" ").trim())
    }
}

/// The most frequent of some counts, and of equally frequent ones the first.
pub fn mode(counts: impl Iterator<Item = usize> + Clone) -> Option<usize> {
    let mut frequency = HashMap::new();
    for count in counts.clone() {
        *frequency.entry(count).or_insert(0) += 1;
    }
    counts.min_by_key(|count| Reverse(frequency[count]))
}

#[derive(PartialEq)]
enum FirstRow {
    /// Text stands above a column of numbers, dates or booleans.
    Header,
    /// Nothing speaks against a header.
    LikelyHeader,
    /// It has a number, date or boolean that fits its column.
    Data,
}

fn classify_first_row(rows: &[SampleRow]) -> FirstRow {
    let below = &rows[1..];
    let mut class = FirstRow::LikelyHeader;
    for (position, cell) in rows[0].cells.iter().enumerate() {
        let column = below.iter().filter_map(|row| row.cells.get(position));
        let values: Vec<_> = column.filter(|cell| cell.family.is_some()).collect();
        let mostly =
            |test: &dyn Fn(&SampleCell) -> bool| values.iter().filter(|cell| test(cell)).count() * 2 > values.len();
        // `2024` above amounts is a name. Above other years it is data.
        let is_named_for_a_year = cell.is_year() && !below.is_empty() && !mostly(&SampleCell::is_year);
        let fits_its_column = values.is_empty() || mostly(&|other| other.family == cell.family);
        if cell.is_typed() && !is_named_for_a_year && fits_its_column {
            return FirstRow::Data;
        }
        if cell.family == Some(Family::Text) && mostly(&SampleCell::is_typed) {
            class = FirstRow::Header;
        }
    }
    class
}

/// Whether the rows before `start` are a title or an export's details. A wrong yes would lose rows, so each
/// rule needs two signs: the rows above are unlike the table, and something marks where the table starts.
fn is_title(rows: &[SampleRow], start: usize, header: Option<bool>) -> bool {
    let (above, table) = rows.split_at(start);
    let first = &table[0];
    let width = mode(table.iter().map(SampleRow::extent)).unwrap_or(0);
    // A table has two columns or more, and its first row spans them. The last may lack a name.
    if first.cells.len() < width.max(2) || first.extent() + 1 < width {
        return false;
    }

    // `Sales report,,` as a spreadsheet saves it.
    let are_single_texts = above
        .iter()
        .all(|row| row.filled() == 1 && !row.cells.iter().any(SampleCell::is_typed));
    // `Sales report`, with no delimiter at all.
    let are_bare_lines = are_single_texts && above.iter().all(|row| row.cells.len() == 1);
    if header == Some(false) {
        return are_single_texts && first.filled() > 1 && (are_bare_lines || first.after_blank);
    }

    let class = classify_first_row(table);
    let are_comments = above.iter().all(SampleRow::is_comment) && !first.is_comment();
    // A row that starts with an empty cell and has several more is a header, as pandas writes it.
    let is_narrower =
        |row: &SampleRow| row.filled() < first.filled() && (row.filled() == 1 || !row.first_cell().is_empty());
    if !above.iter().all(is_narrower) {
        // `Account:,123` above a table of two columns.
        let are_labels = first.after_blank
            && above
                .iter()
                .all(|row| row.filled() == 1 || row.first_cell().ends_with(':'));
        return class == FirstRow::Header && (are_labels || are_comments);
    }

    // `,price` is the header of an index and one column.
    let is_below_index_header = above[start - 1].first_cell().is_empty() && first.cells.len() == 2;
    let is_much_wider = are_single_texts && first.filled() >= 3 && !is_below_index_header;
    let may_be_header = class != FirstRow::Data;
    are_bare_lines
        || class == FirstRow::Header
        || may_be_header && (first.after_blank || are_comments || is_much_wider)
        || are_single_texts && first.after_blank
}

/// The position of the table's first row.
fn find_start(rows: &[SampleRow], header: Option<bool>) -> usize {
    let mut starts = (1..rows.len().min(TITLE_ROWS)).filter(|start| is_title(rows, *start, header));
    let Some(start) = starts.next() else { return 0 };
    // Details such as `Exported,today` can pass for the table under a title, until a wider header follows.
    starts
        .find(|later| rows[*later].filled() > rows[start].extent())
        .unwrap_or(start)
}

pub struct Head {
    /// The position of the table's first row.
    pub start: usize,
    pub has_header: bool,
    pub warnings: Vec<Warning>,
}

/// `rows` is not empty. `header` is known where it was given, or found in an earlier part.
pub fn find(rows: &[SampleRow], options: &ReadOptions, header: Option<bool>) -> Head {
    let header = if options.columns.is_some() {
        header.or(Some(false))
    } else {
        header
    };
    let start = if options.skip_rows.is_none() && options.columns.is_none() {
        find_start(rows, header)
    } else {
        0
    };
    let mut warnings = Vec::new();
    if start > 0 {
        let title: Vec<_> = rows[..start].iter().map(SampleRow::shown).collect();
        warnings.push(skipped(&title.join(", "), rows[0].line));
    }
    if let Some(has_header) = header {
        return Head {
            start,
            has_header,
            warnings,
        };
    }
    let class = classify_first_row(&rows[start..]);
    let doubt = match class {
        FirstRow::Header => None,
        FirstRow::LikelyHeader => Some("The first row is taken as the header. If it is data, pass header=false."),
        FirstRow::Data => Some("The first row is taken as data. If it is the header, pass header=true."),
    };
    if let Some(message) = doubt {
        warnings.push(WarningCode::HeaderGuessed.because(message).on_line(rows[start].line));
    }
    Head {
        start,
        has_header: class != FirstRow::Data,
        warnings,
    }
}

pub fn skipped(shown: &str, line: u64) -> Warning {
    let message = format!("Skipped above the table: {shown}. To read it, pass skip_rows=0.");
    WarningCode::RowsSkipped.because(message).on_line(line)
}

/// The file's names for `width` columns, of which some may be empty.
pub fn raw_names(first: &SampleRow, has_header: bool, width: usize, options: &ReadOptions) -> Vec<String> {
    let mut names = match &options.columns {
        Some(given) => given.clone(),
        None if has_header => first
            .cells
            .iter()
            .take(width)
            .map(|cell| cell.text.trim().to_owned())
            .collect(),
        None => Vec::new(),
    };
    names.resize(width.max(names.len()), String::new());
    names
}

/// The count of columns up to the last that has a name.
pub fn named_columns(raw_names: &[String]) -> usize {
    raw_names
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first row of the table in `text`, and whether that is a header.
    fn head_of(text: &str) -> (&str, bool) {
        let options = ReadOptions::default();
        let lines: Vec<_> = text.lines().collect();
        let row = |number: usize| SampleRow {
            line: number as u64,
            after_blank: number > 0 && lines[number - 1].is_empty(),
            cells: lines[number]
                .split(',')
                .map(|cell| SampleCell::new(cell.into(), false, &options))
                .collect(),
        };
        let rows: Vec<_> = (0..lines.len())
            .filter(|number| !lines[*number].is_empty())
            .map(row)
            .collect();
        let head = find(&rows, &options, None);
        (lines[rows[head.start].line as usize], head.has_header)
    }

    #[test]
    fn the_first_row_is_data_where_a_value_in_it_fits_its_column() {
        assert_eq!(head_of("id,name\n1,Ada"), ("id,name", true));
        assert_eq!(head_of("city,name\nOslo,Ada"), ("city,name", true));
        assert_eq!(head_of("1,Ada\n2,Bo"), ("1,Ada", false));
        assert_eq!(head_of("land,2023,2024\nPeru,5,6"), ("land,2023,2024", true));
        assert_eq!(head_of("Chile,2023\nPeru,2024"), ("Chile,2023", false));
    }

    #[test]
    fn titles_comments_and_details_are_skipped() {
        for above in [
            "Sales",
            "Sales,,",
            "# made,by,hand",
            "Account:,123,x\n",
            "Sales\nExported,today\n",
        ] {
            let text = format!("{above}\nid,name,total\n1,Ada,5\n2,Bo,6\n3,Cy,7");
            assert_eq!(head_of(&text), ("id,name,total", true), "{above}");
        }
    }

    #[test]
    fn a_header_with_gaps_is_no_title() {
        assert_eq!(head_of(",price\na,x\nb,y"), (",price", true));
        assert_eq!(head_of(",name,total\n0,Ada,5\n1,Bo,6"), (",name,total", true));
        assert_eq!(head_of("name\nAda\nBo"), ("name", true));
    }
}
