//! The groups of query parameters that several routes take, as the API's description shows them.

use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::{ObjectBuilder, RefOr, Required, Schema, Type};
use utoipa::{IntoParams, PartialSchema};

use crate::model::limits;
use crate::model::output::{Compression, Format, OutputSpec, Quoting};
use crate::model::read_options::{InputFormat, ReadOptions};

/// They are accepted, and described under other names: see [`ReadOptions::FOR_GENERATORS`].
const UNFIT_FOR_GENERATORS: [&str; 2] = ["quote", "type.COLUMN"];

fn schema(group: &str, name: &str) -> RefOr<Schema> {
    let of = |ty| ObjectBuilder::new().schema_type(ty);
    let words = |words: [&str; 2]| of(Type::String).enum_values(Some(words));
    match name {
        "format" if group == "Reading" => InputFormat::schema(),
        "format" => Format::schema(),
        "quoting" => Quoting::schema(),
        "compression" => Compression::schema(),
        "column_type" | "column_decimal" | "column_date_format" => Vec::<String>::schema(),
        "new_columns" => words(["fail", "allow"]).into(),
        "empty" => words(["null", "text"]).into(),
        "header" | "trim" | "infer" | "ragged" | "escape_formulas" => bool::schema(),
        "join" | "offset" | "skip_rows" | "skip_footer" | "expect_rows" => u64::schema(),
        "limit" => of(Type::Integer)
            .minimum(Some(u8::from(group == "Listing")))
            .maximum(Some(limits::PAGE_ROWS))
            .into(),
        "wait" => of(Type::Number).minimum(Some(0)).into(),
        "cursor" => of(Type::String).pattern(Some("^[0-9]{1,18}$")).into(),
        "side" => words(["left", "right"]).into(),
        "numbers" => words(["number", "string"]).into(),
        "on_bad_row" => words(["fail", "skip"]).into(),
        "null" => String::schema(),
        _ => of(Type::String).min_length(Some(1)).into(),
    }
}

macro_rules! group {
    ($name:ident: $($known:expr),+) => {
        pub struct $name;

        impl IntoParams for $name {
            fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
                let parameter = |(name, meaning): (&str, &str)| {
                    let parameter = ParameterBuilder::new().name(name).description(Some(meaning));
                    // `required` is ignored until the parameter is known not to be in the path.
                    let parameter = parameter.parameter_in(ParameterIn::Query).required(Required::False);
                    parameter.schema(Some(schema(stringify!($name), name))).build()
                };
                [$(&$known[..]),+].concat().into_iter().filter(|(name, _)| !UNFIT_FOR_GENERATORS.contains(name)).map(parameter).collect()
            }
        }
    };
}

group!(Reading: [("ttl", "Makes the dataset expire after this time, such as 7d."),
    ("upload", "The id of a finished resumable upload, in the place of a body.")], ReadOptions::KNOWN, ReadOptions::FOR_GENERATORS);
group!(Writing: OutputSpec::KNOWN);
group!(Naming: [("name", "What the file is called, before its extension. It follows the rules for a dataset's name.")]);
group!(Linking: [("ttl", "How long the link works, up to 7d. Default: 1h.")]);
group!(Unmatching: [("join", "The join's position in the report, from 0. Default: 0."), ("side", "Default: left.")]);
group!(Waiting: [("wait", "Holds the answer until the job ends, for at most this many seconds, up to 60.")]);
group!(Listing: [("limit", "The size of the page."), ("cursor", "The next of an earlier answer.")]);
group!(Paging: [("offset", "From 0."), ("limit", "Default: 100.")],
    [("numbers", "string makes every number a string, which keeps its digits in JavaScript.")]);
