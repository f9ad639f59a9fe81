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

    /// What names mean inside an aggregate. Nothing where there may be none.
    fn aggregated(&self) -> Option<&dyn Names> {
        None
    }

    fn expression(&self, sql: &str, pointer: &str) -> Result<Term> {
        let Language { checker, params } = self.language();
        let mut arguments = Vec::new();
        let checked = checker.check(sql, params, &mut |reference| {
            let term = match (reference, self.aggregated()) {
                (Reference::AggregatedColumn(parts), Some(rows)) => rows.resolve(&parts.join("."))?.term,
                (Reference::Column(parts) | Reference::AggregatedColumn(parts), _) => {
                    self.resolve(&parts.join("."))?.term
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
            && self
                .resolve(&sql.trim().replace('"', ""))
                .is_ok_and(|named| named.term == *only)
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
