//! What each operator stands for, and the operators of logic.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::AsArray;
use sqlparser::ast::BinaryOperator;

use super::arithmetic::{self, Arithmetic, on_bits};
use super::cast::unify;
use super::compare::{compare, is_distinct, quantified};
use super::functions::{self, json, list, pattern, text};
use super::parse::too_long;
use super::tree::{Comparison, Connective, Difference, ExpressionNode, Operation};
use super::types::{SqlType, invalid};
use super::values::failure;
use super::{literal, readings};
use crate::model::doubt::Use;
use crate::model::{Error, Result, limits};

pub fn unsupported(operator: impl Display) -> Error {
    invalid(format_args!(
        "The operator {operator} is not supported. docs/expressions.md lists those that are."
    ))
}

pub fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

pub fn binary(left: ExpressionNode, operator: &BinaryOperator, right: ExpressionNode) -> Result<ExpressionNode> {
    use BinaryOperator as Op;
    if let Some(comparison) = comparison(operator) {
        return compare(left, comparison, right);
    }
    let is_list = |node: &ExpressionNode| matches!(node.ty, SqlType::List(_));
    match operator {
        Op::And => connect(Connective::And, vec![left, right]),
        Op::Or => connect(Connective::Or, vec![left, right]),
        Op::Spaceship => not(is_distinct(left, right)?),
        Op::Plus => arithmetic::apply(left, Arithmetic::Add, right),
        Op::Minus => subtract(left, right),
        Op::Multiply => arithmetic::apply(left, Arithmetic::Multiply, right),
        Op::Divide => arithmetic::apply(left, Arithmetic::Divide, right),
        Op::MyIntegerDivide => integer_quotient(left, right),
        Op::Modulo => arithmetic::apply(left, Arithmetic::Remainder, right),
        Op::BitwiseAnd => on_bits(left, right, |a, b| a & b),
        Op::BitwiseOr => on_bits(left, right, |a, b| a | b),
        Op::PGBitwiseXor => on_bits(left, right, |a, b| a ^ b),
        Op::PGBitwiseShiftLeft => on_bits(left, right, |bits, count| bits.wrapping_shl(count as u32)),
        Op::PGBitwiseShiftRight => on_bits(left, right, |bits, count| bits.wrapping_shr(count as u32)),
        Op::PGExp => Err(invalid("^ is not supported. Use power(a, b).")),
        Op::Arrow => json::part(left, right),
        Op::LongArrow => json::part_as_text(left, right),
        Op::StringConcat if left.ty.is_json() || right.ty.is_json() => Err(invalid(
            "|| does not merge JSON. To join texts, use ->>, or cast to text.",
        )),
        Op::StringConcat if is_list(&left) || is_list(&right) => list::concatenate(left, right),
        Op::StringConcat => text::concatenate(left, right),
        Op::PGStartsWith => functions::find("starts_with")?.call(vec![left, right]),
        Op::PGRegexMatch => pattern::matches(left, right, false),
        Op::PGRegexIMatch => pattern::matches(left, right, true),
        Op::PGRegexNotMatch => not(pattern::matches(left, right, false)?),
        Op::PGRegexNotIMatch => not(pattern::matches(left, right, true)?),
        Op::PGLikeMatch => pattern::like(left, right, Some(pattern::LIKE_ESCAPE), false),
        Op::PGILikeMatch => pattern::like(left, right, Some(pattern::LIKE_ESCAPE), true),
        Op::PGNotLikeMatch => not(binary(left, &Op::PGLikeMatch, right)?),
        Op::PGNotILikeMatch => not(binary(left, &Op::PGILikeMatch, right)?),
        Op::AtArrow => list::holds(left, Connective::And, right),
        Op::ArrowAt => list::holds(right, Connective::And, left),
        Op::PGOverlap => list::holds(left, Connective::Or, right),
        other => Err(unsupported(other)),
    }
}

/// Hive's `DIV`.
fn integer_quotient(dividend: ExpressionNode, divisor: ExpressionNode) -> Result<ExpressionNode> {
    let quotient = arithmetic::apply(dividend, Arithmetic::Divide, divisor)?;
    match quotient.ty {
        SqlType::Integer { .. } | SqlType::Null => Ok(quotient),
        _ => Err(invalid("DIV takes integers. Write trunc(a / b).")),
    }
}

pub fn at_most_one(count: ExpressionNode) -> ExpressionNode {
    ExpressionNode::call(vec![count], SqlType::Boolean, |call| {
        call.map(|count: i64| match count {
            ..=1 => Ok(true),
            _ => Err(failure(format!(
                "a subquery that stands for one value gave {count} rows. Add LIMIT 1, or an aggregate."
            ))),
        })
    })
}

fn subtract(minuend: ExpressionNode, subtrahend: ExpressionNode) -> Result<ExpressionNode> {
    let (minuend, subtrahend) = readings::addends(minuend, subtrahend, false)?;
    let node = arithmetic::apply(minuend.clone(), Arithmetic::Subtract, subtrahend.clone())?;
    let are_numbers = minuend.ty.is_number() && subtrahend.ty.is_number();
    let are_moments = minuend.ty.clock().is_some() && subtrahend.ty.clock().is_some() && node.ty.clock().is_none();
    let difference = (are_numbers || are_moments).then(|| {
        Arc::new(Difference {
            minuend,
            subtrahend,
            is_absolute: false,
        })
    });
    Ok(ExpressionNode { difference, ..node })
}

