//! `->`, `->>` and the functions of JSON arrays. A part of a struct, a map or a list keeps its own type, and a part of
//! text is JSON.

use std::borrow::Cow;

use arrow::datatypes::DataType;

use super::{COUNT, Function, exactly, function, list};
use crate::expression::call::Call;
use crate::expression::cast::as_in_output;
use crate::expression::tree::ExpressionNode;
use crate::expression::types::{SqlType, invalid};
use crate::expression::values::json::{self, PARSING_BYTES};
use crate::model::Result;

pub const FUNCTIONS: &[Function] = &[
    function("json_array_length", 1..=1, array_length),
    function("jsonb_array_length", 1..=1, array_length),
];

fn array_length(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let [array] = exactly(arguments);
    Ok(ExpressionNode::call(vec![array.cast(&SqlType::JSON)?], COUNT, |call| {
        call.map(|text: &str| {
            call.grant.afford(PARSING_BYTES * text.len())?;
            Ok(json::array_items(text)?.len() as i64)
        })
    }))
}

/// The list of an array's items, each as `->>` gives it. `ty` is `json` or `jsonb`.
pub fn item_texts(arguments: Vec<ExpressionNode>, ty: &SqlType) -> Result<ExpressionNode> {
    let [array] = exactly(arguments);
    let texts = SqlType::List(Box::new(SqlType::Text));
    Ok(ExpressionNode::call(vec![array.cast(ty)?], texts, |call| {
        call.map(|text: &str| {
            call.grant.afford(PARSING_BYTES * text.len())?;
            let items = json::array_items(text)?;
            call.grant.afford(items.len() * size_of::<String>())?;
            let content = |item: &str| json::content(item).map(|text| text.map(Cow::into_owned));
            items.into_iter().map(content).collect::<Result<Vec<Option<String>>>>()
        })
    }))
}

/// `container -> key`. A number picks an item, and text a member. What is not there is null.
pub fn part(container: ExpressionNode, key: ExpressionNode) -> Result<ExpressionNode> {
    let missing = || Ok(ExpressionNode::null(SqlType::Null));
    let is_index = key.ty.is_number();
    let name = key_name(&key);
    match container.ty.clone() {
        SqlType::Null => missing(),
        SqlType::List(_) if is_index => list::item_at(container, key, json::position),
        SqlType::List(_) => missing(),
        SqlType::Stored(DataType::Map(..)) => list::subscript(container, key),
        SqlType::Stored(DataType::Struct(fields)) => match name {
            Some(name) if fields.find(name).is_some() => list::subscript(container, key),
            Some(_) => missing(),
            None => part_of_text(container.cast(&SqlType::JSON)?, key),
        },
        SqlType::Literal | SqlType::Text | SqlType::Json { .. } => part_of_text(container, key),
        other => Err(invalid(format_args!(
            "A value of type {other} has no parts. -> and ->> take a struct, a map, a list, or text that holds JSON."
        ))),
    }
}

fn key_name(key: &ExpressionNode) -> Option<&str> {
    (key.ty == SqlType::Literal).then(|| key.value())?
}

fn part_of_text(text: ExpressionNode, key: ExpressionNode) -> Result<ExpressionNode> {
    let is_jsonb = text.ty == SqlType::JSONB;
    let is_index = key.ty.is_number();
    let key = if is_index {
        key.whole_number()
    } else {
        key.cast(&SqlType::Text)
    }?;
    let body = move |call: &Call| {
        let afford = |text: &str| call.grant.afford(PARSING_BYTES * text.len());
        if is_index {
            call.map2(|text: &str, index: i64| afford(text).and_then(|()| json::item(text, index, is_jsonb)))
        } else {
            call.map2(|text: &str, name: &str| afford(text).and_then(|()| json::member(text, name)))
        }
    };
    Ok(ExpressionNode::call(vec![text, key], SqlType::Json { is_jsonb }, body))
}

/// `container ->> key`
pub fn part_as_text(container: ExpressionNode, key: ExpressionNode) -> Result<ExpressionNode> {
    let part = part(container, key)?;
    match part.ty {
        SqlType::Json { .. } => Ok(ExpressionNode::call(vec![part], SqlType::Text, |call| {
            call.map(json::content)
        })),
        SqlType::List(_) => {
            let spell = as_in_output(&part.ty);
            part.converted(spell, SqlType::Text)
        }
        _ => part.cast(&SqlType::Text),
    }
}
