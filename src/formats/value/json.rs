//! JSON text, taken apart without passing its numbers through floats.

use std::borrow::Cow;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's names and the JSON of their values, in order and with any repeats.
pub fn members(json: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &str)>> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(Cow<'de, str>, &'de str)>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let entries = std::iter::from_fn(|| map.next_entry::<JsonString, &RawValue>().transpose());
            entries
                .map(|entry| entry.map(|(name, value)| (name.0, value.get())))
                .collect()
        }
    }
    let mut source = serde_json::Deserializer::from_str(json);
    let members = source.deserialize_map(Members)?;
    source.end()?;
    Ok(members)
}

/// The JSON of an array's items.
pub fn items(json: &str) -> serde_json::Result<Vec<&str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(json)?
        .into_iter()
        .map(RawValue::get)
        .collect())
}

/// A value as a cell shows it: a string's content, nothing for null, and else compact JSON.
pub fn cell(json: &str) -> serde_json::Result<Option<Cow<'_, str>>> {
    Ok(match json.as_bytes().first() {
        Some(b'n') | None => None,
        Some(b'"') => Some(serde_json::from_str::<JsonString>(json)?.0),
        Some(b'[' | b'{') => Some(Cow::Owned(compact(json)?)),
        Some(_) => Some(Cow::Borrowed(json)),
    })
}

/// Drops white space, and spells every string in one way.
fn compact(mut json: &str) -> serde_json::Result<String> {
    let mut out = String::with_capacity(json.len());
    loop {
        let (between, rest) = json.split_at(json.find('"').unwrap_or(json.len()));
        out.extend(between.split_ascii_whitespace());
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<JsonString>();
        let Some(string) = strings.next() else { return Ok(out) };
        out.push_str(&serde_json::to_string(&string?.0)?);
        json = &rest[strings.byte_offset()..];
    }
}

pub fn push_string(out: &mut Vec<u8>, text: &[u8]) {
    // Without an early exit, the compiler looks at many bytes at once.
    let needs_escapes = text.iter().fold(false, |found, &byte| {
        found | (byte < b' ') | (byte == b'"') | (byte == b'\\')
    });
    if needs_escapes {
        serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("memory takes any text");
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
}
