//! Finds the tables that a statement reads.

use std::ops::ControlFlow;

use indexmap::IndexSet;
use sqlparser::ast::{
    Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart, Query, Select, SelectItem,
    SetExpr, Spanned, TableFactor, TableWithJoins, Visit, Visitor,
};

use super::is_name_of;
use crate::model::error::quoted;
use crate::model::{Code, Error, Result};

pub fn survey(query: &Query) -> Result<Survey> {
    let mut survey = Survey::default();
    match query.visit(&mut survey) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(survey),
    }
}

/// Its public fields are those of a [`Statement`](super::Statement).
#[derive(Default)]
pub struct Survey {
    /// For each query that is being visited, from the outermost.
    withs: Vec<With>,
    /// Nothing reads the outputs of the `SELECT` that is visited next.
    ignores_outputs: bool,
    pub tables: IndexSet<Ident>,
    pub with_names: Vec<String>,
    pub uses_unnamed_columns: bool,
}

/// The queries of one `WITH`. They are visited first and in order, and each can be named once it has ended.
struct With {
    names: Vec<String>,
    ended: usize,
}

fn refusal(detail: impl Into<String>, place: &impl Spanned) -> ControlFlow<Error> {
    ControlFlow::Break(Code::InvalidExpression.because(detail).in_sql(place.span().start))
}

fn has_natural_join(tables: &TableWithJoins) -> bool {
    use JoinOperator::*;
    tables.joins.iter().any(|join| match &join.join_operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) | Semi(on)
        | LeftSemi(on) | Anti(on) | LeftAnti(on) => matches!(on, JoinConstraint::Natural),
        _ => false,
    })
}

fn only_reads(body: &SetExpr) -> bool {
    match body {
        SetExpr::SetOperation { left, right, .. } => only_reads(left) && only_reads(right),
        other => matches!(other, SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_)),
    }
}

/// Whether it is one `SELECT`, none of whose other clauses can go by its outputs.
fn is_plain_select(query: &Query) -> bool {
    let SetExpr::Select(select) = &*query.body else {
        return false;
    };
    let has_no_groups =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, sets) if keys.is_empty() && sets.is_empty());
    has_no_groups && select.distinct.is_none() && query.with.is_none() && query.order_by.is_none()
}

impl Survey {
    fn table(&mut self, name: &ObjectName) -> ControlFlow<Error> {
        let [ObjectNamePart::Identifier(table)] = &name.0[..] else {
            let detail = format!(
                "{} has several parts, and there are no schemas. Write a dataset's name, or one that inputs gives.",
                quoted(name.to_string())
            );
            return refusal(detail, name);
        };
        let mut named = self.withs.iter().flat_map(|with| &with.names[..with.ended]);
        if !named.any(|name| is_name_of(table, name)) {
            self.tables.insert(table.clone());
        }
        ControlFlow::Continue(())
    }
}

impl Visitor for Survey {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
            let detail = "WITH RECURSIVE is not supported. Write a join for each level, or leave RECURSIVE out.";
            return refusal(detail, &with.with_token.0);
        }
        if !only_reads(&query.body) {
            let detail = "Only SELECT and VALUES are supported. To store rows, add save_as or send_to to the job.";
            return refusal(detail, query);
        }
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        let names = Vec::from_iter(named.map(|cte| cte.alias.name.value.clone()));
        self.with_names.extend_from_slice(&names);
        self.withs.push(With { names, ended: 0 });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Error> {
        self.withs.pop();
        if let Some(with) = self.withs.last_mut() {
            with.ended = with.names.len().min(with.ended + 1);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.ignores_outputs = matches!(expr, Expr::Exists { subquery, .. } if is_plain_select(subquery));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        let uses_star = !std::mem::take(&mut self.ignores_outputs) && select.projection.iter().any(is_star);
        self.uses_unnamed_columns |= uses_star || select.from.iter().any(has_natural_join);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                ..
            } => {
                // Such names go by the columns' positions.
                self.uses_unnamed_columns |= alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
                return self.table(name);
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                self.uses_unnamed_columns |= alias.is_some() || has_natural_join(table_with_joins);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
