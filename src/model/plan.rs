//! A job with every name resolved and every option checked.

use std::sync::Arc;

use uuid::Uuid;

use super::dataset::Table;
use super::output::OutputSpec;
use super::spec::{Direction, JoinKind, MinMatch, Multiple, Normalize, Relationship, Strategy};
use super::{Column, Kind, Result, Type, Warning};

#[derive(Clone, Debug)]
pub struct Plan {
    /// `joins[n]` adds `inputs[n + 1]`.
    pub inputs: Vec<Input>,
    pub joins: Vec<Join>,
    pub filter: Option<Term>,
    pub select: Vec<Named>,
    pub distinct: bool,
    /// Positions in `select`, and whether each sorts downwards.
    pub order_by: Vec<(usize, bool)>,
    pub limit: Option<u64>,
    pub keep_order: bool,
    pub max_rows: Option<u64>,
    pub report: bool,
    pub output: OutputSpec,
    /// Positions in `select`.
    pub partition_by: Vec<usize>,
    pub warnings: Vec<Warning>,
}

impl Plan {
    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.table.bytes()).sum()
    }

    pub fn columns(&self) -> Vec<Column> {
        self.select.iter().map(|named| Column { name: named.name.clone(), ty: named.term.ty.clone() }).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Input {
    pub alias: String,
    pub dataset_id: Uuid,
    pub table: Arc<Table>,
    pub filter: Option<Term>,
}

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub keys: Vec<Key>,
    pub nulls_match: bool,
    pub normalize: Vec<Normalize>,
    pub condition: Option<Term>,
    pub asof: Option<Asof>,
    pub multiple: Multiple,
    pub strategy: Strategy,
    pub expect: Option<Relationship>,
    pub min_match: Option<MinMatch>,
}

#[derive(Clone, Debug)]
pub struct Key {
    pub left: Term,
    pub right: Term,
    pub compare: Compare,
}

impl Key {
    /// Whether `normalize` applies to it. Numbers, dates and instants match by value whatever that says.
    pub fn has_text(&self) -> bool {
        self.compare == Compare::Text && [&self.left, &self.right].iter().any(|side| side.ty.kind() == Kind::Text)
    }
}

/// What makes the two sides of a key equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Integer,
    /// The value, across integers, decimals and floats.
    Number,
    /// The day, time of day or instant, across units and zones. A date is its midnight.
    Moment,
    Boolean,
    /// The text that CSV output would show, up to canonical equivalence.
    Text,
}

impl Compare {
    /// How two types compare, if they can.
    pub fn of(left: &Type, right: &Type) -> Option<Self> {
        use Kind::*;
        let kind = |ty: &Type, other: &Type| if ty.empty { other.kind() } else { ty.kind() };
        if left.empty && right.empty {
            return Some(Self::Text);
        }
        Some(match (kind(left, right), kind(right, left)) {
            (Integer, Integer) => Self::Integer,
            (a, b) if a.is_number() && b.is_number() => Self::Number,
            (Boolean, Boolean) => Self::Boolean,
            (a @ (Date | Time | Timestamp | Timestamptz), b) if a == b => Self::Moment,
            (Date, Timestamp) | (Timestamp, Date) => Self::Moment,
            (a, b) if a == b => Self::Text,
            (Text, other) | (other, Text) if other != Binary && !other.is_nested() => Self::Text,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Asof {
    pub left: Term,
    pub right: Term,
    pub direction: Direction,
    pub axis: Axis,
    /// The largest distance: in the axis's units, or the bits of a float.
    pub tolerance: Option<i128>,
}

/// The line on which an as-of join measures distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// Exact numbers, in units of this many decimals.
    Exact(u8),
    Float,
    Nanoseconds,
}

#[derive(Clone, Debug)]
pub struct Named {
    pub name: String,
    pub term: Term,
}

/// Something that has a value in each joined row.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub source: Source,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Field {
        input: usize,
        column: usize,
    },
    /// The row's position in its dataset, from 1.
    Row {
        input: usize,
    },
    /// The first of two terms that is not null.
    Either(Arc<[Term; 2]>),
    /// Which sides of a join a row came from: it has a left row where one of the inputs `left` has a row,
    /// and likewise for `right`.
    Indicator {
        left: Vec<usize>,
        right: Vec<usize>,
    },
    Expression(Arc<Expression>),
}

#[derive(Debug, PartialEq)]
pub struct Expression {
    pub sql: String,
    /// What each column reference in `sql` means, with each name once, in the order in which the checker resolved them.
    pub arguments: Vec<Term>,
    pub pointer: String,
}

/// Checks SQL expressions. The engine provides it, since it knows the functions.
pub trait Checker {
    /// The type of `sql`. `resolve` is called once for each column name, with its parts.
    fn check(&self, sql: &str, resolve: &mut dyn FnMut(&[String]) -> Result<Type>) -> Result<Type>;
}
