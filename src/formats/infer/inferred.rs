//! A column's type, what has to change in its stored cells, and what the user should know about it.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::choose::{self, Choice, FileHabits};
use super::doubts::{self, Placed, Units};
use super::profile::Profile;
use super::rule::{Candidate, ColumnRule};
use super::sections::Spellings;
use super::tally::{CellCount, ExampleCell};
use crate::formats::lines;
use crate::formats::value::{nulls, plain, quick};
use crate::model::doubt::{Cause, Doubt};
use crate::model::error::{counted, quoted};
use crate::model::message::{message, option};
use crate::model::reading::{Notation, Reading};
use crate::model::{Code, Error, Kind, Message, Result, Type, Warning, WarningCode};

pub struct Inferred {
    pub ty: Type,
    pub nulls: u64,
    pub warnings: Vec<Warning>,
    /// The column is float only if every cell passes [`Inferred::keeps_digits`].
    pub is_unproven_float: bool,
    /// No job can use the column, so nothing is known of it.
    pub is_unused: bool,
    /// It may have one number in two [spellings](super::Spellings).
    pub may_respell: bool,
    /// How its cells write numbers, if they do.
    pub numbers: Option<Notation>,
    /// The reading whose plain forms replace the cells.
    conversion: Option<Candidate>,
    /// The same, for the cells that the quick reader knows.
    quick_conversion: Option<Notation>,
    /// Says of a cell whether it becomes null.
    drops: Option<fn(&[u8]) -> bool>,
    drops_named_nulls: bool,
}

/// For a column that stands alone.
pub fn infer_type(rule: &ColumnRule, profile: &Profile) -> Result<Inferred> {
    infer_in_file(rule, profile, &FileHabits::default())
}

pub fn infer_in_file(rule: &ColumnRule, profile: &Profile, file: &FileHabits) -> Result<Inferred> {
    let mut inferred = Inferred::text(rule, profile);
    let has_values = profile.values() > 0;
    let is_text = rule.is_known_text() || !has_values && !rule.is_declared() && !rule.extends_typed_column;
    let choice = if is_text {
        Choice::Codes
    } else {
        choose::choose(rule, profile, file)
    };
    let is_mostly_text = profile.odd_count() > 0 && !doubts::has_few_odd_cells(profile) && !rule.is_strict();
    match choice {
        _ if is_text || is_mostly_text => {}
        Choice::One(candidate, ty) => inferred.use_reading(rule, profile, candidate, ty),
        Choice::Rivals(rivals, example) => {
            let doubt = doubts::of_rivals(rule, profile, &rivals, example);
            if rule.is_strict() {
                return Err(Code::BadValue
                    .because(doubt.warning(rule.name()).message)
                    .on_line(example.line));
            }
            let grouped = rivals.iter().min_by_key(|(_, ty)| ty.kind() != Kind::Integer);
            let numbers = grouped.filter(|(_, ty)| ty.kind().is_number());
            inferred.numbers = numbers.map(|(candidate, _)| candidate.notation());
            inferred.add_doubt(rule, (doubt, example.line));
            inferred.add_odd_cells(rule, profile, None);
            inferred.drop_markers(rule, profile);
        }
        Choice::None if !has_values => inferred.drop_markers(rule, profile),
        Choice::Codes | Choice::None if rule.is_strict() => return Err(misfit(rule, profile)),
        Choice::Codes => {}
        Choice::None => inferred.add_mixed_cells(rule, profile),
    }
    inferred.add_signs(rule, profile, file);
    Ok(inferred)
}

/// The reading that held longest is the one that was meant, so the error shows the cell that ended it.
fn misfit(rule: &ColumnRule, profile: &Profile) -> Error {
    let misfits = rule
        .readings
        .iter()
        .filter_map(|reading| profile.tally(*reading).first_misfit.as_ref());
    if let Some(example) = misfits.max_by_key(|example| example.line) {
        return rule.misfit(&example.cell).on_line(example.line);
    }
    let name = quoted(rule.name());
    Code::BadValue.because(format!(
        "No one type holds every value of {name} exactly. Read it as text."
    ))
}

impl Inferred {
    pub fn text(rule: &ColumnRule, profile: &Profile) -> Self {
        Self {
            ty: Type {
                declared: rule.is_declared(),
                ..Type::spelled(DataType::Utf8)
            },
            nulls: profile.nulls,
            warnings: Vec::new(),
            is_unproven_float: false,
            is_unused: rule.is_unused(),
            may_respell: false,
            numbers: None,
            conversion: None,
            quick_conversion: None,
            drops: None,
            drops_named_nulls: profile.has_named_nulls,
        }
    }

    /// For a float column with a cell whose digits a float would change: text that reads as floats.
    pub fn keep_as_typed(&mut self, rule: &ColumnRule, profile: &Profile) {
        let reading = self
            .numbers
            .map(|notation| Reading::nearest(notation, self.ty.of_values()));
        *self = Self::text(rule, profile);
        self.ty.reads_as = reading.map(Arc::new);
    }

