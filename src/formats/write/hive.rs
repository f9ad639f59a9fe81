//! The names of folders in Hive's layout.

use crate::formats::read::NULL_PARTITION;

/// Beside control characters, Hive writes these as `%` and two hex digits. It leaves all text beyond ASCII as it is,
/// which `utf8_percent_encode` cannot.
const ESCAPED: &str = "\"#%'*/:=?\\{[]^";

fn push_escaped(path: &mut String, text: &str) {
    for character in text.chars() {
        if character.is_ascii_control() || ESCAPED.contains(character) {
            path.push_str(percent_encoding::percent_encode_byte(character as u8));
        } else {
            path.push(character);
        }
    }
}

/// Adds `name=value/` to a path.
pub fn push_folder(path: &mut String, name: &str, value: Option<&str>) {
    push_escaped(path, name);
    path.push('=');
    match value {
        // Hive has no other place for empty text.
        None | Some("") => path.push_str(NULL_PARTITION),
        Some(value) => push_escaped(path, value),
    }
    path.push('/');
}
