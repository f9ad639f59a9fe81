//! Columns and their types, and the widest type that holds two others without loss.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::conventions::Convention;
use super::doubt::Doubt;
use super::limits::DECIMAL_DIGITS;
use super::mixing::all_doubts;
use super::reading::{Notation, Reading};

/// PostgreSQL's type for text whose letter case does not count.
pub const CASELESS_TEXT: &str = "citext";

/// A column's type as clients see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Text,
    Integer,
    Decimal,
    Float,
    Boolean,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Binary,
    List,
    Struct,
    Map,
}

impl Kind {
    pub fn of(data: &DataType) -> Self {
        use DataType::*;
        match data {
            UInt64 => Self::Decimal,
            _ if data.is_integer() => Self::Integer,
            _ if data.is_floating() => Self::Float,
            _ if data.is_numeric() => Self::Decimal,
            Boolean => Self::Boolean,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(_, Some(_)) => Self::Timestamptz,
            Duration(_) | Interval(_) => Self::Interval,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            List(_) | LargeList(_) | FixedSizeList(..) => Self::List,
            Struct(_) => Self::Struct,
            Map(..) => Self::Map,
            _ => Self::Text,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List | Self::Struct | Self::Map)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    /// The type of the values.
    #[serde(with = "ipc")]
    pub data: DataType,
    /// The cells are kept as the text that was typed, and parsed only where their value is needed.
    pub spelled: bool,
    /// The user named this type, so an append does not turn it into text.
    pub declared: bool,
    /// No row has a value.
    pub empty: bool,
    /// Text that a typed file marked as UUIDs.
    pub uuid: bool,
    /// The most digits that an integer has, where that was measured.
    pub digits: Option<u8>,
    /// Each cell is the JSON of its value, as a job's `rows` had it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_json: bool,
    /// The type that the column had in PostgreSQL, as SQL spells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub postgres: Option<Arc<str>>,
    /// For text whose cells all spell values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_as: Option<Arc<Reading>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
    /// For a list whose items have readings or doubts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Arc<Type>>,
    /// How its files wrote numbers or dates, where their cells showed that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub convention: Option<Convention>,
    /// The notation of the segments that hold it as text, whose doubt other segments have settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Notation>,
    /// Within a job, for a column that an expression gave.
    #[serde(skip)]
    pub computed: Option<Computed>,
    /// Within a job: PostgreSQL would give its integers, or those of its lists, 32 bits, although they have 64 here.
    #[serde(skip)]
    pub is_int4: bool,
}

/// What an expression knew of its numbers beyond their type, so that the next one takes them as it would inline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Computed {
    /// Of at most this many digits, as a count is.
    Integer { digits: u32 },
    /// Quotients and the like, whose last digits may be rounded once more.
    Rounded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
}

/// What to do where the rows that are added have other columns than those before them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NewColumns {
    #[default]
    Fail,
    /// Columns meet by name, and what a part lacks is null.
    Allow,
}

impl Type {
    pub fn native(data: DataType) -> Self {
        Self {
            empty: data == DataType::Null,
            data,
            spelled: false,
            declared: false,
            uuid: false,
            digits: None,
            is_json: false,
            postgres: None,
            reads_as: None,
            doubts: Vec::new(),
            items: None,
            convention: None,
            settled: None,
            computed: None,
            is_int4: false,
        }
    }

    /// The same values, with nothing of where they came from.
    pub fn of_values(&self) -> Self {
        Self {
            spelled: self.spelled,
            digits: self.digits,
            computed: self.computed,
            is_int4: self.is_int4,
            ..Self::native(self.data.clone())
        }
    }

    /// Whether its cells are more than its `data` says.
    pub fn has_readings(&self) -> bool {
        self.reads_as.is_some() || !self.doubts.is_empty() || self.is_caseless() || self.items.is_some()
    }

    pub fn is_caseless(&self) -> bool {
        self.postgres.as_deref() == Some(CASELESS_TEXT)
    }

    pub fn spelled(data: DataType) -> Self {
        Self {
            spelled: true,
            ..Self::native(data)
        }
    }

    pub fn kind(&self) -> Kind {
        Kind::of(&self.data)
    }

    /// The kind by which JSON output spells its cells. Those of a list stand as they are.
    pub fn json_kind(&self) -> Kind {
        if self.is_json { Kind::List } else { self.kind() }
    }

