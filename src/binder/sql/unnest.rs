//! Binds `unnest`, Hive's `explode` and the other functions that give rows: one for each element of a list.

use std::sync::Arc;

use sqlparser::ast::{self, TableAlias};

use super::context::Context;
use super::resolver::Names;
use super::scope::Source;
use super::set_returning::returned_list;
use super::statement::start;
use crate::binder::derived::{InputNumbers, Query};
use crate::binder::input::BoundInput;
use crate::binder::window;
use crate::expression;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind, Named, Written};
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{Relation, RowOrder, Unnest};

/// Each row once for each element of its list, which is then the column `element`. With `keeps_empty`, a row without
/// elements stays, with null.
pub fn unnested(
    rows: Arc<Relation>,
    list: &Expr,
    element: &Expr,
    keeps_empty: bool,
    written: &Written,
) -> Result<Arc<Relation>> {
    let ExprKind::Column { input, .. } = element.kind else {
        unreachable!("an element is the column of a new input")
    };
    let has_elements = || {
        let count = expression::call(Operator::Function("cardinality".into()), [list], written)?;
        let zero = expression::literal(Literal::Number("0".into()), written)?;
        let test = expression::call(Operator::Binary(ast::BinaryOperator::Gt), [&count, &zero], written)?;
        expression::condition(&test, written)
    };
    Ok(Arc::new(Relation::Unnest(Unnest {
        rows: rows.filtered((!keeps_empty).then(has_elements).transpose()?),
        whole: list.clone(),
        separator: None,
        input,
        element: element.clone(),
    })))
}

/// The same rows and names, as one derived input, so that what is above them sees no other kind of input.
fn rebased(numbers: &InputNumbers, rows: Arc<Relation>, source: &mut Source, more: Vec<Expr>) -> Vec<Expr> {
    let scope = &mut source.scope;
    let of_tables = scope.tables.iter_mut().flat_map(|table| {
        let null = table.input.lacking.iter_mut().map(|lacking| &mut lacking.null);
        table.input.columns.iter_mut().map(|named| &mut named.expr).chain(null)
    });
    let exprs = Vec::from_iter(of_tables.chain(scope.columns.iter_mut().map(|named| &mut named.expr)));
    let columns: indexmap::IndexSet<Expr> = exprs
        .iter()
        .map(|expr| Expr::clone(expr))
        .chain(more.iter().cloned())
        .collect();
    let (rows, readers) = numbers.derived(rows, columns.iter().cloned().collect(), RowOrder::AsRequired);
    let reader = |expr: &Expr| readers[columns.get_index_of(expr).expect("it is one of the columns")].clone();
    for expr in exprs {
        *expr = reader(expr);
    }
    let number = rows.inputs()[0];
    for table in &mut scope.tables {
        (table.input.number, table.has_row_numbers) = (number, false);
    }
    source.rows = rows;
    more.iter().map(reader).collect()
}

pub struct UnnestCall<'a> {
    /// In lower case.
    pub function: String,
    pub arguments: Vec<&'a ast::Expr>,
    pub alias: Option<TableAlias>,
    pub with_ordinality: bool,
}

impl Context<'_> {
    /// The rows of `left`, each with the elements of a list that may be one of its columns.
    pub fn unnest(self, left: &Source, call: UnnestCall, keeps_empty: bool) -> Result<Source> {
        let names = Names::new(self, &left.scope);
        let location = call
            .arguments
            .first()
            .map_or(sqlparser::tokenizer::Location::empty(), |list| start(list));
        let written = self.statement.written_at(&call.function, location);
        let arguments = call
            .arguments
            .iter()
            .map(|list| names.row_expression(list, &call.function));
        let (list, ty) = returned_list(&call.function, arguments.collect::<Result<_>>()?, &written)?;
        let element = Expr::column(self.numbers.next(), 0, &ty);
        let mut rows = names.with_subqueries(left.rows.clone(), [&list])?;
        let mut added = vec![element.clone()];
        if call.with_ordinality {
            let whole_row;
            (rows, whole_row) = window::row_number(self.numbers, rows, Vec::new(), Vec::new());
            let elements = unnested(rows, &list, &element, keeps_empty, &written)?;
            let position;
            (rows, position) = window::row_number(self.numbers, elements, vec![whole_row], Vec::new());
            // The row that stands for an empty list has no position.
            let count = expression::call(Operator::Function("cardinality".into()), [&list], &written)?;
            let is_element = expression::call(
                Operator::Binary(ast::BinaryOperator::LtEq),
                [&position, &count],
                &written,
            )?;
            added.push(expression::call(
                Operator::Case { has_subject: false },
                [&is_element, &position],
                &written,
            )?);
        } else {
            rows = unnested(rows, &list, &element, keeps_empty, &written)?;
        }
        let mut source = left.clone();
        let added = rebased(self.numbers, rows, &mut source, added);
        // As in PostgreSQL, an alias alone names the column too, unless the function has a name for that.
        let name = call
            .alias
            .as_ref()
            .map_or(&call.function, |alias| &alias.name.value)
            .as_str();
        let column = if call.function.starts_with("json") {
            "value"
        } else {
            name
        };
        let named = |(name, expr): (&str, Expr)| Named {
            name: name.into(),
            expr,
        };
        let query = Query::new(
            source.rows.clone(),
            [column, "ordinality"].into_iter().zip(added).map(named).collect(),
        );
        let mut elements = Source::of_table(name, call.alias.as_ref(), BoundInput::from(query))?;
        let table = &mut elements.scope.tables[0];
        (table.has_row_numbers, table.is_scalar) = (false, !call.with_ordinality);
        source.scope = source
            .scope
            .beside(&elements.scope)
            .map_err(|error| written.place(error))?;
        Ok(source)
    }
}
