//! The type of the column that an expression gives.

use arrow::datatypes::{DataType, Field};

use super::columns;
use super::tree::ExpressionNode;
use super::types::SqlType;
use crate::formats::value::conform::stored_type;
use crate::model::column::Computed;
use crate::model::{Result, Type};

pub fn exported_type(node: &ExpressionNode) -> DataType {
    node.stored_as.clone().unwrap_or_else(|| columns::stored_type(&node.ty))
}

pub fn result_field(node: &ExpressionNode) -> Result<Field> {
    let exported = Field::new("", exported_type(node), true);
    Ok(Field::new("", stored_type(&exported, 0)?, true))
}

pub fn result_type(node: &ExpressionNode) -> Result<Type> {
    let cells = node.cells.as_deref();
    // Values that differ in their count of decimals are each shown with their own.
    let has_own_decimals =
        matches!(node.ty, SqlType::Numeric(digits) if !digits.is_uniform) && node.stored_as.is_none();
    let computed = match node.ty {
        _ if node.stored_as.is_some() => None,
        // The other parts of a union may have longer constants in the same column.
        SqlType::Integer { digits } if !node.columns().is_empty() => Some(Computed::Integer { digits }),
        SqlType::Numeric(digits) if digits.is_rounded => Some(Computed::Rounded),
        _ => None,
    };
    Ok(Type {
        computed,
        spelled: has_own_decimals,
        reads_as: cells.and_then(|cells| cells.reads_as.clone()),
        doubts: cells.map(|cells| cells.doubts.clone()).unwrap_or_default(),
        items: cells.and_then(|cells| cells.items.clone()),
        ..Type::native(result_field(node)?.data_type().clone())
    })
}
