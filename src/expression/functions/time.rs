//! Functions of dates, times and intervals. Patterns are `strftime`'s.

use std::fmt::Write;

use arrow::datatypes::{DataType, i256};
use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate};

use super::{Function, MANY, as_texts, exactly, function};
use crate::expression::call::Call;
use crate::expression::fixed_point::FixedPoint;
use crate::expression::tree::ExpressionNode;
use crate::expression::types::{Clock, Digits, SqlType, invalid};
use crate::expression::values::calendar::{self, DAY, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND};
use crate::expression::values::failure;
use crate::expression::values::interval::{Interval, MONTH_DAYS};
use crate::expression::values::numeric::{Excess, Numeric, power_of_ten};
use crate::model::doubt::Use;
use crate::model::error::quoted;
use crate::model::{Error, Result, names};

pub const FUNCTIONS: &[Function] = &[
    function("date_trunc", 2..=2, date_trunc),
    function("date_part", 2..=2, date_part),
    function("make_date", 3..=3, |parts| {
        let operands = parts
            .into_iter()
            .map(ExpressionNode::whole_number)
            .collect::<Result<_>>()?;
        Ok(ExpressionNode::call(operands, SqlType::DATE, |call| {
            call.map3(calendar::from_parts)
        }))
    }),
    function("to_date", 1..=MANY, |arguments| to_moment(arguments, Clock::Date)),
    function("to_timestamp", 1..=MANY, |arguments| {
        to_moment(arguments, Clock::Timestamp)
    }),
    function("to_char", 2..=2, to_char),
];

#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// A unit of this many nanoseconds, up to the hour.
    Time(i128),
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
}

const FIELDS: [(&str, Field); 19] = [
    ("nanosecond", Field::Time(1)),
    ("microsecond", Field::Time(MICROSECOND)),
    ("millisecond", Field::Time(MILLISECOND)),
    ("second", Field::Time(SECOND)),
    ("minute", Field::Time(MINUTE)),
    ("hour", Field::Time(HOUR)),
    ("day", Field::Day),
    ("week", Field::Week),
    ("month", Field::Month),
    ("quarter", Field::Quarter),
    ("year", Field::Year),
    ("decade", Field::Decade),
    ("century", Field::Century),
    ("millennium", Field::Millennium),
    ("dow", Field::DayOfWeek),
    ("isodow", Field::IsoDayOfWeek),
    ("doy", Field::DayOfYear),
    ("isoyear", Field::IsoYear),
    ("epoch", Field::Epoch),
];

impl Field {
    fn named(name: &str) -> Result<Self> {
        let lower = name.to_lowercase();
        let singular = lower.strip_suffix('s').unwrap_or(&lower);
        FIELDS
            .iter()
            .find(|(known, _)| *known == singular)
            .map(|(_, field)| *field)
            .ok_or_else(|| {
                invalid(format_args!(
                    "There is no field {}. {}",
                    quoted(name),
                    names::suggest(name, FIELDS.map(|(known, _)| known))
                ))
            })
    }

    /// The digits of its value. Those for seconds and less have a fraction, as does the epoch.
    fn digits(self, ty: &SqlType) -> Digits {
        let finest = if ty.has_nanos() { 1 } else { MICROSECOND };
        match self {
            Self::Time(unit) if unit <= SECOND => {
                Digits::uniform((MINUTE / unit).ilog10() + 1, (unit / finest).max(1).ilog10())
            }
            Self::Epoch if ty.clock() == Some(Clock::Date) => Digits::uniform(13, 0),
            Self::Epoch => Digits::uniform(16, (SECOND / finest).ilog10()),
            _ => Digits::uniform(9, 0),
        }
    }

    /// `nanos` is a time of day, or the time of an interval.
    fn of_time(unit: i128, nanos: i128) -> Result<Numeric> {
        match unit {
            HOUR => in_unit(nanos / HOUR, 1),
            MINUTE => in_unit(nanos % HOUR / MINUTE, 1),
            _ => in_unit(nanos % MINUTE, unit),
        }
    }

