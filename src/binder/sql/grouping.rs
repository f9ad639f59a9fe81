//! Binds `GROUP BY`, with its grouping sets, and makes the groups.

use std::sync::Arc;

use indexmap::IndexSet;
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};
use sqlparser::tokenizer::Location;

use super::resolver::{Names, Placeholder};
use super::scope;
use super::statement::{invalid, start};
use super::syntax::without_parentheses;
use crate::binder::aggregation::{self, GroupColumns};
use crate::binder::derived::derived;
use crate::expression;
use crate::model::expr::{Expr, ExprKind, Named, Written};
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{Relation, RowOrder};
use crate::model::{Code, Result, limits};

/// The positions of some keys.
type Set = Vec<usize>;

pub struct Grouping {
    keys: IndexSet<Expr>,
    /// There is one unless `ROLLUP`, `CUBE` or `GROUPING SETS` is written.
    sets: Vec<Set>,
}

fn check_count(sets: usize) -> Result<()> {
    if sets > limits::GROUPING_SETS {
        return Err(Code::TooLarge
            .because("GROUP BY has more than 256 grouping sets. List those that you need in GROUPING SETS."));
    }
    Ok(())
}

fn rollup(units: &[Set]) -> Vec<Set> {
    (0..=units.len()).rev().map(|count| units[..count].concat()).collect()
}

fn cube(units: &[Set]) -> Result<Vec<Set>> {
    let choices = units.iter().map(|unit| vec![unit.clone(), Set::new()]);
    choices
        .into_iter()
        .try_fold(vec![Set::new()], |sets, choice| product(&sets, &choice))
}

fn product(sets: &[Set], others: &[Set]) -> Result<Vec<Set>> {
    check_count(sets.len() * others.len())?;
    let pairs = sets
        .iter()
        .flat_map(|set| others.iter().map(move |other| [&set[..], &other[..]].concat()));
    Ok(pairs.collect())
}

/// The output at the position that a bare number gives. Nothing for any other expression.
pub fn output_at<'a>(parsed: &ast::Expr, outputs: &'a [Named], clause: &str) -> Result<Option<&'a Named>> {
    let ast::Expr::Value(ast::ValueWithSpan {
        value: ast::Value::Number(digits, _),
        span,
    }) = without_parentheses(parsed)
    else {
        return Ok(None);
    };
    let found = digits
        .parse::<usize>()
        .ok()
        .and_then(|position| outputs.get(position.checked_sub(1)?));
    let detail = || {
        format!(
            "{clause} {digits} names no column. Give a position from 1 to {}.",
            outputs.len()
        )
    };
    found.map(Some).ok_or_else(|| invalid(detail(), span.start))
}

impl Grouping {
    /// One group of all rows.
    pub fn whole() -> Self {
        Self {
            keys: IndexSet::new(),
            sets: vec![Set::new()],
        }
    }

    /// Nothing where there is no `GROUP BY`. The outputs of `names` are bound.
    pub fn bind(group_by: &GroupByExpr, names: &Names) -> Result<Option<Self>> {
        let mut grouping = Self::whole();
        let (mut units, modifiers) = match group_by {
            GroupByExpr::Expressions(items, modifiers) if items.is_empty() && modifiers.is_empty() => return Ok(None),
            GroupByExpr::Expressions(items, modifiers) => {
                let units = items
                    .iter()
                    .map(|item| grouping.sets_of(item, names).map_err(|error| error.in_sql(start(item))));
                (units.collect::<Result<Vec<_>>>()?, modifiers)
            }
            GroupByExpr::All(modifiers) => {
                let outputs = names.outputs.borrow();
                let keys = outputs
                    .iter()
                    .filter(|output| names.check_is_of_rows(&output.expr, "").is_ok());
                (
                    keys.map(|key| vec![vec![grouping.keys.insert_full(key.expr.clone()).0]])
                        .collect(),
                    modifiers,
                )
            }
        };
        // Hive writes these after the keys.
        for modifier in modifiers {
            let plain = Vec::from_iter(units.iter().map(|sets| sets.concat()));
            units = vec![match modifier {
                GroupByWithModifier::Rollup => rollup(&plain),
                GroupByWithModifier::Cube => cube(&plain)?,
                GroupByWithModifier::GroupingSets(sets) => grouping.sets_of(sets, names)?,
                GroupByWithModifier::Totals => {
                    return Err(invalid(
                        "For WITH TOTALS, write GROUP BY ROLLUP (…).",
                        Location::empty(),
                    ));
                }
            }];
        }
        for sets in &units {
            grouping.sets = product(&grouping.sets, sets)?;
        }
        Ok(Some(grouping))
    }

