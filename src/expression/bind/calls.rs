//! Binds the calls of functions and aggregates.

use sqlparser::ast::{
    self, CeilFloorKind, DateTimeField, Function, FunctionArg, FunctionArgExpr, FunctionArguments, TrimWhereField,
};

use super::{Binder, Typed, not_allowed};
use crate::expression::types::invalid;
use crate::expression::{aggregate, functions};
use crate::model::Result;
use crate::model::operator::Operator;

impl Binder<'_> {
    pub(super) fn function(&mut self, call: &Function) -> Result<Typed> {
        let name = call.name.to_string().to_lowercase();
        let list = match &call.args {
            FunctionArguments::List(list) => list,
            FunctionArguments::Subquery(_) => return Err(not_allowed(&ast::Expr::Function(call.clone()))),
            FunctionArguments::None => {
                return Err(invalid(format_args!(
                    "{name} is a word of SQL. If it is a column, put it in double quotes."
                )));
            }
        };
        if let Some(over) = &call.over {
            return self.window(&name, call, over);
        }
        if let Some(usage) = super::window::usage(&name) {
            return Err(usage);
        }
        if aggregate::NAMES.contains(&name.as_str()) {
            return self.aggregate(name, call);
        }
        functions::find(&name)?;
        let plain = |argument| match argument {
            &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) => Some(expr),
            _ => None,
        };
        let has_clause = call.filter.is_some()
            || call.null_treatment.is_some()
            || call.parameters != FunctionArguments::None
            || !call.within_group.is_empty()
            || !list.clauses.is_empty()
            || list.duplicate_treatment.is_some();
        match list.args.iter().map(plain).collect::<Option<Vec<_>>>() {
            Some(arguments) if !has_clause => self.apply(Operator::Function(name), arguments),
            _ => Err(invalid(format_args!(
                "{name} takes plain arguments, and no FILTER, DISTINCT or ORDER BY."
            ))),
        }
    }

    /// The functions to which SQL gives a syntax of their own.
    pub(super) fn function_with_keywords(&mut self, parsed: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        const NO_UNIT: &CeilFloorKind = &CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let function = |name: &str| Operator::Function(name.into());
        match parsed {
            Extract { field, expr, .. } => self.apply(
                Operator::Extract(field.to_string().trim_matches('\'').into()),
                [&**expr],
            ),
            Ceil { expr, field } if field == NO_UNIT => self.apply(function("ceil"), [&**expr]),
            Floor { expr, field } if field == NO_UNIT => self.apply(function("floor"), [&**expr]),
            Position { expr, r#in: text } => self.apply(function("strpos"), [&**text, expr]),
            Substring {
                expr,
                substring_from,
                substring_for,
                shorthand,
                ..
            } => {
                let mut operands = vec![self.expr(expr)?, self.or_number(substring_from.as_deref(), 1)?];
                operands.extend(self.all(substring_for.as_deref())?);
                self.call(
                    if *shorthand {
                        function("substr")
                    } else {
                        Operator::Substring
                    },
                    operands,
                )
            }
            Trim {
                expr,
                trim_where,
                trim_what,
                trim_characters,
            } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.apply(function(name), std::iter::once(&**expr).chain(characters))
            }
            _ => Err(not_allowed(parsed)),
        }
    }

    fn aggregate(&mut self, name: String, call: &Function) -> Result<Typed> {
        if self.is_in_aggregate {
            return Err(invalid(format_args!(
                "{name} stands inside another aggregate. Compute the inner one in a query."
            )));
        }
        let (arguments, is_distinct) = aggregate::arguments(&name, call)?;
        let of_groups = self.names;
        self.names = of_groups.in_aggregate().unwrap_or(of_groups);
        self.is_in_aggregate = true;
        let operands = self.all(arguments.into_iter().chain(call.filter.as_deref()))?;
        (self.names, self.is_in_aggregate) = (of_groups, false);
        if of_groups.in_aggregate().is_none() {
            return Err(invalid(format_args!(
                "{name} is an aggregate, which goes in select or having of a job with group_by. \
                 \"group_by\": [] makes one group of all rows."
            )));
        }
        self.exprs += 1;
        let has_filter = call.filter.is_some();
        self.call(
            Operator::Aggregate {
                name,
                is_distinct,
                has_filter,
            },
            operands,
        )
    }
}
