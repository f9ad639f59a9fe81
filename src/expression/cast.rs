//! Conversions between types, whether a cast asks for them or an operator needs them.

use arrow::array::{ArrayRef, AsArray};

use super::call::{Call, Kernel, kernel};
use super::columns::{self, with_items};
use super::kernel::{MemoryGrant, nulls};
use super::readings;
use super::tree::{ExpressionNode, Operation};
use super::types::{Clock, Digits, SqlType, invalid};
use super::values::calendar::{DAY, Written, finite, time_of_day};
use super::values::float::{self, Width};
use super::values::interval::Interval;
use super::values::numeric::{Excess, Numeric};
use super::values::{failure, json, list, out_of_range, unreadable};
use crate::formats::value::spell;
use crate::model::doubt::Use;
use crate::model::{Result, limits};
use crate::runtime::stop::Stop;

/// Whether the two differ only in what is known of their values.
fn is_same_layout(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    match (from, to) {
        (Moment { clock: a, .. }, Moment { clock: b, .. }) => a == b || *a != Clock::Time && *b > Clock::Date,
        (List(a), List(b)) => is_same_layout(a, b),
        (Literal | Json { .. }, Text) | (Float(Width::Single), Float(_)) => true,
        (Integer { .. }, Integer { .. }) | (Numeric(_), Numeric(_)) | (Interval { .. }, Interval { .. }) => true,
        _ => from == to,
    }
}

/// The kernel that converts one argument, if PostgreSQL has that cast.
pub fn conversion(from: &SqlType, to: &SqlType) -> Option<Kernel> {
    use SqlType as T;
    Some(match (from, to) {
        _ if is_same_layout(from, to) => kernel(|call| Ok(call.arguments[0].clone())),
        (T::Null, _) => {
            let to = to.clone();
            kernel(move |call| Ok(nulls(&to, call.rows())))
        }
        (T::Literal | T::Text, _)
        | (T::Json { .. }, T::Json { .. } | T::Boolean | T::Integer { .. } | T::Numeric(_) | T::Float(_)) => {
            from_text(to)?
        }
        (T::List(_) | T::Stored(_), T::Json { .. }) => {
            let (spell, parse) = (as_in_output(from), from_text(to)?);
            kernel(move |call| call.apply(&parse, &[spell(call)?]))
        }
        (_, T::Text) => to_text(from)?,
        (T::Boolean, T::Integer { .. }) => kernel(|call| call.map(|value: bool| Ok(i64::from(value)))),
        (T::Integer { .. }, T::Boolean) => kernel(|call| call.map(|value: i64| Ok(value != 0))),
        (T::Integer { .. }, T::Numeric(_)) => kernel(|call| call.map(|value: i64| Ok(Numeric::from(value)))),
        (T::Integer { .. }, T::Float(Width::Double)) => kernel(|call| call.map(|value: i64| Ok(value as f64))),
        (T::Integer { .. }, T::Float(_)) => kernel(|call| call.map(|value: i64| Ok(f64::from(value as f32)))),
        (T::Numeric(_), T::Integer { .. }) => kernel(|call| call.map(|value| numeric_to_integer(value, Excess::Round))),
        (T::Numeric(_), T::Float(Width::Double)) => kernel(|call| call.map(|value: Numeric| Ok(value.to_f64()))),
        (T::Numeric(_), T::Float(_)) => {
            kernel(|call| call.map(|value: Numeric| Width::Single.parse(&value.to_string())))
        }
        (T::Float(_), T::Integer { .. }) => kernel(|call| call.map(float::to_integer)),
        (&T::Float(width), T::Numeric(_)) => kernel(move |call| call.map(|value| width.to_numeric(value))),
        (T::Float(_), T::Float(_)) => {
            kernel(|call| call.map(|value: f64| Width::Single.checked(value, value.is_infinite(), value == 0.0)))
        }
        (
            T::Moment {
                clock: Clock::Timestamp | Clock::Timestamptz,
                ..
            },
            T::Moment { clock, .. },
        ) => match clock {
            Clock::Time => kernel(|call| call.map(|nanos: i128| Ok(time_of_day(finite(nanos)?)))),
            _ => kernel(|call| call.map(|nanos: i128| Ok(nanos - time_of_day(nanos)))),
        },
        (T::Moment { clock: Clock::Time, .. }, T::Interval { .. }) => kernel(|call| {
            call.map(|nanos: i128| {
                Ok(Interval {
                    nanos,
                    ..Interval::default()
                })
            })
        }),
        (T::Interval { .. }, T::Moment { clock: Clock::Time, .. }) => {
            kernel(|call| call.map(|interval: Interval| Ok(interval.nanos.rem_euclid(DAY))))
        }
        (T::List(from), T::List(to)) => {
            let item = conversion(from, to)?;
            kernel(move |call| with_items(&call.arguments[0], |items| call.apply(&item, &[items])))
        }
        _ => return None,
    })
}

