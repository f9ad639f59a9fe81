//! The types of expressions, and the type in which two of them meet.

use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};

use super::values::float::Width;
use super::values::numeric::{Excess, MAX_DIGITS, Numeric, SIGNIFICANT_DIGITS};
use crate::model::column::Computed;
use crate::model::{Code, Error, Kind, Type};

/// An error in an expression's text or types.
pub fn invalid(detail: impl fmt::Display) -> Error {
    Code::InvalidExpression.because(format!("{:.500}", detail.to_string()))
}

/// What is known of the digits of a `numeric` before any row is seen. It settles the type of the result's column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digits {
    /// The most digits before the point. With the scale that may be more than 38, and then a value may not fit.
    pub whole: u32,
    /// The decimals that the result's column has room for.
    pub scale: u32,
    /// Every value has exactly `scale` decimals.
    pub is_uniform: bool,
    /// It comes of a division, a root or a logarithm, so its last digits may be rounded once more.
    pub is_rounded: bool,
}

impl Digits {
    /// For numbers of which nothing is known, as from text. Spark's default decimal has the same digits.
    pub const UNKNOWN: Self = Self {
        whole: 20,
        scale: 18,
        is_uniform: false,
        is_rounded: false,
    };

    pub fn uniform(whole: u32, scale: u32) -> Self {
        Self {
            whole: whole.min(MAX_DIGITS),
            scale,
            is_uniform: true,
            is_rounded: false,
        }
    }

    pub fn of(value: Numeric) -> Self {
        Self::uniform(value.whole_digits(), value.scale)
    }

    /// Every digit that is not needed before the point is a decimal, and at least 16 are.
    pub fn rounded(whole: u32) -> Self {
        let whole = whole.clamp(1, MAX_DIGITS);
        Self {
            whole,
            scale: (MAX_DIGITS - whole).max(SIGNIFICANT_DIGITS as u32),
            is_uniform: false,
            is_rounded: true,
        }
    }

    pub fn precision(self) -> u32 {
        (self.whole + self.scale).clamp(1, MAX_DIGITS)
    }

    /// Whether no value can need more digits than there are. The other methods stop counting at the limit.
    pub fn surely_fit(self) -> bool {
        self.is_uniform && self.whole + self.scale < MAX_DIGITS
    }

    pub fn excess(self) -> Excess {
        if self.is_rounded { Excess::Round } else { Excess::Refuse }
    }

    /// For values that are of one or the other.
    pub fn either(self, other: Self) -> Self {
        let whole = self.whole.max(other.whole);
        if self.is_rounded || other.is_rounded {
            return Self::rounded(whole);
        }
        let is_uniform = self.is_uniform && other.is_uniform && self.scale == other.scale;
        Self {
            is_uniform,
            ..Self::uniform(whole, self.scale.max(other.scale))
        }
    }

    pub fn sum(self, other: Self) -> Self {
        let wider = Self {
            whole: (self.whole + 1).min(MAX_DIGITS),
            ..self
        };
        let either = wider.either(Self {
            whole: (other.whole + 1).min(MAX_DIGITS),
            ..other
        });
        Self {
            is_uniform: self.is_uniform && other.is_uniform,
            ..either
        }
    }

    pub fn product(self, other: Self) -> Self {
        let whole = (self.whole + other.whole).min(MAX_DIGITS);
        if self.is_rounded || other.is_rounded {
            return Self::rounded(whole);
        }
        // Where not all digits fit, as with two of Spark's default decimals, the last decimals are likely zeros.
        let room = (MAX_DIGITS - whole)
            .max(self.scale)
            .max(other.scale)
            .max(Self::UNKNOWN.scale);
        let scale = self.scale + other.scale;
        Self {
            is_uniform: self.is_uniform && other.is_uniform,
            ..Self::uniform(whole, scale.min(room))
        }
    }

    pub fn quotient(self, divisor: Self) -> Self {
        Self::rounded(self.whole + divisor.scale)
    }
}

