//! A workbook of one sheet. Whatever a cell could not hold exactly is stored as text, and text is never a formula.

use std::io::{BufWriter, Write};

use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::writer::{EncodedRows, FileWriter, Out, WriterResources};
use crate::formats::lines::{self, Grid};
use crate::formats::value::plain::{self, Moment, Number};
use crate::model::error::quoted;
use crate::model::output::OutputSpec;
use crate::model::{Code, Column, Error, Kind, Result};

/// The serial numbers of 1 March 1900, before which spreadsheets disagree on the day, and of 1 January 1970.
const FIRST_DAY: i32 = 61;
const EPOCH_DAY: i32 = 25_569;
const SHEET_ROWS: usize = 1 << 20;
/// A spreadsheet keeps so many digits of a number.
const SHEET_DIGITS: usize = 15;
/// A number format shows no more digits after the point.
const SHOWN_DECIMALS: usize = 30;

struct Sheet<'a> {
    out: Out<'a>,
    book: Workbook,
    columns: &'a [Column],
    formats: Vec<Format>,
    /// By the count of digits after the point.
    decimal_formats: Vec<Format>,
    row: u32,
    /// The sheet's XML has no more bytes than this.
    xml_bytes: u64,
}

/// At least as many bytes as the XML of these cells has.
fn most_xml_bytes(text: &[u8], cells: usize) -> u64 {
    /// The tags around a cell's text, and its share of those around the row.
    const CELL_BYTES: usize = 128;
    /// `_x0001_` stands for one byte.
    const ESCAPE_BYTES: usize = 6;
    let escaped = text
        .iter()
        .filter(|byte| **byte < b' ' || b"&<>_\xef".contains(byte))
        .count();
    (text.len() + escaped * ESCAPE_BYTES + cells * CELL_BYTES) as u64
}

fn refused(error: XlsxError) -> Error {
    match error {
        XlsxError::RowColumnLimitError => {
            Code::TooLarge.because("A sheet holds 1,048,576 rows, and the result has more. Ask for CSV, or use limit.")
        }
        XlsxError::MaxStringLengthExceeded => {
            Code::BadValue.because("A cell holds 32,767 characters, and a value has more. Ask for CSV.")
        }
        XlsxError::IoError(error) => error.into(),
        other => Error::unexpected(other),
    }
}

pub fn writer<'a>(
    out: Out<'a>,
    columns: &'a [Column],
    spec: &OutputSpec,
    resources: &WriterResources,
) -> Result<Box<dyn FileWriter + 'a>> {
    let mut book = Workbook::new();
    // The library would store the present time, and no two runs would give the same bytes.
    let created = ExcelDateTime::from_ymd(2000, 1, 1).map_err(refused)?;
    book.set_properties(&DocProperties::new().set_creation_datetime(&created));
    book.set_tempdir(&resources.temp_folder).map_err(refused)?;
    let sheet = book.add_worksheet_with_constant_memory().map_err(refused)?;
    let header = spec.header != Some(false);
    // A column is as wide as its name, or as a date or a timestamp needs in order not to show as ####.
    for (n, column) in (0..).zip(columns) {
        let least = if matches!(column.ty.kind(), Kind::Timestamp | Kind::Timestamptz) {
            20
        } else {
            12
        };
        sheet
            .set_column_width(n, (column.name.chars().count() as u32 + 2).clamp(least, 40))
            .map_err(refused)?;
        if header {
            sheet
                .write_string_with_format(0, n, &column.name, &Format::new().set_bold())
                .map_err(refused)?;
        }
    }
    sheet.set_freeze_panes(header.into(), 0).map_err(refused)?;
    let pattern = |column: &Column| match column.ty.kind() {
        Kind::Date => "yyyy-mm-dd",
        Kind::Time => "hh:mm:ss",
        Kind::Timestamp => "yyyy-mm-dd hh:mm:ss",
        // The general format shows a long id as 1.23E+12.
        Kind::Integer => "0",
        _ => "General",
    };
    let formats = columns
        .iter()
        .map(|column| Format::new().set_num_format(pattern(column)))
        .collect();
    Ok(Box::new(Sheet {
        out,
        book,
        columns,
        formats,
        decimal_formats: (0..=SHOWN_DECIMALS)
            .map(|scale| Format::new().set_num_format(format!("{:.scale$}", 0.0)))
            .collect(),
        row: header.into(),
        xml_bytes: columns
            .iter()
            .map(|column| most_xml_bytes(column.name.as_bytes(), 1))
            .sum(),
    }))
}

