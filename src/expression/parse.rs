//! Parses an expression with PostgreSQL's precedence, within limits on its size.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

use super::types::invalid;
use crate::model::error::quoted;
use crate::model::{Error, Result, limits};

const MAX_TOKENS: usize = 8 * limits::EXPRESSION_TERMS;
/// The parser tries some words in two ways, and nested ones multiply that. This bounds its work.
const MAX_OPERAND_ATTEMPTS: usize = 16 * MAX_TOKENS;

pub fn too_long() -> Error {
    invalid(
        "The expression has more than 1,000 terms or 64 levels of nesting. Shorten it, or join a table of the values.",
    )
}

/// The conditions that `AND` joins in it.
pub fn conjuncts(parsed: &Expr) -> Vec<&Expr> {
    let mut found = Vec::new();
    let mut pending = vec![parsed];
    while let Some(parsed) = pending.pop() {
        match parsed {
            Expr::BinaryOp {
                left,
                op: BinaryOperator::And,
                right,
            } => pending.extend([&**left, right]),
            Expr::Nested(inner) => pending.push(inner),
            other => found.push(other),
        }
    }
    found
}

pub fn parse(sql: &str) -> Result<Expr> {
    let unreadable =
        |cause: &dyn std::fmt::Display| invalid(format_args!("{} is not one SQL expression: {cause}.", quoted(sql)));
    let dialect = Postgres::default();
    let mut tokens = Tokenizer::new(&dialect, sql)
        .tokenize_with_location()
        .map_err(|error| unreadable(&error))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS || nesting(tokens.iter().map(|token| &token.token)) > limits::NESTING {
        return Err(too_long());
    }
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(4 * limits::NESTING)
        .with_tokens_with_locations(tokens);
    let parsed = parser
        .parse_expr()
        .and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr));
    match parsed {
        _ if dialect.operand_attempts.get() > MAX_OPERAND_ATTEMPTS => Err(too_long()),
        Err(ParserError::RecursionLimitExceeded) => Err(too_long()),
        parsed => parsed.map_err(|error| unreadable(&error)),
    }
}

/// The greatest depth of parentheses, brackets and `CASE`.
fn nesting<'a>(tokens: impl Iterator<Item = &'a Token>) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    for token in tokens {
        match token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::Word(word) if word.keyword == Keyword::CASE => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            Token::Word(word) if word.keyword == Keyword::END => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// sqlparser's dialect of PostgreSQL, corrected where it groups operands otherwise than PostgreSQL does.
#[derive(Debug, Default)]
struct Postgres {
    operand_attempts: Cell<usize>,
}

macro_rules! as_in_sqlparser {
    ($($method:ident($($argument:ident: $ty:ty)?)),* $(,)?) => {
        $(fn $method(&self $(, $argument: $ty)?) -> bool {
            PostgreSqlDialect {}.$method($($argument)?)
        })*
    };
}

impl Dialect for Postgres {
    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    as_in_sqlparser!(
        is_identifier_start(character: char),
        is_identifier_part(character: char),
        is_delimited_identifier_start(character: char),
        is_reserved_for_identifier(keyword: Keyword),
        allow_extract_custom(),
        allow_extract_single_quotes(),
        supports_array_typedef_with_brackets(),
        supports_bitwise_shift_operators(),
        supports_comma_separated_trim(),
        supports_filter_during_aggregation(),
        supports_interval_options(),
        supports_nested_comments(),
        supports_notnull_operator(),
        supports_numeric_literal_underscores(),
        supports_string_escape_constant(),
        supports_unicode_string_literal(),
    );

    /// A sign starts an operand, as in `a>-2`.
    fn is_custom_operator_part(&self, character: char) -> bool {
        !matches!(character, '+' | '-') && PostgreSqlDialect {}.is_custom_operator_part(character)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }

    /// Operators that match patterns bind as `||` does, and not as `=` does.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk
            | Token::CaretAt
            | Token::Overlap => Some(Ok(self.prec_value(Precedence::PgOther))),
            _ => PostgreSqlDialect {}.get_next_precedence(parser),
        }
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.operand_attempts.set(self.operand_attempts.get() + 1);
        (self.operand_attempts.get() > MAX_OPERAND_ATTEMPTS).then_some(Err(ParserError::RecursionLimitExceeded))
    }

    /// The right operand of `IS DISTINCT FROM` ends before `AND` and `OR`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let form = if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        Some(
            parser
                .parse_subexpr(precedence)
                .map(|right| form(Box::new(left.clone()), Box::new(right))),
        )
    }
}
