//! What a call gives a view, split into what its plan depends on and what each run supplies.
//!
//! The binder makes a literal of a parameter. So one that may be a *key*, as in `id = $id`, is bound as a *stand-in*:
//! a value that occurs nowhere else, and binds as every value of its class does. The engine then looks for that.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::formats::inline::InlineRows;
use crate::jobs::inline::SMALL_BODY_BYTES;
use crate::model::Column;
use crate::model::operator::Literal;
use crate::model::output::OutputSpec;
use crate::model::spec::JobSpec;
use crate::model::view::{Call, View, ViewKey, only_rows};
use crate::runtime::parallel::off_thread;

/// Each takes one more binding to try.
const MAX_KEYS: usize = 8;
/// A call within these is parsed in microseconds, by the thread that serves it.
const FEW_BYTES: usize = 4 << 10;
const FEW_ROWS: usize = 128;

/// The values of a parameter that the binder takes alike. Text that spells an integer is read as one where it meets one.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Integer { is_text: bool, is_wide: bool },
    Text,
}

impl Class {
    fn of(value: &Value) -> Option<Self> {
        let integer = match value {
            Value::String(text) => text.parse::<i64>().ok().filter(|integer| integer.to_string() == *text),
            other => Some(other.as_i64()?),
        };
        Some(integer.map_or(Self::Text, |integer| Self::Integer {
            is_text: value.is_string(),
            is_wide: i32::try_from(integer).is_err(),
        }))
    }

    fn stand_in(self, position: usize) -> Value {
        let Self::Integer { is_text, is_wide } = self else {
            return format!("the key {position} of a prepared view").into();
        };
        let integer = position as i64
            + if is_wide {
                9_182_736_450_192_837_460
            } else {
                2_091_827_360
            };
        if is_text {
            integer.to_string().into()
        } else {
            integer.into()
        }
    }
}

fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// A parameter whose value each run supplies.
#[derive(Clone)]
pub struct Key {
    pub name: String,
    pub stand_in: Value,
    /// That of the call's value. Without one, it always has the job's.
    class: Option<Class>,
    /// As the job had it when it was bound.
    first: Value,
}

impl Key {
    pub fn literal(&self) -> Literal {
        match &self.stand_in {
            Value::String(text) => Literal::Text(text.clone()),
            number => Literal::Number(number.to_string()),
        }
    }
}

/// All that the binder sees of `rows`.
#[derive(Clone, PartialEq)]
struct RowsShape {
    alias: String,
    count: usize,
    columns: Vec<Column>,
    nulls: Vec<u64>,
}

pub struct GivenRows {
    pub json: Arc<RawValue>,
    pub lines: Bytes,
    shape: RowsShape,
}

impl GivenRows {
    /// Each text comes with its alias. Nothing where any is refused.
    fn parse(texts: Vec<(String, Arc<RawValue>)>) -> Option<Vec<Self>> {
        let parse = |(alias, json): (String, Arc<RawValue>)| {
            let parsed = InlineRows::parse(json.get()).ok()?;
            Some(Self {
                json,
                lines: parsed.block.into(),
                shape: RowsShape {
                    alias,
                    count: parsed.rows,
                    columns: parsed.columns,
                    nulls: parsed.nulls,
                },
            })
        };
        texts.into_iter().map(parse).collect()
    }
}

pub struct Arguments<'a> {
    params: &'a BTreeMap<String, Value>,
    pub rows: Vec<GivenRows>,
    output: &'a OutputSpec,
    view_key: Option<&'a ViewKey>,
    /// They are few enough for a thread that serves HTTP.
    pub are_few: bool,
}

/// What the calls have in common for which one plan serves. A key for views admits all of them or none.
pub struct CallShape {
    params: BTreeMap<String, Value>,
    keys: Vec<Key>,
    rows: Vec<RowsShape>,
    output: OutputSpec,
    fixed_params: Option<BTreeMap<String, String>>,
}

