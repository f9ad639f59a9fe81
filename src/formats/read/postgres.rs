//! A table as PostgreSQL's `COPY` writes it in text format. Every value keeps its spelling, so that it can go back.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::datatypes::{DataType, IntervalUnit};

use super::delimited::unescape;
use super::errors::record_too_large;
use super::source::Meter;
use super::{Blocks, Contents, Limits, Sink};
use crate::formats::infer::CellStats;
use crate::formats::lines::{self, Grid};
use crate::formats::value::interval::Parts;
use crate::formats::value::json::push_string;
use crate::formats::value::spell::push_json;
use crate::formats::value::ticks::infinity_sign;
use crate::model::dataset::BlockFormat;
use crate::model::error::quoted;
use crate::model::reading::{Notation, Reading};
use crate::model::{Column, Error, Kind, Result, Type, Warning, WarningCode, limits, names};
use crate::runtime::parallel::{self, Emit};

#[derive(Clone, PartialEq)]
pub enum PostgresKind {
    /// Every value fits this type.
    Always(DataType),
    /// Most do, but not a year before 1, a number of more than 38 digits, or a number or interval that is not finite.
    Mostly(Kind),
    /// A list of this type, unless it has several dimensions or starts elsewhere than at 1.
    Array(DataType),
}

pub struct PostgresColumn {
    pub name: String,
    pub kind: PostgresKind,
    /// As SQL spells it. Nothing for a type that another database may lack.
    pub sql_type: Option<Arc<str>>,
}

/// What was seen of a column's cells.
#[derive(Clone, Default)]
struct Tally {
    nulls: u64,
    stats: CellStats,
    /// An array or an interval that its type does not hold.
    has_misfit: bool,
}

struct ConvertedBlock {
    bytes: Vec<u8>,
    rows: usize,
    tallies: Vec<Tally>,
}

fn push_cell(block: &mut Vec<u8>, cell: &[u8], kind: &PostgresKind, tally: &mut Tally) {
    match kind {
        _ if cell == lines::NULL_CELL => tally.nulls += 1,
        PostgresKind::Always(DataType::Boolean) => {
            block.extend_from_slice(if cell == b"t" { b"true" } else { b"false" })
        }
        PostgresKind::Always(DataType::Int64 | DataType::Float64) => block.extend_from_slice(cell),
        PostgresKind::Always(_) => lines::push_cell(block, &unescape(cell, b"", b"", false)),
        PostgresKind::Mostly(Kind::Date | Kind::Timestamp | Kind::Timestamptz) if infinity_sign(cell).is_some() => {
            block.extend_from_slice(cell);
        }
        PostgresKind::Mostly(Kind::Interval) => {
            tally.has_misfit |= Parts::read(cell).and_then(Parts::to_arrow).is_none();
            lines::push_cell(block, cell);
        }
        PostgresKind::Mostly(kind) => {
            tally.stats.merge(&CellStats::of(cell));
            // RFC 3339 has no offset without minutes.
            if *kind == Kind::Timestamptz && cell.ends_with(b"+00") {
                lines::push_cell(block, &[cell, b":00"].concat());
            } else {
                lines::push_cell(block, cell);
            }
        }
        PostgresKind::Array(_) => {
            tally.has_misfit |= cell.starts_with(b"{{") || !cell.starts_with(b"{") || !cell.ends_with(b"}");
            lines::push_cell(block, &unescape(cell, b"", b"", false));
        }
    }
}

fn convert(text: &[u8], columns: &[PostgresColumn]) -> Result<ConvertedBlock> {
    let mut converted = ConvertedBlock {
        bytes: Vec::with_capacity(text.len() + text.len() / 8),
        rows: 0,
        tallies: vec![Tally::default(); columns.len()],
    };
    let mut start = 0;
    let mut row_start = 0;
    let mut column = 0;
    for end in memchr::memchr2_iter(b'\t', b'\n', text) {
        push_cell(
            &mut converted.bytes,
            &text[start..end],
            &columns[column].kind,
            &mut converted.tallies[column],
        );
        start = end + 1;
        column += 1;
        if (text[end] == b'\n') != (column == columns.len()) {
            return Err(Error::internal("PostgreSQL sent a row of another width"));
        }
        if column < columns.len() {
            converted.bytes.push(b',');
            continue;
        }
        if end - row_start > limits::RECORD_BYTES {
            return Err(record_too_large());
        }
        converted.bytes.push(b'\n');
        converted.rows += 1;
        row_start = start;
        column = 0;
    }
    Ok(converted)
}

/// The items of an array of one dimension, such as `{1,NULL,"a \"b\""}`.
fn array_items(array: &[u8]) -> Vec<Option<Cow<'_, [u8]>>> {
    let mut items = Vec::new();
    let mut rest = array.get(1..).unwrap_or_default();
    while rest.len() > 1 {
        let end = if rest[0] == b'"' {
            let mut item = Vec::new();
            let mut position = 1;
            while position + 1 < rest.len() && rest[position] != b'"' {
                position += usize::from(rest[position] == b'\\');
                item.push(rest[position]);
                position += 1;
            }
            items.push(Some(item.into()));
            memchr::memchr(b',', &rest[position..]).map_or(rest.len(), |comma| position + comma)
        } else {
            let end = memchr::memchr(b',', rest).unwrap_or(rest.len() - 1);
            items.push((&rest[..end] != b"NULL").then(|| rest[..end].into()));
            end
        };
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    items
}

