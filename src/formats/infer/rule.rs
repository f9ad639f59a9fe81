//! What the read options say about one column, and the readings that they leave open.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::format::{Item, StrftimeItems};

use super::stats::{CellStats, Family};
use super::tally::ReadCell;
use crate::formats::value::amount::{self, Marks};
use crate::formats::value::{local, nulls, units};
use crate::model::conventions::Convention;
use crate::model::doubt::Use;
use crate::model::error::quoted;
use crate::model::message::{message, option, option_name};
use crate::model::read_options::ReadOptions;
use crate::model::reading::{DateOrder, Notation};
use crate::model::{Code, Error, Kind, Result, Type, names};

/// The kind of file that a column is in. Where the decimal mark is a comma, files are saved with semicolons.
#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Commas,
    Semicolons,
    OtherDelimiter,
    /// JSON or a spreadsheet, which say of each cell whether it is text.
    Tagged,
}

/// A reading that a column may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Candidate {
    /// By the user's `date_format`.
    Pattern,
    Plain,
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
    DayFirst,
    MonthFirst,
    /// `37:30`
    Hours,
}

impl Candidate {
    pub const COUNT: usize = 7;

    /// A pattern has none, since the cells that it reads are always rewritten.
    pub fn notation(self) -> Notation {
        match self {
            Self::Pattern | Self::Plain => Notation::Plain,
            Self::Point => Notation::Number('.'),
            Self::Comma => Notation::Number(','),
            Self::DayFirst => Notation::Date(DateOrder::DayFirst),
            Self::MonthFirst => Notation::Date(DateOrder::MonthFirst),
            Self::Hours => Notation::Hours,
        }
    }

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
    /// Its cells stay as they were typed, since those that they join have.
    pub(super) keeps_spelling: bool,
    /// No cell changes at all, not even into null.
    pub(super) keeps_cells: bool,
    /// Its `date_format` is that of the dataset's earlier files.
    has_earlier_pattern: bool,
    pub(super) decimal_mark: Option<char>,
    /// For an append: the decimal mark of the dataset's earlier files, and their order of day and month.
    pub(super) earlier_numbers: Option<Candidate>,
    pub(super) earlier_dates: Option<Candidate>,
    /// The user has said that it is text.
    pub(super) is_named_text: bool,
    pub(super) date_format: Option<String>,
    pub(super) readings: Vec<Candidate>,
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
        let inherited = setting(&options.inherited, name, all);
        let has_values = |ty: &Type| ty.reads_as.is_some() || ty.doubts.iter().any(|doubt| doubt.bears_on(Use::Order));
        let inherited_text = inherited.filter(|ty| ty.kind() == Kind::Text);
        let own_mark = setting(&options.decimal.named, name, all).copied();
        let own_pattern = setting(&options.date_format.named, name, all);
        let decimal_mark = own_mark.or(options.decimal.all);
        let given_pattern = own_pattern.or(options.date_format.all.as_ref());
        let pattern = given_pattern.or(options.conventions.pattern(name));
        let earlier = |rivals| options.conventions.settle(name, rivals).and_then(Candidate::of);

