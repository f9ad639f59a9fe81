//! What the caller of a view gives it: parameters, and inputs in the place of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::error::quoted;
use crate::model::params::{self, pointer_step};
use crate::model::spec::{InputSpec, JobSpec};
use crate::model::{Code, Result, names, request};

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
#[schema(as = ViewCall, example = json!({"params": {"least": 6}}))]
pub struct Call {
    /// Numbers, text and booleans. A text takes the type of the parameter's default.
    pub params: BTreeMap<String, Value>,
    /// Inputs in the place of those with these aliases. The view's `where` and `unnest` stay unless they are given.
    pub inputs: BTreeMap<String, InputSpec>,
}

impl Call {
    pub(super) fn replace_inputs(&self, job: &mut JobSpec) -> Result<()> {
        if self.inputs.is_empty() {
            return Ok(());
        }
        let mut aliases = BTreeSet::new();
        self.replace_within(job, true, &mut aliases);
        for (alias, input) in &self.inputs {
            let pointer = format!("/inputs/{}", pointer_step(alias));
            if !aliases.contains(alias) {
                let hint = names::suggest(alias, aliases.iter().map(String::as_str));
                let detail = format!("There is no input {}. {hint}", quoted(alias));
                return Err(Code::InvalidRequest.because(detail).at(pointer));
            }
            if input.alias.is_some() {
                let detail = "This input has its name in inputs. Leave \"as\" out.";
                return Err(Code::InvalidJob.because(detail).at(format!("{pointer}/as")));
            }
        }
        Ok(())
    }

    fn replace_within(&self, job: &mut JobSpec, is_outermost: bool, aliases: &mut BTreeSet<String>) {
        for (position, (mut own, _)) in job.inputs("").into_iter().enumerate() {
            let alias = alias(&own, is_outermost && position == 0);
            if let Some(given) = alias.as_ref().and_then(|alias| self.inputs.get(alias)) {
                let input = InputSpec {
                    alias: alias.clone(),
                    filter: given.filter.clone().or(own.filter),
                    unnest: given.unnest.clone().or(own.unnest),
                    ..given.clone()
                };
                job.set_input(position, input);
            } else if let Some(query) = &mut own.query {
                self.replace_within(query, false, aliases);
                job.set_input(position, own);
            }
            aliases.extend(alias);
        }
    }
}

/// The name by which a caller replaces an input. `is_first` is set for the `from` of the view's own job.
pub(super) fn alias(input: &InputSpec, is_first: bool) -> Option<String> {
    let own_name = input.dataset.as_ref().or(input.view.as_ref());
    match (&input.alias, own_name) {
        (Some(alias), _) => Some(alias.clone()),
        (None, Some(name)) => names::as_id(name).is_none().then(|| name.clone()),
        (None, None) => is_first.then(|| "t1".into()),
    }
}

/// Puts `given` over the defaults of a view's job, which uses the parameters in `used`. `pointer` leads to what has
/// the field `params`.
pub(super) fn set_params(
    job: &mut JobSpec,
    used: &BTreeSet<String>,
    given: &BTreeMap<String, Value>,
    pointer: &str,
) -> Result<()> {
    params::Params::default().with(given, pointer)?;
    for (name, value) in given {
        let at = || format!("{pointer}/params/{}", pointer_step(name));
        let default = job.params.get(name);
        if default.is_none() && !used.contains(name) {
            let known = BTreeSet::from_iter(used.iter().chain(job.params.keys()).map(String::as_str));
            return Err(request::unknown_parameter(name, known).at(at()));
        }
        let value = with_type_of(default, name, value).map_err(|error| error.at(at()))?;
        job.params.insert(name.clone(), value);
    }
    Ok(())
}

/// A text without a default is like a literal in quotes, which takes the type of what it meets.
fn with_type_of(default: Option<&Value>, name: &str, value: &Value) -> Result<Value> {
    match (default, value) {
        (Some(Value::Bool(_)), Value::String(text)) => request::flag(name, text).map(Value::Bool),
        (Some(Value::Number(_)), Value::String(text)) => match (text.parse::<i64>(), serde_json::from_str(text)) {
            (Ok(integer), _) => Ok(integer.into()),
            (_, Ok(_)) if params::loses_digits(text.trim()) => Ok(value.clone()),
            (_, Ok(number)) => Ok(Value::Number(number)),
            _ => Err(request::wrong_value(name, text, "a number")),
        },
        _ => Ok(value.clone()),
    }
}