impl<'a> Arguments<'a> {
    /// `body_bytes` are those that held the call. Nothing where it is large, or has any input but valid `rows`.
    pub async fn of(
        call: &'a Call,
        body_bytes: usize,
        output: &'a OutputSpec,
        view_key: Option<&'a ViewKey>,
    ) -> Option<Self> {
        let mut texts = Vec::new();
        let mut objects = 0;
        for (alias, input) in &call.inputs {
            let json = only_rows(input)?;
            objects += memchr::memchr_iter(b'{', json.get().as_bytes()).count();
            texts.push((alias.clone(), json.clone()));
        }
        let are_few = body_bytes <= FEW_BYTES && objects <= FEW_ROWS;
        let rows = if are_few {
            GivenRows::parse(texts)?
        } else if body_bytes <= SMALL_BODY_BYTES {
            off_thread(move || Ok(GivenRows::parse(texts))).await.ok()??
        } else {
            return None;
        };
        Some(Self {
            params: &call.params,
            rows,
            output,
            view_key,
            are_few,
        })
    }

    /// The parameters of `job`, which this call has made of `view`, that may be keys.
    pub fn possible_keys(&self, view: &View, job: &JobSpec) -> Vec<Key> {
        let text = serde_json::to_string(job).unwrap_or_default();
        let key = |(position, (name, first)): (usize, (&String, &Value))| {
            let stand_in = Class::of(first)?.stand_in(position);
            let placeholder = format!("${name}");
            let ends_there = |rest: &&str| !rest.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_');
            // A use such as `LIMIT $name` leaves no literal in the plan.
            let uses = text.split(placeholder.as_str()).skip(1).filter(ends_there).count();
            let is_fixed = self.view_key.is_some_and(|key| key.fixes(name));
            let class = match self.params.get(name).filter(|_| !is_fixed) {
                Some(given) => Some(Class::of(given)?),
                None => None,
            };
            // Where the default is a number, one text may be read as a number, and the next be refused.
            let is_converted = class == Some(Class::Text) && view.spec.params.get(name).is_some_and(Value::is_number);
            (uses == 1 && !is_converted && !text.contains(&*text_of(&stand_in))).then(|| Key {
                name: name.clone(),
                stand_in,
                class,
                first: first.clone(),
            })
        };
        job.params.iter().take(MAX_KEYS).enumerate().filter_map(key).collect()
    }

    pub fn shape(&self, keys: Vec<Key>) -> CallShape {
        CallShape {
            params: self.params.clone(),
            keys,
            rows: self.rows.iter().map(|rows| rows.shape.clone()).collect(),
            output: self.output.clone(),
            fixed_params: self.view_key.map(|key| key.params.clone()),
        }
    }

    fn value_of<'b>(&'b self, key: &'b Key) -> &'b Value {
        key.class.and(self.params.get(&key.name)).unwrap_or(&key.first)
    }
}

impl CallShape {
    pub fn fits(&self, arguments: &Arguments) -> bool {
        let is_alike = |((name, own), (given_name, given)): ((&String, &Value), (&String, &Value))| {
            let class = self.keys.iter().find(|key| key.name == *name).and_then(|key| key.class);
            name == given_name
                && if class.is_some() {
                    class == Class::of(given)
                } else {
                    own == given
                }
        };
        self.rows.iter().eq(arguments.rows.iter().map(|rows| &rows.shape))
            && self.params.len() == arguments.params.len()
            && self.params.iter().zip(arguments.params).all(is_alike)
            && self.fixed_params.as_ref() == arguments.view_key.map(|key| &key.params)
            && self.output == *arguments.output
    }

    /// For arguments that fit.
    pub fn key_texts<'a>(&'a self, arguments: &'a Arguments) -> Vec<Cow<'a, str>> {
        self.keys.iter().map(|key| text_of(arguments.value_of(key))).collect()
    }

    /// The `params` of the job that arguments which fit would make, given those of the job that was bound.
    pub fn job_params(&self, bound: &BTreeMap<String, Value>, arguments: &Arguments) -> BTreeMap<String, Value> {
        let mut params = bound.clone();
        for key in &self.keys {
            let value = arguments.value_of(key);
            let number = value.as_str().filter(|_| key.first.is_number());
            let number = number.and_then(|text| text.parse::<i64>().ok());
            params.insert(key.name.clone(), number.map_or_else(|| value.clone(), Value::from));
        }
        params
    }
}