/// A chain such as `a AND b AND c` becomes one node.
pub fn connect(connective: Connective, conditions: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let mut operands = Vec::new();
    for condition in conditions {
        match condition.operation {
            Operation::Connect(own) if own == connective && condition.ty == SqlType::Boolean => {
                operands.extend(condition.operands.iter().cloned());
            }
            _ => operands.push(condition.condition()?),
        }
    }
    Ok(ExpressionNode::new(
        Operation::Connect(connective),
        operands,
        SqlType::Boolean,
    ))
}

pub fn not(condition: ExpressionNode) -> Result<ExpressionNode> {
    let operands = vec![condition.condition()?];
    Ok(ExpressionNode::call(operands, SqlType::Boolean, |call| {
        Ok(Arc::new(arrow::compute::not(call.arguments[0].as_boolean())?))
    })
    .cheap())
}

pub fn is_null(operand: ExpressionNode) -> Result<ExpressionNode> {
    operand.admit(Use::NullTest)?;
    Ok(ExpressionNode::call(vec![operand], SqlType::Boolean, |call| {
        Ok(Arc::new(arrow::compute::is_null(&call.arguments[0])?))
    })
    .cheap())
}

/// `IS TRUE` and `IS FALSE`.
pub fn is(condition: ExpressionNode, truth: bool) -> Result<ExpressionNode> {
    not(is_distinct(
        condition.condition()?,
        ExpressionNode::constant(truth, SqlType::Boolean),
    )?)
}

pub fn between(subject: ExpressionNode, low: ExpressionNode, high: ExpressionNode) -> Result<ExpressionNode> {
    let from_low = compare(subject.clone(), Comparison::GreaterOrEqual, low)?;
    connect(
        Connective::And,
        vec![from_low, compare(subject, Comparison::LessOrEqual, high)?],
    )
}

/// As in PostgreSQL, the items that read no column are brought to one type with the subject and searched as a
/// list. The subject is compared with each of the others.
pub fn is_in(subject: ExpressionNode, items: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let (constants, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.columns().is_empty());
    let equals = |item| compare(subject.clone(), Comparison::Equal, item);
    let mut tests = Vec::new();
    let mut lists: Vec<(ExpressionNode, Vec<ExpressionNode>)> = Vec::new();
    // A subject that has a reading may be taken as its text for one item, and by its value for another.
    for constant in constants {
        let (subject, constant) = readings::meet(subject.clone(), constant, false)?;
        match lists
            .iter_mut()
            .find(|(known, _)| (&known.ty, known.size) == (&subject.ty, subject.size))
        {
            Some((_, list)) => list.push(constant),
            None => lists.push((subject, vec![constant])),
        }
    }
    for (subject, constants) in lists {
        tests.push(is_among(ExpressionNode { cells: None, ..subject }, constants)?);
    }
    tests.extend(others.into_iter().map(equals).collect::<Result<Vec<_>>>()?);
    connect(Connective::Or, tests)
}

/// `ANY` and `ALL` of a list. The items of a constant one are read as text in quotes is.
pub fn compare_with_items(
    subject: ExpressionNode,
    comparison: Comparison,
    connective: Connective,
    list: ExpressionNode,
) -> Result<ExpressionNode> {
    let is_order = comparison.is_order();
    let texts = subject.reads_literals(is_order).then(|| list.constant_texts());
    let Some(texts) = texts.flatten().filter(|texts| !texts.is_empty()) else {
        let (subject, list) = readings::meet_items(subject, list, is_order)?;
        return quantified(subject, comparison, connective, list);
    };
    if texts.len() > limits::EXPRESSION_TERMS {
        return Err(too_long());
    }
    let items = texts.into_iter().map(|text| match text {
        Some(text) => literal::text(&text),
        None => ExpressionNode::null(SqlType::Null),
    });
    match (comparison, connective) {
        (Comparison::Equal, Connective::Or) => is_in(subject, items.collect()),
        (Comparison::NotEqual, Connective::And) => not(is_in(subject, items.collect())?),
        _ => {
            let tests = items.map(|item| compare(subject.clone(), comparison, item));
            connect(connective, tests.collect::<Result<_>>()?)
        }
    }
}

/// `array_has` as `= ANY`, which goes by readings. A null among the items does not make it null.
pub fn has_item(list: ExpressionNode, sought: ExpressionNode) -> Result<ExpressionNode> {
    let is_any = compare_with_items(sought.clone(), Comparison::Equal, Connective::Or, list.clone())?;
    let operands = vec![is(is_any, true)?, list, sought];
    Ok(ExpressionNode::call(operands, SqlType::Boolean, |call| {
        call.map(|is_found: bool| Ok(is_found))
    }))
}

fn is_among(subject: ExpressionNode, constants: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let with_subject = std::iter::once(&subject).chain(&constants).cloned().collect();
    // Where text meets numbers it is read as a number, which only a comparison does.
    let turns_into_text =
        |ty: &SqlType| *ty == SqlType::Text && constants.iter().chain([&subject]).any(|n| n.ty.is_number());
    match unify(with_subject, "IN", SqlType::either) {
        Ok((mut unified, ty)) if constants.len() > 1 && !turns_into_text(&ty) && !subject.is_shifted_date() => {
            let list = list::of_items(unified.split_off(1))?.cheap();
            quantified(subject, Comparison::Equal, Connective::Or, list).map(ExpressionNode::cheap)
        }
        _ => {
            let equals = |item| compare(subject.clone(), Comparison::Equal, item);
            connect(
                Connective::Or,
                constants.into_iter().map(equals).collect::<Result<_>>()?,
            )
        }
    }
}
