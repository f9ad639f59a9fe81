//! A column's type, what has to change in its stored cells, and what the user should know about it.

use arrow::datatypes::DataType;

use super::choose::{ReadingChoice, choose_reading};
use super::profile::{ExampleCell, Profile};
use super::rule::{ColumnRule, Reading};
use super::stats::{FLOAT_DIGITS, Family};
use crate::formats::lines;
use crate::formats::value::plain;
use crate::model::conventions::Convention;
use crate::model::error::{counted, quoted};
use crate::model::{Code, Error, Kind, Result, Type, Warning, WarningCode, names};

pub struct Inferred {
    pub ty: Type,
    pub nulls: u64,
    pub warnings: Vec<Warning>,
    /// The column is float only if every cell passes [`Inferred::keeps_digits`].
    pub is_unproven_float: bool,
    /// What its cells show of how the file writes numbers or dates.
    pub convention: Option<Convention>,
    /// The reading whose plain forms replace the cells.
    conversion: Option<Reading>,
    drops_null_markers: bool,
    drops_named_nulls: bool,
}

pub fn infer_type(rule: &ColumnRule, profile: &Profile) -> Result<Inferred> {
    let mut inferred = choose_type(rule, profile)?;
    if let Some(example) = &profile.null_word
        && !inferred.drops_null_markers
        && !rule.is_named_text
    {
        let message = format!(
            "{} has cells that say NULL, which are read as text. If they stand for null, pass null=NULL.",
            quoted(rule.name())
        );
        inferred.warn(WarningCode::SuspectReading, rule, example, message);
    }
    Ok(inferred)
}

fn convention(rule: &ColumnRule, profile: &Profile, reading: Reading) -> Option<Convention> {
    // `21-JUN-2007` and `05/05/2024` say nothing of the order.
    let shows_order = profile.tally(reading).ambiguity.order;
    match reading {
        Reading::Pattern => rule.date_format.clone().map(Convention::Pattern),
        Reading::Plain if profile.stats(reading).has_decimals() => Some(Convention::DecimalPoint),
        Reading::Point => Some(Convention::DecimalPoint),
        Reading::Comma => Some(Convention::DecimalComma),
        Reading::DayFirst if shows_order => Some(Convention::DayFirst),
        Reading::MonthFirst if shows_order => Some(Convention::MonthFirst),
        _ => None,
    }
}

