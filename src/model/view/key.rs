//! What a key for views may do. It is a tenant's boundary, so whatever could move that is refused.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::call::{Call, alias, set_params};
use super::definition::View;
use super::expansion::Expanded;
use crate::model::error::quoted;
use crate::model::params::pointer_step;
use crate::model::spec::{InputSpec, JobSpec};
use crate::model::{Code, Error, Result, request};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ViewKey {
    pub views: BTreeSet<String>,
    /// The fixed parameters, as they would stand in an address.
    pub params: BTreeMap<String, String>,
}

fn forbidden(detail: impl Into<String>) -> Error {
    Code::Forbidden.because(detail)
}

impl ViewKey {
    /// Whether a caller's parameter with this name is left to the key.
    pub fn fixes(&self, name: &str) -> bool {
        self.params.keys().any(|fixed| folded(fixed) == folded(name))
    }

    /// Refuses what the key may not give the view, and leaves its fixed parameters to [`Self::fix_params`].
    pub fn admit(&self, view: &View, call: &mut Call) -> Result<()> {
        for (fixed, own) in &self.params {
            let is_fixed = |name: &String, _: &mut Value| folded(name) == folded(fixed);
            for (name, value) in call.params.extract_if(.., is_fixed) {
                if value.as_str().map_or_else(|| value.to_string(), String::from) != *own {
                    let detail = format!("This key fixes the parameter {}. Leave it out.", quoted(fixed));
                    return Err(forbidden(detail).at(format!("/params/{}", pointer_step(&name))));
                }
            }
        }
        let mut own_inputs = Vec::new();
        if !call.inputs.is_empty() {
            find_inputs(&view.spec, "", &mut own_inputs);
        }
        for (name, given) in &call.inputs {
            let replaced = Vec::from_iter(own_inputs.iter().filter(|own| own.alias == *name));
            check_input(view, given, &replaced).map_err(|error| error.at(format!("/inputs/{}", pointer_step(name))))?;
        }
        Ok(())
    }

    /// Every `$name` of a fixed parameter must have its value, and there must be one.
    pub fn fix_params(&self, job: &mut Expanded) -> Result<()> {
        for name in self.params.keys() {
            let fault = if job.inner_params.contains(name) {
                "a query or a view within this view has its own value for it. Its owner must take that out"
            } else if !job.params.contains(name) {
                "this view does not use it. Its owner must filter by it, or make another key"
            } else {
                continue;
            };
            return Err(forbidden(format!(
                "This key fixes the parameter {}, but {fault}.",
                quoted(name)
            )));
        }
        let values = (self.params.iter()).map(|(name, text)| (name.clone(), Value::String(text.clone())));
        set_params(&mut job.spec, &job.params, &values.collect(), "")
    }
}

struct OwnInput {
    alias: String,
    spec: InputSpec,
    pointer: String,
}

/// Those that a caller can name.
fn find_inputs(job: &JobSpec, pointer: &str, found: &mut Vec<OwnInput>) {
    for (position, (spec, at)) in job.inputs(pointer).into_iter().enumerate() {
        if let Some(query) = &spec.query {
            find_inputs(query, &format!("{at}/query"), found);
        }
        let alias = alias(&spec, pointer.is_empty() && position == 0);
        found.extend(alias.map(|alias| OwnInput {
            alias,
            spec,
            pointer: at,
        }));
    }
}

/// Nothing where it has any other field.
pub fn only_rows(input: &InputSpec) -> Option<&Arc<RawValue>> {
    match input {
        InputSpec {
            rows,
            dataset: None,
            query: None,
            view: None,
            params: None,
            union: None,
            connection: None,
            table: None,
            path: None,
            read: None,
            source_column: None,
            new_columns: None,
            unnest: None,
            alias: None,
            filter: None,
            if_match: None,
        } => rows.as_ref(),
        _ => None,
    }
}

/// Which column a name means depends on the fields of the rows: with a field `tenant`, they would answer for
/// `tenant = $tenant` themselves. So their fields may differ from the view's only where no name can change its meaning.
fn check_input(view: &View, given: &InputSpec, replaced: &[&OwnInput]) -> Result<()> {
    let refusal = || forbidden("This key may only put rows where the view has rows. Give {\"rows\": […]} and no more.");
    let rows = only_rows(given).map(Arc::as_ref).filter(|_| !replaced.is_empty());
    let given_fields = fields(rows.ok_or_else(refusal)?)?;
    for own in replaced {
        let own_fields = fields(own.spec.rows.as_deref().ok_or_else(refusal)?)?.unwrap_or_default();
        let Some(given_fields) = &given_fields else { continue };
        let lacking = view.lacking_fields.get(&own.pointer);
        let differing = given_fields.symmetric_difference(&own_fields);
        let differing = Vec::from_iter(differing.filter(|name| lacking.is_none_or(|known| !known.contains(*name))));
        let Some(name) = first_that_matters(view, differing)? else {
            continue;
        };
        let detail = match given_fields.contains(name) {
            true => format!(
                "With this key, the rows cannot have the field {}. Leave it out.",
                quoted(name)
            ),
            false => format!(
                "With this key, the rows need the field {}. It may be null.",
                quoted(name)
            ),
        };
        return Err(forbidden(detail));
    }
    Ok(())
}

/// Nothing where there is no row.
fn fields(rows: &RawValue) -> Result<Option<BTreeSet<String>>> {
    let rows: Vec<BTreeMap<String, IgnoredAny>> = serde_json::from_str(rows.get())
        .map_err(|_| Code::InvalidRequest.because("rows is a list of objects, each with a field once."))?;
    Ok((!rows.is_empty()).then(|| rows.into_iter().flat_map(BTreeMap::into_keys).collect()))
}

/// The first of these fields that the view's job may name, in any spelling, or use without naming it.
fn first_that_matters<'a>(view: &View, fields: Vec<&'a String>) -> Result<Option<&'a String>> {
    if fields.is_empty() || uses_unnamed_columns(&view.spec) {
        return Ok(fields.first().copied());
    }
    let mut known = HashSet::new();
    add_words(&request::json(view.job.get().as_bytes())?, &mut known);
    Ok((fields.into_iter()).find(|field| words(field).all(|word| known.contains(&word))))
}

fn uses_unnamed_columns(job: &JobSpec) -> bool {
    let in_sql = (job.sql.iter()).any(|sql| sql.statement().is_ok_and(|statement| statement.uses_unnamed_columns));
    let mut queries = job.inputs("").into_iter().filter_map(|(input, _)| input.query);
    in_sql || job.joins.iter().any(|join| join.changes.is_some()) || queries.any(|query| uses_unnamed_columns(&query))
}

fn add_words(value: &Value, known: &mut HashSet<String>) {
    match value {
        Value::String(text) => known.extend(words(text)),
        Value::Array(items) => items.iter().for_each(|item| add_words(item, known)),
        Value::Object(fields) => fields.values().for_each(|field| add_words(field, known)),
        _ => {}
    }
}

/// An underscore parts words too, since a join makes names such as `tenant_bills`.
fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(folded)
}

/// Both ways, since a few letters have two small forms.
fn folded(text: &str) -> String {
    text.to_lowercase().to_uppercase()
}
