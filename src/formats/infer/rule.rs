//! What the read options say about one column, and the readings that they leave open.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::format::{Item, StrftimeItems};

use super::stats::{CellStats, Family};
use crate::formats::value::local::{self, Ambiguity, DateOrder, Leniency};
use crate::model::conventions::Convention;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Kind, Result, names};

/// The kind of file that a column is in. Where the decimal mark is a comma, files are saved with semicolons.
#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Commas,
    Semicolons,
    OtherDelimiter,
    /// JSON or a spreadsheet, which say of each cell whether it is text.
    Tagged,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// By the user's `date_format`.
    Pattern,
    Plain,
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
    DayFirst,
    MonthFirst,
}

impl Reading {
    pub const COUNT: usize = 6;

    fn of(convention: Convention) -> Option<Self> {
        match convention {
            Convention::DecimalPoint => Some(Self::Point),
            Convention::DecimalComma => Some(Self::Comma),
            Convention::DayFirst => Some(Self::DayFirst),
            Convention::MonthFirst => Some(Self::MonthFirst),
            Convention::Pattern(_) | Convention::Mixed => None,
        }
    }
}

#[derive(Clone)]
pub struct ColumnRule {
    name: String,
    pub(super) file_kind: FileKind,
    pub(super) declared: Option<Kind>,
    is_unused: bool,
    is_text: bool,
    is_strict: bool,
    /// The column is appended to one that is not text.
    pub(super) extends_typed_column: bool,
    pub(super) decimal_mark: Option<char>,
    /// For an append: the decimal mark of the dataset's earlier files, and their order of day and month.
    pub(super) earlier_numbers: Option<Reading>,
    pub(super) earlier_dates: Option<Reading>,
    /// The user has said that it is text.
    pub(super) is_named_text: bool,
    pub(super) date_format: Option<String>,
    pub(super) readings: Vec<Reading>,
    nulls: Vec<String>,
    pattern: Vec<Item<'static>>,
    /// Set once some block has shown that the column is text, to spare the others the work.
    is_known_text: Arc<AtomicBool>,
}

/// The setting for the column `name`. A setting for another of `all` is never taken for a misspelling of it.
fn setting<'a, T>(settings: &'a BTreeMap<String, T>, name: &str, all: &[String]) -> Option<&'a T> {
    let is_misspelling = |key: &String| key.to_lowercase() == name.to_lowercase() && !all.contains(key);
    settings.get(name).or_else(|| {
        settings
            .iter()
            .find(|(key, _)| is_misspelling(key))
            .map(|(_, value)| value)
    })
}

/// Checks that the columns which options name exist.
pub fn check_names(options: &ReadOptions, all: &[String]) -> Result<()> {
    for name in options
        .types
        .keys()
        .chain(options.decimal.named.keys())
        .chain(options.date_format.named.keys())
    {
        names::require(name, all.iter().map(String::as_str), "the file")?;
    }
    Ok(())
}