/// The number that a sheet would store for this value, if it holds all of it.
fn serial(text: &str, kind: Kind) -> Option<f64> {
    match kind {
        Kind::Integer | Kind::Decimal | Kind::Float => {
            let number = Number::read(text.as_bytes())?;
            let digits = number.significant().0.count();
            // A sheet would show 10000000000000000 as 1E+16, which is right only for a float.
            let is_short = digits <= SHEET_DIGITS && (number.whole.len() <= SHEET_DIGITS || kind == Kind::Float);
            text.parse()
                .ok()
                .filter(|value: &f64| is_short && (value.is_normal() || digits == 0))
        }
        Kind::Date | Kind::Time | Kind::Timestamp => {
            let moment = Moment::read(text.as_bytes())?;
            let day = moment.days.map(|days| days + EPOCH_DAY);
            let nanos = moment.nanos.unwrap_or(0);
            // A sheet's times end at the millisecond.
            let is_exact = day.is_none_or(|day| day >= FIRST_DAY) && nanos % 1_000_000 == 0;
            is_exact.then(|| f64::from(day.unwrap_or(0)) + nanos as f64 / plain::DAY_NANOS as f64)
        }
        _ => None,
    }
}

fn put(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    text: &str,
    kind: Kind,
    format: &Format,
) -> Result<(), XlsxError> {
    match (serial(text, kind), plain::boolean(text.as_bytes())) {
        (Some(number), _) => sheet.write_number_with_format(row, column, number, format),
        (_, Some(value)) if kind == Kind::Boolean => sheet.write_boolean(row, column, value),
        _ => sheet.write_string(row, column, text),
    }
    .map(drop)
}

impl FileWriter for Sheet<'_> {
    fn write(&mut self, rows: EncodedRows) -> Result<()> {
        if self.row as usize + rows.rows() > SHEET_ROWS {
            return Err(refused(XlsxError::RowColumnLimitError));
        }
        let grid = Grid::new(rows.text(), rows.rows())?;
        self.xml_bytes += most_xml_bytes(rows.text(), grid.rows() * grid.width());
        let sheet = self.book.worksheet_from_index(0).map_err(refused)?;
        for row in 0..grid.rows() {
            for (n, (column, format)) in self.columns.iter().zip(&self.formats).enumerate() {
                let Some(text) = lines::text(grid.cell(row, n)) else {
                    continue;
                };
                // A decimal shows the digits that it has: 1.50, and not 1.5.
                let format = match column.ty.kind() {
                    Kind::Decimal => Number::read(&text)
                        .and_then(|number| self.decimal_formats.get(number.fraction.len()))
                        .unwrap_or(format),
                    _ => format,
                };
                put(
                    sheet,
                    (self.row, n as u16),
                    &String::from_utf8_lossy(&text),
                    column.ty.kind(),
                    format,
                )
                .map_err(|e| refused(e).within(format_args!("Row {} of {}", self.row + 1, quoted(&column.name))))?;
            }
            self.row += 1;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        // Some programs do not open the form of zip that allows a part of 4 GiB, so only such a sheet gets it.
        self.book.use_zip_large_file(self.xml_bytes >= u32::MAX.into());
        let mut out = BufWriter::with_capacity(1 << 16, self.out);
        self.book.save_to_writer(&mut out).map_err(refused)?;
        Ok(out.flush()?)
    }
}
