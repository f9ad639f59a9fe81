//! The plain forms of parsed names and calls.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident};

pub fn without_parentheses(mut parsed: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = parsed {
        parsed = inner;
    }
    parsed
}

pub fn name_parts(parsed: &ast::Expr) -> Option<&[Ident]> {
    match without_parentheses(parsed) {
        ast::Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        ast::Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

pub fn plain_arguments(arguments: &[FunctionArg]) -> Option<Vec<&ast::Expr>> {
    let plain = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

/// The name and the arguments of a call that has nothing else.
pub fn plain_call(parsed: &ast::Expr) -> Option<(String, Vec<&ast::Expr>)> {
    let ast::Expr::Function(call) = parsed else { return None };
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let is_plain =
        call.over.is_none() && call.filter.is_none() && list.clauses.is_empty() && list.duplicate_treatment.is_none();
    Some((
        call.name.to_string().to_lowercase(),
        plain_arguments(&list.args).filter(|_| is_plain)?,
    ))
}
