//! What a refresh asks of a view's job, and when its schedule is due.
//!
//! A schedule goes by its zone's wall clock. Times that summer time skips run once, at the end of the gap, and a time
//! that comes twice runs at the first.

use chrono::{DateTime, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};
use croner::parser::{CronParser, FixedTimeRule, Year};

use super::definition::{Refresh, Schedule};
use super::expansion::Expanded;
use crate::model::connection::SendMode;
use crate::model::dataset::now;
use crate::model::error::quoted;
use crate::model::inputs::InputSource;
use crate::model::spec::SaveMode;
use crate::model::{Code, Result, names};

/// Room to list every value of every field.
const MAX_CRON_BYTES: usize = 1_000;

/// How far a refresh has come with its first input. It counts rows, so compaction leaves it true.
#[derive(Clone)]
pub struct Watermark {
    /// Of all else that the rows of a run depend on.
    pub digest: String,
    pub rows: u64,
}

impl Schedule {
    fn time_zone(&self) -> Result<Tz> {
        let Some(name) = &self.zone else { return Ok(Tz::UTC) };
        name.parse().map_err(|_| {
            let hint = names::suggest(name, TZ_VARIANTS.iter().map(|zone| zone.name()));
            let detail = format!("There is no time zone {}. {hint}", quoted(name));
            Code::InvalidRequest.because(detail).at("/refresh/zone")
        })
    }

    fn next_after(&self, time: DateTime<Utc>) -> Result<DateTime<Utc>> {
        let invalid = |cause: &str| {
            let detail = format!(
                "{} cannot be a schedule ({}). Give the minute, hour, day, month and weekday, such as 0 6 * * *.",
                quoted(&self.cron),
                cause.trim_end_matches('.')
            );
            Code::InvalidRequest.because(detail).at("/refresh/cron")
        };
        if self.cron.len() > MAX_CRON_BYTES {
            return Err(invalid("it is longer than 1,000 bytes"));
        }
        // By its default rule, a list such as `30 2,14 * * *` would run twice in a repeated hour, and never in a gap.
        let parser = CronParser::builder()
            .fixed_time_rule(FixedTimeRule::All)
            .year(Year::Disallowed)
            .build();
        let cron = parser.parse(&self.cron).map_err(|error| invalid(&error.to_string()))?;
        let next = cron.find_next_occurrence(&time.with_timezone(&self.time_zone()?), false);
        next.map(|next| next.to_utc())
            .map_err(|_| invalid("that day never comes"))
    }
}

impl Refresh {
    /// When the clock next starts it.
    pub fn next_run(&self) -> Result<Option<DateTime<Utc>>> {
        match self {
            Self::OnWrite(_) => Ok(None),
            Self::Schedule(schedule) => schedule.next_after(now()).map(Some),
        }
    }

    /// Refuses a job that could not run again and again by itself. Pointers lead into the view's body. It may search
    /// the calendar for long, so it is not for a thread that serves HTTP.
    pub fn check(&self, job: &Expanded) -> Result<()> {
        self.next_run()?;
        let invalid = |pointer: &str, detail: &str| Err(Code::InvalidJob.because(detail).at(pointer));
        let (save, send) = (job.spec.save(), job.spec.send_to.as_ref());
        if save.is_none() && send.is_none() {
            let detail =
                "A refresh needs a place for its rows. Give the job save_as or send_to, with the mode replace.";
            return invalid("/refresh", detail);
        }
        const ONLY_ONCE: &str = "The mode create works once, and a refresh runs again. Give a mode such as replace.";
        if save.as_ref().is_some_and(|save| save.mode == SaveMode::Create) {
            return invalid("/job/save_as", ONLY_ONCE);
        }
        if send.is_some_and(|send| send.mode == SendMode::Create) {
            return invalid("/job/send_to", ONLY_ONCE);
        }
        if save.is_some_and(|save| save.if_match.is_some()) {
            let detail = "Each refresh gives its dataset a new etag. Leave if_match out.";
            return invalid("/job/save_as/if_match", detail);
        }
        let missing = job.missing_params();
        if !missing.is_empty() {
            let detail = format!(
                "A refresh has no caller to give {}. Give each a default in params.",
                names::list(missing.iter().map(String::as_str))
            );
            return invalid("/job/params", &detail);
        }
        // The job's own check names what is wrong with its inputs.
        let mut inputs = job.spec.stored_inputs().unwrap_or_default();
        inputs.retain(|input| !matches!(input.source, InputSource::Rows(_)));
        let reads_only_connections =
            !inputs.is_empty() && (inputs.iter()).all(|input| matches!(input.source, InputSource::Connection(_)));
        if reads_only_connections && matches!(self, Self::OnWrite(_)) {
            let detail = "joind sees no writes to a connection, and the job reads no dataset. Give a schedule, such \
                          as {\"cron\": \"0 6 * * *\"}.";
            return invalid("/refresh", detail);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first three after `start`, in UTC.
    fn runs(cron: &str, zone: &str, start: &str) -> [String; 3] {
        let schedule = Schedule {
            cron: cron.into(),
            zone: Some(zone.into()),
        };
        let mut time: DateTime<Utc> = start.parse().unwrap();
        std::array::from_fn(|_| {
            // A run is queued a moment after its time.
            time = schedule
                .next_after(time + chrono::TimeDelta::milliseconds(300))
                .unwrap();
            time.format("%m-%d %H:%M").to_string()
        })
    }

    #[test]
    fn a_time_that_summer_time_skips_runs_once() {
        // On 29 March 2026, Oslo's clocks go from 02:00 to 03:00, at 01:00 UTC.
        let oslo = |cron| runs(cron, "Europe/Oslo", "2026-03-29T00:15:00Z");
        assert_eq!(oslo("30 2 * * *"), ["03-29 01:00", "03-30 00:30", "03-31 00:30"]);
        assert_eq!(oslo("30 2,14 * * *"), ["03-29 01:00", "03-29 12:30", "03-30 00:30"]);
        assert_eq!(oslo("*/30 * * * *"), ["03-29 00:30", "03-29 01:00", "03-29 01:30"]);
        // Santiago has no midnight on 6 September 2026.
        assert_eq!(
            runs("@daily", "America/Santiago", "2026-09-04T12:00:00Z"),
            ["09-05 04:00", "09-06 04:00", "09-07 03:00"]
        );
    }

    #[test]
    fn a_time_that_comes_twice_runs_once() {
        // On 25 October 2026, Oslo's clocks go from 03:00 to 02:00, at 01:00 UTC.
        let oslo = |cron| runs(cron, "Europe/Oslo", "2026-10-24T23:45:00Z");
        assert_eq!(oslo("30 2 * * *"), ["10-25 00:30", "10-26 01:30", "10-27 01:30"]);
        assert_eq!(oslo("30 2,14 * * *"), ["10-25 00:30", "10-25 13:30", "10-26 01:30"]);
        assert_eq!(oslo("*/30 * * * *"), ["10-25 00:00", "10-25 00:30", "10-25 02:00"]);
        // As after a restart within the repeated hour.
        assert_eq!(
            runs("30 2 * * *", "Europe/Oslo", "2026-10-25T01:10:00Z")[0],
            "10-26 01:30"
        );
    }

    #[test]
    fn a_morning_stays_a_morning_over_a_change_of_clock() {
        assert_eq!(
            runs("0 6 * * *", "America/New_York", "2026-03-07T00:00:00Z"),
            ["03-07 11:00", "03-08 10:00", "03-09 10:00"]
        );
    }
}
