//! One join of a logical plan. Its types allow only those mixes of options that a job may have.

use arrow::datatypes::DataType;

use super::expr::{Expr, ExprKind, SortExpr};
use super::side::{Side, Sides};
use super::spec::{Direction, JoinKind, MinMatch, Normalize, Relationship, Strategy};
use super::{Kind, Type};

#[derive(Clone, Debug)]
pub struct Join {
    /// Where it stands in the job's body, such as `/joins/0`.
    pub pointer: String,
    /// What messages call each side.
    pub names: Sides<String>,
    /// The inputs whose columns each side has. The right side has one.
    pub inputs: Sides<Vec<usize>>,
    pub kind: JoinKind,
    /// Two rows match where their keys are equal and they meet the condition.
    pub key: Key,
    pub condition: Option<Expr>,
    /// Of those that do, only the rows whose text is most alike match.
    pub fuzzy: Option<Fuzzy>,
    /// Tried in order, for the left rows that have no match yet.
    pub otherwise: Vec<Rule>,
    /// Whether the job shows or counts which rule matched.
    pub numbers_rules: bool,
    pub selection: Selection,
    /// What `selection` goes by, before the order of the rows.
    pub order: Vec<SortExpr>,
    /// The column that `changes` makes.
    pub changes: Option<Expr>,
    pub strategy: Strategy,
    pub expect: Option<Relationship>,
    pub min_match: Option<MinMatch>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub key: Key,
    pub condition: Option<Expr>,
    pub fuzzy: Option<Fuzzy>,
}

#[derive(Clone, Debug)]
pub struct Fuzzy {
    /// Its parts are read as one text.
    pub key: Key,
    pub threshold: f64,
    pub margin: f64,
    pub top: usize,
    /// Whether it notes what the report says of its scores.
    pub explains: bool,
}

impl Fuzzy {
    pub const DEFAULT_THRESHOLD: f64 = 0.4;
    pub const DEFAULT_MARGIN: f64 = 0.1;
}

/// Which of the right rows that it matches a left row is joined with.
#[derive(Clone, Debug)]
pub enum Selection {
    Every,
    First,
    Last,
    /// The first that no earlier left row has taken.
    Pair,
    Closest(Box<Asof>),
}

impl Join {
    /// Whether the count of each key on each side tells which rows match.
    pub fn is_decided_by_keys(&self) -> bool {
        self.condition.is_none() && !matches!(self.selection, Selection::Closest(_)) && !self.is_multi_rule()
    }

    /// Whether all rows are matched, rule by rule, before any is output.
    pub fn is_multi_rule(&self) -> bool {
        self.numbers_rules || !self.order.is_empty() || self.fuzzy.is_some()
    }

    /// Whether a row may be output once for each of many partners, as soon as they are found.
    pub fn may_multiply(&self) -> bool {
        matches!(self.selection, Selection::Every) && !self.kind.only_filters() && !self.is_multi_rule()
    }

    pub fn has_fuzzy_rule(&self) -> bool {
        self.fuzzy.is_some() || self.otherwise.iter().any(|rule| rule.fuzzy.is_some())
    }

    /// The same join, with its fuzzy rules explaining their scores.
    pub fn explained(mut self) -> Self {
        let of_further_rules = self.otherwise.iter_mut().flat_map(|rule| &mut rule.fuzzy);
        self.fuzzy
            .iter_mut()
            .chain(of_further_rules)
            .for_each(|fuzzy| fuzzy.explains = true);
        self
    }

    pub fn score(&self) -> Expr {
        Expr {
            kind: ExprKind::Score {
                input: self.inputs.right[0],
            },
            ty: Type::native(DataType::Float64),
        }
    }

