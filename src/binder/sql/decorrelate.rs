//! Joins a query with a subquery that reads its columns, so that the subquery never runs once for each row.
//!
//! Where only the subquery's own `WHERE` reads them, those conditions become the join's. Otherwise it is the method of
//! Neumann and Kemper ("Unnesting Arbitrary Queries", 2015): the *domain* is the distinct values of those columns. It
//! is joined in where the subquery first reads them, and each group, window and limit above goes by them too.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;
use sqlparser::ast::BinaryOperator;

use super::conjuncts::{self, reads_any};
use super::join_on::JoinOn;
use super::statement::{Statement, check_size};
use crate::binder::scope::either;
use crate::binder::{aggregation, derived, window};
use crate::expression;
use crate::model::expr::{Expr, ExprKind, Written};
use crate::model::join::{JoinType, Matching};
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{Derived, JoinedRelations, Relation, RowOrder};
use crate::model::side::{Side, Sides};
use crate::model::{Code, Error, Result};

/// The columns that some expressions read, of the inputs for which `is_meant` holds.
pub fn columns<'a>(exprs: impl IntoIterator<Item = &'a Expr>, is_meant: impl Fn(usize) -> bool) -> Vec<Expr> {
    let is_column = |part: &&Expr| matches!(part.kind, ExprKind::Column { input, .. } | ExprKind::RowNumber { input } if is_meant(input));
    let found: IndexSet<_> = exprs.into_iter().flat_map(Expr::nodes).filter(is_column).collect();
    found.into_iter().cloned().collect()
}

/// The columns of these inputs that a relation, or any below it, reads.
pub fn outer_columns(relation: &Relation, outer: &[usize]) -> Vec<Expr> {
    columns(relation.all().into_iter().flat_map(Relation::exprs), |input| {
        outer.contains(&input)
    })
}

/// Whether it reads a column of any query around it.
pub fn is_correlated(relation: &Relation) -> bool {
    let all = relation.all();
    let own = all.iter().flat_map(|relation| match relation {
        Relation::Join(_) | Relation::Filter { .. } => Vec::new(),
        other => other.inputs(),
    });
    let own: HashSet<usize> = own.collect();
    !columns(all.into_iter().flat_map(Relation::exprs), |input| !own.contains(&input)).is_empty()
}

/// The rows below a run of filters, and the conjuncts of those in the order in which they apply.
fn unfiltered(mut rows: &Arc<Relation>) -> (&Arc<Relation>, Vec<Expr>) {
    let mut conjuncts = Vec::new();
    while let Relation::Filter { rows: below, predicate } = &**rows {
        conjuncts.splice(..0, predicate.conjuncts());
        rows = below;
    }
    (rows, conjuncts)
}

/// Divides conjuncts into those that can apply before the outer columns are there, and the rest. One that may fail
/// stays behind those that may be its guard.
fn split_off_outer(conjuncts: Vec<Expr>, outer: &[usize]) -> (Vec<Expr>, Vec<Expr>) {
    let mut has_begun = false;
    conjuncts.into_iter().partition(|conjunct| {
        let is_late = reads_any(conjunct, outer) || has_begun && expression::may_fail(conjunct);
        has_begun |= is_late;
        !is_late
    })
}

/// For a subquery in which only the last filters read the outer inputs: the subquery without those conditions, and
/// they, on columns that it then has too.
fn pulled_up(subquery: &Relation, outer: &[usize]) -> Option<(Arc<Relation>, Vec<Expr>)> {
    let Relation::Derived(derived) = subquery else {
        return None;
    };
    let (rows, conjuncts) = unfiltered(&derived.rows);
    let is_fixed =
        |column: &Expr| !reads_any(column, outer) && (column.call().is_none() || !expression::may_fail(column));
    if !outer_columns(rows, outer).is_empty()
        || !derived.columns.iter().all(is_fixed)
        || matches!(**rows, Relation::Group { .. })
    {
        return None;
    }
    let (own, pulled) = split_off_outer(conjuncts, outer);
    let inputs = rows.inputs();
    let needed = columns(&pulled, |input| inputs.contains(&input));
    let columns = [&derived.columns[..], &needed[..]].concat();
    let (subquery, readers) = derived::derived(
        derived.input,
        conjuncts::filtered(rows.clone(), &own),
        columns,
        derived.order,
    );
    let readers = &readers[derived.columns.len()..];
    Some((
        subquery,
        pulled
            .iter()
            .map(|conjunct| conjunct.replaced(&standing_for(&needed, readers)))
            .collect(),
    ))
}

