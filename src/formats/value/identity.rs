//! The form in which texts and nested values are compared: one for all spellings of a value.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringArray};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::plain::Number;
use super::{json, notation};
use crate::model::{Error, Result};

fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) {
        text.into()
    } else {
        text.nfc().collect::<String>().into()
    }
}

/// The same texts in Unicode's form NFC, in which `ü` is one character.
pub fn of_texts(array: &ArrayRef) -> ArrayRef {
    /// UTF-8 writes every character below the first combining mark, U+0300, with smaller bytes.
    const FIRST_MARK_BYTE: u8 = 0xcc;
    let texts = array.as_string::<i32>();
    let bytes = &texts.value_data()[texts.offsets()[0] as usize..texts.offsets()[texts.len()] as usize];
    if bytes.iter().fold(0, |greatest, byte| greatest.max(*byte)) < FIRST_MARK_BYTE
        || texts.iter().flatten().all(is_nfc)
    {
        return array.clone();
    }
    Arc::new(StringArray::from_iter(texts.iter().map(|text| text.map(composed))))
}

/// Writes a JSON value with its fields in the order of their names, and without those that are null.
pub fn push_json(value: &str, out: &mut Vec<u8>) -> serde_json::Result<()> {
    match value.as_bytes().first() {
        Some(b'{') => {
            let mut members = json::members(value)?;
            members.retain(|(_, member)| *member != "null");
            members.sort();
            out.push(b'{');
            for (name, member) in members {
                json::push_string(out, name.as_bytes());
                push_json(member, out)?;
                out.push(b',');
            }
            out.push(b'}');
        }
        Some(b'[') => {
            out.push(b'[');
            for item in json::items(value)? {
                push_json(item, out)?;
                out.push(b',');
            }
            out.push(b']');
        }
        Some(b'"') => json::push_string(out, composed(&json::cell(value)?.unwrap_or_default()).as_bytes()),
        _ => match Number::read(value.as_bytes()) {
            Some(number) => notation::push_shortest(&number, out),
            None => out.extend_from_slice(value.as_bytes()),
        },
    }
    Ok(())
}

/// Bytes that are equal exactly where the values are that these texts of JSON spell.
pub fn of_json(texts: &ArrayRef) -> Result<ArrayRef> {
    let mut identities = BinaryBuilder::new();
    let mut identity = Vec::new();
    for text in texts.as_string::<i32>() {
        identity.clear();
        if let Some(text) = text {
            push_json(text, &mut identity).map_err(Error::internal)?;
        }
        identities.append_option(text.map(|_| &identity));
    }
    Ok(Arc::new(identities.finish()))
}
