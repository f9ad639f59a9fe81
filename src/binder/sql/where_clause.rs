//! Binds `FROM` with `WHERE`. Items that commas separate are joined on the conditions of the `WHERE`.

use std::sync::Arc;

use sqlparser::ast;

use super::conjuncts::{self, reads_only};
use super::context::Context;
use super::from::is_lateral;
use super::join_on::equated;
use super::resolver::Names;
use super::scope::{Scope, Source};
use super::statement::start;
use crate::expression;
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::join::JoinType;
use crate::model::plan::Relation;
use crate::model::side::Sides;

/// The items of a `FROM`, which are not joined yet.
pub struct Items {
    items: Vec<Source>,
    /// Of all, in their written order.
    pub scope: Scope,
}

/// Whether a join gives the same for each left row, whatever other rows and columns its left side has.
fn goes_by_left_rows(join: &ast::Join) -> bool {
    use ast::JoinOperator::{CrossJoin, Inner, Join, Left, LeftOuter};
    match &join.join_operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) => matches!(on, ast::JoinConstraint::On(_)),
        other => matches!(other, CrossJoin(_)),
    }
}

impl Context<'_> {
    pub fn from(self, select: &ast::Select) -> Result<Items> {
        let mut items: Vec<Source> = Vec::new();
        for item in &select.from {
            let has_lateral = is_lateral(&item.relation) || item.joins.iter().any(|join| is_lateral(&join.relation));
            let bound = if !has_lateral || items.is_empty() {
                self.item_with_joins(item, None)?
            } else {
                self.lateral_item(item, &mut items)?
            };
            items.push(bound);
        }
        for view in &select.lateral_views {
            let last = items.pop().unwrap_or_else(Source::single_row);
            items.push(self.lateral_view(&last, view)?);
        }
        let scope = items
            .iter()
            .try_fold(Scope::default(), |all, item| all.beside(&item.scope));
        Ok(Items {
            scope: scope.map_err(|error| error.in_sql(select.select_token.0.span.start))?,
            items,
        })
    }

    /// Binds an item that may name earlier ones. It takes those out of `items`, and is joined with them.
    fn lateral_item(self, item: &ast::TableWithJoins, items: &mut Vec<Source>) -> Result<Source> {
        let cross = |left: Source, right: Source| {
            let scope = left.scope.beside(&right.scope)?;
            let rows = self.written_join(&Sides { left, right }, JoinType::Inner, Vec::new())?;
            Result::Ok(Source { rows, scope })
        };
        let mut all = std::mem::take(items).into_iter();
        let first = all.next().unwrap_or_else(Source::single_row);
        let before = all.try_fold(first, cross)?;
        // Where it makes no difference, the item's joins go on from those rows, so that the report can list them.
        if is_lateral(&item.relation) && item.joins.iter().all(goes_by_left_rows) {
            return self.item_with_joins(item, Some(before));
        }
        let own = self.within(&before.scope, |cx| cx.item_with_joins(item, None))?;
        cross(before, own)
    }
}

impl Items {
    /// The rows that pass `condition`.
    pub fn filtered(&self, names: &Names, condition: Option<&ast::Expr>) -> Result<Arc<Relation>> {
        let statement = names.cx.statement;
        let (mut conjuncts, mut tests) = (Vec::new(), Vec::new());
        for parsed in condition.into_iter().flat_map(expression::conjuncts) {
            let (filters, others) = match names.test(parsed, true)? {
                Some(test) => (test.filters(), Vec::new()),
                None => (Vec::new(), names.conjuncts(parsed)?),
            };
            for conjunct in filters.iter().flat_map(|filter| &filter.on.conjuncts).chain(&others) {
                (names.check_is_of_rows(conjunct, "WHERE")).map_err(|error| error.in_sql(start(parsed)))?;
            }
            tests.extend(filters);
            conjuncts.extend(others);
        }
        // What reads a subquery or a query around this one comes last, and with it what it may be the guard of.
        let own = Vec::from_iter(self.items.iter().flat_map(|item| item.rows.inputs()));
        let mut has_begun = false;
        let (early, late): (Vec<_>, Vec<_>) = conjuncts.into_iter().partition(|conjunct| {
            let is_late = !reads_only(conjunct, &own)
                || has_begun && expression::may_fail(conjunct) && !self.joins_items(conjunct);
            has_begun |= is_late;
            !is_late
        });
        let rows = self.joined(names.cx, early)?;
        let rows = names.with_subqueries(rows, tests.iter().flat_map(|test| &test.on.conjuncts))?;
        let rows = statement.joined_with(rows, tests)?;
        Ok(conjuncts::filtered(names.with_subqueries(rows, &late)?, &late))
    }

    fn joins_items(&self, conjunct: &Expr) -> bool {
        self.items.len() > 1 && !self.items.iter().any(|item| reads_only(conjunct, &item.rows.inputs()))
    }

    /// Each item in turn is the first that has a key with those before it, so that no cross product is made for want
    /// of an order. Each conjunct applies as soon as its columns are there.
    fn joined(&self, cx: Context, mut conjuncts: Vec<Expr>) -> Result<Arc<Relation>> {
        let take = |conjuncts: &mut Vec<Expr>, inputs: &[usize]| {
            Vec::from_iter(conjuncts.extract_if(.., |conjunct| reads_only(conjunct, inputs)))
        };
        let mut items = match self.items.is_empty() {
            true => vec![Source::single_row()],
            false => self.items.clone(),
        };
        for item in &mut items {
            item.rows = conjuncts::filtered(item.rows.clone(), &take(&mut conjuncts, &item.rows.inputs()));
        }
        let mut left = items.remove(0);
        while !items.is_empty() {
            let inputs_with = |right: &Source| Sides {
                left: left.rows.inputs(),
                right: right.rows.inputs(),
            };
            let has_key = |right: &Source| {
                let inputs = inputs_with(right);
                conjuncts.iter().any(|conjunct| equated(conjunct, &inputs).is_some())
            };
            let right = items.remove(items.iter().position(has_key).unwrap_or(0));
            let on = take(&mut conjuncts, &inputs_with(&right).into_array().concat());
            let scope = left.scope.beside(&right.scope)?;
            let rows = cx.written_join(&Sides { left, right }, JoinType::Inner, on)?;
            left = Source { rows, scope };
        }
        Ok(left.rows)
    }
}