    /// Nothing unless it is an integer or a decimal.
    pub fn exact_digits(&self) -> Option<Precision> {
        use DataType::*;
        let integer = |whole| Precision { whole, scale: 0 };
        Some(match self.data {
            Int8 | UInt8 => integer(3),
            Int16 | UInt16 => integer(5),
            Int32 | UInt32 => integer(10),
            Int64 => integer(self.digits.unwrap_or(19)),
            UInt64 => integer(20),
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale) => {
                // A negative scale stands for zeros before the point.
                Precision {
                    whole: digits.saturating_add_signed(scale.saturating_neg()),
                    scale: scale.max(0).unsigned_abs(),
                }
            }
            _ => return None,
        })
    }

    /// Whether PostgreSQL takes it, or its items, for an `integer` or less. Null takes any type.
    pub fn has_32_bits(&self) -> bool {
        use DataType::*;
        self.is_int4
            || matches!(self.data, Null | Int8 | Int16 | Int32 | UInt8 | UInt16)
            || self.item_type().is_some_and(|item| item.has_32_bits())
    }

    fn fits_a_double(&self) -> bool {
        self.data.is_floating()
            || self
                .exact_digits()
                .is_some_and(|digits| u32::from(digits.whole + digits.scale) <= f64::DIGITS)
    }

    /// A type that holds the values of both without loss, and is text only if both are. It is stored as `self` is.
    pub fn widen(&self, other: &Self) -> Option<Self> {
        let with_doubts_of_both = |ty: &Self| Self {
            doubts: all_doubts(self, other),
            ..ty.clone()
        };
        if other.empty {
            return Some(with_doubts_of_both(self));
        }
        // A column of empty cells is text only for want of anything better.
        if self.empty && !self.declared && self.kind() == Kind::Text {
            return Some(with_doubts_of_both(other));
        }
        let data = self.wider_data(other)?;
        let mixed = match self.kind() {
            Kind::Text if !self.empty => self.mixed_with(other),
            _ => Self {
                doubts: all_doubts(self, other),
                convention: Convention::of_both(self.convention.as_ref(), other.convention.as_ref()),
                settled: self.settled.or(other.settled),
                ..self.of_values()
            },
        };
        Some(Self {
            data,
            reads_as: mixed.reads_as,
            doubts: mixed.doubts,
            items: self.wider_items(other),
            convention: mixed.convention,
            settled: mixed.settled,
            computed: self.computed.zip(other.computed).map(|(own, others)| own.max(others)),
            is_int4: (self.is_int4 || other.is_int4) && self.has_32_bits() && other.has_32_bits(),
            empty: false,
            uuid: self.uuid && other.uuid,
            postgres: self.postgres.clone().filter(|_| self.postgres == other.postgres),
            digits: self
                .exact_digits()
                .zip(other.exact_digits())
                .map(|(own, others)| own.whole.max(others.whole)),
            ..self.clone()
        })
    }

    fn wider_data(&self, other: &Self) -> Option<DataType> {
        use DataType::*;
        Some(match (&self.data, &other.data) {
            (a, b) if a == b => a.clone(),
            (a, b) if a.is_numeric() && b.is_numeric() => self.wider_number(other)?,
            (Date32 | Date64, Date32 | Date64) => Date32,
            // Only a date that keeps its spelling is still shown as a date among timestamps.
            (Date32, Timestamp(unit, None)) | (Timestamp(unit, None), Date32) if self.spelled => Timestamp(*unit, None),
            (Timestamp(a, zone), Timestamp(b, other_zone)) if zone.is_some() == other_zone.is_some() => {
                Timestamp(*a.max(b), zone.clone())
            }
            (Time32(a) | Time64(a), Time32(b) | Time64(b)) => Time64(*a.max(b).max(&TimeUnit::Microsecond)),
            (Duration(a), Duration(b)) => Duration(*a.max(b)),
            (List(a), List(b)) => DataType::new_list(wider_child(a, b)?, true),
            (Struct(a), Struct(b)) => Struct(wider_fields(a, b)?),
            (Map(a, _), Map(b, _)) if a.data_type().equals_datatype(b.data_type()) => self.data.clone(),
            _ if self.kind() == Kind::Binary && other.kind() == Kind::Binary => Binary,
            _ => return None,
        })
    }

    fn wider_number(&self, other: &Self) -> Option<DataType> {
        let (Some(own), Some(others)) = (self.exact_digits(), other.exact_digits()) else {
            return (self.fits_a_double() && other.fits_a_double()).then_some(DataType::Float64);
        };
        if self.kind() != Kind::Integer || other.kind() != Kind::Integer {
            return decimal(own.whole.max(others.whole).into(), own.scale.max(others.scale).into());
        }
        let holds_other = self.data.is_signed_integer() && others.whole < own.whole;
        Some(if holds_other {
            self.data.clone()
        } else {
            DataType::Int64
        })
    }
}

