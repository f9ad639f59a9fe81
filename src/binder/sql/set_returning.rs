//! The functions that give rows. Each stands for a list, which is unnested.

use arrow::datatypes::DataType;

use crate::expression;
use crate::model::expr::{Expr, Written};
use crate::model::operator::{Operator, SET_RETURNING};
use crate::model::{Code, Result, Type, names};

/// Whether the function of this name, which is in lower case, gives rows.
pub fn returns_set(name: &str) -> bool {
    matches!(name, "unnest" | "explode") || SET_RETURNING.contains(&name)
}

/// The list whose elements such a function gives, and their type.
pub fn returned_list(name: &str, mut arguments: Vec<Expr>, written: &Written) -> Result<(Expr, Type)> {
    if SET_RETURNING.contains(&name) {
        arguments = vec![expression::call(Operator::Function(name.into()), &arguments, written)?];
    }
    let refusal = |detail: String| Err(written.place(Code::InvalidExpression.because(detail)));
    let [list] = &arguments[..] else {
        return refusal("unnest takes one list. Join one unnest WITH ORDINALITY for each.".into());
    };
    match list.ty.item_type() {
        Some(item) => Ok((list.clone(), item)),
        _ if list.ty.empty => Ok((list.clone(), Type::native(DataType::Null))),
        _ => refusal(format!(
            "unnest takes a list, not {}. To cut a text, write string_to_array(x, ',').",
            names::word(list.ty.kind())
        )),
    }
}
