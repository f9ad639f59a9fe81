//! An xlsx workbook, whose sheets are read as streams.

use std::fs::File;
use std::io::{self, BufReader, Write};

use calamine::{DataRef, Dimensions, Reader as _, Xlsx};
use memchr::memmem;

use super::cells::{self, Calendar, CellKind, SheetCell, SheetRows, Workbook, sheet_cell};
use super::formulas::Uncomputed;
use crate::formats::read::TableReader;
use crate::formats::read::errors::damaged;
use crate::model::Result;

/// Notes which tags the XML that is written to it may have. Only then does a sheet get another pass for them.
#[derive(Default)]
pub struct SheetSigns {
    has_merged_cells: bool,
    has_formulas: bool,
    /// The writer asks for all formulas to be computed when the file is opened. A spreadsheet saves it without that.
    asks_to_recalculate: bool,
    calendar: Calendar,
    /// The last bytes, in which a tag may have begun.
    tail: Vec<u8>,
}

impl Write for SheetSigns {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const LONGEST: &[u8] = br#"fullCalcOnLoad="true""#;
        self.tail.extend_from_slice(bytes);
        let has = |tag: &[u8]| memmem::find(&self.tail, tag).is_some();
        self.has_merged_cells |= has(b"mergeCell ");
        self.has_formulas |= has(b"</f>") || has(b":f>");
        self.asks_to_recalculate |= has(br#"fullCalcOnLoad="1""#) || has(LONGEST);
        if has(br#" appName="Calc""#) {
            self.calendar = Calendar::LibreOffice;
        }
        self.tail.drain(..self.tail.len().saturating_sub(LONGEST.len()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A number format that pads a code with zeros, such as `00000` or `000-00-0000`.
struct ZeroFormat {
    pattern: String,
    digits: usize,
}

impl ZeroFormat {
    fn of(code: &str) -> Option<Self> {
        let pattern = code.replace(['\\', '"'], "");
        let digits = pattern.matches('0').count();
        let is_code = pattern.starts_with('0') && pattern.chars().all(|c| matches!(c, '0' | '-' | ' '));
        (is_code && digits > 1).then_some(Self { pattern, digits })
    }

    /// Nothing unless `number` is digits alone. The format would round a fraction.
    fn show(&self, number: &str) -> Option<String> {
        if !number.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let padded = format!("{number:0>width$}", width = self.digits);
        let (overflow, digits) = padded.split_at(padded.len() - self.digits);
        let mut digits = digits.chars();
        let filled = self
            .pattern
            .chars()
            .filter_map(|c| if c == '0' { digits.next() } else { Some(c) });
        Some(overflow.chars().chain(filled).collect())
    }
}

struct XlsxBook {
    book: Xlsx<BufReader<File>>,
    signs: SheetSigns,
    /// The rows that were read last have a cell without a value, which may be a formula's.
    has_empty_cell: bool,
}

impl Workbook for XlsxBook {
    fn sheets(&self) -> Vec<calamine::Sheet> {
        self.book.sheets_metadata().to_vec()
    }

    fn rows(&mut self, sheet: &str, trims: bool) -> Result<SheetRows<'_>> {
        let mut reader = self.book.worksheet_cells_reader(sheet).map_err(damaged)?;
        let zero_format = |style: &calamine::Style| ZeroFormat::of(&style.number_format.as_ref()?.format_code);
        let zero_formats = Vec::from_iter(reader.styles().iter().map(zero_format));
        let calendar = self.signs.calendar;
        let has_empty_cell = &mut self.has_empty_cell;
        *has_empty_cell = false;
        let mut next_cell = move || {
            while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
                let Some(mut value) = sheet_cell(cell.get_value(), trims, calendar) else {
                    *has_empty_cell = true;
                    continue;
                };
                if value.kind == CellKind::Number
                    && let Some(Some(format)) = zero_formats.get(style)
                    && let Some(shown) = format.show(&value.text)
                {
                    value = SheetCell::new(shown, CellKind::Text);
                }
                return Ok(Some((cell.get_position(), value)));
            }
            Ok(None)
        };
        Ok(cells::rows(std::iter::from_fn(move || next_cell().transpose())))
    }

    fn merged_ranges(&mut self, sheet: &str) -> Result<Vec<Dimensions>> {
        if !self.signs.has_merged_cells {
            return Ok(Vec::new());
        }
        self.book.merge_cells_by_sheet_name(sheet).map_err(damaged)
    }

    /// XlsxWriter and its kin store 0 for each formula. One other value shows that the writer did compute them.
    fn placeholders(&mut self, sheet: &str) -> Result<Uncomputed> {
        let mut found = Uncomputed::default();
        if !(self.signs.has_formulas && self.signs.asks_to_recalculate) {
            return Ok(found);
        }
        let mut reader = self.book.worksheet_cells_reader(sheet).map_err(damaged)?;
        while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
            if cell.formula.is_none() {
                continue;
            }
            if !is_zero_or_empty(&cell.value) {
                return Ok(Uncomputed::default());
            }
            found.add(cell.pos.1 as usize, u64::from(cell.pos.0) + 1);
        }
        Ok(found)
    }

    fn empty_formulas(&mut self, sheet: &str) -> Result<Uncomputed> {
        let mut found = Uncomputed::default();
        if self.signs.has_formulas && self.has_empty_cell {
            let mut reader = self.book.worksheet_cells_reader(sheet).map_err(damaged)?;
            while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
                if cell.formula.is_some() && cell.value == DataRef::Empty {
                    found.add(cell.pos.1 as usize, u64::from(cell.pos.0) + 1);
                }
            }
        }
        Ok(found)
    }
}

fn is_zero_or_empty(value: &DataRef) -> bool {
    match value {
        DataRef::Empty => true,
        DataRef::Float(number) => *number == 0.0,
        DataRef::DateTime(days) => days.as_f64() == 0.0,
        _ => false,
    }
}

impl TableReader<'_> {
    pub(in crate::formats::read) fn read_xlsx(&mut self, file: File, signs: SheetSigns) -> Result<()> {
        let book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
        self.read_sheet(&mut XlsxBook {
            book,
            signs,
            has_empty_cell: false,
        })
    }
}
