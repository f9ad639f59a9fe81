//! A job's body, as the client sent it.

mod shorthand;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

pub use self::shorthand::{
    FromSpec, GroupSpec, JoinOrderSpec, KeySide, KeySpec, OnSpec, OrderSpec, SaveSpec, SelectSpec,
};
use super::connection::SendTo;
use super::output::{Format, OutputSpec};
use super::sql::Sql;
use super::{Code, NewColumns, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"from": "users", "joins": [{"dataset": "addresses", "type": "left", "on": ["id"]}]}))]
pub struct JobSpec {
    /// One SELECT in PostgreSQL's dialect, in the place of the fields from `from` to `offset`. A table's name is one
    /// of `inputs`, a file of the call, or a dataset.
    #[schema(value_type = Option<String>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<Sql>,
    /// For `sql`: inputs by the names that it calls them. None has `as`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, InputSpec>,
    /// A job has this or `sql`.
    pub from: Option<FromSpec>,
    /// Applied left to right.
    #[serde(default)]
    #[schema(max_items = 63)]
    pub joins: Vec<JoinSpec>,
    /// A SQL condition on the joined rows.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// One row for each value of these. An empty list makes one group of all rows.
    pub group_by: Option<Vec<GroupSpec>>,
    /// Default: every column.
    pub select: Option<Vec<SelectSpec>>,
    /// A SQL condition on the output columns.
    pub having: Option<String>,
    #[serde(default)]
    pub distinct: bool,
    #[serde(default)]
    pub order_by: Vec<OrderSpec>,
    /// Output columns. The first row for each of their values is kept.
    #[serde(default)]
    pub distinct_on: Vec<String>,
    pub limit: Option<u64>,
    /// Rows to leave out, before those that `limit` counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// Numbers, text and booleans, which expressions and `sql` use as `$name`.
    #[serde(default)]
    pub params: BTreeMap<String, serde_json::Value>,
    /// Parameters without a value, for a job that is only checked.
    #[serde(skip)]
    pub null_params: BTreeSet<String>,
    /// Default: true. Rows follow the order of `from`, then of each joined input.
    pub keep_order: Option<bool>,
    #[serde(default)]
    pub naming: Naming,
    /// A larger result fails the job.
    pub max_rows: Option<u64>,
    /// Computes the match report.
    #[serde(default)]
    pub report: bool,
    /// Keeps the inputs as they were read, for as long as the result, so that `/unmatched` and `/content` can use them.
    /// Default: true for a job with a report and a file.
    pub keep_inputs: Option<bool>,
    #[serde(default)]
    pub engine: EngineChoice,
    #[serde(default)]
    pub output: OutputSpec,
    pub save_as: Option<SaveSpec>,
    pub send_to: Option<SendTo>,
    /// Where to post the finished job.
    pub webhook: Option<String>,
}

impl JobSpec {
    /// A job that reads one dataset as it is.
    pub fn reading(dataset: &str) -> Self {
        Self {
            from: Some(FromSpec::Name(dataset.into())),
            ..Self::default()
        }
    }

    /// Without the fields that only a queued job acts on.
    pub fn keeping_nothing(self) -> Self {
        Self {
            report: false,
            keep_inputs: None,
            engine: EngineChoice::Auto,
            save_as: None,
            send_to: None,
            webhook: None,
            ..self
        }
    }

    /// For SQL that is given beside the job's other fields.
    pub fn with_sql(self, sql: Sql) -> Result<Self> {
        match self.sql {
            Some(_) => Err(Code::InvalidRequest.because("The SQL is given twice. Leave sql out of the spec.")),
            None => Ok(Self { sql: Some(sql), ..self }),
        }
    }

    /// Whether it or any of its queries has SQL.
    pub fn has_sql(&self) -> bool {
        let first = match &self.from {
            Some(FromSpec::Full(input)) => input.query.as_deref(),
            _ => None,
        };
        let joined = self.joins.iter().filter_map(|join| join.query.as_deref());
        self.sql.is_some() || first.into_iter().chain(joined).any(Self::has_sql)
    }

    pub fn keeps_inputs(&self) -> bool {
        self.keep_inputs
            .unwrap_or(self.report && self.output.format != Format::None)
    }

    /// Whether its queries give their rows in the same order in every run.
    pub fn has_ordered_inputs(&self) -> bool {
        let mut queries = self.inputs("").into_iter().filter_map(|(input, _)| input.query);
        queries.all(|query| query.keep_order != Some(false) && query.has_ordered_inputs())
    }

