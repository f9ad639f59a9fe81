//! Binds the joins that a `FROM` writes.

use std::sync::Arc;

use sqlparser::ast::{
    self, BinaryOperator, Ident, JoinConstraint, JoinOperator, Spanned, TableFactor, Value, ValueWithSpan,
};
use sqlparser::tokenizer::Location;

use super::conjuncts::{self, EQUALS};
use super::context::Context;
use super::from::{is_constant_call, is_lateral, single_name, unnest_call};
use super::join_on::{JoinOn, opposed};
use super::resolver::Names;
use super::scope::{self, Scope, Source, unknown_column};
use super::statement::{invalid, start};
use crate::binder::asof;
use crate::binder::scope::either;
use crate::expression;
use crate::model::expr::{Expr, Named};
use crate::model::join::{JoinOrigin, JoinType, Matching, Predicate};
use crate::model::operator::Operator;
use crate::model::plan::Relation;
use crate::model::side::{Side, Sides};
use crate::model::spec::Direction;
use crate::model::{Error, Result, names};

fn kind_of(operator: &JoinOperator) -> Option<(JoinType, &JoinConstraint)> {
    use JoinOperator::*;
    Some(match operator {
        Join(on) | Inner(on) | CrossJoin(on) => (JoinType::Inner, on),
        Left(on) | LeftOuter(on) => (JoinType::Left, on),
        Right(on) | RightOuter(on) => (JoinType::Right, on),
        FullOuter(on) => (JoinType::Full, on),
        Semi(on) | LeftSemi(on) => (JoinType::Semi, on),
        Anti(on) | LeftAnti(on) => (JoinType::Anti, on),
        _ => return None,
    })
}

fn is_true(constraint: &JoinConstraint) -> bool {
    matches!(
        constraint,
        JoinConstraint::On(ast::Expr::Value(ValueWithSpan {
            value: Value::Boolean(true),
            ..
        }))
    )
}

/// Where its name or its alias stands.
fn location(factor: &TableFactor) -> Location {
    match factor {
        TableFactor::Table { name, .. } => name.span().start,
        TableFactor::Derived { alias: Some(alias), .. } => alias.name.span.start,
        other => other.span().start,
    }
}

/// The names that both sides have, for a natural join.
fn shared_names(scopes: Sides<&Scope>, location: Location) -> Vec<Ident> {
    let names = scopes.left.columns.iter().filter(|named| !named.name.is_empty());
    let names = names.map(|named| Ident::with_span(location.span_to(location), &named.name));
    names
        .filter(|name| !scope::positions(name, &scopes.right.columns).is_empty())
        .collect()
}

