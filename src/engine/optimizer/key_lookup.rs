//! Makes a lookup of a plan that filters its first table by `column = $name`: one row of parameters is joined to that
//! table, whose index is then cached, as are those of the later joins.
//!
//! It is no rule, since only a plan that runs many times gains by it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::BinaryOperator;
use uuid::Uuid;

use super::{conjuncts, filter_pushdown};
use crate::model::dataset::Table;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{Equality, Join, JoinOrigin, JoinType, Key, KeyPart, Matching, Predicate};
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{Input, InputKind, JoinedRelations, Plan, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Multiple;
use crate::model::{Column, Type, limits};
use crate::storage::segment;

/// The id of the segment that stands for the row of parameters.
pub const PARAMETERS_FILE: Uuid = Uuid::nil();
/// Where a key has more rows than this, a scan on all threads is about as quick.
const MAX_ROWS_PER_KEY: u64 = 10_000;

pub struct KeyLookup {
    pub plan: Plan,
    /// Joins that met all rows as they were written now meet those of one key, and so cannot warn of `no_matches`.
    pub hides_warnings: bool,
}

struct Rewrite<'a> {
    plan: &'a Plan,
    literals: &'a [Literal],
    /// For each of `literals`, the column that must equal it.
    columns: Vec<Expr>,
    hides_warnings: bool,
}

/// The column of `column = literal`, where a join by it finds the rows that the comparison does.
fn compared_column(conjunct: &Expr, literal: &Literal) -> Option<Expr> {
    let call = conjunct.call()?;
    let ([left, right], Operator::Binary(BinaryOperator::Eq)) = (&call.operands[..], &call.operator) else {
        return None;
    };
    let is_literal = |operand: &Expr| matches!(&operand.kind, ExprKind::Literal(own) if own == literal);
    let (column, value) = if is_literal(left) { (right, left) } else { (left, right) };
    let ty = &column.ty;
    let is_comparable = match literal {
        Literal::Text(text) => ty.data == DataType::Utf8 || ty.data.is_signed_integer() && text.parse::<i64>().is_ok(),
        _ => ty.data.is_signed_integer(),
    };
    let is_plain = matches!(column.kind, ExprKind::Column { .. }) && !ty.has_readings() && !ty.empty;
    (is_literal(value) && is_comparable && is_plain).then(|| column.clone())
}

fn parameter_type(column: &Expr) -> Type {
    let is_text = column.ty.data == DataType::Utf8;
    Type::spelled(if is_text { DataType::Utf8 } else { DataType::Int64 })
}

