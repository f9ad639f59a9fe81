//! Binds comparisons of rows, such as `(a, b) < (c, d)`, as comparisons of their fields.

use sqlparser::ast::{self, BinaryOperator};

use super::{Binder, Typed};
use crate::expression::operators;
use crate::expression::types::invalid;
use crate::model::operator::Operator;
use crate::model::{Error, Result};

pub fn is_row(parsed: &ast::Expr) -> bool {
    matches!(parsed, ast::Expr::Tuple(_))
}

impl Binder<'_> {
    /// Whether `subject` compares so with any of `others`. `operator` is a comparison or `IS DISTINCT FROM`.
    pub(super) fn compare_rows(
        &mut self,
        subject: &ast::Expr,
        operator: &Operator,
        others: &[&ast::Expr],
    ) -> Result<Typed> {
        let subject = self.fields(subject)?;
        let mut tests = Vec::new();
        for other in others {
            let other = self.fields(other)?;
            if other.len() != subject.len() {
                return Err(invalid(
                    "Rows that are compared need as many values each, as in (a, b) = (1, 2).",
                ));
            }
            let pairs = subject.iter().cloned().zip(other).map(|(own, other)| vec![own, other]);
            tests.push(self.compare_fields(operator, pairs.collect())?);
        }
        self.connected(BinaryOperator::Or, tests)
    }

    fn fields(&mut self, parsed: &ast::Expr) -> Result<Vec<Typed>> {
        match parsed {
            ast::Expr::Tuple(fields) => self.all(fields),
            single => self.all([single]),
        }
    }

    fn compare_fields(&mut self, operator: &Operator, pairs: Vec<Vec<Typed>>) -> Result<Typed> {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or, Spaceship};
        let connective = match operator {
            Operator::Binary(Lt | LtEq) => return self.order_fields(Lt, operator, pairs),
            Operator::Binary(Gt | GtEq) => return self.order_fields(Gt, operator, pairs),
            Operator::Binary(Eq | Spaceship) => And,
            Operator::Binary(other) if *other != NotEq => return Err(operators::unsupported(other)),
            _ => Or,
        };
        let tests = pairs.into_iter().map(|pair| self.call(operator.clone(), pair));
        let tests = tests.collect::<Result<_>>()?;
        self.connected(connective, tests)
    }

    /// The first pair that is not equal decides, by `strict`. The last one is compared by `operator` itself.
    fn order_fields(&mut self, strict: BinaryOperator, operator: &Operator, pairs: Vec<Vec<Typed>>) -> Result<Typed> {
        let mut rest = None;
        for pair in pairs.into_iter().rev() {
            rest = Some(match rest {
                None => self.call(operator.clone(), pair)?,
                Some(rest) => {
                    let decides = self.call(Operator::Binary(strict.clone()), pair.clone())?;
                    let is_equal = self.call(Operator::Binary(BinaryOperator::Eq), pair)?;
                    let by_rest = self.connected(BinaryOperator::And, vec![is_equal, rest])?;
                    self.connected(BinaryOperator::Or, vec![decides, by_rest])?
                }
            });
        }
        rest.ok_or_else(no_fields)
    }

    pub(super) fn connected(&mut self, connective: BinaryOperator, tests: Vec<Typed>) -> Result<Typed> {
        let mut tests = tests.into_iter();
        let first = tests.next().ok_or_else(no_fields)?;
        tests.try_fold(first, |so_far, next| {
            self.call(Operator::Binary(connective.clone()), vec![so_far, next])
        })
    }
}

fn no_fields() -> Error {
    invalid("A row needs at least one value.")
}
