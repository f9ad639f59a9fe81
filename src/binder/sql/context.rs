//! What can be named at one place of a statement, beside the columns of its own `FROM`.

use std::iter::successors;

use sqlparser::ast::Ident;

use super::scope::Scope;
use super::statement::Statement;
use crate::binder::derived::{InputNumbers, Query};
use crate::model::sql::is_name_of;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub statement: &'a Statement<'a>,
    pub numbers: &'a InputNumbers,
    /// The innermost `WITH`.
    with: Option<&'a With<'a>>,
    /// The innermost query around this one whose columns can be named.
    outer: Option<&'a Outer<'a>>,
}

pub struct With<'a> {
    /// Those that are bound so far, by name.
    pub queries: Vec<(String, Query)>,
    parent: Option<&'a With<'a>>,
}

pub struct Outer<'a> {
    scope: &'a Scope,
    parent: Option<&'a Outer<'a>>,
}

impl<'a> Context<'a> {
    pub fn of(statement: &'a Statement<'a>) -> Self {
        Self {
            statement,
            numbers: statement.numbers,
            with: None,
            outer: None,
        }
    }

    pub fn new_with(self) -> With<'a> {
        With {
            queries: Vec::new(),
            parent: self.with,
        }
    }

    pub fn under(self, with: &'a With<'a>) -> Self {
        Self {
            with: Some(with),
            ..self
        }
    }

    /// Binds something that may name the columns of `scope`, as a subquery may.
    pub fn within<T>(self, scope: &Scope, bind: impl FnOnce(Context) -> T) -> T {
        let outer = Outer {
            scope,
            parent: self.outer,
        };
        bind(Context {
            outer: Some(&outer),
            ..self
        })
    }

    pub fn with_query(self, name: &Ident) -> Option<&'a Query> {
        let mut queries = successors(self.with, |with| with.parent).flat_map(|with| &with.queries);
        queries.find(|(own, _)| is_name_of(name, own)).map(|(_, query)| query)
    }

    /// From the innermost.
    pub fn outer_scopes(self) -> impl Iterator<Item = &'a Scope> {
        successors(self.outer, |outer| outer.parent).map(|outer| outer.scope)
    }
}