    fn of_moment(self, nanos: i128) -> Result<Numeric> {
        let nanos = calendar::finite(nanos)?;
        match (self, self.of_date()) {
            (_, Some(of_date)) => Ok(i64::from(of_date(calendar::date_of(nanos)?)).into()),
            (Self::Time(unit), None) => Self::of_time(unit, calendar::time_of_day(nanos)),
            (_, None) => in_unit(nanos, SECOND),
        }
    }

    /// Nothing for a field that depends on the time of day.
    fn of_date(self) -> Option<fn(NaiveDate) -> i32> {
        let of_date: fn(NaiveDate) -> i32 = match self {
            Self::Epoch | Self::Time(_) => return None,
            Self::Day => |date| date.day() as i32,
            Self::Week => |date| date.iso_week().week() as i32,
            Self::Month => |date| date.month() as i32,
            Self::Quarter => |date| date.quarter() as i32,
            Self::Year => |date| date.year(),
            Self::Decade => |date| date.year() / 10,
            Self::Century => |date| (date.year() + 99) / 100,
            Self::Millennium => |date| (date.year() + 999) / 1000,
            Self::DayOfWeek => |date| date.weekday().num_days_from_sunday() as i32,
            Self::IsoDayOfWeek => |date| date.weekday().number_from_monday() as i32,
            Self::DayOfYear => |date| date.ordinal() as i32,
            Self::IsoYear => |date| date.iso_week().year(),
        };
        Some(of_date)
    }

    fn of_interval(self, Interval { months, days, nanos }: Interval) -> Result<Numeric> {
        /// In the epoch a year has 365.25 days.
        const YEAR: i128 = 365 * DAY + 6 * HOUR;
        let years = months / 12;
        let count = match self {
            Self::Epoch => {
                let days = i128::from(months % 12 * MONTH_DAYS) + i128::from(days);
                return in_unit(i128::from(years) * YEAR + days * DAY + nanos, SECOND);
            }
            Self::Time(unit) => return Self::of_time(unit, nanos),
            Self::Day => days,
            Self::Week => days / 7,
            Self::Month => months % 12,
            Self::Quarter => months % 12 / 3 + if months < 0 { -1 } else { 1 },
            Self::Year => years,
            Self::Decade => years / 10,
            Self::Century => years / 100,
            Self::Millennium => years / 1000,
            _ => return Err(failure("an interval has no such field")),
        };
        Ok(i64::from(count).into())
    }

    /// The first moment of the unit in which `nanos` lies. A century begins with its year 1.
    fn start(self, nanos: i128) -> Result<i128> {
        if calendar::is_infinite(nanos) {
            return Ok(nanos);
        }
        if let Self::Time(unit) = self {
            // Each unit divides a day, which fits in 64 bits.
            let time = calendar::time_of_day(calendar::checked(nanos)?);
            return Ok(nanos - i128::from(time as u64 % unit as u64));
        }
        let date = calendar::date_of(nanos)?;
        let days_before = |days: u32| Ok((calendar::days_in(nanos) - i128::from(days)) * DAY);
        let year = i64::from(date.year());
        let month = i64::from(date.month());
        match self {
            Self::Day => days_before(0),
            Self::Week => days_before(date.weekday().num_days_from_monday()),
            Self::Month => days_before(date.day0()),
            Self::Quarter => calendar::from_parts(year, (month - 1) / 3 * 3 + 1, 1),
            Self::Year => days_before(date.ordinal0()),
            Self::Decade => calendar::from_parts(year / 10 * 10, 1, 1),
            Self::Century => calendar::from_parts((year - 1) / 100 * 100 + 1, 1, 1),
            Self::Millennium => calendar::from_parts((year - 1) / 1000 * 1000 + 1, 1, 1),
            _ => Err(failure("this field is not a unit of time")),
        }
    }
}

/// `count / unit`, where `unit` is a power of ten.
fn in_unit(count: i128, unit: i128) -> Result<Numeric> {
    debug_assert_eq!(power_of_ten(unit.ilog10()), unit);
    Numeric::fit(i256::from_i128(count), unit.ilog10().into(), Excess::Refuse)
}

fn written_text(node: &ExpressionNode) -> Option<&str> {
    matches!(node.ty, SqlType::Literal | SqlType::Text)
        .then(|| node.value())
        .flatten()
}

fn field_name(node: &ExpressionNode) -> Result<&str> {
    written_text(node).ok_or_else(|| invalid("The first argument must name a field in single quotes, such as 'month'."))
}

