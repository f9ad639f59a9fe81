//! The type of JSON arrays and objects, from every one of them. Where values disagree, they are text.

use arrow::datatypes::{DataType, Field};
use indexmap::IndexMap;

use super::shape::{Family, Shape};
use crate::formats::value::json;
use crate::formats::value::plain::{self, Number};
use crate::model::{Kind, limits};

#[derive(Default)]
pub enum Nest {
    #[default]
    Unknown,
    Scalar {
        shape: Shape,
        /// A float would change one of the numbers.
        lossy: bool,
    },
    List(Box<Nest>),
    Struct(IndexMap<String, Nest>),
    Mixed,
}

impl Nest {
    /// Takes in one more value. `fields` counts the names in the whole file; past the limit on columns,
    /// objects with new names stay text.
    pub fn see(&mut self, value: &str, fields: &mut usize) -> serde_json::Result<()> {
        let first = value.as_bytes()[0];
        if matches!(self, Self::Unknown) {
            *self = match first {
                b'n' => Self::Unknown,
                b'[' => Self::List(Box::default()),
                b'{' => Self::Struct(IndexMap::new()),
                _ => Self::Scalar { shape: Shape::default(), lossy: false },
            };
        }
        match (&mut *self, first) {
            (_, b'n') => {}
            (Self::List(item), b'[') => {
                json::items(value)?.into_iter().try_for_each(|value| item.see(value, fields))?
            }
            (Self::Struct(known), b'{') => {
                let members = json::members(value)?;
                let names: foldhash::HashSet<_> = members.iter().map(|(name, _)| name.as_ref()).collect();
                let new = names.iter().filter(|name| !known.contains_key(**name)).count();
                if names.len() < members.len() || *fields + new > limits::COLUMNS {
                    *self = Self::Mixed;
                    return Ok(());
                }
                *fields += new;
                for (name, value) in &members {
                    known.entry(name.to_string()).or_default().see(value, fields)?;
                }
            }
            (Self::Scalar { shape, lossy }, _) if !matches!(first, b'[' | b'{') => {
                let other = if first == b'"' { Family::Text } else { Family::Boolean };
                let number = matches!(first, b'-' | b'0'..=b'9');
                let seen = Number::read(value.as_bytes()).map(|number| Shape::of_number(&number));
                let seen = seen.unwrap_or(Shape::only(if number { Family::Text } else { other }));
                *lossy = *lossy || seen.long && !plain::survives_as_float(value.as_bytes());
                shape.merge(&seen);
            }
            _ => *self = Self::Mixed,
        }
        Ok(())
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Scalar { shape, lossy } if !(*lossy && shape.kind() == Kind::Float) => {
                shape.typed(shape.kind()).map_or(DataType::Utf8, |ty| ty.data)
            }
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Struct(known) if !known.is_empty() => {
                DataType::Struct(known.iter().map(|(name, nest)| Field::new(name, nest.data_type(), true)).collect())
            }
            _ => DataType::Utf8,
        }
    }
}
