//! Parses an expression, and lets through only the forms and functions that are documented.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Subscript,
    Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::model::error::quoted;
use crate::model::{Code, Error, Result, limits, names};

const FUNCTIONS: &str = include_str!("functions.txt");

pub fn invalid(detail: impl std::fmt::Display) -> Error {
    Code::InvalidExpression.because(format!("{:.500}", detail.to_string()))
}

/// The expression, with each column reference made one quoted name, and the parts of those names in order.
pub fn parse(sql: &str) -> Result<(Expr, Vec<Vec<String>>)> {
    let unreadable =
        |e: &dyn std::fmt::Display| invalid(format_args!("{} is not one SQL expression: {e}.", quoted(sql)));
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location().map_err(|e| unreadable(&e))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let step = |token: &Token| match token {
        Token::LParen | Token::LBracket => 1,
        Token::RParen | Token::RBracket => -1,
        Token::Word(word) if word.quote_style.is_none() => {
            i64::from(word.value.eq_ignore_ascii_case("case")) - i64::from(word.value.eq_ignore_ascii_case("end"))
        }
        _ => 0,
    };
    let depths = tokens.iter().scan(0, |depth, token| {
        *depth += step(&token.token);
        Some(*depth)
    });
    if tokens.len() > limits::EXPRESSION_TERMS * 8 || depths.max().unwrap_or(0) > limits::NESTING as i64 {
        return Err(too_long());
    }
    let mut parser =
        Parser::new(&PostgreSqlDialect {}).with_recursion_limit(limits::NESTING * 4).with_tokens_with_locations(tokens);
    let mut expr = parser
        .parse_expr()
        .and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr))
        .map_err(|e| unreadable(&e))?;
    let mut screen = Screen::default();
    VisitMut::visit(&mut expr, &mut screen).break_value().map_or(Ok((expr, screen.references)), Err)
}

fn too_long() -> Error {
    invalid(
        "The expression has more than 1,000 terms or 64 levels of nesting. Shorten it, or join a table of the values.",
    )
}

#[derive(Default)]
struct Screen {
    references: Vec<Vec<String>>,
    terms: usize,
    /// `BETWEEN` evaluates its subject twice, so each one inside another doubles the work.
    betweens: usize,
}

impl VisitorMut for Screen {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.screen(expr).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.betweens -= usize::from(matches!(expr, Expr::Between { .. }));
        ControlFlow::Continue(())
    }
}

impl Screen {
    fn reference(&mut self, parts: &[Ident]) -> Expr {
        let parts: Vec<_> = parts.iter().map(|part| part.value.clone()).collect();
        let name = Ident::with_quote('"', parts.join("."));
        self.references.push(parts);
        self.terms += 1;
        Expr::Identifier(name)
    }

    fn screen(&mut self, expr: &mut Expr) -> Result<()> {
        use Expr::*;
        match expr {
            Identifier(name) => *expr = self.reference(std::slice::from_ref(name)),
            CompoundIdentifier(parts) => *expr = self.reference(parts),
            CompoundFieldAccess { root, access_chain } => settle_dots(root, access_chain),
            Value(_) | TypedString(_) => self.terms += 1,
            Function(function) => screen_function(function)?,
            Between { .. } => self.betweens += 1,
            BinaryOp { op: BinaryOperator::PGExp, .. } => return Err(invalid("^ is not supported. Use power(a, b).")),
            BinaryOp { .. }
            | UnaryOp { .. }
            | Nested(_)
            | Cast { .. }
            | Case { .. }
            | InList { .. }
            | Interval(_)
            | Array(_) => {}
            IsNull(_)
            | IsNotNull(_)
            | IsTrue(_)
            | IsNotTrue(_)
            | IsFalse(_)
            | IsNotFalse(_)
            | IsDistinctFrom(..)
            | IsNotDistinctFrom(..) => {}
            Like { .. }
            | ILike { .. }
            | Trim { .. }
            | Substring { .. }
            | Position { .. }
            | Extract { .. }
            | Ceil { .. }
            | Floor { .. } => {}
            AtTimeZone { .. } => return Err(invalid("AT TIME ZONE is not supported. Add or subtract an interval.")),
            other => {
                let shown = quoted(other.to_string());
                return Err(invalid(format_args!(
                    "{shown} is not allowed: an expression works on one row, with no subquery."
                )));
            }
        }
        if self.terms > limits::EXPRESSION_TERMS || self.betweens > 3 { Err(too_long()) } else { Ok(()) }
    }
}

/// In `a.tags[1].name` the first dot is part of a column's name, and the last picks a field.
fn settle_dots(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    if let (Expr::Identifier(alias), Some(AccessExpr::Dot(Expr::Identifier(name)))) = (&*root, chain.first()) {
        *root = Expr::CompoundIdentifier(vec![alias.clone(), name.clone()]);
        chain.remove(0);
    }
    for access in chain {
        if let AccessExpr::Dot(Expr::Identifier(name)) = access {
            *access = AccessExpr::Subscript(Subscript::Index {
                index: Expr::value(Value::SingleQuotedString(name.value.clone())),
            });
        }
    }
}

fn screen_function(function: &Function) -> Result<()> {
    let name = function.name.to_string().to_lowercase();
    let FunctionArguments::List(list) = &function.args else {
        return Err(invalid(format_args!("{name} is a word of SQL. If it is a column, put it in double quotes.")));
    };
    if !FUNCTIONS.lines().any(|known| known == name) {
        let hint = names::suggest(&name, FUNCTIONS.lines());
        return Err(invalid(format_args!(
            "There is no function {}; an expression works on one row. {hint}",
            quoted(&name)
        )));
    }
    let plain = list.args.iter().all(|argument| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Expr(_))));
    let clauses = function.over.is_some()
        || function.filter.is_some()
        || !function.within_group.is_empty()
        || !list.clauses.is_empty();
    if !plain || clauses || list.duplicate_treatment.is_some() {
        return Err(invalid(format_args!("{name} takes plain arguments, and no OVER, FILTER, DISTINCT or ORDER BY.")));
    }
    Ok(())
}
