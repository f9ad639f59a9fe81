//! Binds `select`: the result's columns and their names.

use std::collections::HashSet;

use super::expression::Names;
use super::group::Groups;
use super::invalid;
use super::scope::Scope;
use crate::expression::{self, Resolver};
use crate::model::error::quoted;
use crate::model::expr::{Expr, ExprKind, Named};
use crate::model::params::Params;
use crate::model::spec::{JobSpec, Naming, SelectSpec};
use crate::model::{Code, Result, limits, names};

/// What `select` picks from.
#[derive(Clone, Copy)]
pub struct Selectable<'a> {
    pub scope: &'a Scope,
    pub groups: Option<&'a Groups<'a>>,
}

/// The result's columns. A name is that of one of them, or a reference to what one shows.
pub struct Output<'a> {
    pub columns: Vec<Named>,
    source: Selectable<'a>,
}

impl<'a> Selectable<'a> {
    fn names(self) -> &'a dyn Names {
        self.groups.map_or(self.scope, |groups| groups)
    }

    fn expression(self, sql: &str, pointer: &str) -> Result<Expr> {
        match self.groups {
            Some(groups) => groups
                .key_written_as(sql)
                .map_or_else(|| expression::bind(sql, pointer, groups), Ok),
            None => expression::bind(sql, pointer, self.scope),
        }
    }
}

/// `pointer` is that of `select`.
pub fn bind<'a>(spec: &JobSpec, pointer: &str, source: Selectable<'a>) -> Result<Output<'a>> {
    if spec.select.is_none() && source.groups.is_some() {
        return Err(invalid(
            "group_by needs select. List the names of group_by there, and aggregates such as count(*).",
        ));
    }
    let everything = [SelectSpec::Name("*".into())];
    let mut select = Vec::new();
    let mut taken = HashSet::new();
    for (position, item) in spec.select.as_deref().unwrap_or(&everything).iter().enumerate() {
        let pointer = format!("{pointer}/{position}");
        for named in bind_item(item, spec.naming, source, &pointer).map_err(|error| error.at(&pointer))? {
            if !taken.insert(named.name.clone()) {
                let detail = format!(
                    "Two output columns are called {}. Rename one with \"as\".",
                    quoted(&named.name)
                );
                return Err(invalid(detail).at(pointer));
            }
            select.push(named);
        }
        if select.len() > limits::COLUMNS {
            return Err(Code::TooLarge.because("The result would have more than 10,000 columns. Select fewer."));
        }
    }
    if select.is_empty() {
        return Err(invalid(
            "select is empty. Name a column, or leave select out to get them all.",
        ));
    }
    Ok(Output {
        columns: select,
        source,
    })
}

fn bind_item(item: &SelectSpec, naming: Naming, source: Selectable, pointer: &str) -> Result<Vec<Named>> {
    let item = match item {
        SelectSpec::Name(reference) => return expand(reference, naming, source),
        SelectSpec::Full(item) => item,
    };
    if item.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
        return Err(invalid("\"as\" is empty. Give the column a name."));
    }
    let (name, expr) = match (&item.column, &item.expr, &item.name) {
        (Some(reference), None, None) => return expand(reference, naming, source),
        (Some(reference), None, Some(name)) => (name, source.names().resolve(reference)?.expr),
        (None, Some(sql), Some(name)) => (name, source.expression(sql, &format!("{pointer}/expr"))?),
        (None, Some(_), None) => return Err(invalid("A computed column needs a name. Add \"as\".")),
        _ => return Err(invalid("An item of select has either \"column\" or \"expr\".")),
    };
    Ok(vec![Named {
        name: name.clone(),
        expr,
    }])
}

/// The columns that `*`, `alias.*` or one reference stands for, under their final names.
fn expand(reference: &str, naming: Naming, source: Selectable) -> Result<Vec<Named>> {
    let scope = source.scope;
    let starred_input = reference.strip_suffix(".*").and_then(|alias| scope.input(alias));
    let mut columns = match (starred_input, source.groups, naming) {
        (Some(input), None, _) => input.columns_as_shown().collect(),
        (Some(input), Some(groups), _) => {
            let keys = input.columns_as_shown().map(|column| groups.require_key(column));
            keys.collect::<Result<_>>()?
        }
        _ if reference != "*" => vec![source.names().resolve(reference)?],
        (None, Some(groups), _) => groups.keys().to_vec(),
        (None, None, Naming::Suffix) => scope.columns().to_vec(),
        // No key is merged under this naming, so every input has all of its own columns.
        (None, None, Naming::Qualified) => {
            let own = scope.inputs().iter().flat_map(|input| input.columns_as_shown());
            let is_made_by_a_join = |named: &&Named| {
                matches!(
                    named.expr.kind,
                    ExprKind::Indicator { .. } | ExprKind::Score { .. } | ExprKind::Rule { .. } | ExprKind::Changes(_)
                )
            };
            own.chain(scope.columns().iter().filter(is_made_by_a_join).cloned())
                .collect()
        }
    };
    if naming == Naming::Qualified {
        for named in &mut columns {
            if let Some(name) = scope.qualified_name(&named.expr) {
                named.name = name;
            }
        }
    }
    Ok(columns)
}

impl Output<'_> {
    pub fn position(&self, name: &str) -> Result<usize> {
        let known = self.columns.iter().map(|named| named.name.as_str());
        names::require(name, known, "the output").or_else(|unknown| {
            let meant = self.source.names().resolve(name).ok();
            meant
                .and_then(|meant| self.columns.iter().position(|named| named.expr == meant.expr))
                .ok_or(unknown)
        })
    }

    /// A column that `select` could have named.
    pub fn unselected(&self, name: &str) -> Option<Expr> {
        Some(self.source.names().resolve(name).ok()?.expr)
    }
}

impl Names for Output<'_> {
    fn params(&self) -> &Params {
        Names::params(self.source.scope)
    }

    /// As in SQL, `having` may also name a key that is not output.
    fn resolve(&self, reference: &str) -> Result<Named> {
        let column = self.position(reference).map(|position| self.columns[position].clone());
        column.or_else(|unknown| {
            self.source
                .groups
                .and_then(|groups| groups.resolve(reference).ok())
                .ok_or(unknown)
        })
    }

    fn input_column(&self, alias: &str, name: &str) -> Result<Option<Named>> {
        self.source.names().input_column(alias, name)
    }

    fn aggregated(&self) -> Option<&dyn Resolver> {
        self.source.groups?.aggregated()
    }

    /// `having` may call window functions.
    fn expression(&self, sql: &str, pointer: &str) -> Result<Expr> {
        expression::bind(sql, pointer, self)
    }
}
