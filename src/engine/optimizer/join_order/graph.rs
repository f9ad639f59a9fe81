//! A run of inner joins as a graph: the relations that they join, and what must hold between those.

use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::BinaryOperator;

use crate::engine::join::is_lookup;
use crate::engine::optimizer::conjuncts::{self, Conjunct};
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{Equality, Join, JoinType, KeyPart};
use crate::model::operator::Operator;
use crate::model::plan::{Derived, Input, JoinedRelations, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;
use crate::model::{Kind, Result};

/// With more keys and conditions, planning could take longer than the joins.
const MAX_EDGES: usize = 128;
/// At either limit a run is cut in two, and the earlier joins are one leaf of the later.
const MAX_JOINS: usize = LeafSet::BITS as usize - 1;

/// A bit for each leaf, by its position.
pub type LeafSet = u64;

/// The positions in a set, from the lowest.
pub fn members(set: LeafSet) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(set), |rest| Some(rest & rest.checked_sub(1)?));
    rests
        .filter(|rest| *rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

pub struct JoinGraph {
    /// In the order in which they were written.
    pub leaves: Vec<Leaf>,
    /// The written join that added each leaf after the first.
    pub joins: Vec<Arc<Join>>,
    pub columns: Vec<KeyColumn>,
    edges: Vec<Edge>,
    pub conditions: Vec<Condition>,
    /// What may fail of a filter above the run. It stays above all joins.
    pub remainder: Option<Expr>,
}

/// The right side of a join, or for the first leaf, all that comes before the run.
pub struct Leaf {
    pub rows: Arc<Relation>,
    pub name: String,
    pub inputs: Vec<usize>,
    /// It surely has no more rows than one. An estimate would not do, since it may be joined without a key.
    pub is_single_row: bool,
}

/// What a column is encoded as depends only on itself and the equality, so keys of one equality are transitive.
#[derive(PartialEq)]
pub struct KeyColumn {
    pub expr: Expr,
    pub equality: Equality,
    pub leaf: usize,
}

/// Two key columns are equal.
pub struct Edge {
    columns: [usize; 2],
    /// As written, it holds once this leaf is joined.
    pub leaf: usize,
    /// It was written as a key, and not in a condition or a filter.
    pub is_key: bool,
}

/// Any other conjunct.
pub struct Condition {
    pub expr: Expr,
    pub leaves: LeafSet,
    /// It stays a join's condition, by which that may search, and does not become a filter.
    pub is_of_join: bool,
}

/// The join that a relation is, or that it filters.
pub fn filtered_join(relation: &Relation) -> Option<(&JoinedRelations, Option<&Expr>)> {
    match relation {
        Relation::Join(joined) => Some((joined, None)),
        Relation::Filter { rows, predicate } => match &**rows {
            Relation::Join(joined) => Some((joined, Some(predicate))),
            _ => None,
        },
        _ => None,
    }
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Column { .. })
}

/// Whether it gives all pairs with equal columns, by whatever strategy, and adds nothing of its own.
fn is_plain(joined: &JoinedRelations, inputs: &[Input]) -> bool {
    let (join, key) = (&joined.join, joined.join.key());
    let compares_columns = |part: &KeyPart| is_column(&part.exprs.left) && is_column(&part.exprs.right);
    join.kind == JoinType::Inner
        && join.may_multiply()
        && !join.is_reordered()
        && join.strategy == Strategy::Auto
        && join.changes.is_none()
        && !key.nulls_match
        && key.normalize.is_empty()
        && key.parts.iter().all(compares_columns)
        && !is_lookup(joined, inputs)
}

/// The key that a conjunct is, where it compares two columns for which `=` means what a key does.
fn as_key(conjunct: &Conjunct) -> Option<KeyPart> {
    let ExprKind::Expression(expression) = &conjunct.expr.kind else {
        return None;
    };
    let ExprKind::Call(call) = &expression.body.kind else {
        return None;
    };
    let (Operator::Binary(BinaryOperator::Eq), [left, right]) = (&call.operator, &call.operands[..]) else {
        return None;
    };
    let equality = |expr: &Expr| match (expr.ty.kind(), &expr.ty.data) {
        _ if !is_column(expr) || expr.ty.empty || expr.ty.has_readings() => None,
        (Kind::Integer, _) => Some(Equality::Integer),
        (_, DataType::Date32) => Some(Equality::Moment),
        (_, DataType::Utf8) => Some(Equality::Text),
        _ => None,
    };
    Some(KeyPart {
        equality: equality(left).filter(|own| Some(*own) == equality(right))?,
        exprs: Sides {
            left: left.clone(),
            right: right.clone(),
        },
    })
}

/// The inputs of which a relation may be asked for slots. A semi join's right side is one, for the number of its rule.
fn inputs_of(relation: &Relation) -> Vec<usize> {
    let semi_joins = (relation.joins().into_iter()).filter(|joined| joined.join.kind.only_filters());
    let hidden = semi_joins.flat_map(|joined| joined.join.inputs.right.iter().copied());
    relation.inputs().into_iter().chain(hidden).collect()
}

