//! What the read options say about one column, and the readings that they leave open.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::format::{Item, StrftimeItems};

use super::shape::{Family, Shape};
use crate::formats::value::local::{self, Doubts, Leeway};
use crate::model::read_options::ReadOptions;
use crate::model::{Kind, Result, names};

/// The kind of file that a column is in.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Commas,
    Semicolons,
    OtherDelimiter,
    /// JSON or a spreadsheet, which say of each cell whether it is text.
    Marked,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Pattern,
    Plain,
    Point,
    Comma,
    DayFirst,
    MonthFirst,
}

pub struct Rule {
    pub name: String,
    pub origin: Origin,
    pub declared: Option<Kind>,
    /// The column is text whatever its cells are.
    pub text: bool,
    /// An option names this column, so a cell that does not fit is an error.
    pub strict: bool,
    /// The column is appended to one that is not text.
    pub typed_before: bool,
    pub mark: Option<char>,
    pub readings: Vec<Reading>,
    pub nulls: Vec<String>,
    pattern: Vec<Item<'static>>,
    /// Set once some block has shown that the column is plainly text, to spare the others the work.
    pub settled: AtomicBool,
}

/// The setting for the column `name`. A setting for another of `all` is never taken for a misspelling of it.
fn setting<'a, T>(settings: &'a BTreeMap<String, T>, name: &str, all: &[String]) -> Option<&'a T> {
    let close = |key: &String| key.to_lowercase() == name.to_lowercase() && !all.contains(key);
    settings.get(name).or_else(|| settings.iter().find(|(key, _)| close(key)).map(|(_, value)| value))
}

/// Checks that the columns which options name exist.
pub fn check_names(options: &ReadOptions, all: &[String]) -> Result<()> {
    let mut named = options.types.keys().chain(options.decimal.named.keys()).chain(options.date_format.named.keys());
    named.try_for_each(|name| names::require(name, all.iter().map(String::as_str), "the file").map(drop))
}

impl Rule {
    pub fn new(name: &str, all: &[String], options: &ReadOptions, origin: Origin) -> Self {
        use Reading::*;
        let declared = setting(&options.types, name, all).copied();
        let (own_mark, own_pattern) =
            (setting(&options.decimal.named, name, all), setting(&options.date_format.named, name, all));
        let (mark, pattern) =
            (own_mark.copied().or(options.decimal.all), own_pattern.or(options.date_format.all.as_ref()));
        let strict = declared.is_some() || own_mark.is_some() || own_pattern.is_some();
        let before = setting(&options.inherited, name, all).copied();
        let text = declared == Some(Kind::Text) || !strict && (options.all_text || before == Some(Kind::Text));
        let numbers = declared.map_or(own_pattern.is_none(), Kind::is_number);
        let dates = declared.map_or(own_mark.is_none(), |kind| !kind.is_number());
        let guesses = origin != Origin::Marked || strict;
        let offered = [
            (Pattern, dates && pattern.is_some()),
            (Plain, true),
            (Point, numbers && mark.map_or(guesses, |mark| mark == '.')),
            (Comma, numbers && mark.map_or(origin != Origin::Marked, |mark| mark == ',')),
            (DayFirst, dates && guesses && (pattern.is_none() || !strict)),
            (MonthFirst, dates && guesses && (pattern.is_none() || !strict)),
        ];
        Self {
            name: name.into(),
            origin,
            declared,
            text,
            strict: strict && !text,
            typed_before: before.is_some_and(|kind| kind != Kind::Text),
            mark,
            readings: offered.into_iter().filter(|(_, offered)| *offered).map(|(reading, _)| reading).collect(),
            nulls: options.nulls.clone(),
            pattern: pattern.and_then(|pattern| StrftimeItems::new(pattern).parse_to_owned().ok()).unwrap_or_default(),
            settled: AtomicBool::new(text),
        }
    }