impl Context<'_> {
    pub fn cross_join(self, left: Source, factor: &TableFactor) -> Result<Source> {
        self.join_factor(left, factor, JoinType::Inner, &JoinConstraint::None, false)
    }

    pub fn join(self, left: Source, join: &ast::Join) -> Result<Source> {
        let refusal = |detail: &str| Err(invalid(detail, location(&join.relation)));
        let Some((kind, constraint)) = kind_of(&join.join_operator) else {
            return refusal(
                "This kind of join is not supported. Write INNER, LEFT, RIGHT, FULL, CROSS, SEMI, ANTI or ASOF JOIN, with LATERAL for APPLY.",
            );
        };
        if matches!(constraint, JoinConstraint::None) && !matches!(join.join_operator, JoinOperator::CrossJoin(_)) {
            return refusal("This join has nothing to match on. Add ON or USING, or write CROSS JOIN.");
        }
        let may_read_left = is_lateral(&join.relation) && !is_constant_call(&join.relation);
        if may_read_left && (join.global || matches!(kind, JoinType::Right | JoinType::Full)) {
            return refusal(
                "LATERAL, and a function such as unnest that names columns, go with an inner, a left or a cross join. \
                 If it needs no column of the left side, put it in a subquery.",
            );
        }
        if join.global && !matches!(kind, JoinType::Inner | JoinType::Left) {
            return refusal("Write ASOF JOIN or ASOF LEFT JOIN.");
        }
        self.join_factor(left, &join.relation, kind, constraint, join.global)
    }

    fn join_factor(
        self,
        left: Source,
        factor: &TableFactor,
        kind: JoinType,
        constraint: &JoinConstraint,
        is_asof: bool,
    ) -> Result<Source> {
        let location = location(factor);
        let takes_all = matches!(constraint, JoinConstraint::None) || is_true(constraint);
        let goes_by_left_rows = matches!(kind, JoinType::Inner | JoinType::Left) && !is_asof;
        if let Some(call) = unnest_call(factor).filter(|_| takes_all && goes_by_left_rows) {
            return self.unnest(&left, call, kind == JoinType::Left);
        }
        let right = self.right_side(&left.scope, factor)?;
        let mut sides = Sides { left, right };
        let pairs = sides
            .left
            .scope
            .beside(&sides.right.scope)
            .map_err(|error| error.in_sql(location))?;
        let scopes = Sides::from_fn(|side| &sides[side].scope);
        let names = Names::new(self, &pairs);
        let (mut conjuncts, columns) = match constraint {
            _ if takes_all => (Vec::new(), pairs.columns.clone()),
            JoinConstraint::On(condition) => {
                let conjuncts = names.conjuncts(condition)?;
                let checked = conjuncts
                    .iter()
                    .try_for_each(|conjunct| names.check_is_of_rows(conjunct, "ON"));
                checked.map_err(|error| error.in_sql(start(condition)))?;
                (conjuncts, pairs.columns.clone())
            }
            JoinConstraint::Using(shared) => {
                let shared = shared.iter().map(|name| single_name(name).cloned());
                self.using(&shared.collect::<Result<Vec<_>>>()?, scopes, kind, is_asof)?
            }
            _ => self.using(&shared_names(scopes, location), scopes, kind, is_asof)?,
        };
        let scope = match kind.only_filters() {
            true => sides.left.scope.clone(),
            false => Scope {
                columns,
                ..pairs.clone()
            },
        };
        let may_filter_after = kind == JoinType::Inner && !is_asof;
        let after = place_subqueries(&names, &mut sides, &mut conjuncts, may_filter_after)
            .map_err(|error| error.in_sql(location))?;
        let mut rows = match is_asof {
            true => self
                .asof_join(&sides, kind, conjuncts)
                .map_err(|error| error.in_sql(location))?,
            false => self.written_join(&sides, kind, conjuncts)?,
        };
        rows = conjuncts::filtered(names.with_subqueries(rows, &after)?, &after);
        Ok(Source { rows, scope })
    }

    /// A join that the report lists, unless it is correlated.
    pub fn written_join(self, sides: &Sides<Source>, kind: JoinType, conjuncts: Vec<Expr>) -> Result<Arc<Relation>> {
        let on = JoinOn {
            origin: JoinOrigin::at(&self.statement.pointer),
            names: Sides::from_fn(|side| sides[side].scope.name()),
            ..JoinOn::implied(kind, conjuncts)
        };
        let is_lateral = !super::decorrelate::outer_columns(&sides.right.rows, &sides.left.rows.inputs()).is_empty();
        let left = match is_lateral {
            true => self.numbers.shared(sides.left.rows.clone()),
            false => sides.left.rows.clone(),
        };
        let rows = self
            .statement
            .dependent_join(left.clone(), &left, sides.right.rows.clone(), on)?;
        if let Relation::Join(joined) = &*rows {
            let columns = Sides::from_fn(|side| {
                let columns = &sides[side].scope.columns;
                let names = names::unique(&Vec::from_iter(columns.iter().map(|named| &named.name)));
                let named = |(name, own): (String, &Named)| Named {
                    name,
                    expr: own.expr.clone(),
                };
                names.into_iter().zip(columns).map(named).collect()
            });
            self.statement
                .join_columns
                .borrow_mut()
                .insert(joined.join.pointer.clone(), columns);
        }
        Ok(rows)
    }

    /// The conditions of `USING`, and what `*` then gives: each of those columns once, and then the others. In an
    /// as-of join the last is the time.
    fn using(
        self,
        shared: &[Ident],
        scopes: Sides<&Scope>,
        kind: JoinType,
        is_asof: bool,
    ) -> Result<(Vec<Expr>, Vec<Named>)> {
        let mut others = Sides::from_fn(|side| scopes[side].columns.clone());
        let (mut conjuncts, mut merged) = (Vec::new(), Vec::new());
        for (position, name) in shared.iter().enumerate() {
            let Sides { left, right } = Sides::try_from_fn(|side| {
                let found = scope::find(name, &others[side], || "Write ON, with the names of the tables.".into())?;
                let found = found.or_else(|| scopes[side].lacking_field(name));
                let found = found.ok_or_else(|| unknown_column(name, &scopes[side].name(), &others[side]))?;
                others[side].retain(|other| *other != found);
                self.statement.note_label(&found.expr, found.name.clone());
                Ok::<_, Error>(found)
            })?;
            let written = self.statement.written_at(&format!("USING ({name})"), name.span.start);
            let comparison = match is_asof && position + 1 == shared.len() {
                true => Operator::Binary(BinaryOperator::GtEq),
                false => EQUALS,
            };
            let test = expression::call(comparison, [&left.expr, &right.expr], &written)?;
            conjuncts.push(expression::condition(&test, &written)?);
            let expr = match kind {
                JoinType::Full => either(&left.expr, &right.expr),
                JoinType::Right => right.expr,
                _ => left.expr,
            };
            merged.push(Named { name: left.name, expr });
        }
        Ok((conjuncts, [merged, others.left, others.right].concat()))
    }

    /// The one inequality between the sides says which row is the closest.
    fn asof_join(self, sides: &Sides<Source>, kind: JoinType, mut conjuncts: Vec<Expr>) -> Result<Arc<Relation>> {
        use BinaryOperator::{Gt, GtEq, Lt, LtEq};
        let inputs = Sides::from_fn(|side| sides[side].rows.inputs());
        let inequalities = conjuncts.iter().enumerate().filter_map(|(position, conjunct)| {
            let call = conjunct.call()?;
            let Operator::Binary(comparison @ (Gt | GtEq | Lt | LtEq)) = &call.operator else {
                return None;
            };
            let (operands, is_turned) = opposed(&call.operands, &inputs)?;
            let direction = match matches!(comparison, Gt | GtEq) != is_turned {
                true => Direction::Backward,
                false => Direction::Forward,
            };
            Some((position, operands, direction, matches!(comparison, Gt | Lt)))
        });
        let [(position, operands, direction, is_strict)] = Vec::from_iter(inequalities)[..] else {
            return Err(invalid(
                "An ASOF JOIN has one inequality between its sides, such as a.time >= b.time. Put any other in WHERE.",
                Location::empty(),
            ));
        };
        let written = conjuncts[position].written();
        let operands = Sides::try_from_fn(|side| {
            let expr = expression::computed(operands[side], &written)?;
            Ok::<_, Error>(Named {
                name: self.statement.label(&expr),
                expr,
            })
        })?;
        let asof = asof::between(&operands, direction, None, &written.pointer).map_err(|error| written.place(error))?;
        if !is_strict {
            conjuncts.remove(position);
        }
        let mut rows = self.written_join(sides, kind, conjuncts)?;
        if let Relation::Join(joined) = Arc::make_mut(&mut rows) {
            let join = Arc::make_mut(&mut joined.join);
            join.matching = Matching::Asof {
                predicate: Predicate {
                    key: join.key().clone(),
                    condition: join.condition().cloned(),
                },
                otherwise: Vec::new(),
                asof: Box::new(asof),
            };
        }
        Ok(rows)
    }
}

