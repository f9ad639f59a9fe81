//! `AT TIME ZONE`: between instants, and what the clocks of a zone show.

use arrow::array::timezone::Tz;
use chrono::{Datelike, Offset, TimeZone};

use crate::expression::tree::ExpressionNode;
use crate::expression::types::{Clock, SqlType, invalid};
use crate::expression::values::calendar::{self, DAY, SECOND};
use crate::expression::values::failure;
use crate::expression::values::interval::Interval;
use crate::model::doubt::Use;
use crate::model::error::quoted;
use crate::model::{Error, Result};

#[derive(Clone, Copy)]
enum Zone {
    Named(Tz),
    /// Nanoseconds east of UTC.
    Fixed(i128),
}

impl Zone {
    /// PostgreSQL reads `+01:00` as west of UTC, and `CET` as without summer time. Few mean that, so both are refused.
    fn named(name: &str) -> Result<Self> {
        if ["UTC", "GMT"].iter().any(|utc| utc.eq_ignore_ascii_case(name)) {
            return Ok(Self::Fixed(0));
        }
        let zone = name.parse::<Tz>().ok().filter(|_| name.contains('/'));
        zone.map(Self::Named).ok_or_else(|| {
            failure(format!(
                "{} names no time zone; write one such as 'Europe/Oslo', 'UTC', or INTERVAL '1 hour' for east of UTC",
                quoted(name)
            ))
        })
    }

    fn fixed(offset: Interval) -> Result<Self> {
        if offset.months != 0 || offset.days != 0 {
            return Err(failure("the offset of a time zone has no months or days"));
        }
        Ok(Self::Fixed(offset.nanos / SECOND * SECOND))
    }

    fn offset_at(self, instant: i128) -> Result<i128> {
        /// About 1700, before any zone changed.
        const EARLIEST: i128 = -270 * 365 * DAY;
        /// The library lists no changes after this year.
        const LAST_YEAR: i32 = 2099;
        let zone = match self {
            Self::Named(zone) => zone,
            Self::Fixed(offset) => return Ok(offset),
        };
        let mut moment = calendar::to_chrono(instant.max(EARLIEST))?;
        if moment.year() > LAST_YEAR {
            // Rules go by the month and the weekday, so they hold alike in a year where this date has the same weekday.
            let day = if moment.month() == 2 {
                moment.day().min(28)
            } else {
                moment.day()
            };
            let date = moment.with_day(day).unwrap_or(moment);
            let mut in_listed_years = (2000..=LAST_YEAR).rev().filter_map(|year| date.with_year(year));
            moment = in_listed_years
                .find(|other| other.weekday() == date.weekday())
                .unwrap_or(date);
        }
        Ok(i128::from(zone.offset_from_utc_datetime(&moment).fix().local_minus_utc()) * SECOND)
    }

    fn to_local(self, instant: i128) -> Result<i128> {
        Ok(instant + self.offset_at(instant)?)
    }

    /// A time that the clocks skipped has the offset from before the change, and one that they repeated that from after.
    fn to_instant(self, local: i128) -> Result<i128> {
        let later = self.offset_at(local + DAY)?;
        let has_changed = self.offset_at(local - later)? == later;
        Ok(local
            - if has_changed {
                later
            } else {
                self.offset_at(local - DAY)?
            })
    }
}

/// For a value of which it is not plain whether it is an instant.
pub fn unclear_clock() -> Error {
    invalid(
        "AT TIME ZONE needs to know what it converts. Write x::timestamp for the zone's own time, or x::timestamptz \
         for an instant.",
    )
}

/// A `timestamp` is read as the zone's time and gives a `timestamptz`, and the other way round.
pub fn at_time_zone(moment: ExpressionNode, zone: ExpressionNode) -> Result<ExpressionNode> {
    let mut moment = moment.valued(Use::Cast)?;
    if moment.ty.is_untyped() {
        moment = moment.cast(&SqlType::moment(Clock::Timestamptz))?;
    }
    type Shift = fn(Zone, i128) -> Result<i128>;
    let (clock, shift): (Clock, Shift) = match moment.ty.clock() {
        Some(Clock::Timestamp) => (Clock::Timestamptz, Zone::to_instant),
        Some(Clock::Timestamptz) => (Clock::Timestamp, Zone::to_local),
        _ => return Err(unclear_clock()),
    };
    let has_nanos = moment.ty.has_nanos();
    let ty = SqlType::Moment { clock, has_nanos };
    let convert = move |nanos: i128, zone: Zone| {
        if calendar::is_infinite(nanos) {
            return Ok(nanos);
        }
        calendar::checked(shift(zone, nanos)?)
    };
    if matches!(zone.ty, SqlType::Interval { .. }) {
        return Ok(ExpressionNode::call(vec![moment, zone], ty, move |call| {
            call.map2(|nanos: i128, offset: Interval| convert(nanos, Zone::fixed(offset)?))
        }));
    }
    let zone = zone.cast(&SqlType::Text)?;
    if let Some(name) = zone.value::<&str>() {
        Zone::named(name).map_err(|error| invalid(format_args!("{error}.")))?;
    }
    Ok(ExpressionNode::call(vec![moment, zone], ty, move |call| {
        let mut last = ("UTC", Zone::Fixed(0));
        call.map2(|nanos: i128, name: &str| {
            if name != last.0 {
                last = (name, Zone::named(name)?);
            }
            convert(nanos, last.1)
        })
    }))
}
