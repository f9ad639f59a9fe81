//! The values of text that is kept as typed, read by its column's notation.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder, Int64Array, StringArray};
use arrow::datatypes::DataType;

use super::plain::{Moment, Number, spells_a_float};
use super::{amount, local, nulls, parse};
use crate::model::error::quoted;
use crate::model::limits::DECIMAL_DIGITS;
use crate::model::reading::{Notation, Reading};
use crate::model::{Code, Error, Result};

/// A number with more zeros than this keeps its exponent.
const MOST_ZEROS: i64 = 40;

/// Writes the plain form of a cell. Nothing where it has none. A cell that is plain already may stand in any notation.
pub fn plain_form(notation: Notation, text: &str, out: &mut Vec<u8>) -> Option<()> {
    let is_plain = |text: &[u8]| match notation {
        Notation::Date(_) => Moment::read(text).is_some(),
        Notation::Number(_) => Number::read(text).is_some(),
        _ => true,
    };
    out.clear();
    let converted = match notation {
        Notation::Number(mark) => amount::number(text, mark, false, out).map(drop),
        Notation::Date(order) => local::date(text, order, out).map(drop),
        Notation::Plain if Moment::read(text.as_bytes()).is_none() => {
            local::time(text, out).filter(|()| Moment::read(out).is_some())
        }
        _ => None,
    };
    if converted.is_none() || !is_plain(out) {
        out.clear();
        out.extend_from_slice(text.as_bytes());
    }
    is_plain(out).then_some(())
}

/// Writes the one spelling that a number has, whatever zeros it was typed with.
pub fn push_shortest(number: &Number, out: &mut Vec<u8>) {
    let (digits, power) = number.significant();
    let digits = String::from_iter(digits.map(char::from));
    let sign = if number.negative && !digits.is_empty() { "-" } else { "" };
    let places = power.unsigned_abs() as usize;
    _ = match power {
        _ if digits.is_empty() => write!(out, "0"),
        _ if power.abs() > MOST_ZEROS => write!(out, "{sign}{digits}e{power:+}"),
        0.. => write!(out, "{sign}{digits}{:0<places$}", ""),
        _ => {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
            write!(out, "{sign}{whole:0>1}.{fraction:0>places$}")
        }
    };
}

/// Each cell's plain form. One that has none stays as it is. With `is_shortest`, equal numbers get equal text.
pub fn plain_texts(texts: &ArrayRef, notation: Notation, is_shortest: bool) -> Result<ArrayRef> {
    let mut plain_texts = BinaryBuilder::new();
    let (mut plain, mut shortest) = (Vec::new(), Vec::new());
    for text in texts.as_string::<i32>() {
        let Some(text) = text.filter(|text| is_shortest || !nulls::is_marker(text.as_bytes())) else {
            plain_texts.append_null();
            continue;
        };
        plain_form(notation, text, &mut plain);
        match Number::read(&plain).filter(|number| is_shortest && !number.bare_exponent) {
            Some(number) => {
                shortest.clear();
                push_shortest(&number, &mut shortest);
                plain_texts.append_value(&shortest);
            }
            None => plain_texts.append_value(&plain),
        }
    }
    Ok(Arc::new(StringArray::try_from_binary(plain_texts.finish())?))
}

/// The values of cells, in the type that the reading has. They are text, or for [`Notation::Utf8`], bytes.
pub fn values(cells: &ArrayRef, Reading { notation, ty, .. }: &Reading) -> Result<ArrayRef> {
    match notation {
        Notation::Utf8 => parse::cast(&parse::cast(cells, &DataType::Binary)?, &DataType::Utf8).map_err(|_| {
            Code::BadValue.because("A binary value that meets text is no UTF-8. Convert the text: CAST(x AS bytea).")
        }),
        Notation::Caseless => {
            let texts = cells.as_string::<i32>().iter();
            Ok(Arc::new(StringArray::from_iter(
                texts.map(|text| text.map(str::to_lowercase)),
            )))
        }
        Notation::Hours if ty.data != DataType::Utf8 => {
            let micros = |text: &str| {
                let misfit = || Code::BadValue.because(format!("{} is no count of hours and minutes.", quoted(text)));
                local::hours(text).ok_or_else(misfit)
            };
            let texts = cells.as_string::<i32>().iter();
            let present = texts.map(|text| text.filter(|text| !nulls::is_marker(text.as_bytes())));
            let micros = present.map(|text| text.map(micros).transpose());
            parse::cast(
                &(Arc::new(micros.collect::<Result<Int64Array>>()?) as ArrayRef),
                &ty.data,
            )
        }
        _ => {
            let texts = plain_texts(cells, *notation, ty.data == DataType::Utf8)?;
            if ty.data == DataType::Float64 {
                refuse_rounding(&texts)?;
            }
            parse::stored_text(&texts, &ty.data).map_err(|error| overflow(&texts, &ty.data).unwrap_or(error))
        }
    }
}

/// The refusal of the first text that the widest decimal does not hold.
fn overflow(texts: &ArrayRef, data: &DataType) -> Option<Error> {
    let DataType::Decimal128(DECIMAL_DIGITS, _) = data else {
        return None;
    };
    let mut present = texts.as_string::<i32>().iter().flatten();
    let text = present.find(|text| parse::parse(std::iter::once(Some(*text)), data).is_err())?;
    Some(Code::BadValue.because(format!(
        "No decimal of {DECIMAL_DIGITS} digits holds {} and the other numbers of its column. To take them as text, \
         write CAST(… AS text), and to round them, CAST(… AS float).",
        quoted(text)
    )))
}

fn refuse_rounding(texts: &ArrayRef) -> Result<()> {
    let mut present = texts.as_string::<i32>().iter().flatten();
    match present.find(|text| !spells_a_float(text.as_bytes())) {
        Some(text) => Err(Code::BadValue.because(format!(
            "{} stands among floats, and a float would change its digits. To keep them, write \
             CAST(CAST(… AS text) AS numeric), and to round them, CAST(… AS float).",
            quoted(text)
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_one_shortest_spelling() {
        let cases = [
            ("4.00", "4"),
            ("-0.0", "0"),
            ("1200", "1200"),
            ("-0.050", "-0.05"),
            ("12.50", "12.5"),
            ("1.5e+3", "1500"),
            ("1.0e+300", "1e+300"),
        ];
        for (text, expected) in cases {
            let mut shortest = Vec::new();
            push_shortest(&Number::read(text.as_bytes()).unwrap(), &mut shortest);
            assert_eq!(shortest, expected.as_bytes(), "{text}");
        }
    }
}