/// Joins each subquery of an `ON` with the side whose columns it reads. Returns the conjuncts whose subqueries read
/// both, which an inner join leaves to a filter after it.
fn place_subqueries(
    names: &Names,
    sides: &mut Sides<Source>,
    conjuncts: &mut Vec<Expr>,
    may_filter_after: bool,
) -> Result<Vec<Expr>> {
    let mut after = Vec::new();
    for conjunct in std::mem::take(conjuncts) {
        let inputs = Sides::from_fn(|side| sides[side].rows.inputs());
        let mut is_placed = true;
        for subquery in names.subqueries_of([&conjunct], &[&inputs.left[..], &inputs.right[..]].concat()) {
            let reads = |side: Side| !subquery.outer_columns(&sides[side].rows.inputs()).is_empty();
            let side = match (reads(Side::Left), reads(Side::Right)) {
                (true, true) => {
                    is_placed = false;
                    break;
                }
                (_, true) => Side::Right,
                _ => Side::Left,
            };
            sides[side].rows = names
                .cx
                .statement
                .joined_with(sides[side].rows.clone(), vec![subquery])?;
        }
        match (is_placed, may_filter_after) {
            (true, _) => conjuncts.push(conjunct),
            (false, true) => after.push(conjunct),
            (false, false) => {
                let detail = "A subquery in the ON of an outer, semi or as-of join can read only one of its sides. Write LEFT JOIN LATERAL.";
                return Err(invalid(detail, conjunct.written().location));
            }
        }
    }
    Ok(after)
}
