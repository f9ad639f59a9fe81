//! Binds the calls of functions and aggregates.

use sqlparser::ast::{
    self, CeilFloorKind, DateTimeField, Function, FunctionArg, FunctionArgExpr, FunctionArguments, TimezoneInfo,
    TrimWhereField,
};

use super::{Binder, Typed, cast, hive};
use crate::expression::aggregate::{self, ParsedCall};
use crate::expression::functions::{self, zone};
use crate::expression::types::invalid;
use crate::model::expr::{Call, Expr};
use crate::model::operator::{COLLECTING, ORDERED_SETS, Operator, SET_RETURNING};
use crate::model::{Kind, Result};

/// Whether a `timestamp` comes of a function that gives a `timestamptz` in PostgreSQL.
#[recursive::recursive]
fn may_be_instant(expr: &Expr) -> bool {
    let Some(call) = expr.call().filter(|_| expr.ty.kind() == Kind::Timestamp) else {
        return false;
    };
    match &call.operator {
        Operator::Cast { .. } => false,
        Operator::Function(name) if name == "to_timestamp" => true,
        Operator::Function(name) if name == "date_trunc" && call.operands[1].ty.kind() == Kind::Date => true,
        _ => call.operands.iter().any(may_be_instant),
    }
}

impl Binder<'_> {
    pub(super) fn function(&mut self, call: &Function) -> Result<Typed> {
        let name = call.name.to_string().to_lowercase();
        let list = match &call.args {
            FunctionArguments::List(list) => list,
            FunctionArguments::Subquery(_) => return Err(self.not_allowed(&ast::Expr::Function(call.clone()))),
            FunctionArguments::None if name == "current_date" || name.contains("time") => {
                return Err(functions::unknown(&name));
            }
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
        if aggregate::NAMES.contains(&name.as_str()) || ORDERED_SETS.contains(&name.as_str()) {
            return self.aggregate(name, call);
        }
        if SET_RETURNING.contains(&name.as_str()) {
            return Err(invalid(format_args!(
                "{name} gives rows. Write it, with plain arguments, in the FROM or the select list of a job's sql."
            )));
        }
        let operator = match hive::alias(&name, list.args.len()) {
            Some(operator) => operator,
            None => functions::find(&name).map(|_| Operator::Function(name.clone()))?,
        };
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
            Some(arguments) if !has_clause => self.apply(operator, arguments),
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
            AtTimeZone { timestamp, time_zone } => self.at_time_zone(timestamp, time_zone),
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
            _ => Err(self.not_allowed(parsed)),
        }
    }

    fn at_time_zone(&mut self, moment: &ast::Expr, name: &ast::Expr) -> Result<Typed> {
        let mut moment = self.expr(moment)?;
        let is_from_epoch = |call: &Call| matches!(&call.operator, Operator::Function(name) if name == "to_timestamp");
        if moment.expr.call().is_some_and(is_from_epoch) {
            let instant = ast::DataType::Timestamp(None, TimezoneInfo::Tz);
            moment = self.call(cast(instant), vec![moment])?;
        } else if may_be_instant(&moment.expr) {
            return Err(zone::unclear_clock());
        }
        let operands = vec![moment, self.expr(name)?];
        self.call(Operator::AtTimeZone, operands)
    }

    fn aggregate(&mut self, name: String, call: &Function) -> Result<Typed> {
        if self.is_in_aggregate {
            return Err(invalid(format_args!(
                "{name} stands inside another aggregate. Compute the inner one in a query."
            )));
        }
        let ParsedCall {
            arguments,
            order,
            is_distinct,
        } = ParsedCall::of(&name, call)?;
        let (keys, mut order): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let of_keys = arguments.len()..arguments.len() + keys.len();
        let of_groups = self.names;
        self.names = of_groups.in_aggregate().unwrap_or(of_groups);
        self.is_in_aggregate = true;
        let mut operands = self.all(arguments.into_iter().chain(keys).chain(call.filter.as_deref()))?;
        (self.names, self.is_in_aggregate) = (of_groups, false);
        if of_groups.in_aggregate().is_none() {
            return Err(invalid(format_args!(
                "{name} is an aggregate, which goes in select or having of a job with group_by. \
                 \"group_by\": [] makes one group of all rows."
            )));
        }
        if !COLLECTING.contains(&name.as_str()) && !ORDERED_SETS.contains(&name.as_str()) {
            operands.drain(of_keys);
            order.clear();
        } else if (is_distinct || name == "collect_set")
            && operands[of_keys].iter().any(|key| key.expr != operands[0].expr)
        {
            return Err(invalid(format_args!(
                "{name} of distinct values can be ordered only by those. Order it by its argument."
            )));
        }
        self.exprs += 1;
        let has_filter = call.filter.is_some();
        self.call(
            Operator::Aggregate {
                name,
                is_distinct,
                order,
                has_filter,
            },
            operands,
        )
    }
}