fn numeric_to_integer(value: Numeric, excess: Excess) -> Result<i64> {
    let whole = value
        .rescaled(0, excess)
        .map_err(|_| failure(format!("{value} is not a whole number")))?;
    whole.units.try_into().map_err(|_| out_of_range("bigint"))
}

fn from_text(to: &SqlType) -> Option<Kernel> {
    Some(match *to {
        SqlType::Boolean => kernel(|call| call.map(parse_boolean)),
        SqlType::Integer { .. } => kernel(|call| {
            call.map(|text: &str| text.trim_ascii().parse::<i64>().map_err(|_| unreadable(text, "bigint")))
        }),
        SqlType::Numeric(digits) => kernel(move |call| call.map(|text| Numeric::parse(text, digits.excess()))),
        SqlType::Float(width) => kernel(move |call| call.map(|text| width.parse(text))),
        SqlType::Binary => kernel(|call| call.map(parse_bytes)),
        SqlType::Json { is_jsonb: false } => kernel(|call| call.map(|text: &str| json::checked(text).map(|_| text))),
        SqlType::Json { is_jsonb: true } => kernel(|call| {
            call.map(|text: &str| {
                call.grant.afford(json::PARSING_BYTES * text.len())?;
                json::normalized(text)
            })
        }),
        SqlType::Interval { .. } => kernel(|call| call.map(Interval::parse)),
        SqlType::Moment { clock, has_nanos } => {
            let name = to.to_string();
            kernel(move |call| {
                call.map(|text: &str| {
                    let Written { midnight, time, offset } = Written::parse(text, &name, has_nanos)?;
                    let nanos = match clock {
                        Clock::Time => time.filter(|time| *time < DAY),
                        Clock::Date => midnight,
                        Clock::Timestamp => midnight.map(|midnight| midnight + time.unwrap_or(0)),
                        Clock::Timestamptz => midnight.map(|midnight| midnight + time.unwrap_or(0) - offset),
                    };
                    nanos.ok_or_else(|| unreadable(text, &name))
                })
            })
        }
        SqlType::List(ref item) if !matches!(**item, SqlType::List(_)) => {
            let items = conversion(&SqlType::List(Box::new(SqlType::Text)), to)?;
            kernel(move |call| call.apply(&items, &[call.map(list::parse)?]))
        }
        _ => return None,
    })
}

fn parse_boolean(text: &str) -> Result<bool> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let begins = |full: &str| !word.is_empty() && full.starts_with(&word);
    match word.as_str() {
        "1" | "on" => Ok(true),
        "0" | "of" | "off" => Ok(false),
        _ if begins("true") || begins("yes") => Ok(true),
        _ if begins("false") || begins("no") => Ok(false),
        _ => Err(unreadable(text, "boolean")),
    }
}

/// `\x` and hex digits, or text without a backslash.
fn parse_bytes(text: &str) -> Result<Vec<u8>> {
    let byte = |pair: &[u8]| match pair {
        [high, low] => Some((char::from(*high).to_digit(16)? * 16 + char::from(*low).to_digit(16)?) as u8),
        _ => None,
    };
    let bytes = match text.strip_prefix(r"\x") {
        Some(hex) => hex.as_bytes().chunks(2).map(byte).collect(),
        None if text.contains('\\') => None,
        None => Some(text.into()),
    };
    bytes.ok_or_else(|| unreadable(text, "bytea"))
}

