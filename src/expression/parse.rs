//! Parses an expression with PostgreSQL's precedence, within limits on its size.

use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::parser::ParserError;

use super::types::invalid;
use crate::model::error::quoted;
use crate::model::sql::dialect::{Postgres, nesting};
use crate::model::{Error, Result, limits};

const MAX_TOKENS: usize = 8 * limits::EXPRESSION_TERMS;

pub fn too_long() -> Error {
    invalid(
        "The expression has more than 1,000 terms or 64 levels of nesting. Shorten it, or join a table of the values.",
    )
}

/// The conditions that `AND` joins in it, in order.
pub fn conjuncts(parsed: &Expr) -> Vec<&Expr> {
    let mut found = Vec::new();
    let mut pending = vec![parsed];
    while let Some(parsed) = pending.pop() {
        match parsed {
            Expr::BinaryOp {
                left,
                op: BinaryOperator::And,
                right,
            } => pending.extend([&**right, left]),
            Expr::Nested(inner) => pending.push(inner),
            other => found.push(other),
        }
    }
    found
}

pub fn parse(sql: &str) -> Result<Expr> {
    let unreadable =
        |cause: &dyn std::fmt::Display| invalid(format_args!("{} is not one SQL expression: {cause}.", quoted(sql)));
    let dialect = Postgres::new(MAX_TOKENS);
    let tokens = dialect.tokens(sql).map_err(|error| unreadable(&error))?;
    if tokens.len() > MAX_TOKENS || nesting(tokens.iter().map(|token| &token.token)) > limits::NESTING {
        return Err(too_long());
    }
    dialect
        .parse(tokens, |parser| parser.parse_expr())
        .map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_long(),
            error => unreadable(&error),
        })
}