/// `date` stands before `timestamp` and that before `timestamptz`: each becomes the later where they meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    Time,
    Date,
    Timestamp,
    Timestamptz,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SqlType {
    /// `NULL`, or a column without values. It takes any type.
    Null,
    /// Text in quotes. It is read as whatever type it meets.
    Literal,
    Boolean,
    /// Every integer is computed as `bigint`. It has at most this many digits.
    Integer {
        digits: u32,
    },
    Numeric(Digits),
    Float(Width),
    Text,
    /// It is stored as text.
    Json {
        is_jsonb: bool,
    },
    Binary,
    /// `has_nanos` where a column with digits past the microsecond went into it.
    Moment {
        clock: Clock,
        has_nanos: bool,
    },
    /// `is_whole_days` where it is certain that no value has a part that is less than a day.
    Interval {
        is_whole_days: bool,
    },
    List(Box<SqlType>),
    /// A struct or a map, as it is stored.
    Stored(DataType),
}

impl SqlType {
    pub const BIGINT: Self = Self::Integer { digits: 19 };
    pub const DOUBLE: Self = Self::Float(Width::Double);
    pub const JSON: Self = Self::Json { is_jsonb: false };
    pub const JSONB: Self = Self::Json { is_jsonb: true };
    pub const DATE: Self = Self::moment(Clock::Date);
    pub const TIMESTAMP: Self = Self::moment(Clock::Timestamp);
    pub const INTERVAL: Self = Self::Interval { is_whole_days: false };

    pub const fn moment(clock: Clock) -> Self {
        Self::Moment {
            clock,
            has_nanos: false,
        }
    }