fn to_text(from: &SqlType) -> Option<Kernel> {
    Some(match from {
        SqlType::Boolean => kernel(|call| call.map(|value: bool| Ok(if value { "true" } else { "false" }))),
        SqlType::Integer { .. } => kernel(|call| spell::spell(&call.arguments[0])),
        SqlType::Numeric(_) => kernel(|call| call.map(|value: Numeric| Ok(value.to_string()))),
        &SqlType::Float(width) => kernel(move |call| call.map(|value| Ok(width.spell(value)))),
        SqlType::Interval { .. } => kernel(|call| call.map(|value: Interval| Ok(value.to_string()))),
        SqlType::Binary => kernel(|call| {
            call.map(|bytes: &[u8]| {
                Ok(bytes
                    .iter()
                    .fold(r"\x".to_owned(), |hex, byte| hex + &format!("{byte:02x}")))
            })
        }),
        SqlType::Moment { .. } | SqlType::Stored(_) => as_in_output(from),
        SqlType::List(item) if !matches!(**item, SqlType::List(_)) => {
            let item = printing(item)?;
            kernel(move |call| {
                let lists = [with_items(&call.arguments[0], |items| call.apply(&item, &[items]))?];
                let texts = lists[0].as_list::<i32>().values().as_string::<i32>();
                let spell =
                    |items: std::ops::Range<usize>| Ok(list::spell(texts.slice(items.start, items.len()).iter()));
                Call::new(&lists, call.grant).map(spell)
            })
        }
        _ => return None,
    })
}

/// The text that a CSV result has, which is JSON for a list, a struct or a map.
pub fn as_in_output(from: &SqlType) -> Kernel {
    let from = from.clone();
    let data = columns::stored_type(&from);
    kernel(move |call| spell::spell(&columns::export(&call.arguments[0], &from, &data, call.grant)?))
}

/// The text that `concat` and lists show. It is that of a cast, except that booleans are `t` and `f`.
pub fn printing(from: &SqlType) -> Option<Kernel> {
    match from {
        SqlType::Boolean => Some(kernel(|call| call.map(|value: bool| Ok(if value { "t" } else { "f" })))),
        _ => conversion(from, &SqlType::Text),
    }
}

pub fn no_conversion(from: &SqlType, to: &SqlType) -> crate::model::Error {
    let hint = match (from, to.clock()) {
        (SqlType::Integer { .. }, Some(Clock::Date)) => " For a number such as 20260131, write x::text::date.",
        (number, Some(_)) if number.is_number() => " For seconds since 1970, write to_timestamp(x).",
        (SqlType::Moment { .. } | SqlType::Interval { .. }, _) if to.is_number() => {
            " For seconds, write EXTRACT(epoch FROM x)."
        }
        _ => "",
    };
    invalid(format_args!("A value of type {from} cannot become {to}.{hint}"))
}

impl ExpressionNode {
    /// Applies a kernel of one argument. A constant is converted at once, so that its value is known, and a
    /// literal that cannot be read is refused before the job starts.
    pub fn converted(self, kernel: Kernel, ty: SqlType) -> Result<Self> {
        if let Operation::Constant(value) = &self.operation {
            let stop = Stop::default();
            let grant = MemoryGrant::new(limits::RECORD_BYTES, &stop);
            match kernel(&Call::new(std::slice::from_ref(value), &grant)) {
                Ok(value) => return Ok(Self::of_value(value, ty)),
                Err(error) if self.ty == SqlType::Literal => {
                    let is_number = |text: &str| Numeric::parse(text, Excess::Refuse).is_ok();
                    let way_out =
                        match matches!(ty, SqlType::Integer { .. }) && self.value::<&str>().is_some_and(is_number) {
                            true => "Cast it to numeric, as in $x::numeric.",
                            false => "Correct it.",
                        };
                    return Err(invalid(format_args!("{error}. {way_out}")));
                }
                // It fails when it is evaluated, which a CASE around it may prevent.
                Err(_) => {}
            }
        }
        Ok(Self::new(Operation::Call(kernel), vec![self], ty))
    }

    /// A constant whose type says all that is known of it.
    pub fn of_value(value: ArrayRef, ty: SqlType) -> Self {
        let mut node = Self::new(Operation::Constant(value), Vec::new(), ty);
        let known = match node.ty {
            SqlType::Integer { .. } => node.value().map(|value: i64| SqlType::Integer {
                digits: Numeric::from(value).digits(),
            }),
            SqlType::Numeric(_) => node.value().map(|value| SqlType::Numeric(Digits::of(value))),
            SqlType::Interval { .. } => node.value().map(|value: Interval| SqlType::Interval {
                is_whole_days: value.nanos % DAY == 0,
            }),
            _ => None,
        };
        node.ty = known.unwrap_or(node.ty);
        node
    }

