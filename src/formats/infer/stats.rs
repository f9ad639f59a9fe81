//! What a set of plainly spelled cells has in common, and the narrowest type that holds them all.

use arrow::datatypes::{DataType, TimeUnit};

use crate::formats::value::plain::{self, Moment, Number};
use crate::formats::value::{amount, local, units};
use crate::model::reading::DateOrder;
use crate::model::{Kind, Type, column, limits};

/// A float keeps any number of this many digits.
const FLOAT_DIGITS: u32 = 15;
/// With those digits before it, an exponent up to this is still within a float's range of about 308.
const SAFE_EXPONENT: i64 = 290;
/// A whole number with fewer digits fits 64 bits.
const INT64_DIGITS: usize = 19;
const MICROSECOND_DIGITS: usize = 6;

/// Cells of one family can share a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Text,
    Number,
    Boolean,
    /// A date, or a date and time without a zone.
    Day,
    Instant,
    Time,
    /// Hours and minutes that are no time of day.
    Hours,
}

/// Among the families: a cell says `infinity`, which stands among numbers and among dates.
const INFINITY: u8 = 1 << 7;

impl Family {
    pub const ALL: [Self; 7] = [
        Self::Text,
        Self::Number,
        Self::Boolean,
        Self::Day,
        Self::Instant,
        Self::Time,
        Self::Hours,
    ];

