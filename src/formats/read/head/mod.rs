//! Finds where a table starts, and whether it has a header, from its first rows. Delimited text and
//! spreadsheets share these rules.

mod rows;
mod title;

use self::rows::{FirstRow, classify_first_row};
pub use self::rows::{SampleCell, SampleRow, mode};
use self::title::{SHORT_TITLE_ROWS, find_start};
use crate::formats::lines::spaces;
use crate::model::message::{message, option, option_name};
use crate::model::read_options::ReadOptions;
use crate::model::{Warning, WarningCode};

/// How many rows the rules look at.
pub const SAMPLE_ROWS: usize = 200;

/// R writes no name for its column of row names: `site,depth` above `1,north,4`.
fn lacks_first_name(table: &[SampleRow]) -> bool {
    let (header, data) = (&table[0], &table[1..]);
    let width = header.cells.len() + 1;
    // Rows that only end in a delimiter have nothing in their last cell.
    data.len() > 1
        && data.iter().all(|row| row.cells.len() == width)
        && data.iter().any(|row| row.extent() == width)
        && classify_first_row(table) != FirstRow::Data
}

pub struct Head {
    /// The position of the table's first row.
    pub start: usize,
    pub has_header: bool,
    pub warnings: Vec<Warning>,
}

/// `rows` is not empty. `header` is known where it was given, or found in an earlier part. A header that
/// lacks its first name is given an empty one.
pub fn find(rows: &mut [SampleRow], options: &ReadOptions, header: Option<bool>) -> Head {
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
        let mut title: Vec<_> = rows[..start]
            .iter()
            .take(SHORT_TITLE_ROWS)
            .map(SampleRow::shown)
            .collect();
        if start > SHORT_TITLE_ROWS {
            title.push(format!("and the lines up to {}", rows[start - 1].line));
        }
        warnings.push(skipped(&title.join(", "), rows[0].line));
    }
    if header != Some(false) && options.columns.is_none() && lacks_first_name(&rows[start..]) {
        rows[start]
            .cells
            .insert(0, SampleCell::new(String::new(), true, options));
        let message = message!(
            "The header is one cell short of every row, so the first column has no name, as R writes it. \
             If another lacks its name, pass {} with {}.",
            option_name("columns"),
            option("header", true)
        );
        warnings.push(WarningCode::HeaderGuessed.because(message).on_line(rows[start].line));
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
        FirstRow::LikelyHeader => Some(message!(
            "The first row is taken as the header. If it is data, pass {}.",
            option("header", false)
        )),
        FirstRow::Data => Some(message!(
            "The first row is taken as data. If it is the header, pass {}.",
            option("header", true)
        )),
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
    let message = message!(
        "Skipped above the table: {}. To read it, pass {}.",
        shown,
        option("skip_rows", 0)
    );
    WarningCode::RowsSkipped.because(message).on_line(line)
}

/// The file's names for `width` columns, of which some may be empty.
pub fn raw_names(first: &SampleRow, has_header: bool, width: usize, options: &ReadOptions) -> Vec<String> {
    let is_space = |character: char| character.is_whitespace() || spaces::is_special(character);
    let mut names = match &options.columns {
        Some(given) => given.clone(),
        None if has_header => first
            .cells
            .iter()
            .take(width)
            .map(|cell| cell.text.trim_matches(is_space).to_owned())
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
        let mut rows: Vec<_> = (0..lines.len())
            .filter(|number| !lines[*number].is_empty())
            .map(row)
            .collect();
        let head = find(&mut rows, &options, None);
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
    fn a_first_row_of_text_is_data_where_it_looks_like_its_column() {
        for data in [
            "ada@example.org,Ada\nbo@example.org,Bo",
            "AB-1,pen\nAB-2,ink",
            "Ada,Oslo\nBo,Oslo\nCy,Lund\nDi,Oslo",
            "Ada,2000\nBo,350\nCy,90",
            "1,2,3\n4,5,6",
            "1,unknown\n2,5\n3,6",
        ] {
            assert!(!head_of(data).1, "{data}");
        }
    }

    #[test]
    fn names_may_be_numbers_or_look_like_codes() {
        for table in [
            "k1,v1\na1,b1\na2,b2",
            "shop,town\nA,Oslo\nshop,town\nB,Lund\nshop,town",
            "0,1\nAda,5\nBo,6",
            ",0,1\n0,5,6\n1,7,8",
            "id,1,2,3\n7,5,6,4\n8,3,2,9",
            "land,2023\nPeru,5\nChile,6",
            "land,2022,2023,2024\nPeru,1950,2010,1990",
            "id,name,2024-01-31\n1,Ada,\n2,Bo,",
        ] {
            assert!(head_of(table).1, "{table}");
        }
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
