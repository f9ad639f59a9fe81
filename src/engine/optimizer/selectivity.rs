//! Estimates the share of rows that pass a predicate, from a column's statistics or else by the usual defaults.
//! Conditions are taken to be independent, but for the bounds on one column.

use std::sync::Arc;

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use sqlparser::ast::BinaryOperator;

use super::statistics::Statistics;
use crate::expression::Compiled;
use crate::formats::value::{magnitude, parse};
use crate::model::expr::{Expr, ExprKind, Expression, Written};
use crate::model::operator::Operator;
use crate::runtime::stop::Stop;

/// Of an equality, a pattern or a test for null.
const FEW: f64 = 0.1;
/// Of an inequality, and of anything else.
const SOME: f64 = 1.0 / 3.0;
/// It keeps a product of estimates above zero.
const LEAST: f64 = 1e-9;

pub fn of(predicate: &Expr, statistics: &Statistics) -> f64 {
    // For each column, the part of its range that is left, from 0 to 1.
    let mut ranges = IndexMap::<&Expr, [f64; 2]>::new();
    let mut share: f64 = 1.0;
    let mut pending = vec![predicate];
    while let Some(test) = pending.pop() {
        match (&test.kind, bounds(test, statistics)) {
            (_, Some((column, [low, high]))) => {
                let range = ranges.entry(column).or_insert([0.0, 1.0]);
                *range = [range[0].max(low), range[1].min(high)];
            }
            (ExprKind::Expression(expression), _) => pending.push(&expression.body),
            (ExprKind::Call(call), _) if call.operator == Operator::Binary(BinaryOperator::And) => {
                pending.extend(&call.operands);
            }
            (ExprKind::Call(call), _) => share *= of_call(&call.operator, &call.operands, statistics),
            _ => share *= SOME,
        }
    }
    for (column, [low, high]) in ranges {
        share *= (high - low).max(of_one_value(column, statistics));
    }
    share.clamp(LEAST, 1.0)
}

#[recursive::recursive]
fn of_call(operator: &Operator, operands: &[Expr], statistics: &Statistics) -> f64 {
    let of_equality = |left: &Expr, right: &Expr| of_one_value(left, statistics).min(of_one_value(right, statistics));
    match (operator, operands) {
        (Operator::Not, [test]) => 1.0 - of(test, statistics),
        (Operator::Binary(BinaryOperator::Or), [left, right]) => {
            1.0 - (1.0 - of(left, statistics)) * (1.0 - of(right, statistics))
        }
        (Operator::Binary(BinaryOperator::Eq), [left, right]) => of_equality(left, right),
        (Operator::Binary(BinaryOperator::NotEq), [left, right]) => 1.0 - of_equality(left, right).min(0.5),
        (Operator::In, [subject, items @ ..]) => {
            (items.len() as f64 * of_one_value(subject, statistics)).min(1.0 - FEW)
        }
        (Operator::Like { .. } | Operator::IsNull, _) => FEW,
        (Operator::Between, _) => SOME * SOME,
        _ => SOME,
    }
}

/// The share of rows in which an expression has any one value.
fn of_one_value(expr: &Expr, statistics: &Statistics) -> f64 {
    match (statistics.of(expr), statistics.table_of(expr)) {
        (Some(known), _) => 1.0 / known.distinct as f64,
        (None, Some(input)) => FEW.max(1.0 / statistics.table_rows(input).max(1.0)),
        (None, None) if expr.reads(&|_| true) => FEW,
        (None, None) => 1.0,
    }
}

/// Where a test bounds a column by constants: that column, and the part of its range that passes.
fn bounds<'a>(test: &'a Expr, statistics: &Statistics) -> Option<(&'a Expr, [f64; 2])> {
    use BinaryOperator::{Gt, GtEq, Lt, LtEq};
    let ExprKind::Call(call) = &test.kind else {
        return None;
    };
    let place = |column: &Expr, constant: &Expr| {
        let [least, greatest] = statistics.of(column)?.range?;
        let place = (value_of(constant, &column.ty.data)? - least) / (greatest - least);
        place.is_finite().then(|| place.clamp(0.0, 1.0))
    };
    match (&call.operator, &call.operands[..]) {
        (Operator::Between, [column, low, high]) => Some((column, [place(column, low)?, place(column, high)?])),
        (Operator::Binary(Lt | LtEq), [less, greater]) | (Operator::Binary(Gt | GtEq), [greater, less]) => {
            let from_above = place(less, greater).map(|high| (less, [0.0, high]));
            from_above.or_else(|| place(greater, less).map(|low| (greater, [low, 1.0])))
        }
        _ => None,
    }
}

/// The magnitude of a constant. Text is read as the type `data`.
fn value_of(constant: &Expr, data: &DataType) -> Option<f64> {
    let expression = Arc::new(Expression {
        body: constant.clone(),
        written: Written::new("", ""),
    });
    let compiled = Compiled::new(&expression, &Stop::default()).ok()?;
    if !compiled.is_cheap() || compiled.arguments().next().is_some() {
        return None;
    }
    let mut value = compiled.values(&[], 1).ok()?;
    if *value.data_type() == DataType::Utf8 {
        value = parse::parse_text(&value, data).ok()?;
    }
    magnitude::finite(&value).pop()
}
