//! Binds the expressions of one query, and keeps what they leave to be joined: subqueries and `unnest`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, BinaryOperator, Ident, NamedWindowDefinition, NamedWindowExpr, UnaryOperator, WindowSpec};

use super::conjuncts::{self, reads_any};
use super::context::Context;
use super::scope::{self, Scope, unknown_column};
use super::set_returning::{returned_list, returns_set};
use super::statement::{invalid, start};
use super::subquery::{Subquery, Test};
use super::syntax::{plain_call, without_parentheses};
use crate::binder::derived::Query;
use crate::expression::{self, Resolver};
use crate::model::error::quoted;
use crate::model::expr::{Expr, Named};
use crate::model::operator::{Literal, Operator};
use crate::model::params::Params;
use crate::model::plan::Relation;
use crate::model::sql::is_name_of;
use crate::model::{Code, Error, Result, Type, names};

/// A column that stands for a call, until the query has a place for that.
pub struct Placeholder {
    pub column: Expr,
    pub arguments: Vec<Expr>,
}

pub struct Names<'a> {
    pub cx: Context<'a>,
    pub scope: &'a Scope,
    pub windows: &'a [NamedWindowDefinition],
    /// The query's own output, once that is bound. A name means one of these only where it means no column.
    pub outputs: RefCell<Vec<Named>>,
    /// Each after those that its conditions read.
    pub subqueries: RefCell<Vec<Subquery>>,
    pub groupings: RefCell<Vec<Placeholder>>,
    pub unnests: RefCell<Vec<Placeholder>>,
    /// By its text: each subquery and call that has been bound here. Two that are written alike are one.
    known: RefCell<HashMap<String, Expr>>,
}

fn opposite(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    let pairs = [(Eq, NotEq), (Lt, GtEq), (Gt, LtEq)].into_iter();
    let mut pairs = pairs.flat_map(|(one, other)| [(one.clone(), other.clone()), (other, one)]);
    pairs.find(|(own, _)| own == comparison).map(|(_, opposite)| opposite)
}

impl<'a> Names<'a> {
    pub fn new(cx: Context<'a>, scope: &'a Scope) -> Self {
        Self {
            cx,
            scope,
            windows: &[],
            outputs: RefCell::default(),
            subqueries: RefCell::default(),
            groupings: RefCell::default(),
            unnests: RefCell::default(),
            known: RefCell::default(),
        }
    }

    /// What is only a column, also in parentheses, is that column, and keeps its spelling.
    pub fn expression(&self, parsed: &ast::Expr) -> Result<Expr> {
        let written = self.cx.statement.written(parsed);
        let bound = expression::bind_parsed(parsed, &written, self).map_err(|error| written.place(error))?;
        expression::computed(&bound, &written)
    }

    /// For a clause that goes by single rows.
    pub fn row_expression(&self, parsed: &ast::Expr, clause: &str) -> Result<Expr> {
        let expr = self.expression(parsed)?;
        self.check_is_of_rows(&expr, clause)
            .map_err(|error| error.in_sql(start(parsed)))?;
        Ok(expr)
    }

    pub fn check_is_of_rows(&self, expr: &Expr, clause: &str) -> Result<()> {
        let subqueries = self.subqueries_of([expr], &[]);
        let exprs = Vec::from_iter(
            subqueries
                .iter()
                .flat_map(|subquery| &subquery.on.conjuncts)
                .chain([expr]),
        );
        let is_aggregate = |part: &&Expr| part.call().is_some_and(|call| call.operator.is_aggregate());
        for aggregate in exprs.iter().flat_map(|expr| expr.nodes()).filter(is_aggregate) {
            self.check_is_own(aggregate)?;
        }
        let has = |placeholders: &RefCell<Vec<Placeholder>>| {
            let is_placeholder = |part: &Expr| placeholders.borrow().iter().any(|own| own.column == *part);
            exprs.iter().flat_map(|expr| expr.nodes()).any(is_placeholder)
        };
        let (what, way_out) = if exprs.iter().any(|expr| expr.calls(Operator::is_window)) {
            ("a window function", "Put it in SELECT or QUALIFY")
        } else if exprs.iter().any(|expr| expr.calls(Operator::is_aggregate)) || has(&self.groupings) {
            ("an aggregate", "Put it in SELECT or HAVING")
        } else if has(&self.unnests) {
            ("unnest, or another function that gives rows", "Put it in FROM")
        } else {
            return Ok(());
        };
        Err(Code::InvalidExpression.because(format!("{clause} cannot have {what}. {way_out}, or in a subquery.")))
    }