/// The most digits that an exact number has before its point, and after it.
#[derive(Clone, Copy)]
pub struct Precision {
    pub whole: u8,
    pub scale: u8,
}

fn wider_child(a: &Field, b: &Field) -> Option<DataType> {
    Some(
        Type::native(a.data_type().clone())
            .widen(&Type::native(b.data_type().clone()))?
            .data,
    )
}

/// The fields of both, by name.
fn wider_fields(a: &Fields, b: &Fields) -> Option<Fields> {
    let both = a.iter().chain(b.iter().filter(|field| a.find(field.name()).is_none()));
    both.map(|field| {
        let other = b.find(field.name()).map_or(field, |(_, other)| other);
        Some(Arc::new(Field::new(field.name(), wider_child(field, other)?, true)))
    })
    .collect()
}

/// The same type with microseconds wherever it has timestamps in nanoseconds.
pub fn without_nanoseconds(data: &DataType) -> DataType {
    let field =
        |field: &Arc<Field>| Arc::new(Field::clone(field).with_data_type(without_nanoseconds(field.data_type())));
    match data {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::List(item) => DataType::List(field(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

/// The decimal type with these digits before and after the point, if it is within the limit.
pub fn decimal(whole: usize, scale: usize) -> Option<DataType> {
    let precision = u8::try_from(whole + scale)
        .ok()
        .filter(|digits| *digits <= DECIMAL_DIGITS)?;
    Some(DataType::Decimal128(precision.max(1), scale as i8))
}

/// Lets an Arrow IPC schema be as deep as data may be. The library's default ends a few levels short of that.
pub fn ipc_limits() -> flatbuffers::VerifierOptions {
    // A map takes two levels of the schema, and the message adds a few of its own.
    flatbuffers::VerifierOptions {
        max_depth: 3 * super::limits::NESTING,
        ..Default::default()
    }
}

/// A type is stored as an Arrow IPC schema, whose encoding does not change with the library's version.
mod ipc {
    use arrow::datatypes::{DataType, Field, Schema};
    use arrow::ipc::convert::{IpcSchemaEncoder, fb_to_schema};
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(data: &DataType, out: S) -> Result<S::Ok, S::Error> {
        let schema = Schema::new(vec![Field::new("", data.clone(), true)]);
        out.serialize_str(&BASE64_STANDARD.encode(IpcSchemaEncoder::new().schema_to_fb(&schema).finished_data()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(source: D) -> Result<DataType, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(source)?)
            .map_err(D::Error::custom)?;
        let schema =
            fb_to_schema(arrow::ipc::root_as_schema_with_opts(&super::ipc_limits(), &bytes).map_err(D::Error::custom)?);
        schema
            .fields()
            .first()
            .map(|field| field.data_type().clone())
            .ok_or_else(|| D::Error::custom("no type"))
    }
}

#[cfg(test)]
mod tests {
    use DataType::*;

    use super::*;

    fn widened(a: &DataType, b: &DataType) -> Option<DataType> {
        Some(Type::native(a.clone()).widen(&Type::native(b.clone()))?.data)
    }

    #[test]
    fn a_wider_type_loses_no_digit_in_either_order() {
        let list = |item| DataType::new_list(item, true);
        let cases = [
            (Int32, Int64, Some(Int64)),
            (Int32, UInt32, Some(Int64)),
            (Int64, UInt64, Some(Decimal128(20, 0))),
            (Int32, Decimal128(5, 2), Some(Decimal128(12, 2))),
            (Decimal128(38, 0), Decimal128(5, 2), None),
            (Decimal128(15, 2), Float32, Some(Float64)),
            (Decimal128(16, 2), Float64, None),
            (Int64, Float64, None),
            (Null, Boolean, Some(Boolean)),
            (Utf8, Int64, None),
            (
                Timestamp(TimeUnit::Second, None),
                Timestamp(TimeUnit::Second, Some("UTC".into())),
                None,
            ),
            (list(Int8), list(Int64), Some(list(Int64))),
        ];
        for (a, b, wider) in cases {
            assert_eq!(
                (widened(&a, &b), widened(&b, &a)),
                (wider.clone(), wider),
                "{a} and {b}"
            );
        }
    }

    #[test]
    fn integers_that_were_measured_fit_where_their_type_would_not() {
        let short = Type {
            digits: Some(4),
            ..Type::spelled(Int64)
        };
        assert_eq!(short.widen(&Type::spelled(Float64)).unwrap().data, Float64);
        assert_eq!(
            short.widen(&Type::spelled(Decimal128(3, 2))).unwrap().data,
            Decimal128(6, 2)
        );
    }
}
