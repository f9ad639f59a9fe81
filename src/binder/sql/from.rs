//! Binds the items of a `FROM`: tables, subqueries, and the joins that are written between them.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, LateralView, ObjectName, ObjectNamePart, Spanned, TableAlias, TableAliasColumnDef, TableFactor,
    TableFunctionArgs, TableWithJoins, visit_expressions,
};

use super::context::Context;
use super::scope::{Scope, Source};
use super::set_returning::returns_set;
use super::statement::{check_size, invalid, start};
use super::syntax::{name_parts, plain_arguments, plain_call};
use super::unnest::UnnestCall;
use crate::binder::derived::Query;
use crate::binder::input::BoundInput;
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::plan::RowOrder;

/// Nothing for any other item.
pub fn unnest_call(factor: &TableFactor) -> Option<UnnestCall<'_>> {
    let (function, arguments, alias, with_ordinality) = match factor {
        TableFactor::UNNEST {
            array_exprs,
            alias,
            with_ordinality,
            with_offset: false,
            ..
        } => (
            "unnest".to_owned(),
            array_exprs.iter().collect(),
            alias,
            with_ordinality,
        ),
        TableFactor::Function {
            name,
            args,
            alias,
            with_ordinality,
            ..
        }
        | TableFactor::Table {
            name,
            args: Some(TableFunctionArgs { args, settings: None }),
            alias,
            with_ordinality,
            sample: None,
            ..
        } => (
            name.to_string().to_lowercase(),
            plain_arguments(args)?,
            alias,
            with_ordinality,
        ),
        _ => return None,
    };
    returns_set(&function).then(|| UnnestCall {
        function,
        arguments,
        alias: alias.clone(),
        with_ordinality: *with_ordinality,
    })
}

/// Whether it is a function that gives rows, whose arguments name no column.
pub fn is_constant_call(factor: &TableFactor) -> bool {
    let find_name = |part: &ast::Expr| match name_parts(part) {
        Some(_) => ControlFlow::Break(()),
        None => ControlFlow::Continue(()),
    };
    unnest_call(factor).is_some() && visit_expressions(factor, find_name).is_continue()
}

/// Whether it may name the columns of the items before it.
pub fn is_lateral(factor: &TableFactor) -> bool {
    matches!(factor, TableFactor::Derived { lateral: true, .. }) || unnest_call(factor).is_some()
}

/// For an item that is refused.
fn way_out(factor: &TableFactor) -> &'static str {
    let function = match factor {
        TableFactor::Table {
            name, args: Some(_), ..
        }
        | TableFactor::Function { name, .. } => name.to_string().to_lowercase(),
        _ => String::new(),
    };
    if function.starts_with("read_") || function.ends_with("_scan") || matches!(&*function, "file" | "s3" | "url") {
        return "Give a file as an input of the job, and write its name.";
    }
    "Write a table's name, a subquery, generate_series, jsonb_array_elements_text, or unnest of a list."
}

pub fn single_name(name: &ObjectName) -> Result<&ast::Ident> {
    match &name.0[..] {
        [ObjectNamePart::Identifier(only)] => Ok(only),
        _ => Err(invalid(
            format!("{} must be a single name here.", quoted(name.to_string())),
            name.span().start,
        )),
    }
}

impl Context<'_> {
    /// One item, with its joins. Where it is lateral, it is joined with `before`.
    pub fn item_with_joins(self, item: &TableWithJoins, before: Option<Source>) -> Result<Source> {
        let first = match before {
            Some(before) => self.cross_join(before, &item.relation)?,
            None => self.table_factor(&item.relation)?,
        };
        item.joins.iter().try_fold(first, |left, join| self.join(left, join))
    }

    fn derived_table(self, name: &str, alias: Option<&TableAlias>, query: &Query) -> Result<Source> {
        check_size(&query.rows)?;
        let derived = self.numbers.derived_query(query, RowOrder::AsRequired);
        Source::of_table(name, alias, BoundInput::from(derived))
    }

    pub fn table_factor(self, factor: &TableFactor) -> Result<Source> {
        if let Some(call) = unnest_call(factor) {
            return self.unnest(&Source::single_row(), call, false);
        }
        match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                with_hints,
                version: None,
                with_ordinality: false,
                sample: None,
                ..
            } if with_hints.is_empty() => {
                let name = single_name(name)?;
                if let Some(query) = self.with_query(name) {
                    return self.derived_table(&name.value, alias.as_ref(), query);
                }
                let shown = alias.as_ref().map_or(name, |alias| &alias.name);
                Source::of_table(&name.value, alias.as_ref(), self.statement.table(name, &shown.value)?)
            }
            TableFactor::Derived {
                subquery,
                alias,
                sample: None,
                ..
            } => self.derived_table("", alias.as_ref(), &self.query(subquery)?),
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let Source { rows, scope } = self.item_with_joins(table_with_joins, None)?;
                match alias {
                    Some(_) => self.derived_table("", alias.as_ref(), &Query::new(rows, scope.columns)),
                    None => Ok(Source { rows, scope }),
                }
            }
            other => Err(invalid(
                format!("{} cannot stand in FROM. {}", quoted(other.to_string()), way_out(other)),
                other.span().start,
            )),
        }
    }

    /// As [`Self::table_factor`], where a lateral one may name the columns of `left`.
    pub fn right_side(self, left: &Scope, factor: &TableFactor) -> Result<Source> {
        match is_lateral(factor) {
            true => self.within(left, |cx| cx.table_factor(factor)),
            false => self.table_factor(factor),
        }
    }

    /// Hive's `LATERAL VIEW explode(list) alias AS column`.
    pub fn lateral_view(self, left: &Source, view: &LateralView) -> Result<Source> {
        let call = plain_call(&view.lateral_view).filter(|(name, _)| returns_set(name));
        let (function, arguments) = call.ok_or_else(|| {
            let detail = "LATERAL VIEW takes explode. For positions, write CROSS JOIN unnest(list) WITH ORDINALITY AS \
                          t(item, position), which counts from 1.";
            invalid(detail, start(&view.lateral_view))
        })?;
        let column = |name: &ast::Ident| TableAliasColumnDef::from_name(&name.value);
        let alias = TableAlias {
            explicit: false,
            name: single_name(&view.lateral_view_name)?.clone(),
            columns: view.lateral_col_alias.iter().map(column).collect(),
            at: None,
        };
        let call = UnnestCall {
            function,
            arguments,
            alias: Some(alias),
            with_ordinality: false,
        };
        self.unnest(left, call, view.outer)
    }
}
