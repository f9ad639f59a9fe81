//! The doubts that a column's profile gives rise to.

use super::profile::Profile;
use super::rule::{Candidate, ColumnRule};
use super::stats::Family;
use super::tally::ExampleCell;
use crate::formats::value::{local, units};
use crate::model::Type;
use crate::model::doubt::{Cause, Doubt, Rival};
use crate::model::reading::{Notation, Reading};

/// A doubt, and the line of its cell.
pub type Placed = (Doubt, u64);

fn placed(cause: Cause, example: &ExampleCell) -> Placed {
    (Doubt::new(cause, &example.cell), example.line)
}

pub fn of_rivals(rule: &ColumnRule, profile: &Profile, rivals: &[(Candidate, Type)], example: &ExampleCell) -> Doubt {
    let cell = example.text();
    let rival = |(candidate, ty): &(Candidate, Type)| {
        let mut plain = Vec::new();
        rule.read(*candidate, &example.cell, &mut plain);
        let units = &profile.tally(*candidate).units;
        Rival {
            reading: Reading {
                unit: (units.cells.count > 0).then(|| units.unit.clone()),
                ..Reading::new(candidate.notation(), ty.clone())
            },
            value: String::from_utf8_lossy(&plain).into_owned(),
            setting: match candidate.notation() {
                Notation::Number(mark) => mark.into(),
                Notation::Date(order) => local::pattern_of(&cell, order).unwrap_or_default(),
                _ => String::new(),
            },
        }
    };
    let first = rivals[0].0;
    let rivals = rivals.iter().map(rival).collect();
    let cause = match first.notation() {
        Notation::Date(_) => Cause::Date {
            rivals,
            has_short_year: profile.tally(first).ambiguity.century,
        },
        _ => Cause::Mark {
            rivals,
            mark: if cell.contains(',') { ',' } else { '.' },
        },
    };
    Doubt::new(cause, cell)
}

/// Whether a column with odd cells is still one of values: at most a third are words, or half if
/// those are one or two, and none is a code like `007`.
pub fn has_few_odd_cells(profile: &Profile) -> bool {
    let usual = profile.values() - profile.odd_count();
    let words = profile.odd_count() - profile.odd.placeholders;
    let repeats_a_word = profile.odd.spellings.len() <= 2 && words > profile.odd.spellings.len() as u64;
    usual > 0 && words * if repeats_a_word { 1 } else { 2 } <= usual && profile.signs.zeros.is_none()
}

pub fn of_odd_cells(profile: &Profile, usual: Option<Reading>) -> Option<Placed> {
    let others = profile.odd.spellings.clone();
    Some(placed(
        Cause::OddCells { usual, others },
        profile.family(Family::Text).first.as_ref()?,
    ))
}

/// The most frequent family of values.
fn usual_family(profile: &Profile) -> Family {
    let of_values = Family::ALL.into_iter().filter(|family| *family != Family::Text);
    of_values
        .max_by_key(|family| profile.family(*family).count)
        .unwrap_or(Family::Text)
}

/// A cell of the most frequent family of values, and the first of another family.
pub fn usual_and_other(profile: &Profile) -> Option<(&ExampleCell, &ExampleCell)> {
    let usual = usual_family(profile);
    let others = Family::ALL.into_iter().filter(|family| *family != usual);
    let examples = others.filter_map(|family| profile.family(family).first.as_ref());
    Some((
        profile.family(usual).first.as_ref()?,
        examples.min_by_key(|example| example.line)?,
    ))
}

/// For numbers, dates or times that are not all written in one way.
pub fn of_mixed_cells(profile: &Profile) -> Option<Placed> {
    let usual = usual_family(profile);
    let first = profile
        .family(usual)
        .first
        .as_ref()
        .filter(|_| usual != Family::Boolean)?;
    let cause = Cause::OddCells {
        usual: None,
        others: Vec::new(),
    };
    Some(placed(
        cause,
        usual_and_other(profile).map_or(first, |(_, other)| other),
    ))
}

pub enum Units {
    /// The column has one unit. A currency need not stand in every cell.
    One,
    /// What follows its numbers are words, as in `1 star` and `2 stars`.
    Words,
    Mixed(Box<Placed>),
}

/// Nothing where no cell has a unit.
pub fn units(profile: &Profile, candidate: Candidate) -> Option<Units> {
    let tally = &profile.tally(candidate).units;
    let first = tally.cells.first.as_ref()?;
    let is_everywhere = tally.cells.count == profile.values() - profile.odd_count();
    let mixed = |other: Option<&ExampleCell>| {
        let cause = Cause::Units {
            other: other.map(ExampleCell::text),
            are_amounts: units::is_of_amounts(&tally.unit),
        };
        Units::Mixed(Box::new(placed(cause, first)))
    };
    Some(match &tally.other {
        Some(_) if tally.has_unknown && is_everywhere => Units::Words,
        Some(other) => mixed(Some(other)),
        None if units::changes_the_amount(&tally.unit) || !is_everywhere && !units::is_currency(&tally.unit) => {
            mixed(None)
        }
        None => Units::One,
    })
}
