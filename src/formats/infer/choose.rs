//! Picks the reading that a column's cells were written in.

use super::profile::Profile;
use super::rule::{Candidate, ColumnRule, FileKind};
use super::tally::ExampleCell;
use crate::formats::value::units;
use crate::model::conventions::Convention;
use crate::model::{Kind, Type};

/// `192.168.100.200` has more digits than this, and is an address rather than a grouped number.
const MAX_GROUPED_DIGITS: u32 = 9;
/// From this many digits on, groups such as `123 456` that all have one length are a code.
const CODE_DIGITS: u32 = 6;

pub enum Choice<'a> {
    One(Candidate, Type),
    /// The cells do not show which of these is meant, or whether the one is.
    Rivals(Vec<(Candidate, Type)>, &'a ExampleCell),
    /// Digits that are no numbers, such as telephone numbers.
    Codes,
    None,
}

/// What a file's columns show by their own cells. It bears on those that show nothing.
#[derive(Default)]
pub struct FileHabits {
    conventions: Vec<Convention>,
    /// A column of numbers, dates or booleans has `NULL`.
    pub spells_null: bool,
}

impl FileHabits {
    pub fn of<'a>(columns: impl Iterator<Item = (&'a ColumnRule, &'a Profile)>) -> Self {
        let mut habits = Self::default();
        for (rule, profile) in columns.filter(|(rule, profile)| !rule.is_known_text() && profile.values() > 0) {
            let choice = Evidence {
                rule,
                profile,
                file: None,
            }
            .choose();
            habits.spells_null |= profile.signs.null_words.count > 0 && is_typed(&choice, profile);
            if let Choice::One(candidate, _) = choice
                && let Some(shown) = convention(rule, profile, candidate)
                // `3.120` is read with a point, but shows none.
                && !(shown == Convention::DecimalPoint && profile.is_open(rule, Candidate::Comma))
                && !habits.conventions.contains(&shown)
            {
                habits.conventions.push(shown);
            }
        }
        habits
    }

    fn shows(&self, candidate: Candidate) -> bool {
        let mut shown = self.conventions.iter();
        shown.any(|convention| convention.notation() == Some(candidate.notation()))
    }

    /// Which of two rivals holds: the one that the file shows, or where it shows neither, the `earlier` one.
    fn settle(&self, rivals: [Candidate; 2], earlier: Option<Candidate>) -> Option<Candidate> {
        match rivals.map(|rival| self.shows(rival)) {
            [true, true] => None,
            [true, false] => Some(rivals[0]),
            [false, true] => Some(rivals[1]),
            [false, false] => earlier,
        }
    }
}

fn is_typed(choice: &Choice, profile: &Profile) -> bool {
    matches!(choice, Choice::One(..) | Choice::Rivals(..)) && profile.odd_count() == 0
}

/// What a column's cells show of how the file writes numbers or dates.
pub fn convention(rule: &ColumnRule, profile: &Profile, candidate: Candidate) -> Option<Convention> {
    // `21-JUN-2007` and `05/05/2024` say nothing of the order, nor `+5` of the mark.
    let shows_order = profile.tally(candidate).ambiguity.order;
    let shows_mark = |rival| profile.stats(candidate).has_decimals() || !profile.is_open(rule, rival);
    match candidate {
        Candidate::Pattern => rule.date_format.clone().map(Convention::Pattern),
        Candidate::Plain if profile.stats(candidate).has_decimals() => Some(Convention::DecimalPoint),
        Candidate::Point if shows_mark(Candidate::Comma) => Some(Convention::DecimalPoint),
        Candidate::Comma if shows_mark(Candidate::Point) => Some(Convention::DecimalComma),
        Candidate::DayFirst if shows_order => Some(Convention::DayFirst),
        Candidate::MonthFirst if shows_order => Some(Convention::MonthFirst),
        _ => None,
    }
}

/// A reading that every cell fits, and that changes some.
struct Conversion<'a> {
    candidate: Candidate,
    ty: Type,
    example: &'a ExampleCell,
}

impl<'a> Conversion<'a> {
    fn chosen(self) -> Choice<'a> {
        Choice::One(self.candidate, self.ty)
    }
}

struct Evidence<'a> {
    rule: &'a ColumnRule,
    profile: &'a Profile,
    /// Nothing where only the column's own cells count.
    file: Option<&'a FileHabits>,
}

