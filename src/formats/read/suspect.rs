//! The warning `suspect_reading`: a file is read as it stands, but looks as if it meant something else. Each
//! warning names the option that settles it, and is not given where that option is.
//!
//! | sign | example | option |
//! | --- | --- | --- |
//! | one column that splits evenly | `north 4 6.8` | `delimiter` |
//! | single quotes | `1,'north'` | `quote` |
//! | amounts | `+500,00`, `12,50-` | `type.COLUMN` |
//! | backslashes | `first\nsecond` | `escape` |
//! | wrapped rows | `{"data": [{…}]}` | `records` |
//!
//! `NULL` among text is noticed with the column's type, in `infer`.

use arrow::datatypes::DataType;

use super::head::{SampleCell, SampleRow};
use crate::formats::infer::Family;
use crate::formats::value::local::{self, Leniency};
use crate::formats::value::plain::Number;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Column, Warning, WarningCode};

/// Delimiters that are too common in text to be detected.
const RARE_DELIMITERS: [char; 8] = [' ', '^', '~', ':', '¦', '\u{2}', '\u{1e}', '\u{1f}'];

fn suspect(message: String) -> Warning {
    WarningCode::SuspectReading.because(message)
}

/// `table` has the first rows of delimited text, and `data` those of them below the header.
pub fn in_sample(table: &[SampleRow], data: &[SampleRow], names: &[String], options: &ReadOptions) -> Vec<Warning> {
    let mut warnings = amounts(data, names, options);
    if names.len() == 1 && options.delimiter.is_none() {
        warnings.extend(other_delimiter(table));
    }
    if options.quote.is_none() {
        warnings.extend(single_quotes(data, names.len()));
    }
    warnings
}

/// The cells of a column that are not null, each with its line.
fn values(rows: &[SampleRow], column: usize) -> impl Iterator<Item = (u64, &str)> + Clone {
    rows.iter()
        .filter_map(move |row| Some((row.line, row.cells.get(column)?.value()?)))
}

fn other_delimiter(table: &[SampleRow]) -> Option<Warning> {
    let splits_evenly = |delimiter: &char| {
        let split = |(_, text): (u64, &str)| {
            let parts = text
                .split(*delimiter)
                .filter(|part| *delimiter != ' ' || !part.is_empty());
            Vec::from_iter(parts.map(Family::of))
        };
        // A time has colons and a space too.
        let rows = Vec::from_iter(
            values(table, 0)
                .filter(|(_, text)| Family::of(text) == Family::Text)
                .map(split),
        );
        let width = rows.first().map_or(0, Vec::len);
        // `Ada Lovelace` under `full name` is one value.
        let is_more_than_a_name = width > 2 || rows.iter().flatten().any(|family| *family != Family::Text);
        let is_even = rows.len() == table.len() && rows.iter().all(|row| row.len() == width);
        table.len() > 1 && width > 1 && is_even && is_more_than_a_name
    };
    let option = match RARE_DELIMITERS.into_iter().find(splits_evenly)? {
        ' ' => "spaces".into(),
        control if control.is_control() => format!("%{:02X}", u32::from(control)),
        other => other.to_string(),
    };
    let message =
        format!("The file is read as one column, but its rows split evenly. To split them, pass delimiter={option}.");
    Some(suspect(message).on_line(table[0].line))
}

fn single_quotes(data: &[SampleRow], columns: usize) -> Option<Warning> {
    let is_quoted = |text: &str| text.len() > 1 && text.starts_with('\'') && text.ends_with('\'');
    let first_if_usual = |column| {
        let mut in_quotes = values(data, column).filter(|(_, text)| is_quoted(text));
        let first = in_quotes.next()?;
        (2 * (1 + in_quotes.count()) >= values(data, column).count()).then_some(first)
    };
    let (line, _) = (0..columns).find_map(first_if_usual)?;
    Some(
        suspect("Cells stand in single quotes, which are read as part of them. To drop them, pass quote='.".into())
            .on_line(line),
    )
}

/// Columns of numbers with a fraction, some of which have a plus, a trailing sign, brackets or a currency mark.
pub fn amounts(data: &[SampleRow], names: &[String], options: &ReadOptions) -> Vec<Warning> {
    let has_fraction = |text: &str, mark| {
        let mut plain = Vec::new();
        local::number(text, mark, Leniency::Money, &mut plain)?;
        // `+49.30123456` is a telephone number.
        Some((1..=2).contains(&Number::read(&plain)?.fraction.len()))
    };
    // A spreadsheet's cell can be text although it says `1,250.50`. One that says `1.10` may be a code.
    let is_unread =
        |cell: &SampleCell| cell.is_text() && cell.value().is_some_and(|text| Number::read(text.as_bytes()).is_none());
    let mut warnings = Vec::new();
    for (column, name) in names.iter().enumerate().filter(|_| !options.all_text) {
        let cells = values(data, column);
        let are_amounts = |mark| {
            let fractions: Option<Vec<_>> = cells.clone().map(|(_, text)| has_fraction(text, mark)).collect();
            fractions.is_some_and(|fractions| fractions.contains(&true))
        };
        let Some(first) = data.iter().find(|row| row.cells.get(column).is_some_and(is_unread)) else {
            continue;
        };
        if are_amounts('.') || are_amounts(',') {
            let message = format!(
                "{} is text, but looks like amounts. To read them, pass type.{name}=decimal.",
                quoted(name)
            );
            warnings.push(suspect(message).in_column(name).on_line(first.line));
        }
    }
    warnings
}

pub fn backslashes(line: u64) -> Warning {
    let message = "Backslashes look like escapes, and are read as they stand. If they are escapes, pass escape=\\. \
                   If not, pass escape=none.";
    suspect(message.into()).on_line(line)
}

/// The pointer to a list of objects in a value of this type.
fn pointer_to_rows(name: &str, data: &DataType) -> Option<String> {
    let step = name.replace('~', "~0").replace('/', "~1");
    match data {
        DataType::List(item) if matches!(item.data_type(), DataType::Struct(_)) => Some(format!("/{step}")),
        DataType::Struct(fields) => {
            let rest = fields
                .iter()
                .find_map(|field| pointer_to_rows(field.name(), field.data_type()))?;
            Some(format!("/{step}{rest}"))
        }
        _ => None,
    }
}

/// For JSON that has one row.
pub fn wrapped_rows(columns: &[Column]) -> Option<Warning> {
    let pointer = columns
        .iter()
        .find_map(|column| pointer_to_rows(&column.name, &column.ty.data))?;
    Some(suspect(format!(
        "The file is read as one row, which holds a list of objects. If those are the rows, pass records={pointer}."
    )))
}
