//! One join of a logical plan. Its types allow only those mixes of options that a job may have.

use arrow::datatypes::DataType;

use super::expr::{Expr, ExprKind, SortExpr};
use super::side::{Side, Sides};
use super::spec::{Direction, JoinKind, MinMatch, Multiple, Normalize, Relationship, Strategy};
use super::{Kind, Type, limits};

#[derive(Clone, Debug)]
pub struct Join {
    /// Where it stands in the job's body, such as `/joins/0`. One of SQL has a number after `/sql` instead. Two joins of
    /// a plan with one pointer are copies of each other.
    pub pointer: String,
    pub origin: JoinOrigin,
    /// What messages call each side.
    pub names: Sides<String>,
    /// The inputs whose columns each side has. In a job's `joins` the right side has one.
    pub inputs: Sides<Vec<usize>>,
    pub kind: JoinType,
    pub matching: Matching,
    /// Whether the job has a column with the number of the rule that matched.
    pub shows_rule: bool,
    /// The column that `changes` makes.
    pub changes: Option<Expr>,
    pub strategy: Strategy,
    pub expect: Option<Relationship>,
    pub min_match: Option<MinMatch>,
    /// Set where the optimizer made it: the pairs with equal keys that it expects. Such a join has the pointer of a
    /// written one.
    pub estimated_pairs: Option<f64>,
    /// Set where the optimizer expects that side to be the better one to build.
    pub build_side: Option<Side>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinOrigin {
    /// It is one of the job's own joins, which its answers list.
    Listed,
    /// It was written in a `query`.
    Nested,
    /// It does the work of a subquery or of a set operation, and it is no surprise if nothing matches.
    Implied,
}

impl JoinOrigin {
    /// That of a join that was written at `pointer`.
    pub fn at(pointer: &str) -> Self {
        let is_nested = pointer.contains("/query/");
        if is_nested { Self::Nested } else { Self::Listed }
    }
}

/// Which rows are output, once it is known which match. It goes with any [`Matching`], since the report runs every
/// join as a full one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JoinType {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

impl From<JoinKind> for JoinType {
    fn from(kind: JoinKind) -> Self {
        match kind {
            JoinKind::Inner | JoinKind::Cross => Self::Inner,
            JoinKind::Left => Self::Left,
            JoinKind::Right => Self::Right,
            JoinKind::Full => Self::Full,
            JoinKind::Semi => Self::Semi,
            JoinKind::Anti => Self::Anti,
        }
    }
}

impl JoinType {
    /// Whether it only picks left rows, and adds no columns.
    pub fn only_filters(self) -> bool {
        matches!(self, Self::Semi | Self::Anti)
    }
}

/// Which rows match. Each of `otherwise` is tried in order, for the left rows that have no match yet.
#[derive(Clone, Debug)]
pub enum Matching {
    /// Every pair of rows.
    Cross,
    /// One exact rule, whose matches are chosen by the order of the rows.
    Single { predicate: Predicate, multiple: Multiple },
    /// Under each rule, the closest right row.
    Asof {
        predicate: Predicate,
        otherwise: Vec<Predicate>,
        asof: Box<Asof>,
    },
    /// Several rules, or a fuzzy one, or a choice by `order_by`.
    Rules {
        first: Rule,
        otherwise: Vec<Rule>,
        choice: Choice,
    },
}

/// Two rows meet it where their keys are equal and the condition holds.
#[derive(Clone, Debug)]
pub struct Predicate {
    pub key: Key,
    pub condition: Option<Expr>,
}

/// That of a cross join.
static ALWAYS: Predicate = Predicate {
    key: Key {
        parts: Vec::new(),
        nulls_match: false,
        normalize: Vec::new(),
    },
    condition: None,
};

#[derive(Clone, Debug)]
pub struct Rule {
    pub predicate: Predicate,
    /// Of the rows that meet the predicate, only those whose text is most alike match.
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

/// Which of the right rows that it matches a left row is joined with. The order comes before that of the rows.
#[derive(Clone, Debug)]
pub enum Choice {
    All,
    First(Vec<SortExpr>),
    Last(Vec<SortExpr>),
    /// The first that no earlier left row has taken.
    Pair(Vec<SortExpr>),
}

impl Join {
    /// One that adds no column, checks nothing, and leaves its strategy to the engine.
    pub fn plain(
        pointer: String,
        origin: JoinOrigin,
        names: Sides<String>,
        inputs: Sides<Vec<usize>>,
        kind: JoinType,
        matching: Matching,
    ) -> Self {
        Self {
            pointer,
            origin,
            names,
            inputs,
            kind,
            matching,
            shows_rule: false,
            changes: None,
            strategy: Strategy::Auto,
            expect: None,
            min_match: None,
            estimated_pairs: None,
            build_side: None,
        }
    }

