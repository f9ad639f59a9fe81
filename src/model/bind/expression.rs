//! Binds SQL expressions, wherever in a job they stand.

use std::sync::Arc;

use arrow::datatypes::DataType;

use crate::model::error::quoted;
use crate::model::params::Params;
use crate::model::term::{Expression, Named, Reference, Source, Term, TypeChecker};
use crate::model::{Code, Error, Kind, Result, Type, names};

/// What all expressions of one job or query share.
#[derive(Clone)]
pub struct Language<'a> {
    pub checker: &'a dyn TypeChecker,
    pub params: Params,
}

fn misplaced_aggregate(function: &str) -> Error {
    Code::InvalidExpression.because(format!(
        "{function} is an aggregate, which goes in select or having of a job with group_by. \
         \"group_by\": [] makes one group of all rows."
    ))
}

/// What names mean at one point of a job.
pub trait Names {
    fn language(&self) -> &Language<'_>;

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
    fn aggregated(&self) -> Option<&dyn Names> {
        None
    }

    fn expression(&self, sql: &str, pointer: &str) -> Result<Term> {
        let Language { checker, params } = self.language();
        let mut arguments = Vec::new();
        let mut last_name = None;
        let checked = checker.check(sql, params, &mut |reference| {
            let term = match (reference, self.aggregated()) {
                (Reference::AggregatedColumn(parts), Some(rows)) => rows.resolve_parts(parts)?.term,
                (Reference::Column(parts) | Reference::AggregatedColumn(parts), _) => {
                    last_name = Some(parts.join("."));
                    self.resolve_parts(parts)?.term
                }
                (Reference::Aggregate(function), None) => return Err(misplaced_aggregate(function)),
                (Reference::Aggregate(_), Some(_)) => Term {
                    source: Source::Aggregate,
                    ty: Type::native(DataType::Null),
                },
            };
            arguments.push(term.clone());
            Ok(term.ty)
        });
        let ty = checked.map_err(|error| error.at(pointer))?;
        // An expression that is only a name is that column, and so keeps its spelling: 1.5 does not become 1.50.
        if let [only] = arguments.as_slice()
            && last_name.is_some_and(|name| name.replace('"', "") == sql.trim().replace('"', ""))
        {
            return Ok(only.clone());
        }
        let expression = Expression {
            sql: sql.into(),
            arguments,
            params: params.clone(),
            pointer: pointer.into(),
            conjuncts: None,
        };
        Ok(Term {
            source: Source::Expression(Arc::new(expression)),
            ty,
        })
    }

    fn predicate(&self, sql: Option<&str>, pointer: &str) -> Result<Option<Term>> {
        let Some(sql) = sql else { return Ok(None) };
        let term = self.expression(sql, pointer)?;
        if term.ty.kind() == Kind::Boolean || term.ty.empty {
            return Ok(Some(term));
        }
        let kind = names::word(term.ty.kind());
        let detail = format!(
            "{} gives {kind}, not true or false. Compare it with something.",
            quoted(sql)
        );
        Err(Code::InvalidExpression.because(detail).at(pointer))
    }
}