/// The choice is for the cells that fit some reading. The odd ones have no say in it.
pub fn choose<'a>(rule: &'a ColumnRule, profile: &'a Profile, file: &'a FileHabits) -> Choice<'a> {
    let file = Some(file);
    Evidence { rule, profile, file }.choose()
}

const MARKS: [Candidate; 2] = [Candidate::Point, Candidate::Comma];
const ORDERS: [Candidate; 2] = [Candidate::DayFirst, Candidate::MonthFirst];

impl<'a> Evidence<'a> {
    fn choose(&self) -> Choice<'a> {
        if let Some(patterned) = self.conversion(Candidate::Pattern).filter(|_| self.pattern_holds()) {
            return patterned.chosen();
        }
        if let Some(ty) = self.type_under(Candidate::Plain) {
            return match self.conversion(Candidate::Comma) {
                Some(rival) if ty.kind().is_number() => {
                    self.point_or_thousands(Choice::One(Candidate::Plain, ty), rival)
                }
                _ => Choice::One(Candidate::Plain, ty),
            };
        }
        if let Some(number) = self.earlier_mark().and_then(|earlier| self.conversion(earlier))
            && self.rule.extends_typed_column
        {
            return number.chosen();
        }
        let first_of = |candidates: &[Candidate]| candidates.iter().find_map(|candidate| self.conversion(*candidate));
        if let Some(number) = first_of(&MARKS) {
            return self.choose_number(number);
        }
        if let Some(date) = first_of(&ORDERS) {
            return self.choose_date(date);
        }
        match self.conversion(Candidate::Hours) {
            Some(hours) => hours.chosen(),
            // Numbers with more digits than any type holds.
            None if self.profile.is_open(self.rule, Candidate::Plain)
                && self.kind_under(Candidate::Plain).is_number()
                && !self.rule.is_strict() =>
            {
                Choice::One(Candidate::Plain, self.profile.stats(Candidate::Plain).nearest_decimal())
            }
            None => Choice::None,
        }
    }

    fn kind_under(&self, candidate: Candidate) -> Kind {
        self.profile.stats(candidate).kind()
    }

    fn type_under(&self, candidate: Candidate) -> Option<Type> {
        if !self.profile.is_open(self.rule, candidate) {
            return None;
        }
        let stats = self.profile.stats(candidate);
        stats.type_of_kind(self.rule.declared.unwrap_or(stats.kind()))
    }

    fn fits(&self, candidate: Candidate) -> bool {
        self.type_under(candidate).is_some()
    }

    fn conversion(&self, candidate: Candidate) -> Option<Conversion<'a>> {
        Some(Conversion {
            candidate,
            example: self.profile.first_change(candidate)?,
            ty: self.type_under(candidate)?,
        })
    }

    fn rivals(&self, candidates: [Candidate; 2], example: &'a ExampleCell) -> Choice<'a> {
        let typed = |candidate| Some((candidate, self.type_under(candidate)?));
        Choice::Rivals(candidates.into_iter().filter_map(typed).collect(), example)
    }

    /// The pattern of a dataset's earlier files yields to a file that shows the other order.
    fn pattern_holds(&self) -> bool {
        let Some(earlier) = self.rule.earlier_pattern() else {
            return true;
        };
        let is_other_order = |shown: Candidate| earlier.notation().is_some_and(|own| own != shown.notation());
        self.file
            .is_some_and(|file| !file.settle(ORDERS, None).is_some_and(is_other_order))
    }

    /// For an append. The file's own habit comes before that of the files before it.
    fn earlier_mark(&self) -> Option<Candidate> {
        let earlier = self.rule.earlier_numbers?;
        self.file?.settle(MARKS, Some(earlier))
    }

    /// `1.234` has a decimal point, unless its file has semicolons or decimal commas, or it is an amount of euros.
    fn point_or_thousands(&self, point: Choice<'a>, rival: Conversion<'a>) -> Choice<'a> {
        let rule = self.rule;
        let has_commas = self.file.is_some_and(|file| file.shows(Candidate::Comma)) && !rule.is_strict();
        let unit = &self.profile.tally(Candidate::Point).units.unit;
        let is_local_money = units::is_currency(unit) && !units::has_decimal_point(unit);
        // No program writes `1.200` beside `950`, where both have a decimal point.
        let is_uneven = self.profile.stats(Candidate::Point).has_zeros_beside_whole_numbers();
        let is_open =
            has_commas || rule.file_kind == FileKind::Semicolons || (is_local_money || is_uneven) && !rule.is_strict();
        match self.earlier_mark() {
            _ if !self.profile.has_free_notation(rule) => point,
            Some(Candidate::Comma) => rival.chosen(),
            None if is_open => self.rivals(MARKS, rival.example),
            _ => point,
        }
    }

    fn choose_number(&self, number: Conversion<'a>) -> Choice<'a> {
        let rule = self.rule;
        let stats = self.profile.stats(number.candidate);
        let tally = self.profile.tally(number.candidate);
        let is_point = number.candidate == Candidate::Point;
        // Some cell uses the decimal mark, as `1,234.5` does and `1,234` does not.
        let shows_mark = stats.has_decimals() || stats.needs_float();
        let has_unit = tally.units.cells.count > 0;
        if !rule.is_strict() && rule.decimal_mark.is_none() && !shows_mark && !has_unit && self.are_codes(&number) {
            return Choice::Codes;
        }
        if let Some(rival) = self.conversion(Candidate::Comma).filter(|_| is_point) {
            let is_dollars = has_unit && units::has_decimal_point(&tally.units.unit);
            return match &tally.first_grouped {
                // `+3.120`
                None if rival.ty == number.ty => number.chosen(),
                None => self.point_or_thousands(number.chosen(), rival),
                Some(_) if is_dollars && rule.file_kind != FileKind::Semicolons => number.chosen(),
                // In a file of commas, a column that is declared a number has a point.
                Some(_) if rule.is_strict() && rule.file_kind == FileKind::Commas && shows_mark => number.chosen(),
                Some(grouped) => self.rivals(MARKS, grouped),
            };
        }
        // Among commas, `"1,5"` and `"101,102,103"` may as well be lists. `"18,40"` and `"1.250,5"` are none.
        let is_among_commas = matches!(rule.file_kind, FileKind::Commas | FileKind::Tagged);
        let is_like_a_list = match is_point {
            true => tally.first_grouped.is_some() && !tally.has_short_group,
            false => is_among_commas && !stats.has_only_cents(),
        };
        let may_be_list = is_like_a_list && !tally.is_no_list;
        let is_mark_known = rule.decimal_mark.is_some() || self.file.is_some_and(|file| file.shows(Candidate::Comma));
        if may_be_list && !rule.is_strict() && !is_mark_known {
            return self.rivals(MARKS, number.example);
        }
        number.chosen()
    }

    /// For whole numbers: `+49`, `(2)` and `123 456 789` are codes where all cells are written so.
    fn are_codes(&self, number: &Conversion) -> bool {
        let tally = self.profile.tally(number.candidate);
        let digits = self.profile.stats(number.candidate).whole_digits();
        let count = self.profile.values() - self.profile.odd_count();
        let is_address = number.candidate == Candidate::Comma && digits > MAX_GROUPED_DIGITS;
        let is_one_length = tally.spaced == count && tally.spaced_lengths.is_power_of_two();
        let is_long_and_spaced =
            tally.spaced > 0 && digits > MAX_GROUPED_DIGITS && tally.spaced_lengths.is_power_of_two();
        is_address
            || is_one_length && digits >= CODE_DIGITS
            || is_long_and_spaced
            || tally.unusual_signs.contains(&count)
    }

    fn choose_date(&self, date: Conversion<'a>) -> Choice<'a> {
        let tally = self.profile.tally(date.candidate);
        let example = tally.first_ambiguous.as_ref().unwrap_or(date.example);
        // One `13/01/2024` settles the order for the whole column.
        let is_order_open = tally.ambiguity.order && ORDERS.iter().all(|order| self.fits(*order));
        if tally.ambiguity.century {
            return match is_order_open {
                true => self.rivals(ORDERS, example),
                false => Choice::Rivals(vec![(date.candidate, date.ty)], example),
            };
        }
        if !is_order_open {
            return date.chosen();
        }
        let shown = self.file.and_then(|file| file.settle(ORDERS, self.rule.earlier_dates));
        match shown.and_then(|order| self.conversion(order)) {
            Some(date) => date.chosen(),
            None => self.rivals(ORDERS, example),
        }
    }
}
