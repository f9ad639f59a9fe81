//! What a set of plainly spelled cells has in common, and the narrowest type that holds them all.

use arrow::datatypes::{DataType, TimeUnit};

use crate::formats::value::local;
use crate::formats::value::plain::{self, Moment, Number};
use crate::model::{Kind, Type, column};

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
}

impl Family {
    pub const ALL: [Self; 6] = [Self::Text, Self::Number, Self::Boolean, Self::Day, Self::Instant, Self::Time];

    /// The family of a cell in a plain or a local spelling.
    pub fn of(cell: &str) -> Self {
        let plain = |spell: &dyn Fn(&mut Vec<u8>) -> bool| {
            let mut out = Vec::new();
            spell(&mut out).then(|| Shape::of(&out).family()).filter(|family| *family != Self::Text)
        };
        let number = |mark| plain(&|out| local::number(cell, mark, local::Leeway::None, out).is_some());
        let date = |day_first| plain(&|out| local::date(cell, day_first, out).is_some());
        let local = || number('.').or_else(|| number(',')).or_else(|| date(true)).or_else(|| date(false));
        Some(Shape::of(cell.as_bytes()).family())
            .filter(|family| *family != Self::Text)
            .or_else(local)
            .unwrap_or(Self::Text)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    /// A bit for each family.
    families: u8,
    /// The most digits before and after the point.
    pub whole: u32,
    pub scale: u32,
    past_64_bits: bool,
    pub float: bool,
    /// A number has so many digits, or is so large or small, that a float might change it.
    pub long: bool,
    timed: bool,
    nanoseconds: bool,
    /// A moment is outside the years that nanoseconds can count.
    far: bool,
}

impl Shape {
    pub fn only(family: Family) -> Self {
        Self { families: 1 << family as u8, ..Self::default() }
    }

    pub fn number(whole: u32, scale: u32) -> Self {
        Self { whole, scale, long: whole + scale > 15, ..Self::only(Family::Number) }
    }

    pub fn of(cell: &[u8]) -> Self {
        if let Some(number) = Number::read(cell) {
            return if number.bare_exponent { Self::only(Family::Text) } else { Self::of_number(&number) };
        }
        if let Some(moment) = Moment::read(cell) {
            let family = match (moment.days, moment.offset) {
                (None, _) => Family::Time,
                (_, None) => Family::Day,
                _ => Family::Instant,
            };
            let far = i64::try_from(moment.total_nanos()).is_err();
            return Self { timed: moment.nanos.is_some(), nanoseconds: moment.fraction > 6, far, ..Self::only(family) };
        }
        if plain::special_float(cell).is_some() {
            return Self { float: true, ..Self::only(Family::Number) };
        }
        Self::only(if plain::boolean(cell).is_some() { Family::Boolean } else { Family::Text })
    }

    pub fn of_number(number: &Number) -> Self {
        let whole = if number.whole == b"0" { 0 } else { number.whole.len() };
        let mut shape = Self::number(whole as u32, number.fraction.len() as u32);
        shape.past_64_bits = whole >= 19 && number.scaled(0).is_none_or(|value| i64::try_from(value).is_err());
        shape.float = number.exponent.is_some();
        shape.long |= number.exponent.is_some_and(|power| power.abs() > 290);
        shape
    }

    /// The family of its cells, where they have just one.
    pub fn family(&self) -> Family {
        Family::ALL.into_iter().find(|family| self.families == 1 << *family as u8).unwrap_or(Family::Text)
    }

    pub fn is_empty(&self) -> bool {
        self.families == 0
    }

    pub fn merge(&mut self, other: &Self) {
        self.families |= other.families;
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.past_64_bits |= other.past_64_bits;
        self.float |= other.float;
        self.long |= other.long;
        self.timed |= other.timed;
        self.nanoseconds |= other.nanoseconds;
        self.far |= other.far;
    }

    /// The narrowest kind of its cells.
    pub fn kind(&self) -> Kind {
        match self.family() {
            Family::Text => Kind::Text,
            Family::Number if self.float => Kind::Float,
            Family::Number if self.scale > 0 || self.past_64_bits => Kind::Decimal,
            Family::Number => Kind::Integer,
            Family::Boolean => Kind::Boolean,
            Family::Day if self.timed => Kind::Timestamp,
            Family::Day => Kind::Date,
            Family::Instant => Kind::Timestamptz,
            Family::Time => Kind::Time,
        }
    }

    /// The type of the kind `kind` that holds its cells, if there is one.
    pub fn typed(&self, kind: Kind) -> Option<Type> {
        use Kind::*;
        let holds = matches!((kind, self.kind()), (Decimal | Float, Integer) | (Float, Decimal) | (Timestamp, Date));
        if kind != self.kind() && !holds && !self.is_empty() || self.nanoseconds && self.far {
            return None;
        }
        let unit = if self.nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let data = match kind {
            Integer => DataType::Int64,
            Decimal => column::decimal(self.whole.max(u32::from(self.scale < 38)) as usize, self.scale as usize)?,
            Float => DataType::Float64,
            Boolean => DataType::Boolean,
            Date => DataType::Date32,
            Time => DataType::Time64(unit),
            Timestamp => DataType::Timestamp(unit, None),
            Timestamptz => DataType::Timestamp(unit, Some("UTC".into())),
            Binary => DataType::Binary,
            Text | List | Struct | Map => return None,
        };
        let digits = (kind == Integer).then_some(self.whole.max(1) as u8);
        Some(Type { digits, ..Type::spelled(data) })
    }
}
