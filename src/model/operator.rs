//! What the inner nodes of an expression do. How each is typed and evaluated is in `expression/`.

use arrow::compute::SortOptions;
use sqlparser::ast::{BinaryOperator, DataType};

use super::window::WindowCall;

/// The aggregates whose value shows the order of their rows.
pub const COLLECTING: [&str; 4] = ["string_agg", "array_agg", "collect_list", "collect_set"];
/// The aggregates that pick rows by their rank in a group.
pub const ORDERED_SETS: [&str; 4] = ["median", "percentile_cont", "percentile_disc", "mode"];
/// The functions that give rows. As an [`Operator::Function`] each gives a list, which a statement then unnests.
pub const SET_RETURNING: [&str; 3] = [
    "generate_series",
    "json_array_elements_text",
    "jsonb_array_elements_text",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// Its digits.
    Number(String),
    /// It is read as whatever type it meets.
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Not,
    Negate,
    Binary(BinaryOperator),
    /// A value that does not fit is null where it `is_lenient`, as in `TRY_CAST`.
    Cast {
        to: DataType,
        is_lenient: bool,
    },
    IsNull,
    /// `IS NULL` of a condition.
    IsUnknown,
    /// `IS TRUE` or `IS FALSE`.
    Is(bool),
    IsDistinct,
    Between,
    /// The subject, and then the items.
    In,
    Like {
        escape: Option<char>,
        ignores_case: bool,
    },
    /// A comparison with `ANY` item of a list, or with `ALL`.
    Quantified {
        comparison: BinaryOperator,
        is_any: bool,
    },
    /// Any subject, each condition with its result, and last any result for where none holds.
    Case {
        has_subject: bool,
    },
    /// `EXTRACT` of this field.
    Extract(String),
    AtTimeZone,
    /// SQL's own `substring`, which takes no pattern.
    Substring,
    List,
    Subscript,
    Slice,
    Function(String),
    /// Of the count of a subquery's rows: true for 1, and a failure for more.
    AtMostOne,
    /// Its arguments, the keys of its order, and last any filter. One of the [`ORDERED_SETS`] aggregates its one key.
    /// It can be evaluated only with two more arguments: a row's rank, and the count of the values that are ranked.
    Aggregate {
        name: String,
        is_distinct: bool,
        /// For each key.
        order: Vec<SortOptions>,
        has_filter: bool,
    },
    Window(Box<WindowCall>),
}

impl Operator {
    pub fn is_ordered_set(&self) -> bool {
        matches!(self, Self::Aggregate { name, .. } if ORDERED_SETS.contains(&name.as_str()))
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self, Self::Aggregate { .. })
    }

    pub fn is_window(&self) -> bool {
        matches!(self, Self::Window(_))
    }

    /// One without `DISTINCT` or an order of its own, as a window has it.
    pub fn plain_aggregate(name: &str, has_filter: bool) -> Self {
        Self::Aggregate {
            name: name.into(),
            is_distinct: false,
            order: Vec::new(),
            has_filter,
        }
    }
}
