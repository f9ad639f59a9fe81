//! Picks a column's type from its profile, and says what the user should know about it.

use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::DataType;

use super::profile::{Profile, Witness};
use super::rule::{Origin, Reading, Rule};
use super::shape::{Family, Shape};
use crate::formats::lines;
use crate::formats::value::plain;
use crate::model::error::quoted;
use crate::model::{Code, Kind, Result, Type, Warning, WarningCode, names};

pub struct Verdict {
    pub ty: Type,
    pub nulls: u64,
    pub warnings: Vec<Warning>,
    /// The column is float only if every cell passes [`Verdict::keeps_digits`].
    pub unproven: bool,
    /// The reading whose plain forms replace the cells.
    convert: Option<Reading>,
    drop_markers: bool,
    drop_named: bool,
}

impl Verdict {
    pub fn text(rule: &Rule, profile: &Profile) -> Self {
        let ty = Type { declared: rule.declared.is_some(), ..Type::spelled(DataType::Utf8) };
        let (nulls, drop_named) = (profile.nulls, profile.named_nulls);
        Self { ty, nulls, warnings: Vec::new(), unproven: false, convert: None, drop_markers: false, drop_named }
    }

    fn warn(mut self, code: WarningCode, rule: &Rule, seen: &Witness, message: String) -> Self {
        self.warnings.push(code.because(message).in_column(&rule.name).on_line(seen.line));
        self
    }

    /// Whether stored cells have to be rewritten.
    pub fn rewrites(&self) -> bool {
        self.convert.is_some() || self.drop_markers || self.drop_named
    }

    /// Writes the final form of a stored cell.
    pub fn rewrite(&self, rule: &Rule, cell: &[u8], scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
        let Some(text) = lines::text(cell).filter(|_| self.rewrites()) else { return out.extend_from_slice(cell) };
        if !(rule.is_null(&text) || self.drop_markers && Rule::is_marker(&text)) {
            let converted = self.convert.and_then(|reading| rule.read(reading, &text, scratch));
            out.extend_from_slice(if converted.is_some() { scratch } else { cell });
        }
    }

    pub fn keeps_digits(&self, rule: &Rule, cell: &[u8]) -> bool {
        let mut out = Vec::new();
        self.rewrite(rule, cell, &mut Vec::new(), &mut out);
        out.len() <= 15 && !out.iter().any(|b| b | 32 == b'e') || plain::survives_as_float(&out)
    }
}

enum Choice<'a> {
    Read(Reading),
    /// Several readings fit. This option settles it.
    Ambiguous(&'a Witness, String),
    None,
}

fn shape(profile: &Profile, reading: Reading) -> Shape {
    let mut shape = profile.shared;
    shape.merge(&profile.tallies[reading as usize].shape);
    shape
}

fn typed(rule: &Rule, profile: &Profile, reading: Reading) -> Option<Type> {
    let open = rule.readings.contains(&reading) && profile.tallies[reading as usize].first_misfit.is_none();
    let shape = shape(profile, reading);
    shape.typed(rule.declared.unwrap_or(shape.kind())).filter(|_| open)
}

fn choose<'a>(rule: &Rule, profile: &'a Profile) -> Choice<'a> {
    use Reading::*;
    let tally = |reading: Reading| &profile.tallies[reading as usize];
    let fits = |reading| typed(rule, profile, reading).is_some();
    let change = |reading| tally(reading).first_change.as_ref().filter(|_| fits(reading));
    let by_mark = |seen| Choice::Ambiguous(seen, format!("decimal.{0}=. or decimal.{0}=,", rule.name));
    if change(Pattern).is_some() {
        return Choice::Read(Pattern);
    }
    if fits(Plain) {
        return change(Comma).filter(|_| rule.origin == Origin::Semicolons).map_or(Choice::Read(Plain), by_mark);
    }
    if let Some((reading, seen)) = [Point, Comma].into_iter().find_map(|reading| Some((reading, change(reading)?))) {
        let shape = shape(profile, reading);
        let marked = shape.scale > 0 || shape.float;
        let punctuated = seen.cell.iter().any(|b| matches!(b, b'.' | b','));
        let rival = reading == Point && fits(Comma) && (marked || self::shape(profile, Comma).scale > 0 || punctuated);
        let address = reading == Comma && !marked && shape.whole > 9;
        let settled = rule.mark.is_some() || marked && (reading == Point || rule.origin != Origin::Commas);
        return match () {
            () if rival && !(rule.strict && rule.origin == Origin::Commas && marked) => by_mark(seen),
            () if rule.strict || settled && !address => Choice::Read(reading),
            () if address || !punctuated => Choice::None,
            () => by_mark(seen),
        };
    }
    let Some((reading, seen)) =
        [DayFirst, MonthFirst].into_iter().find_map(|reading| Some((reading, change(reading)?)))
    else {
        return Choice::None;
    };
    let doubts = tally(reading).doubts;
    if doubts.century || doubts.order && fits(DayFirst) && fits(MonthFirst) {
        return Choice::Ambiguous(seen, format!("date_format.{}, such as %d/%m/%Y or %m/%d/%y", rule.name));
    }
    Choice::Read(reading)
}

