//! `CAST(x AS type)`: the names of types, and the limits that they declare, as in `numeric(10, 2)`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, TimezoneInfo};

use super::call::{Call, Kernel, kernel};
use super::cast::{conversion, no_conversion};
use super::columns::with_items;
use super::tree::ExpressionNode;
use super::types::{Clock, Digits, SqlType, invalid};
use super::values::calendar::{self, DAY, SECOND};
use super::values::float::Width;
use super::values::numeric::{Excess, MAX_DIGITS, Numeric};
use super::values::out_of_range;
use crate::model::doubt::Use;
use crate::model::error::quoted;
use crate::model::reading::Reading;
use crate::model::{Result, Type};

/// PostgreSQL counts timestamps from 2000, and so rounds their halves away from that year.
const YEAR_2000: i128 = 10_957 * DAY;
/// The most decimals of a second that PostgreSQL keeps.
const SECOND_DECIMALS: u64 = 6;

struct Declared {
    ty: SqlType,
    /// Rounds, cuts or checks a value that has been converted.
    limit: Option<Kernel>,
    stored_as: Option<DataType>,
}

fn cut(text: &str, length: u64) -> &str {
    let end = text.char_indices().nth(length as usize);
    end.map_or(text, |(end, _)| &text[..end])
}

impl Declared {
    fn plain(ty: SqlType) -> Self {
        Self {
            ty,
            limit: None,
            stored_as: None,
        }
    }

    fn limited(ty: SqlType, limit: Kernel) -> Self {
        Self {
            ty,
            limit: Some(limit),
            stored_as: None,
        }
    }

    fn integer<T: TryFrom<i64>>(name: &'static str, digits: u32, data: DataType) -> Self {
        let check = move |value: i64| T::try_from(value).map(|_| value).map_err(|_| out_of_range(name));
        Self {
            stored_as: Some(data),
            ..Self::limited(SqlType::Integer { digits }, kernel(move |call| call.map(check)))
        }
    }

    fn numeric(precision: u64, scale: i64) -> Result<Self> {
        let scale = u32::try_from(scale).ok().filter(|scale| u64::from(*scale) <= precision);
        let (Some(scale), true) = (scale, (1..=MAX_DIGITS.into()).contains(&precision)) else {
            return Err(invalid(
                "numeric(p, s) needs 1 to 38 digits, of which 0 to all are decimals. Change them.",
            ));
        };
        let precision = precision as u32;
        let round = move |value: Numeric| {
            Ok(Numeric {
                units: value.units_in(precision, scale, Excess::Round)?,
                scale,
            })
        };
        let ty = SqlType::Numeric(Digits::uniform(precision - scale, scale));
        Ok(Self::limited(ty, kernel(move |call| call.map(round))))
    }

    fn varchar(length: u64) -> Self {
        Self::limited(
            SqlType::Text,
            kernel(move |call| call.map(|text: &str| Ok(cut(text, length)))),
        )
    }

    /// Spaces at the end do not count in a `char(n)`, and PostgreSQL drops them where it becomes text.
    fn char(length: u64) -> Self {
        let limit = kernel(move |call| call.map(|text: &str| Ok(cut(text, length).trim_end_matches(' '))));
        Self::limited(SqlType::Text, limit)
    }

    fn moment(clock: Clock, decimals: Option<u64>) -> Self {
        let Some(decimals) = decimals else {
            return Self::plain(SqlType::moment(clock));
        };
        if decimals > SECOND_DECIMALS {
            return Self::plain(SqlType::Moment { clock, has_nanos: true });
        }
        let step = SECOND / 10_i128.pow(decimals as u32);
        let round = move |nanos: i128| match clock {
            Clock::Time => Some(calendar::round(nanos, step, 0))
                .filter(|t| *t < DAY)
                .ok_or_else(|| out_of_range("time")),
            _ => Ok(calendar::round(nanos, step, YEAR_2000)),
        };
        Self::limited(SqlType::moment(clock), kernel(move |call| call.map(round)))
    }