impl Rewrite<'_> {
    /// Goes down the first children to the filter that has the keys.
    fn below(&mut self, relation: &Relation) -> Option<Arc<Relation>> {
        if let Relation::Filter { rows, predicate } = relation
            && let Some((columns, others)) = self.split(predicate)
        {
            // Over a scan, the other conjuncts are evaluated also for rows that have other keys.
            if !matches!(**rows, Relation::Join(_)) && !conjuncts::cannot_fail(&Vec::from_iter(&others)) {
                return None;
            }
            self.columns = columns;
            return Some(self.keyed(rows)?.filtered(Expr::connected(&others, Expr::and)));
        }
        if matches!(relation, Relation::Union(_) | Relation::Shared { .. }) {
            return None;
        }
        let mut copy = relation.clone();
        let first = copy.children_mut().into_iter().next()?;
        *first = self.below(first)?;
        Some(Arc::new(copy))
    }

    /// The columns that a predicate compares with the literals, and its other conjuncts.
    fn split(&self, predicate: &Expr) -> Option<(Vec<Expr>, Vec<Expr>)> {
        let mut others = predicate.conjuncts();
        let mut columns = Vec::new();
        for literal in self.literals {
            let compared = |(position, conjunct): (usize, &Expr)| Some((position, compared_column(conjunct, literal)?));
            let (position, column) = others.iter().enumerate().find_map(compared)?;
            others.remove(position);
            columns.push(column);
        }
        let are_conditions = others.iter().all(|other| other.ty.data == DataType::Boolean);
        are_conditions.then_some((columns, others))
    }

    /// The rows of a relation that have the keys.
    fn keyed(&mut self, relation: &Relation) -> Option<Arc<Relation>> {
        match relation {
            Relation::Scan(input) => self.lookup(*input),
            Relation::Filter { rows, predicate } if conjuncts::cannot_fail(&[predicate]) => {
                Some(self.keyed(rows)?.filtered(Some(predicate.clone())))
            }
            Relation::Join(joined) if filter_pushdown::may_filter(joined, Side::Left, &self.plan.inputs) => {
                self.hides_warnings |= joined.join.should_match();
                Some(Arc::new(Relation::Join(JoinedRelations {
                    sides: Sides {
                        left: self.keyed(&joined.sides.left)?,
                        right: joined.sides.right.clone(),
                    },
                    join: Arc::new(Join {
                        origin: JoinOrigin::Implied,
                        ..Join::clone(&joined.join)
                    }),
                })))
            }
            _ => None,
        }
    }

    fn lookup(&self, stored: usize) -> Option<Arc<Relation>> {
        let Input { alias, table, kind, .. } = &self.plan.inputs[stored];
        let parameters = self.plan.inputs.len();
        let mut parts = Vec::new();
        let mut most_keys = 1_u64;
        for (position, right) in self.columns.iter().enumerate() {
            let column = match right.kind {
                ExprKind::Column { input, column } if input == stored => column,
                _ => return None,
            };
            let known = table.statistics(column).filter(|known| !known.is_lower_bound);
            most_keys = most_keys.saturating_mul(known.map_or(u64::MAX, |known| known.distinct));
            let left = Expr::column(parameters, position, &parameter_type(right));
            parts.push(KeyPart {
                equality: Equality::of(&left.ty, &right.ty)?,
                exprs: Sides {
                    left,
                    right: right.clone(),
                },
            });
        }
        if *kind != InputKind::Datasets || table.rows() > most_keys.saturating_mul(MAX_ROWS_PER_KEY) {
            return None;
        }
        let key = Key {
            parts,
            ..Key::default()
        };
        let names = Sides {
            left: "params".into(),
            right: alias.clone(),
        };
        let inputs = Sides {
            left: vec![parameters],
            right: vec![stored],
        };
        let matching = Matching::Single {
            predicate: Predicate { key, condition: None },
            multiple: Multiple::All,
        };
        let join = Join::plain(
            "/params".into(),
            JoinOrigin::Implied,
            names,
            inputs,
            JoinType::Inner,
            matching,
        );
        Some(Arc::new(Relation::Join(JoinedRelations {
            sides: Sides::from_fn(|side| Arc::new(Relation::Scan(join.inputs[side][0]))),
            join: Arc::new(join),
        })))
    }
}

fn parameters_input(compared: &[Expr]) -> Input {
    let column = |(position, compared): (usize, &Expr)| Column {
        name: position.to_string(),
        ty: parameter_type(compared),
    };
    let columns = compared.iter().enumerate().map(column).collect();
    let segment = segment::of_lines(PARAMETERS_FILE, 0, 1, columns, vec![0; compared.len()]);
    Input {
        alias: "params".into(),
        table: Arc::new(Table::of(segment)),
        members: Vec::new(),
        has_source_column: false,
        kind: InputKind::Parameters,
    }
}

/// Each of `literals` stands for a parameter, and for nothing else. A run has to supply one line with their values.
/// Nothing unless each is used just once, as such a key.
pub fn rewrite(plan: &Plan, literals: &[Literal]) -> Option<KeyLookup> {
    let of_relations = plan.root.all().into_iter().flat_map(Relation::exprs);
    let exprs = of_relations.chain(plan.select.iter().map(|named| &named.expr));
    let is_parameter = |node: &&Expr| matches!(&node.kind, ExprKind::Literal(own) if literals.contains(own));
    let uses = exprs.flat_map(Expr::nodes).filter(is_parameter).count();
    // Expectations are of all rows. A cross join may need the rules that lookups go without.
    let suits = |joined: &&JoinedRelations| {
        let join = &joined.join;
        let is_cross = join.key().parts.is_empty() && join.is_decided_by_keys();
        join.expect.is_none() && join.min_match.is_none() && !is_cross
    };
    if uses != literals.len() || plan.inputs.len() >= limits::INPUTS || !plan.root.joins().iter().all(suits) {
        return None;
    }
    let mut rewrite = Rewrite {
        plan,
        literals,
        columns: Vec::new(),
        hides_warnings: false,
    };
    let mut lookup = Plan {
        root: rewrite.below(&plan.root)?,
        ..plan.clone()
    };
    lookup.inputs.push(parameters_input(&rewrite.columns));
    Some(KeyLookup {
        plan: lookup,
        hides_warnings: rewrite.hides_warnings,
    })
}
