//! PostgreSQL's `json`, which is text as it was written, and `jsonb`, which has one spelling for each value.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::numeric::{Excess, Numeric};
use super::{failure, unreadable};
use crate::formats::value::json;
use crate::model::{Result, limits};

/// The most bytes that it takes to list the parts of a text, for each of its own.
pub const PARSING_BYTES: usize = 8;

/// The value, without the space around it.
pub fn checked(text: &str) -> Result<&str> {
    let value = serde_json::from_str::<&RawValue>(text);
    value.map(RawValue::get).map_err(|_| unreadable(text, "json"))
}

fn members(object: &str) -> Result<Vec<(Cow<'_, str>, &str)>> {
    json::members(object).map_err(|_| unreadable(object, "json"))
}

fn items(array: &str) -> Result<Vec<&str>> {
    json::items(array).map_err(|_| unreadable(array, "json"))
}

/// Fails for any other value, as PostgreSQL's functions of arrays do.
pub fn array_items(text: &str) -> Result<Vec<&str>> {
    if !text.trim_ascii_start().starts_with('[') {
        return Err(unreadable(text, "a JSON array"));
    }
    items(text)
}

/// Of members with one name, the last counts.
pub fn member<'a>(text: &'a str, name: &str) -> Result<Option<&'a str>> {
    if !text.trim_ascii_start().starts_with('{') {
        return checked(text).map(|_| None);
    }
    let found = members(text)?.into_iter().rfind(|(own, _)| own == name);
    Ok(found.map(|(_, value)| value))
}

/// The position that an index names among `count` items. It counts from 0, and a negative one from the end.
pub fn position(index: i64, count: usize) -> Option<usize> {
    let from_start = if index < 0 { index + count as i64 } else { index };
    usize::try_from(from_start).ok().filter(|position| *position < count)
}

/// To `jsonb`, a scalar is an array of one item.
pub fn item(text: &str, index: i64, is_jsonb: bool) -> Result<Option<&str>> {
    if text.trim_ascii_start().starts_with('[') {
        let items = items(text)?;
        return Ok(position(index, items.len()).map(|position| items[position]));
    }
    let value = checked(text)?;
    Ok(position(index, usize::from(is_jsonb && !value.starts_with('{'))).map(|_| value))
}

/// A value as `->>` gives it: a string's content, nothing for null, and else its JSON.
pub fn content(value: &str) -> Result<Option<Cow<'_, str>>> {
    if value.starts_with(['{', '[']) {
        return Ok(Some(Cow::Borrowed(value)));
    }
    json::cell(value).map_err(|_| unreadable(value, "json"))
}

/// The spelling of `jsonb`.
pub fn normalized(text: &str) -> Result<String> {
    let mut out = String::new();
    push_normalized(checked(text)?, 0, &mut out)?;
    Ok(out)
}

fn push_normalized(value: &str, depth: usize, out: &mut String) -> Result<()> {
    let too_large = || failure("a value is too long or too deep for jsonb, or has over 38 digits; cast it to json");
    let string = |text: &str| serde_json::Value::from(text).to_string();
    if depth > limits::NESTING || out.len() > limits::RECORD_BYTES {
        return Err(too_large());
    }
    match value.bytes().next() {
        Some(b'{') => {
            // Shorter names come first.
            let mut sorted = BTreeMap::new();
            for (name, member) in members(value)? {
                sorted.insert((name.len(), name), member);
            }
            out.push('{');
            for (position, ((_, name), member)) in sorted.into_iter().enumerate() {
                out.extend([if position > 0 { ", " } else { "" }, string(&name).as_str(), ": "]);
                push_normalized(member, depth + 1, out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            for (position, item) in items(value)?.into_iter().enumerate() {
                out.push_str(if position > 0 { ", " } else { "" });
                push_normalized(item, depth + 1, out)?;
            }
            out.push(']');
        }
        Some(b'"') => out.push_str(&string(&content(value)?.unwrap_or_default())),
        Some(b'-' | b'0'..=b'9') => {
            let number = Numeric::parse(value, Excess::Refuse).map_err(|_| too_large())?;
            out.push_str(&number.to_string());
        }
        _ => out.push_str(value),
    }
    Ok(())
}
