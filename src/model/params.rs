//! A job's parameters: values that its expressions use as `$name`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::error::quoted;
use super::{Code, Result, names};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Param {
    /// As JSON spells it.
    Number(String),
    Text(String),
    Boolean(bool),
    /// One whose value is not known yet.
    Null,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Params(Arc<BTreeMap<String, Param>>);

pub(super) fn pointer_step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

impl Params {
    pub fn null(names: &BTreeSet<String>) -> Self {
        Self(Arc::new(names.iter().map(|name| (name.clone(), Param::Null)).collect()))
    }

    /// These, and those that a query within their job gives. `pointer` is that of the query.
    pub fn with(&self, given: &BTreeMap<String, Value>, pointer: &str) -> Result<Self> {
        if given.is_empty() {
            return Ok(self.clone());
        }
        let mut all = BTreeMap::clone(&self.0);
        for (name, value) in given {
            let param = match value {
                Value::Number(number) => Param::Number(number.to_string()),
                Value::String(text) => Param::Text(text.clone()),
                Value::Bool(truth) => Param::Boolean(*truth),
                _ => {
                    let advice = match value {
                        Value::Null => "For an optional filter, use \"\" for null, and write $n = '' OR name = $n.",
                        _ => "For a list, give a text and use string_to_array.",
                    };
                    let name_shown = quoted(name);
                    let detail = format!("The parameter {name_shown} must be a number, a text or a boolean. {advice}");
                    return Err(Code::InvalidRequest
                        .because(detail)
                        .at(format!("{pointer}/params/{}", pointer_step(name))));
                }
            };
            all.insert(name.clone(), param);
        }
        Ok(Self(Arc::new(all)))
    }

    pub fn get(&self, name: &str) -> Result<&Param> {
        self.0.get(name).ok_or_else(|| {
            let hint = if self.0.is_empty() {
                "Give it in params.".into()
            } else {
                names::suggest(name, self.0.keys().map(String::as_str))
            };
            Code::InvalidExpression.because(format!("There is no parameter {} in params. {hint}", quoted(name)))
        })
    }
}

/// Refuses a body with a parameter that would lose digits, as a JSON number is read into 64 bits.
pub fn check_digits(body: &[u8]) -> Result<()> {
    serde_json::from_slice(body).map_or(Ok(()), |body| check_within(body, ""))
}

fn check_within(json: &RawValue, pointer: &str) -> Result<()> {
    let text = json.get();
    if text.starts_with('{') {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
        for (name, value) in fields {
            let is_param = pointer.ends_with("/params");
            let is_input = pointer.ends_with("/inputs");
            let pointer = || format!("{pointer}/{}", pointer_step(&name));
            if is_param && loses_digits(value.get()) {
                let detail = "The number has more digits than a JSON number keeps. Give it as a text, in quotes, and \
                              write $name::numeric.";
                return Err(Code::InvalidRequest.because(detail).at(pointer()));
            }
            let may_hold_params = matches!(name.as_str(), "from" | "joins" | "inputs" | "query" | "params");
            if may_hold_params || is_input {
                check_within(value, &pointer())?;
            }
        }
    } else if pointer.ends_with("/joins") {
        let joins: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
        for (position, join) in joins.into_iter().enumerate() {
            check_within(join, &format!("{pointer}/{position}"))?;
        }
    }
    Ok(())
}

pub(super) fn loses_digits(json: &str) -> bool {
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    serde_json::from_str::<serde_json::Number>(json)
        .is_ok_and(|read| significant(&read.to_string()) != significant(json))
}
