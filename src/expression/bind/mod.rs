//! Turns a parsed expression into a typed tree, whose names are resolved. A form that is not named here is refused.

mod calls;
mod hive;
mod predicates;
mod rows;
mod statement_types;
mod window;

use std::sync::Arc;

use sqlparser::ast::{self, AccessExpr, CastKind, Ident, Subscript, UnaryOperator, ValueWithSpan};

pub use self::statement_types::is_int4;
use super::compiler::Compiler;
use super::parse::too_long;
use super::tree::ExpressionNode;
use super::types::invalid;
use super::{columns, literal, operators};
use crate::model::error::quoted;
use crate::model::expr::{Call, Expr, ExprKind};
use crate::model::operator::{Literal, Operator};
use crate::model::params::{Param, Params};
use crate::model::{Error, Result, Type, limits};

/// A chain of operators is as deep as it is long.
const MAX_DEPTH: usize = limits::EXPRESSION_TERMS + 4 * limits::NESTING;
/// `BETWEEN`, `IN` and `CASE x` evaluate their subject several times, so nested ones multiply the work.
const MAX_NODES: usize = 100 * limits::EXPRESSION_TERMS;

/// What the names in an expression mean.
pub trait Resolver {
    fn params(&self) -> &Params;

    /// A name is given as its parts.
    fn column(&self, parts: &[Ident]) -> Result<Expr>;

    /// What names mean in the arguments of an aggregate. Nothing where there may be none.
    fn in_aggregate(&self) -> Option<&dyn Resolver>;

    /// Whether the expression is a part of a job's `sql`, and not a field of its own.
    fn is_in_statement(&self) -> bool {
        true
    }

    /// For a part that a statement binds itself, such as a subquery.
    fn bound(&self, _parsed: &ast::Expr) -> Result<Option<Expr>> {
        Ok(None)
    }

    /// Adds to an error where the part stands that has caused it.
    fn locate(&self, error: Error, _parsed: &ast::Expr) -> Error {
        error
    }

    /// What a `WINDOW` clause has defined.
    fn named_window(&self, _name: &Ident) -> Option<ast::WindowSpec> {
        None
    }
}

/// An expression, and the compiled form from which its type is known.
#[derive(Clone)]
pub struct Typed {
    pub expr: Expr,
    pub node: ExpressionNode,
}

pub fn bind(parsed: &ast::Expr, names: &dyn Resolver) -> Result<Typed> {
    let mut binder = Binder {
        names,
        compiler: Compiler::default(),
        is_in_aggregate: false,
        exprs: 0,
        depth: 0,
    };
    binder.expr(parsed)
}

struct Binder<'a> {
    names: &'a dyn Resolver,
    compiler: Compiler,
    is_in_aggregate: bool,
    exprs: usize,
    depth: usize,
}

pub(super) fn typed(kind: ExprKind, node: ExpressionNode) -> Typed {
    let ty = Type::native(columns::stored_type(&node.ty));
    Typed {
        expr: Expr { kind, ty },
        node,
    }
}

fn constant(value: Literal) -> Result<Typed> {
    let node = literal::node(&value)?;
    Ok(typed(ExprKind::Literal(value), node))
}

fn cast(to: ast::DataType) -> Operator {
    Operator::Cast { to, is_lenient: false }
}

