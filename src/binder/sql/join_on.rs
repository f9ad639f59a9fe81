//! Makes a join of two relations and the conditions on their pairs. Equalities between the sides become its key.

use std::sync::Arc;

use sqlparser::ast::BinaryOperator;

use super::conjuncts::{self, AND, EQUALS, reads_any, reads_only};
use super::statement::Statement;
use crate::binder::key;
use crate::expression;
use crate::model::expr::{Expr, Named};
use crate::model::join::{Equality, Join, JoinOrigin, JoinType, Key, KeyPart, Matching, Predicate};
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Multiple;
use crate::model::{Code, Result};

/// A join, but for its sides.
#[derive(Clone)]
pub struct JoinOn {
    pub kind: JoinType,
    pub multiple: Multiple,
    pub origin: JoinOrigin,
    pub names: Sides<String>,
    pub conjuncts: Vec<Expr>,
    /// Parts of its key that are bound already, and in which a null matches nothing.
    pub equal: Vec<KeyPart>,
    /// Expressions of one type that must be the same, as two nulls are.
    pub same: Vec<Sides<Expr>>,
}

impl JoinOn {
    pub fn implied(kind: JoinType, conjuncts: Vec<Expr>) -> Self {
        Self {
            kind,
            multiple: Multiple::All,
            origin: JoinOrigin::Implied,
            names: Sides {
                left: "the query".into(),
                right: "a subquery".into(),
            },
            conjuncts,
            equal: Vec::new(),
            same: Vec::new(),
        }
    }

    /// Each of `left` must be the same as its like in `right`.
    pub fn with_same(mut self, left: &[Expr], right: &[Expr]) -> Self {
        let pair = |(left, right): (&Expr, &Expr)| Sides {
            left: left.clone(),
            right: right.clone(),
        };
        self.same.extend(left.iter().zip(right).map(pair));
        self
    }
}

/// The operands of a comparison by the side that each reads, and whether they are written from right to left.
pub fn opposed<'a>(operands: &'a [Expr], inputs: &Sides<Vec<usize>>) -> Option<(Sides<&'a Expr>, bool)> {
    let is_of = |expr: &Expr, side: Side| reads_any(expr, &inputs[side]) && reads_only(expr, &inputs[side]);
    let [one, other] = operands else { return None };
    let mut orders = [(one, other, false), (other, one, true)].into_iter();
    let (left, right, is_turned) =
        orders.find(|(left, right, _)| is_of(left, Side::Left) && is_of(right, Side::Right))?;
    Some((Sides { left, right }, is_turned))
}

/// The operands of `a = b OR a IS NULL AND b IS NULL`, in any order, given those of its `OR`.
fn equal_or_both_null(alternatives: &[Expr]) -> Option<&Vec<Expr>> {
    let operands_of = |operator: &Operator| {
        let mut calls = alternatives.iter().filter_map(Expr::call);
        calls.find(|call| call.operator == *operator).map(|call| &call.operands)
    };
    let (compared, tests) = (operands_of(&EQUALS)?, operands_of(&AND)?);
    let is_tested = |operand: &Expr| {
        let mut tests = tests.iter().filter_map(Expr::call);
        tests.any(|test| test.operator == Operator::IsNull && test.operands[0] == *operand)
    };
    compared.iter().all(is_tested).then_some(compared)
}

/// For a conjunct that says that the sides are equal: its operands, and whether two nulls are equal in it.
pub fn equated<'a>(conjunct: &'a Expr, inputs: &Sides<Vec<usize>>) -> Option<(Sides<&'a Expr>, bool)> {
    let call = conjunct.call()?;
    let (operands, nulls_match) = match &call.operator {
        Operator::Binary(BinaryOperator::Eq) => (&call.operands, false),
        Operator::Binary(BinaryOperator::Spaceship) => (&call.operands, true),
        Operator::Binary(BinaryOperator::Or) => (equal_or_both_null(&call.operands)?, true),
        Operator::Not => {
            let negated = call.operands[0].call()?;
            (negated.operator == Operator::IsDistinct).then_some((&negated.operands, true))?
        }
        _ => return None,
    };
    Some((opposed(operands, inputs)?.0, nulls_match))
}

