//! Delimited text in the style that the output options ask for.

use crate::formats::lines::{self, Grid};
use crate::model::output::{OutputSpec, Quoting};
use crate::model::{Column, Kind, Result};

pub struct Style {
    delimiter: Vec<u8>,
    null: Vec<u8>,
    quote_all: bool,
    ragged: bool,
    /// For each column, whether a formula in it is escaped.
    escapes: Vec<bool>,
    header: Vec<u8>,
}

impl Style {
    pub fn new(columns: &[Column], spec: &OutputSpec) -> Result<Self> {
        let escapes = |column: &Column| spec.escape_formulas && matches!(column.ty.kind(), Kind::Text | Kind::Binary);
        let mut style = Self {
            delimiter: spec.delimiter()?.into(),
            null: spec.null.clone().unwrap_or_default().into(),
            quote_all: spec.quoting == Some(Quoting::All),
            ragged: spec.ragged,
            escapes: columns.iter().map(escapes).collect(),
            header: Vec::new(),
        };
        if spec.header != Some(false) {
            let mut header = Vec::new();
            for (position, column) in columns.iter().enumerate() {
                style.push(&mut header, column.name.as_bytes(), spec.escape_formulas);
                header.extend_from_slice(if position + 1 < columns.len() {
                    &style.delimiter
                } else {
                    b"\n"
                });
            }
            style.header = header;
        }
        Ok(style)
    }

    pub fn header(&self) -> &[u8] {
        &self.header
    }

    /// Whether canonical lines are already in this style. Those of one column are not, since a null is an empty line.
    pub fn is_canonical(&self) -> bool {
        let options = self.quote_all || self.ragged || !self.null.is_empty() || self.escapes.contains(&true);
        self.delimiter == b"," && !options && self.escapes.len() > 1
    }

    fn push(&self, out: &mut Vec<u8>, text: &[u8], escape: bool) {
        // A spreadsheet takes a cell that starts so for a formula.
        if escape && matches!(text, [b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r', ..]) {
            return self.push(out, &[b"'", text].concat(), false);
        }
        let needed = match &self.delimiter[..] {
            [delimiter] => lines::needs_quotes(text, *delimiter),
            // `a:` before `::` would be read as `a`.
            long => {
                let overlaps = (1..long.len()).any(|n| text.ends_with(&long[..n]));
                lines::needs_quotes(text, b'"') || overlaps || text.windows(long.len()).any(|part| part == long)
            }
        };
        if needed || self.quote_all || text == self.null {
            lines::push_quoted(out, text)
        } else {
            out.extend_from_slice(text)
        }
    }

    pub fn rows(&self, grid: &Grid) -> Vec<u8> {
        let mut out = Vec::with_capacity(grid.bytes().len() * 9 / 8);
        for row in 0..grid.rows() {
            let start = out.len();
            let mut width = grid.width();
            while self.ragged && width > 0 && grid.cell(row, width - 1).is_empty() {
                width -= 1;
            }
            for column in 0..width {
                if column > 0 {
                    out.extend_from_slice(&self.delimiter);
                }
                match lines::text(grid.cell(row, column)) {
                    Some(text) => self.push(&mut out, &text, self.escapes[column]),
                    None => out.extend_from_slice(&self.null),
                }
            }
            // Readers drop an empty line, and with it the row.
            out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
        }
        out
    }
}