    fn sets_of(&mut self, item: &ast::Expr, names: &Names) -> Result<Vec<Set>> {
        let mut units = |units: &[Vec<ast::Expr>]| {
            check_count(units.len())?;
            units
                .iter()
                .map(|unit| self.set_of(unit, names))
                .collect::<Result<Vec<_>>>()
        };
        match item {
            ast::Expr::Rollup(items) => Ok(rollup(&units(items)?)),
            ast::Expr::Cube(items) => cube(&units(items)?),
            ast::Expr::GroupingSets(items) => units(items),
            ast::Expr::Tuple(items) => Ok(vec![self.set_of(items, names)?]),
            single => Ok(vec![self.set_of(std::slice::from_ref(single), names)?]),
        }
    }

    fn set_of(&mut self, items: &[ast::Expr], names: &Names) -> Result<Set> {
        let mut set = Set::new();
        for item in items {
            let outputs = names.outputs.borrow().clone();
            // A name is that of a column of this query, or else of an output, before it is one of a query around it.
            let output = match without_parentheses(item) {
                ast::Expr::Identifier(name) if names.scope.column(name)?.is_none() => {
                    scope::find(name, &outputs, scope::spell_exactly)?
                }
                _ => output_at(item, &outputs, "GROUP BY")?.cloned(),
            };
            let key = output.map_or_else(|| names.expression(item), |output| Ok(output.expr))?;
            // A key may read the element of an `unnest`, whose rows are then made before the groups.
            let null_for_element = |part: &Expr| {
                let is_element = names.unnests.borrow().iter().any(|unnest| unnest.column == *part);
                is_element.then(|| Expr {
                    kind: ExprKind::Null,
                    ty: part.ty.clone(),
                })
            };
            let checked = names.check_is_of_rows(&key.replaced(&null_for_element), "GROUP BY");
            let checked = checked.and_then(|()| key.identity());
            checked.map_err(|error| error.in_sql(start(item)))?;
            set.push(self.keys.insert_full(key).0);
        }
        Ok(set)
    }

    pub fn reads(&self, column: &Expr) -> bool {
        self.keys.iter().flat_map(Expr::nodes).any(|part| part == column)
    }

    /// The groups of `rows`, and the column of each key, aggregate and `grouping`.
    pub fn groups(
        &self,
        rows: Arc<Relation>,
        aggregates: &[Expr],
        names: &Names,
    ) -> Result<(Arc<Relation>, GroupColumns)> {
        let numbers = names.cx.numbers;
        let rows = numbers.shared(names.with_subqueries(rows, self.keys.iter().chain(aggregates))?);
        let groupings = names.groupings.borrow();
        let written = Written::new(&names.cx.statement.pointer, "grouping");
        let input = numbers.next();
        let (mut parts, mut columns) = (Vec::new(), Vec::new());
        for set in &self.sets {
            let own: IndexSet<_> = set.iter().map(|key| self.keys[*key].clone()).collect();
            let (groups, of_groups) = aggregation::group(
                numbers,
                rows.clone(),
                &Vec::from_iter(own.clone()),
                aggregates,
                RowOrder::Any,
            )?;
            let key = |key: &Expr| match own.get_index_of(key) {
                Some(position) => of_groups[position].clone(),
                None => Expr {
                    kind: ExprKind::Null,
                    ty: key.ty.clone(),
                },
            };
            let mut of_part = Vec::from_iter(self.keys.iter().map(key).chain(of_groups[own.len()..].iter().cloned()));
            for grouping in groupings.iter() {
                let bits = self.left_out(grouping, &own)?;
                of_part.push(expression::literal(Literal::Number(bits.to_string()), &written)?);
            }
            let part;
            (part, columns) = match (&self.sets[..], groupings.is_empty() && own.iter().eq(&self.keys)) {
                ([_], true) => (groups, of_part),
                _ => derived(input, groups, of_part, RowOrder::Any),
            };
            parts.push(part);
        }
        let exprs = self
            .keys
            .iter()
            .chain(aggregates)
            .chain(groupings.iter().map(|grouping| &grouping.column));
        let columns = GroupColumns::new(exprs, columns);
        Ok((
            if parts.len() == 1 {
                parts.remove(0)
            } else {
                Arc::new(Relation::Union(parts))
            },
            columns,
        ))
    }

    /// The value of `grouping`: a bit for each argument, which is set where a set lacks that key.
    fn left_out(&self, grouping: &Placeholder, set: &IndexSet<Expr>) -> Result<u32> {
        let arguments = &grouping.arguments;
        if !(1..32).contains(&arguments.len())
            || arguments
                .iter()
                .any(|key| !self.keys.contains(key) || key.calls(Operator::is_aggregate))
        {
            return Err(Code::InvalidExpression.because("grouping takes from 1 to 31 of the keys of GROUP BY."));
        }
        Ok(arguments
            .iter()
            .fold(0, |bits, key| bits << 1 | u32::from(!set.contains(key))))
    }
}
