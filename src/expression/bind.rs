//! Turns a parsed expression into a typed tree, whose names are resolved. A form that is not named here is refused.

use std::sync::Arc;

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Subscript, TrimWhereField, UnaryOperator, Value, ValueWithSpan,
};

use super::compiler::Compiler;
use super::functions::{self, pattern};
use super::parse::too_long;
use super::tree::ExpressionNode;
use super::types::invalid;
use super::{aggregate, columns, literal, operators};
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
    fn column(&self, parts: &[String]) -> Result<Expr>;

    /// What names mean in the arguments of an aggregate. Nothing where there may be none.
    fn in_aggregate(&self) -> Option<&dyn Resolver>;
}

/// An expression, and the compiled form from which its type is known.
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

fn not_allowed(parsed: &ast::Expr) -> Error {
    invalid(format_args!(
        "{} is not allowed: an expression works on one row, with no subquery.",
        quoted(parsed.to_string())
    ))
}

fn typed(kind: ExprKind, node: ExpressionNode) -> Typed {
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
        let bound = self.form(parsed)?;
        self.depth -= 1;
        if self.exprs > limits::EXPRESSION_TERMS || bound.node.size > MAX_NODES {
            Err(too_long())
        } else {
            Ok(bound)
        }
    }

    fn all<'e>(&mut self, parsed: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Typed>> {
        parsed.into_iter().map(|parsed| self.expr(parsed)).collect()
    }

    fn call(&mut self, operator: Operator, operands: Vec<Typed>) -> Result<Typed> {
        let (operands, nodes) = operands.into_iter().map(|operand| (operand.expr, operand.node)).unzip();
        let node = self.compiler.call(&operator, nodes)?;
        Ok(typed(ExprKind::Call(Arc::new(Call { operator, operands })), node))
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
            Nested(inner)
            | UnaryOp {
                op: UnaryOperator::Plus,
                expr: inner,
            } => self.expr(inner),
            UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => self.apply(Operator::Not, [&**expr]),
            UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => self.apply(Operator::Negate, [&**expr]),
            UnaryOp { op, .. } => Err(operators::unsupported(op)),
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
            AtTimeZone { .. } => Err(invalid("AT TIME ZONE is not supported. Add or subtract an interval.")),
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
        }
    }

    fn predicate(&mut self, parsed: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        let quantified = |comparison: &BinaryOperator, is_any| Operator::Quantified {
            comparison: comparison.clone(),
            is_any,
        };
        let (operator, operands): (_, Vec<&ast::Expr>) = match parsed {
            IsNull(operand) | IsNotNull(operand) => (Operator::IsNull, vec![operand]),
            IsUnknown(operand) | IsNotUnknown(operand) => (Operator::IsUnknown, vec![operand]),
            IsTrue(operand) | IsNotTrue(operand) => (Operator::Is(true), vec![operand]),
            IsFalse(operand) | IsNotFalse(operand) => (Operator::Is(false), vec![operand]),
            IsDistinctFrom(left, right) | IsNotDistinctFrom(left, right) => (Operator::IsDistinct, vec![left, right]),
            Between { expr, low, high, .. } => (Operator::Between, vec![expr, low, high]),
            InList { expr, list, .. } => (Operator::In, std::iter::once(&**expr).chain(list).collect()),
            Like {
                any: false,
                expr,
                pattern,
                escape_char,
                ..
            }
            | ILike {
                any: false,
                expr,
                pattern,
                escape_char,
                ..
            } => {
                let like = Operator::Like {
                    escape: escape_character(escape_char.as_ref())?,
                    ignores_case: matches!(parsed, ILike { .. }),
                };
                (like, vec![expr, pattern])
            }
            AnyOp {
                left,
                compare_op,
                right,
                ..
            } => (quantified(compare_op, true), vec![left, right]),
            AllOp {
                left,
                compare_op,
                right,
            } => (quantified(compare_op, false), vec![left, right]),
            _ => return self.function_with_keywords(parsed),
        };
        let test = self.apply(operator, operands)?;
        match parsed {
            IsNotNull(_)
            | IsNotUnknown(_)
            | IsNotTrue(_)
            | IsNotFalse(_)
            | IsNotDistinctFrom(..)
            | Between { negated: true, .. }
            | InList { negated: true, .. }
            | Like { negated: true, .. }
            | ILike { negated: true, .. } => self.call(Operator::Not, vec![test]),
            _ => Ok(test),
        }
    }

    /// The functions to which SQL gives a syntax of their own.
    fn function_with_keywords(&mut self, parsed: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        const NO_UNIT: &CeilFloorKind = &CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let function = |name: &str| Operator::Function(name.into());
        match parsed {
            Extract { field, expr, .. } => self.apply(
                Operator::Extract(field.to_string().trim_matches('\'').into()),
                [&**expr],
            ),
            Ceil { expr, field } if field == NO_UNIT => self.apply(function("ceil"), [&**expr]),
            Floor { expr, field } if field == NO_UNIT => self.apply(function("floor"), [&**expr]),
            Position { expr, r#in: text } => self.apply(function("strpos"), [&**text, expr]),
            Substring {
                expr,
                substring_from,
                substring_for,
                shorthand,
                ..
            } => {
                let mut operands = vec![self.expr(expr)?, self.or_number(substring_from.as_deref(), 1)?];
                operands.extend(self.all(substring_for.as_deref())?);
                self.call(
                    if *shorthand {
                        function("substr")
                    } else {
                        Operator::Substring
                    },
                    operands,
                )
            }
            Trim {
                expr,
                trim_where,
                trim_what,
                trim_characters,
            } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.apply(function(name), std::iter::once(&**expr).chain(characters))
            }
            _ => Err(not_allowed(parsed)),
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
        let expr = self
            .names
            .column(&Vec::from_iter(parts.iter().map(|part| part.value.clone())))?;
        Ok(Typed {
            node: self.compiler.column(&expr)?,
            expr,
        })
    }

    fn aggregate(&mut self, name: String, call: &Function) -> Result<Typed> {
        if self.is_in_aggregate {
            return Err(invalid(format_args!(
                "{name} stands inside another aggregate. Compute the inner one in a query."
            )));
        }
        let (arguments, is_distinct) = aggregate::arguments(&name, call)?;
        let of_groups = self.names;
        self.names = of_groups.in_aggregate().unwrap_or(of_groups);
        self.is_in_aggregate = true;
        let operands = self.all(arguments.into_iter().chain(call.filter.as_deref()))?;
        (self.names, self.is_in_aggregate) = (of_groups, false);
        if of_groups.in_aggregate().is_none() {
            return Err(invalid(format_args!(
                "{name} is an aggregate, which goes in select or having of a job with group_by. \
                 \"group_by\": [] makes one group of all rows."
            )));
        }
        self.exprs += 1;
        let has_filter = call.filter.is_some();
        self.call(
            Operator::Aggregate {
                name,
                is_distinct,
                has_filter,
            },
            operands,
        )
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

    fn function(&mut self, call: &Function) -> Result<Typed> {
        let name = call.name.to_string().to_lowercase();
        let list = match &call.args {
            FunctionArguments::List(list) => list,
            FunctionArguments::Subquery(_) => return Err(not_allowed(&ast::Expr::Function(call.clone()))),
            FunctionArguments::None => {
                return Err(invalid(format_args!(
                    "{name} is a word of SQL. If it is a column, put it in double quotes."
                )));
            }
        };
        if aggregate::NAMES.contains(&name.as_str()) {
            return self.aggregate(name, call);
        }
        functions::find(&name)?;
        let plain = |argument| match argument {
            &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) => Some(expr),
            _ => None,
        };
        let has_clause = call.over.is_some()
            || call.filter.is_some()
            || call.null_treatment.is_some()
            || call.parameters != FunctionArguments::None
            || !call.within_group.is_empty()
            || !list.clauses.is_empty()
            || list.duplicate_treatment.is_some();
        match list.args.iter().map(plain).collect::<Option<Vec<_>>>() {
            Some(arguments) if !has_clause => self.apply(Operator::Function(name), arguments),
            _ => Err(invalid(format_args!(
                "{name} takes plain arguments, and no OVER, FILTER, DISTINCT or ORDER BY."
            ))),
        }
    }
}

/// The character that `ESCAPE` names. It is the backslash without that clause, and none with `ESCAPE ''`.
fn escape_character(clause: Option<&ValueWithSpan>) -> Result<Option<char>> {
    match clause.map(|clause| &clause.value) {
        None => Ok(Some(pattern::LIKE_ESCAPE)),
        Some(Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text)) if text.chars().count() <= 1 => {
            Ok(text.chars().next())
        }
        Some(_) => Err(invalid("ESCAPE takes one character in single quotes.")),
    }
}