    /// The family of a cell in a plain or a local spelling.
    pub fn of(cell: &str) -> Self {
        let after = |convert: &dyn Fn(&mut Vec<u8>) -> bool| {
            let mut plain = Vec::new();
            if convert(&mut plain) {
                CellStats::of(&plain).family()
            } else {
                Self::Text
            }
        };
        let as_number = |mark| {
            after(&|plain| {
                let marks = amount::number(cell, mark, false, plain);
                marks.is_some_and(|marks| marks.unit.is_none_or(|unit| unit == "%" || units::is_currency(unit)))
            })
        };
        // `Jan 2026` often names a column.
        let has_day = cell
            .split(|c: char| !c.is_alphanumeric())
            .filter(|part| !part.is_empty())
            .count()
            > 2;
        let as_date = |order| after(&|plain| has_day && local::date(cell, order, plain).is_some());
        std::iter::once(CellStats::of(cell.as_bytes()).family())
            .chain(['.', ','].into_iter().map(as_number))
            .chain([DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().map(as_date))
            .chain([after(&|plain| local::time(cell, plain).is_some())])
            .chain(local::hours(cell).map(|_| Self::Time))
            .find(|family| *family != Self::Text)
            .unwrap_or(Self::Text)
    }

    fn bit(self) -> u8 {
        1 << self as u8
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CellStats {
    /// A bit for each family.
    families: u8,
    /// The most digits before the point.
    whole_digits: u32,
    /// The most digits after the point.
    scale: u32,
    /// A bit for each count of digits after the point, up to the last bit.
    scales: u16,
    /// A fraction of several digits ends in a zero.
    has_trailing_zero: bool,
    /// A point cannot be one that groups thousands, as that of `3.120` can.
    has_certain_point: bool,
    exceeds_int64: bool,
    /// A number has an exponent, or is not finite.
    needs_float: bool,
    /// A number has so many digits, or is so large or small, that a float might change it.
    may_change_as_float: bool,
    has_time: bool,
    needs_nanoseconds: bool,
    /// A moment is outside the years that nanoseconds can count.
    exceeds_nanoseconds: bool,
}

impl CellStats {
    pub fn only(family: Family) -> Self {
        Self {
            families: family.bit(),
            ..Self::default()
        }
    }

    pub fn number(whole_digits: u32, scale: u32) -> Self {
        let may_change_as_float = whole_digits + scale > FLOAT_DIGITS;
        Self {
            whole_digits,
            scale,
            may_change_as_float,
            ..Self::only(Family::Number)
        }
    }

    /// For a run of short numbers.
    pub fn numbers(whole_digits: u32, scales: u16, has_trailing_zero: bool, has_certain_point: bool) -> Self {
        Self {
            scales,
            has_trailing_zero,
            has_certain_point,
            ..Self::number(whole_digits, scales.checked_ilog2().unwrap_or(0))
        }
    }

    /// The same plain numbers, where their points group thousands. Nothing where they cannot.
    pub fn ungrouped(self) -> Option<Self> {
        let whole_digits = self.whole_digits + self.scale;
        let whole = Self {
            whole_digits,
            scale: 0,
            scales: 0,
            ..self
        };
        (!self.has_certain_point).then_some(whole)
    }

    pub fn of(cell: &[u8]) -> Self {
        if let Some(number) = Number::read(cell) {
            return if number.bare_exponent {
                Self::only(Family::Text)
            } else {
                Self::of_number(&number)
            };
        }
        if let Some(moment) = Moment::read(cell) {
            return Self::of_moment(&moment);
        }
        if plain::special_float(cell).is_some() {
            return Self {
                needs_float: true,
                families: if cell.len() >= "infinity".len() {
                    INFINITY
                } else {
                    Family::Number.bit()
                },
                ..Self::default()
            };
        }
        Self::only(if plain::boolean(cell).is_some() {
            Family::Boolean
        } else {
            Family::Text
        })
    }

    pub fn of_number(number: &Number) -> Self {
        let whole_digits = if number.whole == b"0" { 0 } else { number.whole.len() };
        let fits_int64 = || number.scaled(0).is_some_and(|value| i64::try_from(value).is_ok());
        let mut stats = Self::number(whole_digits as u32, number.fraction.len() as u32);
        stats.exceeds_int64 = whole_digits >= INT64_DIGITS && !fits_int64();
        stats.scales = 1 << stats.scale.min(u16::BITS - 1);
        stats.has_trailing_zero = matches!(number.fraction, [_, .., b'0']);
        let may_group =
            number.fraction.len() == amount::GROUP_DIGITS && (1..=amount::GROUP_DIGITS).contains(&whole_digits);
        stats.has_certain_point = !number.fraction.is_empty() && (!may_group || number.exponent.is_some());
        stats.needs_float = number.exponent.is_some();
        stats.may_change_as_float |= number.exponent.is_some_and(|exponent| exponent.abs() > SAFE_EXPONENT);
        stats
    }

    #[inline]
    pub fn of_moment(moment: &Moment) -> Self {
        let family = match (moment.days, moment.offset) {
            (None, _) => Family::Time,
            (Some(_), None) => Family::Day,
            (Some(_), Some(_)) => Family::Instant,
        };
        Self {
            has_time: moment.nanos.is_some(),
            needs_nanoseconds: moment.fraction > MICROSECOND_DIGITS,
            exceeds_nanoseconds: i64::try_from(moment.total_nanos()).is_err(),
            ..Self::only(family)
        }
    }

    /// The family of its cells, or text where they have several.
    pub fn family(&self) -> Family {
        let finite = Family::ALL
            .into_iter()
            .find(|family| self.families & !INFINITY == family.bit());
        match finite {
            None if self.families == INFINITY => Family::Number,
            Some(family @ (Family::Number | Family::Day | Family::Instant)) => family,
            Some(family) if self.families & INFINITY == 0 => family,
            _ => Family::Text,
        }
    }

    /// Whether every fraction has two digits.
    pub fn has_only_cents(&self) -> bool {
        self.scales & !1 == 1 << 2
    }

    pub fn has_zeros_beside_whole_numbers(&self) -> bool {
        self.has_trailing_zero && self.scales & 1 == 1
    }

    /// Whether one value may be spelled in two ways, as `1.1` and `1.10`.
    pub fn may_respell(&self) -> bool {
        self.has_trailing_zero && (self.scales & !1).count_ones() > 1 && !self.needs_float
    }

    pub fn whole_digits(&self) -> u32 {
        self.whole_digits
    }

    pub fn has_decimals(&self) -> bool {
        self.scale > 0
    }

    pub fn needs_float(&self) -> bool {
        self.needs_float
    }

    pub fn may_change_as_float(&self) -> bool {
        self.may_change_as_float
    }

    /// Whether no unit holds both the finest digits of its times and their range.
    pub fn loses_nanoseconds(&self) -> bool {
        self.needs_nanoseconds && self.exceeds_nanoseconds
    }

    pub fn merge(&mut self, other: &Self) {
        self.families |= other.families;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.scales |= other.scales;
        self.has_trailing_zero |= other.has_trailing_zero;
        self.has_certain_point |= other.has_certain_point;
        self.exceeds_int64 |= other.exceeds_int64;
        self.needs_float |= other.needs_float;
        self.may_change_as_float |= other.may_change_as_float;
        self.has_time |= other.has_time;
        self.needs_nanoseconds |= other.needs_nanoseconds;
        self.exceeds_nanoseconds |= other.exceeds_nanoseconds;
    }

    /// The narrowest kind of its cells.
    pub fn kind(&self) -> Kind {
        match self.family() {
            Family::Text => Kind::Text,
            Family::Number if self.needs_float => Kind::Float,
            Family::Number if self.scale > 0 || self.exceeds_int64 => Kind::Decimal,
            Family::Number => Kind::Integer,
            Family::Boolean => Kind::Boolean,
            Family::Day if self.has_time => Kind::Timestamp,
            Family::Day => Kind::Date,
            Family::Instant => Kind::Timestamptz,
            Family::Time => Kind::Time,
            Family::Hours => Kind::Interval,
        }
    }

    /// The decimal that comes nearest to numbers which none holds. It has room for the short ones, and their sums.
    pub fn nearest_decimal(&self) -> Type {
        let room = u32::from(limits::DECIMAL_DIGITS) - INT64_DIGITS as u32;
        Type::spelled(DataType::Decimal128(limits::DECIMAL_DIGITS, self.scale.min(room) as i8))
    }

    /// The type of the kind `kind` that holds its cells, if there is one.
    pub fn type_of_kind(&self, kind: Kind) -> Option<Type> {
        use Kind::*;
        let has_no_cells =
            self.families == 0 || self.families == INFINITY && matches!(kind, Date | Timestamp | Timestamptz);
        let is_wider = matches!(
            (kind, self.kind()),
            (Decimal | Float, Integer) | (Float, Decimal) | (Timestamp, Date)
        );
        if !(kind == self.kind() || is_wider || has_no_cells) {
            return None;
        }
        let unit = if self.needs_nanoseconds && !self.exceeds_nanoseconds {
            TimeUnit::Nanosecond
        } else {
            TimeUnit::Microsecond
        };
        let data = match kind {
            Integer => DataType::Int64,
            Decimal => {
                // `0.5` has a digit before its point, wherever there is room for one.
                let has_room = self.scale < limits::DECIMAL_DIGITS.into();
                column::decimal(self.whole_digits.max(has_room.into()) as usize, self.scale as usize)?
            }
            Float => DataType::Float64,
            Boolean => DataType::Boolean,
            Date => DataType::Date32,
            Time => DataType::Time64(unit),
            Timestamp => DataType::Timestamp(unit, None),
            Timestamptz => DataType::Timestamp(unit, Some("UTC".into())),
            Binary => DataType::Binary,
            Interval => return Some(Type::native(DataType::Duration(TimeUnit::Microsecond))),
            Text | List | Struct | Map => return None,
        };
        let digits = (kind == Integer).then_some(self.whole_digits.max(1) as u8);
        Some(Type {
            digits,
            ..Type::spelled(data)
        })
    }
}