fn not_a_moment(ty: &SqlType) -> Error {
    invalid(format_args!(
        "A value of type {ty} is not a date or a timestamp. Cast it to one."
    ))
}

/// Text is read as a timestamp.
fn as_moment(node: ExpressionNode) -> Result<ExpressionNode> {
    match &node.ty {
        SqlType::Moment { .. } => Ok(node),
        SqlType::Null | SqlType::Literal | SqlType::Text => node.cast(&SqlType::TIMESTAMP),
        other => Err(not_a_moment(other)),
    }
}

fn check_field_of(moment: &ExpressionNode, field: Field, name: &str) -> Result<()> {
    if moment.ty.clock() == Some(Clock::Time) && !matches!(field, Field::Time(_) | Field::Epoch) {
        return Err(invalid(format_args!("A time of day has no {name}. Use a timestamp.")));
    }
    Ok(())
}

pub fn extract(name: &str, source: ExpressionNode) -> Result<ExpressionNode> {
    let field = Field::named(name)?;
    let is_interval = matches!(source.ty, SqlType::Interval { .. });
    let source = if is_interval { source } else { as_moment(source)? };
    check_field_of(&source, field, name)?;
    let digits = field.digits(&source.ty);
    let scaled = move |value: Numeric| value.rescaled(digits.scale.into(), Excess::Refuse);
    let number = source
        .moment_column()
        .and_then(|column| FixedPoint::date_field(column, field.of_date()?));
    let node = ExpressionNode::call(vec![source], SqlType::Numeric(digits), move |call| {
        if is_interval {
            call.map(|interval| field.of_interval(interval).and_then(scaled))
        } else {
            call.map(|nanos| field.of_moment(nanos).and_then(scaled))
        }
    });
    let node = node.computed_as(number);
    Ok(match digits {
        Digits {
            scale: 0, whole: ..=9, ..
        } => node.stored_as(DataType::Int32),
        Digits { scale: 0, .. } => node.stored_as(DataType::Int64),
        _ => node,
    })
}

/// It is `EXTRACT` as a float. A field without a fraction is stored as an integer all the same.
fn date_part(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let [name, source] = exactly(arguments);
    let exact = extract(field_name(&name)?, source)?;
    let stored_as = exact.stored_as.clone();
    let mut float = exact.cast(&SqlType::DOUBLE)?;
    float.stored_as = stored_as;
    Ok(float)
}

fn date_trunc(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let [name, moment] = exactly(arguments);
    let name = field_name(&name)?;
    let field = Field::named(name)?;
    let mut moment = as_moment(moment)?;
    check_field_of(&moment, field, name)?;
    if moment.ty.clock() == Some(Clock::Date) {
        moment = moment.cast(&SqlType::TIMESTAMP)?;
    }
    field
        .start(0)
        .map_err(|_| invalid(format_args!("{name} is not a unit. Use one such as day or month.")))?;
    let ty = moment.ty.clone();
    Ok(ExpressionNode::call(vec![moment], ty, move |call| {
        if matches!(field, Field::Time(_)) {
            return call.map(|nanos| field.start(nanos));
        }
        // Rows are often in the order of time, so that many in a row have one day.
        let (mut day, mut start) = (0..0, 0);
        call.map(|nanos: i128| {
            if !day.contains(&nanos) {
                start = field.start(nanos)?;
                let midnight = calendar::days_in(nanos) * DAY;
                day = midnight..midnight + if calendar::is_infinite(nanos) { 1 } else { DAY };
            }
            Ok(start)
        })
    }))
}

/// PostgreSQL's patterns, such as `YYYY-MM`, would be taken as plain text.
fn check_pattern(pattern: &str) -> Result<()> {
    if pattern.contains('%') && StrftimeItems::new(pattern).parse().is_ok() {
        return Ok(());
    }
    Err(failure(format!(
        "{} is not a pattern of strftime, such as '%Y-%m-%d %H:%M:%S'",
        quoted(pattern)
    )))
}

fn as_patterns(patterns: Vec<ExpressionNode>) -> Result<Vec<ExpressionNode>> {
    for pattern in patterns.iter().filter_map(written_text) {
        check_pattern(pattern).map_err(|error| invalid(format_args!("{error}.")))?;
    }
    as_texts(patterns)
}