    /// The conditions that `AND` joins in it, in order.
    pub fn conjuncts(&self, parsed: &ast::Expr) -> Result<Vec<Expr>> {
        let mut all = Vec::new();
        for conjunct in expression::conjuncts(parsed) {
            let condition = expression::condition(&self.expression(conjunct)?, &self.cx.statement.written(conjunct))?;
            all.extend(conjuncts::with_common_parts(condition)?);
        }
        Ok(all)
    }

    /// The subqueries that these expressions need, in order, but for those among the inputs that are `there`.
    pub fn subqueries_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, there: &[usize]) -> Vec<Subquery> {
        let mut readers = Vec::from_iter(exprs.into_iter().cloned());
        let mut needed = Vec::new();
        for subquery in self.subqueries.borrow().iter().rev() {
            if !there.contains(&subquery.rows.inputs()[0]) && readers.iter().any(|expr| subquery.is_read_by(expr)) {
                readers.extend_from_slice(&subquery.on.conjuncts);
                needed.insert(0, subquery.clone());
            }
        }
        needed
    }

    /// The rows with the columns of the subqueries that these expressions read.
    pub fn with_subqueries<'e>(
        &self,
        rows: Arc<Relation>,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Arc<Relation>> {
        let needed = self.subqueries_of(exprs, &rows.inputs());
        self.cx.statement.joined_with(rows, needed)
    }

    pub fn named_column(&self, parts: &[Ident]) -> Result<Named> {
        let column = match parts {
            [name] => self.unqualified(name)?,
            [table, name] => self.qualified(table, name)?,
            _ => {
                let name = Vec::from_iter(parts.iter().map(Ident::to_string)).join(".");
                let detail = format!(
                    "{} is no column. Write table.column, and for a field, column['field'].",
                    quoted(name)
                );
                return Err(Code::UnknownColumn.because(detail).in_sql(parts[0].span.start));
            }
        };
        self.cx.statement.note_label(&column.expr, column.name.clone());
        Ok(column)
    }

    fn scopes(&self) -> impl Iterator<Item = &'a Scope> {
        std::iter::once(self.scope).chain(self.cx.outer_scopes())
    }

    fn unqualified(&self, name: &Ident) -> Result<Named> {
        for scope in self.scopes() {
            if let Some(column) = scope.column(name)? {
                return Ok(column);
            }
        }
        let output = scope::find(name, &self.outputs.borrow(), scope::spell_exactly)?;
        output
            .or_else(|| self.scopes().find_map(|scope| scope.scalar(name)))
            .or_else(|| self.scope.lacking_field(name))
            .ok_or_else(|| unknown_column(name, &self.scope.name(), self.scopes().flat_map(|scope| &scope.columns)))
    }

    fn qualified(&self, table: &Ident, name: &Ident) -> Result<Named> {
        if let Some(table) = self.scopes().find_map(|scope| scope.table(table)) {
            let found = table.column(name)?.or_else(|| table.lacking_field(name));
            return found.ok_or_else(|| unknown_column(name, &table.name, &table.input.columns));
        }
        // A field of an object is a column with a dot in its name, or else within a struct.
        let dotted = Ident {
            value: format!("{}.{}", table.value, name.value),
            ..table.clone()
        };
        if let Ok(column) = self.unqualified(&dotted) {
            return Ok(column);
        }
        if let Ok(whole) = self.unqualified(table)
            && whole.expr.ty.kind().is_nested()
        {
            let written = self.cx.statement.written_at(&dotted.value, table.span.start);
            let field = expression::literal(Literal::Text(name.value.clone()), &written)?;
            return Ok(Named {
                name: name.value.clone(),
                expr: expression::call(Operator::Subscript, [&whole.expr, &field], &written)?,
            });
        }
        Err(self.unknown_table(table))
    }

    pub fn unknown_table(&self, name: &Ident) -> Error {
        let known = self
            .scopes()
            .flat_map(|scope| &scope.tables)
            .map(|table| table.name.as_str());
        let hint = names::suggest(&name.value, known.filter(|name| !name.is_empty()));
        let detail = format!("No table is called {} here. {hint}", quoted(&name.value));
        Code::UnknownColumn.because(detail).in_sql(name.span.start)
    }

    fn subquery(&self, query: &ast::Query) -> Result<Query> {
        self.cx.within(self.scope, |cx| cx.query(query))
    }

    /// For `EXISTS`, `IN`, `ANY` and `ALL` with a subquery. Where it `is_a_filter`, null is as good as false.
    pub fn test(&self, parsed: &ast::Expr, is_a_filter: bool) -> Result<Option<Test>> {
        let (mut inner, mut is_negated) = (without_parentheses(parsed), false);
        while let ast::Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr,
        } = inner
        {
            (inner, is_negated) = (without_parentheses(expr), !is_negated);
        }
        let statement = self.cx.statement;
        let (subject, comparison, query, negated) = match inner {
            ast::Expr::Exists { subquery, negated } => {
                let query = self.subquery(subquery)?;
                return statement
                    .exists(query, is_negated != *negated, &statement.written(parsed))
                    .map(Some);
            }
            ast::Expr::InSubquery {
                expr,
                subquery,
                negated,
            } => (expr, Some(BinaryOperator::Eq), subquery, *negated),
            ast::Expr::AnyOp {
                left,
                compare_op,
                right,
                ..
            }
            | ast::Expr::AllOp {
                left,
                compare_op,
                right,
            } => {
                let ast::Expr::Subquery(query) = without_parentheses(right) else {
                    return Ok(None);
                };
                // All compare so where none compares the other way.
                match inner {
                    ast::Expr::AllOp { .. } => (left, opposite(compare_op), query, true),
                    _ => (left, opposite(compare_op).map(|_| compare_op.clone()), query, false),
                }
            }
            _ => return Ok(None),
        };
        let comparison = comparison.ok_or_else(|| {
            invalid(
                "ANY and ALL of a subquery take =, <>, <, <=, > or >=. Write EXISTS.",
                start(parsed),
            )
        })?;
        let subject = match without_parentheses(subject) {
            ast::Expr::Tuple(items) => items.iter().map(|item| self.expression(item)).collect::<Result<_>>()?,
            single => vec![self.expression(single)?],
        };
        if subject.iter().any(|expr| expr.calls(Operator::is_window)) {
            let detail = "A window function cannot be compared with a subquery's rows. Compute it in a subquery first.";
            return Err(invalid(detail, start(parsed)));
        }
        let is_negated = is_negated != negated;
        let (query, written) = (self.subquery(query)?, statement.written(parsed));
        let mut test = statement.any(&subject, &comparison, query, is_negated || !is_a_filter, &written)?;
        test.is_negated = is_negated;
        Ok(Some(test))
    }

    fn placeholder(&self, list: &RefCell<Vec<Placeholder>>, arguments: Vec<Expr>, ty: &Type) -> Expr {
        let column = Expr::column(self.cx.numbers.next(), 0, ty);
        list.borrow_mut().push(Placeholder {
            column: column.clone(),
            arguments,
        });
        column
    }

    fn bind_own(&self, parsed: &ast::Expr) -> Result<Option<Expr>> {
        let written = self.cx.statement.written(parsed);
        if let Some((name, arguments)) = plain_call(parsed) {
            let arguments = arguments.into_iter().map(|argument| self.expression(argument));
            let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
            return Ok(Some(if name == "grouping" {
                self.placeholder(&self.groupings, arguments, &Type::native(DataType::Int64))
            } else {
                let (list, element) = returned_list(&name, arguments, &written)?;
                self.placeholder(&self.unnests, vec![list], &element)
            }));
        }
        let (value, subqueries) = match (parsed, self.test(parsed, false)?) {
            (_, Some(test)) => test.value(&written)?,
            (ast::Expr::Subquery(query), None) => {
                let (value, subquery) = self.cx.statement.scalar(self.subquery(query)?, &written)?;
                (value, vec![subquery])
            }
            _ => return Ok(None),
        };
        self.subqueries.borrow_mut().extend(subqueries);
        Ok(Some(value))
    }

    /// Refuses an aggregate that PostgreSQL would take for one of a query around this one.
    pub fn check_is_own(&self, aggregate: &Expr) -> Result<()> {
        let inputs = Vec::from_iter(self.scope.tables.iter().map(|table| table.input.number));
        let has_subquery = !self.subqueries_of([aggregate], &[]).is_empty();
        if aggregate.reads(&|_| true) && !reads_any(aggregate, &inputs) && !has_subquery {
            return Err(Code::InvalidExpression.because(
                "This aggregate reads only columns of a query around its own. Compute that query's groups first, in \
                 WITH, and name the aggregate's column here.",
            ));
        }
        Ok(())
    }
}

