//! Turns a parsed expression into a typed one. A form that is not named here is refused.

use std::collections::{BTreeMap, HashMap};

use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, Subscript, TrimWhereField, UnaryOperator, Value, ValueWithSpan,
};

use super::aggregate::{self, AggregateCall, Fold};
use super::cast::unify;
use super::functions::{self, list, pattern, time};
use super::parse::too_long;
use super::tree::{Comparison, Connective, ExpressionNode, Operation};
use super::types::{SqlType, invalid};
use super::{arithmetic, columns, compare, declared, literal, operators, readings};
use crate::model::doubt::Use;
use crate::model::error::quoted;
use crate::model::params::Params;
use crate::model::term::{Reference, Resolve};
use crate::model::{Error, Result, limits};

/// A chain of operators is as deep as it is long.
const MAX_DEPTH: usize = limits::EXPRESSION_TERMS + 4 * limits::NESTING;
/// `BETWEEN`, `IN` and `CASE x` evaluate their subject several times, so nested ones multiply the work.
const MAX_NODES: usize = 100 * limits::EXPRESSION_TERMS;

pub struct BoundExpression {
    pub node: ExpressionNode,
    /// By their positions among the arguments.
    pub folds: BTreeMap<usize, Fold>,
}

/// `resolve` is called once for each reference, in the order of the positions that [`Operation::Column`] holds.
pub fn bind(expr: &Expr, params: &Params, resolve: Resolve) -> Result<BoundExpression> {
    let mut binder = Binder {
        params,
        resolve,
        columns: HashMap::new(),
        folds: BTreeMap::new(),
        is_in_aggregate: false,
        terms: 0,
        depth: 0,
    };
    Ok(BoundExpression {
        node: binder.node(expr)?,
        folds: binder.folds,
    })
}

struct Binder<'a> {
    params: &'a Params,
    resolve: Resolve<'a>,
    /// By name, and by whether that stands in an aggregate.
    columns: HashMap<(Vec<String>, bool), ExpressionNode>,
    folds: BTreeMap<usize, Fold>,
    is_in_aggregate: bool,
    terms: usize,
    depth: usize,
}

fn not_allowed(expr: &Expr) -> Error {
    invalid(format_args!(
        "{} is not allowed: an expression works on one row, with no subquery.",
        quoted(expr.to_string())
    ))
}