    pub fn of_column(ty: &Type) -> Self {
        if ty.empty && !ty.declared && ty.data == DataType::Utf8 {
            return Self::Null;
        }
        let has_nanos = matches!(
            ty.data,
            DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond)
        );
        let (whole, scale) = ty.exact_digits().map_or((0, 0), |digits| (digits.whole, digits.scale));
        match (&ty.data, ty.computed) {
            (DataType::Int64, Some(Computed::Integer { digits })) => return Self::Integer { digits },
            (DataType::Decimal128(..), Some(Computed::Rounded)) => return Self::Numeric(Digits::rounded(whole.into())),
            _ => {}
        }
        match (&ty.data, ty.kind()) {
            (DataType::Null, _) => Self::Null,
            (DataType::Utf8, _) => Self::Text,
            (DataType::Duration(_) | DataType::Interval(_), _) => Self::INTERVAL,
            (DataType::List(item) | DataType::FixedSizeList(item, _), _) => {
                Self::List(Box::new(Self::of_stored(item.data_type())))
            }
            (DataType::Float64, _) => Self::DOUBLE,
            (_, Kind::Float) => Self::Float(Width::Single),
            (_, Kind::Boolean) => Self::Boolean,
            (_, Kind::Integer) => Self::Integer { digits: whole.into() },
            (_, Kind::Decimal) if u32::from(scale) > MAX_DIGITS => Self::Numeric(Digits::UNKNOWN),
            (_, Kind::Decimal) => Self::Numeric(Digits::uniform(whole.into(), scale.into())),
            (_, Kind::Binary) => Self::Binary,
            (_, Kind::Date) => Self::DATE,
            (_, Kind::Time) => Self::Moment {
                clock: Clock::Time,
                has_nanos,
            },
            (_, Kind::Timestamp) => Self::Moment {
                clock: Clock::Timestamp,
                has_nanos,
            },
            (_, Kind::Timestamptz) => Self::Moment {
                clock: Clock::Timestamptz,
                has_nanos,
            },
            (other, _) => Self::Stored(other.clone()),
        }
    }

    pub fn of_stored(data: &DataType) -> Self {
        Self::of_column(&Type::native(data.clone()))
    }

    pub fn is_untyped(&self) -> bool {
        matches!(self, Self::Null | Self::Literal)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Numeric(_) | Self::Float(_))
    }

    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json { .. })
    }

    pub fn list_depth(&self) -> usize {
        if let Self::List(item) = self {
            1 + item.list_depth()
        } else {
            0
        }
    }

    /// The type of the values within all levels of a list, or else itself.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::List(item) => item.innermost(),
            other => other,
        }
    }

    pub fn clock(&self) -> Option<Clock> {
        if let Self::Moment { clock, .. } = self {
            Some(*clock)
        } else {
            None
        }
    }

    pub fn has_nanos(&self) -> bool {
        matches!(self, Self::Moment { has_nanos: true, .. })
    }

    /// The digits that it has as a `numeric`.
    pub fn digits(&self) -> Digits {
        match self {
            Self::Integer { digits } => Digits::uniform(*digits, 0),
            Self::Numeric(digits) => *digits,
            Self::Null => Digits::uniform(0, 0),
            _ => Digits::UNKNOWN,
        }
    }

    /// The type of a value that may come from either, as in `CASE`.
    pub fn either(&self, other: &Self) -> Option<Self> {
        use SqlType::*;
        Some(match (self, other) {
            (Null, known) | (known, Null) | (Literal, known) | (known, Literal) => known.clone(),
            (Integer { digits: a }, Integer { digits: b }) => Integer { digits: *a.max(b) },
            (Float(a), Float(b)) if a != b => Self::DOUBLE,
            (Float(width), number) | (number, Float(width)) if number.is_number() => Float(*width),
            (a, b) if a.is_number() && b.is_number() => Numeric(a.digits().either(b.digits())),
            (Moment { clock: a, .. }, Moment { clock: b, .. }) if (*a == Clock::Time) == (*b == Clock::Time) => {
                Moment {
                    clock: *a.max(b),
                    has_nanos: self.has_nanos() || other.has_nanos(),
                }
            }
            (Interval { is_whole_days: a }, Interval { is_whole_days: b }) => Interval {
                is_whole_days: *a && *b,
            },
            (List(a), List(b)) => List(Box::new(a.either(b)?)),
            (a, b) if a == b => a.clone(),
            (Text, moment @ Moment { .. }) | (moment @ Moment { .. }, Text) => moment.clone(),
            (Text, number) | (number, Text) if number.is_number() => Text,
            _ => return None,
        })
    }

    /// The type in which two values are compared. Text is read as what it is compared with.
    pub fn compared_with(&self, other: &Self) -> Option<Self> {
        use SqlType::*;
        match (self, other) {
            (Json { .. }, _) | (_, Json { .. }) => None,
            (Text, Integer { .. } | Numeric(_)) | (Integer { .. } | Numeric(_), Text) => Some(Numeric(Digits::UNKNOWN)),
            (Text, known @ (Float(_) | Boolean)) | (known @ (Float(_) | Boolean), Text) => Some(known.clone()),
            (Float(_), number) | (number, Float(_)) if number.is_number() => Some(Self::DOUBLE),
            (List(a), List(b)) => Some(List(Box::new(a.compared_with(b)?))),
            _ => self.either(other).map(Self::settled),
        }
    }

    /// Where nothing else gives a literal a type, it is text.
    pub fn settled(self) -> Self {
        if self == Self::Literal { Self::Text } else { self }
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Literal | Self::Text => "text",
            Self::Json { is_jsonb: false } => "json",
            Self::Json { is_jsonb: true } => "jsonb",
            Self::Boolean => "boolean",
            Self::Integer { .. } => "bigint",
            Self::Numeric(_) => "numeric",
            Self::Float(width) => width.name(),
            Self::Binary => "bytea",
            Self::Moment { clock: Clock::Time, .. } => "time",
            Self::Moment { clock: Clock::Date, .. } => "date",
            Self::Moment {
                clock: Clock::Timestamp,
                ..
            } => "timestamp",
            Self::Moment {
                clock: Clock::Timestamptz,
                ..
            } => "timestamptz",
            Self::Interval { .. } => "interval",
            Self::List(item) => return write!(f, "{item}[]"),
            Self::Stored(DataType::Map(..)) => "map",
            Self::Stored(_) => "struct",
        })
    }
}