    /// The node as a type of the kind of `to`. Its digits and its precision in time follow from its own.
    pub fn cast(mut self, to: &SqlType) -> Result<Self> {
        let reads_items =
            to.list_depth() > 0 && *self.ty.innermost() == SqlType::Text && *to.innermost() != SqlType::Text;
        if reads_items || self.ty == SqlType::Text && *to != SqlType::Text {
            self = self.valued(Use::Cast)?;
        }
        let kernel = conversion(&self.ty, to).ok_or_else(|| no_conversion(&self.ty, to))?;
        let ty = cast_type(&self.ty, to);
        if is_same_layout(&self.ty, to) {
            return Ok(Self {
                ty,
                stored_as: None,
                ..self
            });
        }
        let cannot_fail = matches!(
            (&self.ty, to),
            (SqlType::Integer { .. }, SqlType::Numeric(_) | SqlType::Float(_))
        );
        // An integer is the same number as a `numeric`.
        let plain = self
            .plain
            .clone()
            .filter(|_| cannot_fail && matches!(to, SqlType::Numeric(_)));
        let converted = Self {
            plain,
            ..self.converted(kernel, ty)?
        };
        Ok(if cannot_fail { converted.cheap() } else { converted })
    }

    /// The node as a count or a position. A `numeric` will do if it is whole, as those of `EXTRACT` are.
    pub fn whole_number(self) -> Result<Self> {
        match self.ty {
            SqlType::Numeric(_) | SqlType::Float(_) => {
                let exact = kernel(|call| call.map(|value| numeric_to_integer(value, Excess::Refuse)));
                self.cast(&SqlType::Numeric(Digits::UNKNOWN))?
                    .converted(exact, SqlType::BIGINT)
            }
            SqlType::Boolean => Err(invalid(
                "A boolean stands where a number is needed. Cast it to integer.",
            )),
            _ => self.cast(&SqlType::BIGINT),
        }
    }

    pub fn condition(self) -> Result<Self> {
        if !self.ty.is_untyped() && self.ty != SqlType::Boolean {
            let ty = &self.ty;
            return Err(invalid(format_args!(
                "A value of type {ty} is not true or false. Compare it with something."
            )));
        }
        self.cast(&SqlType::Boolean)
    }
}

pub fn cast_type(from: &SqlType, to: &SqlType) -> SqlType {
    match (from, to) {
        (SqlType::Integer { .. }, SqlType::Integer { .. }) | (SqlType::Interval { .. }, SqlType::Interval { .. }) => {
            from.clone()
        }
        (SqlType::Null, _) => to.clone(),
        (_, SqlType::Integer { .. }) => SqlType::BIGINT,
        (_, SqlType::Numeric(_)) => SqlType::Numeric(from.digits()),
        (_, SqlType::Interval { .. }) => SqlType::INTERVAL,
        (_, &SqlType::Moment { clock, has_nanos }) => SqlType::Moment {
            clock,
            has_nanos: clock != Clock::Date && (has_nanos || from.has_nanos()),
        },
        (SqlType::List(from), SqlType::List(to)) => SqlType::List(Box::new(cast_type(from, to))),
        (_, SqlType::List(to)) => SqlType::List(Box::new(cast_type(&SqlType::Text, to))),
        _ => to.clone(),
    }
}

/// Brings nodes to one type, which is returned with them. `meet` gives the type in which two meet.
pub fn unify(
    nodes: Vec<ExpressionNode>,
    place: &str,
    meet: fn(&SqlType, &SqlType) -> Option<SqlType>,
) -> Result<(Vec<ExpressionNode>, SqlType)> {
    let common = |nodes: &[ExpressionNode]| {
        let mut typed = nodes.iter().map(|node| &node.ty).filter(|ty| !ty.is_untyped());
        let first = typed
            .next()
            .or_else(|| nodes.iter().map(|node| &node.ty).find(|ty| **ty != SqlType::Null));
        typed.try_fold(first.cloned().unwrap_or(SqlType::Null).settled(), |so_far, next| {
            meet(&so_far, next).ok_or_else(|| {
                invalid(format_args!(
                    "{place} cannot mix {so_far} and {next}. Cast one to the type of the other."
                ))
            })
        })
    };
    let nodes = readings::choices(nodes)?;
    let target = common(&nodes)?;
    let nodes = nodes
        .into_iter()
        .map(|node| node.cast(&target))
        .collect::<Result<Vec<_>>>()?;
    // The literals now have their own digits.
    let mut ty = common(&nodes)?;
    if let SqlType::Moment { has_nanos, .. } = &mut ty {
        // 64 bits of nanoseconds end in 2262, so `coalesce(ends, '9999-12-31')` is stored in microseconds.
        *has_nanos &= nodes
            .iter()
            .filter_map(ExpressionNode::value::<i128>)
            .all(|nanos| i64::try_from(nanos).is_ok());
    }
    Ok((nodes, ty))
}