    /// That of its first rule.
    fn predicate(&self) -> &Predicate {
        match &self.matching {
            Matching::Cross => &ALWAYS,
            Matching::Single { predicate, .. } | Matching::Asof { predicate, .. } => predicate,
            Matching::Rules { first, .. } => &first.predicate,
        }
    }

    /// That of its first rule.
    pub fn key(&self) -> &Key {
        &self.predicate().key
    }

    /// That of its first rule.
    pub fn condition(&self) -> Option<&Expr> {
        self.predicate().condition.as_ref()
    }

    /// In the order in which they are tried. There is at least one.
    pub fn rules(&self) -> Vec<(&Predicate, Option<&Fuzzy>)> {
        match &self.matching {
            Matching::Cross | Matching::Single { .. } => vec![(self.predicate(), None)],
            Matching::Asof {
                predicate, otherwise, ..
            } => {
                let predicates = std::iter::once(predicate).chain(otherwise);
                predicates.map(|predicate| (predicate, None)).collect()
            }
            Matching::Rules { first, otherwise, .. } => {
                let rules = std::iter::once(first).chain(otherwise);
                rules.map(|rule| (&rule.predicate, rule.fuzzy.as_ref())).collect()
            }
        }
    }

    /// All that it compares, orders by or computes.
    pub fn exprs(&self) -> Vec<&Expr> {
        let mut exprs = Vec::from_iter(self.order().iter().map(|part| &part.expr).chain(&self.changes));
        for (predicate, fuzzy) in self.rules() {
            let keys = std::iter::once(&predicate.key).chain(fuzzy.map(|fuzzy| &fuzzy.key));
            let parts = keys.flat_map(|key| &key.parts);
            exprs.extend(parts.flat_map(|part| [&part.exprs.left, &part.exprs.right]));
            exprs.extend(&predicate.condition);
        }
        if let Matching::Asof { asof, .. } = &self.matching {
            exprs.extend([&asof.exprs.left, &asof.exprs.right]);
        }
        exprs
    }

    /// As in a job, it is `All` for an as-of join, which [picks one](Self::picks_one) row nonetheless.
    pub fn multiple(&self) -> Multiple {
        match &self.matching {
            Matching::Cross | Matching::Asof { .. } => Multiple::All,
            Matching::Single { multiple, .. } => *multiple,
            Matching::Rules { choice, .. } => match choice {
                Choice::All => Multiple::All,
                Choice::First(_) => Multiple::First,
                Choice::Last(_) => Multiple::Last,
                Choice::Pair(_) => Multiple::Pair,
            },
        }
    }

    /// What [`Self::multiple`] goes by, before the order of the rows.
    pub fn order(&self) -> &[SortExpr] {
        match &self.matching {
            Matching::Rules {
                choice: Choice::First(order) | Choice::Last(order) | Choice::Pair(order),
                ..
            } => order.as_slice(),
            _ => &[],
        }
    }

    /// Whether a left row gets one of the right rows that meet a predicate, and not all of them.
    pub fn picks_one(&self) -> bool {
        matches!(self.matching, Matching::Asof { .. }) || self.multiple() != Multiple::All
    }

    /// Whether the order of its right rows matters, given whether that of its output does.
    pub fn needs_right_order(&self, keeps_order: bool) -> bool {
        self.picks_one() || keeps_order && !self.kind.only_filters()
    }

