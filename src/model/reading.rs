//! Text that spells values, such as `$95` or `37:30`. It is given back as typed, and ordered and summed by its value.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::{Kind, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// How cells are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notation {
    Plain,
    /// With this decimal mark, and perhaps a unit.
    Number(char),
    Date(DateOrder),
    /// Hours and minutes, past 24 too.
    Hours,
    /// Text that its file marks only as binary.
    Utf8,
    /// Text whose letter case does not count.
    Caseless,
}

/// One way to read a column's cells.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub notation: Notation,
    /// Of the values. It is text for a [loose](Self::loose) reading.
    #[serde(rename = "type")]
    pub ty: Type,
    /// What stands beside every number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

impl Reading {
    pub fn new(notation: Notation, ty: Type) -> Self {
        Self {
            notation,
            ty,
            unit: None,
        }
    }

    /// Gives text: one spelling for each value, and a cell that has no value as it is.
    pub fn loose(notation: Notation) -> Self {
        Self::new(notation, Type::spelled(DataType::Utf8))
    }

    /// A reading of the cells of both, if they have the same unit and one notation suits them.
    pub fn widen(&self, other: &Self) -> Option<Self> {
        let (notation, ty) = match (self.notation, other.notation) {
            (Notation::Hours, _) if other.ty.kind() == Kind::Time => (self.notation, self.ty.clone()),
            (_, Notation::Hours) if self.ty.kind() == Kind::Time => (other.notation, other.ty.clone()),
            (own, _) if other.suits(own) => (own, self.ty.widen(&other.ty)?),
            (_, others) if self.suits(others) => (others, self.ty.widen(&other.ty)?),
            _ => return None,
        };
        (self.unit == other.unit).then(|| Self {
            notation,
            ty,
            unit: self.unit.clone(),
        })
    }

    /// Whether its cells mean the same in another notation.
    fn suits(&self, notation: Notation) -> bool {
        let is_misread = notation == Notation::Number(',') && self.ty.kind() != Kind::Integer;
        self.notation == notation || self.notation == Notation::Plain && !is_misread
    }
}