impl Binder<'_> {
    #[recursive::recursive]
    fn expr(&mut self, parsed: &ast::Expr) -> Result<Typed> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_long());
        }
        let bound = self.form(parsed).map_err(|error| self.names.locate(error, parsed))?;
        self.depth -= 1;
        if self.exprs > limits::EXPRESSION_TERMS || bound.node.size > MAX_NODES {
            Err(too_long())
        } else {
            Ok(bound)
        }
    }

    fn not_allowed(&self, parsed: &ast::Expr) -> Error {
        use ast::Expr::{Exists, Function, InSubquery, Subquery};
        let shown = quoted(parsed.to_string());
        if !self.names.is_in_statement()
            && matches!(parsed, Subquery(_) | Exists { .. } | InSubquery { .. } | Function(_))
        {
            return invalid(format_args!(
                "{shown} has a subquery, which only the field sql takes. Write the job in SQL, or join the other table."
            ));
        }
        invalid(format_args!(
            "{shown} is not supported. docs/expressions.md lists the forms that are."
        ))
    }

    fn all<'e>(&mut self, parsed: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Typed>> {
        parsed.into_iter().map(|parsed| self.expr(parsed)).collect()
    }

    fn call(&mut self, operator: Operator, operands: Vec<Typed>) -> Result<Typed> {
        let (operands, nodes) = operands.into_iter().map(|operand| (operand.expr, operand.node)).unzip();
        let node = self.compiler.call(&operator, nodes)?;
        let bound = typed(ExprKind::Call(Arc::new(Call { operator, operands })), node);
        match statement_types::of(&bound).filter(|_| self.names.is_in_statement()) {
            Some(own_type) => self.call(cast(own_type), vec![bound]),
            None => Ok(bound),
        }
    }

    fn apply<'e>(&mut self, operator: Operator, operands: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Typed> {
        let operands = self.all(operands)?;
        self.call(operator, operands)
    }

    fn literal(&mut self, value: Literal) -> Result<Typed> {
        self.exprs += 1;
        constant(value)
    }

    fn cast_literal(&mut self, value: Literal, to: ast::DataType) -> Result<Typed> {
        let value = self.literal(value)?;
        self.call(cast(to), vec![value])
    }

    fn form(&mut self, parsed: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        if let Some(expr) = self.names.bound(parsed)? {
            self.exprs += 1;
            let expr = expr.body().clone();
            let node = self.compiler.compile(&expr)?;
            return Ok(Typed { expr, node });
        }
        if let Some(number) = literal::signed_number(parsed) {
            return self.literal(Literal::Number(number));
        }
        match parsed {
            Identifier(name) => self.column(std::slice::from_ref(name)),
            CompoundIdentifier(parts) => self.column(parts),
            CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Value(ValueWithSpan {
                value: ast::Value::Placeholder(name),
                ..
            }) if name.starts_with('$') => self.param(&name[1..]),
            Value(value) => self.literal(literal::of_value(&value.value)?),
            TypedString(typed) => self.cast_literal(literal::of_value(&typed.value.value)?, typed.data_type.clone()),
            Interval(interval) => {
                let to = ast::DataType::Interval {
                    fields: None,
                    precision: None,
                };
                self.cast_literal(literal::of_interval(interval)?, to)
            }
            Array(array) => self.apply(Operator::List, &array.elem),
            Nested(inner) => self.expr(inner),
            UnaryOp {
                op: UnaryOperator::Plus,
                expr,
            } => {
                let operand = self.expr(expr)?;
                // PostgreSQL reads what has no type yet as a float here.
                match operand.expr.kind {
                    ExprKind::Literal(Literal::Null | Literal::Text(_)) => {
                        self.call(cast(ast::DataType::DoublePrecision), vec![operand])
                    }
                    _ => Ok(operand),
                }
            }
            UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => self.apply(Operator::Not, [&**expr]),
            UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => self.apply(Operator::Negate, [&**expr]),
            UnaryOp { op, .. } => Err(operators::unsupported(op)),
            BinaryOp { left, op, right } if rows::is_row(left) => {
                self.compare_rows(left, &Operator::Binary(op.clone()), &[&**right])
            }
            BinaryOp { left, op, right } => self.apply(Operator::Binary(op.clone()), [&**left, right]),
            Cast {
                kind,
                expr,
                data_type,
                array: false,
                format: None,
            } => {
                let operand = match literal::signed_number(expr) {
                    // 1e300 has too many digits for a `numeric`, but it can be read as a float.
                    Some(digits) => self
                        .literal(Literal::Number(digits.clone()))
                        .or_else(|_| constant(Literal::Text(digits)))?,
                    None => self.expr(expr)?,
                };
                let is_lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                self.call(
                    Operator::Cast {
                        to: data_type.clone(),
                        is_lenient,
                    },
                    vec![operand],
                )
            }
            Case {
                operand,
                conditions,
                else_result,
                ..
            } => {
                let branches = conditions.iter().flat_map(|branch| [&branch.condition, &branch.result]);
                let operands = operand
                    .as_deref()
                    .into_iter()
                    .chain(branches)
                    .chain(else_result.as_deref());
                self.apply(
                    Operator::Case {
                        has_subject: operand.is_some(),
                    },
                    operands,
                )
            }
            Function(function) => self.function(function),
            _ => self.predicate(parsed),
        }
    }

    /// A parameter is what the same literal would be.
    fn param(&mut self, name: &str) -> Result<Typed> {
        match self.names.params().get(name)?.clone() {
            Param::Number(digits) if literal::node(&Literal::Number(digits.clone())).is_err() => {
                self.cast_literal(Literal::Text(digits), ast::DataType::DoublePrecision)
            }
            Param::Number(digits) => self.literal(Literal::Number(digits)),
            Param::Text(text) => self.literal(Literal::Text(text)),
            Param::Boolean(truth) => self.literal(Literal::Boolean(truth)),
            Param::Null => self.literal(Literal::Null),
        }
    }

    fn or_number(&mut self, given: Option<&ast::Expr>, otherwise: i64) -> Result<Typed> {
        given.map_or_else(
            || constant(Literal::Number(otherwise.to_string())),
            |given| self.expr(given),
        )
    }

    fn column(&mut self, parts: &[Ident]) -> Result<Typed> {
        self.exprs += 1;
        let expr = self.names.column(parts)?;
        Ok(Typed {
            node: self.compiler.column(&expr)?,
            expr,
        })
    }

    /// In `a.tags[1].name` the first dot is part of a column's name, and the last picks a field.
    fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Typed> {
        let (mut container, chain) = match (root, chain) {
            (ast::Expr::Identifier(alias), [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..]) => {
                (self.column(&[alias.clone(), name.clone()])?, rest)
            }
            _ => (self.expr(root)?, chain),
        };
        if chain.len() > limits::NESTING {
            return Err(too_long());
        }
        for access in chain {
            let (operator, mut operands) = match access {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => {
                    (Operator::Subscript, vec![constant(Literal::Text(name.value.clone()))?])
                }
                AccessExpr::Subscript(Subscript::Index { index }) => (Operator::Subscript, vec![self.expr(index)?]),
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }) => {
                    let first = self.or_number(lower_bound.as_ref(), 1)?;
                    (
                        Operator::Slice,
                        vec![first, self.or_number(upper_bound.as_ref(), i64::MAX)?],
                    )
                }
                other => {
                    let shown = quoted(other.to_string());
                    return Err(invalid(format_args!(
                        "{shown} picks no field or item. Write x['field'] or x[1]."
                    )));
                }
            };
            operands.insert(0, container);
            container = self.call(operator, operands)?;
        }
        Ok(container)
    }
}