    fn named(name: &ast::DataType) -> Result<Self> {
        use ast::DataType as Name;
        Ok(match name {
            Name::Bool | Name::Boolean => Self::plain(SqlType::Boolean),
            Name::TinyInt(_) => Self::integer::<i8>("tinyint", 3, DataType::Int8),
            Name::SmallInt(_) | Name::Int2(_) => Self::integer::<i16>("smallint", 5, DataType::Int16),
            Name::Int(_) | Name::Integer(_) | Name::Int4(_) => Self::integer::<i32>("integer", 10, DataType::Int32),
            Name::BigInt(_) | Name::Int8(_) => Self::plain(SqlType::BIGINT),
            Name::Numeric(digits) | Name::Decimal(digits) | Name::Dec(digits) => match *digits {
                ExactNumberInfo::None => Self::plain(SqlType::Numeric(Digits::UNKNOWN)),
                ExactNumberInfo::Precision(precision) => Self::numeric(precision, 0)?,
                ExactNumberInfo::PrecisionAndScale(precision, scale) => Self::numeric(precision, scale)?,
            },
            Name::Real | Name::Float4 | Name::Float(ExactNumberInfo::Precision(..=24)) => {
                Self::plain(SqlType::Float(Width::Single))
            }
            Name::Float(_) | Name::Float8 | Name::Double(_) | Name::DoublePrecision => Self::plain(SqlType::DOUBLE),
            Name::Text | Name::String(None) | Name::Varchar(None) | Name::CharacterVarying(None) => {
                Self::plain(SqlType::Text)
            }
            Name::Varchar(Some(CharacterLength::IntegerLength { length, .. }))
            | Name::CharacterVarying(Some(CharacterLength::IntegerLength { length, .. })) => Self::varchar(*length),
            Name::Char(Some(CharacterLength::IntegerLength { length, .. }))
            | Name::Character(Some(CharacterLength::IntegerLength { length, .. })) => Self::char(*length),
            Name::JSON => Self::plain(SqlType::JSON),
            Name::JSONB => Self::plain(SqlType::JSONB),
            Name::Bytea => Self::plain(SqlType::Binary),
            Name::Date => Self::plain(SqlType::DATE),
            Name::Time(decimals, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                Self::moment(Clock::Time, *decimals)
            }
            Name::Timestamp(decimals, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                Self::moment(Clock::Timestamp, *decimals)
            }
            Name::Timestamp(decimals, _) => Self::moment(Clock::Timestamptz, *decimals),
            Name::Interval {
                fields: None,
                precision: None,
            } => Self::plain(SqlType::INTERVAL),
            Name::Array(ArrayElemTypeDef::SquareBracket(item, _) | ArrayElemTypeDef::AngleBracket(item)) => {
                let item = Self::named(item)?;
                let each = |limit: Kernel| {
                    kernel(move |call| with_items(&call.arguments[0], |items| call.apply(&limit, &[items])))
                };
                Self {
                    ty: SqlType::List(Box::new(item.ty)),
                    limit: item.limit.map(each),
                    stored_as: None,
                }
            }
            other => {
                return Err(invalid(format_args!(
                    "There is no cast to {}. Use text, varchar(n), bigint, integer, numeric, double precision, \
                     boolean, date, time, timestamp, timestamptz or interval.",
                    quoted(other.to_string())
                )));
            }
        })
    }
}

pub fn cast(node: ExpressionNode, name: &ast::DataType, is_lenient: bool) -> Result<ExpressionNode> {
    let Declared { ty, limit, stored_as } = Declared::named(name)?;
    // A cast says which reading is meant. But the text of a number has lost the spelling that was in doubt.
    let cells = node
        .cells
        .clone()
        .filter(|_| node.ty.is_number() && ty == SqlType::Text);
    let rounds = matches!(ty, SqlType::Float(_));
    let node = match node.reads_as().filter(|reading| reading.may_overflow) {
        _ if ty == SqlType::Text => node,
        _ if node.ty.list_depth() > 0 && (ty.is_json() || *ty.innermost() == SqlType::Text) => node,
        // No one type holds its numbers, so each is converted from its own digits.
        Some(&Reading { notation, .. }) if rounds || is_lenient => {
            node.admit(Use::Cast)?;
            let digits = node.in_plain_form(notation)?;
            match rounds {
                true => digits,
                false => cast(digits, &ast::DataType::Numeric(ast::ExactNumberInfo::None), true)?,
            }
        }
        _ => node.valued(Use::Cast)?,
    };
    let apply = |node: ExpressionNode, step: Kernel, ty: SqlType| {
        node.converted(kernel(move |call| step(&Call { is_lenient, ..*call })), ty)
    };
    let mut converted = if is_lenient {
        let step = conversion(&node.ty, &ty).ok_or_else(|| no_conversion(&node.ty, &ty))?;
        let converted_type = super::cast::cast_type(&node.ty, &ty);
        apply(node, step, converted_type)?
    } else {
        node.cast(&ty)?
    };
    if let Some(limit) = limit {
        converted = ExpressionNode {
            ty: ty.clone(),
            ..apply(converted, limit, ty)?
        };
    }
    let as_text = |cells: Arc<Type>| {
        Arc::new(Type {
            data: DataType::Utf8,
            ..Type::clone(&cells)
        })
    };
    Ok(ExpressionNode {
        stored_as,
        cells: cells.map(as_text),
        ..converted
    })
}