    fn warn(&mut self, code: WarningCode, rule: &ColumnRule, example: &ExampleCell, message: impl Into<Message>) {
        self.warnings
            .push(code.because(message).in_column(rule.name()).on_line(example.line));
    }

    pub fn add_doubt(&mut self, rule: &ColumnRule, (doubt, line): Placed) {
        if doubt.is_shown() {
            self.warnings.push(doubt.warning(rule.name()).on_line(line));
        }
        self.ty.doubts.push(doubt);
    }

    pub fn add_sections(&mut self, rule: &ColumnRule, spellings: Spellings) {
        if let Some(doubt) = spellings.into_doubt() {
            self.warnings.push(doubt.warning(rule.name()));
            self.ty.doubts.push(doubt);
        }
    }

    fn use_reading(&mut self, rule: &ColumnRule, profile: &Profile, candidate: Candidate, ty: Type) {
        let stats = profile.stats(candidate);
        let units = &profile.tally(candidate).units;
        let kind_of_units = doubts::units(profile, candidate).filter(|_| !rule.is_declared());
        let has_units = kind_of_units.is_some();
        let has_odd_cells = profile.odd_count() > 0;
        if has_odd_cells && ty.kind() == Kind::Boolean {
            return self.add_mixed_cells(rule, profile);
        }
        self.numbers = match ty.kind() {
            Kind::Time | Kind::Interval => Some(Notation::Hours),
            kind => kind.is_number().then(|| candidate.notation()),
        };
        self.may_respell = candidate == Candidate::Plain && stats.may_respell() && !rule.is_strict();
        let exceeds_decimal = ty.kind() == Kind::Decimal && stats.type_of_kind(Kind::Decimal).is_none();
        let may_exceed_float = ty.kind() == Kind::Float && stats.may_change_as_float();
        let reading = Reading {
            unit: has_units.then(|| units.unit.clone()),
            may_overflow: exceeds_decimal || may_exceed_float,
            ..Reading::new(candidate.notation(), ty.clone())
        };
        match kind_of_units {
            Some(Units::Words) => return self.numbers = None,
            Some(Units::Mixed(doubt)) => return self.add_doubt(rule, *doubt),
            _ if has_odd_cells => {
                let is_known = candidate != Candidate::Pattern && candidate != Candidate::Hours;
                return self.add_odd_cells(rule, profile, Some(reading).filter(|_| is_known));
            }
            _ => {}
        }
        // An option for all columns reads text such as `"1,5"`, and leaves a code such as `"12345"` alone.
        let is_given = candidate == Candidate::Pattern
            || rule.decimal_mark.is_some() && matches!(candidate, Candidate::Point | Candidate::Comma);
        let is_tagged_text = profile.has_tagged_text() && !rule.is_strict();
        let convention = choose::convention(rule, profile, candidate).filter(|_| profile.has_free_notation(rule));
        let is_tentative = profile.tally(candidate).ambiguity.may_be_code && !rule.is_strict();
        if has_units
            || is_tentative
            || exceeds_decimal
            || candidate == Candidate::Hours
            || (is_tagged_text || rule.keeps_spelling) && !is_given
        {
            self.may_respell = false;
            self.ty.convention = convention;
            if ty.kind() != Kind::Boolean {
                self.ty.reads_as = Some(Arc::new(reading));
            }
            if !is_tagged_text && !rule.keeps_spelling {
                self.drop_markers(rule, profile);
            }
            return;
        }
        self.may_respell &= profile.has_free_notation(rule);
        self.is_unproven_float = may_exceed_float;
        self.ty = Type {
            declared: rule.is_declared(),
            convention,
            ..ty
        };
        if stats.loses_nanoseconds() {
            self.warnings.push(Warning::cut_to_microseconds(rule.name()));
        }
        if let Some(example) = profile.first_change(candidate) {
            self.conversion = Some(candidate);
            self.quick_conversion = rule.quick_notation(candidate);
            let mut plain = Vec::new();
            rule.read(candidate, &example.cell, &mut plain);
            let (name, cell) = (quoted(rule.name()), quoted(&example.cell));
            let message = format!("{name} is written in the plain form: {cell} is {}.", quoted(plain));
            self.warn(WarningCode::Converted, rule, example, message);
        }
        self.drop_markers(rule, profile);
    }

    fn drop_markers(&mut self, rule: &ColumnRule, profile: &Profile) {
        self.drop_cells(rule, &profile.null_markers, nulls::is_marker);
    }

    fn drop_cells(&mut self, rule: &ColumnRule, cells: &CellCount, is_dropped: fn(&[u8]) -> bool) {
        let Some(example) = cells.first.as_ref().filter(|_| !rule.keeps_cells) else {
            return;
        };
        self.drops = Some(is_dropped);
        self.nulls += cells.count;
        let message = message!(
            "{} of {}, such as {}, {} read as null. To keep such cells, pass {}.",
            counted(cells.count, ["cell", "cells"]),
            quoted(rule.name()),
            quoted(&example.cell),
            if cells.count == 1 { "is" } else { "are" },
            option(format!("type.{}", rule.name()), "text")
        );
        self.warn(WarningCode::NullMarkers, rule, example, message);
    }