impl Resolver for Names<'_> {
    fn params(&self) -> &Params {
        &self.cx.statement.params
    }

    fn column(&self, parts: &[Ident]) -> Result<Expr> {
        Ok(self.named_column(parts)?.expr)
    }

    /// Each clause checks for itself whether it may have aggregates.
    fn in_aggregate(&self) -> Option<&dyn Resolver> {
        Some(self)
    }

    fn bound(&self, parsed: &ast::Expr) -> Result<Option<Expr>> {
        use ast::Expr::*;
        match parsed {
            // The name of an output may stand for aggregates, which must become parts of this expression.
            Identifier(name) => return self.column(std::slice::from_ref(name)).map(Some),
            CompoundIdentifier(parts) => return self.column(parts).map(Some),
            BinaryOp { left, right, .. }
                if matches!(
                    (without_parentheses(left), without_parentheses(right)),
                    (Tuple(_), Subquery(_)) | (Subquery(_), Tuple(_))
                ) =>
            {
                let detail = "Several columns are compared with a subquery only by IN and NOT IN. Write \
                              (a, b) IN (SELECT …), or EXISTS.";
                return Err(invalid(detail, start(parsed)));
            }
            Subquery(_) | Exists { .. } | InSubquery { .. } => {}
            AnyOp { right, .. } | AllOp { right, .. } if matches!(without_parentheses(right), Subquery(_)) => {}
            _ if plain_call(parsed).is_some_and(|(name, _)| name == "grouping" || returns_set(&name)) => {}
            _ => return Ok(None),
        }
        let text = parsed.to_string();
        if let Some(known) = self.known.borrow().get(&text) {
            return Ok(Some(known.clone()));
        }
        let bound = self.bind_own(parsed)?;
        self.known.borrow_mut().extend(bound.clone().map(|bound| (text, bound)));
        Ok(bound)
    }

    fn locate(&self, error: Error, parsed: &ast::Expr) -> Error {
        match error.0.line {
            Some(_) => error,
            None => error.in_sql(start(parsed)),
        }
    }

    fn named_window(&self, name: &Ident) -> Option<WindowSpec> {
        let NamedWindowDefinition(_, defined) = self.windows.iter().find(|window| is_name_of(name, &window.0.value))?;
        Some(match defined {
            NamedWindowExpr::WindowSpec(spec) => spec.clone(),
            NamedWindowExpr::NamedWindow(other) => WindowSpec {
                window_name: Some(other.clone()),
                partition_by: Vec::new(),
                order_by: Vec::new(),
                window_frame: None,
            },
        })
    }
}
