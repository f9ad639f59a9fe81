//! Text that spells values, such as `$95` or `37:30`. It is given back as typed, and ordered and summed by its value.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::limits::DECIMAL_DIGITS;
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
    /// The cells are numbers, and `ty` only comes nearest to holding them. One that it would change fails as its value
    /// is read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_overflow: bool,
}

impl Reading {
    pub fn new(notation: Notation, ty: Type) -> Self {
        Self {
            notation,
            ty,
            unit: None,
            may_overflow: false,
        }
    }

    /// For numbers that no one type holds.
    pub fn nearest(notation: Notation, ty: Type) -> Self {
        Self {
            may_overflow: true,
            ..Self::new(notation, ty)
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
            (own, _) if other.suits(own) => (own, self.common_type(other)?),
            (_, others) if self.suits(others) => (others, self.common_type(other)?),
            _ => return None,
        };
        let has_no_wider_type = ty.kind().is_number() && self.ty.widen(&other.ty).is_none();
        (self.unit == other.unit).then(|| Self {
            notation,
            ty,
            unit: self.unit.clone(),
            may_overflow: self.may_overflow || other.may_overflow || has_no_wider_type,
        })
    }

    /// Where no type holds all numbers of both, the one that comes nearest.
    fn common_type(&self, other: &Self) -> Option<Type> {
        let nearest = || {
            Type::spelled(match self.ty.exact_digits().zip(other.ty.exact_digits()) {
                Some((own, others)) => {
                    DataType::Decimal128(DECIMAL_DIGITS, own.scale.max(others.scale).min(DECIMAL_DIGITS) as i8)
                }
                None => DataType::Float64,
            })
        };
        let are_numbers = self.ty.kind().is_number() && other.ty.kind().is_number();
        self.ty.widen(&other.ty).or_else(|| are_numbers.then(nearest))
    }

    /// Whether its cells mean the same in another notation.
    fn suits(&self, notation: Notation) -> bool {
        let is_misread = notation == Notation::Number(',') && self.ty.kind() != Kind::Integer;
        self.notation == notation || self.notation == Notation::Plain && !is_misread
    }
}