fn array_as_json(array: &[u8], item_type: &DataType) -> Vec<u8> {
    let mut json = vec![b'['];
    for item in array_items(array) {
        if json.len() > 1 {
            json.push(b',');
        }
        match (item.as_deref(), item_type) {
            (Some(text), DataType::Utf8) => push_string(&mut json, text),
            (Some(text), DataType::Boolean) => json.extend_from_slice(if text == b"t" { b"true" } else { b"false" }),
            (item, _) => push_json(&mut json, item, Kind::of(item_type)),
        }
    }
    json.push(b']');
    json
}

fn arrays_as_json(grid: &Grid, columns: &[Column]) -> Vec<u8> {
    let mut block = Vec::with_capacity(grid.bytes().len());
    for row in 0..grid.rows() {
        for (position, column) in columns.iter().enumerate() {
            let cell = grid.cell(row, position);
            match &column.ty.data {
                DataType::List(item) if let Some(array) = lines::text(cell) => {
                    lines::push_cell(&mut block, &array_as_json(&array, item.data_type()));
                }
                _ => block.extend_from_slice(cell),
            }
            block.push(b',');
        }
        lines::end_row(&mut block);
    }
    block
}

/// Nothing where only text holds all values.
fn data_type(kind: &PostgresKind, tally: &Tally) -> Option<DataType> {
    match kind {
        PostgresKind::Always(data) => Some(data.clone()),
        PostgresKind::Mostly(Kind::Interval) => {
            (!tally.has_misfit).then_some(DataType::Interval(IntervalUnit::MonthDayNano))
        }
        PostgresKind::Mostly(kind) => tally.stats.type_of_kind(*kind).map(|ty| ty.data),
        PostgresKind::Array(item) => (!tally.has_misfit).then(|| DataType::new_list(item.clone(), true)),
    }
}

fn read_as_text(name: &str) -> Warning {
    let message = format!(
        "{} is text, since no other type holds all its values: an infinite number or interval, NaN, a year before 1 \
         or after 9999, more than 38 digits, 292 years in hours, or an array of several dimensions.",
        quoted(name)
    );
    WarningCode::MixedType.because(message).in_column(name)
}

pub fn read(described: &[PostgresColumn], text: Blocks, limits: Limits, sink: &mut dyn Sink) -> Result<Contents> {
    let meter = Meter::new(limits.upload);
    let mut tallies = vec![Tally::default(); described.len()];
    let mut rows = 0;
    let work = |text: Vec<u8>, emit: Emit<ConvertedBlock>| {
        meter.charge(text.len() as u64)?;
        emit(convert(&text, described)?)
    };
    parallel::in_order(limits.threads, text, work, |block| {
        for (tally, later) in tallies.iter_mut().zip(&block.tallies) {
            tally.nulls += later.nulls;
            tally.stats.merge(&later.stats);
            tally.has_misfit |= later.has_misfit;
        }
        rows += block.rows as u64;
        sink.push(&block.bytes, block.rows)
    })?;

    let mut columns = Vec::new();
    let mut warnings = Vec::new();
    let names = names::unique(&Vec::from_iter(described.iter().map(|column| &column.name)));
    for ((name, column), tally) in names.into_iter().zip(described).zip(&tallies) {
        let data = data_type(&column.kind, tally);
        if data.is_none() {
            warnings.push(read_as_text(&name));
        }
        let has_numbers_as_text = data.is_none() && column.kind == PostgresKind::Mostly(Kind::Decimal);
        let reading = || Arc::new(Reading::nearest(Notation::Plain, tally.stats.nearest_decimal()));
        let ty = Type {
            reads_as: has_numbers_as_text.then(reading),
            declared: true,
            empty: tally.nulls == rows,
            uuid: column.sql_type.as_deref() == Some("uuid"),
            postgres: column.sql_type.clone(),
            ..Type::spelled(data.unwrap_or(DataType::Utf8))
        };
        columns.push(Column { name, ty });
    }
    if columns.iter().any(|column| column.ty.kind() == Kind::List) {
        sink.rewrite(&|_, block, rows| Ok(arrays_as_json(&Grid::new(block, rows)?, &columns)))?;
    }
    Ok(Contents {
        format: BlockFormat::Lines,
        unpacked: None,
        in_place: None,
        columns,
        nulls: tallies.iter().map(|tally| tally.nulls).collect(),
        used: Default::default(),
        conventions: Default::default(),
        folder_names: Default::default(),
        warnings,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_not_of_its_kind_stays_one_cell() {
        for kind in [Kind::Decimal, Kind::Date, Kind::Timestamptz, Kind::Interval] {
            let column = PostgresColumn {
                name: "a".into(),
                kind: PostgresKind::Mostly(kind),
                sql_type: None,
            };
            let converted = convert(b"1,\"5\n", &[column]).unwrap();
            assert_eq!(converted.bytes, b"\"1,\"\"5\"\n");
        }
    }

    #[test]
    fn the_items_of_an_array_end_between_characters() {
        let json = array_as_json(r#"{"a"é,b,NULL}"#.as_bytes(), &DataType::Utf8);
        assert_eq!(json, br#"["a","b",null]"#);
    }
}
