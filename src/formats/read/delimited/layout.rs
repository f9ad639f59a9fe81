//! Tables that were printed to be looked at. Each line is a row, and nothing is quoted.

use std::borrow::Cow;

use super::aligned::Alignment;
use super::bordered::Borders;
use crate::model::message::{message, option, option_name};
use crate::model::{Code, Result};

/// The value of `delimiter` for columns that are told by their place in the line.
pub const ALIGNED: &str = "aligned";

#[derive(Clone)]
pub enum Layout {
    /// `title` has the lines above the table, which are not cut.
    Aligned {
        alignment: Alignment,
        title: Vec<String>,
    },
    /// So many cells, with two spaces or more between them.
    Gaps(usize),
    Bordered(Borders),
}

/// The stretches of a line that have two spaces or more between them.
pub fn phrases(line: &str) -> impl Iterator<Item = &str> {
    line.split("  ").map(str::trim).filter(|phrase| !phrase.is_empty())
}

/// A line such as `(2 rows)` or `--------`, which runs across the columns.
pub fn is_remark(line: &str) -> bool {
    let line = line.trim();
    let is_count = line.starts_with(['(', '[']) && line.ends_with([')', ']']) && line.contains(" row");
    is_count || line.chars().all(|character| "-=_`".contains(character))
}

impl Layout {
    /// A line of a table's frame has no cells, and one that is no row has one.
    pub fn cut<'a>(&self, line: &'a str) -> Result<Vec<Cow<'a, str>>> {
        let cells = match self {
            Self::Bordered(borders) => return borders.cut(line),
            _ if is_remark(line) => Some(vec![line]),
            Self::Aligned { title, .. } if title.iter().any(|above| above == line) => Some(vec![line]),
            Self::Aligned { alignment, .. } => alignment.cut(line),
            Self::Gaps(count) => {
                Some(Vec::from_iter(phrases(line).take(count + 1))).filter(|cells| cells.len() == *count)
            }
        };
        match cells {
            Some(cells) => Ok(cells.into_iter().map(Cow::Borrowed).collect()),
            None if phrases(line).count() == 1 => Ok(vec![line.into()]),
            None => Err(Code::BadRow.because(message!(
                "The row is not lined up with the table's columns. Line it up, or pass {}, {}, {} or {}.",
                option("delimiter", "spaces"),
                option_name("skip_rows"),
                option_name("skip_footer"),
                option("on_bad_row", "skip")
            ))),
        }
    }
}
