//! The type of JSON arrays and objects, from every one of them. Where values disagree, they are text.

use arrow::datatypes::{DataType, Field};
use indexmap::IndexMap;

use super::stats::{CellStats, Family};
use crate::formats::value::json;
use crate::formats::value::plain::{self, Number};
use crate::model::{Kind, limits};

#[derive(Clone, Default, PartialEq)]
pub enum JsonType {
    /// Only nulls were seen.
    #[default]
    Unknown,
    Scalar {
        stats: CellStats,
        changes_as_float: bool,
    },
    List(Box<JsonType>),
    Struct(IndexMap<String, JsonType>),
    Mixed,
}

fn scalar_stats(value: &str) -> CellStats {
    match Number::read(value.as_bytes()) {
        Some(number) => CellStats::of_number(&number),
        None if matches!(value, "true" | "false") => CellStats::only(Family::Boolean),
        None => CellStats::only(Family::Text),
    }
}

impl JsonType {
    /// Takes in one more value. `field_count` counts the names in the whole file. Past the limit on columns, objects
    /// with new names stay text: their names are data, such as ids.
    pub fn see(&mut self, value: &str, field_count: &mut usize) -> serde_json::Result<()> {
        if value == "null" {
            return Ok(());
        }
        let opening = value.as_bytes()[0];
        if matches!(self, Self::Unknown) {
            *self = match opening {
                b'[' => Self::List(Box::default()),
                b'{' => Self::Struct(IndexMap::new()),
                _ => Self::Scalar {
                    stats: CellStats::default(),
                    changes_as_float: false,
                },
            };
        }
        match (&mut *self, opening) {
            (Self::List(item_type), b'[') => {
                for item in json::items(value)? {
                    item_type.see(item, field_count)?;
                }
            }
            (Self::Struct(fields), b'{') => {
                let members = json::members(value)?;
                let names: foldhash::HashSet<_> = members.iter().map(|(name, _)| name.as_ref()).collect();
                let new_names = names.iter().filter(|name| !fields.contains_key(**name)).count();
                let repeats_a_name = names.len() < members.len();
                if repeats_a_name || *field_count + new_names > limits::COLUMNS {
                    *self = Self::Mixed;
                    return Ok(());
                }
                *field_count += new_names;
                for (name, member) in &members {
                    fields.entry(name.to_string()).or_default().see(member, field_count)?;
                }
            }
            (
                Self::Scalar {
                    stats,
                    changes_as_float,
                },
                _,
            ) if !matches!(opening, b'[' | b'{') => {
                let seen = scalar_stats(value);
                if !*changes_as_float && seen.may_change_as_float() {
                    *changes_as_float = !plain::survives_as_float(value.as_bytes());
                }
                stats.merge(&seen);
            }
            _ => *self = Self::Mixed,
        }
        Ok(())
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Scalar {
                stats,
                changes_as_float: true,
            } if stats.kind() == Kind::Float => DataType::Utf8,
            Self::Scalar { stats, .. } => stats.type_of_kind(stats.kind()).map_or(DataType::Utf8, |ty| ty.data),
            Self::List(item_type) => DataType::new_list(item_type.data_type(), true),
            // Parquet cannot hold a struct without fields.
            Self::Struct(fields) if !fields.is_empty() => DataType::Struct(
                fields
                    .iter()
                    .map(|(name, ty)| Field::new(name, ty.data_type(), true))
                    .collect(),
            ),
            Self::Struct(_) | Self::Mixed => DataType::Utf8,
        }
    }
}