pub fn judge(rule: &Rule, profile: &Profile) -> Result<Verdict> {
    let (mut verdict, name) = (Verdict::text(rule, profile), quoted(&rule.name));
    if rule.settled.load(Relaxed) || profile.values() == 0 && rule.declared.is_none() && !rule.typed_before {
        return Ok(verdict);
    }
    match choose(rule, profile) {
        Choice::Read(reading) => {
            let ty = typed(rule, profile, reading).unwrap_or(verdict.ty);
            verdict.unproven = ty.kind() == Kind::Float && shape(profile, reading).long;
            verdict.ty = Type { declared: rule.declared.is_some(), ..ty };
            if let Some(seen) = &profile.tallies[reading as usize].first_change {
                let mut plain = Vec::new();
                rule.read(reading, &seen.cell, &mut plain);
                verdict.convert = Some(reading);
                let message =
                    format!("{name} is written in the plain form: {} is {}.", quoted(&seen.cell), quoted(plain));
                verdict = verdict.warn(WarningCode::Converted, rule, seen, message);
            }
        }
        Choice::Ambiguous(seen, option) => {
            let problem = format!("{} in {name} can be read in more than one way", quoted(&seen.cell));
            if rule.strict {
                return Err(Code::BadValue.because(format!("{problem}. Settle it with {option}.")).on_line(seen.line));
            }
            let message = format!("{problem}, so the column is text. Settle it with {option}.");
            return Ok(verdict.warn(WarningCode::AmbiguousValues, rule, seen, message));
        }
        Choice::None if profile.values() == 0 => {}
        Choice::None if rule.strict => {
            // The reading that held longest is the one that was meant.
            let misfits = profile.tallies.iter().filter_map(|tally| tally.first_misfit.as_ref());
            return Err(match misfits.max_by_key(|seen| seen.line) {
                Some(seen) => Code::BadValue.because(rule.misfit(&seen.cell)).on_line(seen.line),
                None => {
                    Code::BadValue.because(format!("No one type holds every value of {name} exactly. Read it as text."))
                }
            });
        }
        Choice::None => return Ok(mixed(verdict, rule, profile)),
    }
    if let Some(seen) = &profile.first_marker {
        verdict.drop_markers = true;
        verdict.nulls += profile.markers;
        let message = format!(
            "{} cells of {name}, such as {}, are read as null. To keep them, pass type.{}=text.",
            profile.markers,
            quoted(&seen.cell),
            rule.name
        );
        verdict = verdict.warn(WarningCode::NullMarkers, rule, seen, message);
    }
    Ok(verdict)
}

/// Warns where a few cells made the column text.
fn mixed(verdict: Verdict, rule: &Rule, profile: &Profile) -> Verdict {
    let count = |family: &Family| profile.families[*family as usize].0;
    let usual = Family::ALL.into_iter().max_by_key(count).unwrap_or(Family::Text);
    let odd = profile.values() - count(&usual);
    let others = Family::ALL.into_iter().filter(|family| *family != usual);
    let first = others.filter_map(|family| profile.families[family as usize].1.as_ref()).min_by_key(|seen| seen.line);
    let Some(seen) = first.filter(|_| usual != Family::Text && odd * 2 <= count(&usual)) else { return verdict };
    let like = profile.families[usual as usize].1.as_ref().map_or(names::word(Kind::Text), |usual| quoted(&usual.cell));
    let message = format!(
        "{} is text, because {odd} of its cells, such as {}, are unlike the others, such as {like}. \
         If they are not data, pass null or skip_footer.",
        quoted(&rule.name),
        quoted(&seen.cell)
    );
    verdict.warn(WarningCode::MixedType, rule, seen, message)
}
