//! Binds the tests to which SQL gives words of their own, such as `IS NULL`, `BETWEEN` and `LIKE`.

use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments, Value, ValueWithSpan};

use super::rows::is_row;
use super::{Binder, Typed};
use crate::expression::functions::pattern;
use crate::expression::types::invalid;
use crate::model::Result;
use crate::model::operator::Operator;

impl Binder<'_> {
    pub(super) fn predicate(&mut self, parsed: &ast::Expr) -> Result<Typed> {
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
                negated,
                any,
                expr,
                pattern,
                escape_char,
            }
            | ILike {
                negated,
                any,
                expr,
                pattern,
                escape_char,
            } => {
                let like = Operator::Like {
                    escape: escape_character(escape_char.as_ref())?,
                    ignores_case: matches!(parsed, ILike { .. }),
                };
                if *any {
                    return self.like_each(&like, *negated, expr, BinaryOperator::Or, pattern);
                }
                if let Some(patterns) = list_after_all(pattern) {
                    return self.like_each(&like, *negated, expr, BinaryOperator::And, patterns);
                }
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
            RLike {
                negated, expr, pattern, ..
            } => return self.rlike(expr, pattern, *negated),
            _ => return self.function_with_keywords(parsed),
        };
        let test = match (&operator, operands.as_slice()) {
            (Operator::In, [subject, items @ ..]) if is_row(subject) => {
                self.compare_rows(subject, &Operator::Binary(BinaryOperator::Eq), items)?
            }
            (Operator::IsDistinct, [subject, other @ ..]) if is_row(subject) => {
                self.compare_rows(subject, &operator, other)?
            }
            _ => self.apply(operator, operands)?,
        };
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

    /// `LIKE ANY` and `LIKE ALL`. `NOT` goes with each pattern.
    fn like_each(
        &mut self,
        like: &Operator,
        is_negated: bool,
        subject: &ast::Expr,
        connective: BinaryOperator,
        mut list: &ast::Expr,
    ) -> Result<Typed> {
        while let ast::Expr::Nested(inner) = list {
            list = inner;
        }
        let patterns = match list {
            ast::Expr::Array(array) if !array.elem.is_empty() => &array.elem,
            _ => {
                return Err(invalid(
                    "LIKE ANY and LIKE ALL take patterns that are written out, as in (ARRAY['a%', 'b%']). For another \
                     list, write EXISTS (SELECT 1 FROM unnest(list) p WHERE x LIKE p).",
                ));
            }
        };
        let subject = self.expr(subject)?;
        let mut tests = Vec::new();
        for pattern in self.all(patterns)? {
            let test = self.call(like.clone(), vec![subject.clone(), pattern])?;
            tests.push(match is_negated {
                true => self.call(Operator::Not, vec![test])?,
                false => test,
            });
        }
        self.connected(connective, tests)
    }
}

/// The parser takes the `ALL (…)` after `LIKE` for a call.
fn list_after_all(pattern: &ast::Expr) -> Option<&ast::Expr> {
    let ast::Expr::Function(call) = pattern else {
        return None;
    };
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(only))] if call.name.to_string().eq_ignore_ascii_case("all") => {
            Some(only)
        }
        _ => None,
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
