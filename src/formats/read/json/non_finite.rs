//! The bare `NaN` and `Infinity` that Python writes, and that JSON does not have.

use std::borrow::Cow;

/// `NaN` is how pandas marks a missing value, in a column of text too. As a float it would spoil each sum.
const SPELLINGS: [(&str, &str); 3] = [
    ("NaN", "null"),
    ("Infinity", "\"Infinity\""),
    ("-Infinity", "\"-Infinity\""),
];

/// Respells those words wherever they stand outside a string.
pub fn to_standard(json: &str) -> Cow<'_, str> {
    if !json.contains("NaN") && !json.contains("Infinity") {
        return json.into();
    }
    let mut standard = String::with_capacity(json.len());
    let mut copied = 0;
    let mut in_string = false;
    let mut after_backslash = false;
    for (position, byte) in json.bytes().enumerate() {
        if in_string {
            in_string = after_backslash || byte != b'"';
            after_backslash = !after_backslash && byte == b'\\';
        } else if byte == b'"' {
            in_string = true;
        } else if position >= copied
            && matches!(byte, b'N' | b'I' | b'-')
            && let Some((bare, spelled)) = SPELLINGS.iter().find(|(bare, _)| json[position..].starts_with(*bare))
        {
            standard.push_str(&json[copied..position]);
            standard.push_str(spelled);
            copied = position + bare.len();
        }
    }
    standard.push_str(&json[copied..]);
    standard.into()
}