        let is_named = declared.is_some() || own_mark.is_some() || own_pattern.is_some();
        let is_unused = !is_named && !options.may_use(name);
        let is_text_by_default = options.all_text || inherited_text.is_some_and(|ty| !has_values(ty)) || is_unused;
        let is_text = declared == Some(Kind::Text) || !is_named && is_text_by_default;
        let may_be_numbers = declared.map_or(own_pattern.is_none(), Kind::is_number);
        let may_be_dates = declared.map_or(own_mark.is_none(), |kind| !kind.is_number());
        let may_guess_date_order = may_be_dates && (given_pattern.is_none() || !is_named);
        let offers = [
            (Candidate::Pattern, may_be_dates && pattern.is_some()),
            (Candidate::Plain, true),
            (Candidate::Point, may_be_numbers && decimal_mark != Some(',')),
            (
                Candidate::Comma,
                may_be_numbers && decimal_mark.map_or(file_kind != FileKind::Tagged || !is_named, |mark| mark == ','),
            ),
            (Candidate::DayFirst, may_guess_date_order),
            (Candidate::MonthFirst, may_guess_date_order),
            (Candidate::Hours, !is_named),
        ];
        Self {
            name: name.into(),
            file_kind,
            declared,
            is_unused,
            is_text,
            is_strict: is_named && !is_text,
            extends_typed_column: inherited.is_some() && inherited_text.is_none(),
            keeps_spelling: !is_named
                && (options.keeps_cells || inherited_text.is_some_and(|ty| ty.rivalry().is_none())),
            keeps_cells: options.keeps_cells,
            has_earlier_pattern: given_pattern.is_none(),
            decimal_mark,
            earlier_numbers: earlier([Convention::DecimalPoint, Convention::DecimalComma]),
            earlier_dates: earlier([Convention::DayFirst, Convention::MonthFirst]),
            is_named_text: declared == Some(Kind::Text)
                || options.all_text
                || inherited_text.is_some_and(|ty| ty.declared),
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

    pub(super) fn earlier_pattern(&self) -> Option<Convention> {
        self.date_format
            .clone()
            .filter(|_| self.has_earlier_pattern)
            .map(Convention::Pattern)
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

    /// Whether a cell is null among numbers, dates or booleans.
    pub fn is_null_marker(cell: &[u8]) -> bool {
        nulls::is_marker(cell)
    }

    fn has_pattern(&self) -> bool {
        self.readings.contains(&Candidate::Pattern)
    }

    /// The order of a `date_format` that is only a day, a month and a year, with one mark twice between them.
    pub(super) fn pattern_order(&self) -> Option<DateOrder> {
        let [b'%', first, gap, b'%', second, second_gap, b'%', b'Y'] = *self.date_format.as_ref()?.as_bytes() else {
            return None;
        };
        match [first, second] {
            _ if gap != second_gap || !b"-./".contains(&gap) => None,
            [b'd', b'm'] => Some(DateOrder::DayFirst),
            [b'm', b'd'] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// The notation in which the [quick](crate::formats::value::quick) reader writes what a reading does.
    pub(super) fn quick_notation(&self, reading: Candidate) -> Option<Notation> {
        match reading {
            Candidate::Pattern => self.pattern_order().map(Notation::Date),
            // Such a column drops the zeros of `12,0`.
            _ if self.declared == Some(Kind::Integer) => None,
            _ => Some(reading.notation()),
        }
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
    pub(super) fn read<'a>(&self, reading: Candidate, cell: &'a [u8], plain: &mut Vec<u8>) -> Option<ReadCell<'a>> {
        let text = std::str::from_utf8(cell).ok()?;
        plain.clear();
        if self.declared == Some(Kind::Binary) {
            BASE64_STANDARD.decode(cell).ok()?;
            plain.extend_from_slice(cell);
            return Some(ReadCell::default());
        }
        if reading == Candidate::Hours {
            let stats = CellStats::only(Family::Hours);
            return local::hours(text).map(|_| ReadCell {
                stats,
                ..ReadCell::default()
            });
        }
        let as_typed = CellStats::of(cell);
        // Where the decimal mark is a comma, `1.5` is no number.
        let has_wrong_mark = as_typed.has_decimals() && (reading == Candidate::Comma || self.has_decimal_comma());
        let is_plain = self.admits(&as_typed) && !has_wrong_mark;
        // The user's pattern comes before the plain form: `20240131` is a date under `%Y%m%d`.
        if reading == Candidate::Pattern || !is_plain {
            if let Some(converted) = self.convert(reading, text, plain) {
                let stats = CellStats::of(plain);
                if self.admits(&stats) {
                    return Some(ReadCell { stats, ..converted });
                }
            }
            // An ISO date may stand among those of a pattern.
            if !is_plain || !matches!(as_typed.family(), Family::Day | Family::Instant) {
                return None;
            }
            plain.clear();
        }
        plain.extend_from_slice(cell);
        Some(ReadCell {
            stats: as_typed,
            ..ReadCell::default()
        })
    }

    fn convert<'a>(&self, reading: Candidate, text: &'a str, plain: &mut Vec<u8>) -> Option<ReadCell<'a>> {
        let mut converted = ReadCell::default();
        match (reading.notation(), self.declared) {
            _ if reading == Candidate::Pattern => local::patterned(text, &self.pattern, plain)?,
            (Notation::Plain, Some(Kind::Boolean)) => local::boolean(text, plain)?,
            (Notation::Plain, Some(Kind::Time) | None) => local::time(text, plain)?,
            (Notation::Number(mark), _) => converted.marks = self.convert_number(text, mark, plain)?,
            (Notation::Date(order), _) => converted.ambiguity = local::date(text, order, plain)?,
            _ => return None,
        }
        Some(converted)
    }

    fn convert_number<'a>(&self, text: &'a str, mark: char, plain: &mut Vec<u8>) -> Option<Marks<'a>> {
        let marks = amount::number(text, mark, self.is_declared(), plain)?;
        if self.is_declared() && !marks.unit.is_none_or(units::may_be_dropped) {
            return None;
        }
        // `12.0` is a whole number, but `12.000` may be twelve thousand.
        let zeros = plain.iter().rev().take_while(|byte| **byte == b'0').count();
        if self.declared == Some(Kind::Integer)
            && zeros != amount::GROUP_DIGITS
            && let Some(whole) = plain[..plain.len() - zeros].strip_suffix(b".")
        {
            plain.truncate(whole.len());
        }
        Some(marks)
    }

    /// Whether a cell can stand in the column under some reading.
    pub fn fits(&self, cell: &[u8]) -> bool {
        let is_readable = |reading: &Candidate| self.read(*reading, cell, &mut Vec::new()).is_some();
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
        Code::BadValue.because(message!(
            "{} in the column {} does not fit {}. Correct the cell, name it with {}, change the column's type, \
             decimal or date_format, or pass {}.",
            quoted(cell),
            quoted(&self.name),
            wanted,
            option_name("null"),
            option("on_bad_row", "skip")
        ))
    }
}
