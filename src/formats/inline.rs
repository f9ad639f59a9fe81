//! The `rows` in a job's body, as a block of lines. Nothing is guessed away: `"NA"` is text, and `1.50` keeps its zero.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use indexmap::IndexMap;

use super::infer::{self, CellStats, ColumnRule, Family, FileKind, JsonType, Profile};
use super::lines;
use super::value::json;
use super::value::plain::Moment;
use crate::model::dataset::HIDDEN;
use crate::model::doubt::Cause;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Column, Error, Result, Type, limits};

/// Decimals get at least so many digits, so that calls with other numbers have the same types.
const LEAST_DECIMAL_DIGITS: u8 = 18;
/// Each cell takes a byte, also where its row lacks the field.
const MAX_CELLS: usize = 4 << 20;

pub struct InlineRows {
    pub block: Vec<u8>,
    pub rows: usize,
    /// The rows' own, and then the [hidden](HIDDEN) ones.
    pub columns: Vec<Column>,
    pub nulls: Vec<u64>,
}

/// The JSON of a field's value in each row, up to the last that has one.
type Values<'a> = Vec<Option<&'a str>>;

fn invalid(detail: impl std::fmt::Display) -> Error {
    Code::InvalidRequest.because(format!(
        "rows is a list of objects, each with a field once: {detail:.200}."
    ))
}

/// A date or a time, where all strings are one in ISO's spelling.
fn type_of_strings<'a>(strings: impl Iterator<Item = &'a str>) -> Option<Type> {
    let mut stats = CellStats::default();
    for string in strings {
        stats.merge(&CellStats::of_moment(&Moment::read(
            &string.as_bytes()[1..string.len() - 1],
        )?));
    }
    let is_one_type = stats.family() != Family::Text && !stats.loses_nanoseconds();
    stats.type_of_kind(stats.kind()).filter(|_| is_one_type)
}

/// Text, with the reading or the doubts that it would have in a file.
fn type_of_text<'a>(strings: impl Iterator<Item = &'a str>) -> Result<Type> {
    let options = ReadOptions {
        keeps_cells: true,
        ..ReadOptions::default()
    };
    let rule = ColumnRule::new("", &[], &options, FileKind::Tagged);
    let mut profile = Profile::default();
    for string in strings {
        profile.see(
            &rule,
            json::cell(string).map_err(invalid)?.unwrap_or_default().as_bytes(),
            true,
            0,
        );
    }
    let mut ty = infer::infer_type(&rule, &profile)?.ty;
    // A program that means null sends null.
    ty.doubts.retain(|doubt| doubt.cause != Cause::NullWord);
    Ok(ty)
}

/// A column's type, and whether JSON output would spell each of its cells as it was sent.
fn type_of(values: &Values) -> Result<(Type, bool)> {
    let present = || values.iter().flatten().copied();
    if present().next().is_none() {
        return Ok((null_type(), true));
    }
    if present().all(|value| value.starts_with('"')) {
        let ty = type_of_strings(present()).map_or_else(|| type_of_text(present()), Ok)?;
        // A timestamp would come back with a T in the place of its space.
        let is_faithful = ty.data == DataType::Utf8 || !present().any(|value| value.contains(' '));
        return Ok((ty, is_faithful));
    }
    let mut json_type = JsonType::default();
    let mut nested_fields = 0;
    for value in present() {
        check_depth(value)?;
        json_type.see(value, &mut nested_fields).map_err(invalid)?;
    }
    let data = match json_type.data_type() {
        DataType::Decimal128(digits, scale) => DataType::Decimal128(digits.max(LEAST_DECIMAL_DIGITS), scale),
        other => other,
    };
    Ok(match data {
        DataType::Utf8 => (type_of_text(present())?, false),
        _ => (Type::spelled(data), true),
    })
}

fn check_depth(value: &str) -> Result<()> {
    let may_be_deep = value.starts_with(['[', '{']) && value.len() > 2 * limits::NESTING;
    if may_be_deep {
        crate::model::request::json(value.as_bytes())?;
    }
    Ok(())
}

fn null_type() -> Type {
    Type {
        empty: true,
        ..Type::spelled(DataType::Utf8)
    }
}

impl InlineRows {
    pub fn parse(text: &str) -> Result<Self> {
        let rows = json::items(text).map_err(invalid)?;
        let mut fields = IndexMap::<Cow<str>, Values, foldhash::fast::RandomState>::default();
        for (row, object) in rows.iter().enumerate() {
            for (name, value) in json::members(object).map_err(invalid)? {
                if name.starts_with(HIDDEN) || fields.get(&name).is_some_and(|values| values.len() > row) {
                    return Err(invalid(format_args!("row {row} cannot have {}", quoted(name.as_ref()))));
                }
                let values = fields.entry(name).or_default();
                values.resize(row, None);
                values.push((value != "null").then_some(value));
                if fields.len() > limits::COLUMNS || fields.len() * rows.len() > MAX_CELLS {
                    return Err(Code::TooLarge.because("rows has too many different fields. Upload it as a dataset."));
                }
            }
        }

        let mut stored = Vec::new();
        let mut twins = Vec::new();
        for (name, values) in &fields {
            let (ty, is_faithful) = type_of(values)?;
            if !is_faithful {
                let ty = Type {
                    is_json: true,
                    ..ty.clone()
                };
                twins.push((
                    Column {
                        name: format!("{HIDDEN}{name}"),
                        ty,
                    },
                    values,
                ));
            }
            stored.push((
                Column {
                    name: name.to_string(),
                    ty,
                },
                values,
            ));
        }
        let no_values = Values::new();
        stored.push((
            Column {
                name: HIDDEN.into(),
                ty: null_type(),
            },
            &no_values,
        ));
        stored.extend(twins);

        let mut block = Vec::with_capacity(text.len());
        for row in 0..rows.len() {
            for (column, values) in &stored {
                match values.get(row).copied().flatten() {
                    Some(value) if column.ty.is_json && value.starts_with('"') => {
                        lines::push_cell(&mut block, value.as_bytes())
                    }
                    Some(value) => lines::push_cell(
                        &mut block,
                        json::cell(value).map_err(invalid)?.unwrap_or_default().as_bytes(),
                    ),
                    None => {}
                }
                block.push(b',');
            }
            lines::end_row(&mut block);
        }
        Ok(Self {
            block,
            rows: rows.len(),
            nulls: stored
                .iter()
                .map(|(_, values)| (rows.len() - values.iter().flatten().count()) as u64)
                .collect(),
            columns: stored.into_iter().map(|(column, _)| column).collect(),
        })
    }
}
