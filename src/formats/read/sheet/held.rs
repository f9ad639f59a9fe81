//! xls and ods workbooks, which their library holds in memory with all their sheets.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek};

use calamine::{Data, DataRef, Dimensions, Ods, Range, Reader, Xls};
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::cells::{self, Calendar, SheetRows, Workbook, sheet_cell};
use crate::formats::read::TableReader;
use crate::formats::read::errors::{damaged, piece_too_large};
use crate::model::{Code, Error, Result};

/// The library has a value and a formula for each cell of a sheet's rectangle, and reading makes a copy.
const CELL_BYTES: u64 = 4 * size_of::<Data>() as u64;
/// The shortest record of a cell in xls.
const XLS_CELL_BYTES: u64 = 6;

struct HeldBook<R> {
    book: R,
    /// The sheet that is being read.
    cells: Range<Data>,
    /// By sheet.
    merged: HashMap<String, Vec<Dimensions>>,
}

/// An ods file has a time of day as a duration: `PT09H30M00S`.
fn time_of_day(duration: &str) -> Option<String> {
    let (hours, rest) = duration.strip_prefix("PT")?.strip_suffix('S')?.split_once('H')?;
    let (minutes, seconds) = rest.split_once('M')?;
    Some(format!("{hours:0>2}:{minutes:0>2}:{seconds:0>2}"))
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Empty => DataRef::Empty,
        Data::Int(value) => DataRef::Int(*value),
        Data::Float(value) => DataRef::Float(*value),
        Data::Bool(value) => DataRef::Bool(*value),
        Data::String(text) => DataRef::SharedString(text),
        Data::DateTime(value) => DataRef::DateTime(*value),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => time_of_day(text).map_or(DataRef::SharedString(text), DataRef::DateTimeIso),
        Data::Error(error) => DataRef::Error(error.clone()),
    }
}

impl<R: Reader<BufReader<File>, Error: std::error::Error + 'static>> Workbook for HeldBook<R> {
    fn sheets(&self) -> Vec<calamine::Sheet> {
        self.book.sheets_metadata().to_vec()
    }

    fn rows(&mut self, sheet: &str, trims: bool) -> Result<SheetRows<'_>> {
        self.cells = self.book.worksheet_range(sheet).map_err(damaged)?;
        let (top, left) = self.cells.start().unwrap_or_default();
        let placed = move |(row, column, value): (usize, usize, &Data)| {
            Some(Ok((
                (top + row as u32, left + column as u32),
                sheet_cell(&borrowed(value), trims, Calendar::Excel)?,
            )))
        };
        Ok(cells::rows(self.cells.used_cells().filter_map(placed)))
    }

    fn merged_ranges(&mut self, sheet: &str) -> Result<Vec<Dimensions>> {
        Ok(self.merged.remove(sheet).unwrap_or_default())
    }
}

/// What an ods file states of its sheets. One element can stand for a million rows, so its size does not tell that.
/// The library allocates every sheet as it opens the file, and does not give its merged cells.
#[derive(Default)]
struct OdsOutline {
    /// In the rectangles around the sheets' values.
    cells: u64,
    merged: HashMap<String, Vec<Dimensions>>,
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let attribute = element.try_get_attribute(name).ok()??;
    Some(quick_xml::escape::unescape(&attribute.value).ok()?.into_owned())
}

/// The library's position of a cell whose line and column count from 1.
fn position(line: u64, column: u64) -> Option<(u32, u32)> {
    let from_zero = |count: u64| u32::try_from(count.checked_sub(1)?).ok();
    from_zero(line).zip(from_zero(column))
}

impl OdsOutline {
    fn of(file: &File) -> Result<Self> {
        let mut archive = ZipArchive::new(file).map_err(damaged)?;
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(archive.by_name("content.xml").map_err(damaged)?));
        let mut outline = Self::default();
        let mut buffer = Vec::new();
        let mut sheet = String::new();
        let mut cells_before = 0;
        // From 1: where the last element ends, and the furthest column with a value.
        let mut line = 0_u64;
        let mut column = 0_u64;
        let mut width = 0;
        loop {
            buffer.clear();
            let element = match xml.read_event_into(&mut buffer).map_err(damaged)? {
                Event::Start(element) | Event::Empty(element) => element,
                Event::Eof => return Ok(outline),
                _ => continue,
            };
            let count = |name| {
                attribute(&element, name)
                    .and_then(|count| count.parse::<u32>().ok())
                    .map_or(1, u64::from)
            };
            match element.name().as_ref() {
                "table:table" => {
                    sheet = attribute(&element, "table:name").unwrap_or_default();
                    cells_before = outline.cells;
                    line = 0;
                    width = 0;
                }
                "table:table-row" => {
                    line += count("table:number-rows-repeated");
                    column = 0;
                }
                "table:table-cell" | "table:covered-table-cell" => {
                    column += count("table:number-columns-repeated");
                    if attribute(&element, "office:value-type")
                        .or(attribute(&element, "table:formula"))
                        .is_some()
                    {
                        width = column.max(width);
                        outline.cells = line.saturating_mul(width).saturating_add(cells_before);
                    }
                    let rows = count("table:number-rows-spanned").max(1);
                    let columns = count("table:number-columns-spanned").max(1);
                    if (rows > 1 || columns > 1)
                        && let Some(start) = position(line, column)
                        && let Some(end) = position(line + rows - 1, column + columns - 1)
                    {
                        let ranges = outline.merged.entry(sheet.clone()).or_default();
                        ranges.push(Dimensions { start, end });
                    }
                }
                _ => {}
            }
        }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Code::BadFile.because(format!(
        "The file has a password, is damaged, or is no spreadsheet: {cause:.200}. Save it as xlsx or CSV."
    ))
}

impl TableReader<'_> {
    fn reserve_for_cells(&mut self, cells: u64) -> Result<()> {
        let bytes = cells.saturating_mul(CELL_BYTES);
        if bytes > self.limits.memory {
            return Err(piece_too_large(
                "The workbook",
                self.limits.memory,
                "Save it as xlsx or CSV",
            ));
        }
        self.sink.reserve(bytes, bytes).map(drop)
    }

    pub(in crate::formats::read) fn read_xls(&mut self, file: File) -> Result<()> {
        self.reserve_for_cells(file.metadata()?.len() / XLS_CELL_BYTES)?;
        let book: Xls<_> = Xls::new(BufReader::new(file)).map_err(unreadable)?;
        let mut merged = HashMap::new();
        for sheet in book.sheet_names() {
            let ranges = book.merge_cells_by_sheet_name(&sheet).unwrap_or_default();
            merged.insert(sheet, ranges);
        }
        self.read_sheet(&mut HeldBook {
            book,
            cells: Range::empty(),
            merged,
        })
    }

    pub(in crate::formats::read) fn read_ods(&mut self, mut file: File) -> Result<()> {
        let OdsOutline { cells, merged } = OdsOutline::of(&file)?;
        self.reserve_for_cells(cells)?;
        file.rewind()?;
        let book: Ods<_> = Ods::new(BufReader::new(file)).map_err(unreadable)?;
        self.read_sheet(&mut HeldBook {
            book,
            cells: Range::empty(),
            merged,
        })
    }
}