/// Replaces each of `parts` by its like in `others`.
fn standing_for<'a>(parts: &'a [Expr], others: &'a [Expr]) -> impl Fn(&Expr) -> Option<Expr> {
    move |part| Some(others[parts.iter().position(|own| own == part)?].clone())
}

impl Statement<'_> {
    /// Joins `rows` with a subquery, which is a derived input. Its outer columns are of `base`, of which `rows` are made.
    pub(super) fn dependent_join(
        &self,
        rows: Arc<Relation>,
        base: &Arc<Relation>,
        subquery: Arc<Relation>,
        mut on: JoinOn,
    ) -> Result<Arc<Relation>> {
        let outer = base.inputs();
        let read = outer_columns(&subquery, &outer);
        let right = if read.is_empty() {
            subquery
        } else if let Some((subquery, pulled)) = pulled_up(&subquery, &outer) {
            on.conjuncts.splice(..0, pulled);
            subquery
        } else {
            let distinct = Arc::new(Relation::Group {
                rows: base.clone(),
                keys: read.clone(),
            });
            let (values, readers) = self.numbers.derived(distinct, read.clone(), RowOrder::Any);
            let domain = Domain {
                statement: self,
                outer: &outer,
                read: &read,
                values: self.numbers.shared(values),
                readers,
            };
            let (subquery, columns) = domain.push_into(&subquery)?;
            on = on.with_same(&read, &columns);
            subquery
        };
        let joined = self.join(Sides { left: rows, right }, on)?;
        check_size(&joined)?;
        Ok(joined)
    }
}

struct Domain<'a> {
    statement: &'a Statement<'a>,
    outer: &'a [usize],
    /// The outer columns that the subquery reads.
    read: &'a [Expr],
    /// Their distinct values, and the columns of those.
    values: Arc<Relation>,
    readers: Vec<Expr>,
}

/// A relation's rows for all values of the domain, and the expressions that give those values.
type Pushed = (Arc<Relation>, Vec<Expr>);

