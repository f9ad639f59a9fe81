//! Binds `group_by`, and says what names mean after it.

use super::expression::Names;
use super::invalid;
use super::scope::{Scope, check_new_name};
use crate::expression::Resolver;
use crate::model::error::quoted;
use crate::model::expr::{Expr, ExprKind, Named};
use crate::model::params::Params;
use crate::model::spec::{GroupSpec, Grouped};
use crate::model::{Result, names};

/// Outside an aggregate, a name must be that of a key.
pub struct Groups<'a> {
    rows: GroupedRows<'a>,
    /// The computed keys, each with the text that it was written as.
    computed: Vec<(String, Expr)>,
}

/// Inside an aggregate, a name is that of a column, or else of a key.
struct GroupedRows<'a> {
    scope: &'a Scope,
    keys: Vec<Named>,
}

fn find(reference: &str, columns: &[Named]) -> Result<Option<Named>> {
    let position = names::find(reference, columns.iter().map(|column| column.name.as_str()))?;
    Ok(position.map(|position| columns[position].clone()))
}

impl<'a> Groups<'a> {
    pub fn bind(items: &[GroupSpec], pointer: &str, scope: &'a Scope) -> Result<Self> {
        let mut keys: Vec<Named> = Vec::new();
        let mut computed = Vec::new();
        for (position, item) in items.iter().enumerate() {
            let pointer = format!("{pointer}/{position}");
            let key = match item {
                GroupSpec::Name(reference) => scope.resolve(reference).map_err(|error| error.at(&pointer))?,
                GroupSpec::Full(Grouped { expr, name }) => Named {
                    name: name.clone(),
                    expr: scope.expression(expr, &format!("{pointer}/expr"))?,
                },
            };
            if let (GroupSpec::Full(Grouped { expr, .. }), ExprKind::Expression(_)) = (item, &key.expr.kind) {
                computed.push((expr.trim().to_owned(), key.expr.clone()));
            }
            if !keys.contains(&key) {
                check_new_name(&key.name, keys.iter().any(|earlier| earlier.name == key.name), &pointer)?;
                keys.push(key);
            }
        }
        Ok(Self {
            rows: GroupedRows { scope, keys },
            computed,
        })
    }

    pub fn keys(&self) -> &[Named] {
        &self.rows.keys
    }

    /// The key that has just this expression.
    pub fn key_written_as(&self, sql: &str) -> Option<Expr> {
        let found = self.computed.iter().find(|(written, _)| written == sql.trim());
        found.map(|(_, key)| key.clone())
    }

    /// Fails unless the column has one value in each group.
    pub fn require_key(&self, column: Named) -> Result<Named> {
        if self.keys().iter().any(|key| key.expr == column.expr) {
            return Ok(column);
        }
        Err(invalid(format!(
            "{} has several values in a group. Add it to group_by, or use an aggregate such as min or max.",
            quoted(&column.name)
        )))
    }
}

impl Names for Groups<'_> {
    fn params(&self) -> &Params {
        Names::params(&self.rows)
    }

    fn resolve(&self, reference: &str) -> Result<Named> {
        let exact = self.keys().iter().find(|key| key.name == reference);
        match (exact, self.rows.resolve(reference)) {
            (Some(key), _) => Ok(key.clone()),
            (None, column) => self.require_key(column?),
        }
    }

    fn input_column(&self, alias: &str, name: &str) -> Result<Option<Named>> {
        let column = self.rows.input_column(alias, name)?;
        column.map(|column| self.require_key(column)).transpose()
    }

    fn aggregated(&self) -> Option<&dyn Resolver> {
        Some(&self.rows)
    }
}

impl Names for GroupedRows<'_> {
    fn params(&self) -> &Params {
        Names::params(self.scope)
    }

    fn resolve(&self, reference: &str) -> Result<Named> {
        self.scope
            .resolve(reference)
            .or_else(|unknown| find(reference, &self.keys)?.ok_or(unknown))
    }

    fn input_column(&self, alias: &str, name: &str) -> Result<Option<Named>> {
        self.scope.input_column(alias, name)
    }
}
