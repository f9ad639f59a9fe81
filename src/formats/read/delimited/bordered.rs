//! Tables with bars between their cells and a rule under their header, as psql, MySQL, SQLite, Spark and Markdown
//! draw them.

use std::borrow::Cow;

use crate::model::{Code, Result, limits};

const BARS: [&str; 2] = ["|", "│"];
/// The header is among so many first lines.
const HEAD_LINES: usize = 10;

#[derive(Clone)]
pub struct Borders {
    pub bar: &'static str,
    /// The one under the header.
    rule: String,
    /// Rows start and end with a bar.
    is_framed: bool,
    /// Bars have a space on each side, so any other is text.
    is_padded: bool,
}

fn is_rule(line: &str) -> bool {
    let is_drawn = |character: char| "-=+|: ".contains(character) || ('\u{2500}'..='\u{257f}').contains(&character);
    line.contains(['-', '=', '─', '═']) && line.chars().all(is_drawn)
}

fn stands_apart(line: &str, position: usize, bar: &str) -> bool {
    let (before, after) = (&line[..position], &line[position + bar.len()..]);
    (before.is_empty() || before.ends_with(' ')) && (after.is_empty() || after.starts_with(' '))
}

impl Borders {
    pub fn find(lines: &[&str]) -> Option<Self> {
        let (header, rule, bar) = lines.windows(2).take(HEAD_LINES).find_map(|pair| {
            let bar = BARS.into_iter().find(|bar| pair[0].contains(*bar))?;
            Some((pair[0], pair[1], bar))
        })?;
        let is_framed = header.trim_start().starts_with(bar);
        let has_crossings = rule.contains(['+', '┼']);
        // Without either, it is delimited text, whose cells may be quoted.
        (is_rule(rule) && (is_framed || has_crossings && !rule.contains(bar))).then(|| Self {
            bar,
            rule: rule.into(),
            is_framed,
            is_padded: has_crossings && header.match_indices(bar).all(|(at, _)| stands_apart(header, at, bar)),
        })
    }

    /// psql puts a plus in the margin of a cell that goes on in the next line.
    fn is_continued(&self, line: &str) -> bool {
        let ends_in_margin = line.ends_with('+') && line.chars().count() == self.rule.chars().count();
        self.is_padded && (ends_in_margin || line.contains("+| ") || line.ends_with("+|"))
    }

    /// A rule has no cells.
    pub fn cut<'a>(&self, line: &'a str) -> Result<Vec<Cow<'a, str>>> {
        if line == self.rule || !line.contains(self.bar) && is_rule(line) {
            return Ok(Vec::new());
        }
        if self.is_continued(line) {
            let detail = "A cell goes on in the next line. Export the table as CSV, as psql --csv does.";
            return Err(Code::BadFile.because(detail));
        }
        let mut row = line;
        if self.is_framed {
            row = row.trim();
            row = row.strip_prefix(self.bar).unwrap_or(row);
            row = row.strip_suffix(self.bar).unwrap_or(row);
        }
        // Only Markdown has bars in its rule, and only it has escapes.
        let has_escapes = self.rule.contains('|') && !self.is_padded;
        let ends_cell = |position: &usize| match self.is_padded {
            true => stands_apart(row, *position, self.bar),
            false => !(has_escapes && row[..*position].ends_with('\\')),
        };
        let bars = row.match_indices(self.bar).map(|(position, _)| position);
        let mut cells = Vec::new();
        let mut start = 0;
        for end in bars.filter(ends_cell).take(limits::COLUMNS).chain([row.len()]) {
            let cell = &row[start..end];
            cells.push(if has_escapes && cell.contains("\\|") {
                Cow::Owned(cell.replace("\\|", "|"))
            } else {
                Cow::Borrowed(cell)
            });
            start = end + self.bar.len();
        }
        Ok(cells)
    }
}