    /// `usual` is the reading of the cells that fit one.
    fn add_odd_cells(&mut self, rule: &ColumnRule, profile: &Profile, usual: Option<Reading>) {
        if let Some(doubt) = doubts::of_odd_cells(profile, usual) {
            self.add_doubt(rule, doubt);
            self.warn_of_mixed_cells(rule, profile);
        }
    }

    /// For values that no one reading holds.
    fn add_mixed_cells(&mut self, rule: &ColumnRule, profile: &Profile) {
        if let Some(doubt) = doubts::of_mixed_cells(profile) {
            self.add_doubt(rule, doubt);
        }
        self.warn_of_mixed_cells(rule, profile);
    }

    fn warn_of_mixed_cells(&mut self, rule: &ColumnRule, profile: &Profile) {
        let Some((usual, odd)) = doubts::usual_and_other(profile) else {
            return;
        };
        let message = format!(
            "{} is text, because some of its cells, such as {}, are unlike the others, such as {}.",
            quoted(rule.name()),
            quoted(&odd.cell),
            quoted(&usual.cell)
        );
        self.warn(WarningCode::MixedType, rule, odd, message);
    }

    /// Adds what single cells show, whatever the column's type.
    fn add_signs(&mut self, rule: &ColumnRule, profile: &Profile, file: &FileHabits) {
        let signs = &profile.signs;
        if rule.is_named_text || rule.is_declared() {
            return;
        }
        let mut doubted = vec![(
            Cause::Rounded,
            signs
                .rounded
                .as_ref()
                .filter(|_| profile.has_free_notation(rule) || rule.is_known_text()),
        )];
        if self.drops.is_none() && self.ty.kind() == Kind::Text {
            let mut cells = signs.errors.clone();
            let mut is_dropped: fn(&[u8]) -> bool = nulls::is_error;
            if file.spells_null {
                cells.merge(signs.null_words.clone());
                is_dropped = |cell| nulls::is_error(cell) || nulls::is_word(cell);
            }
            self.drop_cells(rule, &cells, is_dropped);
            let kept_word = signs
                .null_words
                .first
                .as_ref()
                .filter(|_| rule.keeps_cells || !file.spells_null);
            let kept_error = signs.errors.first.as_ref().filter(|_| rule.keeps_cells);
            doubted.extend([
                (Cause::NullWord, kept_word.or(kept_error)),
                (Cause::Zeros, signs.zeros.as_ref()),
            ]);
        }
        for (cause, example) in doubted {
            if let Some(example) = example {
                self.add_doubt(rule, (Doubt::new(cause, &example.cell), example.line));
            }
        }
    }

    /// Whether stored cells have to be rewritten.
    pub fn rewrites(&self) -> bool {
        self.conversion.is_some() || self.drops.is_some() || self.drops_named_nulls
    }

    /// Writes the final form of a stored cell.
    pub fn rewrite(&self, rule: &ColumnRule, cell: &[u8], scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
        if !self.rewrites() {
            return out.extend_from_slice(cell);
        }
        let inside = match cell {
            [b'"', inside @ .., b'"'] => inside,
            _ => cell,
        };
        if let Some(notation) = self.quick_conversion
            && !rule.is_named_null(inside)
            && quick::push_plain(notation, inside, out).is_some()
        {
            return;
        }
        let Some(text) = lines::text(cell).filter(|text| !self.is_dropped(rule, text)) else {
            return;
        };
        out.extend_from_slice(if self.convert(rule, &text, scratch) {
            scratch
        } else {
            cell
        });
    }

    /// The same for a cell without its quotes, and an empty `out`. Nothing where the cell becomes null.
    pub fn rewrite_text(&self, rule: &ColumnRule, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        if !self.convert(rule, text, out) {
            out.clear();
            out.extend_from_slice(text);
        }
        (!self.is_dropped(rule, text)).then_some(())
    }

    fn is_dropped(&self, rule: &ColumnRule, text: &[u8]) -> bool {
        rule.is_named_null(text) || self.drops.is_some_and(|is_dropped| is_dropped(text))
    }

    fn convert(&self, rule: &ColumnRule, text: &[u8], plain: &mut Vec<u8>) -> bool {
        self.conversion
            .is_some_and(|candidate| rule.read(candidate, text, plain).is_some())
    }

    /// Whether it has a cell that the option `null` names.
    pub fn drops_named_nulls(&self) -> bool {
        self.drops_named_nulls
    }

    /// Whether a stored cell has the same digits as a float.
    pub fn keeps_digits(&self, rule: &ColumnRule, cell: &[u8]) -> bool {
        let mut number = Vec::new();
        self.rewrite(rule, cell, &mut Vec::new(), &mut number);
        plain::survives_as_float(&number)
    }
}
