//! Parses one `SELECT`. An error has the line and the column of its cause.

use sqlparser::ast::Query;
use sqlparser::keywords::Keyword;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::dialect::Postgres;
use super::size::{self, keyword};
use super::{Statement, WHOLE_ROW, tables};
use crate::model::error::quoted;
use crate::model::{Code, Error, Result, limits};

fn invalid(detail: impl Into<String>, location: Location) -> Error {
    Code::InvalidExpression.because(detail).in_sql(location)
}

pub fn statement(sql: &str) -> Result<Statement> {
    let dialect = Postgres::new(sql.len().clamp(limits::EXPRESSION_TERMS, limits::SQL_TOKENS));
    let mut tokens = (dialect.tokens(sql)).map_err(|error| invalid(format!("{}.", error.message), error.location))?;
    size::check(&tokens)?;
    while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
    check_is_one_query(&tokens)?;
    let words = super::words(&tokens);
    translate_unknown_forms(&mut tokens)?;
    name_counted_rows(&mut tokens);
    let query = query(&dialect, &tokens).map_err(|error| {
        let clearer = usual_mistake(&tokens).or_else(|| innermost_error(&dialect, &tokens));
        clearer.unwrap_or(error)
    })?;
    let survey = tables::survey(&query)?;
    Ok(Statement {
        query,
        tables: survey.tables,
        with_names: survey.with_names,
        words,
        params: super::params(&tokens),
        uses_unnamed_columns: survey.uses_unnamed_columns,
    })
}

fn check_is_one_query(tokens: &[TokenWithSpan]) -> Result<()> {
    let Some(first) = tokens.first() else {
        return Err(invalid("The SQL is empty. Write a SELECT.", Location::new(1, 1)));
    };
    let starts_a_query = matches!(keyword(&first.token), Keyword::SELECT | Keyword::WITH | Keyword::VALUES);
    if !starts_a_query && first.token != Token::LParen {
        let detail = format!(
            "The SQL starts with {}, and must be one SELECT. To store its rows, add save_as or send_to to the job.",
            quoted(first.token.to_string())
        );
        return Err(invalid(detail, first.span.start));
    }
    match tokens.iter().find(|token| token.token == Token::SemiColon) {
        Some(end) => Err(invalid(
            "Another statement follows, and a job has one SELECT. Name the earlier ones in WITH.",
            end.span.start,
        )),
        None => Ok(()),
    }
}

/// The parser knows `ASOF JOIN` only in Snowflake's form. So the word becomes `GLOBAL`, which it takes before any join.
/// Other forms for which its own error would not help are refused.
fn translate_unknown_forms(tokens: &mut [TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    for next in 1..tokens.len() {
        let is_before_join = matches!(
            keyword(&tokens[next].token),
            JOIN | INNER | LEFT | RIGHT | FULL | SEMI | ANTI | CROSS | NATURAL
        );
        let is_before_exclusion = matches!(keyword(&tokens[next].token), CURRENT | GROUP | TIES | NO)
            && tokens.get(next + 1).is_none_or(|after| keyword(&after.token) != BY);
        let TokenWithSpan { token, span } = &mut tokens[next - 1];
        match keyword(token) {
            GLOBAL if is_before_join => {
                return Err(invalid(
                    "A join cannot be GLOBAL. Leave the word out, or put it in double quotes.",
                    span.start,
                ));
            }
            ASOF if is_before_join => *token = Token::make_keyword("GLOBAL"),
            EXCLUDE if is_before_exclusion => {
                return Err(invalid(
                    "A frame takes no EXCLUDE. Use two frames, one before the row and one after it.",
                    span.start,
                ));
            }
            MATCH_CONDITION => {
                return Err(invalid(
                    "Write ASOF JOIN b ON a.key = b.key AND a.time >= b.time.",
                    span.start,
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Makes the star of each `count(t.*)` a name.
fn name_counted_rows(tokens: &mut [TokenWithSpan]) {
    for start in 0..tokens.len() {
        if let [count, open, _, dot, star, close, ..] = &mut tokens[start..]
            && keyword(&count.token) == Keyword::COUNT
            && [&open.token, &dot.token, &star.token, &close.token]
                == [&Token::LParen, &Token::Period, &Token::Mul, &Token::RParen]
        {
            star.token = Token::make_word(WHOLE_ROW, None);
        }
    }
}

fn query(dialect: &Postgres, tokens: &[TokenWithSpan]) -> Result<Box<Query>> {
    let message = match dialect.parse(tokens.to_vec(), |parser| parser.parse_query()) {
        Ok(query) => return Ok(query),
        Err(ParserError::RecursionLimitExceeded) => return Err(size::too_deep()),
        Err(ParserError::ParserError(message) | ParserError::TokenizerError(message)) => message,
    };
    // The parser gives the place only as the end of its message, and none for the end of the text.
    let placed = message.rsplit_once(" at Line: ").and_then(|(cause, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((cause, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let end = tokens.last().map_or(Location::empty(), |last| last.span.end);
    let (cause, location) = placed.unwrap_or((&message, end));
    let cause = cause
        .replace("Expected: ", "expected ")
        .replace("found: ", "found ")
        .replace("EOF", "the end");
    Err(invalid(format!("This is no valid SQL: {cause:.300}."), location))
}

/// For SQL that cannot be parsed: the first form in it that other systems take.
fn usual_mistake(tokens: &[TokenWithSpan]) -> Option<Error> {
    use Keyword::{DISTINCT, EXCEPT, EXCLUDE, FROM, RENAME, REPLACE, SELECT, WHERE};
    tokens.windows(3).find_map(|run| {
        let (before, next) = (&run[0].token, &run[2].token);
        let starts_an_output =
            matches!(before, Token::Comma | Token::Period) || matches!(keyword(before), SELECT | DISTINCT);
        let detail = match (&run[1].token, next) {
            (Token::Placeholder(_) | Token::LBrace, Token::LBrace) => {
                "Templates are not filled in. For a value, write $x and give x in params. For a table, write its name."
            }
            (Token::Mul, _) if starts_an_output && matches!(keyword(next), EXCEPT | EXCLUDE | REPLACE | RENAME) => {
                "* takes no EXCEPT, EXCLUDE, REPLACE or RENAME. List the columns."
            }
            (Token::Comma, _) if matches!(keyword(next), FROM | WHERE) => {
                "Nothing follows this comma. Leave it out, or put the next word in double quotes if it is a name."
            }
            _ => return None,
        };
        Some(invalid(detail, run[1].span.start))
    })
}

/// Where a subquery cannot be read, the parser tries it as something else, and tells only why that fails.
fn innermost_error(dialect: &Postgres, tokens: &[TokenWithSpan]) -> Option<Error> {
    let mut opened = Vec::new();
    tokens.iter().enumerate().find_map(|(position, token)| {
        match token.token {
            Token::LParen => opened.push(position + 1),
            Token::RParen => {
                let inner = &tokens[opened.pop()?..position];
                let is_query = matches!(keyword(&inner.first()?.token), Keyword::SELECT | Keyword::WITH);
                return is_query.then(|| query(dialect, inner).err()).flatten();
            }
            _ => {}
        }
        None
    })
}