fn is_single_row(relation: &Relation) -> bool {
    match relation {
        Relation::SingleRow | Relation::Limit { count: ..=1, .. } => true,
        Relation::Group { keys, .. } => keys.is_empty(),
        Relation::Derived(Derived { rows, .. }) | Relation::Filter { rows, .. } | Relation::Shared { rows, .. } => {
            is_single_row(rows)
        }
        _ => false,
    }
}

impl JoinGraph {
    /// Nothing unless `relation` is the last join of a run, or a filter on that.
    pub fn of(relation: &Arc<Relation>, inputs: &[Input]) -> Result<Option<Self>> {
        let split = |predicate: Option<&Expr>| predicate.map_or_else(|| Ok(Vec::new()), conjuncts::split);
        let mut run = Vec::new();
        let mut remainder = None;
        let mut first = relation;
        let mut comparisons = 0;
        while let Some((joined, predicate)) = filtered_join(first).filter(|(joined, _)| is_plain(joined, inputs)) {
            let join = &joined.join;
            let condition = split(join.condition())?;
            let (filter, fixed): (Vec<_>, Vec<_>) = split(predicate)?.into_iter().partition(Conjunct::is_movable);
            let joins_the_sides = |conjunct: &Conjunct| {
                let reads = |side| conjunct.inputs.iter().any(|input| join.side_of(*input) == side);
                Side::BOTH.into_iter().all(reads) && as_key(conjunct).is_some()
            };
            // Nothing tells how many pairs a join by ranges alone gives.
            let is_estimable =
                condition.is_empty() || !join.key().parts.is_empty() || condition.iter().any(joins_the_sides);
            let may_fail = !(condition.iter().all(Conjunct::is_movable) && (fixed.is_empty() || run.is_empty()));
            comparisons += join.key().parts.len() + condition.len() + filter.len();
            if may_fail || !is_estimable || comparisons > MAX_EDGES || run.len() == MAX_JOINS {
                break;
            }
            remainder = remainder.or(conjuncts::all(fixed));
            run.push((joined, condition, filter));
            first = &joined.sides.left;
        }
        let Some((earliest, ..)) = run.last() else {
            return Ok(None);
        };
        let mut graph = Self {
            leaves: Vec::new(),
            joins: Vec::new(),
            columns: Vec::new(),
            edges: Vec::new(),
            conditions: Vec::new(),
            remainder,
        };
        graph.add_leaf(earliest, Side::Left);
        for (joined, condition, filter) in run.into_iter().rev() {
            let parts = &joined.join.key().parts;
            graph.add_leaf(joined, Side::Right);
            graph.joins.push(joined.join.clone());
            parts.iter().for_each(|part| graph.add_edge(part, true));
            (condition.into_iter()).for_each(|conjunct| graph.add_conjunct(conjunct, true));
            (filter.into_iter()).for_each(|conjunct| graph.add_conjunct(conjunct, false));
        }
        Ok(Some(graph))
    }

    fn add_leaf(&mut self, JoinedRelations { sides, join }: &JoinedRelations, side: Side) {
        self.leaves.push(Leaf {
            rows: sides[side].clone(),
            name: join.names[side].clone(),
            inputs: inputs_of(&sides[side]),
            is_single_row: is_single_row(&sides[side]),
        });
    }

    /// For what reads one input.
    fn leaf_that(&self, reads: impl Fn(usize) -> bool) -> usize {
        let is_read = |leaf: &Leaf| leaf.inputs.iter().any(|input| reads(*input));
        self.leaves.iter().position(is_read).unwrap_or(0)
    }

    fn add_edge(&mut self, part: &KeyPart, is_key: bool) {
        let columns = Side::BOTH.map(|side| {
            let expr = &part.exprs[side];
            let column = KeyColumn {
                expr: expr.clone(),
                equality: part.equality,
                leaf: self.leaf_that(|input| expr.reads(&|read| read == input)),
            };
            let position = self.columns.iter().position(|known| *known == column);
            position.unwrap_or_else(|| {
                self.columns.push(column);
                self.columns.len() - 1
            })
        });
        self.edges.push(Edge {
            columns,
            leaf: self.leaves.len() - 1,
            is_key,
        });
    }

    fn add_conjunct(&mut self, conjunct: Conjunct, is_of_join: bool) {
        let leaf_of = |input: &usize| self.leaf_that(|read| read == *input);
        let leaves: LeafSet = (conjunct.inputs.iter().map(leaf_of)).fold(0, |set, leaf| set | (1 << leaf));
        match as_key(&conjunct).filter(|_| !leaves.is_power_of_two()) {
            Some(part) => self.add_edge(&part, false),
            None => self.conditions.push(Condition {
                expr: conjunct.expr,
                leaves,
                is_of_join,
            }),
        }
    }

    /// The sets of columns that are all equal where the edges hold for which `is_applied` does.
    pub fn classes(&self, is_applied: impl Fn(&Edge) -> bool) -> Vec<Vec<usize>> {
        let mut classes: Vec<Vec<usize>> = Vec::new();
        for edge in self.edges.iter().filter(|edge| is_applied(edge)) {
            let touched = classes.extract_if(.., |class| edge.columns.iter().any(|column| class.contains(column)));
            let mut class = Vec::from_iter(touched.flatten().chain(edge.columns));
            class.sort_unstable();
            class.dedup();
            classes.push(class);
        }
        classes
    }
}