    pub fn is_null(&self, cell: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == cell)
    }

    /// Whether a cell is null among numbers, dates or booleans, and text among text.
    pub fn is_marker(cell: &[u8]) -> bool {
        matches!(cell, b"NA" | b"N/A" | b"n/a" | b"null" | b"NULL" | b"\\N" | b"#N/A" | b"")
    }

    /// Whether cells of this shape can stand in the column.
    pub fn admits(&self, shape: &Shape) -> bool {
        match self.declared {
            Some(kind) => shape.typed(kind).is_some(),
            None if !self.strict => shape.family() != Family::Text,
            None if self.readings[0] == Reading::Pattern => {
                matches!(shape.family(), Family::Day | Family::Instant | Family::Time)
            }
            None => shape.family() == Family::Number,
        }
    }

    /// Writes the plain form of a cell under one reading into `out`, if it has one that the column admits.
    pub fn read(&self, reading: Reading, cell: &[u8], out: &mut Vec<u8>) -> Option<(Shape, Doubts)> {
        let text = std::str::from_utf8(cell).ok()?;
        out.clear();
        if self.declared == Some(Kind::Binary) {
            out.extend_from_slice(cell);
            return BASE64_STANDARD.decode(cell).ok().map(|_| Default::default());
        }
        let own = Shape::of(cell);
        // Where the decimal mark is a comma, `1.5` is no number.
        let plain = self.admits(&own) && !(own.scale > 0 && (reading == Reading::Comma || self.mark == Some(',')));
        if reading == Reading::Pattern || !plain {
            let doubts = self.convert(reading, text, out);
            let converted = doubts.map(|doubts| (Shape::of(out), doubts)).filter(|(shape, _)| self.admits(shape));
            if converted.is_some() || !plain || !matches!(own.family(), Family::Day | Family::Instant) {
                return converted;
            }
            out.clear();
        }
        out.extend_from_slice(cell);
        Some((own, Doubts::default()))
    }

    fn convert(&self, reading: Reading, text: &str, out: &mut Vec<u8>) -> Option<Doubts> {
        let leeway = match self.declared {
            Some(Kind::Decimal) => Leeway::Money,
            Some(_) => Leeway::Zeros,
            None => Leeway::None,
        };
        match (reading, self.declared) {
            (Reading::Pattern, _) => local::patterned(text, &self.pattern, out)?,
            (Reading::Plain, Some(Kind::Boolean)) => local::boolean(text, out)?,
            (Reading::Plain, Some(Kind::Time)) => local::time(text, out)?,
            (Reading::Plain, _) => return None,
            (Reading::Point | Reading::Comma, _) => {
                local::number(text, if reading == Reading::Point { '.' } else { ',' }, leeway, out)?;
                // `12.0` is a whole number, but `12.000` may be twelve thousand.
                let zeros = out.iter().rev().take_while(|b| **b == b'0').count();
                if self.declared == Some(Kind::Integer) && zeros != 3 && out[..out.len() - zeros].ends_with(b".") {
                    out.truncate(out.len() - zeros - 1);
                }
            }
            (Reading::DayFirst | Reading::MonthFirst, _) => {
                return local::date(text, reading == Reading::DayFirst, out);
            }
        }
        Some(Doubts::default())
    }

    /// Whether a cell can stand in the column under some reading.
    pub fn fits(&self, cell: &[u8]) -> bool {
        let readable = || self.readings.iter().any(|reading| self.read(*reading, cell, &mut Vec::new()).is_some());
        !self.strict || Self::is_marker(cell) || self.is_null(cell) || readable()
    }

    /// Why a cell cannot stand in the column, and the way out.
    pub fn misfit(&self, cell: &[u8]) -> String {
        use crate::model::error::quoted;
        let wanted = match self.declared {
            Some(kind) => format!("the type {}", names::word(kind)),
            None if self.readings[0] == Reading::Pattern => "its date_format".into(),
            None => "a number with its decimal mark".into(),
        };
        format!(
            "{} in the column {} does not fit {wanted}. Correct the cell, name it with null, change the column's \
             type, decimal or date_format, or pass on_bad_row=skip.",
            quoted(cell),
            quoted(&self.name)
        )
    }
}
