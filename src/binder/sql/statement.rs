//! What all queries of one statement share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::ControlFlow;

use sqlparser::ast::{self, Ident, Spanned, visit_expressions};
use sqlparser::tokenizer::Location;

use crate::binder::derived::{InputNumbers, Query};
use crate::binder::input::BoundInput;
use crate::model::expr::{Expr, ExprKind, Named, Written};
use crate::model::inputs::too_many_inputs;
use crate::model::params::Params;
use crate::model::plan::{Input, Relation, RowOrder};
use crate::model::side::Sides;
use crate::model::sql::is_name_of;
use crate::model::{Code, Error, Result, Warning, limits};

pub struct Statement<'a> {
    /// That of the job's `sql`.
    pub(super) pointer: String,
    pub(super) params: Params,
    pub(super) numbers: &'a InputNumbers,
    /// By name. They are bound before the statement is.
    tables: Vec<(String, BoundInput)>,
    /// The numbers of the stored inputs that a `FROM` has taken.
    taken: RefCell<Vec<usize>>,
    /// All of the job's so far.
    pub(super) inputs: RefCell<Vec<Input>>,
    pub(super) warnings: RefCell<Vec<Warning>>,
    /// By the pointer of a written join: the columns of its sides.
    pub(super) join_columns: RefCell<HashMap<String, Sides<Vec<Named>>>>,
    /// How each column was last named.
    labels: RefCell<HashMap<Expr, String>>,
}

pub fn invalid(detail: impl Into<String>, location: Location) -> Error {
    Code::InvalidExpression.because(detail).in_sql(location)
}

/// Where its first name or value stands. The parser keeps no place for most signs and words.
pub fn start(parsed: &ast::Expr) -> Location {
    let found = visit_expressions(parsed, |part| match part {
        ast::Expr::Identifier(_)
        | ast::Expr::CompoundIdentifier(_)
        | ast::Expr::Value(_)
        | ast::Expr::TypedString(_) => ControlFlow::Break(part.span().start),
        ast::Expr::Function(call) => ControlFlow::Break(call.name.span().start),
        ast::Expr::Case { case_token, .. } => ControlFlow::Break(case_token.0.span.start),
        _ => ControlFlow::Continue(()),
    });
    found.break_value().unwrap_or(Location::empty())
}

/// Fails for a plan that is too large. What is used several times counts as often, so queries that each use the one
/// before twice are refused before any work goes with their size.
pub fn check_size(root: &Relation) -> Result<()> {
    let too_large =
        |detail: &str| Err(Code::TooLarge.because(format!("{detail} Store a part of it first, with save_as.")));
    let mut relations = 0;
    let mut pending = vec![(root, 1)];
    while let Some((relation, depth)) = pending.pop() {
        relations += 1;
        if relations > limits::RELATIONS || depth > limits::PLAN_DEPTH {
            return too_large(
                "The SQL comes to more than 50,000 steps, or 1,000 in a row, where a WITH query counts each time that \
                 it is used.",
            );
        }
        pending.extend(relation.children().into_iter().map(|child| (child, depth + 1)));
    }
    if root.joins().len() > limits::JOINS {
        return too_large("The SQL comes to more than 500 joins, with those of its subqueries.");
    }
    Ok(())
}

impl<'a> Statement<'a> {
    /// `pointer` is that of the job, and `inputs` are its stored ones so far.
    pub fn new(
        pointer: &str,
        params: Params,
        mut tables: Vec<(String, BoundInput)>,
        numbers: &'a InputNumbers,
        inputs: Vec<Input>,
    ) -> Self {
        for (_, table) in &mut tables {
            table.rows = numbers.shared(table.rows.clone());
        }
        Self {
            pointer: format!("{pointer}/sql"),
            params,
            numbers,
            tables,
            taken: RefCell::default(),
            inputs: RefCell::new(inputs),
            warnings: RefCell::default(),
            join_columns: RefCell::default(),
            labels: RefCell::default(),
        }
    }

    pub(super) fn written(&self, parsed: &ast::Expr) -> Written {
        self.written_at(&parsed.to_string(), start(parsed))
    }

    pub(super) fn written_at(&self, sql: &str, location: Location) -> Written {
        Written {
            location,
            ..Written::new(&self.pointer, sql)
        }
    }

    pub(super) fn note_label(&self, column: &Expr, label: String) {
        self.labels.borrow_mut().insert(column.clone(), label);
    }

    /// What a message calls an expression.
    pub(super) fn label(&self, expr: &Expr) -> String {
        let labels = self.labels.borrow();
        let named = expr.nodes().find_map(|part| labels.get(part));
        named.cloned().unwrap_or_default()
    }

    /// One mention of a table, as an input that no other mention has.
    pub(super) fn table(&self, name: &Ident, alias: &str) -> Result<BoundInput> {
        let exact = self.tables.iter().find(|(own, _)| *own == name.value);
        let found = exact.or_else(|| self.tables.iter().find(|(own, _)| is_name_of(name, own)));
        let (_, table) = found.ok_or_else(|| Error::internal("a table of the SQL was not bound"))?;
        let Relation::Scan(stored) = *table.rows else {
            let query = Query::new(table.rows.clone(), table.columns.clone());
            return Ok(self.numbers.derived_query(&query, RowOrder::AsRequired).into());
        };
        let (mut inputs, mut taken) = (self.inputs.borrow_mut(), self.taken.borrow_mut());
        let mut number = stored;
        if taken.contains(&stored) {
            number = inputs.len();
            if number == limits::INPUTS {
                return Err(too_many_inputs().in_sql(name.span.start));
            }
            let again = inputs[stored].clone();
            inputs.push(again);
        }
        taken.push(number);
        inputs[number].alias = alias.into();
        let mut table = BoundInput {
            number,
            rows: Relation::Scan(number).into(),
            ..table.clone()
        };
        let nulls = table.lacking.iter_mut().map(|lacking| &mut lacking.null);
        for column in table.columns.iter_mut().map(|named| &mut named.expr).chain(nulls) {
            if let ExprKind::Column { input, .. } = &mut column.kind {
                *input = number;
            }
        }
        Ok(table)
    }
}
