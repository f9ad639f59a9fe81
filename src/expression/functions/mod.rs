//! The functions that an expression can call, by family. Each checks its arguments' types and gives a node.

mod binary;
mod choice;
pub mod json;
pub mod list;
mod math;
pub mod pattern;
pub mod powers;
mod series;
pub mod text;
pub mod time;
pub mod zone;

use std::ops::RangeInclusive;

use arrow::datatypes::DataType;

use super::tree::ExpressionNode;
use super::types::{SqlType, invalid};
use crate::model::doubt::Use;
use crate::model::error::quoted;
use crate::model::{Error, Result, names};

pub struct Function {
    name: &'static str,
    arity: RangeInclusive<usize>,
    /// It is given a count of arguments that is within `arity`.
    bind: fn(Vec<ExpressionNode>) -> Result<ExpressionNode>,
}

const fn function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    bind: fn(Vec<ExpressionNode>) -> Result<ExpressionNode>,
) -> Function {
    Function { name, arity, bind }
}

const MANY: usize = usize::MAX;

/// Those of [`SET_RETURNING`](crate::model::operator::SET_RETURNING), which no expression names itself.
const AS_LISTS: &[Function] = &[
    function("generate_series", 2..=3, series::generate_series),
    function("json_array_elements_text", 1..=1, |arguments| {
        json::item_texts(arguments, &SqlType::JSON)
    }),
    function("jsonb_array_elements_text", 1..=1, |arguments| {
        json::item_texts(arguments, &SqlType::JSONB)
    }),
];

fn all() -> impl Iterator<Item = &'static Function> {
    [
        choice::FUNCTIONS,
        text::FUNCTIONS,
        pattern::FUNCTIONS,
        binary::FUNCTIONS,
        math::FUNCTIONS,
        time::FUNCTIONS,
        list::FUNCTIONS,
        json::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

pub fn find(name: &str) -> Result<&'static Function> {
    let mut known = all().chain(AS_LISTS);
    known
        .find(|function| function.name == name)
        .ok_or_else(|| unknown(name))
}

pub fn unknown(name: &str) -> Error {
    let hint = way_out(name).map_or_else(|| nearest(name), String::from);
    invalid(format_args!("There is no function {}. {hint}", quoted(name)))
}

/// What to do in place of a function that other systems have.
fn way_out(name: &str) -> Option<&'static str> {
    Some(match name {
        "mean" | "average" => "Use avg.",
        "group_concat" | "listagg" => "Use string_agg(x, ', ').",
        "now" | "today" | "getdate" | "current_date" | "current_time" | "current_timestamp" | "localtime"
        | "localtimestamp" => {
            "A job gives the same rows in every run. Give the date in params, and write $today::date."
        }
        "random" | "rand" | "uuid" => "A job gives the same rows in every run, so write the value itself.",
        "array" => "Write ARRAY[1, 2].",
        "ifnull" | "isnull" | "nvl" => "Use coalesce(a, b).",
        "if" | "iif" => "Write CASE WHEN … THEN … ELSE … END.",
        "year" | "month" | "day" | "hour" | "minute" => "Write EXTRACT(year FROM x), with the field that you need.",
        "datediff" | "date_diff" | "age" => "Subtract one from the other. For days, write later::date - earlier::date.",
        "dateadd" | "date_add" | "add_months" => "Write x + n * INTERVAL '1 day', with the interval that you need.",
        "date_sub" => "Write x - n * INTERVAL '1 day', with the interval that you need.",
        "from_unixtime" => "Use to_timestamp(seconds).",
        "unix_timestamp" => "Write EXTRACT(epoch FROM x).",
        "date_format" => "Use to_char(x, '%Y-%m-%d'), with a pattern of strftime.",
        "from_utc_timestamp" => "Write x::timestamptz AT TIME ZONE 'Europe/Oslo'.",
        "to_utc_timestamp" => "Write x::timestamp AT TIME ZONE 'Europe/Oslo'.",
        "split" => "Use string_to_array(x, ','), whose delimiter is plain text and whose items count from 1.",
        "size" => "Use cardinality(list), which is null for null.",
        "array_contains" => "Write x = ANY(list).",
        "percentile" | "percentile_approx" => "Write percentile_cont(0.9) WITHIN GROUP (ORDER BY x).",
        "instr" | "locate" => "Use strpos(text, part).",
        "regexp_extract" => "Write (regexp_match(x, '(…)'))[1], which is null where nothing matches.",
        "get_json_object" | "json_extract" => "Write x -> 'a' ->> 'b' for the path $.a.b.",
        "sha2" => "Write encode(sha256(x), 'hex').",
        "pmod" => "Write (a % b + b) % b.",
        "row" => "Leave the word out: (a, b) = (c, d).",
        _ => return None,
    })
}

/// A name is offered only if it is a slip of the hand away: one that merely looks alike does something else.
fn nearest(name: &str) -> String {
    const MAX_SLIPS: usize = 2;
    let is_near = |known: &&str| {
        name.len() <= known.len() + MAX_SLIPS
            && strsim::osa_distance(name, known) <= (known.len() / 4).clamp(1, MAX_SLIPS)
            || name.len() >= 3 && known.starts_with(name)
    };
    let near: Vec<_> = all().map(|function| function.name).filter(is_near).collect();
    if near.is_empty() {
        "docs/expressions.md lists the functions.".into()
    } else {
        names::suggest(name, near)
    }
}

impl Function {
    /// Whether text that spells values stands for those, in its arguments.
    fn takes_values(&self) -> bool {
        let mut of_values = math::FUNCTIONS.iter().chain(time::FUNCTIONS);
        of_values.any(|function| function.name == self.name) && !matches!(self.name, "to_date" | "to_timestamp")
    }

    pub fn call(&self, arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
        if self.arity.contains(&arguments.len()) {
            let value = |argument: ExpressionNode| match self.takes_values() {
                true => argument.valued(Use::Arithmetic),
                false => Ok(argument),
            };
            let arguments = arguments.into_iter().map(value).collect::<Result<_>>();
            return arguments.and_then(self.bind).map_err(|error| error.within(self.name));
        }
        let wanted = match (*self.arity.start(), *self.arity.end()) {
            (1, 1) => "1 argument".to_owned(),
            (least, MANY) => format!("{least} or more arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(invalid(format_args!(
            "{} takes {wanted}, not {}.",
            self.name,
            arguments.len()
        )))
    }
}

/// The arguments of a function that has a fixed count of them.
fn exactly<const N: usize>(arguments: Vec<ExpressionNode>) -> [ExpressionNode; N] {
    arguments.try_into().ok().expect("the count of arguments was checked")
}

/// Numbers and dates may stand for their text.
fn as_texts(arguments: Vec<ExpressionNode>) -> Result<Vec<ExpressionNode>> {
    arguments
        .into_iter()
        .map(|argument| argument.cast(&SqlType::Text))
        .collect()
}

/// The type of lengths and positions.
const COUNT: SqlType = SqlType::Integer { digits: 10 };
const STORED_COUNT: DataType = DataType::Int32;

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_has_an_example_in_the_docs() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/expressions.md")).unwrap();
        let lacking: Vec<_> = super::all()
            .map(|f| f.name)
            .filter(|name| !page.contains(&format!("| `{name}(")))
            .collect();
        assert_eq!(lacking, [""; 0]);
    }
}
