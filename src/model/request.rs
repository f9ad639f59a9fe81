//! Reading what a client sent, with errors that point at the place and offer the nearest known name.

use std::time::Duration;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, Deserializer};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::error::quoted;
use super::message::message;
use super::{Code, Error, Message, Result, limits, names, params};

pub fn json(body: &[u8]) -> Result<Value> {
    let too_deep = || {
        let limit = limits::REQUEST_NESTING;
        Code::TooLarge.because(format!("The body is nested more than {limit} levels deep. Flatten it."))
    };
    match serde_json::from_slice(body) {
        Ok(value) if depth(&value) > limits::REQUEST_NESTING => Err(too_deep()),
        Ok(value) => params::check_digits(body).map(|()| value),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(error) => Err(Code::InvalidRequest.because(format!("The body is not valid JSON: {error}."))),
    }
}

/// As [`typed`], straight from the text, so that raw values keep their digits.
pub fn typed_text<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    match serde_json::from_slice(body) {
        Ok(typed) if memchr::memmem::find(body, b"params").is_none() => Ok(typed),
        Ok(typed) => params::check_digits(body).map(|()| typed),
        // The slower way names the place. It takes the last of two fields with one name.
        Err(_) => typed(json(body)?),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn typed<'de, T: DeserializeOwned>(source: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(source).map_err(|error| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => format!("/{index}"),
            Segment::Map { key } => format!("/{}", params::pointer_step(key)),
            Segment::Enum { .. } | Segment::Unknown => String::new(),
        };
        let pointer: String = error.path().iter().map(step).collect();
        explain(&error.inner().to_string()).at(pointer)
    })
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn explain(message: &str) -> Error {
    let unknown = |prefix: &str, what: &str| {
        let (wrong, known) = message.strip_prefix(prefix)?.rsplit_once("`, expected ")?;
        Some(format!(
            "Unknown {what} {}. {}",
            quoted(wrong),
            names::suggest(wrong, known.split('`').skip(1).step_by(2))
        ))
    };
    let detail = unknown("unknown field `", "field").or_else(|| unknown("unknown variant `", "value"));
    Code::InvalidRequest.because(detail.unwrap_or_else(|| format!("The request has the wrong form: {message:.300}.")))
}

/// The parameter `name`, whose value is one of an enum's words.
pub fn choice<T: DeserializeOwned>(name: &str, value: &str) -> Result<T> {
    T::deserialize(StrDeserializer::<serde::de::value::Error>::new(value))
        .map_err(|e| explain(&e.to_string()).within(name))
}

pub fn wrong_value(name: &str, value: &str, wanted: impl Into<Message>) -> Error {
    let wanted: Message = wanted.into();
    Code::InvalidRequest.because(message!("{} cannot be {}. Give {}.", name, quoted(value), wanted))
}

pub fn unknown_parameter<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Code::InvalidRequest.because(format!(
        "Unknown parameter {}. {}",
        quoted(name),
        names::suggest(name, known)
    ))
}

pub fn flag(name: &str, value: &str) -> Result<bool> {
    value
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| wrong_value(name, value, "true or false"))
}

pub fn count(name: &str, value: &str) -> Result<u64> {
    value
        .parse()
        .map_err(|_| wrong_value(name, value, "a whole number from 0"))
}

/// A time such as `7d`.
pub fn duration(name: &str, value: &str) -> Result<Duration> {
    /// A thousand years can still be added to any date.
    const MAX_SECONDS: u64 = 1000 * 366 * 24 * 3600;
    let time = humantime::parse_duration(value)
        .ok()
        .filter(|time| time.as_secs() <= MAX_SECONDS);
    time.ok_or_else(|| wrong_value(name, value, "a time such as 90s, 10m, 6h or 7d"))
}

/// A delimiter, which may be given by its name.
pub fn delimiter(value: &str) -> Result<String> {
    match value {
        "tab" | "\\t" => Ok("\t".into()),
        "semicolon" => Ok(";".into()),
        _ if value.is_empty() || value.contains(['\n', '\r']) => Err(wrong_value(
            "delimiter",
            value,
            "one or more characters without a line end, or tab or semicolon",
        )),
        _ => Ok(value.into()),
    }
}

/// The name and the meaning of each option in a table of them, as a constant.
macro_rules! names_and_meanings {
    ($options:expr) => {{
        let mut known = [("", ""); $options.len()];
        let mut position = 0;
        while position < known.len() {
            known[position] = ($options[position].name, $options[position].meaning);
            position += 1;
        }
        known
    }};
}
pub(super) use names_and_meanings;