fn to_moment(mut arguments: Vec<ExpressionNode>, clock: Clock) -> Result<ExpressionNode> {
    let ty = SqlType::moment(clock);
    let patterns = as_patterns(arguments.split_off(1))?;
    let [source] = exactly(arguments);
    if !patterns.is_empty() {
        let operands = std::iter::once(source.cast(&SqlType::Text)?).chain(patterns).collect();
        return Ok(ExpressionNode::call(operands, ty, move |call| {
            read_by_patterns(call, clock)
        }));
    }
    let source = source.valued(Use::Cast)?;
    match clock {
        _ if !source.ty.is_number() => source.cast(&ty),
        Clock::Date => Ok(ExpressionNode::call(vec![source.whole_number()?], ty, |call| {
            call.map(|days: i64| calendar::checked(i128::from(days) * DAY))
        })),
        _ => Ok(ExpressionNode::call(vec![source.cast(&SqlType::DOUBLE)?], ty, |call| {
            call.map(from_epoch)
        })),
    }
}

/// Rounds to microseconds at the step at which PostgreSQL does, which counts from the year 2000.
fn from_epoch(seconds: f64) -> Result<i128> {
    const YEAR_2000: i128 = 946_684_800;
    let micros = ((seconds - YEAR_2000 as f64) * 1e6).round_ties_even();
    if micros.is_nan() {
        return Err(calendar::outside_calendar());
    }
    calendar::checked(i128::from(micros as i64) * MICROSECOND + YEAR_2000 * SECOND)
}

/// The first argument, by the first of the other arguments that fits it.
fn read_by_patterns(call: &Call, clock: Clock) -> Result<arrow::array::ArrayRef> {
    let readers: Vec<_> = (0..call.arguments.len())
        .map(|position| call.reader::<&str>(position))
        .collect();
    call.each_whole_row(|row| {
        let text = readers[0](row);
        let found = readers[1..]
            .iter()
            .find_map(|pattern| read_by_pattern(text, pattern(row)));
        let unfit = || {
            failure(format!(
                "{} does not fit the pattern {}",
                quoted(text),
                quoted(readers[1](row))
            ))
        };
        let (local, offset) = found.ok_or_else(unfit)?;
        calendar::checked(if clock == Clock::Date {
            local - local.rem_euclid(DAY)
        } else {
            local - offset
        })
    })
}

/// The local time and its offset. What the pattern leaves out is the first month, day, hour or minute.
fn read_by_pattern(text: &str, pattern: &str) -> Option<(i128, i128)> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(pattern)).ok()?;
    if parsed.timestamp().is_none() {
        if parsed.to_naive_date().is_err() && parsed.day().is_none() {
            parsed.set_month(parsed.month().unwrap_or(1).into()).ok()?;
            parsed.set_day(1).ok()?;
        }
        if parsed.hour_mod_12().is_none() {
            parsed.set_hour(0).ok()?;
        }
        parsed.set_minute(parsed.minute().unwrap_or(0).into()).ok()?;
    }
    let offset = parsed.offset().unwrap_or(0);
    let local = calendar::from_chrono(parsed.to_naive_datetime_with_offset(offset).ok()?).ok()?;
    Some((calendar::round(local, MICROSECOND, 0), i128::from(offset) * SECOND))
}

fn to_char(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    /// `%+` gives 35 characters for its 2.
    const MAX_GROWTH: usize = 18;
    let patterns = arguments.split_off(1);
    let [moment] = exactly(arguments);
    let operands = std::iter::once(as_moment(moment)?)
        .chain(as_patterns(patterns)?)
        .collect();
    Ok(ExpressionNode::call(operands, SqlType::Text, |call| {
        let mut checked = None;
        call.map2(|nanos, pattern: &str| {
            if checked.replace(pattern) != Some(pattern) {
                call.grant.afford(pattern.len() * MAX_GROWTH)?;
                check_pattern(pattern)?;
            }
            let mut text = String::new();
            write!(text, "{}", calendar::to_chrono(nanos)?.and_utc().format(pattern))
                .map_err(|_| failure(format!("{} cannot be used to write a time", quoted(pattern))))?;
            Ok(text)
        })
    }))
}
