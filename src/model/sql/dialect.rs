//! The grammar that statements and expressions share.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{BinaryOperator, DateTimeField, Expr, Interval};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, TokenizerError};

use crate::model::limits;

/// The greatest depth of parentheses, brackets and `CASE`.
pub fn nesting<'a>(tokens: impl Iterator<Item = &'a Token>) -> usize {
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
#[derive(Debug)]
pub struct Postgres {
    /// The parser tries some words in two ways, and nested ones multiply that. This bounds its work.
    attempts_left: Cell<usize>,
}

impl Postgres {
    const ATTEMPTS_PER_TOKEN: usize = 16;

    pub fn new(most_tokens: usize) -> Self {
        Self {
            attempts_left: Cell::new(Self::ATTEMPTS_PER_TOKEN * most_tokens),
        }
    }

    /// Without spaces and comments. A word after a dot is a name, and never a keyword.
    pub fn tokens(&self, sql: &str) -> Result<Vec<TokenWithSpan>, TokenizerError> {
        let mut tokens = Tokenizer::new(self, sql).tokenize_with_location()?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let mut follows_dot = false;
        for next in &mut tokens {
            if follows_dot && let Token::Word(word) = &mut next.token {
                word.keyword = Keyword::NoKeyword;
            }
            follows_dot = next.token == Token::Period;
        }
        Ok(tokens)
    }

    /// What `read` makes of all the tokens.
    pub fn parse<T>(
        &self,
        tokens: Vec<TokenWithSpan>,
        read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<T, ParserError> {
        let mut parser = Parser::new(self)
            .with_recursion_limit(4 * limits::NESTING)
            .with_tokens_with_locations(tokens);
        let parsed = read(&mut parser).and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
        match self.attempts_left.get() {
            0 => Err(ParserError::RecursionLimitExceeded),
            _ => parsed,
        }
    }
}

/// TPC-DS writes `(day + 30 days)`. Without the parenthesis, `days` would name a column of the result.
fn has_days_next(parser: &Parser) -> bool {
    let next = |position: usize| &parser.peek_nth_token_ref(position).token;
    matches!(parser.get_current_token().token, Token::Plus | Token::Minus)
        && matches!(next(0), Token::Number(..))
        && matches!(next(1), Token::Word(word) if word.keyword == Keyword::DAYS)
        && *next(2) == Token::RParen
}

fn parse_days(parser: &mut Parser) -> Result<Expr, ParserError> {
    let count = parser.parse_value()?;
    parser.advance_token();
    Ok(Expr::Interval(Interval {
        value: Box::new(Expr::Value(count)),
        leading_field: Some(DateTimeField::Day),
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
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
        is_reserved_for_identifier(keyword: Keyword),
        allow_extract_custom(),
        allow_extract_single_quotes(),
        supports_array_typedef_with_brackets(),
        supports_bitwise_shift_operators(),
        supports_comma_separated_trim(),
        supports_filter_during_aggregation(),
        supports_group_by_expr(),
        supports_interval_options(),
        supports_nested_comments(),
        supports_notnull_operator(),
        supports_numeric_literal_underscores(),
        supports_string_escape_constant(),
        supports_unicode_string_literal(),
    );

    /// Hive puts names in backticks.
    fn is_delimited_identifier_start(&self, character: char) -> bool {
        matches!(character, '"' | '`')
    }

    /// Hive's `GROUP BY a, b WITH ROLLUP`.
    fn supports_group_by_with_modifier(&self) -> bool {
        true
    }

    /// A sign starts an operand, as in `a>-2`.
    fn is_custom_operator_part(&self, character: char) -> bool {
        !matches!(character, '+' | '-' | '`') && PostgreSqlDialect {}.is_custom_operator_part(character)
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

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.attempts_left.set(self.attempts_left.get().saturating_sub(1));
        if self.attempts_left.get() == 0 {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        if let Some(subquery) = nested_set_operation(parser).transpose() {
            return Some(subquery);
        }
        has_days_next(parser).then(|| parse_days(parser))
    }

    /// The right operand of `IS DISTINCT FROM` ends before `AND` and `OR`. `DIV` is Hive's.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if let Some(quantified) = quantified_set_operation(parser, left).transpose() {
            return Some(quantified);
        }
        let form: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.parse_keyword(Keyword::DIV) {
            |left, right| Expr::BinaryOp {
                left,
                op: BinaryOperator::MyIntegerDivide,
                right,
            }
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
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

/// For `x > ANY ((SELECT …) UNION …)`, where sqlparser takes the second parenthesis for the start of a list's expression.
fn quantified_set_operation(parser: &mut Parser, left: &Expr) -> Result<Option<Expr>, ParserError> {
    let [sign, Token::Word(word), Token::LParen, Token::LParen] = parser.peek_tokens_ref().map(|next| &next.token)
    else {
        return Ok(None);
    };
    let compare_op = match sign {
        Token::Eq => BinaryOperator::Eq,
        Token::Neq => BinaryOperator::NotEq,
        Token::Lt => BinaryOperator::Lt,
        Token::LtEq => BinaryOperator::LtEq,
        Token::Gt => BinaryOperator::Gt,
        Token::GtEq => BinaryOperator::GtEq,
        _ => return Ok(None),
    };
    let quantifier @ (Keyword::ANY | Keyword::SOME | Keyword::ALL) = word.keyword else {
        return Ok(None);
    };
    parser.maybe_parse(|parser| {
        (0..3).for_each(|_| parser.advance_token());
        let right = Box::new(Expr::Subquery(parser.parse_query()?));
        parser.expect_token(&Token::RParen)?;
        let (left, compare_op) = (Box::new(left.clone()), compare_op.clone());
        Ok(match quantifier {
            Keyword::ALL => Expr::AllOp {
                left,
                compare_op,
                right,
            },
            _ => Expr::AnyOp {
                left,
                compare_op,
                right,
                is_some: false,
            },
        })
    })
}

/// For `((SELECT …) UNION …)` as a value, where sqlparser takes the first parenthesis for one around an expression.
fn nested_set_operation(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    let opened = (0..)
        .take_while(|ahead| parser.peek_nth_token_ref(*ahead).token == Token::LParen)
        .count();
    let next = &parser.peek_nth_token_ref(opened).token;
    if opened < 2 || !matches!(next, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH)) {
        return Ok(None);
    }
    parser.maybe_parse(|parser| {
        parser.advance_token();
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen).map(|_| Expr::Subquery(query))
    })
}