fn choose_type(rule: &ColumnRule, profile: &Profile) -> Result<Inferred> {
    let mut inferred = Inferred::text(rule, profile);
    let has_values = profile.values() > 0;
    if rule.is_known_text() || !has_values && !rule.is_declared() && !rule.extends_typed_column {
        return Ok(inferred);
    }
    match choose_reading(rule, profile) {
        ReadingChoice::One(reading, ty) => {
            inferred.use_reading(rule, profile, reading, ty);
            inferred.drop_null_markers(rule, profile);
        }
        ReadingChoice::Ambiguous {
            example,
            settling_option,
        } => {
            let problem = format!(
                "{} in {} can be read in more than one way",
                quoted(&example.cell),
                quoted(rule.name())
            );
            if rule.is_strict() {
                return Err(Code::BadValue
                    .because(format!("{problem}. Settle it with {settling_option}."))
                    .on_line(example.line));
            }
            let message = format!("{problem}, so the column is text. Settle it with {settling_option}.");
            inferred.warn(WarningCode::AmbiguousValues, rule, example, message);
        }
        ReadingChoice::None if !has_values => inferred.drop_null_markers(rule, profile),
        ReadingChoice::None if rule.is_strict() => return Err(misfit(rule, profile)),
        ReadingChoice::None => inferred.warn_of_odd_cells(rule, profile),
    }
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
            convention: None,
            conversion: None,
            drops_null_markers: false,
            drops_named_nulls: profile.has_named_nulls,
        }
    }

    fn warn(&mut self, code: WarningCode, rule: &ColumnRule, example: &ExampleCell, message: String) {
        self.warnings
            .push(code.because(message).in_column(rule.name()).on_line(example.line));
    }

    fn use_reading(&mut self, rule: &ColumnRule, profile: &Profile, reading: Reading, ty: Type) {
        self.is_unproven_float = ty.kind() == Kind::Float && profile.stats(reading).may_change_as_float();
        self.ty = Type {
            declared: rule.is_declared(),
            ..ty
        };
        self.convention = convention(rule, profile, reading);
        if profile.stats(reading).loses_nanoseconds() {
            self.warnings.push(Warning::cut_to_microseconds(rule.name()));
        }
        let Some(example) = &profile.tally(reading).first_change else {
            return;
        };
        self.conversion = Some(reading);
        let mut plain = Vec::new();
        rule.read(reading, &example.cell, &mut plain);
        let name = quoted(rule.name());
        let message = format!(
            "{name} is written in the plain form: {} is {}.",
            quoted(&example.cell),
            quoted(plain)
        );
        self.warn(WarningCode::Converted, rule, example, message);
    }

    fn drop_null_markers(&mut self, rule: &ColumnRule, profile: &Profile) {
        let Some(example) = &profile.null_markers.first else {
            return;
        };
        self.drops_null_markers = true;
        self.nulls += profile.null_markers.count;
        let message = format!(
            "{} of {}, such as {}, {} read as null. To keep such cells, pass type.{}=text.",
            counted(profile.null_markers.count, ["cell", "cells"]),
            quoted(rule.name()),
            quoted(&example.cell),
            if profile.null_markers.count == 1 { "is" } else { "are" },
            rule.name()
        );
        self.warn(WarningCode::NullMarkers, rule, example, message);
    }

    /// Warns where up to a third of the cells made the column text, such as a `Total` under the amounts.
    fn warn_of_odd_cells(&mut self, rule: &ColumnRule, profile: &Profile) {
        let usual_family = Family::ALL
            .into_iter()
            .max_by_key(|family| profile.family(*family).count)
            .unwrap_or(Family::Text);
        let usual = profile.family(usual_family);
        let odd_count = profile.values() - usual.count;
        if usual_family == Family::Text || odd_count * 2 > usual.count {
            return;
        }
        let others = Family::ALL.into_iter().filter(|family| *family != usual_family);
        let examples = others.filter_map(|family| profile.family(family).first.as_ref());
        let Some(odd) = examples.min_by_key(|example| example.line) else {
            return;
        };
        let like = usual
            .first
            .as_ref()
            .map_or(names::word(Kind::Text), |example| quoted(&example.cell));
        let message = format!(
            "{} is text, because {odd_count} of its cells, such as {}, are unlike the others, such as {like}. \
             If they are not data, pass null or skip_footer.",
            quoted(rule.name()),
            quoted(&odd.cell)
        );
        self.warn(WarningCode::MixedType, rule, odd, message);
    }

    /// Whether stored cells have to be rewritten.
    pub fn rewrites(&self) -> bool {
        self.conversion.is_some() || self.drops_null_markers || self.drops_named_nulls
    }

    /// Writes the final form of a stored cell.
    pub fn rewrite(&self, rule: &ColumnRule, cell: &[u8], scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
        if !self.rewrites() {
            return out.extend_from_slice(cell);
        }
        let Some(text) = lines::text(cell) else { return };
        if rule.is_named_null(&text) || self.drops_null_markers && ColumnRule::is_null_marker(&text) {
            return;
        }
        let is_converted = self
            .conversion
            .is_some_and(|reading| rule.read(reading, &text, scratch).is_some());
        out.extend_from_slice(if is_converted { scratch } else { cell });
    }

    /// Whether a stored cell has the same digits as a float.
    pub fn keeps_digits(&self, rule: &ColumnRule, cell: &[u8]) -> bool {
        let mut number = Vec::new();
        self.rewrite(rule, cell, &mut Vec::new(), &mut number);
        let has_exponent = number.iter().any(|byte| matches!(byte, b'e' | b'E'));
        number.len() <= FLOAT_DIGITS as usize && !has_exponent || plain::survives_as_float(&number)
    }
}
