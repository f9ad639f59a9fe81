//! Picks the reading that a column's cells were written in.

use super::profile::{ExampleCell, Profile};
use super::rule::{ColumnRule, FileKind, Reading};
use crate::model::Type;

/// `192.168.100.200` has more digits than this, and is an address rather than a grouped number.
const MAX_GROUPED_DIGITS: u32 = 9;

pub enum ReadingChoice<'a> {
    One(Reading, Type),
    /// Several readings fit.
    Ambiguous {
        example: &'a ExampleCell,
        settling_option: String,
    },
    None,
}

/// A reading that every cell fits, and that changes some.
struct Conversion<'a> {
    reading: Reading,
    ty: Type,
    example: &'a ExampleCell,
}

impl<'a> Conversion<'a> {
    fn chosen(self) -> ReadingChoice<'a> {
        ReadingChoice::One(self.reading, self.ty)
    }
}

struct Evidence<'a> {
    rule: &'a ColumnRule,
    profile: &'a Profile,
}

pub fn choose_reading<'a>(rule: &'a ColumnRule, profile: &'a Profile) -> ReadingChoice<'a> {
    let evidence = Evidence { rule, profile };
    if let Some(patterned) = evidence.conversion(Reading::Pattern) {
        return patterned.chosen();
    }
    if let Some(ty) = evidence.type_under(Reading::Plain) {
        // `1.234` is plain, but in a file of semicolons it is as likely to be a thousand and more.
        return match evidence.conversion(Reading::Comma) {
            Some(rival) if rule.earlier_numbers == Some(Reading::Comma) => rival.chosen(),
            Some(rival) if rule.file_kind == FileKind::Semicolons && rule.earlier_numbers.is_none() => {
                evidence.ambiguous_mark(rival.example)
            }
            _ => ReadingChoice::One(Reading::Plain, ty),
        };
    }
    if let Some(number) = rule.earlier_numbers.and_then(|earlier| evidence.conversion(earlier))
        && rule.extends_typed_column
    {
        return number.chosen();
    }
    if let Some(number) = evidence
        .conversion(Reading::Point)
        .or_else(|| evidence.conversion(Reading::Comma))
    {
        return evidence.choose_number(number);
    }
    match evidence
        .conversion(Reading::DayFirst)
        .or_else(|| evidence.conversion(Reading::MonthFirst))
    {
        Some(date) => evidence.choose_date(date),
        None => ReadingChoice::None,
    }
}

impl<'a> Evidence<'a> {
    fn type_under(&self, reading: Reading) -> Option<Type> {
        if !self.profile.is_open(self.rule, reading) {
            return None;
        }
        let stats = self.profile.stats(reading);
        stats.type_of_kind(self.rule.declared.unwrap_or(stats.kind()))
    }

    fn fits(&self, reading: Reading) -> bool {
        self.type_under(reading).is_some()
    }

    fn conversion(&self, reading: Reading) -> Option<Conversion<'a>> {
        let example = self.profile.tally(reading).first_change.as_ref()?;
        Some(Conversion {
            reading,
            ty: self.type_under(reading)?,
            example,
        })
    }

    fn ambiguous_mark(&self, example: &'a ExampleCell) -> ReadingChoice<'a> {
        let name = self.rule.name();
        ReadingChoice::Ambiguous {
            example,
            settling_option: format!("decimal.{name}=. or decimal.{name}=,"),
        }
    }

    fn choose_number(&self, number: Conversion<'a>) -> ReadingChoice<'a> {
        let rule = self.rule;
        let stats = self.profile.stats(number.reading);
        let is_point = number.reading == Reading::Point;
        let is_among_commas = rule.file_kind == FileKind::Commas;
        // Some cell uses the decimal mark, as `1,234.5` does and `1,234` does not.
        let shows_mark = stats.has_decimals() || stats.needs_float();
        // `12 345` and `12'345` have neither mark, and read the same under both.
        let has_point_or_comma = number.example.cell.iter().any(|byte| matches!(byte, b'.' | b','));

        let differs_with_comma = shows_mark || has_point_or_comma || self.profile.stats(Reading::Comma).has_decimals();
        let has_rival = is_point && self.fits(Reading::Comma) && differs_with_comma;
        // In a file of commas, a column that is declared a number has a point.
        let is_point_by_custom = rule.is_strict() && is_among_commas && shows_mark;
        if has_rival && !is_point_by_custom {
            return self.ambiguous_mark(number.example);
        }

        let is_address = !is_point && !shows_mark && stats.whole_digits() > MAX_GROUPED_DIGITS;
        // Among commas, `"1,5"` may as well be a list.
        let is_mark_known = rule.decimal_mark.is_some() || shows_mark && (is_point || !is_among_commas);
        if rule.is_strict() || is_mark_known && !is_address {
            number.chosen()
        } else if is_address || !has_point_or_comma {
            // Digits in groups, such as a telephone number, stay text without a warning.
            ReadingChoice::None
        } else {
            self.ambiguous_mark(number.example)
        }
    }

    fn choose_date(&self, date: Conversion<'a>) -> ReadingChoice<'a> {
        let ambiguity = self.profile.tally(date.reading).ambiguity;
        // One `13/01/2024` settles the order for the whole column.
        let is_order_open = ambiguity.order && self.fits(Reading::DayFirst) && self.fits(Reading::MonthFirst);
        let as_earlier = self.rule.earlier_dates.and_then(|earlier| self.conversion(earlier));
        if let Some(date) = as_earlier.filter(|_| !ambiguity.century) {
            return date.chosen();
        }
        if ambiguity.century || is_order_open {
            let settling_option = format!("date_format.{}, such as %d/%m/%Y or %m/%d/%y", self.rule.name());
            return ReadingChoice::Ambiguous {
                example: date.example,
                settling_option,
            };
        }
        date.chosen()
    }
}
