//! Makes the typed expressions of a plan: of text, of a parsed tree, or of other expressions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast;

use super::bind::{self, Resolver, Typed};
use super::compiler::Compiler;
use super::result_type::result_type;
use super::tree::{Cost, ExpressionNode};
use super::{literal as literals, parse};
use crate::model::expr::{Call, Expr, ExprKind, Written};
use crate::model::operator::{Literal, Operator};
use crate::model::{Result, Type};

/// The typed tree of the expression that stands at `pointer` in a job.
pub fn bind(sql: &str, pointer: &str, names: &dyn Resolver) -> Result<Expr> {
    let bound = parse::parse(sql).and_then(|parsed| bind_parsed(&parsed, &Written::new(pointer, sql), names));
    bound.map_err(|error| error.at(pointer))
}

/// Those of the conditions that `AND` joins in `sql` which can be bound with these names.
pub fn bind_conjuncts(sql: &str, pointer: &str, names: &dyn Resolver) -> Vec<Expr> {
    let Ok(parsed) = parse::parse(sql) else {
        return Vec::new();
    };
    let written = Written::new(pointer, sql);
    let conjuncts = parse::conjuncts(&parsed).into_iter();
    conjuncts
        .filter_map(|conjunct| bind_parsed(conjunct, &written, names).ok())
        .collect()
}

pub fn bind_parsed(parsed: &ast::Expr, written: &Written, names: &dyn Resolver) -> Result<Expr> {
    let Typed { expr, node } = bind::bind(parsed, names)?;
    // An expression that is only a name is that column, and so keeps its spelling: 1.5 does not become 1.50.
    if matches!(parsed, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)) {
        return Ok(expr);
    }
    whole(expr, &node, written)
}

/// The expression that has this body, which compiles to `node`.
fn whole(body: Expr, node: &ExpressionNode, written: &Written) -> Result<Expr> {
    let ty = Type {
        is_int4: bind::is_int4(&body, &node.ty),
        ..result_type(node)?
    };
    Ok(Expr::computed(body, ty, written))
}

/// A part of an expression as one of its own. A column stays that column.
pub fn computed(part: &Expr, written: &Written) -> Result<Expr> {
    let body = part.body();
    if !matches!(body.kind, ExprKind::Call(_) | ExprKind::Literal(_)) {
        return Ok(body.clone());
    }
    let node = Compiler::default()
        .compile(body)
        .map_err(|error| written.place(error))?;
    whole(body.clone(), &node, written)
}

pub fn literal(value: Literal, written: &Written) -> Result<Expr> {
    let node = literals::node(&value)?;
    computed(&bind::typed(ExprKind::Literal(value), node).expr, written)
}

/// The operands become parts of it, so a `CASE` guards them as it does those that are written.
pub fn call<'a>(operator: Operator, operands: impl IntoIterator<Item = &'a Expr>, written: &Written) -> Result<Expr> {
    let operands = operands.into_iter().map(|operand| operand.body().clone()).collect();
    let kind = ExprKind::Call(Arc::new(Call { operator, operands }));
    let untyped = Expr {
        kind: kind.clone(),
        ty: Type::native(DataType::Null),
    };
    let node = Compiler::default()
        .compile(&untyped)
        .map_err(|error| written.place(error))?;
    let Typed { expr, node } = bind::typed(kind, node);
    whole(expr, &node, written)
}

/// An expression that is true where `test` is, as a filter or a join takes it. Fails unless `test` is a condition.
pub fn condition(test: &Expr, written: &Written) -> Result<Expr> {
    match test.ty.data {
        DataType::Boolean => Ok(Expr::computed(test.body().clone(), test.ty.clone(), written)),
        _ => call(Operator::Is(true), [test], written),
    }
}

/// As [`Expr::replaced`], where a replacement may have another type than its part, as the column of its values has.
pub fn replaced(expr: &Expr, replacement: &dyn Fn(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.replaced(replacement);
    match &replaced.kind {
        ExprKind::Expression(expression) if replaced != *expr => computed(&expression.body, &expression.written),
        _ => Ok(replaced),
    }
}

pub fn may_fail(expr: &Expr) -> bool {
    let node = Compiler::default().compile(expr.body());
    !node.is_ok_and(|node| node.cost != Cost::Failure)
}

/// Makes the expressions of one column of a union give one type of values, and returns the column's type.
pub fn unified(exprs: &mut [Expr], written: &Written) -> Result<Type> {
    // Unlike `coalesce`, it tests no value for null, of which a column may be in doubt.
    let choice = |exprs: &[Expr]| {
        let always = literal(Literal::Boolean(true), written)?;
        let branches = exprs.iter().flat_map(|expr| [&always, expr]);
        call(Operator::Case { has_subject: false }, branches, written)
    };
    let first = &exprs[0].ty;
    let is_alike = |expr: &Expr| expr.ty.data == first.data && expr.ty.empty == first.empty;
    let as_they_are = exprs.iter().try_fold(first.clone(), |so_far, next| {
        let is_text_in_quotes = matches!(next.body().kind, ExprKind::Literal(Literal::Text(_)));
        so_far.widen(&next.ty).filter(|_| is_alike(next) && !is_text_in_quotes)
    });
    let mut ty = match as_they_are {
        Some(ty) => ty,
        None => choice(exprs)?.ty,
    };
    let null = Expr {
        kind: ExprKind::Null,
        ty: ty.of_values(),
    };
    for expr in exprs.iter_mut().filter(|expr| expr.ty.data != ty.data) {
        *expr = match expr.ty.empty {
            true => null.clone(),
            false => choice(&[expr.clone(), null.clone()])?,
        };
    }
    ty.spelled = exprs.iter().any(|expr| expr.ty.spelled);
    Ok(ty)
}