    /// Whether the job shows or counts which rule matched.
    pub fn numbers_rules(&self) -> bool {
        self.shows_rule
            || match &self.matching {
                Matching::Cross | Matching::Single { .. } => false,
                Matching::Asof { otherwise, .. } => !otherwise.is_empty(),
                Matching::Rules { otherwise, .. } => !otherwise.is_empty(),
            }
    }

    /// Whether the count of each key on each side tells which rows match.
    pub fn is_decided_by_keys(&self) -> bool {
        let has_one_rule = matches!(self.matching, Matching::Cross | Matching::Single { .. });
        has_one_rule && self.condition().is_none() && !self.shows_rule
    }

    /// Whether all rows are matched, rule by rule, before any is output.
    pub fn is_multi_rule(&self) -> bool {
        matches!(self.matching, Matching::Rules { .. }) || self.numbers_rules()
    }

    /// Whether a row may be output once for each of many partners, as soon as they are found.
    pub fn may_multiply(&self) -> bool {
        !self.picks_one() && !self.kind.only_filters() && !self.is_multi_rule()
    }

    pub fn has_fuzzy_rule(&self) -> bool {
        self.rules().iter().any(|(_, fuzzy)| fuzzy.is_some())
    }

    /// The same join, with its fuzzy rules explaining their scores.
    pub fn explained(mut self) -> Self {
        if let Matching::Rules { first, otherwise, .. } = &mut self.matching {
            let rules = std::iter::once(first).chain(otherwise);
            for fuzzy in rules.filter_map(|rule| rule.fuzzy.as_mut()) {
                fuzzy.explains = true;
            }
        }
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

    pub fn rule_number(&self) -> Expr {
        Expr::rule_number(self.inputs.right[0])
    }

    pub fn is_listed(&self) -> bool {
        self.origin == JoinOrigin::Listed
    }

    /// Whether advice on it must speak of SQL, and not of a join's fields.
    pub fn is_of_sql(&self) -> bool {
        self.pointer.contains("/sql/")
    }

    /// Whether it is worth a warning if none of its rows match.
    pub fn should_match(&self) -> bool {
        self.kind != JoinType::Anti && self.origin != JoinOrigin::Implied
    }

    pub fn is_reordered(&self) -> bool {
        self.estimated_pairs.is_some()
    }

    pub fn is_pairing(&self) -> bool {
        self.multiple() == Multiple::Pair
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
            (Side::Left, true) => self.kind == JoinType::Semi,
            (Side::Left, false) => matches!(self.kind, JoinType::Left | JoinType::Full | JoinType::Anti),
            (Side::Right, true) => false,
            (Side::Right, false) => matches!(self.kind, JoinType::Right | JoinType::Full),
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

    /// What the values of both sides are whole numbers of, where their types tell that.
    pub fn common_unit(&self) -> Option<Unit> {
        // A column without values takes the other's type.
        let typed = |side: Side| &self.exprs[if self.exprs[side].ty.empty { side.other() } else { side }].ty;
        let (left, right) = (typed(Side::Left), typed(Side::Right));
        let digits = |ty: &Type| {
            let is_plain = ty.data.is_integer() || matches!(ty.data, DataType::Decimal128(_, 0..));
            ty.exact_digits().filter(|_| is_plain)
        };
        match self.equality {
            Equality::Integer | Equality::Boolean => Some(Unit::Stored),
            Equality::Moment => {
                (left.data == right.data && !matches!(left.data, DataType::Interval(_))).then_some(Unit::Stored)
            }
            Equality::Number => {
                let (left, right) = (digits(left)?, digits(right)?);
                let scale = left.scale.max(right.scale);
                let fits = left.whole.max(right.whole).saturating_add(scale) <= limits::DECIMAL_DIGITS;
                fits.then_some(Unit::Decimals(scale))
            }
            Equality::Text | Equality::Nested => None,
        }
    }
}

/// What the values of a key's part are counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// That of their types, in 64 bits: they are integers, booleans, or the ticks of one type.
    Stored,
    /// The last of so many decimals, in 128 bits.
    Decimals(u8),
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