impl Binder<'_> {
    #[recursive::recursive]
    fn node(&mut self, expr: &Expr) -> Result<ExpressionNode> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_long());
        }
        let node = self.form(expr)?;
        self.depth -= 1;
        if self.terms > limits::EXPRESSION_TERMS || node.size > MAX_NODES {
            Err(too_long())
        } else {
            Ok(node)
        }
    }

    fn nodes<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<ExpressionNode>> {
        exprs.into_iter().map(|expr| self.node(expr)).collect()
    }

    fn term(&mut self, node: Result<ExpressionNode>) -> Result<ExpressionNode> {
        self.terms += 1;
        node
    }

    fn form(&mut self, expr: &Expr) -> Result<ExpressionNode> {
        if let Some(number) = literal::signed_number(expr) {
            return self.term(literal::number(&number));
        }
        match expr {
            Expr::Identifier(name) => self.column(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(parts) => self.column(parts),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Expr::Value(ValueWithSpan {
                value: Value::Placeholder(name),
                ..
            }) if name.starts_with('$') => self.term(self.params.get(&name[1..]).and_then(literal::param)),
            Expr::Value(value) => self.term(literal::value(&value.value)),
            Expr::TypedString(typed) => self.term(declared::cast(
                literal::value(&typed.value.value)?,
                &typed.data_type,
                false,
            )),
            Expr::Interval(interval) => self.term(literal::interval(interval)),
            Expr::Array(array) => list::of_items(self.nodes(&array.elem)?),
            Expr::Nested(inner) => self.node(inner),
            Expr::UnaryOp { op, expr: operand } => match op {
                UnaryOperator::Not => operators::not(self.node(operand)?),
                UnaryOperator::Minus => arithmetic::negate(self.node(operand)?),
                UnaryOperator::Plus => self.node(operand),
                other => Err(operators::unsupported(other)),
            },
            Expr::BinaryOp { left, op, right } => operators::binary(self.node(left)?, op, self.node(right)?),
            Expr::Cast {
                kind,
                expr: operand,
                data_type,
                array: false,
                format: None,
            } => {
                let operand = match literal::signed_number(operand) {
                    // 1e300 has too many digits for a `numeric`, but it can be read as a float.
                    Some(number) => self.term(literal::number(&number).or_else(|_| Ok(literal::text(&number))))?,
                    None => self.node(operand)?,
                };
                declared::cast(
                    operand,
                    data_type,
                    matches!(kind, CastKind::TryCast | CastKind::SafeCast),
                )
            }
            Expr::Case {
                operand,
                conditions,
                else_result,
                ..
            } => self.case(operand.as_deref(), conditions, else_result.as_deref()),
            Expr::Function(function) => self.function(function),
            Expr::AtTimeZone { .. } => Err(invalid("AT TIME ZONE is not supported. Add or subtract an interval.")),
            _ => self.predicate(expr),
        }
    }

    fn predicate(&mut self, expr: &Expr) -> Result<ExpressionNode> {
        let (test, is_negated) = match expr {
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => (
                operators::is_null(self.node(operand)?)?,
                matches!(expr, Expr::IsNotNull(_)),
            ),
            Expr::IsUnknown(operand) | Expr::IsNotUnknown(operand) => (
                operators::is_null(self.node(operand)?.condition()?)?,
                matches!(expr, Expr::IsNotUnknown(_)),
            ),
            Expr::IsTrue(operand) | Expr::IsNotTrue(operand) => (
                operators::is(self.node(operand)?, true)?,
                matches!(expr, Expr::IsNotTrue(_)),
            ),
            Expr::IsFalse(operand) | Expr::IsNotFalse(operand) => (
                operators::is(self.node(operand)?, false)?,
                matches!(expr, Expr::IsNotFalse(_)),
            ),
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => (
                compare::is_distinct(self.node(left)?, self.node(right)?)?,
                matches!(expr, Expr::IsNotDistinctFrom(..)),
            ),
            Expr::Between {
                expr: subject,
                negated,
                low,
                high,
            } => (
                operators::between(self.node(subject)?, self.node(low)?, self.node(high)?)?,
                *negated,
            ),
            Expr::InList {
                expr: subject,
                list,
                negated,
            } => (operators::is_in(self.node(subject)?, self.nodes(list)?)?, *negated),
            Expr::Like {
                negated,
                any: false,
                expr: subject,
                pattern,
                escape_char,
            }
            | Expr::ILike {
                negated,
                any: false,
                expr: subject,
                pattern,
                escape_char,
            } => {
                let ignores_case = matches!(expr, Expr::ILike { .. });
                let escape = escape_character(escape_char.as_ref())?;
                (
                    pattern::like(self.node(subject)?, self.node(pattern)?, escape, ignores_case)?,
                    *negated,
                )
            }
            Expr::AnyOp {
                left,
                compare_op,
                right,
                ..
            } => (self.quantified(left, compare_op, Connective::Or, right)?, false),
            Expr::AllOp {
                left,
                compare_op,
                right,
            } => (self.quantified(left, compare_op, Connective::And, right)?, false),
            _ => return self.function_with_keywords(expr),
        };
        if is_negated { operators::not(test) } else { Ok(test) }
    }

    /// The functions to which SQL gives a syntax of their own.
    fn function_with_keywords(&mut self, expr: &Expr) -> Result<ExpressionNode> {
        let (name, arguments) = match expr {
            Expr::Extract {
                field, expr: moment, ..
            } => {
                return time::extract(
                    field.to_string().trim_matches('\''),
                    self.node(moment)?.valued(Use::Cast)?,
                );
            }
            Expr::Ceil {
                expr: number,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => ("ceil", vec![self.node(number)?]),
            Expr::Floor {
                expr: number,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => ("floor", vec![self.node(number)?]),
            Expr::Position { expr: part, r#in: text } => ("strpos", vec![self.node(text)?, self.node(part)?]),
            Expr::Substring {
                expr: text,
                substring_from,
                substring_for,
                shorthand,
                ..
            } => {
                let mut arguments = vec![self.node(text)?];
                arguments.push(
                    substring_from
                        .as_ref()
                        .map_or_else(|| literal::number("1"), |from| self.node(from))?,
                );
                arguments.extend(self.nodes(substring_for.as_deref())?);
                if !shorthand && matches!(arguments[1].ty, SqlType::Literal | SqlType::Text) {
                    return Err(invalid(
                        "substring takes a position. For a pattern, write regexp_match(x, '(…)')[1].",
                    ));
                }
                ("substr", arguments)
            }
            Expr::Trim {
                expr: text,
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
                (name, self.nodes(std::iter::once(&**text).chain(characters))?)
            }
            _ => return Err(not_allowed(expr)),
        };
        functions::find(name)?.call(arguments)
    }

    fn column(&mut self, parts: &[Ident]) -> Result<ExpressionNode> {
        self.terms += 1;
        let name: Vec<_> = parts.iter().map(|part| part.value.clone()).collect();
        let key = (name, self.is_in_aggregate);
        if let Some(known) = self.columns.get(&key) {
            return Ok(known.clone());
        }
        let ty = (self.resolve)(match &key {
            (name, true) => Reference::AggregatedColumn(name),
            (name, false) => Reference::Column(name),
        })?;
        ty.admit(Use::Mention)?;
        let node = columns::node(self.next_position(), &ty).with_cells(&ty);
        self.columns.insert(key, node.clone());
        Ok(node)
    }

    fn next_position(&self) -> usize {
        self.columns.len() + self.folds.len()
    }

    fn aggregate(&mut self, name: &str, call: &Function) -> Result<ExpressionNode> {
        if std::mem::replace(&mut self.is_in_aggregate, true) {
            return Err(invalid(format_args!(
                "{name} stands inside another aggregate. Compute the inner one in a query."
            )));
        }
        let (arguments, is_distinct) = aggregate::arguments(name, call)?;
        let call = AggregateCall {
            name,
            arguments: self.nodes(arguments)?,
            is_distinct,
            filter: call
                .filter
                .as_ref()
                .map(|filter| self.node(filter)?.condition())
                .transpose()?,
        };
        self.is_in_aggregate = false;
        self.terms += 1;
        call.bind(&mut |fold| {
            (self.resolve)(Reference::Aggregate(name))?;
            let position = self.next_position();
            self.folds.insert(position, fold);
            Ok(position)
        })
    }

    /// In `a.tags[1].name` the first dot is part of a column's name, and the last picks a field.
    fn access(&mut self, root: &Expr, chain: &[AccessExpr]) -> Result<ExpressionNode> {
        let (mut node, chain) = match (root, chain) {
            (Expr::Identifier(alias), [AccessExpr::Dot(Expr::Identifier(name)), rest @ ..]) => {
                (self.column(&[alias.clone(), name.clone()])?, rest)
            }
            _ => (self.node(root)?, chain),
        };
        if chain.len() > limits::NESTING {
            return Err(too_long());
        }
        for access in chain {
            node = match access {
                AccessExpr::Dot(Expr::Identifier(name)) => list::subscript(node, literal::text(&name.value))?,
                AccessExpr::Subscript(Subscript::Index { index }) => list::subscript(node, self.node(index)?)?,
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }) => {
                    let mut bound = |given: &Option<Expr>, otherwise: i64| match given {
                        Some(position) => self.node(position),
                        None => Ok(ExpressionNode::constant(otherwise, SqlType::BIGINT)),
                    };
                    list::slice(node, bound(lower_bound, 1)?, bound(upper_bound, i64::MAX)?)?
                }
                other => {
                    let shown = quoted(other.to_string());
                    return Err(invalid(format_args!(
                        "{shown} picks no field or item. Write x['field'] or x[1]."
                    )));
                }
            };
        }
        Ok(node)
    }

    fn quantified(
        &mut self,
        subject: &Expr,
        op: &BinaryOperator,
        connective: Connective,
        list: &Expr,
    ) -> Result<ExpressionNode> {
        let comparison = operators::comparison(op).ok_or_else(|| operators::unsupported(op))?;
        compare::quantified(self.node(subject)?, comparison, connective, self.node(list)?)
    }

    fn case(
        &mut self,
        subject: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Result<ExpressionNode> {
        let subject = subject.map(|subject| self.node(subject)).transpose()?;
        let mut conditions = Vec::new();
        let mut results = Vec::new();
        for CaseWhen { condition, result } in branches {
            let condition = self.node(condition)?;
            conditions.push(match &subject {
                Some(subject) => compare::compare(subject.clone(), Comparison::Equal, condition)?,
                None => condition.condition()?,
            });
            results.push(self.node(result)?);
        }
        results.extend(self.nodes(otherwise)?);
        let (results, ty) = unify(results, "CASE", SqlType::either)?;
        let cells = readings::chosen_cells(&results);
        let mut conditions = conditions.into_iter();
        let operands = results
            .into_iter()
            .flat_map(|result| conditions.next().into_iter().chain([result]))
            .collect();
        Ok(ExpressionNode::new(Operation::Case, operands, ty).with_cells(&cells))
    }

    fn function(&mut self, call: &Function) -> Result<ExpressionNode> {
        let name = call.name.to_string().to_lowercase();
        let list = match &call.args {
            FunctionArguments::List(list) => list,
            FunctionArguments::Subquery(_) => return Err(not_allowed(&Expr::Function(call.clone()))),
            FunctionArguments::None => {
                return Err(invalid(format_args!(
                    "{name} is a word of SQL. If it is a column, put it in double quotes."
                )));
            }
        };
        if aggregate::NAMES.contains(&name.as_str()) {
            return self.aggregate(&name, call);
        }
        let function = functions::find(&name)?;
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
            Some(arguments) if !has_clause => function.call(self.nodes(arguments)?),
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