impl Domain<'_> {
    /// As an input of its own.
    fn instance(&self) -> Pushed {
        (self.statement.numbers).derived(self.values.clone(), self.readers.clone(), RowOrder::Any)
    }

    fn is_read_by(&self, relation: &Relation) -> bool {
        !outer_columns(relation, self.outer).is_empty()
    }

    fn substituted(&self, exprs: &[Expr], columns: &[Expr]) -> Vec<Expr> {
        let replacement = standing_for(self.read, columns);
        exprs.iter().map(|expr| expr.replaced(&replacement)).collect()
    }

    /// For rows that read no outer column.
    fn joined_with(&self, rows: Arc<Relation>, conjuncts: &[Expr]) -> Result<Pushed> {
        let (domain, columns) = self.instance();
        let on = JoinOn::implied(JoinType::Inner, self.substituted(conjuncts, &columns));
        let sides = Sides {
            left: rows,
            right: domain,
        };
        Ok((self.statement.join(sides, on)?, columns))
    }

    fn push_into(&self, relation: &Arc<Relation>) -> Result<Pushed> {
        if let Relation::Derived(derived) = &**relation {
            return self.push_into_derived(derived);
        }
        if !self.is_read_by(relation) {
            return self.joined_with(relation.clone(), &[]);
        }
        match &**relation {
            Relation::Shared { rows, .. } => self.push_into(rows),
            Relation::Filter { .. } => self.push_into_filters(relation),
            Relation::Join(joined) => self.push_into_join(joined),
            Relation::Limit { rows, count } => self.push_into_limit(rows, BinaryOperator::LtEq, *count),
            Relation::Offset { rows, count } => self.push_into_limit(rows, BinaryOperator::Gt, *count),
            Relation::Union(parts) => {
                let pushed = parts.iter().map(|part| self.push_into(part));
                let (parts, mut columns): (Vec<_>, Vec<_>) = pushed.collect::<Result<_>>()?;
                Ok((Arc::new(Relation::Union(parts)), columns.swap_remove(0)))
            }
            other => {
                let mut relation = other.clone();
                let rows = relation.children_mut().pop();
                let rows = rows.ok_or_else(|| Error::internal("a table reads outer columns"))?;
                let columns;
                (*rows, columns) = self.push_into(rows)?;
                relation.replace_own(&standing_for(self.read, &columns));
                match &mut relation {
                    Relation::Group { keys, .. } | Relation::Distinct { keys, .. } => keys.extend_from_slice(&columns),
                    Relation::Window(window) => window.partition.extend_from_slice(&columns),
                    _ => {}
                }
                Ok((Arc::new(relation), columns))
            }
        }
    }

    /// It keeps its number, and the domain's columns come after its own.
    fn push_into_derived(&self, derived: &Derived) -> Result<Pushed> {
        let numbers = self.statement.numbers;
        let is_read_by_columns = derived.columns.iter().any(|column| reads_any(column, self.outer));
        let (rows, own, columns) = match &*derived.rows {
            rows if !is_read_by_columns && !self.is_read_by(rows) => {
                let (rows, own) = numbers.derived(derived.rows.clone(), derived.columns.clone(), derived.order);
                let (rows, columns) = self.joined_with(rows, &[])?;
                (rows, own, columns)
            }
            // Its aggregates may read outer columns, so the domain goes below it in any case.
            Relation::Group { rows, keys } => {
                let (rows, columns) = self.push_into(rows)?;
                let groups = Arc::new(Relation::Group {
                    rows,
                    keys: [self.substituted(keys, &columns), columns.clone()].concat(),
                });
                let own = self.substituted(&derived.columns, &columns);
                match keys.is_empty() {
                    true => self.with_empty_groups(groups, own, columns)?,
                    false => (groups, own, columns),
                }
            }
            _ => {
                let (rows, columns) = self.push_into(&derived.rows)?;
                (rows, self.substituted(&derived.columns, &columns), columns)
            }
        };
        let (rows, mut readers) = derived::derived(derived.input, rows, [own, columns].concat(), derived.order);
        Ok((rows, readers.split_off(derived.columns.len())))
    }

    /// Aggregates without keys give a row for each value of the domain, also for one that has no rows.
    fn with_empty_groups(
        &self,
        groups: Arc<Relation>,
        aggregates: Vec<Expr>,
        keys: Vec<Expr>,
    ) -> Result<(Arc<Relation>, Vec<Expr>, Vec<Expr>)> {
        let all = [&aggregates[..], &keys[..]].concat();
        let (groups, mut values) = self.statement.numbers.derived(groups, all, RowOrder::Any);
        let keys = values.split_off(aggregates.len());
        for (value, aggregate) in values.iter_mut().zip(&aggregates) {
            if let Some(empty) = aggregation::over_no_rows(aggregate)? {
                let coalesce = Operator::Function("coalesce".into());
                *value = expression::call(coalesce, [&*value, &empty], &aggregate.written())?;
            }
        }
        let (domain, columns) = self.instance();
        let on = JoinOn::implied(JoinType::Left, Vec::new()).with_same(&columns, &keys);
        let sides = Sides {
            left: domain,
            right: groups,
        };
        Ok((self.statement.join(sides, on)?, values, columns))
    }

    fn push_into_filters(&self, filters: &Arc<Relation>) -> Result<Pushed> {
        let (rows, mut conjuncts) = unfiltered(filters);
        if !self.is_read_by(rows) {
            let (own, with_domain) = split_off_outer(conjuncts, self.outer);
            return self.joined_with(conjuncts::filtered(rows.clone(), &own), &with_domain);
        }
        // What joins the left side with the domain goes down to it, or each of its rows would meet each value.
        let mut rows = rows.clone();
        if let Relation::Join(joined) = Arc::make_mut(&mut rows)
            && !joined.join.outputs_alone(Side::Right, false)
        {
            let right = joined.sides.right.inputs();
            let is_left = |conjunct: &mut Expr| !reads_any(conjunct, &right) && !expression::may_fail(conjunct);
            let of_left = Vec::from_iter(conjuncts.extract_if(.., is_left));
            joined.sides.left = conjuncts::filtered(joined.sides.left.clone(), &of_left);
        }
        let (rows, columns) = self.push_into(&rows)?;
        Ok((
            conjuncts::filtered(rows, &self.substituted(&conjuncts, &columns)),
            columns,
        ))
    }

    fn push_into_join(&self, JoinedRelations { sides, join }: &JoinedRelations) -> Result<Pushed> {
        let Matching::Single { predicate, multiple } = &join.matching else {
            return match join.matching {
                Matching::Cross => self.rejoined(sides, JoinOn::implied(JoinType::Inner, Vec::new())),
                _ => Err(Code::InvalidExpression.because(
                    "An ASOF JOIN cannot read the columns of a query around it. Name it in WITH, and filter that.",
                )),
            };
        };
        let mut on = JoinOn {
            multiple: *multiple,
            names: join.names.clone(),
            ..JoinOn::implied(
                join.kind,
                predicate.condition.iter().flat_map(Expr::conjuncts).collect(),
            )
        };
        for part in &predicate.key.parts {
            match predicate.key.nulls_match {
                true => on.same.push(part.exprs.clone()),
                false => on.equal.push(part.clone()),
            }
        }
        self.rejoined(sides, on)
    }

    fn rejoined(&self, sides: &Sides<Arc<Relation>>, mut on: JoinOn) -> Result<Pushed> {
        let is_read = Sides::from_fn(|side| self.is_read_by(&sides[side]));
        // A side whose rows may be output alone needs the values, and so does one of the two in any case.
        let gets_domain = Sides {
            left: is_read.left || !(is_read.right && on.kind == JoinType::Inner),
            right: is_read.right || matches!(on.kind, JoinType::Right | JoinType::Full),
        };
        let pushed = Sides::try_from_fn(|side| match gets_domain[side] {
            true => self.push_into(&sides[side]),
            false => Ok((sides[side].clone(), Vec::new())),
        })?;
        let Sides {
            left: (left, of_left),
            right: (right, of_right),
        } = pushed;
        on = on.with_same(&of_left, &of_right);
        on.conjuncts = self.substituted(&on.conjuncts, if gets_domain.left { &of_left } else { &of_right });
        let columns = match on.kind {
            JoinType::Full => of_left
                .iter()
                .zip(&of_right)
                .map(|(left, right)| either(left, right))
                .collect(),
            JoinType::Right => of_right,
            _ if gets_domain.left => of_left,
            _ => of_right,
        };
        Ok((self.statement.join(Sides { left, right }, on)?, columns))
    }

    /// Keeps the rows whose number among those of one value of the domain compares so with `count`.
    fn push_into_limit(&self, rows: &Arc<Relation>, comparison: BinaryOperator, count: u64) -> Result<Pushed> {
        let (pushed, columns) = self.push_into(rows)?;
        let (rows, order) = match &*pushed {
            Relation::Sort { rows, order } => (rows.clone(), order.clone()),
            _ => (pushed, Vec::new()),
        };
        let written = Written::new(&self.statement.pointer, "LIMIT");
        let (rows, number) = window::row_number(self.statement.numbers, rows, columns.clone(), order.clone());
        let count = expression::literal(Literal::Number(count.to_string()), &written)?;
        let rows = rows.filtered(Some(expression::call(
            Operator::Binary(comparison),
            [&number, &count],
            &written,
        )?));
        Ok((
            if order.is_empty() {
                rows
            } else {
                Arc::new(Relation::Sort { rows, order })
            },
            columns,
        ))
    }
}
