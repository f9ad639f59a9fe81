//! Refuses a statement that is too long or too deep, by its tokens alone, so that the parser never sees one.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::nesting;
use crate::model::{Code, Error, Result, limits};

/// Between two commas. A chain of operators makes a tree that is as deep as the chain is long.
const CHAINED_TOKENS: usize = 8 * limits::EXPRESSION_TERMS;
/// The parser reads a query once for each parenthesis that stands right before it.
const READINGS: usize = 64;

pub fn too_deep() -> Error {
    Code::TooLarge.because(
        "The SQL is nested too deeply: it may have 64 levels of parentheses, and 16 of queries. Name some in WITH.",
    )
}

pub fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// What stands within one pair of parentheses.
#[derive(Clone, Copy, Default)]
struct Level {
    /// Its own tokens since its last comma, and the longest chain in parentheses among them.
    own_chain: usize,
    inner_chain: usize,
    longest_chain: usize,
    /// Of the queries that it is in.
    queries: usize,
    readings: usize,
}

pub fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let too_large = |detail: &str| Err(Code::TooLarge.because(detail));
    if tokens.len() > limits::SQL_TOKENS {
        return too_large("The SQL has more than 100,000 words, values and signs. Give long lists as inputs.");
    }
    let is_set_operator = |token: &&TokenWithSpan| {
        let word = keyword(&token.token);
        matches!(
            word,
            Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS
        )
    };
    if tokens.iter().filter(is_set_operator).count() > limits::SET_OPERATIONS {
        return too_large(
            "The SQL has more than 64 of UNION, INTERSECT and EXCEPT. Write VALUES for rows, or stack datasets with \
             a union in inputs.",
        );
    }
    if tokens
        .iter()
        .filter(|token| matches!(keyword(&token.token), Keyword::SELECT | Keyword::VALUES))
        .count()
        > limits::SELECTS
    {
        return too_large("The SQL has more than 1,000 queries. Store a part of it first, with save_as.");
    }
    if nesting(tokens.iter().map(|token| &token.token)) > limits::NESTING {
        return Err(too_deep());
    }
    let mut outer = Vec::new();
    let mut level = Level {
        readings: 1,
        ..Level::default()
    };
    let mut just_opened = 0;
    for TokenWithSpan { token, span } in tokens {
        if just_opened > 0 && matches!(keyword(token), Keyword::SELECT | Keyword::WITH) {
            level.queries += 1;
            level.readings *= just_opened;
        }
        just_opened = if *token == Token::LParen { just_opened + 1 } else { 0 };
        match token {
            Token::LParen | Token::LBracket => {
                outer.push(level);
                (level.own_chain, level.inner_chain, level.longest_chain) = (0, 0, 0);
            }
            Token::RParen | Token::RBracket => {
                let inner_chain = level.longest_chain;
                level = outer.pop().unwrap_or(level);
                level.inner_chain = level.inner_chain.max(inner_chain);
            }
            Token::Comma => (level.own_chain, level.inner_chain) = (0, 0),
            _ => level.own_chain += 1,
        }
        level.longest_chain = level.longest_chain.max(level.own_chain + level.inner_chain);
        if level.queries > limits::QUERY_NESTING || level.readings > READINGS {
            return Err(too_deep().in_sql(span.start));
        }
        if level.longest_chain > CHAINED_TOKENS {
            let detail = "This clause is too long: an expression has at most 1,000 terms. Join a table of the values.";
            return too_large(detail).map_err(|error| error.in_sql(span.start));
        }
    }
    Ok(())
}