    pub fn save(&self) -> Option<SaveAs> {
        self.save_as.clone().map(|save| match save {
            SaveSpec::Name(name) => SaveAs {
                name,
                mode: SaveMode::Create,
                by: Vec::new(),
                if_match: None,
                new_columns: NewColumns::Fail,
            },
            SaveSpec::Full(save) => save,
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InputSpec {
    /// An input has one of `dataset`, `query`, `view`, `union`, `rows` and `connection`.
    pub dataset: Option<String>,
    /// Another job, without `output`, `save_as`, `send_to`, `report`, `engine` or `webhook`.
    #[schema(no_recursion)]
    pub query: Option<Box<JobSpec>>,
    /// The name of a view.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// For `view`: its parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<BTreeMap<String, serde_json::Value>>,
    /// Datasets to stack. `*` in a name stands for any text.
    pub union: Option<Vec<String>>,
    /// The rows themselves.
    #[schema(value_type = Option<Vec<HashMap<String, serde_json::Value>>>)]
    pub rows: Option<Arc<RawValue>>,
    /// A connection's name, with `table` or `path`.
    pub connection: Option<String>,
    pub table: Option<String>,
    /// A file, or with a closing `/` a folder of parts.
    pub path: Option<String>,
    /// For `path`: read options, by name.
    pub read: Option<BTreeMap<String, serde_json::Value>>,
    /// For `union`: the name of a new last column, with each row's dataset.
    pub source_column: Option<String>,
    /// For `union`: allow says that a column which a part lacks is null there, and has no other name.
    pub new_columns: Option<NewColumns>,
    pub unnest: Option<UnnestSpec>,
    #[serde(rename = "as")]
    pub alias: Option<String>,
    /// A SQL condition that applies before the join.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The job is refused unless the dataset has this etag.
    pub if_match: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinSpec {
    /// An input has one of `dataset`, `query`, `view`, `union`, `rows` and `connection`.
    pub dataset: Option<String>,
    /// Another job, without `output`, `save_as`, `send_to`, `report`, `engine` or `webhook`.
    #[schema(no_recursion)]
    pub query: Option<Box<JobSpec>>,
    /// The name of a view.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// For `view`: its parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<BTreeMap<String, serde_json::Value>>,
    /// Datasets to stack. `*` in a name stands for any text.
    pub union: Option<Vec<String>>,
    /// The rows themselves.
    #[schema(value_type = Option<Vec<HashMap<String, serde_json::Value>>>)]
    pub rows: Option<Arc<RawValue>>,
    /// A connection's name, with `table` or `path`.
    pub connection: Option<String>,
    pub table: Option<String>,
    /// A file, or with a closing `/` a folder of parts.
    pub path: Option<String>,
    /// For `path`: read options, by name.
    pub read: Option<BTreeMap<String, serde_json::Value>>,
    /// For `union`: the name of a new last column, with each row's dataset.
    pub source_column: Option<String>,
    /// For `union`: allow says that a column which a part lacks is null there, and has no other name.
    pub new_columns: Option<NewColumns>,
    pub unnest: Option<UnnestSpec>,
    #[serde(rename = "as")]
    pub alias: Option<String>,
    /// A SQL condition that applies to this input before the join.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The job is refused unless the dataset has this etag.
    pub if_match: Option<String>,
    #[serde(default, rename = "type")]
    pub kind: JoinKind,
    pub on: Option<OnSpec>,
    /// A further SQL condition that a pair of rows must meet.
    pub condition: Option<String>,
    pub asof: Option<AsofSpec>,
    pub fuzzy: Option<FuzzySpec>,
    #[serde(default)]
    pub strategy: Strategy,
    #[serde(default)]
    pub nulls_match: bool,
    #[serde(default)]
    pub normalize: Vec<Normalize>,
    #[serde(default)]
    pub multiple: Multiple,
    /// What `first`, `last` and `pair` go by, in the place of upload order.
    #[serde(default)]
    pub order_by: Vec<JoinOrderSpec>,
    /// Further rules, tried in order for the left rows that have no match yet.
    #[serde(default)]
    pub otherwise: Vec<RuleSpec>,
    /// The name of a new column, with the number of the rule that matched.
    pub rule: Option<String>,
    /// The name of a new column, which lists the columns whose values differ between the sides.
    pub changes: Option<String>,
    pub expect: Option<Relationship>,
    pub min_match: Option<MinMatch>,
    #[serde(default)]
    pub overlap: Overlap,
    /// The name of a new last column: both, left_only or right_only.
    pub indicator: Option<String>,
}

impl JoinSpec {
    /// The rule that is tried first.
    pub fn own_rule(&self) -> RuleSpec {
        RuleSpec {
            on: self.on.clone(),
            normalize: self.normalize.clone(),
            condition: self.condition.clone(),
            fuzzy: self.fuzzy.clone(),
        }
    }
}

/// One way in which two rows may match.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    pub on: Option<OnSpec>,
    #[serde(default)]
    pub normalize: Vec<Normalize>,
    pub condition: Option<String>,
    pub fuzzy: Option<FuzzySpec>,
}

impl RuleSpec {
    pub fn keys(&self) -> Vec<KeySpec> {
        self.on.as_ref().map_or(Vec::new(), OnSpec::keys)
    }
}

impl FuzzySpec {
    pub fn on(on: OnSpec) -> Self {
        Self {
            on,
            threshold: None,
            margin: None,
            top: None,
            score: None,
        }
    }
}

impl OnSpec {
    pub fn keys(&self) -> Vec<KeySpec> {
        match self {
            Self::Name(name) => vec![KeySpec::Name(name.clone())],
            Self::Full(keys) => keys.clone(),
        }
    }
}

/// Matches each left row with the right key whose text is most like its own.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FuzzySpec {
    /// Several keys are read as one text.
    pub on: OnSpec,
    /// The least score, from 0 to 1. Default: 0.4.
    pub threshold: Option<f64>,
    /// The lead that the best key needs over the next. Default: 0.1, and 0 with `pair` or `top`.
    pub margin: Option<f64>,
    /// How many keys a left row gets, up to 100. Default: 1.
    pub top: Option<u32>,
    /// The name of a new column, with the score.
    pub score: Option<String>,
}

/// A row for each element of a list, or for each piece of a text.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UnnestSpec {
    pub column: String,
    /// The name of the new last column.
    #[serde(rename = "as")]
    pub name: String,
    /// Where a text is cut.
    pub split: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grouped {
    pub expr: String,
    #[serde(rename = "as")]
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinOrdered {
    pub column: Option<String>,
    pub expr: Option<String>,
    #[serde(default)]
    pub desc: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyPair {
    pub left: KeySide,
    pub right: KeySide,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Computed {
    pub expr: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AsofSpec {
    pub left: KeySide,
    pub right: KeySide,
    #[serde(default)]
    pub direction: Direction,
    /// The largest distance: a number, or a time such as "10m".
    pub tolerance: Option<serde_json::Value>,
}

/// The least share of each side's rows that must match, from 0 to 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MinMatch {
    pub left: Option<f64>,
    pub right: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Selected {
    pub column: Option<String>,
    pub expr: Option<String>,
    #[serde(rename = "as")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ordered {
    pub column: String,
    #[serde(default)]
    pub desc: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SaveAs {
    pub name: String,
    #[serde(default)]
    pub mode: SaveMode,
    /// For replace_matching: the columns whose values name the rows to replace.
    #[serde(default)]
    pub by: Vec<String>,
    /// The job fails unless the dataset has this etag, both now and when the result is saved.
    pub if_match: Option<String>,
    /// For append and replace_matching: whether the result may have other columns than the dataset.
    #[serde(default)]
    pub new_columns: NewColumns,
}

/// Defines enums of plain words, whose first is the default.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $first:ident $(, $rest:ident)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { #[default] $first $(, $rest)* }
    )*};
}

words! {
    JoinKind { Inner, Left, Right, Full, Semi, Anti, Cross }
    Strategy { Auto, Broadcast, Partitioned, SortMerge }
    /// A way to make keys alike, for matching only.
    Normalize { Trim, Case, Accents, Zeros, Punctuation }
    /// Which of several matching right rows a left row gets.
    Multiple { All, First, Last, Pair }
    /// How often a key repeats, left to right.
    Relationship { ManyToMany, OneToOne, OneToMany, ManyToOne }
    /// What becomes of other columns that both sides have.
    Overlap { KeepBoth, PreferLeft, PreferRight }
    Direction { Backward, Forward, Nearest }
    Naming { Suffix, Qualified }
    EngineChoice { Auto, Embedded, Cluster }
    SaveMode { Create, Replace, Append, ReplaceMatching }
}

impl Relationship {
    pub fn of(left_repeats: bool, right_repeats: bool) -> Self {
        match (left_repeats, right_repeats) {
            (false, false) => Self::OneToOne,
            (false, true) => Self::OneToMany,
            (true, false) => Self::ManyToOne,
            (true, true) => Self::ManyToMany,
        }
    }
}
