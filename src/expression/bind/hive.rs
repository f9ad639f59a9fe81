//! Hive's spellings that have one meaning. For the others, `functions::find` says what to write.

use sqlparser::ast::{self, BinaryOperator};

use super::{Binder, Typed};
use crate::expression::types::invalid;
use crate::model::Result;
use crate::model::expr::ExprKind;
use crate::model::operator::{Literal, Operator};

/// What a call with this count of arguments stands for.
pub fn alias(name: &str, arguments: usize) -> Option<Operator> {
    let function = |name: &str| Operator::Function(name.into());
    Some(match (name, arguments) {
        ("nvl" | "ifnull", 2) => function("coalesce"),
        ("if", 3) => Operator::Case { has_subject: false },
        ("year" | "month" | "day" | "hour" | "minute", 1) => Operator::Extract(name.into()),
        ("lcase", 1) => function("lower"),
        ("ucase", 1) => function("upper"),
        ("instr", 2) => function("strpos"),
        _ => return None,
    })
}

impl Binder<'_> {
    /// `RLIKE` and `REGEXP` are `~`, but Hive's quotes take a backslash for an escape.
    pub(super) fn rlike(&mut self, subject: &ast::Expr, pattern: &ast::Expr, is_negated: bool) -> Result<Typed> {
        let operands = self.all([subject, pattern])?;
        if matches!(&operands[1].expr.kind, ExprKind::Literal(Literal::Text(text)) if text.contains(r"\\")) {
            return Err(invalid(
                r"Two backslashes are one in Hive, and two here. Write x ~ '\d', with single ones.",
            ));
        }
        let operator = match is_negated {
            true => BinaryOperator::PGRegexNotMatch,
            false => BinaryOperator::PGRegexMatch,
        };
        self.call(Operator::Binary(operator), operands)
    }
}
