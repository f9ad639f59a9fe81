//! Finds where a table starts, and whether it has a header, from its first rows. Delimited text and
//! spreadsheets share these rules.

use std::collections::HashMap;

use crate::formats::infer::{Family, Rule};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Warning, WarningCode};

/// How many rows the rules look at.
pub const SAMPLE_ROWS: usize = 200;
const TITLE_ROWS: usize = 30;

/// A row that is not blank.
pub struct Row {
    pub line: u64,
    /// A blank row stands before it.
    pub after_blank: bool,
    pub cells: Vec<Cell>,
}

#[derive(Clone)]
pub struct Cell {
    pub text: String,
    /// `None` for a cell that may be null.
    family: Option<Family>,
}

impl Cell {
    pub fn new(text: String, marked_text: bool, options: &ReadOptions) -> Self {
        let null = Rule::is_marker(text.trim().as_bytes()) || options.nulls.contains(&text);
        Self { family: (!null).then(|| if marked_text { Family::Text } else { Family::of(text.trim()) }), text }
    }

    fn is_year(&self) -> bool {
        self.text.len() == 4 && self.text.parse().is_ok_and(|year: u32| (1800..=2200).contains(&year))
    }

    fn is_typed(&self) -> bool {
        self.family.is_some_and(|family| family != Family::Text)
    }
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.text.is_empty()).count()
    }

    /// Its cells, up to the last that has something in it.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.text.is_empty()).map_or(0, |last| last + 1)
    }

    fn first(&self) -> &str {
        self.cells.first().map_or("", |cell| &cell.text)
    }
}

/// The most frequent of some counts, and of equally frequent ones the first.
pub fn usual(counts: impl Iterator<Item = usize> + Clone) -> Option<usize> {
    let mut seen = HashMap::new();
    counts.clone().for_each(|count| *seen.entry(count).or_insert(0) += 1);
    counts.min_by_key(|count| std::cmp::Reverse(seen[count]))
}

#[derive(PartialEq)]
enum First {
    /// Text stands above a column of numbers, dates or booleans.
    Header,
    /// Nothing speaks against a header.
    Likely,
    Data,
}

fn first_row(rows: &[Row]) -> First {
    let (mut verdict, below) = (First::Likely, &rows[1..]);
    for (n, cell) in rows[0].cells.iter().enumerate() {
        let column: Vec<_> =
            below.iter().filter_map(|row| row.cells.get(n)).filter(|cell| cell.family.is_some()).collect();
        let mostly = |test: &dyn Fn(&Cell) -> bool| column.iter().filter(|cell| test(cell)).count() * 2 > column.len();
        let year_name = cell.is_year() && !below.is_empty() && !mostly(&Cell::is_year);
        if cell.is_typed() && !year_name && (column.is_empty() || mostly(&|other| other.family == cell.family)) {
            return First::Data;
        }
        if cell.family == Some(Family::Text) && mostly(&Cell::is_typed) {
            verdict = First::Header;
        }
    }
    verdict
}

/// Whether the rows before `start` are a title or export details.
fn is_title(rows: &[Row], start: usize, header: Option<bool>) -> bool {
    let (above, first) = (&rows[..start], &rows[start]);
    let width = usual(rows[start..].iter().map(Row::extent)).unwrap_or(0);
    let labels = first.after_blank && above.iter().all(|row| row.filled() == 1 || row.first().ends_with(':'));
    let remarks = above.iter().all(|row| row.first().starts_with('#')) && !first.first().starts_with('#');
    let slight = |row: &Row| row.filled() < first.filled() && (row.filled() == 1 || !row.first().is_empty());
    let lone = above.iter().all(|row| row.filled() == 1 && !row.cells.iter().any(Cell::is_typed));
    let bare = lone && above.iter().all(|row| row.cells.len() == 1);
    if first.cells.len() < width.max(2) || first.extent() + 1 < width {
        return false;
    }
    if header == Some(false) {
        return lone && first.filled() > 1 && (bare || first.after_blank);
    }
    let own = first_row(&rows[start..]);
    if !above.iter().all(slight) {
        return own == First::Header && (labels || remarks);
    }
    let index_name = above[start - 1].first().is_empty() && first.cells.len() == 2;
    let words = own != First::Data && (first.after_blank || remarks || lone && first.filled() >= 3 && !index_name);
    bare || own == First::Header || words || lone && first.after_blank
}

pub struct Head {
    /// The position of the table's first row.
    pub start: usize,
    pub header: bool,
    pub warnings: Vec<Warning>,
}

/// `rows` is not empty. `header` is known where it was given, or found in an earlier part.
pub fn find(rows: &[Row], options: &ReadOptions, header: Option<bool>) -> Head {
    let header = header.or(options.columns.as_ref().map(|_| false));
    let mut starts =
        (1..rows.len().min(TITLE_ROWS)).filter(|_| options.skip_rows.is_none() && options.columns.is_none());
    let mut start = starts.find(|start| is_title(rows, *start, header)).unwrap_or(0);
    // Details such as "Exported, today" can pass for the table under a title, until a wider header follows.
    if let Some(later) =
        starts.find(|later| start > 0 && rows[*later].filled() > rows[start].extent() && is_title(rows, *later, header))
    {
        start = later;
    }
    let mut warnings = Vec::new();
    if start > 0 {
        let text =
            |row: &Row| quoted(row.cells.iter().map(|cell| cell.text.as_str()).collect::<Vec<_>>().join(" ").trim());
        warnings.push(skipped(&rows[..start].iter().map(text).collect::<Vec<_>>().join(", "), rows[0].line));
    }
    let guess = first_row(&rows[start..]);
    let message = match guess {
        _ if header.is_some() => None,
        First::Header => None,
        First::Likely => Some("The first row is taken as the header. If it is data, pass header=false."),
        First::Data => Some("The first row is taken as data. If it is the header, pass header=true."),
    };
    warnings.extend(message.map(|message| WarningCode::HeaderGuessed.because(message).on_line(rows[start].line)));
    Head { start, header: header.unwrap_or(guess != First::Data), warnings }
}

pub fn skipped(shown: &str, line: u64) -> Warning {
    WarningCode::RowsSkipped
        .because(format!("Skipped above the table: {shown}. To read it, pass skip_rows=0."))
        .on_line(line)
}

/// The file's names for `width` columns, of which some may be empty.
pub fn raw_names(first: &Row, header: bool, width: usize, options: &ReadOptions) -> Vec<String> {
    let own =
        || first.cells.iter().take(if header { width } else { 0 }).map(|cell| cell.text.trim().to_owned()).collect();
    let mut names = options.columns.clone().unwrap_or_else(own);
    names.resize(width.max(names.len()), String::new());
    names
}