impl ColumnRule {
    pub fn new(name: &str, all: &[String], options: &ReadOptions, file_kind: FileKind) -> Self {
        let declared = setting(&options.types, name, all).copied();
        let inherited = setting(&options.inherited, name, all).copied();
        let own_mark = setting(&options.decimal.named, name, all).copied();
        let own_pattern = setting(&options.date_format.named, name, all);
        let decimal_mark = own_mark.or(options.decimal.all);
        let given_pattern = own_pattern.or(options.date_format.all.as_ref());
        let pattern = given_pattern.or(options.conventions.pattern(name));
        let earlier = |rivals| options.conventions.settle(name, rivals).and_then(Reading::of);

        let is_named = declared.is_some() || own_mark.is_some() || own_pattern.is_some();
        let is_unused = !is_named && !options.may_use(name);
        let is_text_by_default = options.all_text || inherited == Some(Kind::Text) || is_unused;
        let is_text = declared == Some(Kind::Text) || !is_named && is_text_by_default;
        let may_be_numbers = declared.map_or(own_pattern.is_none(), Kind::is_number);
        let may_be_dates = declared.map_or(own_mark.is_none(), |kind| !kind.is_number());
        // What JSON or a spreadsheet calls text stays text, unless an option says otherwise.
        let is_tagged = file_kind == FileKind::Tagged;
        let may_guess = !is_tagged || is_named;
        let may_guess_date_order = may_be_dates && may_guess && (given_pattern.is_none() || !is_named);
        let offers = [
            (Reading::Pattern, may_be_dates && pattern.is_some()),
            (Reading::Plain, true),
            (
                Reading::Point,
                may_be_numbers && decimal_mark.map_or(may_guess, |mark| mark == '.'),
            ),
            (
                Reading::Comma,
                may_be_numbers && decimal_mark.map_or(!is_tagged, |mark| mark == ','),
            ),
            (Reading::DayFirst, may_guess_date_order),
            (Reading::MonthFirst, may_guess_date_order),
        ];
        Self {
            name: name.into(),
            file_kind,
            declared,
            is_unused,
            is_text,
            is_strict: is_named && !is_text,
            extends_typed_column: inherited.is_some_and(|kind| kind != Kind::Text),
            decimal_mark,
            earlier_numbers: earlier([Convention::DecimalPoint, Convention::DecimalComma]),
            earlier_dates: earlier([Convention::DayFirst, Convention::MonthFirst]),
            is_named_text: declared == Some(Kind::Text) || options.all_text,
            date_format: pattern.cloned(),
            readings: offers
                .into_iter()
                .filter(|(_, is_offered)| *is_offered)
                .map(|(reading, _)| reading)
                .collect(),
            nulls: options.nulls.clone(),
            pattern: pattern
                .and_then(|pattern| StrftimeItems::new(pattern).parse_to_owned().ok())
                .unwrap_or_default(),
            is_known_text: Arc::new(AtomicBool::new(is_text)),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_declared(&self) -> bool {
        self.declared.is_some()
    }

    /// Whether no job can use the column, so that its cells may be left out.
    pub fn is_unused(&self) -> bool {
        self.is_unused
    }

    /// Whether the column is text whatever its cells are.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// Whether an option names this column, so that a cell which does not fit is an error.
    pub fn is_strict(&self) -> bool {
        self.is_strict
    }

    pub fn has_decimal_comma(&self) -> bool {
        self.decimal_mark == Some(',')
    }

    pub fn is_known_text(&self) -> bool {
        self.is_known_text.load(Relaxed)
    }

    pub(super) fn settle_as_text(&self) {
        self.is_known_text.store(true, Relaxed);
    }

    pub(super) fn has_named_nulls(&self) -> bool {
        !self.nulls.is_empty()
    }

    /// Whether the option `null` names this cell.
    pub(super) fn is_named_null(&self, cell: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == cell)
    }

    /// Whether a cell is null among numbers, dates or booleans. Among text it is text: `NA` is Namibia.
    pub fn is_null_marker(cell: &[u8]) -> bool {
        matches!(
            cell,
            b"NA" | b"N/A" | b"n/a" | b"null" | b"NULL" | b"\\N" | b"#N/A" | b""
        )
    }

    fn has_pattern(&self) -> bool {
        self.readings.contains(&Reading::Pattern)
    }

    /// Whether such cells can stand in the column.
    pub(super) fn admits(&self, cells: &CellStats) -> bool {
        match self.declared {
            Some(kind) => cells.type_of_kind(kind).is_some(),
            None if !self.is_strict => cells.family() != Family::Text,
            None if self.has_pattern() => matches!(cells.family(), Family::Day | Family::Instant | Family::Time),
            None => cells.family() == Family::Number,
        }
    }

    /// Writes the plain form of a cell under one reading into `plain`, if it has one that the column admits.
    pub(super) fn read(&self, reading: Reading, cell: &[u8], plain: &mut Vec<u8>) -> Option<(CellStats, Ambiguity)> {
        let text = std::str::from_utf8(cell).ok()?;
        plain.clear();
        if self.declared == Some(Kind::Binary) {
            BASE64_STANDARD.decode(cell).ok()?;
            plain.extend_from_slice(cell);
            return Some(Default::default());
        }
        let as_typed = CellStats::of(cell);
        // Where the decimal mark is a comma, `1.5` is no number.
        let has_wrong_mark = as_typed.has_decimals() && (reading == Reading::Comma || self.has_decimal_comma());
        let is_plain = self.admits(&as_typed) && !has_wrong_mark;
        // The user's pattern comes before the plain form: `20240131` is a date under `%Y%m%d`.
        if reading == Reading::Pattern || !is_plain {
            if let Some(ambiguity) = self.convert(reading, text, plain) {
                let converted = CellStats::of(plain);
                if self.admits(&converted) {
                    return Some((converted, ambiguity));
                }
            }
            // An ISO date may stand among those of a pattern.
            if !is_plain || !matches!(as_typed.family(), Family::Day | Family::Instant) {
                return None;
            }
            plain.clear();
        }
        plain.extend_from_slice(cell);
        Some((as_typed, Ambiguity::default()))
    }

    fn convert(&self, reading: Reading, text: &str, plain: &mut Vec<u8>) -> Option<Ambiguity> {
        match (reading, self.declared) {
            (Reading::Pattern, _) => local::patterned(text, &self.pattern, plain)?,
            (Reading::Plain, Some(Kind::Boolean)) => local::boolean(text, plain)?,
            (Reading::Plain, Some(Kind::Time)) => local::time(text, plain)?,
            (Reading::Plain, _) => return None,
            (Reading::Point, _) => self.convert_number(text, '.', plain)?,
            (Reading::Comma, _) => self.convert_number(text, ',', plain)?,
            (Reading::DayFirst, _) => return local::date(text, DateOrder::DayFirst, plain),
            (Reading::MonthFirst, _) => return local::date(text, DateOrder::MonthFirst, plain),
        }
        Some(Ambiguity::default())
    }

    fn convert_number(&self, text: &str, mark: char, plain: &mut Vec<u8>) -> Option<()> {
        let leniency = match self.declared {
            Some(Kind::Decimal) => Leniency::Money,
            Some(_) => Leniency::Zeros,
            None => Leniency::None,
        };
        local::number(text, mark, leniency, plain)?;
        // `12.0` is a whole number, but `12.000` may be twelve thousand.
        let zeros = plain.iter().rev().take_while(|byte| **byte == b'0').count();
        if self.declared == Some(Kind::Integer)
            && zeros != local::GROUP_DIGITS
            && let Some(whole) = plain[..plain.len() - zeros].strip_suffix(b".")
        {
            plain.truncate(whole.len());
        }
        Some(())
    }

    /// Whether a cell can stand in the column under some reading.
    pub fn fits(&self, cell: &[u8]) -> bool {
        let is_readable = |reading: &Reading| self.read(*reading, cell, &mut Vec::new()).is_some();
        !self.is_strict
            || Self::is_null_marker(cell)
            || self.is_named_null(cell)
            || self.readings.iter().any(is_readable)
    }

    /// Why a cell cannot stand in the column, and the way out.
    pub fn misfit(&self, cell: &[u8]) -> Error {
        let wanted = match self.declared {
            Some(kind) => format!("the type {}", names::word(kind)),
            None if self.has_pattern() => "its date_format".into(),
            None => "a number with its decimal mark".into(),
        };
        Code::BadValue.because(format!(
            "{} in the column {} does not fit {wanted}. Correct the cell, name it with null, change the column's \
             type, decimal or date_format, or pass on_bad_row=skip.",
            quoted(cell),
            quoted(&self.name)
        ))
    }
}