    /// A join of its own for each rule, in order, with the matches that the rule gives in the order of the rows.
    pub fn rules(&self) -> Vec<Self> {
        let own = Rule {
            key: self.key.clone(),
            condition: self.condition.clone(),
            fuzzy: self.fuzzy.clone(),
        };
        let alone = |Rule { key, condition, fuzzy }| Self {
            kind: JoinKind::Inner,
            strategy: if key.parts.is_empty() && self.strategy != Strategy::Broadcast {
                Strategy::Auto
            } else {
                self.strategy
            },
            key,
            condition,
            fuzzy,
            otherwise: Vec::new(),
            numbers_rules: false,
            order: Vec::new(),
            ..self.clone()
        };
        std::iter::once(own).chain(self.otherwise.clone()).map(alone).collect()
    }

    pub fn rule_number(&self) -> Expr {
        Expr::rule_number(self.inputs.right[0])
    }

    /// Whether it is one of the job's own joins, which its answers list, and not one of a query.
    pub fn is_listed(&self) -> bool {
        !self.pointer.contains("/query/")
    }

    pub fn is_pairing(&self) -> bool {
        matches!(self.selection, Selection::Pair)
    }

    pub fn side_of(&self, input: usize) -> Side {
        if self.inputs.right.contains(&input) {
            Side::Right
        } else {
            Side::Left
        }
    }

    /// Whether a row of this side is output by itself, without a partner.
    pub fn outputs_alone(&self, side: Side, has_match: bool) -> bool {
        match (side, has_match) {
            (Side::Left, true) => self.kind == JoinKind::Semi,
            (Side::Left, false) => matches!(self.kind, JoinKind::Left | JoinKind::Full | JoinKind::Anti),
            (Side::Right, true) => false,
            (Side::Right, false) => matches!(self.kind, JoinKind::Right | JoinKind::Full),
        }
    }
}

/// Without parts, it is equal in all rows.
#[derive(Clone, Debug, Default)]
pub struct Key {
    pub parts: Vec<KeyPart>,
    pub nulls_match: bool,
    /// Sorted, and without repeats.
    pub normalize: Vec<Normalize>,
}

#[derive(Clone, Debug)]
pub struct KeyPart {
    pub exprs: Sides<Expr>,
    pub equality: Equality,
}

impl KeyPart {
    /// Whether `normalize` applies to it. Numbers, dates and instants match by value whatever that says.
    pub fn has_text(&self) -> bool {
        self.equality == Equality::Text && Side::BOTH.iter().any(|side| self.exprs[*side].ty.kind() == Kind::Text)
    }
}

/// What makes the two sides of a key's part equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Equality {
    Integer,
    /// The value, across integers, decimals and floats.
    Number,
    /// The day, time of day or instant, across units and zones. A date is its midnight.
    Moment,
    Boolean,
    /// The text that CSV output would show, up to canonical equivalence.
    Text,
    /// Of lists, structs and maps: their items and fields. The order of fields does not count.
    Nested,
}

impl Equality {
    /// How two types compare, if they can. A column without values takes the other's kind.
    pub fn of(left: &Type, right: &Type) -> Option<Self> {
        use Kind::*;
        let kinds = match (left.empty, right.empty) {
            (true, true) => (Text, Text),
            (true, false) => (right.kind(), right.kind()),
            (false, true) => (left.kind(), left.kind()),
            (false, false) => (left.kind(), right.kind()),
        };
        Some(match kinds {
            (Integer, Integer) => Self::Integer,
            (a, b) if a.is_number() && b.is_number() => Self::Number,
            (Boolean, Boolean) => Self::Boolean,
            (a @ (Date | Time | Timestamp | Timestamptz | Interval), b) if a == b => Self::Moment,
            (Date, Timestamp) | (Timestamp, Date) => Self::Moment,
            (List, List) | (Struct | Map, Struct | Map) => Self::Nested,
            (a, b) if a == b => Self::Text,
            (Text, other) | (other, Text) if other != Binary && !other.is_nested() => Self::Text,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Asof {
    pub exprs: Sides<Expr>,
    pub direction: Direction,
    pub axis: Axis,
    /// The largest distance: in the axis's units, or the bits of a float.
    pub tolerance: Option<u128>,
}

/// The line on which an as-of join measures distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    /// Exact numbers, in units of this many decimals.
    Exact(u8),
    Float,
    Nanoseconds,
}