impl Statement<'_> {
    pub(super) fn join(&self, mut sides: Sides<Arc<Relation>>, mut on: JoinOn) -> Result<Arc<Relation>> {
        let inputs = Sides::from_fn(|side| sides[side].inputs());
        if on.origin == JoinOrigin::Implied && !matches!(on.kind, JoinType::Right | JoinType::Full) {
            let is_right = |conjunct: &mut Expr| reads_only(conjunct, &inputs.right) && !expression::may_fail(conjunct);
            let of_right = Vec::from_iter(on.conjuncts.extract_if(.., is_right));
            sides.right = conjuncts::filtered(sides.right, &of_right);
        }
        let predicate = self.predicate(&on, &inputs)?;
        let has_test = !predicate.key.parts.is_empty() || predicate.condition.is_some();
        let matching = match (on.kind, on.multiple) {
            (JoinType::Inner, Multiple::All) if !has_test => Matching::Cross,
            (_, multiple) => Matching::Single { predicate, multiple },
        };
        let pointer = format!("{}/{}", self.pointer, self.numbers.next());
        let join = Arc::new(Join::plain(pointer, on.origin, on.names, inputs, on.kind, matching));
        Ok(Arc::new(Relation::Join(JoinedRelations { sides, join })))
    }

    fn predicate(&self, on: &JoinOn, inputs: &Sides<Vec<usize>>) -> Result<Predicate> {
        let same = |exprs: &Sides<Expr>| KeyPart {
            equality: Equality::of(&exprs.left.ty, &exprs.right.ty).unwrap_or(Equality::Text),
            exprs: exprs.clone(),
        };
        let mut key = Key {
            parts: on.equal.iter().cloned().chain(on.same.iter().map(same)).collect(),
            nulls_match: !on.same.is_empty(),
            ..Key::default()
        };
        let mut conditions = Vec::new();
        let left_of = |part: &KeyPart| (part.exprs.left.clone(), part.exprs.left.written());
        let mut never_null = Vec::from_iter(on.equal.iter().map(left_of));
        for conjunct in &on.conjuncts {
            let written = conjunct.written();
            let only_asks_whether = on.kind.only_filters() || on.multiple == Multiple::First;
            // As a key, it spares a left row that fails it from being tried with each right row.
            if on.origin == JoinOrigin::Implied
                && only_asks_whether
                && reads_only(conjunct, &inputs.left)
                && !expression::may_fail(conjunct)
            {
                key.parts.push(same(&Sides {
                    left: conjunct.clone(),
                    right: expression::literal(Literal::Boolean(true), &written)?,
                }));
                continue;
            }
            let Some((operands, nulls_match)) = equated(conjunct, inputs) else {
                conditions.push(conjunct.clone());
                continue;
            };
            let operand = |side: Side| -> Result<Named> {
                let expr = expression::computed(operands[side], &written)?;
                // A null from a guard must not match another.
                let guards = if nulls_match { &[][..] } else { &conditions[..] };
                Ok(Named {
                    name: self.label(&expr),
                    expr: guarded(expr, guards, &inputs[side])?,
                })
            };
            let operands = Sides::try_from_fn(operand)?;
            match key::bind_part(operands, &[], &mut self.warnings.borrow_mut()) {
                Ok(part) => {
                    key.nulls_match |= nulls_match;
                    never_null.extend((!nulls_match).then(|| (part.exprs.left.clone(), written)));
                    key.parts.push(part);
                }
                Err(error) if error.code() == Code::IncompatibleKeys => conditions.push(conjunct.clone()),
                Err(error) => return Err(written.place(error)),
            }
        }
        for (expr, written) in never_null.iter().filter(|_| key.nulls_match) {
            let is_null = expression::call(Operator::IsNull, [expr], written)?;
            conditions.push(expression::call(Operator::Not, [&is_null], written)?);
        }
        Ok(Predicate {
            key,
            condition: conjuncts::all(&conditions),
        })
    }
}

/// A key is computed for every row of its side. So one that may fail is null where an earlier condition on that side
/// does not hold.
fn guarded(key: Expr, earlier: &[Expr], inputs: &[usize]) -> Result<Expr> {
    let own = Vec::from_iter(earlier.iter().filter(|guard| reads_only(guard, inputs)).cloned());
    match conjuncts::all(&own).filter(|_| key.call().is_some() && expression::may_fail(&key)) {
        Some(guard) => expression::call(Operator::Case { has_subject: false }, [&guard, &key], &key.written()),
        None => Ok(key),
    }
}
