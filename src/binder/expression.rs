//! Binds SQL expressions, wherever in a job they stand.

use sqlparser::ast::Ident;

use crate::expression::{self, Resolver};
use crate::model::error::quoted;
use crate::model::expr::{Expr, Named};
use crate::model::operator::Operator;
use crate::model::params::Params;
use crate::model::{Code, Kind, Result, names};

/// What names mean at one point of a job.
pub trait Names {
    fn params(&self) -> &Params;

    fn resolve(&self, reference: &str) -> Result<Named>;

    /// The column `name` of the input `alias`. Nothing where there is no such input, or it has no such column.
    fn input_column(&self, alias: &str, name: &str) -> Result<Option<Named>>;

    /// In SQL, `d.x` is the column `x` of the input `d` if there is one, even beside a column named `"d.x"`.
    fn resolve_parts(&self, parts: &[String]) -> Result<Named> {
        if let [alias, name @ ..] = parts
            && !name.is_empty()
            && let Some(column) = self.input_column(alias, &name.join("."))?
        {
            return Ok(column);
        }
        self.resolve(&parts.join("."))
    }

    /// What names mean inside an aggregate. Nothing where there may be none.
    fn aggregated(&self) -> Option<&dyn Resolver> {
        None
    }

    /// For a field that comes before the windows.
    fn expression(&self, sql: &str, pointer: &str) -> Result<Expr>
    where
        Self: Sized,
    {
        let expr = expression::bind(sql, pointer, self)?;
        if expr.calls(Operator::is_window) {
            let detail = "A window function goes in select or having. To use it earlier, compute it in a query.";
            return Err(Code::InvalidExpression.because(detail).at(pointer));
        }
        Ok(expr)
    }

    fn predicate(&self, sql: Option<&str>, pointer: &str) -> Result<Option<Expr>>
    where
        Self: Sized,
    {
        let Some(sql) = sql else { return Ok(None) };
        let expr = self.expression(sql, pointer)?;
        if expr.ty.kind() == Kind::Boolean || expr.ty.empty {
            return Ok(Some(expr));
        }
        let kind = names::word(expr.ty.kind());
        let detail = format!(
            "{} gives {kind}, not true or false. Compare it with something.",
            quoted(sql)
        );
        Err(Code::InvalidExpression.because(detail).at(pointer))
    }
}

impl<N: Names> Resolver for N {
    fn params(&self) -> &Params {
        Names::params(self)
    }

    fn column(&self, parts: &[Ident]) -> Result<Expr> {
        let parts = Vec::from_iter(parts.iter().map(|part| part.value.clone()));
        Ok(self.resolve_parts(&parts)?.expr)
    }

    fn in_aggregate(&self) -> Option<&dyn Resolver> {
        self.aggregated()
    }

    fn is_in_statement(&self) -> bool {
        false
    }
}
